"""A neuron's integer step in torch. Float64 holds every value exactly; float32 would not."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neurocomp.ir.ranges import Interval, untouched
from neurocomp.ir.step import SATURATING, Op
from neurocomp.training.layers import while_running
from neurocomp.training.step_kernels import Recipe
from neurocomp.training.surrogates import straight_through


@dataclass
class TorchStep:
    """`ranges` is None in float mode, where nothing is rounded, wrapped or clipped.

    `left_range` becomes true once a value has, in a sample that is `running`.
    """

    recipe: Recipe
    registers: Sequence[Tensor]
    tables: Sequence[Tensor]
    per_width: Tensor
    ranges: Sequence[Interval] | None

    def __post_init__(self) -> None:
        self.left_range, ops = self.per_width.new_zeros((), dtype=torch.bool), self.recipe.step.ops
        self._numbers = {
            op.immediate: self.per_width.new_full((), op.immediate, dtype=torch.float64)
            for op in ops
            if op.code == "const"
        }

    def __call__(
        self,
        states: Sequence[Tensor],
        ports: Sequence[Tensor],
        noise: Mapping[str, Sequence[Tensor]] = {},
        running: Tensor | None = None,
    ) -> tuple[list[Tensor], Tensor | None]:
        self._running = running
        step, values = self.recipe.step, list[Any]()
        ports = [
            self._whole(port, torch.round) for port in ports
        ]  # A convolution may be a hair off.
        operands: Any = {
            "state": states,
            "port": ports,
            "register": self.registers,
            "const": self._numbers,
            **noise,
        }
        for at, op in enumerate(step.ops):
            given = (values[arg] for arg in op.args)
            values.append(
                self._apply(at, op, *given) if op.args else operands[op.code][op.immediate]
            )
        spikes = None if step.spike is None else values[step.spike]
        return [values[at] for at in step.updates], spikes

    def _apply(self, at: int, op: Op, a: Tensor, b: Any = None, c: Any = None) -> Tensor:
        slopes = self.recipe.slopes
        match op.code:
            case "add":
                return torch.add(a, b)
            case "sub":
                return torch.sub(a, b)
            case "min":
                return torch.mul(a, b) if at in slopes.logic else torch.where(a <= b, a, b)
            case "max":
                return torch.sub(a + b, a * b) if at in slopes.logic else torch.where(a >= b, a, b)
            case "shl":
                return a * 2.0**op.immediate
            case "shr":
                return self._whole(a * 2.0**-op.immediate, torch.floor)
            case "gt" | "ge":
                truth = (torch.gt if op.code == "gt" else torch.ge)(a, b).to(a.dtype)
                if at not in slopes.soft:
                    return truth
                excess = (a - b) * self.per_width[slopes.soft.index(at)]
                return straight_through(
                    excess * self.recipe.surrogate.slope(excess.detach()), truth
                )
            case "select":
                if at in slopes.gates:
                    return torch.addcmul(c, straight_through(a, (a != 0).to(a.dtype)), b - c)
                return torch.where(a != 0, b, c)
            case "div":
                ratio = a.clamp(min=0) / b.clamp(min=1)
                return straight_through(ratio, ratio.detach().floor())
            case "mul_trunc" | "mul_round" | "mul_double":
                return self._product(op, a, b)
            case "lookup":
                table, below = self.tables[op.immediate], a.detach().floor()
                left, right = (table[(below + n).clamp(0, len(table) - 1).long()] for n in (0, 1))
                return torch.addcmul(left, a - below, right - left)
            case "wrap" | "fold" | "saturate" | "clamp":
                return self._limited(op, a)
        raise op.unknown_to("training")

    def _whole(self, value: Tensor, rounded: Callable[[Tensor], Tensor]) -> Tensor:
        return value if self.ranges is None else straight_through(value, rounded(value.detach()))

    def _product(self, op: Op, a: Tensor, b: Tensor) -> Tensor:
        product, shift = a * (b * 2.0**-op.immediate), op.immediate
        largest = math.prod(self.ranges[arg].magnitude for arg in op.args) if self.ranges else 0
        if largest < 2**52 or op.code == "mul_double":
            return self._whole(
                product, (lambda x: torch.floor(x + 0.5)) if op.code == "mul_round" else torch.trunc
            )
        whole = a.detach().long() * b.detach().long()
        whole = (
            (whole + (1 << shift >> 1)) >> shift
            if op.code == "mul_round"
            else whole.sign() * (whole.abs() >> shift)
        )
        return straight_through(product, whole.double())

    def _limited(self, op: Op, value: Tensor) -> Tensor:
        if self.ranges is None or self.ranges[op.args[0]].within(untouched(op)):
            return value
        (low, high), x = untouched(op), value.detach()
        if self.recipe.slopes.leaves_range(op):
            lowest, highest = torch.aminmax(while_running(x, self._running))
            self.left_range = self.left_range | (lowest < low) | (highest > high)
        if op.code in SATURATING:
            return straight_through(value, x.clamp(low, high))
        turns = torch.floor((x - low) / 2.0**op.immediate)
        turns = turns if op.code == "wrap" else turns.clamp(-1, 1)
        return straight_through(value, x - 2.0**op.immediate * turns)
