"""A float run against which integer forms of the same network are judged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import (
    Behaviour,
    Deviation,
    Wiring,
    deviations,
    in_float,
    never_recover,
    on_chip,
    sensitive,
)
from neurocomp.fidelity.excerpts import is_large
from neurocomp.fidelity.learning import Learning, replay_learning
from neurocomp.fidelity.replays import replay_read_outs
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.tally import Tally

_FEW_MOVED = 6  # Three spikes, each gone from one step and come in another.
_NUDGE, _LEARNING_NUDGE, _MOST_OF_A_WEIGHT = 2.0**-10, 2.0**-8, 2.0**-6
_LEAST_EFFECT, _MANY_NEURONS = 0.1, 10
_NUDGED_RUNS, NUDGE_MARGIN = 3, 2.5


class Verdict(NamedTuple):
    """`wrapped` and `saturated` name the populations, in the user's units, to which it happened.

    A saturation from which there is no recovery counts as a wrap too.
    """

    deviations: list[Deviation]
    wrapped: set[int]
    saturated: set[int]
    learning: Sequence[Learning] = ()

    @property
    def findings(self) -> list[Deviation]:
        return [*self.deviations, *(own.deviation for own in self.learning)]

    def wrong(self, tolerance: float) -> set[int]:
        return {d.population for d in self.findings if d.exceeds(tolerance)} | self.wrapped

    @property
    def worst(self) -> float:
        return max((d.beyond_chance for d in self.findings), default=0.0)

    def of(self, population: int) -> Deviation:
        return next(d for d in self.deviations if d.population == population)


@dataclass(eq=False)
class Reference:
    network: Network
    batch: Batch
    behaviour: Behaviour

    @classmethod
    def run(cls, network: Network, batch: Batch) -> Reference:
        return cls(network, batch, in_float(network, batch))

    @property
    def has_a_silent_population(self) -> bool:
        return not all(own.any() for own in self.behaviour.measures.values())

    def judge(
        self,
        mapping: Mapping,
        tolerance: float,
        unfinished: bool = False,
        known: Tally | None = None,
    ) -> Verdict:
        found = on_chip(mapping, self.batch, known)
        wrapped, saturated = (
            {at for at in found.measures if counts[at]}
            for counts in (found.tally.overflows, found.tally.saturations)
        )
        wrapped |= saturated & never_recover(mapping.circuit)
        listed = deviations(self.network, self.behaviour, found, unfinished)
        if not (unfinished or self.network.trained_for):
            listed = [self._confirmed(d) if tolerance < d.error <= d.chance else d for d in listed]
        return Verdict(
            listed, wrapped, saturated, replay_learning(self.network, mapping, self.batch)
        )

    def _confirmed(self, deviation: Deviation) -> Deviation:
        """A loop's allowance stands only as far as the float network scatters too, when nudged."""
        many = self.network.populations[deviation.population].size >= _MANY_NEURONS
        averaged = many and is_large(self.network, self.batch)
        if averaged or deviation.population not in sensitive(self.network):
            return deviation
        shown = max(own[deviation.population].chance for own in self._nudged)
        return deviation._replace(chance=min(deviation.chance, NUDGE_MARGIN / 2 * shown))

    def allowing_for_chance(
        self, verdict: Verdict, mapping: Mapping, tolerance: float, open_steps: int = 0
    ) -> Verdict:
        """Takes a second, slower look at what seems wrong, and raises `chance` where it is due.

        Spikes that chaos has moved are no fault of a read-out. Nor are a few in the last
        `open_steps` of an unfinished run, whose counterparts may yet come. A count may scatter as
        much as it does in float when the weights are nudged.
        """
        wrong = {d.population for d in verdict.deviations if d.exceeds(tolerance)} - verdict.wrapped
        closed = max(self.batch.steps - open_steps, 0)
        chances = {
            at: verdict.of(at).error
            for at, own in replay_read_outs(self.network, mapping, self.batch, wrong).items()
            if own.error <= tolerance
            and (_are_few(own.moved, closed) or self._is_chaotic(at, tolerance))
        }
        for at in (wrong & sensitive(self.network)) - chances.keys():
            if self._is_chaotic(at, tolerance) or (verdict.of(at).spikes and self._feels_loops(at)):
                chances[at] = NUDGE_MARGIN * self._scatter[at]
        allowed = (
            d._replace(chance=max(d.chance, chances.get(d.population, 0)))
            for d in verdict.deviations
        )
        return verdict._replace(deviations=list(allowed))

    def allowing_for_late_spikes(
        self, verdict: Verdict, mapping: Mapping, tolerance: float, open_steps: int
    ) -> Verdict:
        """Those that one side fired in the last `open_steps`, but no more than one a neuron."""
        if not any(d.spikes and d.exceeds(tolerance) for d in verdict.deviations):
            return verdict
        earlier = self.batch.during(range(max(self.batch.steps - open_steps, 1)))
        sides, allowed = (in_float(self.network, earlier), on_chip(mapping, earlier)), []
        for d in verdict.deviations:
            late = 0
            if d.spikes:
                before = sides[d.spikes[1] > d.spikes[0]].measures[d.population]
                late = min(max(d.spikes) - int(before.sum()), len(before))
            allowed.append(d._replace(chance=max(d.chance, late / d.size)))
        return verdict._replace(deviations=allowed)

    def _feels_loops(self, population: int) -> bool:
        """Else what a nudge does to it is no chaos: its weights nearly cancel, say."""
        return self._without_loops[population] > _LEAST_EFFECT * self._scatter[population]

    def _is_chaotic(self, population: int, tolerance: float) -> bool:
        """A loop is an excuse only if it matters, and the float network fails to follow itself."""
        if self.network.trained_for:
            return True
        return (
            population in sensitive(self.network)
            and self._without_loops[population] > tolerance
            and self._scatter[population] > tolerance
        )

    @cached_property
    def _without_loops(self) -> dict[int, float]:
        """How far each population moves when the edges that close a loop are taken away."""
        loops = Wiring.of(self.network).loop_numbers()
        kept = tuple(
            p.before_learning()
            for p in self.network.projections
            if loops[p.source] != loops[p.target]
        )
        changes = tuple(own for own in self.batch.changes if not isinstance(own, SetWeights))
        opened = in_float(
            replace(self.network, projections=kept), replace(self.batch, changes=changes)
        )
        return {d.population: d.error for d in deviations(self.network, self.behaviour, opened)}

    @cached_property
    def _scatter(self) -> dict[int, float]:
        return {at: max(own[at].error for own in self._nudged) for at in self._nudged[0]}

    @cached_property
    def _nudged(self) -> list[dict[int, Deviation]]:
        """For each of a few float runs with slightly other weights, how far it is from this one."""
        networks = nudged_networks(self.network, self.behaviour.learnt)
        runs = (in_float(own, self.batch) for own in networks)
        return [
            {d.population: d for d in deviations(self.network, self.behaviour, own)} for own in runs
        ]


