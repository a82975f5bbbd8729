"""Drops from a step what the ranges of its values show to do nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from neurocomp.ir.neurons import Neurons
from neurocomp.ir.ranges import Interval, untouched, value_ranges
from neurocomp.ir.step import LIMITS, PRODUCTS, Op, Step


class Simplified(NamedTuple):
    """A step with the same results and counts as the original, and a bound on each value."""

    step: Step
    ranges: Sequence[Interval]


def simplify(neurons: Neurons, ports: Sequence[Interval]) -> Simplified:
    """Holds for these registers, and while each port's sum stays within its interval."""
    return simplified(neurons.step, value_ranges(neurons, ports))


def simplified(step: Step, ranges: Sequence[Interval]) -> Simplified:
    """Holds while each value stays within its range."""
    ops, bounds, places = list[Op](), list[Interval](), list[int]()
    for op, bound in zip(step.ops, ranges, strict=True):
        given = [ranges[arg] for arg in op.args]
        if _changes_nothing(op, given):
            places.append(places[op.args[0]])
            continue
        places.append(len(ops))
        bounds.append(bound)
        if bound == (0, 0) and op.code not in LIMITS:  # A limit that acts must still be counted.
            ops.append(Op("const", (), 0))
        else:
            ops.append(op._replace(args=tuple(places[arg] for arg in op.args)))
    updates = tuple(places[at] for at in step.updates)
    spike = None if step.spike is None else places[step.spike]
    return Simplified(replace(step, ops=tuple(ops), updates=updates, spike=spike), bounds)


def _changes_nothing(op: Op, given: Sequence[Interval]) -> bool:
    if op.code in LIMITS:
        return given[0].within(untouched(op))
    if op.code in ("min", "max"):
        below = given[0].high <= given[1].low
        return below if op.code == "min" else given[0].low >= given[1].high
    return op.code in PRODUCTS and given[1] == (1 << op.immediate,) * 2
