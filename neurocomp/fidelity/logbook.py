"""The contract for a session: its inputs are kept, and checked as a run whenever they double,
in steps or in activity, when its lookout calls for that, and before it gives its totals.

Once they fill a page, each further page is checked by itself, and then dropped.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import RangeError
from neurocomp.fidelity.activity import Activity
from neurocomp.fidelity.carry_over import CarryOver
from neurocomp.fidelity.guard import Guard, has_a_floor
from neurocomp.fidelity.input_ranges import stated_ranges
from neurocomp.fidelity.leeway import SETTLED, Leeway, has_grown, slack_after
from neurocomp.fidelity.lookout import Limit, Lookout
from neurocomp.fidelity.memory import steps_to_forget
from neurocomp.fidelity.page_checks import PageChecks
from neurocomp.fidelity.pages import Page
from neurocomp.fidelity.schedules import FIRST_CHECK, Surges, Totals
from neurocomp.runtime.backend import Stepper, Terms
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.tally import Tally


class _Occasion(NamedTuple):
    """It comes after `added` steps. One that `looks` compares with float, but repeats earlier steps
    only with cause, or `in_full`. Totals stand for all steps so far, and get less slack.
    """

    added: int
    looks: bool
    for_totals: bool = False
    in_full: bool = False


@dataclass(eq=False)
class Logbook:
    """A session that broke the contract stays broken, as its state is no longer the network's."""

    guard: Guard
    plan: RecordPlan
    page: Page
    _carried: CarryOver
    _pages: PageChecks
    _surges: Surges
    _totals: Totals
    _lookout: Lookout | None
    _given: tuple[Batch, int] | None = None  # Inputs that may reach past the page, and their start.
    _checked: int = 0
    _pinned: int = 0
    _problems: tuple[str, ...] = ()

    @classmethod
    def opened(
        cls, guard: Guard, plan: RecordPlan, seed: int, lookout: Lookout | None = None
    ) -> Logbook:
        page = Page.opening(guard.circuit, seed)
        nothing = Activity.none(page, int(guard.circuit.starts[-1]))
        checks = CarryOver(guard), PageChecks(guard, plan)
        schedules = Surges(guard.coverage, nothing, nothing), Totals()
        return cls(guard, plan, page, *checks, *schedules, lookout or Lookout.posted(guard))

    def anew(self) -> Logbook:
        lookout = self._lookout and self._lookout.anew()
        return self.opened(self.guard, self.plan, self.page.seed, lookout)

    def copy(self) -> Logbook:
        return replace(
            self,
            page=self.page.copy(),
            _carried=replace(self._carried),
            _pages=replace(self._pages),
            _surges=replace(self._surges),
            _totals=replace(self._totals),
            _lookout=self._lookout and self._lookout.copy(),
        )

    def before(self, batch: Batch, stepper: Stepper) -> None:
        """Notes the inputs of the next steps."""
        self._require_unbroken()
        self._turn_pages(stepper)
        self._given = batch, stepper.steps
        self.page.enter_batch(*self._given)

    def _require_unbroken(self) -> None:
        if self._problems:
            raise RangeError(*(f"{problem}; reset() the session" for problem in self._problems))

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
        due = 1.1 * self._checked if growing else max(2 * self._checked, FIRST_CHECK)
        settled = self._surges.settled
        return min(due, settled) if self._checked < settled else due

    @property
    def _heeds_float(self) -> bool:
        return bool(self.guard.coverage and self.guard.findings.tolerance)

    @property
    def _next_look(self) -> float:
        return self._surges.next_look if self._heeds_float else math.inf

    @contextmanager
    def _judging(self) -> Iterator[None]:
        try:
            yield
        except RangeError as error:
            self._problems = error.problems
            raise

    def after(self, stepper: Stepper, tally: Tally, added: int, with_totals: bool = False) -> None:
        steps = stepper.steps
        totals = with_totals and self._heeds_float and self._totals.are_stale(steps, added)
        self._judge(stepper, tally, _Occasion(added, totals or steps >= self._next_look, totals))
        if with_totals:
            self.before_reading_weights(stepper)
        self._given = None

    def before_giving_totals(self, stepper: Stepper) -> None:
        """They may be the last that is asked of the session."""
        self._require_unbroken()
        steps, cheap = stepper.steps, bool(self._lookout and not self.guard.circuit.plastic)
        in_full = self._totals.are_due_in_full(steps, cheap)
        if in_full or (self._heeds_float and steps > self._totals.judged):
            self._judge(stepper, stepper.tally(), _Occasion(1, True, True, in_full))
        if in_full:
            self._totals.note_full_check(steps)
        self.before_reading_weights(stepper)

    def _judge(self, stepper: Stepper, tally: Tally, occasion: _Occasion) -> None:
        steps = stepper.steps
        with self._judging():
            pinned = self._check_ranges(tally, steps)
            if not self.page.first and steps <= self.page.stop:
                self._check_first_page(tally, pinned, occasion)
            elif sum(pinned.values()) > self._pinned:
                raise self.guard.out_of_range(min(pinned))
            self.guard.require_whole_rewards(tally)
            self._turn_pages(stepper)
            if self.page.first and self._heeds_float and occasion.looks:
                self._end_page_if_surged(stepper, tally, occasion.added)
                self._check_open_page(stepper, tally, occasion)
            if self.guard.circuit.plastic:
                self._carried.check_clips(self.page, tally)
        if occasion.for_totals:
            self._totals.judged = steps

    def _check_ranges(self, tally: Tally, steps: int) -> dict[int, int]:
        """Gives the saturations that are left to judge."""
        guard, all_kept = self.guard, not self.page.first and steps <= self.page.stop
        if tally.overflows.any():
            guard.require_no_wrap(tally, self.page.batch(0, steps) if all_kept else None)
        pinned = guard.pinned(tally) if tally.saturations.any() else {}
        for at in sorted(pinned.keys() & self._read_outs):  # Each step of theirs is acted on.
            raise guard.out_of_range(at)
        return pinned

    def _check_first_page(self, tally: Tally, pinned: dict[int, int], occasion: _Occasion) -> None:
        steps, saturations = int(tally.lengths[0]), sum(pinned.values())
        due = saturations > 2 * self._pinned or steps >= self._due(saturations > self._pinned)
        if not ((due := due or occasion.in_full) or occasion.looks):
            return
        judged = self._checked >= self._surges.settled
        if self._heeds_float and self._surges.look(steps, self.page, tally, judged):
            due = True
        singly = occasion.added < FIRST_CHECK and not pinned
        slack = slack_after(steps, self._surges.settled_for(occasion.for_totals)) if singly else 1
        leeway = Leeway(1, slack, for_totals=True) if occasion.for_totals else Leeway(slack)
        limit = Limit(leeway.slack * self.guard.tolerance, occasion.for_totals)
        if self._lookout and not self._lookout.follow(steps, self.page, tally):
            self._lookout = None
        if lookout := self._lookout:
            leeway.near_float = not lookout.errors_past(limit)
            leeway.all_steps = lookout.is_alarmed(limit, steps)
        if due or leeway.all_steps:
            self.guard.check(self.page.batch(0, steps), tally, self.plan, leeway)
            self._checked, self._pinned = steps, saturations
            self._surges.note_check()
            if lookout and slack == 1:  # What passed by slack alone is not excused.
                lookout.excuse(limit, steps)

    def _end_page_if_surged(self, stepper: Stepper, tally: Tally, added: int) -> None:
        page, steps = self.page, stepper.steps
        if self._surges.look(steps, page, tally):
            if added >= SETTLED:
                self._surges.settled = steps
            page.stop = min(page.stop, max(self._surges.settled, page.first + self._shortest_page))
            self._turn_pages(stepper)

    @property
    def _shortest_page(self) -> int:
        """A page is run from rest, so it must be long enough to forget that."""
        coverage, followed = self.guard.coverage, self._carried.judges_alone(self.page)
        return steps_to_forget(coverage.network) if coverage and not followed else 1

    def _check_open_page(self, stepper: Stepper, tally: Tally, occasion: _Occasion) -> None:
        """As far as it goes. It vouches for no other page."""
        page, steps, for_totals = self.page, stepper.steps, occasion.for_totals
        settled = self._surges.settled_for(for_totals)
        if steps < settled and not for_totals:
            return
        leeway = Leeway(1, slack_after(steps, settled), for_totals)
        self._carried.check_in_float(page, tally, steps, leeway)
        old_enough = page.first + max(self._shortest_page, SETTLED)
        due = has_grown(steps, self._pages.reached) and steps >= old_enough
        surging = for_totals and steps <= self._surges.settled
        if due or (steps > page.first and (occasion.in_full or surging)):
            self._check_page(stepper, tally, steps, for_totals, leeway.trace_slack)

    def _turn_pages(self, stepper: Stepper) -> None:
        if stepper.steps < self.page.stop:
            return
        tally = stepper.tally()
        with self._judging():
            while stepper.steps >= self.page.stop:
                self._surges.catch_up(self.page.stop, self.page, tally)
                if self._surges.has_outgrown_its_check():  # However like earlier pages it looks.
                    self._pages.forget_what_passed()
                self._check_page(stepper, tally, self.page.stop, for_totals=True)
                self._carried.close(self.page, tally)
                self._surges.note_check()
                following = self.page.following()
                if self._given:
                    following.enter_batch(*self._given)
                self.page, self._lookout = following, None
            self._carried.check_floors(self.page, tally)
        self._pages.earlier = tally

    def _check_page(
        self, stepper: Stepper, tally: Tally, stop: int, for_totals: bool, trace_slack: float = 1
    ) -> None:
        """A few steps from rest say little of the session, unless they hold its last surge."""
        page, young = self.page, slack_after(stop - self.page.first)
        slack = 1 if page.first < self._surges.settled else young
        leeway = Leeway(slack, max(trace_slack, young), for_totals)
        self._pages.check(page, stop, stepper, tally, self._carried.judges_alone(page), leeway)

    def before_reading_weights(self, stepper: Stepper) -> None:
        if self.guard.watches_sinking:
            self._turn_pages(stepper)
            with self._judging():
                self._carried.check_sinking(self.page, stepper.tally())
