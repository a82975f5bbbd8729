"""The contract for a session: its inputs are kept, and checked as a run whenever they double."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import RangeError
from neurocomp.fidelity import sinking
from neurocomp.fidelity.guard import Guard, has_a_floor
from neurocomp.fidelity.input_ranges import stated_ranges
from neurocomp.runtime.backend import Terms
from neurocomp.runtime.changes import Change, SetWeights
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.tally import Tally

_FIRST_CHECK, _SETTLED = 8, 100
_EARLY_SLACK = 5  # A trace that has barely left rest is all rounding, and may yet come right.
_KEPT_CELLS = 2**24


def _are_bytes(values: Array) -> bool:
    within = values.min(initial=0) >= 0 and values.max(initial=0) <= 255
    return bool(within and (values.astype(np.uint8) == values).all())


@dataclass(eq=False)
class Logbook:
    """A session that broke the contract stays broken, as its state is no longer the network's."""

    guard: Guard
    plan: RecordPlan
    seed: int
    _inputs: Array = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    _changes: list[Change] = field(default_factory=list)
    _checked: int = 0
    _cells: int = 0
    _room: float = np.inf
    _pinned: int = 0
    _calmest: Array | float = 0.0
    _clips_allowed: int = 8
    _sinking_allowed: float = sinking.NEGLIGIBLE_LEVELS
    _problems: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._nodes = input_nodes(self.guard.circuit)
        self._ends = np.cumsum([0, *(node.size for node in self._nodes.values())]).tolist()
        width = self._ends[-1]
        self._inputs = self._inputs.reshape(len(self._inputs), width)
        self._room = min(self._room, _KEPT_CELLS // width or 1 if width else np.inf)

    def copy(self) -> Logbook:
        return replace(self, _inputs=self._inputs.copy(), _changes=self._changes.copy())

    def note(self, change: Change) -> None:
        """Weights take room too. Where that runs out, the checks end with the steps before."""
        if change.step < self._room:
            self._changes.append(change)
            self._cells += 2 * len(change.values) if isinstance(change, SetWeights) else 64
            if self._cells > _KEPT_CELLS:
                self._room = max(change.step, 1)

    def before(self, batch: Batch, start: int) -> None:
        """Notes inputs that begin at step `start`. If they never run, later ones replace them."""
        if self._problems:
            raise RangeError(*(f"{problem}; reset() the session" for problem in self._problems))
        if start >= self._room:
            return
        steps = int(min(batch.steps, self._room - start))
        rows = np.zeros((steps, self._ends[-1]))
        for name, (first, last) in zip(self._nodes, pairwise(self._ends), strict=True):
            given = batch.arrays[name][0, :steps] if name in batch.arrays else rows[:0, first:last]
            rows[: len(given), first:last] = given.reshape(len(given), last - first)
        self.enter(rows, start)

    def enter(self, rows: Array, start: int) -> None:
        """The same for rows that each hold all input nodes. They are kept as bytes if they fit."""
        stop = int(min(start + len(rows), self._room))
        rows, kept = rows[: max(stop - start, 0)], self._inputs
        kind = kept.dtype if kept.dtype == float or _are_bytes(rows) else np.dtype(float)
        if len(kept) < stop or kind != kept.dtype:
            self._inputs = np.zeros((int(min(2 * stop, self._room)), kept.shape[1]), kind)
            earlier = kept[: min(start, stop)]
            self._inputs[: len(earlier)] = earlier
        self._inputs[start:stop] = rows

    def terms(self, widest: Terms, steps: int) -> Terms:
        """Those under which single steps need no check, up to the last of them."""
        circuit, due = self.guard.circuit, min(self._due(False), self._room)
        quiet = max(math.ceil(due) - steps, 1) if due > self._checked else widest.steps
        scaled = {at: own for at, own in circuit.on_chip.items() if own.is_scaled}
        return Terms(
            0 if self._problems else min(quiet, widest.steps),
            self._input_range[0],
            self._input_range[1],
            scaled.keys(),
            [at for at, own in scaled.items() if not has_a_floor(own)],
            [at for at, p in enumerate(circuit.plastic) if p.learning.unit],
            self._clips_allowed,
        )

    @cached_property
    def _input_range(self) -> Array:
        if not (self.guard.coverage and self._nodes):
            return np.array([[-np.inf], [np.inf]])
        ranges = stated_ranges(self.guard.coverage.network, self._nodes)
        return np.repeat(ranges, np.diff(self._ends), axis=0).T

    @cached_property
    def _read_outs(self) -> set[int]:
        circuit = self.guard.circuit
        outputs = (circuit.nodes[name].population for name in circuit.nodes.outputs)
        return {at for at in outputs if "spikes" not in circuit.populations[at].variables}

    def _due(self, growing: bool) -> float:
        due = 1.1 * self._checked if growing else max(2 * self._checked, _FIRST_CHECK)
        return min(due, _SETTLED) if self._checked < _SETTLED else due

    def after(self, tally: Tally, added: int) -> None:
        try:
            self._check(tally, int(tally.lengths[0]), added)
            if self.guard.circuit.plastic:
                self._check_learning(tally, int(tally.lengths[0]))
        except RangeError as error:
            self._problems = error.problems
            raise

    def _check(self, tally: Tally, steps: int, added: int) -> None:
        guard, pinned = self.guard, {}
        if tally.overflows.any() or tally.saturations.any():
            guard.require_no_wrap(tally, self._batch(steps) if steps <= self._room else None)
            pinned = guard.pinned(tally)
        growing = sum(pinned.values()) > self._pinned
        if growing and steps > self._room:
            raise guard.out_of_range(min(pinned))
        for at in sorted(pinned.keys() & self._read_outs):  # Each step of theirs is acted on.
            raise guard.out_of_range(at)
        doubled = sum(pinned.values()) > 2 * self._pinned
        if doubled or steps >= min(self._due(growing), self._room) > self._checked:
            kept = int(min(steps, self._room))
            slack = _EARLY_SLACK if steps < _SETTLED and added < _FIRST_CHECK and not pinned else 1
            guard.check(self._batch(kept), tally, self.plan, unfinished=True, slack=slack)
            self._checked = steps if steps < self._room else 2**62
            self._pinned = sum(pinned.values())

    def _check_learning(self, tally: Tally, steps: int) -> None:
        """Clips count from the lowest point of the strain, so that a calm past excuses none."""
        self.guard.require_whole_rewards(tally)
        strain = self.guard.strain(tally)
        self._calmest = np.minimum(self._calmest, strain)
        if (strain - self._calmest).max(initial=0) > self._clips_allowed:
            self.guard.require_learning(self._batch(steps) if steps <= self._room else None)
            self._calmest, self._clips_allowed = strain, 2 * self._clips_allowed

    def before_reading_weights(self, tally: Tally) -> None:
        """Holds them to float each time that the rewarded steps have grown by a quarter."""
        (lost,), steps = sinking.most_levels_lost(self.guard.mapping, tally), int(tally.lengths[0])
        if lost > self._sinking_allowed:
            self.guard.require_learning(self._batch(int(min(steps, self._room))))
            allowed = max(1.25 * lost, lost + sinking.NEGLIGIBLE_LEVELS)
            self._sinking_allowed = allowed if steps < self._room else np.inf

    def _batch(self, steps: int) -> Batch:
        columns = np.split(self._inputs[None, :steps], self._ends[1:-1], 2)
        arrays, changes = dict(zip(self._nodes, columns, strict=False)), tuple(self._changes)
        return Batch(arrays, steps, np.array([steps]), False, seed=self.seed, changes=changes)
