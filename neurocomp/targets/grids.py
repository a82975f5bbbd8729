"""Rounds weights to a few evenly spaced levels, with a spacing of its own for each neuron."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel

_CLIPS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)


class Grid(NamedTuple):
    """Each value is `level` times its row's `spacing`. `shape` numbers the row's range."""

    levels: Array
    spacing: Array
    shape: Array
    error: float


def fit_grid(values: Array, rows: Array, count: int, shapes: Sequence[tuple[int, int]]) -> Grid:
    """For each of `count` rows, the range among `shapes` and the spacing that err least.

    Values that lie on such a grid are found to, so rounding twice changes nothing.
    """
    highest, lowest, smallest = np.zeros(count), np.zeros(count), np.full(count, np.inf)
    np.maximum.at(highest, rows, values)
    np.minimum.at(lowest, rows, values)
    np.minimum.at(smallest, rows, np.where(values != 0, np.abs(values), np.inf))
    total = np.bincount(rows, values**2, count)
    least, spacing, shape = np.full(count, np.inf), np.ones(count), np.zeros(count, np.int64)
    reaches = [
        np.maximum(highest / high if high else 0, lowest / low if low else 0)
        for low, high in shapes
    ]
    tries = [(at, smallest) for at in range(len(shapes))]
    tries += [(at, clip * reach) for clip in _CLIPS for at, reach in enumerate(reaches)]
    tries += [(at, smallest / parts) for parts in (2, 3) for at in range(len(shapes))]
    for at, tried in tries:
        tried = np.where((tried > 0) & (tried < np.inf), tried, 1.0)
        rounded = np.clip(np.rint(values / tried[rows]), *shapes[at]) * tried[rows]
        errors = np.bincount(rows, (rounded - values) ** 2, count)
        better = errors < least - 1e-10 * total
        least[better], spacing[better], shape[better] = errors[better], tried[better], at
    low, high = np.array(shapes)[shape[rows]].T
    levels = np.clip(np.rint(values / spacing[rows]), low, high).astype(np.int64)
    return Grid(levels, spacing, shape, float(np.sqrt(least.sum() / max(total.sum(), 1e-300))))


@dataclass(frozen=True, eq=False)
class Rows:
    """The weights of all edges into a population, in one list. A kernel's channel is one row."""

    edges: Mapping[int, Projection]
    size: int

    @cached_property
    def count(self) -> int:
        kernels = [
            len(e.weights.values) for e in self.edges.values() if isinstance(e.weights, Kernel)
        ]
        return int(np.gcd.reduce(kernels)) if kernels else self.size

    @cached_property
    def values(self) -> Array:
        return np.concatenate([[], *(edge.weights.values.ravel() for edge in self.edges.values())])

    @cached_property
    def rows(self) -> Array:
        row_of = np.arange(self.size) // (self.size // self.count)
        own = (
            np.broadcast_to(edge.weights.spread(row_of), edge.weights.values.shape).ravel()
            for edge in self.edges.values()
        )
        return np.concatenate([np.zeros(0, np.int64), *own])

    def by_edge(self, listed: Array) -> dict[int, Array]:
        """A value for each weight, back in the shapes of the edges."""
        shapes = {at: edge.weights.values.shape for at, edge in self.edges.items()}
        parts = np.split(
            listed, np.cumsum([np.prod(shape) for shape in shapes.values()], dtype=np.int64)
        )
        return {at: part.reshape(shapes[at]) for at, part in zip(shapes, parts, strict=False)}

    def per_neuron(self, per_row: Array) -> Array:
        return collapse(np.repeat(per_row, self.size // self.count))

    def least_per_row(self, per_neuron: Array) -> Array:
        return np.asarray(
            np.broadcast_to(per_neuron, self.size).reshape(self.count, -1).min(axis=1)
        )


def steady(scale: Array) -> Array:
    """Without its last bits, so that weights which were rounded already give the same again."""
    return scale.astype(np.float32).astype(np.float64)
