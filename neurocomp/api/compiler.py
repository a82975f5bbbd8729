"""`nc.compile`: checks what was asked for, and runs the passes."""

from __future__ import annotations

import math
from collections.abc import Callable

from neurocomp.api.executable import Executable
from neurocomp.api.program import Program
from neurocomp.base.arrays import whole_number
from neurocomp.base.errors import FitError, InputError, choices
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.fidelity.contract import calibration_batch, read_tolerance
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.mapping.search import OBJECTIVES, Objective
from neurocomp.passes.pipeline import Compilation
from neurocomp.runtime.inputs import Calibration
from neurocomp.targets import target_of


def compile(
    graph: Graph,
    chip: ChipLike = DEFAULT_CHIP,
    calibration: Calibration | None = None,
    *,
    tolerance: float | None = DEFAULT_TOLERANCE,
    objective: Objective = "energy",
    max_cores: int | None = None,
    max_chips: int | None = None,
    weight_bits: int | None = None,
    seed: int = 0,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Program:
    """Quantises a graph for a chip and maps it onto cores.

    Each population stays within `tolerance` of float, or an error says why it cannot: a
    `FitError` here if the inputs are known, else a `RangeError` from the run. `calibration` holds
    sample inputs, or a number of steps for a network that takes none. It sets the scales, is what
    the result is checked on, and gives the mapper rates.

    >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
    >>> net.nodes["in"]["model"] = "input"
    >>> nc.compile(net, "loihi2").mapping.n_cores
    1
    """
    chip = load_chip(chip)
    if objective not in OBJECTIVES:
        raise InputError(f"objective is {objective!r}; {choices(objective, OBJECTIVES)}")
    cap = math.inf if max_cores is None else whole_number(max_cores, "max_cores", 1)
    if max_chips is not None:
        cap = min(cap, whole_number(max_chips, "max_chips", 1) * chip.mesh.cores)
    seed = whole_number(seed, "seed", 0)

    on_stage("reading the graph")
    network = to_network(graph, target_of(chip).outputs_apart)
    trained_for, network = network.trained_for, network.on(chip.name)
    if weight_bits is not None:
        weight_bits = whole_number(weight_bits, "weight_bits", 2, MAX_WEIGHT_BITS)
    weight_bits = weight_bits or network.weight_bits
    tolerance = read_tolerance(tolerance, weight_bits)
    batch = calibration_batch(network, calibration, seed)
    job = Compilation(network, chip, batch, tolerance, weight_bits, objective, cap, seed)
    try:
        guard = Executable.compiled(job, on_stage).guard
    except FitError as error:
        if trained_for in (None, chip.name):
            raise
        advice = f"the graph was trained for {trained_for}, not {chip.name}; pass that as chip="
        raise FitError(advice, *error.problems) from None
    return Program(job.mapping, job.findings, job.usage, network, guard, job.faithful.quantised)
