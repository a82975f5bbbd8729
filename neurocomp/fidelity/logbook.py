"""The contract for a session: its inputs are kept, and checked as a run whenever they double,
in steps or in activity.

Once they fill a page, each further page is checked by itself, and then dropped.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import RangeError
from neurocomp.fidelity.activity import Activity
from neurocomp.fidelity.carry_over import CarryOver
from neurocomp.fidelity.coverage import Profile
from neurocomp.fidelity.guard import Guard, has_a_floor
from neurocomp.fidelity.input_ranges import stated_ranges
from neurocomp.fidelity.leeway import SETTLED, Leeway, slack_after
from neurocomp.fidelity.memory import steps_to_forget
from neurocomp.fidelity.pages import Page
from neurocomp.runtime.backend import Stepper, Terms
from neurocomp.runtime.changes import ScaleNoise, SetWeights
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.tally import Tally

_FIRST_CHECK = 8
_REMEMBERED_PAGES = 32
_SHORTEST_LOOK, _LONGEST_LOOK = 32, 1024  # The steps between two looks at the activity.


class _Passed(NamedTuple):
    """A page's inputs and rates, where there is a float network; and its saturations in a step."""

    profile: Profile | None
    saturations: Array

    def vouches_for(self, later: _Passed) -> bool:
        alike = not (self.profile and later.profile) or self.profile.is_like(later.profile)
        return alike and bool((later.saturations <= 2 * self.saturations).all())


