"""Izhikevich's two-variable neuron (2003), in mV and ms. A weight is a jump in voltage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import where

PRESETS = {
    "regular": (0.02, 0.2, -65.0, 8.0),
    "bursting": (0.02, 0.2, -55.0, 4.0),
    "chattering": (0.02, 0.2, -50.0, 2.0),
    "fast": (0.1, 0.2, -65.0, 2.0),
    "low_threshold": (0.02, 0.25, -65.0, 2.0),
    "thalamocortical": (0.02, 0.25, -65.0, 0.05),
    "resonator": (0.1, 0.26, -65.0, 2.0),
}
_PEAK = 30.0
_LONGEST_SUBSTEP = 0.25


class Izhikevich(Equations):
    name = "izhikevich"
    parameters: ClassVar[Parameters] = {
        "preset": Option(tuple(PRESETS)),
        "a": Parameter(low=-1, high=2),
        "b": Parameter(low=-2, high=2),
        "c": Parameter(low=-120, high=_PEAK),
        "d": Parameter(low=-100, high=100),
        "bias": Parameter(0.0, low=-1000, high=1000),
        "v_init": Parameter(-65.0, low=-120, high=_PEAK),
    }

    @classmethod
    def default(cls, name: str, given: Mapping[str, Any]) -> Any:
        preset = PRESETS.get(str(given.get("preset")), PRESETS["regular"])
        return dict(zip("abcd", preset, strict=True)).get(name, super().default(name, given))

    def problems(self) -> Iterator[str]:
        if self.dt > 2:
            yield f"dt is {self.dt:g} ms; this model needs at most 2"

    @property
    def substeps(self) -> int:
        return math.ceil(self.dt / _LONGEST_SUBSTEP)

    def state(self, p: Any) -> dict[str, State]:
        return {"v": State(p.v_init, 250), "u": State(p.b * p.v_init, 250)}

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        v = s.v + dt * ((0.04 * s.v + 5) * s.v - s.u + (140 + p.bias) + x.current) + x.input
        u = s.u + dt * p.a * (p.b * s.v - s.u)
        fired = v >= _PEAK
        return {"v": where(fired, p.c, v), "u": where(fired, u + p.d, u)}, fired
