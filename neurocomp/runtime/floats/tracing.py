"""Runs NumPy code once on stand-ins for arrays, and notes each operation on a tape."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from neurocomp.base.arrays import Array

ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("logical_and", "logical_or", "logical_xor", "logical_not")
FUNCTIONS = (
    *("absolute", "sqrt", "floor", "ceil", "trunc", "rint", "power"),
    *("exp", "expm1", "log", "log1p", "sin", "cos", "tanh"),
)
_ON_FLAGS = {
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


class UntraceableError(TypeError):
    """The code does something that has no machine code here, and so must run in NumPy."""


class Op(NamedTuple):
    """`args` name earlier operations; those of "row" and "uniform" name an operand."""

    code: str
    args: tuple[int, ...]


@dataclass
class Tape:
    """`rows` have a value for each neuron: by a name, or as an array that never changes."""

    size: int
    ops: dict[Op, int] = field(default_factory=dict)
    rows: list[Hashable | Array] = field(default_factory=list)
    uniform: list[float] = field(default_factory=list)

    def note(self, code: str, *args: int, is_flag: bool = False) -> Traced:
        return Traced(self, self.ops.setdefault(Op(code, args), len(self.ops)), is_flag)

    def row(self, source: Hashable | Array) -> Traced:
        self.rows.append(source)
        return self.note("row", len(self.rows) - 1)

    def lift(self, value: Any) -> Traced:
        if isinstance(value, Traced):
            return value
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or array.shape[-1:] not in ((), (1,), (self.size,)):
            raise UntraceableError
        if array.size == 1:
            self.uniform.append(float(array.ravel()[0]))
            lifted = self.note("uniform", len(self.uniform) - 1)
        else:
            lifted = self.row(array.reshape(self.size).astype(np.float64))
        return Traced(self, lifted.position, array.dtype == bool)

    def apply(self, name: str, *values: Any) -> Traced:
        if name == "power" and type(values[1]) is int and 1 <= values[1] <= 4:
            return reduce(Traced.__mul__, [values[0] * 1.0] * values[1])  # type: ignore[no-any-return]
        if name == "multiply" and type(values[1]) is float and values[1] == 1:
            return Traced(self, self.lift(values[0]).position, is_flag=False)
        args = [self.lift(value) for value in values]
        if all(arg.is_flag for arg in args):
            name = _ON_FLAGS.get(name, name)
        if name in _COMPOSED:
            return _COMPOSED[name](*args)
        if name not in (*ARITHMETIC, *COMPARISONS, *LOGIC, *FUNCTIONS, "where", "multiply_add"):
            raise UntraceableError
        chosen = name == "where" and args[1].is_flag and args[2].is_flag
        is_flag = chosen or name in (*COMPARISONS, *LOGIC)
        return self.note(name, *(arg.position for arg in args), is_flag=is_flag)


class Traced(NDArrayOperatorsMixin):
    """A float64 for each neuron; or with `is_flag`, a bool."""

    def __init__(self, tape: Tape, position: int, is_flag: bool) -> None:
        self.tape, self.position, self.is_flag = tape, position, is_flag

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Traced:
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options or not isinstance(out, Traced | None):
            raise UntraceableError
        result = self.tape.apply(ufunc.__name__, *values)
        if out is None:
            return result
        if out.is_flag and not result.is_flag:
            raise UntraceableError
        out.position = result.position
        return out

    def __array_function__(self, function: Any, kinds: Any, values: Any, options: Any) -> Traced:
        if options or function not in (np.where, np.clip, np.atleast_1d):
            raise UntraceableError
        return self.tape.apply(function.__name__, *values)

    def __array__(self, *args: Any, **options: Any) -> Array:
        raise UntraceableError

    def __bool__(self) -> bool:
        raise UntraceableError


def _where(condition: Any, a: Any, b: Any) -> Traced:
    return condition.tape.apply("where", condition, a, b)  # type: ignore[no-any-return]


def _floor_divide(a: Traced, b: Traced) -> Traced:
    """The floor of the exact quotient, as NumPy's, where the rounded one may be whole."""
    whole = a.tape.apply("floor", a / b)
    rest = a.tape.apply("multiply_add", -whole, b, a)
    return _where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), whole - 1, whole)


_COMPOSED: dict[str, Callable[..., Traced]] = {
    "atleast_1d": lambda x: x,
    "positive": lambda x: x * 1.0,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "sign": lambda x: _where(x > 0, 1.0, _where(x < 0, -1.0, x)),
    "maximum": lambda a, b: _where((a > b) | (a != a), a, b),  # NaN stays, as in NumPy.
    "minimum": lambda a, b: _where((a < b) | (a != a), a, b),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "floor_divide": _floor_divide,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "exprel": lambda x: _where(x == 0, 1.0, np.expm1(x) / x),
}
