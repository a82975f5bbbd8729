"""Real arithmetic that writes its own integer step.

A model's equations run once on `Fixed` values instead of arrays. Each value knows its range,
and takes as many fraction bits as 31 bits then leave.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np

from neurocomp.base.arrays import Array, nearest
from neurocomp.base.errors import GraphError
from neurocomp.ir.step import StepBuilder, Value

_WORKING_BITS = 30
_TABLE_BITS = 8
_FINEST = 48


def fraction_bits(magnitude: float, bits: int = _WORKING_BITS) -> int:
    """The most fraction bits with which `magnitude` stays below 2 ** `bits`."""
    return min(bits - math.frexp(magnitude)[1], _FINEST)


@dataclass
class Trace:
    """The step being written, with the registers and tables that it has asked for."""

    builder: StepBuilder
    registers: dict[str, Array] = field(default_factory=dict)
    tables: dict[str, Array] = field(default_factory=dict)

    def lift(self, x: Any, fraction: int = _FINEST) -> Fixed:
        if isinstance(x, Fixed):
            return x
        low, high = float(np.min(x)), float(np.max(x))
        fraction = min(fraction, fraction_bits(max(-low, high)))
        name = _name_in(self.registers, "k", np.ravel(nearest(x * 2.0**fraction)))
        return Fixed(self, self.builder.register(name), fraction, low, high)

    def flag(self, value: Value) -> Fixed:
        return Fixed(self, value, 0, 0, 1, is_flag=True)

    def truth(self, x: Any) -> Value:
        """An operand of `&`, `|` or `~`, as 0 or 1."""
        if not (x.is_flag if isinstance(x, Fixed) else np.isin(x, (0, 1)).all()):
            raise GraphError("& | ~ take comparisons, such as `s.w > 0`, and no other numbers")
        return self.lift(x * 1.0, 0).value


def _name_in(known: dict[str, Array], prefix: str, values: Array) -> str:
    name = next((name for name in known if np.array_equal(known[name], values)), None)
    name = name or f"{prefix}{len(known)}"
    known[name] = values
    return name


def _in_place(operation: Callable[[Fixed, Any], Fixed]) -> Callable[[Fixed, Any], Fixed]:
    """As in NumPy, `a += b` changes `a` under all its names."""

    def change(self: Fixed, other: Any) -> Fixed:
        vars(self).update(vars(operation(self, other)))
        return self

    return change


@dataclass(eq=False)
class Fixed:
    """The real number `value / 2 ** fraction`, which lies from `low` to `high`.

    `coarseness` is the coarsest rounding on its way from the state, as it shows in this value.
    `is_flag` marks what NumPy holds as a bool.
    """

    trace: Trace
    value: Value
    fraction: int
    low: float
    high: float
    coarseness: float = 0.0
    is_flag: bool = False

    __array_ufunc__ = None  # Makes NumPy's operators defer to ours.

    def __array_function__(self, function: Callable[..., Any], *_: Any) -> NoReturn:
        raise TypeError(f"np.{function.__name__} does not take a variable")

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def at(self, fraction: int) -> Value:
        lost = self.fraction - fraction
        return self.value << -lost if lost <= 0 else ((self.value >> (lost - 1)) + 1) >> 1

    def _joined(
        self, other: Any, join: Callable[[Value, Value], Value], bound: Callable[..., float]
    ) -> Fixed:
        traced = isinstance(other, Fixed)
        ends = (other.low, other.high) if traced else (np.min(other), np.max(other))
        corners = [float(bound(a, b)) for a in (self.low, self.high) for b in ends]
        fraction = fraction_bits(max(map(abs, [*corners, *ends, self.low, self.high])))
        other = self.trace.lift(other, fraction)
        value = join(self.at(fraction), other.at(fraction))
        coarseness = max(self.coarseness, other.coarseness, 2.0**-fraction)
        return Fixed(self.trace, value, fraction, min(corners), max(corners), coarseness)

    def __add__(self, other: Any) -> Fixed:
        if self.is_flag and _is_flag(other):
            raise GraphError(
                "NumPy takes the sum of two comparisons as `or`; write `a | b` for that, "
                "or `1.0 * a + b` for their count"
            )
        if _is(other, 0):
            return replace(self, is_flag=False)
        return self._joined(other, Value.__add__, lambda a, b: a + b)

    def __sub__(self, other: Any) -> Fixed:
        if _is(other, 0):
            return replace(self, is_flag=False)
        return self._joined(other, Value.__sub__, lambda a, b: a - b)

    def __rsub__(self, other: Any) -> Fixed:
        return self._joined(other, lambda a, b: b - a, lambda a, b: b - a)

    def __neg__(self) -> Fixed:
        return Fixed(self.trace, -self.value, self.fraction, -self.high, -self.low, self.coarseness)

    def __abs__(self) -> Fixed:
        return replace(self, value=self.value.at_least(-self.value), low=0, high=self.magnitude)

    def __mul__(self, other: Any) -> Fixed:
        if self.is_flag and _is_flag(other):
            return self.__and__(other)
        if _is(other, 1):
            return replace(self, is_flag=False)
        other = self.trace.lift(other)
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        exact = self.fraction + other.fraction
        fraction = min(exact, fraction_bits(max(map(abs, corners))))
        value = self.value.times(other.value, min(exact - fraction, 62), "round")
        coarseness = max(self.coarseness * other.magnitude, other.coarseness * self.magnitude)
        return Fixed(self.trace, value, fraction, min(corners), max(corners), coarseness)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Fixed:
        if isinstance(other, Fixed):
            raise GraphError("the chip cannot divide by a variable; multiply by a table() of it")
        return self.__mul__(1 / other)

    def __pow__(self, power: int) -> Fixed:
        if not isinstance(power, int) or power < 1:
            raise GraphError(f"a power of {power!r} needs a table()")
        return self * 1.0 if power == 1 else self * self ** (power - 1)

    def _compared(self, other: Any, test: Callable[[Value, Value], Value]) -> Fixed:
        return self.trace.flag(self._joined(other, test, max).value)

    def __gt__(self, other: Any) -> Fixed:
        return self._compared(other, Value.__gt__)

    def __ge__(self, other: Any) -> Fixed:
        return self._compared(other, Value.__ge__)

    def __lt__(self, other: Any) -> Fixed:
        return self._compared(other, lambda a, b: b > a)

    def __le__(self, other: Any) -> Fixed:
        return self._compared(other, lambda a, b: b >= a)

    def __eq__(self, other: object) -> NoReturn:
        raise GraphError(
            "rounding on the chip would decide `==` and `!=` of a variable; "
            "compare with < or >, as in `abs(s.w - 1) < 0.5`"
        )

    def __and__(self, other: Any) -> Fixed:
        return self.trace.flag(self.trace.truth(self).at_most(self.trace.truth(other)))

    def __or__(self, other: Any) -> Fixed:
        return self.trace.flag(self.trace.truth(self).at_least(self.trace.truth(other)))

    def __invert__(self) -> Fixed:
        return self.trace.flag(self.trace.truth(self).choose(0, 1))

    __rand__, __ror__ = __and__, __or__
    __iadd__, __isub__, __imul__ = map(_in_place, (__add__, __sub__, __mul__))
    __itruediv__, __ipow__ = map(_in_place, (__truediv__, __pow__))
    __iand__, __ior__ = map(_in_place, (__and__, __or__))

    def __bool__(self) -> bool:
        raise GraphError("a model cannot branch on a variable with `if`; use where()")


# What equations compute with: numbers in float, and `Fixed` while they are compiled.
Quantity: TypeAlias = Array | float | Fixed


def _is(value: Any, number: int) -> bool:
    return not isinstance(value, Fixed) and bool(np.all(value == number))


def _is_flag(value: Any) -> bool:
    return value.is_flag if isinstance(value, Fixed) else np.asarray(value).dtype == bool


def where(condition: Quantity, if_true: Quantity, if_false: Quantity) -> Quantity:
    """Chooses between two values for each neuron, as equations cannot use `if`."""
    traced = next((x for x in (condition, if_true, if_false) if isinstance(x, Fixed)), None)
    if traced is None:
        return np.where(cast(Array, condition), cast(Array, if_true), cast(Array, if_false))
    trace = traced.trace
    if not isinstance(condition, Fixed):
        condition = trace.lift(np.asarray(condition, bool) * 1.0, 0)
    if _is_flag(if_true) and _is_flag(if_false):
        return trace.flag(condition.value.choose(trace.truth(if_true), trace.truth(if_false)))
    a, b = trace.lift(if_true), trace.lift(if_false)
    low, high = min(a.low, b.low), max(a.high, b.high)
    fraction = fraction_bits(max(-low, high))
    chosen = [trace.lift(x, fraction).at(fraction) for x in (if_true, if_false)]
    coarseness = max(a.coarseness, b.coarseness, 2.0**-fraction)
    return Fixed(trace, condition.value.choose(*chosen), fraction, low, high, coarseness)


def maximum(a: Quantity, b: Quantity) -> Quantity:
    """The larger of two values, for each neuron."""
    if isinstance(a, Fixed):
        return a | b if a.is_flag and _is_flag(b) else a._joined(b, Value.at_least, max)
    return maximum(b, a) if isinstance(b, Fixed) else np.maximum(a, b)


def minimum(a: Quantity, b: Quantity) -> Quantity:
    """The smaller of two values, for each neuron."""
    if isinstance(a, Fixed):
        return a & b if a.is_flag and _is_flag(b) else a._joined(b, Value.at_most, min)
    return minimum(b, a) if isinstance(b, Fixed) else np.minimum(a, b)


def table(function: Callable[[Array], Array], x: Quantity) -> Quantity:
    """`function(x)`: exact in float; on the chip, up to 256 straight pieces over x's range."""
    if not isinstance(x, Fixed):
        return function(np.atleast_1d(x) * 1.0)
    trace, knot_bits = x.trace, min(x.fraction, fraction_bits(x.high - x.low, _TABLE_BITS + 1))
    first, last = math.floor(x.low * 2.0**knot_bits), math.ceil(x.high * 2.0**knot_bits)
    with np.errstate(all="ignore"):
        heights = np.asarray(function(np.arange(first, last + 1) / 2.0**knot_bits), float)
    if not np.isfinite(heights).all():
        raise GraphError(f"a table() is not finite everywhere from {x.low:g} to {x.high:g}")
    fraction = fraction_bits(float(np.abs(heights).max()), _WORKING_BITS - 1)
    name = _name_in(trace.tables, "table", nearest(heights * 2.0**fraction))
    shift = x.fraction - knot_bits
    knot = x.value >> shift
    left, right = (knot - first).look_up(name), (knot - (first - 1)).look_up(name)
    beyond = (x.value - (knot << shift)).at_least(0).at_most(1 << min(shift, 30))
    value = left + (right - left).times(beyond, shift, "round")
    # It never leaves the table's range, but the range analysis needs to be shown that.
    value = value.at_least(int(trace.tables[name].min())).at_most(int(trace.tables[name].max()))
    return Fixed(trace, value, fraction, float(heights.min()), float(heights.max()), 2.0**-fraction)


def as_spike(x: Quantity, unit: float) -> Quantity:
    """`x` as a graded spike will carry it: on the chip, a multiple of `unit`, a power of two."""
    if not isinstance(x, Fixed):
        return x
    fraction = -round(math.log2(unit))
    return Fixed(x.trace, x.at(fraction), fraction, x.low - unit, x.high + unit)
