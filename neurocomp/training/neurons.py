"""A neuron's integer step in torch. Float64 holds every value exactly; float32 would not."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neurocomp.ir.ranges import Interval, untouched
from neurocomp.ir.step import SATURATING, Op, Step
from neurocomp.training.surrogates import Surrogate, straight_through


@dataclass
class TorchStep:
    """`ranges` is None in float mode, where nothing is rounded, wrapped or clipped.

    `left_range` becomes true once a value has wrapped, or a read-out has saturated.
    """

    step: Step
    registers: Mapping[str, Tensor]
    ranges: Sequence[Interval] | None
    threshold_units: Tensor
    surrogate: Surrogate
    tables: Mapping[str, Tensor]
    left_range: Tensor | bool = False

    def __call__(
        self, states: Sequence[Tensor], ports: Sequence[Tensor]
    ) -> tuple[list[Tensor], Tensor | None]:
        step, values = self.step, list[Any]()
        operands = {
            "state": states,
            "port": ports,
            "register": [self.registers[name] for name in step.registers],
        }
        for op in step.ops:
            if op.code in operands:
                values.append(operands[op.code][op.immediate])
            elif op.code == "const":
                values.append(self.threshold_units.new_full((), op.immediate))
            else:
                values.append(self._apply(op, *(values[arg] for arg in op.args)))
        return [values[at] for at in step.updates], None if step.spike is None else values[
            step.spike
        ]

    def _apply(self, op: Op, a: Tensor, b: Any = None, c: Any = None) -> Tensor:
        by_register = len(op.args) > 1 and self.step.ops[op.args[1]].code == "register"
        match op.code:
            case "add":
                return torch.add(a, b)
            case "sub":
                return torch.sub(a, b)
            case "min":
                return torch.minimum(a, b)
            case "max":
                return torch.maximum(a, b)
            case "shl":
                return a * 2.0**op.immediate
            case "shr":
                return self._whole(a * 2.0**-op.immediate, torch.floor)
            case "gt" if by_register:
                return self.surrogate.spike(a - b, self.threshold_units)
            case "gt":
                return torch.gt(a, b).to(a.dtype)
            case "ge":
                return torch.ge(a, b).to(a.dtype)
            case "select":
                # What a spike adds to adaptation is learnt through; the reset itself is not.
                if by_register and self.step.ops[op.args[0]].code == "state":
                    return torch.addcmul(c, straight_through(a, (a != 0).to(a.dtype)), b - c)
                return torch.where(a != 0, b, c)
            case "div":
                ratio = a.clamp(min=0) / b.clamp(min=1)
                return straight_through(ratio, ratio.detach().floor())
            case "mul_trunc" | "mul_double":
                return self._whole(a * (b * 2.0**-op.immediate), torch.trunc)
            case "mul_round":
                return self._whole(a * (b * 2.0**-op.immediate), lambda x: torch.floor(x + 0.5))
            case "lookup":
                table = self.tables[self.step.tables[op.immediate]]
                return table[a.detach().clamp(0, len(table) - 1).long()]
            case "wrap" | "fold" | "saturate" | "clamp":
                return self._limited(op, a)
        raise op.unknown_to("training")

    def _whole(self, value: Tensor, rounded: Callable[[Tensor], Tensor]) -> Tensor:
        return value if self.ranges is None else straight_through(value, rounded(value.detach()))

    def _limited(self, op: Op, value: Tensor) -> Tensor:
        if self.ranges is None or self.ranges[op.args[0]].within(untouched(op)):
            return value
        (low, high), x = untouched(op), value.detach()
        if op.code not in SATURATING or self.step.spike is None:
            lowest, highest = torch.aminmax(x)
            self.left_range = self.left_range | (lowest < low) | (highest > high)
        if op.code in SATURATING:
            return straight_through(value, x.clamp(low, high))
        turns = torch.floor((x - low) / 2.0**op.immediate)
        turns = turns if op.code == "wrap" else turns.clamp(-1, 1)
        return straight_through(value, x - 2.0**op.immediate * turns)
