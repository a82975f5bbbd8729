"""A projection in torch: trainable values in the pattern of the graph's edge."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neurocomp.base.errors import GraphError
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel, Sparse
from neurocomp.training.settling import in_pattern
from neurocomp.training.surrogates import straight_through

_LARGEST_MATRIX = 2**26
Weighting = Callable[[Tensor], Tensor]


class Synapses(nn.Module):
    """Weights no larger than `dead_zone` count as zero, yet go on learning and may return."""

    def __init__(self, projection: Projection) -> None:
        super().__init__()
        self.projection, self.dead_zone = projection, 0.0
        weights = projection.weights
        if isinstance(weights, Sparse) and np.prod(weights.shape, dtype=float) > _LARGEST_MATRIX:
            raise GraphError(
                f"edge {projection.name}: training takes matrices of up to "
                f"{_LARGEST_MATRIX:,} cells"
            )
        self.weight = nn.Parameter(torch.tensor(np.array(weights.values)))

    def values(self) -> Tensor:
        return straight_through(
            self.weight, self.weight.detach() * (self.weight.abs() > self.dead_zone)
        )

    def current(self) -> Projection:
        values = self.values().detach().cpu().numpy().astype(np.float64)
        return replace(self.projection, weights=self.projection.weights.with_values(values))

    def scaled(self, gain: Tensor) -> Tensor:
        """The values times a factor for each target."""
        weights = self.projection.weights
        index = weights.spread(np.arange(weights.shape[0])) if len(gain) > 1 else np.zeros(1, int)
        return self.values() * gain[torch.tensor(index, device=gain.device).long()]

    def in_pattern(self, parts: Sequence[Projection]) -> Tensor:
        """The sum of quantised parts, in accumulator units and in the layout of `weight`."""
        return self.weight.new_tensor(in_pattern(self.projection, parts))

    def by_delay(self, values: Tensor) -> Iterator[tuple[int, Weighting]]:
        """For each delay, the function from (..., sources) to (..., targets) with these values."""
        weights, delay = self.projection.weights, self.projection.delay
        for steps in np.unique(delay).tolist():
            if isinstance(weights, Kernel):
                yield steps, partial(_convolve, weights, values)
                continue
            matrix = values
            if isinstance(weights, Sparse):
                chosen = np.flatnonzero(np.broadcast_to(delay == steps, len(values)))
                index, *ends = (
                    torch.tensor(x, device=values.device).long()
                    for x in (chosen, weights.targets[chosen], weights.sources[chosen])
                )
                matrix = values.new_zeros(weights.shape).index_put(tuple(ends), values[index])
            yield steps, partial(functional.linear, weight=matrix)


def _convolve(kernel: Kernel, values: Tensor, activity: Tensor) -> Tensor:
    (top, left), (_, height, width) = kernel.padding, kernel.target_shape
    images = functional.pad(
        activity.reshape(-1, *kernel.source_shape), (left, left + 1, top, top + 1)
    )
    out = functional.conv2d(images, values, None, kernel.stride, 0, kernel.dilation, kernel.groups)
    return out[:, :, :height, :width].reshape(*activity.shape[:-1], -1)
