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
    address,
    float32s,
    int64s,
    intrinsic,
    load_masked,
    lowest_bit,
    nonzero_bytes,
    nonzero_float32s,
    pointer,
    record,
    record_at,
    splat,
    store_masked,
    uint8s,
)
from neurocomp.base.jit import callback, helper
from neurocomp.training.threads import in_parts, parts_for, room

# An event is 16 bytes: the address of a row to add, and a float32 to multiply it by.
_EVENT, _SOURCES, _ROWS = 16, 512, 128
_APART = _EVENT * (_ROWS + 1)  # Lists at a power of two apart would crowd the cache.
EVENT_ROOM = _SOURCES * (8 + _APART)
# `sent` and `sums` are (samples, steps, elements), with strides in bytes. `item` is 1 where spikes
# are bytes, and 4 where they are float32.
_JOB = record(
    "sent sent_sample sent_step sums sums_sample sums_step",
    "samples steps sources targets item matrix rooms parts backward",
)
_job_at = record_at(_JOB)


def has_machine_code(like: Tensor) -> bool:
    return like.is_cpu


def _adder(width: int, masked: bool = False) -> Any:
    """Adds so many floats of each event's row, from an offset on, in the processor's registers.

    If `masked`, it touches no more of them than are `left` in a row.
    """
    floats = ir.VectorType(ir.FloatType(), width)

    def add(_: Any, out: Any, events: Any, count: Any, offset: Any, left: Any) -> Any:
        def code(context: Any, b: Any, signature: Any, args: Any) -> Any:
            lanes = ir.VectorType(I64, width)(list(range(width)))
            present = b.icmp_signed("<", lanes, splat(b, args[4], width))

            def load(row: Any) -> Any:
                place = pointer(b, b.add(row, args[3]), floats)
                return load_masked(b, place, floats, present) if masked else b.load(place, align=4)

            total = cgutils.alloca_once_value(b, load(args[0]))
            with cgutils.for_range(b, args[2]) as loop:
                event = b.add(args[1], b.mul(loop.index, I64(_EVENT)))
                factor = b.load(pointer(b, b.add(event, I64(8)), ir.FloatType()))
                row = load(b.load(pointer(b, event, I64)))
                term = b.fmul(row, splat(b, factor, width), flags=["contract"])
                b.store(b.fadd(b.load(total), term, flags=["contract"]), total)
            place = pointer(b, b.add(args[0], args[3]), floats)
            if masked:
                store_masked(b, b.load(total), place, present)
            else:
                b.store(b.load(total), place, align=4)

        return types.void(*[types.int64] * 5), code

    return intrinsic(add)


_add_128, _add_32, _add_16 = _adder(128), _adder(32), _adder(16, masked=True)


@helper
def _add_events(out: int, targets: int, events: int, count: int) -> None:
    for at in range(0, targets & -128, 128):
        _add_128(out, events, count, 4 * at, 128)
    for at in range(targets & -128, targets & -32, 32):
        _add_32(out, events, count, 4 * at, 32)
    for at in range(targets & -32, targets, 16):
        _add_16(out, events, count, 4 * at, targets - at)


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
def _note(event: int, row: int, factor: float) -> None:
    int64s(event)[0] = row
    float32s(event)[2] = factor


@helper
def add_rows(
    out: int, matrix: int, targets: int, row: int, sources: int, item: int, events: int
) -> None:
    """Adds a row of spikes times the (sources, targets) matrix."""
    count = 0
    for first in range(0, sources, 64):
        bits = _active(row, first, sources, item)
        while bits:
            source = first + lowest_bit(bits)
            _note(events + _EVENT * count, matrix + 4 * targets * source, _spike(row, source, item))
            count, bits = count + 1, bits & bits - 1
        if count >= _SOURCES or first + 64 >= sources:
            _add_events(out, targets, events, count)
            count = 0


@helper
def _rows_at(job: Any, number: int) -> tuple[int, int]:
    """Where a row of spikes lies, and where its sums."""
    sample, step = divmod(number, job.steps)
    return (
        job.sent + sample * job.sent_sample + step * job.sent_step,
        job.sums + sample * job.sums_sample + step * job.sums_step,
    )


@helper
def set_to_zero(floats: int, count: int) -> None:
    for at in range(count):
        float32s(floats)[at] = 0


