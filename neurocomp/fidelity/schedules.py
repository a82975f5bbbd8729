"""When a session is checked, besides when its steps double: after surges, and for its totals."""

from __future__ import annotations

from dataclasses import dataclass

from neurocomp.fidelity.activity import Activity
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.leeway import SETTLED
from neurocomp.fidelity.pages import Page
from neurocomp.runtime.tally import Tally

FIRST_CHECK = 8
_SHORTEST_LOOK, _LONGEST_LOOK = 32, 1024  # The steps between two looks at the activity.
# Checks for totals may repeat each step so often: where they seldom run float again, and elsewhere.
_CHEAP_REPEATS, _COSTLY_REPEATS = 8, 2


@dataclass(eq=False)
class Surges:
    """Without `coverage` none is seen."""

    coverage: Coverage | None
    _latest: Activity
    _when_checked: Activity
    settled: int = SETTLED  # When the start, or the last surge, is old enough to judge.
    _calm: int = 0  # The look before that surge, which may have begun right after it.

    @property
    def next_look(self) -> int:
        last = self._latest.steps
        return max(last, SETTLED) + min(max(last // 8, _SHORTEST_LOOK), _LONGEST_LOOK)

    def catch_up(self, steps: int, page: Page, tally: Tally) -> None:
        self._latest = self._latest.up_to(steps, page, tally)

    def has_outgrown_its_check(self) -> bool:
        return bool(self.coverage and self._latest.outgrows(self._when_checked, self.coverage))

    def look(self, steps: int, page: Page, tally: Tally, last_was_judged: bool = True) -> bool:
        """Whether there has been a new one."""
        last = self._latest.steps
        self.catch_up(steps, page, tally)
        if surged := last_was_judged and steps >= self.settled and self.has_outgrown_its_check():
            self._calm, self.settled = last, steps + SETTLED
        return surged

    def note_check(self) -> None:
        self._when_checked = self._latest

    def settled_for(self, totals: bool) -> int:
        return self._calm + SETTLED if totals else self.settled


@dataclass(eq=False)
class Totals:
    """They were last `judged` after so many steps. Only some checks go over all steps again."""

    judged: int = 0
    _judged_in_full: int = 0
    _repeated: int = 0  # The steps that those checks have gone over.

    def are_stale(self, steps: int, added: int) -> bool:
        return steps >= self.judged + _SHORTEST_LOOK or steps == added >= FIRST_CHECK

    def are_due_in_full(self, steps: int, cheaply: bool) -> bool:
        repeats = _CHEAP_REPEATS if cheaply else _COSTLY_REPEATS
        return steps > self._judged_in_full and self._repeated <= repeats * steps

    def note_full_check(self, steps: int) -> None:
        self._judged_in_full, self._repeated = steps, self._repeated + steps
