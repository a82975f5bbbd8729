"""A model's parameters: type and bounds are declared once, and checked from that."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from neurocomp.base.arrays import Array, collapse, first_fraction, frozen, numbers
from neurocomp.base.errors import GraphError, choices

LARGEST = 1e15


@dataclass(frozen=True)
class Parameter:
    """A number, or one per neuron. `default` may name an earlier parameter; None is required."""

    default: float | str | None = None
    low: float = -LARGEST
    high: float = LARGEST
    positive: bool = False
    whole: bool = False

    def read(self, name: str, value: object, shape: tuple[int, ...]) -> Array:
        """Checks a value, and gives it flat: one number for all neurons, or one for each."""
        array = numbers(value, name)
        size = math.prod(shape)
        if array.size != 1 and array.shape not in (shape, (size,)):
            # One value per channel, as (C, 1, 1), is unambiguous; a bare (C,) is not.
            if array.ndim != len(shape) or any(
                given not in (1, wanted) for given, wanted in zip(array.shape, shape, strict=True)
            ):
                raise GraphError(
                    f"{name} has shape {array.shape}; give one value, or one per neuron: {shape}"
                )
            array = np.broadcast_to(array, shape)
        if self.whole and (fraction := first_fraction(array)) is not None:
            raise GraphError(f"{name} is {fraction:g}; it must be a whole number")
        if self.positive and array.min() <= 0:
            raise GraphError(f"{name} is {array.min():g}; it must be above 0")
        if float(array.min()) < self.low:
            raise GraphError(f"{name} is {array.min():g}; it must be at least {self.low:.10g}")
        if float(array.max()) > self.high:
            raise GraphError(f"{name} is {array.max():g}; it must be at most {self.high:.10g}")
        return frozen(collapse(array).astype(np.int64 if self.whole else np.float64))


@dataclass(frozen=True)
class Option:
    """A choice made for a whole population. The first is the default."""

    allowed: tuple[Hashable, ...] | range

    @property
    def default(self) -> Hashable:
        """The choice that holds where none is given."""
        return self.allowed[0]

    def read(self, name: str, value: object, shape: tuple[int, ...]) -> Hashable:
        """Checks that a value is one of those allowed, and gives it."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(self.allowed, range):
            if isinstance(value, int) and value in self.allowed:
                return value
            hint = f"it must be one whole number from {self.allowed[0]} to {self.allowed[-1]}"
        elif isinstance(value, Hashable) and value in self.allowed:
            return self.allowed[self.allowed.index(value)]
        elif isinstance(self.default, bool):
            hint = "it must be True or False, without quotes"
        else:
            hint = choices(value, self.allowed)
        raise GraphError(f"{name} is {value!r}; {hint}")
