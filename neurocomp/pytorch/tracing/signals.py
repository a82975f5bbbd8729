"""Signals: the vectors that a module computes for one sample in one step.

An operation that is repeated for each sample and step gives the same signal each time, so a loop
over time leaves no more signals than one step does.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, failing_at
from neurocomp.formats.folding.affine import Affine, Shape
from neurocomp.formats.folding.weights import picking
from neurocomp.pytorch.tracing.labels import ELEMENTS, STAMP_SHIFT, Traced, sample_of, step_of
from neurocomp.pytorch.tracing.windows import Windows


class Inexpressible(Exception):
    """Says what a layer does. It is an error only if a neuron or the output depends on it."""


class MixesSamples(Inexpressible):
    """Or else the example's axes were mistaken."""


class Place(NamedTuple):
    """Where a signal is computed. `name` is the innermost module's, `kind` its class's."""

    name: str
    kind: str

    def __str__(self) -> str:
        return f"layer {self.name!r} ({self.kind})" if self.name else f"{self.kind}.forward"


class Operand(NamedTuple):
    """A vector made of elements of signals. `pattern` has a label's layout, but holds how many
    steps ago in place of the sample and step. Where it is 0, `constants` has the value.
    """

    pattern: Array
    constants: Array

    @classmethod
    def at(cls, step: Array | int, traced: Traced) -> Operand:
        steps = step_of(traced.labels)
        pattern = np.where(steps > 0, step - steps, 0) << STAMP_SHIFT | traced.labels & ELEMENTS
        return cls(pattern, np.where(pattern == 0, traced.values, 0))

    def equals(self, other: Operand) -> bool:
        return all(map(np.array_equal, self, other))


class Gates(Protocol):
    """What stands in for the operations that are not linear."""

    def largest(self, x: Affine, windows: Windows, signal: Signal) -> Affine: ...

    def clipped(self, x: Affine, low: float, high: float, signal: Signal) -> Affine: ...


class Arguments(NamedTuple):
    """What a signal is folded from: its operands, and the constants that its row was given."""

    operands: list[Affine]
    constants: list[Array]
    gates: Gates
    signal: Signal


Fold: TypeAlias = Callable[[Arguments], Affine]


@dataclass(eq=False)
class Signal:
    """`peak` is the largest size of a number that went into it.

    `uses` is how often the module worked it out for each sample.
    """

    start: int
    shape: Shape
    place: Place
    fold: Fold
    operands: Sequence[Operand] = ()
    constants: Sequence[Array] = ()
    peak: float = 0.0
    uses: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def elements(self) -> Array:
        return np.arange(self.start, self.start + self.size)


def digest(*arrays: Array) -> bytes:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(repr(array.shape).encode() + array.tobytes())
    return hashed.digest()


