"""A ReLU unit that sends only its changes, as graded spikes, and sums those that it gets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import as_spike, maximum, where

_PAYLOAD_BITS = 16


class SigmaDelta(Equations):
    """Currents are not summed over time, so a layer fed by them is the encoder."""

    name = "sigma_delta"
    parameters: ClassVar[Parameters] = {
        "v_th": Parameter(0.05, low=0),
        "bias": Parameter(0.0),
        "v_max": Parameter(30.0, positive=True),
        "activation": Option(("relu", "identity")),
    }

    def __init__(self, given: Mapping[str, Any], shape: tuple[int, ...], dt: float) -> None:
        super().__init__(given, shape, dt)
        self.spike_unit = 2.0 ** (math.frexp(self.p.v_max.max())[1] + 1 - _PAYLOAD_BITS)

    @property
    def graded(self) -> bool:
        return True

    @property
    def spike_peak(self) -> int:
        return 1 << _PAYLOAD_BITS

    def integer_problems(self) -> Iterator[str]:
        if (fine := self.p.v_th[(self.p.v_th > 0) & (self.p.v_th < self.spike_unit)]).size:
            yield (
                f"v_th is {fine.min():g}, but a spike carries multiples of {self.spike_unit:.2g}; "
                f"lower v_max ({self.p.v_max.max():g}) to the size of the signal"
            )

    def state(self, p: Any) -> dict[str, State]:
        return {name: State(0, p.v_max) for name in ("v", "sigma", "sent")}

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        sigma = s.sigma + x.input
        v = sigma + x.current + p.bias
        if p.activation == "relu":
            v = maximum(v, 0)
        spike = as_spike(where(abs(v - s.sent) >= p.v_th, v - s.sent, 0), self.spike_unit)
        return {"v": v, "sigma": sigma, "sent": s.sent + spike}, spike