@helper
def _add_to_matrix(job: Any, room: int, first_row: int, low: int, high: int) -> None:
    """Lists some rows' events by source, so that each row of the matrix is written once."""
    counts, events, item, targets = int64s(room), room + 8 * _SOURCES, job.item, job.targets
    for at in range(high - low):
        counts[at] = 0
    for number in range(first_row, min(first_row + _ROWS, job.samples * job.steps)):
        row, added = _rows_at(job, number)
        row += item * low
        for first in range(0, high - low, 64):
            bits = _active(row, first, high - low, item)
            while bits:
                at = first + lowest_bit(bits)
                _note(events + _APART * at + _EVENT * counts[at], added, _spike(row, at, item))
                counts[at] += 1
                bits &= bits - 1
    for at in range(high - low):
        if counts[at]:
            out = job.matrix + 4 * targets * (low + at)
            _add_events(out, targets, events + _APART * at, counts[at])


@callback
def _by_events(first_part: int, last_part: int, job_address: int) -> int:
    """Parts share the rows on the way forward, and the sources on the way back."""
    job = _job_at(job_address, 0)
    rows, sources, targets = job.samples * job.steps, job.sources, job.targets
    room, shared = int64s(job.rooms)[first_part], sources if job.backward else rows
    start, stop = shared * first_part // job.parts, shared * last_part // job.parts
    if job.backward:
        for low in range(start, stop, _SOURCES):
            high = min(low + _SOURCES, stop)
            set_to_zero(job.matrix + 4 * targets * low, targets * (high - low))
            for first_row in range(0, rows, _ROWS):
                _add_to_matrix(job, room, first_row, low, high)
    else:
        for number in range(start, stop):
            row, sums = _rows_at(job, number)
            set_to_zero(sums, targets)
            add_rows(sums, job.matrix, targets, row, sources, job.item, room)
    return 0


def _run(sent: Tensor, sums: Tensor, matrix: Tensor, backward: bool) -> None:
    (samples, steps, sources), item = sent.shape, sent.element_size()
    parts = parts_for(-(-sources // 64) if backward else samples * steps, sums.numel())
    _held, rooms = room(parts, EVENT_ROOM)
    job = (
        *(sent.data_ptr(), item * sent.stride(0), item * sent.stride(1)),
        *(sums.data_ptr(), 4 * sums.stride(0), 4 * sums.stride(1)),
        *(samples, steps, sources, sums.shape[2], item),
        *(matrix.data_ptr(), address(rooms), parts, backward),
    )
    in_parts(_by_events, parts, np.array(job, _JOB))


def _is_sparse(sent: Tensor) -> bool:
    """Whether events are the quicker way for these (samples, steps, sources). A glance decides."""
    if not (has_machine_code(sent) and sent.ndim == 3 and sent.stride(2) == 1):
        return False
    glance = sent.detach().numpy()[0, :: 1 + sent.shape[1] // 8]
    return bool(np.count_nonzero(glance != 0) < glance.size * 0.3)


def _gradient_by_events(sent: Tensor, gradient: Tensor) -> Tensor:
    total = gradient.new_empty(sent.shape[2], gradient.shape[2])
    _run(sent, gradient if gradient.stride(2) == 1 else gradient.contiguous(), total, backward=True)
    return total


def matrix_gradient(sent: Tensor, gradient: Tensor) -> Tensor:
    """That of a float32 (sources, targets) matrix, from the gradient of its sums."""
    if _is_sparse(sent):
        return _gradient_by_events(sent, gradient)
    return sent.flatten(0, 1).T @ gradient.flatten(0, 1)


class _ByEvents(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sent: Tensor, matrix: Tensor) -> Tensor:
        context.save_for_backward(sent, matrix)
        sums = matrix.new_empty(*sent.shape[:2], matrix.shape[1])
        _run(sent, sums, matrix.contiguous(), backward=False)
        return sums

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (sent, matrix), wanted = context.saved_tensors, context.needs_input_grad
        of_spikes = gradients[0] @ matrix.T if wanted[0] else None
        return of_spikes, _gradient_by_events(sent, gradients[0]) if wanted[1] else None


def weighted(sent: Tensor, matrix: Tensor) -> Tensor:
    """`sent @ matrix`. Spikes are of the matrix's type, or bytes."""
    if (
        matrix.dtype == torch.float32
        and sent.dtype in (torch.float32, torch.uint8)
        and _is_sparse(sent)
    ):
        sums: Tensor = _ByEvents.apply(sent, matrix)  # type: ignore[no-untyped-call]
        return sums
    return sent.to(matrix.dtype) @ matrix
