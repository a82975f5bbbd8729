"""Izhikevich's resonate-and-fire neuron, in the user's units."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters, Variables
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import where

_ROOM = 64  # In thresholds.
_TIE = 2.0**-13  # In thresholds. After a whole period, `imag` is 0 but for rounding.
_BELOW = 1 - 2.0**-16  # A reset leaves `imag` at this share of the threshold.


class Resonator(Equations):
    """`real` + i `imag` turns once in `period` ms, and fades with `tau_mem`."""

    name = "rf"
    ports = ("real", "imag")
    currents_by_port = True
    parameters: ClassVar[Parameters] = {
        "period": Parameter(positive=True),
        "tau_mem": Parameter(100.0, positive=True),
        "v_th": Parameter(1.0, positive=True),
        "izhikevich": Option((False, True)),
        **CLEAR_SCHEDULE,
    }

    def problems(self) -> Iterator[str]:
        yield from self.too_fast("tau_mem")
        if self.p.period.min() <= 2 * self.dt:
            yield (
                f"period is {self.p.period.min():g} ms, but must be above two steps of dt = "
                f"{self.dt:g} ms; times are in ms, not seconds"
            )

    @property
    def time_constants(self) -> dict[str, Array]:
        return {"tau_mem": self.p.tau_mem, "period": self.p.period}

    def state(self, p: Any) -> dict[str, State]:
        below = {} if p.izhikevich else {"below": State(0, 1)}
        return {name: State(0, _ROOM * p.v_th) for name in self.ports} | below

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        turn = np.exp(dt * (2j * np.pi / p.period - 1 / p.tau_mem))
        real = turn.real * s.real - turn.imag * s.imag + x.real
        imag = turn.imag * s.real + turn.real * s.imag + x.imag
        if not p.izhikevich:
            # The side is kept as it was judged, so that no crossing is lost in rounding `imag`.
            above = imag >= -_TIE * p.v_th
            after = {"real": real, "imag": imag, "below": where(above, 0, 1)}
            return after, (real >= p.v_th) & above & (s.below > 0.5)
        fired = imag >= p.v_th
        return {"real": where(fired, 0, real), "imag": where(fired, _BELOW * p.v_th, imag)}, fired
