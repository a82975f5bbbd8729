"""The three ways in which a projection holds its synapses. All are (target, source)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, distinct, frozen
from neurocomp.base.errors import FitError
from neurocomp.base.limits import MAX_SYNAPSES

Pair: TypeAlias = tuple[int, int]
Volume: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Dense:
    values: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))

    @property
    def shape(self) -> Pair:
        return self.values.shape[0], self.values.shape[1]

    @cached_property
    def synapses(self) -> int:
        return int(np.count_nonzero(self.values != 0))  # Booleans are counted far quicker.

    def is_valid(self) -> bool:
        return self.values.ndim == 2

    def with_values(self, values: Array) -> Dense:
        return Dense(values)

    def spread(self, per_target: Array) -> Array:
        """One value per target, shaped to broadcast against `values`."""
        return per_target[:, None]

    def row_max(self, values: Array) -> Array:
        return np.asarray(values.max(axis=1))

    def fan_out(self) -> Array:
        return np.asarray(np.count_nonzero(self.values, axis=0))

    def apply(self, activity: Array) -> Array:
        """(batch, source) to (batch, target), in float64."""
        return np.asarray(activity @ self.transposed)

    @cached_property
    def transposed(self) -> Array:
        return np.ascontiguousarray(self.values.T, np.float64)

    def to_sparse(self) -> Sparse:
        (size, sources), by_source = self.shape, self.values.T.ravel()
        present = np.flatnonzero(by_source != 0)
        starts = np.searchsorted(present, size * np.arange(sources + 1, dtype=np.int64))
        targets = (present % size).astype(np.int32)
        return Sparse(by_source[present], targets, starts.astype(np.int32), size)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed columns: the synapses of source s are `starts[s]:starts[s + 1]`."""

    values: Array
    targets: Array
    starts: Array
    n_targets: int

    def __post_init__(self) -> None:
        for name in ("values", "targets", "starts"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        columns = sparse.csc_array(matrix)
        columns.sum_duplicates()
        return cls(
            columns.data,
            columns.indices.astype(np.int32, copy=False),
            columns.indptr.astype(np.int32, copy=False),
            int(columns.shape[0]),
        )

    @classmethod
    def from_sorted(cls, values: Array, targets: Array, sources: Array, shape: Pair) -> Sparse:
        """From distinct synapses in order of source, then target."""
        starts = np.searchsorted(sources, np.arange(shape[1] + 1)).astype(np.int32)
        return cls(values, targets.astype(np.int32), starts, shape[0])

    @property
    def shape(self) -> Pair:
        return self.n_targets, len(self.starts) - 1

    @cached_property
    def synapses(self) -> int:
        return int(np.count_nonzero(self.values))

    @property
    def sources(self) -> Array:
        return np.repeat(np.arange(self.shape[1], dtype=np.int32), np.diff(self.starts))

    def is_valid(self) -> bool:
        return bool(
            self.values.ndim == self.targets.ndim == self.starts.ndim == 1
            and self.targets.dtype == self.starts.dtype == np.int32
            and len(self.starts) > 1
            and self.starts[0] == 0
            and self.starts[-1] == len(self.values) == len(self.targets)
            and (self.starts[1:] >= self.starts[:-1]).all()
            and self.targets.min(initial=0) >= 0
            and self.targets.max(initial=0) < self.n_targets
            and self.matrix().has_canonical_format
        )

    def matrix(self, values: Array | None = None) -> Any:
        data = self.values if values is None else values
        return sparse.csc_array((data, self.targets, self.starts), self.shape)

    def with_values(self, values: Array) -> Sparse:
        return replace(self, values=values)

    def select(self, kept: Array) -> Sparse:
        if kept.all():
            return self
        chosen = np.flatnonzero(kept)
        starts = np.searchsorted(chosen, self.starts).astype(np.int32)
        return Sparse(self.values[chosen], self.targets[chosen], starts, self.n_targets)

    def spread(self, per_target: Array) -> Array:
        return per_target if per_target.size == 1 else np.asarray(per_target[self.targets])

    def row_max(self, values: Array) -> Array:
        largest = np.zeros(self.n_targets, values.dtype)
        np.maximum.at(largest, self.targets, values)
        return largest

    def fan_out(self) -> Array:
        return np.diff((self if self.values.all() else self.select(self.values != 0)).starts)

    def apply(self, activity: Array) -> Array:
        active = np.flatnonzero(activity.any(axis=0))
        if len(self.values) < 2**15 or 4 * len(active) > self.shape[1]:
            return np.asarray(self._columns @ activity.T.astype(np.float64)).T
        return np.asarray(self._columns[:, active] @ activity[:, active].T.astype(np.float64)).T

    @cached_property
    def _columns(self) -> Any:
        return self.matrix()

    def to_sparse(self) -> Sparse:
        return self


@dataclass(frozen=True, eq=False)
class Kernel:
    """A convolution as PyTorch applies it. `padding` is that before the first row and column."""

    values: Array
    source_shape: Volume
    target_shape: Volume
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", frozen(self.values))

    @property
    def shape(self) -> Pair:
        return math.prod(self.target_shape), math.prod(self.source_shape)

    @property
    def synapses(self) -> int:
        rows, columns = ((self.sources_along(axis) >= 0).sum(axis=1) for axis in (0, 1))
        return int(rows @ np.count_nonzero(self.values, axis=(0, 1)) @ columns)

    def is_valid(self) -> bool:
        sizes = (*self.source_shape, *self.target_shape, *self.stride, *self.dilation, self.groups)
        return (
            self.values.ndim == 4
            and min(*sizes, *self.values.shape) >= 1
            and 0 <= min(self.padding) <= max(*self.padding, *sizes) < 2**31
            and self.values.shape[0] == self.target_shape[0]
            and self.values.shape[0] % self.groups == 0
            and self.values.shape[1] * self.groups == self.source_shape[0]
        )

    def sources_along(self, axis: int) -> Array:
        """(tap, output coordinate) to the input coordinate that it reads; -1 in the padding."""
        taps = np.arange(self.values.shape[2 + axis], dtype=np.int64)[:, None] * self.dilation[axis]
        read = taps + np.arange(self.target_shape[1 + axis], dtype=np.int64) * self.stride[axis]
        read -= self.padding[axis]
        return np.where((read >= 0) & (read < self.source_shape[1 + axis]), read, -1)

    def taps(self) -> Iterator[tuple[int, int, Array, Array]]:
        """Each tap's row and column, and the target and source positions that it joins."""
        columns = self.sources_along(1)
        for row, ys in enumerate(self.sources_along(0)):
            for column, xs in enumerate(columns):
                inside = ((ys >= 0)[:, None] & (xs >= 0)).ravel()
                read = (ys[:, None] * self.source_shape[2] + xs).ravel()
                yield row, column, np.flatnonzero(inside), read[inside]

    def ungrouped(self) -> Array:
        """The kernel as (out, in, row, column), with zeros between the groups."""
        outs, ins = self.values.shape[0] // self.groups, self.values.shape[1]
        full = np.zeros((len(self.values), ins * self.groups, *self.values.shape[2:]))
        for group in range(self.groups):
            rows = slice(group * outs, (group + 1) * outs)
            full[rows, group * ins : (group + 1) * ins] = self.values[rows]
        return full.astype(self.values.dtype)

    def with_values(self, values: Array) -> Kernel:
        return replace(self, values=values)

    def shares(self, per_target: Array) -> bool:
        """Whether a value per target is the same throughout each channel."""
        if per_target.size == 1:
            return True
        by_channel = per_target.reshape(len(self.values), -1)
        return bool((by_channel == by_channel[:, :1]).all())

    def spread(self, per_target: Array) -> Array:
        return per_target[:: self.shape[0] // len(self.values), None, None, None]

    def row_max(self, values: Array) -> Array:
        return np.repeat(values.max(axis=(1, 2, 3)), self.shape[0] // len(values))

    def fan_out(self) -> Array:
        sources, counts = self.fan_out_onto(np.arange(self.shape[0], dtype=np.int64))
        return np.bincount(sources, counts, self.shape[1]).astype(np.int64)

    def fan_out_onto(self, targets: Array) -> tuple[Array, Array]:
        """The sources, rising, with non-zero synapses onto these targets, and how many each has."""
        reads, kernel = self._patches
        channels, positions = np.divmod(targets, len(reads))
        used, place = np.unique(positions, return_inverse=True)
        marked = np.zeros((len(used), len(self.values)), np.float32)
        marked[place, channels] = 1
        per_tap = marked @ (kernel.T != 0).astype(np.float32)
        per_tap = per_tap.reshape(len(used), reads.shape[1], self.source_shape[0])
        read = distinct(reads[used])
        total = np.zeros((len(read), self.source_shape[0]), np.float32)
        for tap, sources in enumerate(np.searchsorted(read, reads[used].T)):
            total[sources] += per_tap[:, tap]
        channel, at = np.nonzero(total.T * (read >= 0))
        return channel * math.prod(self.source_shape[1:]) + read[at], total[at, channel]

    def apply(self, activity: Array) -> Array:
        reads, kernel = self._patches
        pixels = np.zeros(
            (len(activity), math.prod(self.source_shape[1:]) + 1, self.source_shape[0])
        )
        pixels[:, :-1] = activity.reshape(len(activity), self.source_shape[0], -1).swapaxes(1, 2)
        out = np.empty((len(activity), kernel.shape[1], len(reads)))
        for sample, image in enumerate(pixels):
            out[sample] = (image.take(reads, axis=0).reshape(len(reads), -1) @ kernel).T
        return out.reshape(len(activity), -1)

    @cached_property
    def _patches(self) -> tuple[Array, Array]:
        """The position that each output reads at each tap (-1: a zero), and the flat kernel."""
        reads = np.full((math.prod(self.target_shape[1:]), *self.values.shape[2:]), -1)
        for row, column, targets, sources in self.taps():
            reads[targets, row, column] = sources
        kernel = self.ungrouped().transpose(2, 3, 1, 0).reshape(-1, len(self.values))
        return reads.reshape(len(reads), -1), kernel.astype(np.float64)

    def to_sparse(self) -> Sparse:
        if self.synapses > MAX_SYNAPSES:
            raise FitError(
                f"a convolution must be stored synapse by synapse here, and its {self.synapses:,} "
                f"are past the limit of {MAX_SYNAPSES:,}; give each channel's neurons one "
                "threshold and time constant, on a chip that shares kernels"
            )
        kernel = self.ungrouped()
        target_area, source_area = (
            math.prod(self.target_shape[1:]),
            math.prod(self.source_shape[1:]),
        )
        parts = []
        for row, column, targets, sources in self.taps():
            outs, ins = np.nonzero(kernel[:, :, row, column])
            parts.append(
                (
                    np.repeat(kernel[outs, ins, row, column], len(targets)),
                    (outs[:, None] * target_area + targets).ravel(),
                    (ins[:, None] * source_area + sources).ravel(),
                )
            )
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return Sparse.of(sparse.coo_array((values, (rows, columns)), self.shape))


Weights: TypeAlias = Dense | Sparse | Kernel


def in_synapse_order(weights: Weights) -> Array:
    """A matrix's stored values, by source and then by target."""
    return weights.values.T.ravel()


def row_sums(weights: Weights) -> tuple[Array, Array]:
    """Per target, the sum of the negative weights and that of the positive ones."""
    low, high = (row_total(weights, pick(weights.values, 0)) for pick in (np.minimum, np.maximum))
    return low, high


def row_total(weights: Weights, values: Array) -> Array:
    """Per target, the sum of `values`, which has one for each stored weight."""
    if isinstance(weights, Dense):  # BLAS would leave threads spinning, and halve torch's speed.
        return np.asarray(values.sum(axis=1, dtype=np.float64))
    return np.asarray(weights.with_values(values).apply(np.ones((1, weights.shape[1])))[0])


def events_into(weights: Weights, spikes: Array) -> Array:
    """Per target, the synaptic events that these spikes per source cause."""
    pattern = weights.with_values((weights.values != 0).view(np.int8))
    return np.asarray(pattern.apply(spikes[None].astype(np.float64))[0])
