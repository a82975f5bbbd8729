"""Interval analysis of a step: bounds on every value that hold for a run of any length."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from neurocomp.base.arrays import Array
from neurocomp.base.errors import VerificationError
from neurocomp.ir.interpreter import MOST_NOISE, MOST_TRIALS, RANDOM_BITS
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.step import LIMITS, PRODUCTS, Op, Step


class Interval(NamedTuple):
    low: int
    high: int

    @classmethod
    def of(cls, values: Array) -> Interval:
        return cls(int(values.min()), int(values.max()))

    @classmethod
    def signed(cls, bits: int) -> Interval:
        return cls(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def join(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def times(self, other: Interval) -> Interval:
        corners = [a * b for a in self for b in other]
        return Interval(min(corners), max(corners))


INT32, INT63 = Interval.signed(32), Interval.signed(63)
_NOISE = {"random": Interval(0, 2**RANDOM_BITS - 1), "noise_level": Interval(0, MOST_NOISE)}
_PLAIN_STOPS = (0, 1, 2**8, 2**15, 2**27, 2**31 - 1, 2**31)


def untouched(op: Op) -> Interval:
    """The values that a wrap, fold or saturation passes unchanged."""
    half = 1 << (op.immediate - 1)
    return Interval(-half + (op.code in ("fold", "saturate")), half - (op.code != "fold"))


def _bound(op: Op, args: list[Interval]) -> Interval:
    a, b, shift = args[0], args[-1], op.immediate
    match op.code:
        case "add":
            return Interval(a.low + b.low, a.high + b.high)
        case "sub":
            return Interval(a.low - b.high, a.high - b.low)
        case "min":
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "gt" | "ge":
            return Interval(0, 1)
        case "div":
            return Interval(0, max(a.high, 0) // max(b.low, 1))
        case "select":
            return args[1].join(b)
        case "shl":
            return Interval(a.low << shift, a.high << shift)
        case "shr":
            return Interval(a.low >> shift, a.high >> shift)
        case "mul_trunc":
            return Interval(*(-(-x >> shift) if x < 0 else x >> shift for x in a.times(b)))
        case "mul_round":
            return Interval(*((x + (1 << shift >> 1)) >> shift for x in a.times(b)))
        case "mul_double":
            return Interval(
                *(int(float(x) / 2.0**shift) for x in _as_doubles(a).times(_as_doubles(b)))
            )
        case "binomial":
            return Interval(0, min(max(a.high, 0), MOST_TRIALS))
        case "saturate" | "clamp":
            kept = untouched(op)
            return Interval(*(min(max(x, kept.low), kept.high) for x in a))
        case "wrap":
            return a if a.within(untouched(op)) else untouched(op)
        case "fold":
            kept, turn = untouched(op), 1 << shift
            folded = Interval(min(kept.low, a.low + turn), max(kept.high, a.high - turn))
            return a if a.within(kept) else folded
    raise op.unknown_to("the range analysis")


def _as_doubles(values: Interval) -> Interval:
    return Interval(int(float(values.low)), int(float(values.high)))


def one_step_ranges(step: Step, operands: Mapping[str, Sequence[Interval]]) -> list[Interval]:
    """A bound on each value, given one on each state, register, port and table."""
    bounds: list[Interval] = []
    for op in step.ops:
        args = [bounds[arg] for arg in op.args]
        if op.code == "const":
            bounds.append(Interval(op.immediate, op.immediate))
        elif op.code in _NOISE:
            bounds.append(_NOISE[op.code])
        elif op.code in operands:
            bounds.append(operands[op.code][op.immediate])
        else:
            bounds.append(_bound(op, args))
        widest = args[0].times(args[1]) if op.code in PRODUCTS else bounds[-1]
        if not widest.within(INT63):
            raise VerificationError("a value in a neuron's step can exceed 63 bits")
    return bounds


def value_ranges(neurons: Neurons, ports: Sequence[Interval]) -> list[Interval]:
    """A bound on each value of the step, given one on each port's sum."""
    step = neurons.step
    operands: dict[str, Sequence[Interval]] = {
        "port": [port if port.within(INT32) else INT32 for port in ports],
        "register": [Interval.of(neurons.registers[name]) for name in step.registers],
        "lookup": [Interval.of(neurons.tables[name]) for name in step.tables],
    }
    states = [Interval.of(neurons.initial[name]) for name in step.states]
    stops = _stops(step)
    while True:
        bounds = one_step_ranges(step, {**operands, "state": states})
        reached = [old.join(bounds[at]) for old, at in zip(states, step.updates, strict=True)]
        sent = Interval(0, 0) if step.spike is None else bounds[step.spike]
        if not all(state.within(INT32) for state in [*reached, sent]):
            raise VerificationError("a neuron's state or spike can exceed 32 bits")
        if not step.graded and not sent.within(Interval(0, 1)):
            raise VerificationError("a spike that is not graded must be 0 or 1")
        if reached == states:
            return bounds
        states = [_widen(old, new, stops) for old, new in zip(states, reached, strict=True)]


def _stops(step: Step) -> set[int]:
    """A growing bound jumps to the next of these, so that the search ends in a few rounds.

    They are the step's own limits, and some shares of those at which products still fit 32 bits.
    """
    halves = {1 << (op.immediate - 1) for op in step.ops if op.code in LIMITS}
    shares = (
        stop for half in halves for stop in (half >> 5, half >> 4, 5 * half >> 6, half - 1, half)
    )
    return {*_PLAIN_STOPS, *shares}


def _widen(old: Interval, new: Interval, stops: set[int]) -> Interval:
    low = old.low if new.low == old.low else -min(w for w in stops if -w <= new.low)
    high = old.high if new.high == old.high else min(w for w in stops if w >= new.high)
    return Interval(low, high)


def can_overflow(neurons: Neurons, ports: Sequence[Interval]) -> bool:
    bounds = value_ranges(neurons, ports)
    return not all(port.within(INT32) for port in ports) or any(
        op.code in ("wrap", "fold") and not bounds[op.args[0]].within(untouched(op))
        for op in neurons.step.ops
    )
