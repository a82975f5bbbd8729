"""Where a step's decisions pass a gradient on. Its arithmetic does so as if it were not rounded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.interpreter import noise_operands
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.step import SATURATING, Op, Step

COMPARISONS = ("gt", "ge")


class Slopes(NamedTuple):
    """Each names operations by their place in the step.

    `soft` comparisons get the surrogate's slope. `logic` are the min and max that mean "and" and
    "or". The condition of a select among `gates` passes a gradient: what a spike adds to
    adaptation is learnt through, while the reset itself is not.
    """

    soft: tuple[int, ...] = ()
    logic: frozenset[int] = frozenset()
    gates: frozenset[int] = frozenset()
    may_saturate: bool = False

    def leaves_range(self, limit: Op) -> bool:
        """Whether it is an overflow for this limit to act. A LIF may rest on its floor."""
        return not (self.may_saturate and limit.code in SATURATING)


def slopes_of(neurons: Neurons, threshold: Array | None) -> tuple[Slopes, list[Array]]:
    """With the width of each soft comparison. `threshold` is a LIF's, in the units of its `v`."""
    step, ops = neurons.step, list(enumerate(neurons.step.ops))

    def by_register(op: Op) -> bool:
        return step.ops[op.args[1]].code == "register"

    if threshold is not None:
        widths = {at: threshold for at, op in ops if op.code == "gt" and by_register(op)}
    else:
        widths = _firing_comparison(neurons)
    selects = (at for at, op in ops if op.code == "select" and by_register(op))
    gates = frozenset(at for at in selects if step.ops[step.ops[at].args[0]].code == "state")
    may_saturate = threshold is not None and step.spike is not None
    return Slopes(tuple(widths), _logic(step), gates, may_saturate), list(widths.values())


def _logic(step: Step) -> frozenset[int]:
    truths: set[int] = set()
    for at, op in enumerate(step.ops):
        joins = op.code in ("min", "max") and truths >= {*op.args}
        negates = (
            op.code == "sub" and step.ops[op.args[0]] == ("const", (), 1) and op.args[1] in truths
        )
        if op.code in COMPARISONS or joins or negates:
            truths.add(at)
    return frozenset(at for at in truths if step.ops[at].code in ("min", "max"))


def _driven(step: Step) -> set[int]:
    """The values that follow the input smoothly, unlike a flag or a countdown."""
    found: set[int] = set()
    for _ in range(len(step.states) + 1):
        for at, op in enumerate(step.ops):
            given = (
                [step.updates[op.immediate]]
                if op.code == "state"
                else op.args[op.code == "select" :]
            )
            if op.code == "port" or (op.code not in COMPARISONS and found & {*given}):
                found.add(at)
    return found


def _firing_comparison(neurons: Neurons) -> dict[int, Array]:
    """Of those that make the spike, the one whose sides lie furthest apart at rest.

    That is its threshold, and the distance is its width. A graded spike needs none, as its
    value has a gradient.
    """
    step, found = neurons.step, dict[int, Array]()
    if step.spike is None or step.graded:
        return found
    noise = noise_operands((0, 0), 0, np.zeros(1), step.streams, 0)
    values = neurons.values(
        [neurons.initial[name] for name in step.states], [0] * len(step.ports), noise
    )
    waiting, driven = [step.spike], _driven(step)
    while waiting:
        op = step.ops[at := waiting.pop()]
        if op.code in COMPARISONS and driven & {*op.args}:
            found[at] = np.atleast_1d(np.abs(values[op.args[0]] - values[op.args[1]])).clip(1)
        elif op.code not in COMPARISONS:
            waiting += op.args[op.code == "select" :]
    furthest = sorted(found, key=lambda at: found[at].mean())[-1:]
    return {at: found[at].clip(found[at].mean() / 4) for at in furthest}
