"""Builds a weight from several axons, since a neuron has only one weight for each axon type."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights
from neurocomp.targets.grids import Grid, Rows, fit_grid
from neurocomp.targets.truenorth.neuron import AXON_TYPES, LARGEST_WEIGHT

STORED = WeightFormat("mixed", 0, 8)  # And a sign.


class Axon(NamedTuple):
    """One of a source's axons. For each synapse: the levels that it adds, or 0 for no contact."""

    type: int
    levels: Array


@dataclass(frozen=True)
class Code:
    """A number of `digits` in this `base`, and a top digit that may be negative.

    A digit has an axon type, and as many axons as it can count to. With no digits, a source has
    one axon, and so one sign.
    """

    base: int
    digits: int

    @property
    def axons(self) -> int:
        return self.digits * (self.base - 1) + 1

    @property
    def top(self) -> int:
        return int(self.base**self.digits)

    @property
    def largest_unit(self) -> int:
        """The weight of one level. 30 lets two, three and five weights tie with a threshold."""
        return min(LARGEST_WEIGHT // self.top, 30)

    def __str__(self) -> str:
        return f"{2 * self.top} levels on {self.axons} axon{'s' * (self.axons > 1)}"

    def fit(self, rows: Rows) -> Grid:
        if self.digits:
            return self.fit_values(rows.values, rows.rows, rows.count)
        kept = [_of_usual_sign(edge.weights).ravel() for edge in rows.edges.values()]
        values = np.concatenate([[], *kept])
        grid = fit_grid(values, rows.rows, rows.count, [(-1, 1)])
        errors = grid.levels * grid.spacing[rows.rows] - rows.values
        return grid._replace(
            error=float(np.sqrt(np.sum(errors**2) / max(np.sum(rows.values**2), 1e-300)))
        )

    def fit_values(self, values: Array, rows: Array, count: int) -> Grid:
        top = self.top
        shapes = (-top, top - 1), (1 - top, top), (0, 2 * top - 1), (1 - 2 * top, 0)
        return fit_grid(values, rows, count, shapes)

    def spell(self, grid: Grid, rows: Array) -> Iterator[Axon]:
        if not self.digits:
            yield from (Axon(0, grid.levels.clip(0)), Axon(1, grid.levels.clip(None, 0)))
            return
        sign = np.where(grid.shape[rows] % 2, -1, 1)
        top, rest = np.divmod(grid.levels * sign, self.top)
        yield Axon(AXON_TYPES - 1, top * self.top * sign)
        for place in range(self.digits):
            rest, digit = np.divmod(rest, self.base)
            for count in range(1, self.base):
                yield Axon(place, (digit >= count) * self.base**place * sign)


CODES = (Code(2, 0), Code(2, 1), Code(2, 2), Code(2, 3), Code(3, 3), Code(4, 3))
FOUR_AXONS = CODES[3]


def _of_usual_sign(weights: Weights) -> Array:
    """The values, without those whose sign is not their source's usual one."""
    values = weights.values
    if isinstance(weights, Sparse):
        sources = weights.sources
    elif isinstance(weights, Kernel):
        group = np.arange(len(values)) // (len(values) // weights.groups)
        sources = (group[:, None] * values.shape[1] + np.arange(values.shape[1]))[..., None, None]
    else:
        sources = np.arange(values.shape[1])
    sources = np.broadcast_to(sources, values.shape)
    positive = np.bincount(sources.ravel(), (values * np.abs(values)).ravel(), 1) >= 0
    return np.asarray(values * ((values > 0) == positive[sources]))


def on_axon(edge: Projection, values: Array, axon_type: int) -> Projection:
    weights = edge.weights.with_values(values.astype(np.int16))
    return replace(edge, weights=weights, format=STORED, axon_type=axon_type)


def fan_in(rows: Rows, structural: bool) -> int:
    """The most sources of one neuron. Training may make any weight non-zero, hence `structural`."""
    total = np.zeros(rows.size)
    for weights in (edge.weights for edge in rows.edges.values()):
        present = np.ones_like(weights.values) if structural else weights.values != 0
        if isinstance(weights, Dense):
            total += present.sum(axis=1)
        else:
            total += weights.with_values(present.astype(float)).apply(
                np.ones((1, weights.shape[1]))
            )[0]
    return round(float(total.max()))
