"""The integer step of a neuron: a small expression language, and its stored form.

Values are exact integers. Width, rounding and overflow are operations of their own, so every
reader of a `Step` (kernel, Lava model, range analysis, training) gets the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError, VerificationError, printable
from neurocomp.ir.interpreter import FULL_NOISE, RANDOM_BITS

# code: (number of arguments, lowest and highest immediate)
OPERATIONS: dict[str, tuple[int, int, int]] = {
    "const": (0, -(2**31), 2**31 - 1),
    "state": (0, 0, 63),
    "register": (0, 0, 1023),
    "port": (0, 0, 15),
    "random": (0, 0, 255),  # 23 bits, new for each seed, sample, neuron, step and immediate
    "noise_level": (0, 0, 0),  # 4096, unless the host has scaled the population's noise
    "binomial": (2, 0, 255),  # hits in a trials (at most 256) of chance b / 256; draws as `random`
    "add": (2, 0, 0),
    "sub": (2, 0, 0),
    "min": (2, 0, 0),
    "max": (2, 0, 0),
    "gt": (2, 0, 0),
    "ge": (2, 0, 0),
    "div": (2, 0, 0),  # max(a, 0) // max(b, 1)
    "select": (3, 0, 0),
    "shl": (1, 0, 31),
    "shr": (1, 0, 62),  # rounds down
    "mul_trunc": (2, 0, 62),  # a * b / 2 ** immediate, towards zero
    "mul_round": (2, 0, 62),  # the same, to the nearest, halves up
    "mul_double": (2, 0, 62),  # as mul_trunc, but factors and product are rounded to 53 bits
    "wrap": (1, 2, 32),  # two's complement; counted as an overflow
    "fold": (1, 2, 31),  # Lava's current: one correction into (-half, half]; an overflow
    "saturate": (1, 2, 32),  # to ±(half - 1); counted as a saturation
    "clamp": (1, 2, 32),  # to two's complement's ends; counted as a saturation
    "lookup": (1, 0, 255),  # the index is clamped to the table
}
SATURATING = ("saturate", "clamp")
LIMITS, PRODUCTS = ("wrap", "fold", *SATURATING), ("mul_trunc", "mul_round")
MAX_OPERATIONS = 4096
NOISE_REACH = 127
NOISE_DEVIATION = math.sqrt(NOISE_REACH * (NOISE_REACH + 1) / 3)

Operand: TypeAlias = "Value | int"


def as_noise(draw: Array, level: int) -> Array:
    """What `StepBuilder.noise` makes of a draw, scaled to a standard deviation of 1."""
    uniform = np.floor(draw * ((2 * NOISE_REACH + 1) / 2**RANDOM_BITS)) - NOISE_REACH
    return cast(Array, uniform * (level / FULL_NOISE / NOISE_DEVIATION))


class Op(NamedTuple):
    code: str
    args: tuple[int, ...]
    immediate: int

    def unknown_to(self, reader: str) -> NotImplementedError:
        """What a reader raises on an operation that it has not been taught."""
        return NotImplementedError(f"{reader} does not know the operation {self.code!r}")


@dataclass(frozen=True)
class Step:
    """Operations in order, each naming earlier ones by position.

    `updates` holds the next value of each state. `spike` is 0 or 1, or with `graded` a payload
    that is sent when it is not 0; a read-out has none.
    """

    states: tuple[str, ...]
    registers: tuple[str, ...]
    ports: tuple[str, ...]
    tables: tuple[str, ...]
    ops: tuple[Op, ...]
    updates: tuple[int, ...]
    spike: int | None
    graded: bool

    def __post_init__(self) -> None:
        named = {"state": self.states, "register": self.registers, "port": self.ports}
        named["lookup"] = self.tables
        for position, (code, args, immediate) in enumerate(self.ops):
            arity, low, high = OPERATIONS.get(code, (-1, 0, 0))
            if code in named:
                high = min(high, len(named[code]) - 1)
            if len(args) != arity or not low <= immediate <= high:
                raise VerificationError(f"operation {position} of a neuron's step is malformed")
            if not all(0 <= arg < position for arg in args):
                raise VerificationError(f"operation {position} uses a value before it exists")
        results = (*self.updates, *(() if self.spike is None else (self.spike,)))
        if not (
            0 < len(self.updates) == len(self.states) <= 64
            and 0 < len(self.ports) <= 16
            and all(0 <= result < len(self.ops) <= MAX_OPERATIONS for result in results)
            and all(len(set(names)) == len(names) for names in named.values())
        ):
            raise VerificationError("a neuron's step is too long, or its results are malformed")

    @cached_property
    def streams(self) -> int:
        """How many random numbers a neuron draws in a step."""
        drawn = (op.immediate for op in self.ops if op.code in ("random", "binomial"))
        return 1 + max(drawn, default=-1)

    @property
    def has_noise_level(self) -> bool:
        """Whether the host can scale its noise."""
        return any(op.code == "noise_level" for op in self.ops)

    @property
    def arithmetic_ops(self) -> int:
        return sum(bool(op.args) for op in self.ops)

    def __str__(self) -> str:
        named = {"state": self.states, "register": self.registers, "port": self.ports}
        lines = []
        for position, (code, args, immediate) in enumerate(self.ops):
            parts = [f"%{arg}" for arg in args]
            if OPERATIONS[code][2]:
                parts.append(named[code][immediate] if code in named else str(immediate))
            lines.append(f"%{position} = {code} {', '.join(parts)}")
        lines += [f"{name} <- %{at}" for name, at in zip(self.states, self.updates, strict=True)]
        return "\n".join(
            map(printable, lines + ([] if self.spike is None else [f"spike <- %{self.spike}"]))
        )


@dataclass(frozen=True, eq=False)
class Value:
    """A value of a step under construction. `>` and `>=` give 0 or 1.

    It has `+`, `-`, `//` (of what is not negative), and `<<` and `>>` by a constant.
    """

    builder: StepBuilder
    position: int

    def _apply(self, code: str, *others: Operand, immediate: int = 0) -> Value:
        return self.builder.emit(code, self, *others, immediate=immediate)

    def __bool__(self) -> bool:
        raise InputError("a value of a step is not known yet; in place of `if`, use its choose()")

    def __eq__(self, other: object) -> bool:
        raise InputError("a step has no ==; use (a - b).choose(0, 1)")

    def __add__(self, other: Operand) -> Value:
        return self._apply("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._apply("sub", other)

    def __neg__(self) -> Value:
        return self.builder.emit("sub", 0, self)

    def __lshift__(self, bits: int) -> Value:
        return self._apply("shl", immediate=bits) if _moves(bits) else self

    def __rshift__(self, bits: int) -> Value:
        return self._apply("shr", immediate=bits) if _moves(bits) else self

    def __floordiv__(self, other: Operand) -> Value:
        return self._apply("div", other)

    def __gt__(self, other: Operand) -> Value:
        return self._apply("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._apply("ge", other)

    def times(
        self, factor: Operand, shift: int = 0, rounding: Literal["trunc", "round"] = "trunc"
    ) -> Value:
        """This times `factor` over 2 ** `shift`, towards zero or to the nearest."""
        return self._apply(f"mul_{rounding}", factor, immediate=shift)

    def at_most(self, other: Operand) -> Value:
        """The smaller of the two."""
        return self._apply("min", other)

    def at_least(self, other: Operand) -> Value:
        """The larger of the two."""
        return self._apply("max", other)

    def choose(self, if_set: Operand, if_zero: Operand) -> Value:
        """`if_set` where this is not 0, else `if_zero`."""
        return self._apply("select", if_set, if_zero)

    def wrap(self, bits: int) -> Value:
        """Two's complement in `bits`. A change counts as an overflow."""
        return self._apply("wrap", immediate=bits)

    def fold(self, bits: int) -> Value:
        """One turn of 2 ** `bits` into (-half, half]. A change counts as an overflow."""
        return self._apply("fold", immediate=bits)

    def saturate(self, bits: int) -> Value:
        """Held within ±(2 ** (`bits` - 1) - 1). A change counts as a saturation."""
        return self._apply("saturate", immediate=bits)

    def clamp(self, bits: int) -> Value:
        """As `saturate`, but down to -(2 ** (`bits` - 1))."""
        return self._apply("clamp", immediate=bits)

    def look_up(self, table: str) -> Value:
        """The table's entry at this index, or at its nearer end."""
        return self._apply("lookup", immediate=self.builder.slot("lookup", table))


