"""What a session was given over a stretch of steps, in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.runtime.changes import Change, ScaleNoise, SetWeights, changes_during
from neurocomp.runtime.inputs import Batch, Form, input_nodes

_KEPT_CELLS, _CELLS_OF_A_CHANGE = 2**24, 64


def _are_bytes(values: Array) -> bool:
    within = values.min(initial=0) >= 0 and values.max(initial=0) <= 255
    return bool(within and (values.astype(np.uint8) == values).all())


class _ByPopulation(Batch):
    """Its arrays are whole populations. The session has checked their values."""

    def window(self, form: Form, start: int, stop: int) -> dict[int, Array]:
        return {cast("int", at): array[:, start:stop] for at, array in self.arrays.items()}


def _by_population(circuit: Circuit, columns: dict[Hashable, slice]) -> dict[int, slice | Array]:
    listed = defaultdict[int, list[slice]](list)
    for name in sorted(columns, key=lambda name: circuit.nodes[name].start):
        listed[circuit.nodes[name].population].append(columns[name])
    return {at: _joined(own) for at, own in listed.items()}


def _joined(spans: list[slice]) -> slice | Array:
    """A slice where that will do, as it copies nothing."""
    if all(one.stop == following.start for one, following in pairwise(spans)):
        return slice(spans[0].start, spans[-1].stop)
    return np.concatenate([np.arange(own.start, own.stop, dtype=np.int64) for own in spans])


@dataclass(eq=False)
class Page:
    """The steps from `first` up to `stop`. `noise` has the levels that were set before them."""

    columns: dict[Hashable, slice]
    populations: dict[int, slice | Array]
    seed: int
    first: int
    stop: int
    inputs: Array
    changes: list[Change]
    noise: dict[int, int]
    _cells: int = 0

    @classmethod
    def opening(cls, circuit: Circuit, seed: int) -> Page:
        sizes = {name: node.size for name, node in input_nodes(circuit).items()}
        ends = np.cumsum([0, *sizes.values()]).tolist()
        columns = {name: slice(*span) for name, span in zip(sizes, pairwise(ends), strict=True)}
        populations, nothing = _by_population(circuit, columns), np.zeros((0, ends[-1]))
        return cls(columns, populations, seed, 0, 0, nothing, [], {}).following()

    @property
    def most_steps(self) -> int:
        return _KEPT_CELLS // max(int(self.inputs.shape[1]), 1) or 1

    def following(self) -> Page:
        width, noise, stop = self.inputs.shape[1], self.noise.copy(), self.stop + self.most_steps
        empty = np.zeros((0, width), "u1")
        page = Page(self.columns, self.populations, self.seed, self.stop, stop, empty, [], noise)
        for change in self.changes:
            if change.step >= self.stop:
                page.note(change)
            elif isinstance(change, ScaleNoise):
                noise |= dict.fromkeys(change.populations, change.level)
        return page

    def copy(self) -> Page:
        return replace(self, inputs=self.inputs.copy(), changes=self.changes.copy())

    def note(self, change: Change) -> None:
        """Weights take room too. Where that runs out, the page ends with the steps before."""
        self.changes.append(change)
        weights = len(change.values) if isinstance(change, SetWeights) else 0
        self._cells += _CELLS_OF_A_CHANGE + 2 * weights
        if self._cells > _KEPT_CELLS:
            self.stop = min(self.stop, max(change.step, self.first + 1))

    def enter_batch(self, batch: Batch, start: int) -> None:
        """Its part of inputs that begin at step `start`. If they never run, later ones replace
        them.
        """
        steps = range(max(self.first - start, 0), min(self.stop - start, batch.steps))
        rows = np.zeros((len(steps), self.inputs.shape[1]))
        for name, array in batch.arrays.items():
            if len(given := array[0, steps.start : steps.stop]):
                rows[: len(given), self.columns[name]] = given.reshape(len(given), -1)
        self.enter(rows, start + steps.start)

    def enter(self, rows: Array, start: int) -> None:
        """The same for rows that each hold all input nodes. They are kept as bytes if they fit."""
        kept, start = self.inputs, start - self.first
        stop = start + len(rows)
        kind = kept.dtype if kept.dtype == float or _are_bytes(rows) else np.dtype(float)
        if len(kept) < stop or kind != kept.dtype:
            grown = np.zeros((min(2 * stop, self.stop - self.first), kept.shape[1]), kind)
            grown[: len(kept[:start])] = kept[:start]
            self.inputs = grown
        self.inputs[start:stop] = rows

    def batch(self, start: int, stop: int) -> Batch:
        """These steps of the session, with changes that count from the first of them."""
        return self._cut(Batch, self.columns, start, stop)

    def batch_for_float(self, start: int, stop: int) -> Batch:
        """The same, in a form that only the float reference reads, and at no cost for each node."""
        return self._cut(_ByPopulation, self.populations, start, stop)

    def _cut(
        self, kind: type[Batch], columns: Mapping[Any, slice | Array], start: int, stop: int
    ) -> Batch:
        rows, steps = self.inputs[None, start - self.first : stop - self.first], stop - start
        arrays = {name: rows[..., own] for name, own in columns.items()}
        changes = changes_during(self.changes, range(start, stop))
        return kind(arrays, steps, np.array([steps]), False, seed=self.seed, changes=changes)
