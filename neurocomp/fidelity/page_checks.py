"""Checks a session's pages one by one, each as a run from rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import RangeError
from neurocomp.fidelity.coverage import Profile
from neurocomp.fidelity.guard import Guard
from neurocomp.fidelity.leeway import Leeway, Record
from neurocomp.fidelity.pages import Page
from neurocomp.runtime.backend import Stepper
from neurocomp.runtime.changes import ScaleNoise, SetWeights
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.tally import Tally

_REMEMBERED_PAGES = 32


class _Passed(NamedTuple):
    """A page's inputs and rates, where there is a float network; and its saturations in a step."""

    profile: Profile | None
    saturations: Array

    def vouches_for(self, later: _Passed) -> bool:
        alike = not (self.profile and later.profile) or self.profile.is_like(later.profile)
        return alike and bool((later.saturations <= 2 * self.saturations).all())


@dataclass(eq=False)
class PageChecks:
    """`earlier` is the tally as it was when a page was last turned, and `reached` the last step
    that a check has seen.
    """

    guard: Guard
    plan: RecordPlan
    earlier: Tally | None = None
    reached: int = 0
    _doubled_at: int = 0
    _records: Mapping[int, Record] = field(default_factory=dict)
    _passed: tuple[_Passed, ...] = ()

    def forget_what_passed(self) -> None:
        self._passed = ()

    def check(
        self,
        page: Page,
        stop: int,
        stepper: Stepper,
        tally: Tally,
        only_learning: bool,
        leeway: Leeway,
    ) -> None:
        """Up to `stop`. A full page is let off if one like it has passed, unless the session has
        doubled. Only a full page vouches for others.
        """
        guard, recent = self.guard, tally.since(self.earlier) if self.earlier else tally
        if guard.circuit.plastic or not only_learning:
            leeway.records = self._records
            run = partial(self._run, page, stop, stepper, recent, None if only_learning else leeway)
            if stop < page.stop:
                run()
            else:
                self._unless_vouched_for(run, leeway, page, recent)
        self.reached = stop

    def _unless_vouched_for(
        self, run: Callable[[], None], leeway: Leeway, page: Page, recent: Tally
    ) -> None:
        coverage, doubled = self.guard.coverage, page.stop >= 2 * self._doubled_at
        profile = coverage.profile(page.batch(page.first, page.stop), recent) if coverage else None
        own = _Passed(profile, recent.saturations / max(recent.lengths[0], 1))
        if doubled or not any(x.vouches_for(own) for x in self._passed):
            run()
            self._records = {**self._records, **leeway.seen}
            self._passed = (*self._passed, own)[-_REMEMBERED_PAGES:]
            self._doubled_at = page.stop if doubled else self._doubled_at

    def _run(
        self, page: Page, stop: int, stepper: Stepper, recent: Tally, leeway: Leeway | None
    ) -> None:
        """Without `leeway`, only what it learns is checked."""
        batch = page.batch(page.first, stop)
        if page.first:
            batch = replace(batch, changes=(*self._resuming(page, stepper), *batch.changes))
        try:
            if leeway:
                self.guard.check(batch, recent, self.plan, leeway)
            else:
                self.guard.require_learning(self.guard.replayed(batch))
        except RangeError as error:
            where = f"in steps {page.first:,} to {stop:,}, run by themselves"
            raise RangeError(*(f"{where}, {problem}" for problem in error.problems)) from None

    def _resuming(self, page: Page, stepper: Stepper) -> Iterator[SetWeights | ScaleNoise]:
        """A page's run starts from rest, but with the session's noise and its present weights."""
        for at, level in page.noise.items():
            yield ScaleNoise(0, (at,), level)
        for number, p in enumerate(self.guard.circuit.plastic):
            weights = stepper.learnt(number, "weights") * float(p.learning.unit or 1)
            yield SetWeights(0, number, np.arange(len(weights)), weights)
