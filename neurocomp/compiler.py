"""`nc.compile`: the passes in order, each followed by its verifier."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.arrays import Array, whole_number
from neurocomp.chips import Chip, ChipLike, load_chip
from neurocomp.errors import InputError, choices, warn
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.circuit import Circuit
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.layout import Mapping
from neurocomp.mapping.packing import FanOutError
from neurocomp.mapping.search import OBJECTIVES, Objective, map_circuit
from neurocomp.passes.calibration import Observed, calibrate
from neurocomp.passes.findings import Findings
from neurocomp.passes.quantise import Quantiser
from neurocomp.passes.relays import relay_fan_out, relay_long_delays
from neurocomp.passes.retime import retime
from neurocomp.program import Program

_ASSUMED_RATE = 0.05  # Spikes per neuron and step, without calibration.
_ALARMING_ERROR = 0.1
_FAN_OUT_TRIES = 8


def compile(
    graph: Graph,
    chip: ChipLike = "loihi1",
    calibration: Any = None,
    *,
    objective: Objective = "energy",
    max_cores: int | None = None,
    max_chips: int | None = None,
    weight_bits: int | None = None,
    seed: int = 0,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Program:
    """Quantises a graph for a chip and maps it onto cores.

    `calibration` holds sample inputs, or a number of steps for a network that takes none. It
    sets scales from the ranges in use rather than the worst case, and gives the mapper rates.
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
    on_stage("calibrating")
    observed = None if calibration is None else calibrate(network, calibration)
    on_stage("quantising")
    quantiser = Quantiser(network, chip, observed, weight_bits or network.weight_bits)
    circuit, findings = quantiser.run()
    circuit.verify()
    for transform in (retime, lambda circuit: relay_long_delays(circuit, chip)):
        circuit = transform(circuit)
        circuit.verify()
    on_stage("mapping")
    mapping = _map(circuit, chip, observed, objective, cap, seed)
    on_stage("checking")
    usage = check_mapping(mapping)
    _warn_of_coarse_weights(findings, network.weight_bits or weight_bits)
    if len(mapping.circuit.populations) > len(network.populations):
        note = "relays carry the spikes whose delay or fan-out is beyond a core's reach"
        findings = replace(findings, notes=(*findings.notes, note))
    return Program(mapping, findings, usage, quantiser)


def _map(
    circuit: Circuit,
    chip: Chip,
    observed: list[Observed] | None,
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


def _rates(circuit: Circuit, observed: list[Observed] | None) -> Array:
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


def _warn_of_coarse_weights(findings: Findings, chosen_bits: int | None) -> None:
    coarse = [error for error in findings.weights if error.rms_error > _ALARMING_ERROR]
    if coarse and not chosen_bits:
        worst = max(coarse, key=lambda error: error.rms_error)
        warn(
            f"edge {worst.edge}: rounding changes the weights by {worst.rms_error:.0%} and turns "
            f"{worst.zeroed:,} of {worst.synapses:,} to zero; calibration= or a larger dt may help"
        )
