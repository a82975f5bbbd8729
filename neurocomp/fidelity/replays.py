"""Judges read-outs and learning by themselves: float is fed the spikes that the chip fired."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity import sinking
from neurocomp.fidelity.behaviour import Deviation, deviations, in_float, on_chip
from neurocomp.ir.learner import CLIPPED, CLIPPED_FACTORS, KICKS
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import Node
from neurocomp.mapping.layout import Mapping
from neurocomp.models.sources import Input
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING, Recording, RecordPlan
from neurocomp.runtime.reference import run_reference
from neurocomp.runtime.tally import Tally

_NEGLIGIBLE_CLIPS = 0.002  # Of the kicks. What is learnt is a small difference of large sums.


class Replayed(NamedTuple):
    """A read-out's own error, and in how many steps and neurons its sources differ from float."""

    error: float
    moved: int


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
    changes = tuple(own for own in batch.changes if not isinstance(own, SetWeights))
    spikes = replace(batch, arrays=arrays, changes=changes)
    return {
        at: Replayed(error, sum(int(np.sum(fixed[s] != real[s])) for s in sources[at]))
        for at, error, *_ in deviations(fed, in_float(fed, spikes), on_chip(mapping, batch))
    }


class Learning(NamedTuple):
    """How far an edge's weights end from the float rule's, relative to what that learnt."""

    edge: str
    deviation: Deviation
    cause: str

    def problem(self, tolerance: float) -> str:
        return (
            f"edge {self.edge}: on the same spikes, what it learns on the chip is "
            f"{self.deviation.error:.0%} off float, past the tolerance of {tolerance:.3g}; the "
            f"likeliest cause is that {self.cause}"
        )


def strained(tally: Tally) -> Array:
    """By sample and plastic projection, the clips beyond those too few to matter."""
    return np.asarray(tally.strain[..., CLIPPED] - _NEGLIGIBLE_CLIPS * tally.strain[..., KICKS])


def learning_cause(mapping: Mapping, number: int, tally: Tally) -> str:
    if tally.strain[:, number, CLIPPED_FACTORS].any():
        return "its reward is beyond the range that it was compiled for"
    if strained(tally)[:, number].max() > 0:
        return "its traces outgrow the bits that the chip has for them"
    shared = not mapping.chip.learning.own_draws
    return "the chip rounds traces and weights at random" + ", all by one draw" * shared


def replay_learning(network: Network, mapping: Mapping, batch: Batch) -> list[Learning]:
    """For each edge that learns in the user's units."""
    edges = {number: p for number, p in enumerate(network.plastic) if not p.format}
    if not edges:
        return []
    rewarded = {(p.target, port) for p in edges.values() for port in p.learning.third_factors}
    teachers = {end for p in edges.values() for end in (p.source, p.target)}
    teachers |= {p.source for p in network.projections if (p.target, p.port) in rewarded}
    on_cores = mapping.circuit.on_chip
    plain = frozenset(at for at in teachers & on_cores.keys() if on_cores[at].spike_unit == 1)
    fixed, tally = find_backend("emulator").run(Job(mapping, batch, RecordPlan(plain, {})))
    forced = _rasters(fixed, network, batch)
    real, _, learnt, *_ = run_reference(network, batch, NOTHING, forced=forced)
    found = []
    for number, p in edges.items():
        unit, wanted = mapping.circuit.plastic[number].learning.unit, real.learnt[number, "weights"]
        assert unit
        moves = wanted - p.learning.start["weights"]
        errors = fixed.learnt[number, "weights"] * unit - wanted
        # Sinking comes first, as it has a remedy. No scatter excuses it.
        lost = np.array(learnt.rewarded_steps[number]) * sinking.loss_in_a_step(mapping, number)
        sunk = np.minimum(lost * unit, -errors.mean(axis=1))
        changes = np.sqrt(np.mean(moves**2, axis=1))
        if (shares := sunk / changes.clip(unit) * (sunk > sinking.NEGLIGIBLE_LEVELS * unit)).any():
            deviation = Deviation(p.target, float(shares.max()), 0, None)
            found.append(Learning(p.name, deviation, sinking.CAUSE))
        # Few synapses scatter about their expected scatter, too.
        change, margin = max(_rms(moves), unit), 2 + 2 / math.sqrt(wanted.size)
        chance = margin * math.sqrt(np.mean(learnt.scatter[number]) + unit**2 / 4)
        deviation = Deviation(p.target, _rms(errors) / change, chance / change, None)
        found.append(Learning(p.name, deviation, learning_cause(mapping, number, tally)))
    return found


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(values**2))


def _rasters(recording: Recording, network: Network, batch: Batch) -> dict[int, Array]:
    rasters = {}
    for at, chunks in recording.spikes.items():
        shape = (batch.samples, batch.steps, network.populations[at].size)
        rasters[at] = np.zeros(shape, np.int16)
        for events in chunks:
            rasters[at].ravel()[events.cells] = 1 if events.values is None else events.values
    return rasters
