"""How often an input changes, and so how often an ANN would have to run."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.runtime.inputs import Batch

_CELLS_AT_ONCE = 2**22


def count_frames(batch: Batch) -> int:
    """Over all samples, the first step and those whose input is not that of the step before."""
    new = _new_frames(batch)
    return int(np.count_nonzero(new & (np.arange(new.shape[1]) < batch.lengths[:, None])))


def _new_frames(batch: Batch) -> Array:
    """For each sample and step, as far as the step in which the input falls silent."""
    given = next((array.shape[1] for array in batch.arrays.values()), 0)
    new = np.zeros((batch.samples, given + 1), bool)
    for array in batch.arrays.values() if given else ():
        rows, cells = max(_CELLS_AT_ONCE // array[0, 0].size, 1), tuple(range(2, array.ndim))
        for first in range(0, batch.samples, samples := max(rows // given, 1)):
            own = slice(first, first + samples)
            for start in range(0, min(given, batch.steps) - 1, rows):
                part = array[own, start : start + rows + 1]
                changed = (part[:, 1:] != part[:, :-1]).any(axis=cells)
                new[own, start + 1 : start + part.shape[1]] |= changed
            if given < batch.steps:
                new[own, given:] |= array[own, -1:].any(axis=cells)
    new[:, 0] = True
    return new


@dataclass(frozen=True, eq=False)
class FrameLog:
    """A session's frames. The latest piece is entered before it runs, as it may be cut short."""

    start: int = 0
    counted: int = 0
    before: Array | None = None
    piece: Batch | None = None
    new: Array = field(default_factory=lambda: np.zeros(0, bool))
    last: Array | None = None

    def count(self, steps: int) -> int:
        return self.counted + int(np.count_nonzero(self.new[: steps - self.start]))

    def then(self, piece: Batch, steps: int) -> FrameLog:
        """With a piece that is to begin after these many steps."""
        before, taken = self.before, steps - self.start
        if self.piece and taken:
            before = self.last if taken == self.piece.steps else _frame(self.piece, taken - 1)
        first = last = _frame(piece, 0)
        new = np.ones(1, bool)
        if piece.steps > 1:
            new, last = _new_frames(piece)[0], _frame(piece, piece.steps - 1)
        new[0] = before is None or not np.array_equal(before, first)
        return FrameLog(steps, self.count(steps), before, piece, new, last)


def _frame(batch: Batch, step: int) -> Array:
    """One step's input as a flat row. A silent one is empty, as is one after the input's end."""
    rows = [array[0, step].ravel() for array in batch.arrays.values() if step < array.shape[1]]
    return row if (row := np.concatenate([np.zeros(0), *rows])).any() else row[:0]
