"""The windows of a pooling layer, as weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.formats.folding.affine import Shape
from neurocomp.formats.folding.weights import picking
from neurocomp.ir.weights import Kernel, Sparse, Weights


@dataclass(frozen=True, eq=False)
class Windows:
    """`members` is (places in a window, windows): elements of `size`, or -1 in the padding.

    `kernel` has a weight of 1 for each member, if the windows are regular.
    """

    members: Array
    size: int
    kernel: Kernel | None = None

    @classmethod
    def along(cls, shape: Shape, axes: Sequence[int]) -> Windows:
        """Each window is the whole of these axes."""
        elements = np.arange(size := math.prod(shape)).reshape(shape)
        members = np.moveaxis(elements, axes, range(len(axes)))
        return cls(members.reshape(math.prod(shape[axis] for axis in axes), -1), size)

    @classmethod
    def over(cls, shape: Shape, rows: Array, columns: Array, kernel: Kernel | None) -> Windows:
        """In each channel. `rows` and `columns` are members along one side of the image."""
        channels, height, width = shape
        rows, columns = rows[:, None, None, :, None], columns[None, :, None, None, :]
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        members = (np.arange(channels)[:, None, None] * height + rows) * width + columns
        members = np.where(inside, members, -1).reshape(len(rows) * columns.shape[1], -1)
        return cls(members, math.prod(shape), kernel)

    @property
    def counts(self) -> Array:
        return np.asarray((self.members >= 0).sum(axis=0))

    def summed(self) -> Weights:
        places, windows = np.nonzero(self.members >= 0)
        return self.kernel or picking(
            self.members[places, windows], self.size, windows, self.members.shape[1]
        )

    def rounds(self, most: int) -> Iterator[list[Weights]]:
        """A tournament: each round has up to `most` rivals, picked from the round before."""
        if self.kernel and len(self.members) <= most and self.members.min() >= 0:
            taps = np.eye(len(self.members)).reshape(-1, *self.kernel.values.shape[2:])
            yield [self.kernel.with_values(self.kernel.values * tap) for tap in taps]
            return
        # A member that stands in for the padding changes no maximum.
        members = np.where(self.members < 0, self.members.max(axis=0), self.members)
        size, windows = self.size, members.shape[1]
        while True:
            heats = math.ceil(len(members) / most)
            rivals = np.resize(members, (math.ceil(len(members) / heats), heats * windows))
            yield [_picked(rival, size) for rival in rivals]
            if heats == 1:
                return
            size = heats * windows
            members = np.arange(size).reshape(heats, windows)


def _picked(sources: Array, size: int) -> Sparse:
    return picking(sources, size, np.arange(len(sources)), len(sources))


def sliding(length: int, size: int, stride: int, padding: int, dilation: int) -> Array:
    """Members along one side, for `length` windows."""
    return np.add.outer(np.arange(size) * dilation, np.arange(length) * stride - padding)


def adaptive(length: int, side: int) -> Array:
    """Members along one side, for `length` windows that share it as evenly as they can."""
    starts, ends = np.arange(length) * side // length, -(-np.arange(1, length + 1) * side // length)
    members = np.add.outer(np.arange((ends - starts).max()), starts)
    return np.where(members < ends, members, -1)
