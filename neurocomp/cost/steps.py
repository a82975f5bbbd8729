"""Counts for each step, from the recorded spikes of every population."""

from __future__ import annotations

import numpy as np

from neurocomp.cost.counts import Split
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording


def counts_per_step(mapping: Mapping, recording: Recording, batch: Batch) -> Split:
    circuit, traffic = mapping.circuit, mapping.traffic
    per_spike = (
        circuit.is_neuron,
        traffic.fan_out,
        traffic.destinations,
        traffic.messages @ mapping.routes.hops,
    )
    totals = np.zeros((len(per_spike), batch.steps), np.int64)
    for population, chunks in recording.spikes.items():
        group = circuit.populations[population]
        for chunk in chunks:
            (rows, elements), values = np.divmod(chunk.cells, group.size), chunk.values
            times = 1 if values is None or group.neurons else values.astype(np.int64)
            for total, each in zip(totals, per_spike, strict=True):
                np.add.at(
                    total, rows % batch.steps, each[elements + circuit.starts[population]] * times
                )
    compartments = sum(
        circuit.populations[at].size * n.compartments for at, n in circuit.on_chip.items()
    )
    running = batch.samples - np.searchsorted(
        np.sort(batch.lengths), np.arange(batch.steps), "right"
    )
    return Split(totals[0], totals[1], running * compartments, totals[2], totals[3])
