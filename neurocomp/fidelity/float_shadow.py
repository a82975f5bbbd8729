"""Runs the float network behind a session, and adds up how far apart the two are."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import (
    Behaviour,
    Deviation,
    behaviour_in,
    deviations,
    float_behaviour,
    in_float,
    plan_for,
    sensitive,
    totalled,
)
from neurocomp.fidelity.chaos import FEW_RUNS, Chaos, fitted_to, nudged, without_loops
from neurocomp.fidelity.moments import Moments
from neurocomp.fidelity.pages import Page
from neurocomp.fidelity.shadows import WatchedShadow
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.runtime.floats.simulation import Paused
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING, Recording
from neurocomp.runtime.reference import Resumable
from neurocomp.runtime.tally import Tally

_STEPS_AT_ONCE = 4096  # Their traces are held together.


class FloatFollower(NamedTuple):
    runner: Resumable
    end: Paused | None = None

    @classmethod
    def of(cls, network: Network) -> FloatFollower:
        return cls(Resumable(network, plan_for(network, _STEPS_AT_ONCE)))

    @property
    def network(self) -> Network:
        return self.runner.network

    def through(self, batch: Batch) -> tuple[FloatFollower, Behaviour]:
        run = self.runner.run(fitted_to(self.network, batch), self.end)
        found = float_behaviour(self.network, batch, self.runner.plan, run)
        return self._replace(end=run.end), found


@dataclass(frozen=True)
class _Gap:
    """How far a run is from the float one. `sums` has both runs' measures, summed over time."""

    deviations: Mapping[int, Deviation] = field(default_factory=dict)
    sums: tuple[Mapping[int, Array], ...] = ({}, {})

    def after(self, network: Network, *piece: Behaviour) -> _Gap:
        wanted, found = (_continued(network, *own) for own in zip(piece, self.sums, strict=True))
        latest = deviations(network, wanted, found)
        sums = (
            {at: np.atleast_2d(x).sum(axis=0) for at, x in own.measures.items()}
            for own in (wanted, found)
        )
        return _Gap({own.population: self._with_earlier(own) for own in latest}, tuple(sums))

    def _with_earlier(self, own: Deviation) -> Deviation:
        if own.spikes or not (earlier := self.deviations.get(own.population)):
            return own
        size = math.hypot(own.size, earlier.size)
        error = math.hypot(own.error * own.size, earlier.error * earlier.size) / size
        moments = tuple(map(Moments.then, earlier.moments, own.moments))
        return own._replace(error=error, size=size, moments=moments)


def _continued(network: Network, piece: Behaviour, sums: Mapping[int, Array]) -> Behaviour:
    """Counts go on from those of earlier pieces, and so do running totals."""
    measures, summed = dict(piece.measures), totalled(network)
    for at, earlier in sums.items():
        if measures[at].ndim == 1:
            measures[at] = measures[at] + earlier
        elif at in summed:
            measures[at] = np.vstack([measures[at][:1] + earlier, measures[at][1:]])
    return piece._replace(measures=measures)


@dataclass(frozen=True)
class FloatShadow:
    """After the float network may come one without loops, and nudged ones. `gaps` begin with the
    chip's, which has come to `tally`. Without a `chip` of its own, it takes the counts of spikes
    from the session. `learnt` is that of the float network's latest `Behaviour`.
    """

    circuit: Circuit
    chip: WatchedShadow | None
    runs: tuple[FloatFollower, ...]
    gaps: tuple[_Gap, ...]
    tally: Tally | None = None
    learnt: Sequence[Array] = ()

    @classmethod
    def opening(cls, network: Network, mapping: CoreMapping, page: Page) -> FloatShadow:
        """It allows for chaos, and may lag behind the session."""
        learnt = in_float(network, page.batch(0, page.stop)).learnt if network.plastic else ()
        networks = [network]
        if sensitive(network):
            networks.append(without_loops(network))
            networks += [nudged(network, learnt, run) for run in range(FEW_RUNS)]
        chip = WatchedShadow(mapping, page.seed, plan_for(mapping.circuit, _STEPS_AT_ONCE))
        runs = tuple(map(FloatFollower.of, networks))
        return cls(mapping.circuit, chip, runs, (_Gap(),) * len(runs))

    @classmethod
    def beside_a_session(cls, run: FloatFollower, mapping: CoreMapping, page: Page) -> FloatShadow:
        """It does neither, and so costs far less."""
        plan = plan_for(mapping.circuit, _STEPS_AT_ONCE)
        chip = WatchedShadow(mapping, page.seed, plan) if plan.spikes or plan.traces else None
        return cls(mapping.circuit, chip, (run,), (_Gap(),))

    def copy(self) -> FloatShadow:
        return replace(self, chip=self.chip and self.chip.copy())

    @property
    def network(self) -> Network:
        return self.runs[0].network

    @property
    def steps(self) -> int:
        return int(self.tally.lengths[0]) if self.tally else 0

    @property
    def has_loops(self) -> bool:
        return len(self.runs) > 1

    def up_to(self, stop: int, page: Page, tally: Tally) -> FloatShadow:
        """One that has gone on through the page, with this one's chip. `tally` is the session's."""
        later = self
        while later.steps < stop:
            end = min(later.steps + _STEPS_AT_ONCE, stop) if self.chip else stop
            later = later._one_piece_on(end, page, tally)
        return later

    def _one_piece_on(self, stop: int, page: Page, tally: Tally) -> FloatShadow:
        batch = page.batch_for_float(self.steps, stop)
        if self.chip:
            found, tally = self.chip.watch_up_to(stop, page), self.chip.watched
        else:
            recent = tally.since(self.tally) if self.tally else tally
            found = behaviour_in(self.circuit, batch, NOTHING, Recording(), recent)
        runs, (wanted, *altered) = zip(*(own.through(batch) for own in self.runs), strict=True)
        others = zip(self.gaps, (found, *altered), strict=True)
        gaps = tuple(gap.after(self.network, wanted, own) for gap, own in others)
        return replace(self, runs=runs, gaps=gaps, tally=tally, learnt=wanted.learnt)

    def deviations(self, tolerance: float, finished: bool = False) -> Iterator[Deviation]:
        """Those since the session began, with what a run allows for chance."""
        own, *altered = (gap.deviations for gap in self.gaps)
        chaos = Chaos(self.network, lambda run: altered[1 + run], lambda: altered[0])
        for found in own.values():
            plain = found.with_least_chance() if altered else found
            plain, owed = (plain, 0.0) if finished else (plain.as_unfinished(), found.owed)
            if altered:
                chance = max(chaos.confirmed(found), chaos.roughly(found, tolerance))
                plain = plain.in_chaos(chance + owed, tolerance)
            yield plain
