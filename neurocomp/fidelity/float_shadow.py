"""Runs the float network behind a session, for networks that remember more than a page."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import (
    Behaviour,
    Deviation,
    behaviour_in,
    deviations,
    plan_for,
    sensitive,
    totalled,
)
from neurocomp.fidelity.pages import Page
from neurocomp.fidelity.reference import NUDGE_MARGIN, nudged_networks
from neurocomp.fidelity.shadows import WatchedShadow
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.runtime.floats.simulation import Paused
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.reference import run_reference


class _FloatRun(NamedTuple):
    network: Network
    end: Paused | None = None

    def through(self, batch: Batch, plan: RecordPlan) -> tuple[_FloatRun, Behaviour]:
        run = run_reference(self.network, batch, plan, after=self.end)
        return self._replace(end=run.end), behaviour_in(self.network, batch, plan, *run[:2])


@dataclass(frozen=True)
class _Gap:
    """How far a run is from the float one. `sums` has both runs' measures, summed over time."""

    deviations: Mapping[int, Deviation] = field(default_factory=dict)
    sums: tuple[Mapping[int, Array], ...] = ({}, {})

    def after(self, network: Network, *page: Behaviour) -> _Gap:
        wanted, found = (_continued(network, *own) for own in zip(page, self.sums, strict=True))
        latest = deviations(network, wanted, found, unfinished=True)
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
        return own._replace(error=error, size=size)


def _continued(network: Network, page: Behaviour, sums: Mapping[int, Array]) -> Behaviour:
    """Counts go on from those of earlier pages, and so do running totals."""
    measures, summed = dict(page.measures), totalled(network)
    for at, earlier in sums.items():
        if measures[at].ndim == 1:
            measures[at] = measures[at] + earlier
        elif at in summed:
            measures[at] = np.vstack([measures[at][:1] + earlier, measures[at][1:]])
    return page._replace(measures=measures)


@dataclass(frozen=True)
class FloatShadow:
    """After the float network come nudged ones, if it has loops. `gaps` begin with the chip's."""

    chip: WatchedShadow
    plan: RecordPlan
    runs: tuple[_FloatRun, ...]
    gaps: tuple[_Gap, ...]

    @classmethod
    def opening(cls, network: Network, mapping: CoreMapping, page: Page) -> FloatShadow:
        networks = [network, *(nudged_networks(network) if sensitive(network) else ())]
        return cls(
            WatchedShadow(mapping, page.seed, plan_for(mapping.circuit, page.most_steps)),
            plan_for(network, page.most_steps),
            tuple(map(_FloatRun, networks)),
            (_Gap(),) * len(networks),
        )

    @property
    def network(self) -> Network:
        return self.runs[0].network

    @property
    def has_loops(self) -> bool:
        return len(self.runs) > 1

    def through(self, page: Page) -> FloatShadow:
        if self.chip.steps == page.stop:  # The page was being turned when an interrupt came.
            return self
        network, batch = self.network, page.batch(page.first, page.stop)
        chip, found = self.chip.through(page)
        runs, measured = zip(*(own.through(batch, self.plan) for own in self.runs), strict=True)
        wanted = measured[0]
        others = zip(self.gaps, (found, *measured[1:]), strict=True)
        gaps = tuple(gap.after(network, wanted, own) for gap, own in others)
        return replace(self, chip=chip, runs=runs, gaps=gaps)

    def deviations(self, tolerance: float) -> Iterator[Deviation]:
        """Those since the session began, with what a run allows for chance."""
        loose = sensitive(self.network)
        for at, own in self.gaps[0].deviations.items():
            scatter = max((gap.deviations[at].error for gap in self.gaps[1:]), default=0)
            chaotic = at in loose and bool(own.spikes or scatter > tolerance)
            yield own._replace(chance=max(own.chance, chaotic * NUDGE_MARGIN * scatter))
