"""From an edge's weights to the chip's integers, and back for their gradient.

On the CPU each way is one pass over the weights, where torch takes several.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.intrinsics import address, float32s, float64s, record, record_at
from neurocomp.base.jit import callback, helper
from neurocomp.targets.target import Grid
from neurocomp.training.devices import has_machine_code
from neurocomp.training.threads import in_parts, parts_for

# The factors repeat after each `period` of the values. `grids` is a table of float32.
_JOB = record("given out count factors period grids grid_count parts")
_job_at = record_at(_JOB)


@helper
def _nearest(wanted: Any, step: Any, low: Any, high: Any) -> Any:
    """NaN for what is not finite, so that the batch is refused."""
    return min(max(np.rint(wanted / step) * step, low), high) + (wanted - wanted)


@helper
def _round(job: Any, first: int, count: int, factors: Any) -> None:
    values, out = float64s(job.given + 8 * first), float32s(job.out + 4 * first)
    for number in range(job.grid_count):
        grid = float32s(job.grids + 12 * number)
        step, low, high = grid[0], grid[1], grid[2]
        for at in range(count):
            wanted = np.float32(values[at]) * np.float32(factors[at])
            own = _nearest(wanted, step, low, high)
            out[at] = out[at] if number and abs(out[at] - wanted) <= abs(own - wanted) else own


@helper
def _widen(job: Any, first: int, count: int, factors: Any) -> None:
    gradient, out = float32s(job.given + 4 * first), float64s(job.out + 8 * first)
    for at in range(count):
        out[at] = gradient[at] * factors[at]


@callback
def _multiply(first_part: int, last_part: int, job_address: int) -> int:
    job = _job_at(job_address, 0)
    at, stop = job.count * first_part // job.parts, job.count * last_part // job.parts
    while at < stop:
        phase = at % job.period
        count, factors = min(stop - at, job.period - phase), float64s(job.factors + 8 * phase)
        if job.grid_count:
            _round(job, at, count, factors)
        else:
            _widen(job, at, count, factors)
        at += count
    return 0


class Gain:
    """A factor that broadcasts to the `weights`."""

    def __init__(self, factor: Tensor, weights: Tensor) -> None:
        self.factor, self._layout = factor, (weights.shape, weights.stride())
        spread = factor.expand_as(weights)
        by_source = weights.ndim == 2 and weights.T.is_contiguous() and not spread.stride(1)
        self._repeating = (
            spread[:, 0].contiguous() if by_source else torch.empty_like(weights).copy_(spread)
        )

    def _suits(self, given: Tensor) -> bool:
        return has_machine_code(given) and (given.shape, given.stride()) == self._layout

    def _run(self, given: Tensor, dtype: torch.dtype, grids: Sequence[Grid]) -> Tensor:
        out, count = torch.empty_like(given, dtype=dtype), given.numel()
        parts, table = parts_for(count, count // 4), np.array(grids, np.float32)
        factors = self._repeating.data_ptr(), self._repeating.numel()
        job = given.data_ptr(), out.data_ptr(), count, *factors, address(table), len(grids), parts
        in_parts(_multiply, parts, np.array(job, _JOB))
        return out

    def times(self, gradient: Tensor) -> Tensor:
        """In float64."""
        if gradient.dtype == torch.float32 and self._suits(gradient):
            return self._run(gradient, torch.float64, ())
        return gradient * self.factor

    def rounded(
        self, values: Tensor, grids: Sequence[Grid], dtype: torch.dtype, apart: bool
    ) -> list[Tensor]:
        """Each product on the grid that holds it best: as one part, or `apart` by grid."""
        if dtype == torch.float32 and self._suits(values) and (len(grids) == 1 or not apart):
            return [self._run(values, dtype, grids)]
        wanted = values.to(dtype) * self.factor.to(dtype)
        tries = [(wanted / step).round_().mul_(step).clamp_(low, high) for step, low, high in grids]
        parts, best = tries[:1], tries[0]
        for own in tries[1:]:
            better = (own - wanted).abs_() < (best - wanted).abs_()
            best = torch.where(better, own, best)
            parts = [*(part * ~better for part in parts), own * better] if apart else [best]
        return parts
