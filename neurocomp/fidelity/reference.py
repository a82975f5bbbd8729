"""A float run against which integer forms of the same network are judged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import (
    Behaviour,
    Deviation,
    deviations,
    in_float,
    never_recover,
    on_chip,
)
from neurocomp.fidelity.chaos import Allowance, Chaos, Gaps, fitted_to, nudged, without_loops
from neurocomp.fidelity.excerpts import is_large
from neurocomp.fidelity.learning import Learning, replay_learning
from neurocomp.fidelity.replays import replay_read_outs
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.tally import Tally

_FEW_MOVED = 6  # Three spikes, each gone from one step and come in another.
_MANY_NEURONS = 10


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

    def chaotic(self, tolerance: float) -> list[Deviation]:
        return [d for d in self.deviations if d.chaotic and d.error > tolerance]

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
        listed = deviations(self.network, self.behaviour, found)
        if unfinished:
            listed = [d.as_unfinished() for d in listed]
        elif not self.network.trained_for:
            listed = [self._doubted(d, tolerance) if d.error > tolerance else d for d in listed]
        return Verdict(
            listed, wrapped, saturated, replay_learning(self.network, mapping, self.batch)
        )

    def _doubted(self, deviation: Deviation, tolerance: float) -> Deviation:
        """The neurons' scatter excuses only an average of many, for which nudged runs are slow."""
        many = self.network.populations[deviation.population].size >= _MANY_NEURONS
        averaged = many and is_large(self.network, self.batch)
        return deviation.with_least_chance().in_chaos(deviation.chance * averaged, tolerance)

    def allowing_for_chance(
        self,
        verdict: Verdict,
        mapping: Mapping,
        tolerance: float,
        open_steps: int = 0,
        allowance: Allowance = Chaos.witnessed,
    ) -> Verdict:
        """Takes a second, slower look at what seems wrong, and raises `chance` where it is due.

        A few moved spikes in the last `open_steps` of an unfinished run are no fault of a read-out,
        as their counterparts may yet come. But nothing excuses one that is wrong for the chip's own
        spikes. Other errors get the `allowance`, from how far float strays when it is nudged.
        """
        wrong = {d.population for d in verdict.deviations if d.exceeds(tolerance)} - verdict.wrapped
        closed = max(self.batch.steps - open_steps, 0)
        replayed = replay_read_outs(self.network, mapping, self.batch, wrong)

        def allowed(d: Deviation) -> Deviation:
            own, trained = replayed.get(d.population), self.network.trained_for
            if own and own.error <= tolerance and _are_few(own.moved, closed):
                return d._replace(chance=d.error)
            if own and own.error <= tolerance and trained:
                return d.in_chaos(d.error, tolerance)
            d = d._replace(at_fault=bool(own and own.error > max(tolerance, d.chance)))
            if (d.at_fault and closed and not trained) or d.population not in wrong:
                return d
            return d.in_chaos(allowance(self._chaos, d, tolerance), tolerance)

        return verdict._replace(deviations=[*map(allowed, verdict.deviations)])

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

    @cached_property
    def _chaos(self) -> Chaos:
        network, other = self.network, partial(nudged, self.network, self.behaviour.learnt)
        return Chaos(
            network,
            cache(lambda run: self._gaps_to(other(run))),
            cache(lambda: self._gaps_to(without_loops(network))),
            cache(lambda run: self._gaps_to(without_loops(other(run)))),
        )

    def _gaps_to(self, other: Network) -> Gaps:
        run = in_float(other, fitted_to(other, self.batch))
        return {d.population: d for d in deviations(self.network, self.behaviour, run)}


def _are_few(moved: Array, closed_steps: int) -> bool:
    return (
        closed_steps < len(moved) and not moved[:closed_steps].any() and moved.sum() <= _FEW_MOVED
    )