@dataclass(eq=False)
class Logbook:
    """A session that broke the contract stays broken, as its state is no longer the network's."""

    guard: Guard
    plan: RecordPlan
    page: Page
    _carried: CarryOver
    _activity: Activity
    _activity_when_checked: Activity
    _settled: int = SETTLED  # When the start, or the last surge, is old enough to judge.
    _given: tuple[Batch, int] | None = None  # Inputs that may reach past the page, and their start.
    _checked: int = 0
    _usual: Mapping[int, float] = field(default_factory=dict)
    _passed: tuple[_Passed, ...] = ()
    _earlier: Tally | None = None  # As it was when a page was last turned.
    _pinned: int = 0
    _problems: tuple[str, ...] = ()

    @classmethod
    def opened(cls, guard: Guard, plan: RecordPlan, seed: int) -> Logbook:
        page = Page.opening(guard.circuit, seed)
        nothing = Activity.none(page, int(guard.circuit.starts[-1]))
        return cls(guard, plan, page, CarryOver(guard), nothing, nothing)

    def copy(self) -> Logbook:
        return replace(self, page=self.page.copy(), _carried=replace(self._carried))

    def before(self, batch: Batch, stepper: Stepper) -> None:
        """Notes the inputs of the next steps."""
        if self._problems:
            raise RangeError(*(f"{problem}; reset() the session" for problem in self._problems))
        self._turn_pages(stepper)
        self._given = batch, stepper.steps
        self.page.enter_batch(*self._given)

    def terms(self, widest: Terms, steps: int) -> Terms:
        """Those under which single steps need no check, up to the last of them."""
        circuit, room = self.guard.circuit, max(self.page.stop - steps, 0)
        due = min(self._next_look, math.inf if self.page.first else self._due(False))
        quiet = max(math.ceil(min(due, self.page.stop)) - steps, 1)
        scaled = {at: own for at, own in circuit.on_chip.items() if own.is_scaled}
        return Terms(
            0 if self._problems else min(quiet, room, widest.steps),
            self._input_range[0],
            self._input_range[1],
            scaled.keys(),
            [at for at, own in scaled.items() if not has_a_floor(own)],
            [at for at, p in enumerate(circuit.plastic) if p.learning.unit],
            self._carried.clips_allowed,
        )

    @cached_property
    def _input_range(self) -> Array:
        nodes = input_nodes(self.guard.circuit)
        if not (self.guard.coverage and nodes):
            return np.array([[-np.inf], [np.inf]])
        ranges = stated_ranges(self.guard.coverage.network, nodes)
        return np.repeat(ranges, [node.size for node in nodes.values()], axis=0).T

    @cached_property
    def _read_outs(self) -> set[int]:
        circuit = self.guard.circuit
        outputs = (circuit.nodes[name].population for name in circuit.nodes.outputs)
        return {at for at in outputs if "spikes" not in circuit.populations[at].variables}

    def _due(self, growing: bool) -> float:
        due = 1.1 * self._checked if growing else max(2 * self._checked, _FIRST_CHECK)
        return min(due, self._settled) if self._checked < self._settled else due

    @property
    def _next_look(self) -> float:
        if not (self.guard.coverage and self.guard.findings.tolerance):
            return math.inf
        last = self._activity.steps
        return max(last, SETTLED) + min(max(last // 8, _SHORTEST_LOOK), _LONGEST_LOOK)

    def _has_surged(self, tally: Tally, steps: int) -> bool:
        if steps < self._next_look:
            return False
        self._activity = self._activity.up_to(steps, self.page, tally)
        return steps >= self._settled and self._has_outgrown_its_check()

    def _has_outgrown_its_check(self) -> bool:
        coverage = self.guard.coverage
        return bool(coverage and self._activity.outgrows(self._activity_when_checked, coverage))

    @contextmanager
    def _judging(self) -> Iterator[None]:
        try:
            yield
        except RangeError as error:
            self._problems = error.problems
            raise

    def after(self, stepper: Stepper, tally: Tally, added: int) -> None:
        with self._judging():
            self._check(tally, int(tally.lengths[0]), added)
            self.guard.require_whole_rewards(tally)
            self._turn_pages(stepper)
            self._end_page_if_surged(stepper, tally, added)
            if self.guard.circuit.plastic:
                self._carried.check_clips(self.page, tally)
        self._given = None

    def _check(self, tally: Tally, steps: int, added: int) -> None:
        guard, pinned, all_kept = self.guard, {}, not self.page.first and steps <= self.page.stop
        if tally.overflows.any():
            guard.require_no_wrap(tally, self.page.batch(0, steps) if all_kept else None)
        if tally.saturations.any():
            pinned = guard.pinned(tally)
        for at in sorted(pinned.keys() & self._read_outs):  # Each step of theirs is acted on.
            raise guard.out_of_range(at)
        growing, doubled = (sum(pinned.values()) > times * self._pinned for times in (1, 2))
        if not all_kept:
            if growing:
                raise guard.out_of_range(min(pinned))
            return
        if surged := self._has_surged(tally, steps) and self._checked >= self._settled:
            self._settled = steps + SETTLED
        if surged or doubled or steps >= self._due(growing):
            slack = slack_after(steps, self._settled) if added < _FIRST_CHECK and not pinned else 1
            guard.check(self.page.batch(0, steps), tally, self.plan, Leeway(slack))
            self._checked, self._pinned = steps, sum(pinned.values())
            self._activity = self._activity.up_to(steps, self.page, tally)
            self._activity_when_checked = self._activity

    def _end_page_if_surged(self, stepper: Stepper, tally: Tally, added: int) -> None:
        """A page is run from rest, so it must be long enough to forget that."""
        page, steps, coverage = self.page, stepper.steps, self.guard.coverage
        if coverage and page.first and self._has_surged(tally, steps):
            self._settled = steps + SETTLED * (added < SETTLED)
            shortest = 0 if self._carried.judges_alone(page) else steps_to_forget(coverage.network)
            page.stop = min(page.stop, max(self._settled, page.first + max(shortest, 1)))
            self._turn_pages(stepper)

    def _turn_pages(self, stepper: Stepper) -> None:
        if stepper.steps < self.page.stop:
            return
        tally = stepper.tally()
        with self._judging():
            while stepper.steps >= self.page.stop:
                self._activity = self._activity.up_to(self.page.stop, self.page, tally)
                if self._has_outgrown_its_check():  # However like the earlier pages it looks.
                    self._passed = ()
                self._check_page(stepper, tally.since(self._earlier) if self._earlier else tally)
                self._carried.close(self.page, tally)
                self._activity_when_checked = self._activity
                following = self.page.following()
                if self._given:
                    following.enter_batch(*self._given)
                self.page = following
            self._carried.check_floors(self.page, tally)
        self._earlier = tally

    def _check_page(self, stepper: Stepper, recent: Tally) -> None:
        """As a run of its own, if the session has doubled or no page like it has passed."""
        page, coverage = self.page, self.guard.coverage
        if (followed := self._carried.judges_alone(page)) and not self.guard.circuit.plastic:
            return
        batch = page.batch(page.first, page.stop)
        profile = coverage.profile(batch, recent) if coverage else None
        own = _Passed(profile, recent.saturations / max(recent.lengths[0], 1))
        if page.stop < 2 * self._checked and any(x.vouches_for(own) for x in self._passed):
            return
        if page.first:
            batch = replace(batch, changes=(*self._resuming(stepper), *batch.changes))
        if followed:
            self.guard.require_learning(self.guard.replayed(batch))
        else:
            leeway = Leeway(slack_after(batch.steps), self._usual)
            self.guard.check(batch, recent, self.plan, leeway)
            self._usual = leeway.busiest
        self._passed = (*self._passed, own)[-_REMEMBERED_PAGES:]
        if page.stop >= 2 * self._checked:
            self._checked = page.stop

    def _resuming(self, stepper: Stepper) -> Iterator[SetWeights | ScaleNoise]:
        """A page's run starts from rest, but with the session's noise and its present weights."""
        for at, level in self.page.noise.items():
            yield ScaleNoise(0, (at,), level)
        for number, p in enumerate(self.guard.circuit.plastic):
            weights = stepper.learnt(number, "weights") * float(p.learning.unit or 1)
            yield SetWeights(0, number, np.arange(len(weights)), weights)

    def before_reading_weights(self, stepper: Stepper) -> None:
        self._turn_pages(stepper)
        self._carried.check_sinking(self.page, stepper.tally())
