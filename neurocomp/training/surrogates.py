"""Gradients for what has none: the spike, and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neurocomp.base.arrays import positive_number
from neurocomp.base.errors import InputError, choices

# Each is 1 at the threshold and has an area of 2.
_SHAPES: dict[str, Callable[[Tensor], Tensor]] = {
    "arctan": lambda x: 1 / (1 + (math.pi / 2 * x) ** 2),
    "sigmoid": lambda x: torch.cosh(x.clamp(-40, 40)) ** -2,
    "fast_sigmoid": lambda x: (1 + x.abs()) ** -2,
    "rectangular": lambda x: (x.abs() < 1).to(x.dtype),
}


@dataclass(frozen=True)
class Surrogate:
    """The slope given to a spike: a bump of area 1, about 2 / `sharpness` thresholds wide."""

    shape: str = "arctan"
    sharpness: float = 2.0

    def __post_init__(self) -> None:
        if self.shape not in _SHAPES:
            raise InputError(f"the surrogate is {self.shape!r}; {choices(self.shape, _SHAPES)}")
        positive_number(self.sharpness, "sharpness")

    def slope(self, distance: Tensor) -> Tensor:
        """The gradient of a spike at this distance from the threshold, in thresholds."""
        return _SHAPES[self.shape](self.sharpness * distance) * (self.sharpness / 2)

    def spike(self, excess: Tensor, threshold: Tensor) -> Tensor:
        """1 where `excess` is above 0; `threshold` is the unit in which to measure it."""
        fired = (excess > 0).to(excess.dtype)
        if not excess.requires_grad:
            return fired
        slope = self.slope(excess.detach() / threshold) / threshold
        return straight_through(excess * slope, fired)


class _Replace(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, smooth: Tensor, exact: Tensor) -> Tensor:
        return exact.view_as(exact)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


def straight_through(smooth: Tensor, exact: Tensor) -> Tensor:
    """The value of `exact` with the gradient of `smooth`."""
    if not smooth.requires_grad:
        return exact
    replaced: Tensor = _Replace.apply(*torch.broadcast_tensors(smooth, exact.detach()))  # type: ignore[no-untyped-call]
    return replaced
