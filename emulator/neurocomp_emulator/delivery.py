"""Adds the weights of a tile's spikes to a target tile's accumulators.

Each function returns a mask of the target's blocks that it may have changed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.intrinsics import int8s, int16s, int32s, prefetch, uint8s, uint16s
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.vectors import (
    accumulate,
    load_8_weights,
    load_16_weights,
    load_64_weights,
    plus,
)

_AHEAD = 8
FEW = 16  # Up to so many spikes, `fetching` asks for their rows; beyond, delivery does.


@helper
def blocks_between(first: int, last: int) -> int:
    return (2 << (last >> r.BLOCK_BITS)) - (1 << (first >> r.BLOCK_BITS))


@helper
def _scatter(words: int, start: int, stop: int, gain: int, into: int) -> int:
    targets, weights, sums = uint16s(words), int16s(words), int32s(into)
    for at in range(start, stop):
        sums[targets[2 * at]] += weights[2 * at + 1] * gain
    return blocks_between(targets[2 * start], targets[2 * stop - 2])


@helper
def _scatter_fours(row: int, end: int, later_row: int, into: int) -> int:
    """For rows padded to fours. It fetches a later row as it goes, to hide the memory's delay."""
    sums, touched = int32s(into), blocks_between(uint16s(row)[0], uint16s(end)[-2])
    while row < end:
        prefetch(later_row)
        words = int32s(row)
        for word in (words[0], words[1], words[2], words[3]):
            sums[word & 0xFFFF] += word >> 16
        row, later_row = row + 16, later_row + 16
    prefetch(later_row)
    return touched


@helper
def _scatter_gaps(row: int, end: int, later_row: int, gain: int, into: int) -> int:
    """For rows of two bytes a synapse, which a large network reads from memory twice as fast."""
    target, touched = np.int64(uint16s(row)[0]), blocks_between(uint16s(row)[0], uint16s(row)[1])
    sums, row = int32s(into), row + 4
    while row < end:
        prefetch(later_row)
        for lane in range(4):
            target += uint8s(row)[2 * lane]
            sums[target] += int8s(row)[2 * lane + 1] * gain
        row, later_row = row + 8, later_row + 8
    prefetch(later_row)
    return touched


@helper
def spikes_with_rows(link: Any, ids: Any, count: int) -> tuple[int, int]:
    """Where those lie in the list whose sources are from the link's first to its last."""
    low, high = 0, count
    while low < high and ids[low] < link.first:
        low += 1
    while low < high and ids[high - 1] >= link.last:
        high -= 1
    return low, high


@helper
def _single(link: Any, ids: Any, values: Any, count: int, weighted: int, into: int) -> int:
    words, sums, gain = int32s(link.words - 4 * link.first), int32s(into), link.gain
    (low, high), touched = spikes_with_rows(link, ids, count), 0
    for spike in range(low, high):
        word = words[ids[spike]]
        sums[word & 0xFFFF] += (word >> 16) * (gain * values[spike] if weighted else gain)
        touched |= 1 << ((word & 0xFFFF) >> r.BLOCK_BITS)
    return touched


@helper
def _sparse(link: Any, ids: Any, values: Any, count: int, weighted: int, into: int) -> int:
    starts, words, gain = int32s(link.starts - 4 * link.first), link.words, link.gain
    (low, high), touched = spikes_with_rows(link, ids, count), 0
    fetched = link.fetched and count <= FEW
    plain = link.kind == r.FOURS and gain == 1 and not weighted
    for spike in range(low, low if fetched else min(low + _AHEAD, high)):
        for line in range(words + 4 * starts[ids[spike]], words + 4 * starts[ids[spike] + 1], 64):
            prefetch(line)
    for spike in range(low, high):
        prefetch(link.starts + 4 * (ids[min(spike + 3 * _AHEAD, high - 1)] - link.first))
        later_row = words + 4 * starts[ids[min(spike + _AHEAD, high - 1)]]
        start, stop = starts[ids[spike]], starts[ids[spike] + 1]
        if stop > start and link.kind == r.GAPS:
            row, times = words + 4 * start, gain * values[spike] if weighted else gain
            if times == 1:
                touched |= _scatter_gaps(row, words + 4 * stop, later_row, 1, into)
            else:
                touched |= _scatter_gaps(row, words + 4 * stop, later_row, times, into)
        elif stop > start and plain:
            touched |= _scatter_fours(words + 4 * start, words + 4 * stop, later_row, into)
        elif stop > start:
            for line in range(later_row, later_row + 4 * (stop - start), 64):
                prefetch(line)
            touched |= _scatter(
                words, start, stop, gain * values[spike] if weighted else gain, into
            )
    return touched


