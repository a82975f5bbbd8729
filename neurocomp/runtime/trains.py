"""Draws Poisson trains. Every backend calls this one kernel, and so gets the same spikes.

A count is a function of a key, the step and the element. Where spikes are rare, the kernel draws
the gaps between them, so that its work follows the spikes.
"""

from __future__ import annotations

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from llvmlite import ir
from numba import types
from scipy.special import bdtrc

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import (
    I16,
    I32,
    I64,
    Lanes,
    address,
    call,
    float64s,
    int32s,
    int64s,
    intrinsic,
    record,
    record_at,
    splat,
    store_chosen,
)
from neurocomp.base.jit import callback, helper, kernel
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.interpreter import STREAM
from neurocomp.runtime.draws import mixed, mixed_lanes, step_key

SPARE = 16  # The words that a list of spikes needs beyond one for each element.
_SECTION = 4096  # Elements that share a chain of gaps.
_RARE = 1 / 128  # Spikes of an element in a step.
_LARGEST_TABLE = 2**22
_LARGEST_MEAN = 256  # Beyond it the chance of no spike underflows, so sources are drawn in parts.
_USUAL_LEVELS = 3

_TRAINS = record("probability width sources has_sources starts rows bounds thresholds levels peak")
_trains_at = record_at(_TRAINS)
_TABLES: WeakKeyDictionary[PoissonTrains, tuple[Array, ...]] = WeakKeyDictionary()


def table_of(trains: PoissonTrains) -> int:
    """The address of what `draw` needs. It is valid for as long as `trains` lives."""
    if trains not in _TABLES:
        _TABLES.setdefault(trains, _tables(trains))
    return address(_TABLES[trains][0])


def _tables(trains: PoissonTrains) -> tuple[Array, ...]:
    chance = np.ascontiguousarray(np.atleast_2d(trains.probability), np.float64)
    sources = np.ascontiguousarray(trains.sources, np.int64)
    arrays = {"probability": chance, "sources": sources, "bounds": (chance * sources).max(axis=1)}
    arrays["starts"] = np.array([0] if trains.starts is None else trains.starts, np.int64)
    table, levels = np.zeros(1, _TRAINS), max(trains.peak, _USUAL_LEVELS) + 1
    if chance.shape[1] == sources.size == 1 and len(chance) * levels <= _LARGEST_TABLE:
        counts = np.arange(levels)
        exceeded = bdtrc(counts.clip(max=sources[0]), sources[0], chance) * (counts < trains.peak)
        arrays["thresholds"], table["levels"] = np.rint(exceeded * 2**31).astype(np.int64), levels
    table["rows"], table["width"], table["has_sources"] = *chance.shape, sources.size > 1
    table["peak"] = trains.peak
    for name, array in arrays.items():
        table[name] = address(array)
    return table, *arrays.values()


@intrinsic
def _draws_of_64(_: Any, first: Any, key: Any, second_key: Any) -> Any:
    """31 bits for each element from `first` on."""

    def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
        start, *keys = (splat(b, b.trunc(arg, I32), 64) for arg in args)
        bits = mixed_lanes(b, b.add(start, start.type(list(range(64)))), *keys)
        return b.lshr(bits, start.type(1))

    return Lanes(64, 32)(types.int64, types.int64, types.int64), code


@intrinsic
def _no_counts(_: Any) -> Any:
    return Lanes(64, 32)(), lambda context, b, signature, args: signature.return_type.llvm(0)


@intrinsic
def _count_below(_: Any, counts: Any, draws: Any, threshold: Any) -> Any:
    """Adds 1 to the count of each draw that is below the threshold; and whether there is any."""

    def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
        below = b.icmp_unsigned("<", args[1], splat(b, b.trunc(args[2], I32), 64))
        more = b.select(below, b.add(args[0], counts.llvm(1)), args[0])
        return context.make_tuple(b, signature.return_type, [more, b.bitcast(below, I64)])

    return types.Tuple((counts, types.int64))(counts, draws, types.int64), code


@intrinsic
def _append_nonzero(_: Any, counts: Any, first: Any, present: Any, ids: Any, values: Any) -> Any:
    """Writes the places, from `first` on, and the counts of those `present`. Returns how many."""

    def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
        row, flags, listed = ir.VectorType(I32, 16), ir.VectorType(ir.IntType(1), 16), I64(0)
        for start in range(0, 64, 16):
            lanes, bits = (
                row(list(range(start, start + 16))),
                b.trunc(b.lshr(args[2], I64(start)), I16),
            )
            places = b.add(splat(b, b.trunc(args[1], I32), 16), lanes)
            for own, into in (
                (places, args[3]),
                (b.shuffle_vector(args[0], args[0], lanes), args[4]),
            ):
                where = b.add(into, b.shl(listed, I64(2)))
                store_chosen(context, b, own, b.bitcast(bits, flags), where)
            listed = b.add(listed, b.ctpop(b.zext(bits, I64)))
        return listed

    return types.int64(counts, *[types.int64] * 4), code


