"""Adds up the rows of a matrix that spikes choose, in the processor's registers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from neurocomp.base.intrinsics import (
    I8,
    I64,
    float32s,
    int64s,
    intrinsic,
    load_masked,
    nonzero_bytes,
    nonzero_float32s,
    pointer,
    splat,
    store_masked,
    uint8s,
)
from neurocomp.base.jit import helper
from neurocomp.base.machine_code import has_avx512

WORD_ROOM = 2**15  # Bytes that a thread needs for the bits of `Chosen`.
_FLOAT = ir.FloatType()
_WIDEST = 256 if has_avx512() else 128  # Sixteen registers.


class Chosen(NamedTuple):
    """A bit for each row, in so many words. Each row counts as often as its spike says.

    Words, rows and spikes are addresses, with their strides in bytes from word to word and from
    bit to bit. `item` is 1 where spikes are bytes, and 4 where they are float32.
    """

    word_count: int
    item: int
    words: int
    words_by_word: int
    rows: int
    rows_by_word: int
    rows_by_bit: int
    spikes: int
    spikes_by_word: int
    spikes_by_bit: int


def _load_spike(b: Any, address: Any, item: Any) -> Any:
    value = cgutils.alloca_once(b, _FLOAT)
    with b.if_else(b.icmp_signed("==", item, I64(1))) as (byte, real):
        with byte:
            b.store(b.uitofp(b.load(pointer(b, address, I8)), _FLOAT), value)
        with real:
            b.store(b.load(pointer(b, address, _FLOAT)), value)
    return b.load(value)


def _adder(width: int, masked: bool = False) -> Any:
    """Adds so many floats of each chosen row, from an offset on. The search for the next bit
    overlaps with the loads, which makes a list of the rows the slower way.

    If `masked`, it touches no more floats than are `left` in a row.
    """
    floats = ir.VectorType(_FLOAT, width)

    def add(_: Any, out: Any, offset: Any, left: Any, chosen: Any) -> Any:
        def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
            given = Chosen(*cgutils.unpack_tuple(b, args[3]))
            lanes = ir.VectorType(I64, width)(list(range(width)))
            present = b.icmp_signed("<", lanes, splat(b, args[2], width))

            def load(row: Any) -> Any:
                place = pointer(b, b.add(row, args[1]), floats)
                return load_masked(b, place, floats, present) if masked else b.load(place, align=4)

            def nth(first: Any, stride: Any, at: Any) -> Any:
                return b.add(first, b.mul(at, stride))

            total = cgutils.alloca_once_value(b, load(args[0]))
            with cgutils.for_range(b, given.word_count) as loop:
                word = b.load(pointer(b, nth(given.words, given.words_by_word, loop.index), I64))
                rows = nth(given.rows, given.rows_by_word, loop.index)
                spikes = nth(given.spikes, given.spikes_by_word, loop.index)
                rest = cgutils.alloca_once_value(b, word)
                with cgutils.for_range(b, b.ctpop(word)):
                    bits = b.load(rest)
                    b.store(b.and_(bits, b.sub(bits, I64(1))), rest)
                    at = b.cttz(bits, ir.IntType(1)(1))
                    spike = _load_spike(b, nth(spikes, given.spikes_by_bit, at), given.item)
                    row = load(nth(rows, given.rows_by_bit, at))
                    term = b.fmul(row, splat(b, spike, width), flags=["contract"])
                    b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
            place = pointer(b, b.add(args[0], args[1]), floats)
            if masked:
                store_masked(b, b.load(total), place, present)
            else:
                b.store(b.load(total), place, align=4)

        return types.void(*[types.int64] * 3, chosen), code

    return intrinsic(add)


_add_widest, _add_128, _add_32 = map(_adder, (_WIDEST, 128, 32))
_add_16 = _adder(16, masked=True)


@helper
def add_chosen(out: int, targets: int, chosen: Chosen) -> None:
    for at in range(0, targets & -_WIDEST, _WIDEST):
        _add_widest(out, 4 * at, _WIDEST, chosen)
    for at in range(targets & -_WIDEST, targets & -128, 128):
        _add_128(out, 4 * at, 128, chosen)
    for at in range(targets & -128, targets & -32, 32):
        _add_32(out, 4 * at, 32, chosen)
    for at in range(targets & -32, targets, 16):
        _add_16(out, 4 * at, targets - at, chosen)


@helper
def _spike(row: int, source: int, item: int) -> Any:
    return np.float32(uint8s(row)[source]) if item == 1 else float32s(row)[source]


@helper
def _active(row: int, first: int, sources: int, item: int) -> int:
    """A bit for each of up to 64 sources, from the first on."""
    if sources >= 64:  # The last ones are read together with some before them.
        start = min(first, sources - 64)
        bits = nonzero_bytes(row + start) if item == 1 else nonzero_float32s(row + 4 * start)
        return int(np.int64(np.uint64(bits) >> np.uint64(first - start)))
    bits = 0
    for at in range(first, sources):
        bits |= int(_spike(row, at, item) != 0) << at - first
    return int(bits)


@helper
def add_rows(
    out: int, matrix: int, targets: int, row: int, sources: int, item: int, room: int
) -> None:
    """Adds a row of spikes times the (sources, targets) matrix."""
    for low in range(0, sources, 8 * WORD_ROOM):
        count = min(sources - low + 63 >> 6, WORD_ROOM // 8)
        for at in range(count):
            int64s(room)[at] = _active(row, low + 64 * at, sources, item)
        rows = matrix + 4 * targets * low, 64 * 4 * targets, 4 * targets
        spikes = row + item * low, 64 * item, item
        add_chosen(out, targets, Chosen(count, item, room, 8, *(rows + spikes)))


@helper
def set_to_zero(floats: int, count: int) -> None:
    for at in range(count):
        float32s(floats)[at] = 0
