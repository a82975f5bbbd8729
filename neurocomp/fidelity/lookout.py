"""Follows a session's first page in float, and says when a check of all its steps is called for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from neurocomp.fidelity.behaviour import sensitive
from neurocomp.fidelity.excerpts import affordable_steps
from neurocomp.fidelity.float_shadow import FloatFollower, FloatShadow
from neurocomp.fidelity.guard import Guard
from neurocomp.fidelity.leeway import has_grown
from neurocomp.fidelity.pages import Page
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.runtime.tally import Tally

_TIMES_A_RUNS_CHECK = 16
_WORSE = 1.25


class Limit(NamedTuple):
    """For totals, no more than a few spikes are put down to chance without a check."""

    tolerance: float
    for_totals: bool = False


class _Excuse(NamedTuple):
    """An error that was past the tolerance, and passed a check all the same."""

    error: float
    steps: int


@dataclass(eq=False)
class Lookout:
    """It runs each step once, but knows few of the excuses that a check accepts."""

    mapping: CoreMapping
    at_rest: FloatFollower
    last_step: int
    _shadow: FloatShadow | None = None
    _excuses: Mapping[tuple[int, bool], _Excuse] = field(default_factory=dict)

    @classmethod
    def posted(cls, guard: Guard) -> Lookout | None:
        if not (guard.coverage and guard.findings.tolerance):
            return None
        network = guard.coverage.network
        last_step = _TIMES_A_RUNS_CHECK * affordable_steps(network)
        return cls(guard.mapping, FloatFollower.of(network), last_step)

    def anew(self) -> Lookout:
        """It keeps the float network's layout."""
        return Lookout(self.mapping, self.at_rest, self.last_step)

    def copy(self) -> Lookout:
        return replace(self, _shadow=self._shadow and self._shadow.copy())

    def follow(self, steps: int, page: Page, tally: Tally) -> bool:
        """False past its `last_step`. If it is interrupted, it next begins again from step 0."""
        shadow, self._shadow = self._shadow, None
        if steps <= self.last_step:
            shadow = shadow or FloatShadow.beside_a_session(self.at_rest, self.mapping, page)
            self._shadow = shadow.up_to(steps, page, tally)
        return steps <= self.last_step

    def errors_past(self, limit: Limit) -> dict[int, float]:
        assert self._shadow
        found = self._shadow.deviations(limit.tolerance)
        strict = (own.with_least_chance() if limit.for_totals else own for own in found)
        return {own.population: own.error for own in strict if own.exceeds(limit.tolerance)}

    def is_alarmed(self, limit: Limit, steps: int) -> bool:
        """An excuse holds until the error grows, or the steps do."""
        for at, error in self.errors_past(limit).items():
            excuse = self._excuses.get((at, limit.for_totals))
            if not excuse or error > _WORSE * excuse.error:
                return True
            if has_grown(steps, excuse.steps) and not self._has_a_lasting_excuse(at, limit):
                return True
        return False

    def _has_a_lasting_excuse(self, population: int, limit: Limit) -> bool:
        """Chaos is one. But for totals, a count may have passed only as its spikes were late."""
        network = self.at_rest.network
        counted = "spikes" in network.populations[population].variables
        return population in sensitive(network) and not (limit.for_totals and counted)

    def excuse(self, limit: Limit, steps: int) -> None:
        errors = self.errors_past(limit).items()
        latest = {(at, limit.for_totals): _Excuse(error, steps) for at, error in errors}
        self._excuses = {**self._excuses, **latest}
