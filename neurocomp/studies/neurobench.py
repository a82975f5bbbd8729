"""NeuroBench's complexity metrics (version 2.3), by its definitions, for the integer network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neurocomp.api.program import Program
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel
from neurocomp.runtime.host import Sources
from neurocomp.runtime.inputs import Inputs, read_batch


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
    program: Program, inputs: Inputs | None = None, steps: int | None = None, seed: int = 0
) -> NeuroBenchMetrics:
    """Runs a program and gives NeuroBench's complexity metrics for it.

    An operation is a non-zero input meeting a non-zero weight, once however large the input.

    A step's operations are ACs if its inputs are all -1, 0 or 1, and otherwise MACs. Parallel
    edges, such as the two signs of a layer, count as one layer.
    """
    circuit = program.circuit
    batch = read_batch(circuit, inputs, steps, seed=seed)
    firing = [at for at in circuit.on_chip if "spikes" in circuit.populations[at].variables]
    record = {
        name: "spikes" for name, node in circuit.nodes.places.items() if node.population in firing
    }
    named = {node.population for node in circuit.nodes.places.values()}
    projections = [p for p in circuit.projections if p.source in named]
    fan_outs = [projection.weights.fan_out() for projection in projections]
    operations, outputs = np.zeros(2), np.zeros(2)
    for sample in range(batch.samples):
        part = batch.part(sample, sample + 1)
        result = program.execute(part, record)
        sent = Sources(circuit, range(sample, sample + 1), seed).window(
            part.window(circuit, 0, batch.steps), batch.steps
        )
        for at in named.intersection(firing):
            sent[at] = result.of_population(at, "spikes")
            outputs += np.array([np.count_nonzero(sent[at]), sent[at].size])
        for projection, fan_out in zip(projections, fan_outs, strict=True):
            values = sent[projection.source][0]
            graded = ~np.isin(values, (-1, 0, 1)).all(axis=1)
            operations += np.bincount(graded, (values != 0) @ fan_out, 2)

    layers = {(p.source, p.target, p.port): p for p in projections}.values()
    stored = sum(map(_stored_weights, layers))
    present = sum(np.count_nonzero(p.weights.values) for p in projections)
    state = sum(
        sum(map(np.size, [*neurons.registers.values(), *neurons.tables.values()]))
        + len(neurons.initial) * circuit.populations[at].size
        for at, neurons in circuit.on_chip.items()
    )
    return NeuroBenchMetrics(
        effective_acs=operations[0] / batch.samples,
        effective_macs=operations[1] / batch.samples,
        dense_ops=float(batch.steps * sum(map(_dense_ops, layers))),
        activation_sparsity=1 - outputs[0] / max(outputs[1], 1),
        connection_sparsity=round(max(1 - present / max(stored, 1), 0), 4),
        footprint_bytes=int(
            sum(_stored_weights(p) * p.weights.values.itemsize for p in layers) + 4 * state
        ),
    )


def _stored_weights(projection: Projection) -> int:
    weights = projection.weights
    return (
        weights.values.size if isinstance(weights, Kernel) else weights.shape[0] * weights.shape[1]
    )


def _dense_ops(projection: Projection) -> int:
    weights = projection.weights
    if isinstance(weights, Kernel):
        return weights.with_values(np.ones(weights.values.shape)).synapses
    return _stored_weights(projection)
