"""A matrix applied to spikes, and its gradient, with work that follows the spikes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from torch import Tensor

from neurocomp.base.intrinsics import (
    I64,
    float32s,
    int64s,
    intrinsic,
    lowest_bit,
    nonzero_float32s,
    splat,
)
from neurocomp.base.jit import helper, kernel

# An event is 16 bytes: the address of a row to add, and a float32 to multiply it by.
_EVENT, _SOURCES, _ROWS = 16, 512, 64
_APART = _EVENT * (_ROWS + 1)  # Lists at a power of two apart would crowd the cache.


def has_machine_code(like: Tensor) -> bool:
    return like.is_cpu


def _floats(builder: Any, address: Any, count: int) -> Any:
    return builder.inttoptr(address, ir.VectorType(ir.FloatType(), count).as_pointer())


def _adder(width: int) -> Any:
    """Adds so many floats of each event's row, from an offset on, in the processor's registers."""

    def add(_: Any, out: Any, events: Any, count: Any, offset: Any) -> Any:
        def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
            place = _floats(b, b.add(args[0], args[3]), width)
            total = cgutils.alloca_once_value(b, b.load(place, align=4))
            with cgutils.for_range(b, args[2]) as loop:
                event = b.add(args[1], b.mul(loop.index, I64(_EVENT)))
                row = b.add(b.load(b.inttoptr(event, I64.as_pointer())), args[3])
                factor = b.load(b.inttoptr(b.add(event, I64(8)), ir.FloatType().as_pointer()))
                term = b.fmul(
                    b.load(_floats(b, row, width), align=4),
                    splat(b, factor, width),
                    flags=["contract"],
                )
                b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
            b.store(b.load(total), place, align=4)

        return types.void(*[types.int64] * 4), code

    return intrinsic(add)


_add_128, _add_32, _add_8, _add_1 = map(_adder, (128, 32, 8, 1))


@helper
def _add_events(out: int, targets: int, events: int, count: int) -> None:
    for at in range(0, targets & -128, 128):
        _add_128(out, events, count, 4 * at)
    for at in range(targets & -128, targets & -32, 32):
        _add_32(out, events, count, 4 * at)
    for at in range(targets & -32, targets & -8, 8):
        _add_8(out, events, count, 4 * at)
    for at in range(targets & -8, targets):
        _add_1(out, events, count, 4 * at)


@helper
def _active(row: int, first: int, sources: int) -> int:
    """A bit for each of up to 64 sources, from the first on."""
    if first + 64 <= sources:
        return int(nonzero_float32s(row + 4 * first))
    bits = 0
    for at in range(sources - first):
        bits |= int(float32s(row)[first + at] != 0) << at
    return bits


@helper
def _note(event: int, row: int, factor: float) -> None:
    int64s(event)[0] = row
    float32s(event)[2] = factor


@helper
def add_rows(out: int, matrix: int, targets: int, row: int, sources: int, events: int) -> None:
    """Adds a row of spikes times the (sources, targets) matrix."""
    count = 0
    for first in range(0, sources, 64):
        bits = _active(row, first, sources)
        while bits:
            source = first + lowest_bit(bits)
            _note(events + _EVENT * count, matrix + 4 * targets * source, float32s(row)[source])
            count, bits = count + 1, bits & bits - 1
        if count >= _SOURCES or first + 64 >= sources:
            _add_events(out, targets, events, count)
            count = 0


@helper
def _row_of(rows: Any, number: int) -> int:
    """`rows` is (address, samples, steps, elements, and the strides of samples and of steps)."""
    return int(rows[0] + 4 * (number // rows[2] * rows[4] + number % rows[2] * rows[5]))


@helper
def _add_to_matrix(
    sent: Any, gradient: Any, matrix: int, room: int, rows: Any, sources: Any
) -> None:
    """Lists some rows' events by source, so that each row of the matrix is written once."""
    counts, events, (low, high) = int64s(room), room + 8 * _SOURCES, sources
    for at in range(high - low):
        counts[at] = 0
    for number in range(rows[0], rows[1]):
        row, added = _row_of(sent, number) + 4 * low, _row_of(gradient, number)
        for first in range(0, high - low, 64):
            bits = _active(row, first, high - low)
            while bits:
                at = first + lowest_bit(bits)
                _note(events + _APART * at + _EVENT * counts[at], added, float32s(row)[at])
                counts[at] += 1
                bits &= bits - 1
    for at in range(high - low):
        if counts[at]:
            _add_events(
                matrix + 4 * gradient[3] * (low + at), gradient[3], events + _APART * at, counts[at]
            )


@kernel
def _by_events(sent: Any, sums: Any, matrix: int, room: int, backward: bool) -> None:
    rows, sources = sent[1] * sent[2], sent[3]
    if backward:
        for low in range(0, sources, _SOURCES):
            for first in range(0, rows, _ROWS):
                _add_to_matrix(
                    sent,
                    sums,
                    matrix,
                    room,
                    (first, min(first + _ROWS, rows)),
                    (low, min(low + _SOURCES, sources)),
                )
    else:
        for number in range(rows):
            add_rows(_row_of(sums, number), matrix, sums[3], _row_of(sent, number), sources, room)


def room_for_events() -> Tensor:
    return torch.empty(_SOURCES * (8 + _APART), dtype=torch.uint8, device="cpu")


def _run(sent: Tensor, sums: Tensor, matrix: Tensor, backward: bool) -> None:
    first, second = ((own.data_ptr(), *own.shape, *own.stride()[:2]) for own in (sent, sums))
    room = room_for_events()
    _by_events(first, second, matrix.data_ptr(), room.data_ptr(), backward)


def is_sparse(sent: Tensor, targets: int) -> bool:
    """Whether events are the quicker way for these (samples, steps, sources). A glance decides."""
    if not (has_machine_code(sent) and sent.dtype == torch.float32 and sent.stride(2) == 1):
        return False
    glance = sent.detach().numpy()[0, :: 1 + sent.shape[1] // 8]
    return bool(np.count_nonzero(glance != 0) < glance.size * (0.3 if targets >= 32 else 0.05))


def matrix_gradient(sent: Tensor, gradient: Tensor) -> Tensor:
    """That of a (sources, targets) matrix, from the gradient of its sums."""
    if not (is_sparse(sent, gradient.shape[2]) and gradient.stride(2) == 1):
        return sent.flatten(0, 1).T @ gradient.flatten(0, 1)
    total = sent.new_zeros(sent.shape[2], gradient.shape[2])
    _run(sent, gradient, total, backward=True)
    return total


class _ByEvents(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sent: Tensor, matrix: Tensor) -> Tensor:
        context.save_for_backward(sent, matrix)
        sums = sent.new_zeros(*sent.shape[:2], matrix.shape[1])
        _run(sent, sums, matrix.contiguous(), backward=False)
        return sums

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (sent, matrix), wanted = context.saved_tensors, context.needs_input_grad
        of_spikes = gradients[0] @ matrix.T if wanted[0] else None
        return of_spikes, matrix_gradient(sent, gradients[0]) if wanted[1] else None


def weighted(sent: Tensor, matrix: Tensor) -> Tensor:
    """`sent @ matrix`."""
    if sent.ndim == 3 and is_sparse(sent, matrix.shape[1]):
        sums: Tensor = _ByEvents.apply(sent, matrix)  # type: ignore[no-untyped-call]
        return sums
    return sent @ matrix
