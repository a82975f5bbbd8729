"""Judges read-outs by themselves: float is fed the spikes that the chip fired."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import deviations, in_float, on_chip
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import Node
from neurocomp.mapping.layout import Mapping
from neurocomp.models.sources import Input
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.reference import run_reference


class Replayed(NamedTuple):
    """A read-out's own error, and for each step, in how many of its sources the spikes differ."""

    error: float
    moved: Array


def replay_read_outs(
    network: Network, mapping: Mapping, batch: Batch, read_outs: set[int]
) -> dict[int, Replayed]:
    """For those among `read_outs` that neurons feed with plain spikes."""
    populations = network.populations
    sources = {
        at: {p.source for p in network.projections if p.target == at} & {*mapping.circuit.on_chip}
        for at in read_outs
        if "spikes" not in populations[at].variables
    }
    sources = {
        at: own
        for at, own in sources.items()
        if own and all(getattr(populations[s].model, "spike_unit", 1) == 1 for s in own)
    }
    if not sources:
        return {}
    plan = RecordPlan(frozenset().union(*sources.values()), {})
    fixed = _rasters(find_backend("emulator").run(Job(mapping, batch, plan))[0], network, batch)
    real = _rasters(run_reference(network, batch, plan)[0], network, batch)

    inert = (
        p if at in sources or p.role != "neurons" else replace(p, model=Input({}, (1,), network.dt))
        for at, p in enumerate(populations)
    )
    names = {at: object() for at in fixed}
    places = {names[at]: Node(at, 0, (populations[at].size,)) for at in fixed}
    fed = replace(
        network,
        populations=tuple(inert),
        projections=tuple(p for p in network.projections if p.target in sources),
        nodes=replace(network.nodes, places={**network.nodes.places, **places}),
    )
    arrays = {**batch.arrays, **{names[at]: fixed[at] for at in fixed}}
    spikes = replace(batch.without_set_weights(), arrays=arrays)
    return {
        at: Replayed(error, np.sum([(fixed[s] != real[s]).sum((0, 2)) for s in sources[at]], 0))
        for at, error, *_ in deviations(fed, in_float(fed, spikes), on_chip(mapping, batch))
    }


def _rasters(recording: Recording, network: Network, batch: Batch) -> dict[int, Array]:
    rasters = {}
    for at, chunks in recording.spikes.items():
        shape = (batch.samples, batch.steps, network.populations[at].size)
        rasters[at] = np.zeros(shape, np.int16)
        for events in chunks:
            rasters[at].ravel()[events.cells] = 1 if events.values is None else events.values
    return rasters
