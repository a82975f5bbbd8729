"""Holds a circuit to Xylo's limits, by counting in the arrays that would configure the chip."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError, Problems
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.targets.xylo.configuration import MATRICES, configuration
from neurocomp.targets.xylo.neuron import BITS, CURRENTS, WIDEST_SHIFT

LIMITS = (
    *("inputs", "hidden_neurons", "outputs", "currents", "targets_of_one_neuron"),
    *("synapses_between_hidden_neurons", "neurons_that_input_reaches", "neurons_that_outputs_read"),
)


def census(circuit: Circuit, chip: Chip) -> dict[str, Array]:
    outputs = {circuit.nodes[name].population for name in circuit.nodes.outputs}
    problems = Problems(FitError)
    for at, neurons in circuit.on_chip.items():
        name, ports = circuit.populations[at].name, neurons.step.ports
        ours = neurons.in_order and {*ports} <= CURRENTS.keys() and "bias" in neurons.registers
        problems.require(ours, f"node {name!r} is not a Xylo neuron")
        problems.require(
            at not in outputs or len(ports) == 1,
            f"node {name!r}: an output neuron has one current, so no edge may use port='membrane'",
        )
    for p in circuit.projections:
        from_neurons = p.source in circuit.on_chip
        wired = p.format and p.source not in outputs and (from_neurons or p.target not in outputs)
        in_time = np.all(circuit.chip_delay(p) == from_neurons)
        problems.require(wired and in_time, f"edge {p.name} is not one that {chip.name} has")
    problems.require(outputs and outputs <= circuit.on_chip.keys(), "it has no output neurons")
    problems.raise_any()

    arrays = configuration(circuit, 0)
    for key in (key for key in arrays if key.startswith(("weights", "bias", "threshold"))):
        half = 2 ** (8 if key in MATRICES else BITS) // 2
        fits = (arrays[key] >= -half) & (arrays[key] < half)
        problems.require(fits.all(), f"{key} is beyond {-half:,} to {half - 1:,}")
    shifts = arrays["weight_shift"]
    problems.require(
        0 <= shifts.min() <= shifts.max() <= WIDEST_SHIFT, "a weight_exp is not 0 to 7"
    )
    problems.raise_any()
    into, between, out = (arrays[key] != 0 for key in MATRICES)
    fed, read = np.flatnonzero(into.any(axis=(0, 2))), np.flatnonzero(out.any(axis=1))
    used = (
        *(len(into), len(between), out.shape[1], between.shape[2]),
        between.sum(axis=1).max(initial=0),
        between.sum(axis=(0, 1)).max(),
        fed.max(initial=-1) + 1,
        len(between) - read.min(initial=len(between)),
    )
    return {name: np.array([amount], np.int64) for name, amount in zip(LIMITS, used, strict=True)}
