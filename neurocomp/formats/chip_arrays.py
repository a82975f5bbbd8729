"""Reads the arrays of a mapping that configures a chip."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, numbers
from neurocomp.base.errors import GraphError


def whole_array(given: Any, key: str, shape: tuple[int | None, ...]) -> Array:
    """The whole numbers under `key`. None in `shape` stands for any length."""
    if not isinstance(given, Mapping):
        raise GraphError(f"expected a mapping of names to arrays, not {type(given).__name__}")
    if key not in given:
        raise GraphError(f"it has no {key!r}; docs/chips.md lists the keys")
    values = numbers(given[key], key)
    sides = zip(values.shape, shape, strict=False)
    if values.ndim != len(shape) or any(wanted not in (None, side) for side, wanted in sides):
        wanted = ", ".join("any" if side is None else str(side) for side in shape)
        raise GraphError(f"{key} has shape {values.shape}, but must be ({wanted})")
    if (fraction := first_fraction(values)) is not None:
        raise GraphError(f"{key} holds {fraction:g}, but the chip's numbers are whole")
    if np.abs(values.astype(np.float64)).max(initial=0) >= 2**31:
        raise GraphError(f"{key} holds a number of more than 32 bits")
    return values.astype(np.int64)


def within(values: Array, key: str, low: int, high: int) -> Array:
    if (outside := values[(values < low) | (values > high)]).size:
        raise GraphError(f"{key} holds {outside[0]:,}, but must be from {low:,} to {high:,}")
    return values
