"""NeuroBench's complexity metrics (version 2.3), for the user's model as it runs on the chip."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from neurocomp.api.program import Program
from neurocomp.base.errors import InputError
from neurocomp.formats.folding.affine import CLOCK, FIRST_STEP
from neurocomp.runtime.host import Sources
from neurocomp.runtime.inputs import Inputs, read_batch

_WEIGHT_BYTES, _STATE_BYTES = 2, 4


@dataclass(frozen=True)
class NeuroBenchMetrics:
    """Operations are totals over all steps, averaged per sample."""

    effective_acs: float
    effective_macs: float
    dense_ops: float
    activation_sparsity: float
    connection_sparsity: float
    footprint_bytes: int


def neurobench(
    program: Program,
    inputs: Inputs | None = None,
    steps: int | None = None,
    seed: int = 0,
    *,
    folded: bool = False,
) -> NeuroBenchMetrics:
    """Runs a program and gives NeuroBench's complexity metrics for its model.

    The weights are the graph's, and the spikes are the chip's. An operation is a non-zero input
    meeting a non-zero weight, once however large the input. A step's operations are ACs if its
    inputs are all -1, 0 or 1, and otherwise MACs.

    An imported model whose layers were folded is refused, unless `folded` asks to count its graph.
    """
    if not isinstance(program, Program):
        raise InputError("neurobench takes a program; nc.compile the graph first")
    if program.network and program.network.folded_at is not None and not folded:
        raise InputError(
            f"what leads to {program.network.folded_at!r} is not one plain layer that the model "
            "applies in each step: it is pooled, padded, sliced, scaled, joined or applied once. "
            "So these would not be the model's figures; give it to the neurobench package, or "
            "pass folded=True to count the graph"
        )
    circuit, layers = program.circuit, program.layers
    batch, places = read_batch(circuit, inputs, steps, seed=seed), circuit.nodes.places
    sizes = Counter[int]()
    for name, node in places.items():
        if name not in (FIRST_STEP, CLOCK):  # They stand in for biases, which count for nothing.
            sizes[node.population] += node.size
    layers = tuple(layer for layer in layers if layer.source in sizes)
    neurons = {at: own for at, own in circuit.on_chip.items() if at in sizes}
    firing = [at for at in neurons if "spikes" in circuit.populations[at].variables]
    record = {name: "spikes" for name, node in places.items() if node.population in firing}
    operations, outputs = np.zeros(2), np.zeros(2)
    for sample in range(batch.samples):
        part = batch.part(sample, sample + 1)
        result = program.execute(part, record)
        sent = Sources(circuit, range(sample, sample + 1), seed).window(
            part.window(circuit, 0, batch.steps), batch.steps
        )
        for at in firing:
            sent[at] = result.of_population(at, "spikes")
            if neurons[at].compartments:
                outputs += np.array([np.count_nonzero(sent[at]), sent[at].size])
        for layer in layers:
            values = sent[layer.source][0]
            graded = ~np.isin(values, (-1, 0, 1)).all(axis=1)
            operations += np.bincount(graded, (values != 0) @ layer.fan_out, 2)

    stored, present = sum(x.stored for x in layers), sum(x.present for x in layers)
    state = sum(
        sum(map(np.size, [*own.registers.values(), *own.tables.values()]))
        + len(own.initial) * sizes[at]
        for at, own in neurons.items()
    )
    return NeuroBenchMetrics(
        effective_acs=float(operations[0] / batch.samples),
        effective_macs=float(operations[1] / batch.samples),
        dense_ops=float(batch.steps * sum(layer.dense_ops for layer in layers)),
        activation_sparsity=float(1 - outputs[0] / outputs[1]) if outputs[1] else 0.0,
        connection_sparsity=round(1 - present / stored, 4) if stored else 0.0,
        footprint_bytes=int(_WEIGHT_BYTES * stored + _STATE_BYTES * state),
    )