def _moves(bits: object) -> bool:
    """What is no whole number goes on to `emit`, which refuses it."""
    return not isinstance(bits, Integral) or bits != 0


class StepBuilder:
    """Records operations as Python evaluates them; a repeated one is stored once."""

    def __init__(self, accumulator_bits: int) -> None:
        self.accumulator_bits = accumulator_bits
        self._ops: dict[Op, int] = {}
        self._names: dict[str, list[str]] = {"state": [], "register": [], "port": [], "lookup": []}

    def emit(self, code: str, *args: Operand, immediate: int = 0) -> Value:
        """Any operation of `OPERATIONS`."""
        if not isinstance(immediate, Integral):
            raise InputError(f"{code} takes a constant number of bits; for a register, use times()")
        values = [arg if isinstance(arg, Value) else self.constant(arg) for arg in args]
        op = Op(code, tuple(value.position for value in values), immediate)
        return Value(self, self._ops.setdefault(op, len(self._ops)))

    def slot(self, kind: str, name: str) -> int:
        if name not in self._names[kind]:
            self._names[kind].append(name)
        return self._names[kind].index(name)

    def constant(self, number: int) -> Value:
        """A whole number. Operations also take plain ones."""
        if not isinstance(number, Real):
            raise InputError("a constant is one number; values for each neuron are a register()")
        if number != int(number):
            raise InputError(
                f"a step holds only integers, not {number}; for a share, use times(n, shift)"
            )
        return self.emit("const", immediate=int(number))

    def state(self, name: str) -> Value:
        """A variable, as the step before left it."""
        return self.emit("state", immediate=self.slot("state", name))

    def register(self, name: str) -> Value:
        """A constant, which may differ from neuron to neuron."""
        return self.emit("register", immediate=self.slot("register", name))

    def port(self, name: str) -> Value:
        """This step's summed input, as the chip's accumulator holds it."""
        return self.emit("port", immediate=self.slot("port", name)).wrap(self.accumulator_bits)

    def random(self, stream: int = 0) -> Value:
        """A number from 0 to 2 ** 23 - 1, drawn anew in each step. Streams are independent."""
        return self.emit("random", immediate=stream)

    def noise(self, stream: int = 0, offset: Operand = 0) -> Value:
        """Loihi's noise: -127 to 127, each as likely, plus `offset`; with 12 fraction bits.

        `session.scale_noise` multiplies it.
        """
        uniform = self.random(stream).times(2 * NOISE_REACH + 1, RANDOM_BITS) - NOISE_REACH
        return (uniform + offset if isinstance(offset, Value) or offset else uniform).times(
            self.emit("noise_level")
        )

    def overflow_if(self, condition: Value) -> None:
        """Counts an overflow where this is 1."""
        (condition << 1).wrap(2)

    def finish(
        self, updates: Mapping[str, Value], spike: Value | None, graded: bool = False
    ) -> Step:
        """The step that gives each state its update, and sends `spike`."""
        if missing := [name for name in self._names["state"] if name not in updates]:
            raise InputError(f"the state {missing[0]!r} is read, but has no update")
        updates = {
            name: self.constant(v) if isinstance(v, int) else v for name, v in updates.items()
        }
        for name in updates:
            self.slot("state", name)
        return Step(
            states=tuple(self._names["state"]),
            registers=tuple(self._names["register"]),
            ports=tuple(self._names["port"]),
            tables=tuple(self._names["lookup"]),
            ops=tuple(self._ops),
            updates=tuple(updates[name].position for name in self._names["state"]),
            spike=None if spike is None else spike.position,
            graded=graded,
        )