class Signals:
    def __init__(self) -> None:
        self.place = Place("", "")
        self.listed: list[Signal] = []
        self._known: dict[Hashable, Signal] = {}

    def source(self, name: str, shape: Shape, scale: Array | float = 1.0) -> Signal:
        return self._add(shape, lambda _: Affine.of(name, math.prod(shape)).times(scale))

    def _add(self, shape: Shape, fold: Fold) -> Signal:
        start = self.listed[-1].start + self.listed[-1].size if self.listed else 1
        if start + math.prod(shape) > ELEMENTS:
            raise GraphError(f"the module computes over {ELEMENTS:,} different values")
        self.listed.append(Signal(start, shape, self.place, fold))
        return self.listed[-1]

    def derive(
        self,
        what: Hashable,
        operands: Sequence[Traced],
        rows: Sequence[int],
        shape: Shape,
        fold: Fold,
        constants: Sequence[Array] = (),
    ) -> Array:
        """Labels of the shape (*rows, *shape) for an operation that treats each row alike.

        `what` tells operations apart. `rows` are axes of the operands, and of the `constants`
        that are not single numbers.
        """
        lengths = [operands[0].labels.shape[axis] for axis in rows]

        def framed(array: Array) -> Array:
            moved = np.moveaxis(array, rows, range(len(rows)))
            return moved.reshape(math.prod(lengths), -1)

        table = [Traced(framed(x.values), framed(x.labels)) for x in operands]
        latest = np.max([x.labels.max(axis=1) for x in table], axis=0)[:, None]
        for x in table:
            if (sample_of(x.labels) != sample_of(latest)).any(where=x.labels > 0):
                raise MixesSamples("mixes the samples of a batch")
        patterns = [Operand.at(step_of(latest), x) for x in table]
        given = [
            framed(c) if c.size > 1 else np.broadcast_to(c.ravel(), latest.shape) for c in constants
        ]
        columns = [*(column for operand in patterns for column in operand), *given]
        changes = np.any([(column[1:] != column[:-1]).any(axis=1) for column in columns], axis=0)
        firsts = np.append(True, changes)
        peak = max(float(np.abs(x.values).max()) for x in operands)
        starts, samples = [], len(np.unique(sample_of(latest)))
        for row, alike in zip(
            np.flatnonzero(firsts), np.bincount(firsts.cumsum())[1:], strict=True
        ):
            key = what, self.place, digest(*(column[row] for column in columns))
            if (signal := self._known.get(key)) is None:
                signal = self._known[key] = self._add(shape, fold)
                signal.operands = [Operand(*(part[row].copy() for part in x)) for x in patterns]
                signal.constants = [np.array(c[row], np.float64) for c in given]
            signal.peak = max(signal.peak, peak)
            signal.uses += alike / samples
            starts.append(signal.start)
        first = latest & ~ELEMENTS | np.take(starts, firsts.cumsum() - 1)[:, None]
        labels = np.where(latest > 0, first + np.arange(math.prod(shape), dtype=np.int64), 0)
        return labels.reshape((*lengths, *shape))


class Folder:
    """Works out how a vector depends on the inputs, the neurons and the gates before it."""

    def __init__(self, signals: Signals, gates: Gates) -> None:
        self._signals, self._gates = signals.listed, gates
        self._starts = np.array([signal.start for signal in self._signals])
        self._folded: dict[int, Affine] = {}

    def affine(self, operand: Operand) -> Affine:
        needed, waiting = set[int](), [operand]
        while waiting:
            new = set(np.unique(self._owners(waiting.pop())).tolist()) - needed - {-1}
            new -= self._folded.keys()
            needed |= new
            waiting += [own for number in new for own in self._signals[number].operands]
        for number in sorted(needed):
            signal = self._signals[number]
            operands = [self._gathered(own) for own in signal.operands]
            with failing_at(signal.place, GraphError):
                arguments = Arguments(operands, list(signal.constants), self._gates, signal)
                self._folded[number] = signal.fold(arguments)
        return self._gathered(operand)

    def _owners(self, operand: Operand) -> Array:
        return np.asarray(np.searchsorted(self._starts, operand.pattern & ELEMENTS, "right") - 1)

    def _gathered(self, operand: Operand) -> Affine:
        owners, lags = self._owners(operand), operand.pattern >> STAMP_SHIFT
        groups = np.where(owners < 0, -1, owners << STAMP_SHIFT | lags)
        parts = [Affine((), operand.constants.astype(np.float64))]
        for group in np.unique(groups[groups >= 0]):
            targets = np.flatnonzero(groups == group)
            signal, part = self._signals[owners[targets[0]]], self._folded[owners[targets[0]]]
            sources = (operand.pattern[targets] & ELEMENTS) - signal.start
            if len(groups) != signal.size or not np.array_equal(sources, np.arange(signal.size)):
                part = part.through(picking(sources, signal.size, targets, len(groups)))
            parts.append(part.shifted(int(lags[targets[0]])))
        return Affine.total(parts)