def _are_few(moved: Array, closed_steps: int) -> bool:
    return (
        closed_steps < len(moved) and not moved[:closed_steps].any() and moved.sum() <= _FEW_MOVED
    )


def nudged_networks(network: Network, learnt: Sequence[Array]) -> Iterator[Network]:
    """`learnt` is that of a `Behaviour`."""
    rng, sizes = np.random.default_rng(0), dict(zip(network.plastic, learnt, strict=True))
    for _ in range(_NUDGED_RUNS):
        projections = (p if p.format else _nudge(p, sizes.get(p), rng) for p in network.projections)
        yield replace(network, projections=tuple(projections))


def _nudge(p: Projection, learnt: Array | None, rng: np.random.Generator) -> Projection:
    if learnt is None:
        values = p.weights.values
        return replace(
            p, weights=p.weights.with_values(values * rng.normal(1, _NUDGE, values.shape))
        )
    # A chip rounds each update at random, so its weights differ by a level from the first on.
    # But where a level is much of a weight, that is a lack of precision, and no chance.
    own, first = p.learning, p.learning.start["weights"]
    spread = np.maximum(np.abs(first), learnt) * _MOST_OF_A_WEIGHT
    start = rng.normal(first, spread.clip(max=_LEARNING_NUDGE * abs(own.peak))).clip(*own.limits)
    return replace(p, plasticity=replace(own, start={"weights": start}))
