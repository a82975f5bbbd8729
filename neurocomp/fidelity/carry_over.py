"""The errors of a session that add up over all its pages: in weights, and in lasting states."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity import sinking
from neurocomp.fidelity.float_shadow import FloatShadow
from neurocomp.fidelity.guard import Guard
from neurocomp.fidelity.leeway import Leeway
from neurocomp.fidelity.memory import lifs_forget, steps_to_forget, surely_forgets
from neurocomp.fidelity.pages import Page
from neurocomp.fidelity.shadows import LearningShadow, Shadow
from neurocomp.ir.learner import CLIPPED
from neurocomp.runtime.tally import Tally

_A_LITTLE = 1 / 8  # Of a weight level.


@dataclass(eq=False)
class CarryOver:
    """Each check takes the present page, and the tally of the whole session."""

    guard: Guard
    clips_allowed: int = 8
    _calmest: Array | float = 0.0
    _lost_when_judged: Array | float = 0.0
    _learning: LearningShadow | None = None
    _unlimited: Shadow | None = None
    _float: FloatShadow | None = None

    def judges_alone(self, page: Page) -> bool:
        """Run from rest, a page says little of a slow network, or of one with loops."""
        if not self._float:
            return False
        return self._float.has_loops or steps_to_forget(self._float.network) > page.most_steps

    def close(self, page: Page, tally: Tally) -> None:
        """Follows a full page, if a check may call for it when it is gone."""
        guard = self.guard
        lost = sinking.most_levels_lost(guard.mapping, tally) if guard.watches_sinking else 0
        if np.max(lost) > sinking.NEGLIGIBLE_LEVELS:
            self._check_learning(page, tally, page.stop)
        elif guard.watches_sinking or tally.strain[..., CLIPPED].any():
            self._follow_learning(page, page.stop)
        if not (page.first or self._unlimited or self._float):
            self._begin_following(page)
        self._unlimited = self._unlimited and self._unlimited.up_to(page.stop, page)
        self.check_in_float(page, tally, page.stop, Leeway(1))

    def check_in_float(self, page: Page, tally: Tally, steps: int, leeway: Leeway) -> None:
        """All `steps` of the session as one run, if the network remembers more than a page."""
        shadow = self._float = self._float and self._float.copy().up_to(steps, page, tally)
        if shadow and shadow.tally and page.first:
            found = shadow.deviations(tolerance := self.guard.tolerance, leeway.for_totals)
            allowed = [leeway.with_trace_slack(own, tolerance) for own in found]
            self.guard.require_near_float(allowed, shadow.tally, shadow.learnt)

    def _begin_following(self, page: Page) -> None:
        """Where float has no say in rounding, only the end of a range is left to watch."""
        guard, network = self.guard, self.guard.coverage and self.guard.coverage.network
        if network and guard.findings.tolerance and not network.trained_for:
            if not surely_forgets(network, page.stop):
                self._float = FloatShadow.opening(network, guard.mapping, page)
        elif not (network and lifs_forget(network, page.stop)):
            self._unlimited = Shadow(guard.unlimited.mapping, page.seed)

    def check_floors(self, page: Page, tally: Tally) -> None:
        """What a slow neuron lost at its lower limit may show only pages later."""
        if self._unlimited and (saturated := self.guard.affected(tally, "saturations")):
            self._unlimited = self._unlimited.up_to(int(tally.lengths[0]), page)
            for own in self._unlimited.count_deviations(tally):
                if own.exceeds(self.guard.tolerance):
                    raise self.guard.harmed(min(saturated), own, None)

    def check_clips(self, page: Page, tally: Tally) -> None:
        """They count from the lowest point of the strain, so that a calm past excuses none."""
        strain = self.guard.strain(tally)
        self._calmest = np.minimum(self._calmest, strain)
        if (strain - self._calmest).max(initial=0) > self.clips_allowed:
            self._check_learning(page, tally, int(tally.lengths[0]))
            self._calmest, self.clips_allowed = strain, 2 * self.clips_allowed

    def check_sinking(self, page: Page, tally: Tally) -> None:
        """If rewards may have cost the weights anything, and more than when that was judged."""
        lost = sinking.most_levels_lost(self.guard.mapping, tally)
        matters, is_new = (
            lost > sinking.NEGLIGIBLE_LEVELS,
            lost > self._lost_when_judged + _A_LITTLE,
        )
        if (matters & is_new).any():
            self._check_learning(page, tally, int(tally.lengths[0]))
            self._lost_when_judged = lost

    def _follow_learning(self, page: Page, steps: int) -> LearningShadow | None:
        """None if there is no float network, or if a page was dropped that it did not follow."""
        coverage, shadow = self.guard.coverage, self._learning
        if coverage and not (shadow or page.first):
            shadow = LearningShadow(coverage.network, self.guard.mapping, page.seed)
        self._learning = shadow and shadow.up_to(steps, page)
        return self._learning

    def _check_learning(self, page: Page, tally: Tally, steps: int) -> None:
        shadow = self._follow_learning(page, steps)
        self.guard.require_learning(shadow.findings(tally) if shadow else None)