@helper
def _from_table(thresholds: Any, key: Any, first: int, size: int, ids: int, values: int) -> int:
    """For elements that all have one rate. `thresholds` holds the chances of exceeding 0, 1, ..."""
    count = 0
    for start in range(0, size, 64):
        draws = _draws_of_64(first + start, key[0], key[1])
        counts, fired = _count_below(_no_counts(), draws, thresholds[0])
        for level in range(1, _USUAL_LEVELS):
            counts, more = _count_below(counts, draws, thresholds[level])
        level = _USUAL_LEVELS
        while more:
            (counts, more), level = _count_below(counts, draws, thresholds[level]), level + 1
        if size - start < 64:
            fired &= (1 << (size - start)) - 1
        count += _append_nonzero(counts, start, fired, ids + 4 * count, values + 4 * count)
    return count


@helper
def _uniform(counter: int, key: Any, stream: int) -> float:
    salt = stream * STREAM
    return float((mixed(counter, key[0] + salt, key[1] ^ salt) + 0.5) * 2.0**-32)


@helper
def _quantile(beyond: float, sources: int, chance: float) -> int:
    """The least count that the trains exceed with a chance of at most `beyond`."""
    mirrored = chance > 0.5
    beyond, chance = (1 - beyond, 1 - chance) if mirrored else (beyond, chance)
    none, odds = sources * math.log1p(-chance), chance / (1 - chance)
    count, mass, left = 0, math.exp(none), -math.expm1(none)
    while beyond < left and count < sources and mass > 0:
        mass *= odds * (sources - count) / (count + 1)
        count, left = count + 1, left - mass
    return sources - count if mirrored else count


@helper
def _count(own: Any, row: int, element: int, draw: float, key: Any) -> int:
    chance = float64s(own.probability)[row * own.width + element * (own.width > 1)]
    sources = int64s(own.sources)[element * own.has_sources]
    if draw >= sources * chance:
        return 0
    if sources == 1:
        return 1
    parts, count = int(sources * chance / _LARGEST_MEAN) + 1, 0
    for part in range(parts):
        own_draw = _uniform(element, key, 1 + part) if part else draw
        count += _quantile(own_draw, (sources + part) // parts, chance)
    return count


@helper
def _by_gaps(own: Any, row: int, key: Any, first: int, size: int, ids: Any, values: Any) -> int:
    """Picks elements at the highest rate of all, and thins them out to their own."""
    bound, count = float64s(own.bounds)[row], 0
    for start in range(first & -_SECTION, first + size if bound else 0, _SECTION):
        element, counter, stop = start - 1, start, min(start + _SECTION, first + size)
        while True:
            gap = math.log(_uniform(counter, key, 0)) / math.log1p(-bound)
            if gap >= stop - element - 1:
                break
            element += 1 + int(gap)
            draw = bound * _uniform(counter, key, 1)
            ids[count], values[count] = element - first, _count(own, row, element, draw, key)
            count, counter = count + (values[count] != 0 and element >= first), counter + 1
    return count


@helper
def _row_in_force(own: Any, step: int) -> int:
    low, high = 0, own.rows
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if int64s(own.starts)[middle] <= step else (low, middle)
    return low


@callback
def draw(
    table: int,
    keys: int,
    step: int,
    since: int,
    first: int,
    size: int,
    most: int,
    ids: int,
    values: int,
) -> int:
    """Lists the elements that fire, counted from `first`, and their counts; returns how many.

    The schedule of rates began at the step `since`. Counts are cut down to `most`.
    """
    own, key = _trains_at(table, 0), step_key(step, int64s(keys)[0], int64s(keys)[1])
    row, listed, counts, count = _row_in_force(own, step - since), int32s(ids), int32s(values), 0
    rare = float64s(own.bounds)[row] < _RARE
    if rare:
        count = _by_gaps(own, row, key, first, size, listed, counts)
    elif own.levels:
        thresholds = int64s(own.thresholds + 8 * row * own.levels)
        count = _from_table(thresholds, key, first, size, ids, values)
    else:
        for element in range(size):
            own_draw = _uniform(first + element, key, 0)
            listed[count], counts[count] = element, _count(own, row, first + element, own_draw, key)
            count += counts[count] != 0
    for spike in range(count if rare or most < own.peak or not own.levels else 0):
        counts[spike] = min(counts[spike], most)
    return count


@kernel
def _fill(
    function: int, table: int, keys: int, start: int, most: int, lists: Array, out: Array
) -> None:
    ids, values = lists[0], lists[1]
    for sample in range(out.shape[0]):
        for row in range(out.shape[1]):
            when, where = (start + row, 0), (ids.ctypes.data, values.ctypes.data)
            count = call(
                function, (table, keys + 16 * sample, *when, 0, out.shape[2], most, *where)
            )
            for spike in range(count):
                out[sample, row, ids[spike]] = values[spike]


def drawn(trains: PoissonTrains, size: int, keys: Array, steps: range) -> Array:
    """The counts as (samples, steps, elements). `keys` has the two words of each sample."""
    out, lists = (
        np.zeros((len(keys), len(steps), size), np.int32),
        np.empty((2, size + SPARE), np.int32),
    )
    _fill(draw(), table_of(trains), address(keys), steps.start, trains.peak, lists, out)
    return out.astype(np.uint8) if trains.peak < 256 else out
