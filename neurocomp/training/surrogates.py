"""Gradients for what has none: the spike, and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from neurocomp.base.arrays import positive_number
from neurocomp.base.errors import InputError, choices


def _sigmoid(x: Any) -> Any:
    fading = 1 / (abs(x) * 2.0**-9 + 1)
    for _ in range(10):  # To exp(-2|x|), within a thousandth of the peak.
        fading = fading * fading
    return fading * 4 / ((fading + 1) * (fading + 1))


# Each is 1 at the threshold and has an area of 2. They are plain arithmetic, as they run both on
# tensors and in machine code.
_SHAPES: dict[str, Callable[[Any], Any]] = {
    "arctan": lambda x: 1 / (x * x * (math.pi / 2) ** 2 + 1),
    "sigmoid": _sigmoid,
    "fast_sigmoid": lambda x: 1 / ((abs(x) + 1) * (abs(x) + 1)),
    "rectangular": lambda x: (abs(x) < 1) * 1.0,
}
Number = TypeVar("Number")
Scaling = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Surrogate:
    """The slope given to a spike: a bump of area 1, about 2 / `sharpness` thresholds wide."""

    shape: str = "arctan"
    sharpness: float = 2.0

    def __post_init__(self) -> None:
        if self.shape not in _SHAPES:
            raise InputError(f"the surrogate is {self.shape!r}; {choices(self.shape, _SHAPES)}")
        positive_number(self.sharpness, "sharpness")

    def slope(self, distance: Number) -> Number:
        """The gradient of a spike at this distance from the threshold, in thresholds."""
        scaled = cast(Any, distance) * self.sharpness
        return cast(Number, _SHAPES[self.shape](scaled) * (self.sharpness / 2))


class _Replace(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, smooth: Tensor, exact: Tensor) -> Tensor:
        return exact.view_as(exact)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


class _WithSlope(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, given: Tensor, times_slope: Scaling, exact: Tensor) -> Tensor:
        context.times_slope = times_slope
        return exact.view_as(exact)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor | None]:
        sloped = context.times_slope(gradients[0])
        return sloped, None, gradients[0] if context.needs_input_grad[2] else None


def with_slope(given: Tensor, times_slope: Scaling, exact: Tensor) -> Tensor:
    """`exact`, with the gradient of `exact + given * slope`, which is never computed."""
    sloped: Tensor = _WithSlope.apply(given, times_slope, exact)  # type: ignore[no-untyped-call]
    return sloped


def straight_through(smooth: Tensor, exact: Tensor) -> Tensor:
    """The value of `exact` with the gradient of `smooth`."""
    if not smooth.requires_grad:
        return exact
    replaced: Tensor = _Replace.apply(*torch.broadcast_tensors(smooth, exact.detach()))  # type: ignore[no-untyped-call]
    return replaced
