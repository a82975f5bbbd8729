"""Adam, with a rate relative to each parameter's size.

For a few hundred neurons a step is bound by memory, so the moments are float32, beside float64
parameters. torch's own class has no such mix, and imports torch's compiler, which takes 70 MB.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.intrinsics import float32s, float64s, record_at
from neurocomp.base.jit import callback
from neurocomp.training.devices import has_machine_code
from neurocomp.training.threads import in_parts, parts_for

_MEAN_KEPT, _SQUARE_KEPT, _EPSILON = 0.9, 0.999, 1e-8
# Moments that fade stop here, since arithmetic on subnormal floats is very slow.
_LEAST = 1e-30
_JOB = np.dtype(
    [(name, np.int64) for name in ("values", "gradient", "moments", "count", "parts")]
    + [("stride", np.float32), ("correction", np.float32)]
)
_job_at = record_at(_JOB)


@callback
def _adam(first_part: int, last_part: int, address: int) -> int:
    job, real = _job_at(address, 0), np.float32
    start, stop = job.count * first_part // job.parts, job.count * last_part // job.parts
    values, gradient = float64s(job.values + 8 * start), float64s(job.gradient + 8 * start)
    means = float32s(job.moments + 4 * start)
    squares = float32s(job.moments + 4 * (job.count + start))
    stride, correction = job.stride, job.correction
    for at in range(stop - start):
        own = real(gradient[at])
        mean = real(_MEAN_KEPT) * means[at] + real(1 - _MEAN_KEPT) * own
        square = real(_SQUARE_KEPT) * squares[at] + real(1 - _SQUARE_KEPT) * own * own
        means[at] = real(0) if abs(mean) < real(_LEAST) else mean
        squares[at] = real(0) if square < real(_LEAST) else square
        values[at] -= stride * mean / (np.sqrt(square) * correction + real(_EPSILON))
    return 0


def _in_memory_order(values: Tensor) -> Tensor:
    return values.as_strided((values.numel(),), (1,))


def _step(values: Tensor, gradient: Tensor, moments: Tensor, rate: float, steps: int) -> None:
    """Autograd lays a gradient out as its parameter, so both are taken in that order."""
    stride, correction = rate / (1 - _MEAN_KEPT**steps), 1 / math.sqrt(1 - _SQUARE_KEPT**steps)
    if has_machine_code(values):
        count = values.numel()
        parts = parts_for(count, count // 4)
        places = values.data_ptr(), gradient.data_ptr(), moments.data_ptr()
        in_parts(_adam, parts, np.array((*places, count, parts, stride, correction), _JOB))
        return
    own, (mean, square) = _in_memory_order(gradient).float(), moments
    mean.lerp_(own, 1 - _MEAN_KEPT)
    square.lerp_(own * own, 1 - _SQUARE_KEPT)
    spread = square.sqrt().mul_(correction).add_(_EPSILON)
    _in_memory_order(values.detach()).sub_(mean / spread, alpha=stride)


class Adam:
    """It takes parameters with their sizes, and leaves out those that are not learnt."""

    def __init__(self, sizes: Sequence[tuple[Tensor, float]]) -> None:
        learnt = [(own, size) for own, size in sizes if own.requires_grad and own.numel()]
        self.parameters, self.sizes = [own for own, _ in learnt], [size for _, size in learnt]
        self.moments = [
            own.new_zeros(2, own.numel(), dtype=torch.float32) for own in self.parameters
        ]
        self.steps = [0] * len(learnt)

    def step(self, rate: float) -> None:
        """It uses up the gradients."""
        for at, own in enumerate(self.parameters):
            gradient, own.grad = own.grad, None
            if gradient is not None:
                self.steps[at] += 1
                _step(own, gradient, self.moments[at], rate * self.sizes[at], self.steps[at])

    def state(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "moments": self.moments, "steps": self.steps}

    def resume(self, state: dict[str, Any]) -> None:
        self.sizes, self.steps = state["sizes"], state["steps"]
        for own, stored in zip(self.moments, state["moments"], strict=True):
            own.copy_(stored)
