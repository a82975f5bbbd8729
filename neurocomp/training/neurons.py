"""A neuron's integer step in torch. Float64 holds every value exactly; float32 would not."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neurocomp.ir.ranges import Interval, untouched
from neurocomp.ir.step import Op, Step
from neurocomp.models.compartment import DECAY_UNITY, INPUT_UNIT
from neurocomp.models.lif import Lif
from neurocomp.training.surrogates import Surrogate, straight_through

_PLAIN: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "min": torch.minimum,
    "max": torch.maximum,
}


@dataclass
class SmoothLif:
    """What `Lif.lower` computes, before rounding and as a function of the trained `values`.

    On the chip it only lends its gradient; in float mode it gives the numbers too.
    """

    model: Lif
    values: Mapping[str, Tensor]
    scale: Tensor

    def __getitem__(self, name: str) -> Tensor:
        if name in self.values:
            return self.values[name]
        own = getattr(self.model if name in ("origin", "unit", "pause") else self.model.p, name)
        return self.scale.new_tensor(own)

    def _kept(self, tau: str) -> Tensor:
        return (self[tau] > 0) * torch.exp(-self.model.dt / self[tau].clamp(min=1e-9))

    @property
    def _coupling(self) -> Tensor:
        return self.model.dt / self["tau_mem"] * self.scale / self["unit"]

    def gain(self, port: str, current: bool) -> Tensor:
        """Accumulator units per unit of weight."""
        filtered = (self["tau_syn"] > 0) & (port == "input")
        if current:
            return self._coupling * (1 - filtered * self._kept("tau_syn"))
        return torch.where(filtered, self._coupling, self.scale / self["unit"])

    def register(self, name: str) -> Tensor:
        model, units, coupling = self.model, self.scale * INPUT_UNIT, self._coupling * INPUT_UNIT
        match name:
            case "keep_v":
                return DECAY_UNITY * (1 - model.leaks * model.dt / self["tau_mem"])
            case "keep_u" | "keep_a":
                return DECAY_UNITY * self._kept("tau_syn" if name == "keep_u" else "tau_adapt")
            case "bias":
                return coupling * (
                    (self["v_rest"] - self["origin"]) * model.leaks + self["bias"] + self["i_bias"]
                )
            case "a_step":
                return -coupling * self["adapt_step"]
            case "threshold" | "drop":
                return units * (1 - 1e-12 * (name == "threshold" and not model.p.strict))
            case "floor" | "v":
                return (
                    (self["v_min" if name == "floor" else "v_init"] - self["origin"])
                    / self["unit"]
                    * units
                )
            case "u":
                return -self["i_bias"] * coupling * (self["tau_syn"] > 0)
        return self[name] if name in ("pause", "max_spikes") else units * 0


@dataclass
class TorchStep:
    """`ranges` is None in float mode, where nothing is rounded, wrapped or clipped."""

    step: Step
    registers: Mapping[str, Tensor]
    ranges: Sequence[Interval] | None
    threshold_units: Tensor
    surrogate: Surrogate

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
            case "add" | "sub" | "min" | "max":
                return _PLAIN[op.code](a, b)
            case "shl":
                return a * 2.0**op.immediate
            case "gt":
                return (
                    self.surrogate.spike(a - b, self.threshold_units)
                    if by_register
                    else (a > b).to(a.dtype)
                )
            case "select":
                # What a spike adds to adaptation is learnt through; the reset itself is not.
                gates = by_register and self.step.ops[op.args[0]].code == "state"
                return c + a * (b - c) if gates else torch.where(a != 0, b, c)
            case "div":
                ratio = a.clamp(min=0) / b
                return straight_through(ratio, ratio.detach().floor())
            case "mul_trunc":
                product = a * (b * 2.0**-op.immediate)
                return (
                    product
                    if self.ranges is None
                    else straight_through(product, product.detach().trunc())
                )
        if self.ranges is None or self.ranges[op.args[0]].within(untouched(op)):
            return a
        (low, high), x = untouched(op), a.detach()
        if op.code == "saturate":
            return straight_through(a, x.clamp(low, high))
        turns = torch.floor((x - low) / 2.0**op.immediate)
        return straight_through(
            a, x - 2.0**op.immediate * (turns if op.code == "wrap" else turns.clamp(-1, 1))
        )