@helper
def _listed(link: Any, ids: Any, values: Any, count: int, weighted: int, into: int) -> int:
    """For links in which few sources have a synapse: bisects the list of those that do."""
    starts, sources, row, touched = int32s(link.starts), int32s(link.sources), 0, 0
    for spike in range(count):
        high = link.last
        while row < high:
            middle = (row + high) >> 1
            row, high = (middle + 1, high) if sources[middle] < ids[spike] else (row, middle)
        if row < link.last and sources[row] == ids[spike]:
            gain = link.gain * values[spike] if weighted else link.gain
            touched |= _scatter(link.words, starts[row], starts[row + 1], gain, into)
    return touched


@helper
def _dense(link: Any, ids: Any, values: Any, count: int, weighted: int, into: int) -> int:
    """Sums rows in 16-bit registers, as many at a time as cannot overflow them."""
    row_bytes, batch = 2 * link.width, 1 if weighted else link.batch
    for first in range(0, count, batch):
        gain = link.gain * values[first] if weighted else link.gain
        for column in range(0, link.width, r.DENSE_LANES):
            words = link.words + 2 * column
            total = load_64_weights(words + ids[first] * row_bytes)
            for spike in range(first + 1, min(first + batch, count)):
                total = plus(total, load_64_weights(words + ids[spike] * row_bytes))
            if gain == 1:
                accumulate(into + 4 * column, total, 1)
            else:
                accumulate(into + 4 * column, total, gain)
    return -1


@helper
def _kernel(link: Any, ids: Any, values: Any, count: int, weighted: int, into: int) -> int:
    runs, taps, width, touched = int32s(link.starts), int32s(link.taps), link.width, 0
    for spike in range(count):
        start, stop = runs[3 * ids[spike]], runs[3 * ids[spike] + 1]
        if stop == start:
            continue
        words = link.words + runs[3 * ids[spike] + 2]
        gain = link.gain * values[spike] if weighted else link.gain
        if width == 16:
            for tap in range(start, stop):
                accumulate(into + taps[2 * tap], load_16_weights(words + taps[2 * tap + 1]), gain)
        else:
            for tap in range(start, stop):
                sums, weights = into + taps[2 * tap], words + taps[2 * tap + 1]
                for channel in range(0, width, 8):
                    accumulate(sums + 4 * channel, load_8_weights(weights + 2 * channel), gain)
        touched |= blocks_between(taps[2 * start] >> 2, (taps[2 * stop - 2] >> 2) + link.batch - 1)
    return touched


@helper
def deliver(link: Any, slot: int, values_at: int, into: int) -> int:
    header = int32s(slot)
    spikes = int32s(slot + 4 * r.IDS), int32s(values_at), header[r.COUNT], header[r.WEIGHTED]
    if link.kind <= r.GAPS:
        return _sparse(link, *spikes, into)
    if link.kind == r.SINGLE:
        return _single(link, *spikes, into)
    if link.kind == r.DENSE:
        return _dense(link, *spikes, into)
    if link.kind == r.KERNEL:
        return _kernel(link, *spikes, into)
    return _listed(link, *spikes, into)
