"""Adds the real weights of the sources that sent anything to their targets' sums."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, float64s, int16s, int32s, prefetch, record, record_at
from neurocomp.base.jit import helper
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights

_SPARSE, _DENSE, _KERNEL = range(3)
_IN_THE_CACHE, _AHEAD = 2**16, 4  # Synapses, and spikes.
# A kernel's `starts` and `targets` list the taps of each source position.
SYNAPSES = record(
    "kind size values starts targets delays large", "area inputs outputs channels taps"
)
synapses_at = record_at(SYNAPSES)


def quickest_form(weights: Weights) -> Weights:
    """Inputs of size 1 are joined into a sparse edge, which is often full."""
    if isinstance(weights, Sparse) and math.prod(weights.shape) <= 2 * len(weights.values):
        return Dense(weights.matrix().toarray())
    return weights


def lay_out(weights: Weights, delays: Array | None = None) -> list[Array]:
    """Its record, and then the arrays into which that points."""
    table, weights = np.zeros(1, SYNAPSES), quickest_form(weights) if delays is None else weights
    table["size"], table["channels"] = weights.shape[0], 1
    if isinstance(weights, Dense):
        table["kind"], arrays = _DENSE, {"values": weights.transposed}
    elif isinstance(weights, Kernel):
        table["kind"], arrays = _KERNEL, _taps(weights)
        table["channels"], table["inputs"] = weights.values.shape[:2]
        table["area"], table["taps"] = (
            math.prod(weights.source_shape[1:]),
            weights.values[0, 0].size,
        )
        table["outputs"] = len(weights.values) // weights.groups
    else:
        arrays = {"values": weights.values, "starts": weights.starts, "targets": weights.targets}
        table["large"] = len(weights.values) > _IN_THE_CACHE
        arrays |= {} if delays is None else {"delays": delays}
    kinds = {"values": np.float64, "starts": np.int32, "targets": np.int32, "delays": np.int16}
    arrays = {name: np.ascontiguousarray(array, kinds[name]) for name, array in arrays.items()}
    for name, array in arrays.items():
        table[name] = address(array)
    return [table, *arrays.values()]


def _taps(kernel: Kernel) -> dict[str, Array]:
    listed, area = list(kernel.taps()), math.prod(kernel.source_shape[1:])
    writes, reads = (np.concatenate([own[end] for own in listed]) for end in (2, 3))
    taps = np.repeat(np.arange(len(listed)), [len(own[2]) for own in listed])
    order, (outputs, inputs) = np.argsort(reads, kind="stable"), kernel.values.shape[:2]
    by_group = kernel.values.reshape(kernel.groups, outputs // kernel.groups, inputs, -1)
    return {
        "values": by_group.transpose(0, 2, 3, 1),
        "starts": np.searchsorted(reads[order], np.arange(area + 1)),
        "targets": np.column_stack([writes, taps])[order],
    }


@helper
def _dense(own: Any, ids: Any, sent: Any, count: int, sums: Any) -> None:
    """Four rows at a time, added in their order."""
    size, whole = own.size, count & -4
    for at in range(0, whole, 4):
        a, b = (
            float64s(own.values + 8 * size * ids[at]),
            float64s(own.values + 8 * size * ids[at + 1]),
        )
        c, d = (
            float64s(own.values + 8 * size * ids[at + 2]),
            float64s(own.values + 8 * size * ids[at + 3]),
        )
        w, x, y, z = sent[at], sent[at + 1], sent[at + 2], sent[at + 3]
        for target in range(size):
            sums[target] = (
                sums[target] + a[target] * w + b[target] * x + c[target] * y + d[target] * z
            )
    for at in range(whole, count):
        a, w = float64s(own.values + 8 * size * ids[at]), sent[at]
        for target in range(size):
            sums[target] += a[target] * w


@helper
def _kernel(own: Any, ids: Any, sent: Any, count: int, into: int) -> None:
    starts, taps, outputs = int32s(own.starts), int32s(own.targets), own.outputs
    for spike in range(count):
        channel, position = divmod(np.int64(ids[spike]), own.area)
        first, value = channel // own.inputs * outputs, sent[spike]
        for at in range(starts[position], starts[position + 1]):
            weights = float64s(own.values + 8 * outputs * (channel * own.taps + taps[2 * at + 1]))
            sums = float64s(into + 8 * (taps[2 * at] * own.channels + first))
            for output in range(outputs):
                sums[output] += weights[output] * value


@helper
def _fetch(own: Any, ids: Any, spike: int, count: int) -> None:
    """Asks for the start of a later spike's row, if the synapses are too many for the cache."""
    starts = int32s(own.starts)
    if own.large and spike + _AHEAD < count:
        prefetch(own.starts + 4 * ids[min(spike + 3 * _AHEAD, count - 1)])
        first, stop = starts[ids[spike + _AHEAD]], starts[ids[spike + _AHEAD] + 1]
        for at in range(first, min(stop, first + 128), 16):
            prefetch(own.targets + 4 * at)
            prefetch(own.values + 8 * at)
            prefetch(own.values + 8 * at + 64)


@helper
def spread(own: Any, ids: Any, sent: Any, count: int, into: int) -> None:
    """A kernel leaves its sums with the channels innermost; `move_sums` turns them round."""
    if own.kind == _DENSE:
        _dense(own, ids, sent, count, float64s(into))
    elif own.kind == _KERNEL:
        _kernel(own, ids, sent, count, into)
    else:
        starts, targets, weights = int32s(own.starts), int32s(own.targets), float64s(own.values)
        for spike in range(count):
            _fetch(own, ids, spike, count)
            value, at, stop = sent[spike], starts[ids[spike]], starts[ids[spike] + 1]
            while at < stop:
                float64s(into)[targets[at]] += weights[at] * value
                at += 1


@helper
def spread_later(own: Any, ids: Any, sent: Any, count: int, ring: Any, step: int) -> None:
    """For synapses with delays of their own, into a `ring` of (address, mask, bytes a step)."""
    starts, targets, weights = int32s(own.starts), int32s(own.targets), float64s(own.values)
    delays = int16s(own.delays)
    for spike in range(count):
        _fetch(own, ids, spike, count)
        value = sent[spike]
        for at in range(starts[ids[spike]], starts[ids[spike] + 1]):
            sums = float64s(ring[0] + ((step + delays[at]) & ring[1]) * ring[2])
            sums[targets[at]] += weights[at] * value


@helper
def move_sums(own: Any, spread_sums: Any, into: Any, shift: int) -> None:
    """Moves what `spread` left, into the order of the neurons and floored by `shift`."""
    channels, area, unit = own.channels, own.size // own.channels, 2.0**-shift
    for channel in range(channels):
        for position in range(area):
            total = spread_sums[position * channels + channel]
            into[channel * area + position] += np.floor(total * unit) if shift else total
    for at in range(own.size):
        spread_sums[at] = 0
