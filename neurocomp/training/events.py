"""A matrix applied to spikes, and its gradient, with work that follows the spikes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.intrinsics import address, float32s, int64s, record, record_at, uint8s
from neurocomp.base.jit import callback, helper
from neurocomp.training.blocks import empty_block
from neurocomp.training.devices import has_machine_code
from neurocomp.training.row_sums import WORD_ROOM, Chosen, add_chosen, add_rows, set_to_zero
from neurocomp.training.threads import in_parts, parts_for

# Going backward, a word has a bit for each of 64 steps of a sample. So many samples and sources
# are taken at a time.
_SAMPLES = 8
_SOURCES = WORD_ROOM // (8 * _SAMPLES)
_FEW_TARGETS = 32
# `sent` and `sums` are (samples, steps, elements), with strides in bytes. `item` is the size of a
# spike.
_JOB = record(
    "sent sent_sample sent_step sums sums_sample sums_step",
    "samples steps sources targets item matrix rooms parts backward",
)
_job_at = record_at(_JOB)


@helper
def _mark(words: Any, spikes: Any, count: int, bit: int) -> None:
    for at in range(count):
        words[at] |= bit if spikes[at] else 0


@helper
def _add_to_matrix(job: Any, room: int, sample: int, step: int, low: int, high: int) -> None:
    """Marks the spikes from there on by source, so that each row of the matrix is written once."""
    item, count, words = job.item, high - low, min(_SAMPLES, job.samples - sample)
    sent = job.sent + sample * job.sent_sample + step * job.sent_step + item * low
    set_to_zero(room, 2 * words * count)
    for word in range(words):
        marks = int64s(room + 8 * count * word)
        for bit in range(min(job.steps - step, 64)):
            row = sent + word * job.sent_sample + bit * job.sent_step
            if item == 1:
                _mark(marks, uint8s(row), count, 1 << bit)
            else:
                _mark(marks, float32s(row), count, 1 << bit)
    rows = (
        job.sums + sample * job.sums_sample + step * job.sums_step,
        job.sums_sample,
        job.sums_step,
    )
    for at in range(count):
        spikes = sent + item * at, job.sent_sample, job.sent_step
        chosen = Chosen(words, item, room + 8 * at, 8 * count, *(rows + spikes))
        add_chosen(job.matrix + 4 * job.targets * (low + at), job.targets, chosen)


@callback
def _by_events(first_part: int, last_part: int, job_address: int) -> int:
    """Parts share the rows on the way forward, and the sources on the way back."""
    job = _job_at(job_address, 0)
    rows, sources, targets = job.samples * job.steps, job.sources, job.targets
    room, shared = job.rooms + WORD_ROOM * first_part, sources if job.backward else rows
    start, stop = shared * first_part // job.parts, shared * last_part // job.parts
    if job.backward:
        for low in range(start, stop, _SOURCES):
            high = min(low + _SOURCES, stop)
            set_to_zero(job.matrix + 4 * targets * low, targets * (high - low))
            for sample in range(0, job.samples, _SAMPLES):
                for step in range(0, job.steps, 64):
                    _add_to_matrix(job, room, sample, step, low, high)
    else:
        for number in range(start, stop):
            sample, step = divmod(number, job.steps)
            row = job.sent + sample * job.sent_sample + step * job.sent_step
            sums = job.sums + sample * job.sums_sample + step * job.sums_step
            set_to_zero(sums, targets)
            add_rows(sums, job.matrix, targets, row, sources, job.item, room)
    return 0


def _run(sent: Tensor, sums: Tensor, matrix: Tensor, backward: bool) -> None:
    (samples, steps, sources), item = sent.shape, sent.element_size()
    cells = max(sums.numel(), sent.numel() // 8)  # With few targets, finding spikes takes most.
    parts = parts_for(-(-sources // 64) if backward else samples * steps, cells)
    rooms = np.empty(parts * WORD_ROOM, np.uint8)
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


def _in_rows(values: Tensor) -> Tensor:
    return values if values.stride(2) == 1 else values.contiguous()


def _product(sent: Tensor, matrix: Tensor) -> Tensor:
    sums = empty_block(matrix, *sent.shape[:2], matrix.shape[1])
    _run(_in_rows(sent), sums, matrix.contiguous(), backward=False)
    return sums


def _gradient_by_events(sent: Tensor, gradient: Tensor) -> Tensor:
    total = empty_block(gradient, sent.shape[2], gradient.shape[2])
    if sent.shape[0] > sent.shape[1]:  # The longer axis fills the words better.
        sent, gradient = sent.swapaxes(0, 1), gradient.swapaxes(0, 1)
    _run(sent, _in_rows(gradient), total, backward=True)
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
        return _product(sent, matrix)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (sent, matrix), wanted = context.saved_tensors, context.needs_input_grad
        multiply = _product if matrix.shape[1] <= _FEW_TARGETS else torch.matmul
        of_spikes = multiply(gradients[0], matrix.T) if wanted[0] else None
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
