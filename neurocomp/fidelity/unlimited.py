"""A copy of the chip with wider states, which shows what the end of a range has cost."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from neurocomp.base.errors import VerificationError
from neurocomp.fidelity.behaviour import unmapped
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.ranges import INT32, value_ranges
from neurocomp.ir.step import LIMITS, SATURATING
from neurocomp.mapping.layout import Mapping


class Unlimited(NamedTuple):
    """The circuit with 32-bit states in the `widened` populations: those whose step allows it."""

    mapping: Mapping
    widened: set[int]

    @classmethod
    def of(cls, mapping: Mapping) -> Unlimited:
        circuit = mapping.circuit
        groups, widened = list(circuit.populations), set()
        for at, neurons in circuit.on_chip.items():
            if neurons.is_scaled and not neurons.tables:
                with suppress(VerificationError):
                    groups[at] = replace(groups[at], neurons=_without_limits(neurons))
                    widened.add(at)
        return cls(unmapped(replace(circuit, populations=tuple(groups)), mapping.chip), widened)


def _without_limits(neurons: Neurons) -> Neurons:
    limits = LIMITS if neurons.in_order else SATURATING  # There a wrap belongs to the same width.
    ops = (op._replace(immediate=32) if op.code in limits else op for op in neurons.step.ops)
    widened = replace(neurons, step=replace(neurons.step, ops=tuple(ops)), in_order=())
    value_ranges(widened, [INT32] * len(widened.step.ports))
    return widened
