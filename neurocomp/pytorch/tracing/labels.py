"""A label says where a number belongs: to which sample, step and element of a signal.

Label 0 marks a constant. A negative label marks a number that no network of ours could compute,
and says why. A label's step counts from 1, and is 0 for what is held through all steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError

STAMP_SHIFT, _STEP_BITS = 31, 16
ELEMENTS, MOST = 2**STAMP_SHIFT - 1, 2**_STEP_BITS - 1


class Traced(NamedTuple):
    """A tensor's numbers, and a label for each."""

    values: Array
    labels: Array

    @classmethod
    def constant(cls, values: Array | float) -> Traced:
        return cls(np.asarray(values), np.broadcast_to(np.int64(0), np.shape(values)))

    @property
    def varies(self) -> bool:
        return bool(self.labels.any())

    def taken(self, index: int, axis: int) -> Traced:
        return Traced(*(np.take(array, index, axis) for array in self))

    def spread(self, shape: Sequence[int]) -> Traced:
        return Traced(*(np.broadcast_to(array, shape) for array in self))

    def transposed(self) -> Traced:
        return Traced(self.values.T, self.labels.T)


def stacked(parts: Sequence[Traced], axis: int = 0) -> Traced:
    return Traced(*(np.stack(arrays, axis) for arrays in zip(*parts, strict=True)))


def grid(samples: int, steps: Array, elements: Array) -> Array:
    """Labels of the shape (samples, steps, elements)."""
    if max(samples, steps.max()) > MOST:
        raise GraphError(f"the example may have at most {MOST:,} samples, and as many steps")
    stamps = np.arange(samples, dtype=np.int64)[:, None] << _STEP_BITS | steps
    return np.asarray(stamps[:, :, None] << STAMP_SHIFT | elements)


def trailing_shape(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The fewest last axes that hold `size` elements, or else one axis."""
    ends = (shape[axis:] for axis in reversed(range(len(shape))))
    return next((own for own in ends if math.prod(own) == size), (size,))


def sample_of(labels: Array) -> Array:
    return labels >> STAMP_SHIFT + _STEP_BITS


def step_of(labels: Array) -> Array:
    return np.asarray(labels >> STAMP_SHIFT & MOST)


def stamp_of(labels: Array) -> Array:
    """The sample and the step in one number."""
    return labels >> STAMP_SHIFT


def differs_along(field: Array, labels: Array, axis: int) -> bool:
    """Whether a field of the labels changes along an axis, constants aside."""
    lowest = field.min(axis, where=labels > 0, initial=np.iinfo(np.int64).max)
    return bool((lowest < field.max(axis)).any())


def row_axes(operands: Sequence[Array]) -> list[int]:
    """The axes of equally shaped labels that count samples, steps or mere copies."""
    stamps = [stamp_of(labels) for labels in operands]
    return [
        axis
        for axis, length in enumerate(operands[0].shape)
        if length > 1
        and (
            any(differs_along(*pair, axis) for pair in zip(stamps, operands, strict=True))
            or all((labels == labels.take([0], axis)).all() for labels in operands)
        )
    ]
