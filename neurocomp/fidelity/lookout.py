"""Follows a session's first page in float, and says when a check of all its steps is called for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from neurocomp.fidelity.behaviour import sensitive
from neurocomp.fidelity.excerpts import affordable_steps
from neurocomp.fidelity.float_shadow import FloatShadow
from neurocomp.fidelity.guard import Guard
from neurocomp.fidelity.leeway import has_grown
from neurocomp.fidelity.pages import Page
from neurocomp.runtime.tally import Tally

_TIMES_A_RUNS_CHECK = 16
_WORSE = 1.25


@dataclass(frozen=True)
class Lookout:
    """It runs each step once, but knows few of the excuses that a check accepts.

    `_excused` has the errors that were past the tolerance, and passed a check all the same.
    """

    shadow: FloatShadow
    last_step: int
    _excused: Mapping[int, float] = field(default_factory=dict)
    _excused_at: int = 0

    @classmethod
    def posted(cls, guard: Guard, page: Page) -> Lookout | None:
        """None for a network that learns, as its float form is many times slower than the chip."""
        if not (guard.coverage and guard.findings.tolerance) or guard.circuit.plastic:
            return None
        network = guard.coverage.network
        shadow = FloatShadow.beside_a_session(network, guard.mapping, page)
        return cls(shadow, _TIMES_A_RUNS_CHECK * affordable_steps(network))

    def up_to(self, steps: int, page: Page, tally: Tally) -> Lookout | None:
        """None past its `last_step`."""
        if steps > self.last_step:
            return None
        return replace(self, shadow=self.shadow.up_to(steps, page, tally))

    def errors_past(self, tolerance: float) -> dict[int, float]:
        found = self.shadow.deviations(tolerance)
        return {own.population: own.error for own in found if own.exceeds(tolerance)}

    def is_alarmed(self, tolerance: float) -> bool:
        """Chaos stays an excuse until the error grows. A few moved spikes are one for a while."""
        if not (errors := self.errors_past(tolerance)):
            return False
        lapsed = has_grown(self.shadow.steps, self._excused_at)
        excused = sensitive(self.shadow.network) if lapsed else errors.keys()
        return any(
            at not in excused or error > _WORSE * self._excused.get(at, 0)
            for at, error in errors.items()
        )

    def after_a_check(self, tolerance: float) -> Lookout:
        excused = {**self._excused, **self.errors_past(tolerance)}
        return replace(self, _excused=excused, _excused_at=self.shadow.steps)
