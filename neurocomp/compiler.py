"""`nc.compile`: the passes in order, each followed by its verifier."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.arrays import Array, whole_number
from neurocomp.chips import Chip, ChipLike, load_chip
from neurocomp.errors import FitError, InputError, choices
from neurocomp.fidelity.contract import calibration_batch, faithful, read_tolerance
from neurocomp.fidelity.guard import Guard
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.layout import Mapping
from neurocomp.mapping.packing import FanOutError
from neurocomp.mapping.search import OBJECTIVES, Objective, map_circuit
from neurocomp.passes.relays import relay_fan_out, relay_long_delays
from neurocomp.passes.retime import retime
from neurocomp.program import Program

_ASSUMED_RATE = 0.05  # Spikes per neuron and step, without calibration.
_FAN_OUT_TRIES = 8


def compile(
    graph: Graph,
    chip: ChipLike = "loihi1",
    calibration: Any = None,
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
    """
    chip = load_chip(chip)
    if objective not in OBJECTIVES:
        raise InputError(f"objective is {objective!r}; {choices(objective, OBJECTIVES)}")
    cap = math.inf if max_cores is None else whole_number(max_cores, "max_cores", 1)
    if max_chips is not None:
        cap = min(cap, whole_number(max_chips, "max_chips", 1) * chip.mesh.cores)
    seed = whole_number(seed, "seed", 0)

    on_stage("reading the graph")
    network = to_network(graph)
    if weight_bits is not None:
        weight_bits = whole_number(weight_bits, "weight_bits", 2, 8)
    weight_bits = weight_bits or network.weight_bits
    tolerance = read_tolerance(tolerance, weight_bits)
    _require_enough_cores(network, chip, cap)
    on_stage("quantising")
    batch = calibration_batch(network, calibration, seed)
    quantised, observed, coverage = faithful(network, chip, batch, weight_bits, tolerance)
    circuit, findings = quantised.circuit, quantised.findings
    circuit.verify()
    for transform in (retime, lambda circuit: relay_long_delays(circuit, chip)):
        circuit = transform(circuit)
        circuit.verify()
    on_stage("mapping")
    mapping = _map(circuit, chip, observed, objective, cap, seed)
    on_stage("checking")
    usage = check_mapping(mapping)
    if len(mapping.circuit.populations) > len(network.populations):
        note = "relays carry the spikes whose delay or fan-out is beyond a core's reach"
        findings = replace(findings, notes=(*findings.notes, note))
    return Program(mapping, findings, usage, Guard(mapping, findings, coverage), quantised)


def _require_enough_cores(network: Network, chip: Chip, cap: float) -> None:
    """Refuses at once what the neurons alone rule out."""
    neurons = sum(p.size for p in network.populations if p.role == "neurons")
    if (cores := math.ceil(neurons / (chip.core.compartments or math.inf))) > cap:
        raise FitError(
            f"the network needs at least {cores:,} cores of {chip.name} for its {neurons:,} "
            f"neurons, but only {cap:,.0f} are allowed; allow more, or use fewer compartments"
        )


def _map(
    circuit: Circuit,
    chip: Chip,
    observed: Sequence[Observed] | None,
    objective: Objective,
    cap: float,
    seed: int,
) -> Mapping:
    for _ in range(_FAN_OUT_TRIES):
        try:
            return map_circuit(circuit, chip, _rates(circuit, observed), objective, cap, seed)
        except FanOutError as error:
            relayed = relay_fan_out(circuit, chip, error.population, error.ways)
            if relayed is None:
                raise
            circuit = relayed
            circuit.verify()
    return map_circuit(circuit, chip, _rates(circuit, observed), objective, cap, seed)


def _rates(circuit: Circuit, observed: Sequence[Observed] | None) -> Array:
    rates = np.zeros(circuit.starts[-1])
    for at, group in enumerate(circuit.populations):
        if "spikes" not in group.variables:
            continue
        if observed and at < len(observed):
            rates[circuit.span(at)] = observed[at].rates
        elif group.trains:
            rates[circuit.span(at)] = group.trains.probability * group.trains.sources
        else:
            rates[circuit.span(at)] = _ASSUMED_RATE
    return rates
