"""Array types and the checks that turn what users pass into them."""

from __future__ import annotations

import reprlib
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neurocomp.base.errors import InputError

Array: TypeAlias = NDArray[Any]
GENEROUS_HALF = 0.5 + 2.0**-20
NUMBER_TYPES = {bool, int, float, np.bool_, *(np.dtype(code).type for code in "bBhHiIlLqQefd")}


def frozen(array: Any, dtype: Any = None) -> Array:
    """A read-only view, so that the owner's array keeps its own flags."""
    view = np.asarray(array, dtype).view()
    view.flags.writeable = False
    return view


class DroppedError(ValueError):
    """NumPy would silently drop a part of what a value means."""


def dropped_by_numpy(value: Any) -> str:
    """A mask, or a unit of Brian2, Pint or Neo; with what to do about it. Else nothing."""
    if np.ma.is_masked(value):
        return "masked values; say what they are with .filled(value)"
    plain = getattr(getattr(value, "dim", None), "is_dimensionless", True)
    if not plain or len(getattr(value, "dimensionality", ())):
        return "a unit; give a plain number, with times in ms and rates in Hz, as in delay / ms"
    return ""


def for_numpy(value: Any) -> Any:
    """Tensors as NumPy takes them, also inside lists."""
    if isinstance(value, list | tuple):
        return value if NUMBER_TYPES.issuperset(map(type, value)) else list(map(for_numpy, value))
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        return value.float() if "bfloat16" in str(value.dtype) else value  # NumPy lacks it.
    if dropped := dropped_by_numpy(value):
        raise DroppedError(dropped)
    return value


def tensor_as_array(tensor: Any) -> Array:
    try:
        return np.asarray(for_numpy(tensor))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"a tensor cannot be read as plain numbers ({str(error)[:200]})") from None


def numbers(value: Any, what: str) -> Array:
    """`value` as an array of finite real numbers, in its own type and without a copy."""
    try:
        array = np.asarray(for_numpy(value))
        hint = "; convert its objects with .astype(float)" * (
            array.dtype == object and array.ndim > 0
        )
    except DroppedError as error:
        raise InputError(f"{what} has {error}") from None
    except (ValueError, TypeError, RuntimeError) as error:
        array = np.asarray(None)
        hint = "; its rows differ in length, so pad them" * ("inhomogeneous" in str(error))
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{what} must be a number or an array of them, not {reprlib.repr(value)}{hint}"
        )
    if array.dtype.kind == "f" and array.size and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{what} holds NaN or infinity; every value must be finite")
    return array


def first_fraction(array: Array) -> float | None:
    if array.dtype.kind != "f":
        return None
    fractional = array != np.rint(array)
    return float(array[fractional].flat[0]) if fractional.any() else None


def whole_number(value: Any, what: str, low: int, high: int | None = None) -> int:
    array = numbers(() if value is None else value, what)
    if array.ndim or first_fraction(array) is not None or array.dtype.kind == "b":
        raise InputError(f"{what} must be one whole number, not {reprlib.repr(value)}")
    if array < low or (high is not None and array > high):
        allowed = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{what} is {int(array):,}; it must be {allowed}")
    return int(array)


def one_number(value: Any, what: str, low: float, high: float) -> float:
    array = numbers(value, what)
    if array.ndim or not low <= array <= high:
        raise InputError(
            f"{what} must be one number from {low:g} to {high:g}, not {reprlib.repr(value)}"
        )
    return float(array)


def positive_number(value: Any, what: str) -> float:
    array = numbers(value, what)
    if array.ndim or array <= 0:
        raise InputError(f"{what} must be one number above 0, not {reprlib.repr(value)}")
    return float(array)


def nearest(values: Any) -> Array:
    """Rounds halves up, also where float error has left them just short."""
    return np.asarray(np.floor(np.asarray(values, np.float64) + GENEROUS_HALF))


def collapse(values: Any) -> Array:
    """One value where all are equal, else all of them; always one-dimensional."""
    flat = np.ravel(values)
    return flat[:1].copy() if (flat == flat[0]).all() else flat


def span(values: Any) -> str:
    low, high = np.min(values), np.max(values)
    return f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"


def spans(starts: Array, chosen: Array) -> Array:
    """The positions from `starts[k]` up to `starts[k + 1]`, for each chosen k in turn."""
    first = starts[chosen]
    counts = starts[chosen + 1] - first
    return np.asarray(
        np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)
    )


def occurrences(values: Array) -> Array:
    """For each value, how many equal ones come before it."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def stable_order(numbers: Array) -> Array:
    """A stable `argsort` of numbers from 0 on, which is far quicker in 16 bits or fewer."""
    return np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")


def distinct(values: Array, sorting: Literal["stable"] | None = None) -> Array:
    """As `np.unique`, which from NumPy 2.3 on takes many times as long over millions of values."""
    ordered = np.sort(values, axis=None, kind=sorting)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
