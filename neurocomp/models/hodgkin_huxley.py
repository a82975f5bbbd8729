"""The 1952 squid axon, resting at -65 mV. Currents are in µA/cm²; a weight is a jump in mV."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import exprel

from neurocomp.base.arrays import Array
from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import table

_LONGEST_SUBSTEP = 0.025
_LONGEST_STEP = 0.25


def _rates(gate: str, v: Array) -> tuple[Array, Array]:
    """How fast a gate opens and closes, per ms."""
    if gate == "m":
        return 1 / exprel(-(v + 40) / 10), 4 * np.exp(-(v + 65) / 18)
    if gate == "h":
        return 0.07 * np.exp(-(v + 65) / 20), 1 / (1 + np.exp(-(v + 35) / 10))
    return 0.1 / exprel(-(v + 55) / 10), 0.125 * np.exp(-(v + 65) / 80)


def _settled(gate: str, v: Array) -> Any:
    opening, closing = _rates(gate, v)
    return opening / (opening + closing)


def _approach(gate: str, dt: float, v: Array) -> Any:
    """The part of the way to its settled value that a gate goes in `dt`."""
    return -np.expm1(-dt * np.add(*_rates(gate, v)))


class HodgkinHuxley(Equations):
    name = "hodgkin_huxley"
    parameters: ClassVar[Parameters] = {
        "bias": Parameter(0.0, low=-1000, high=1000),
        "v_init": Parameter(-65.0, low=-120, high=60),
    }

    def problems(self) -> Iterator[str]:
        if self.dt > _LONGEST_STEP:
            yield f"dt is {self.dt:g} ms; this model needs at most {_LONGEST_STEP} (try dt=0.05)"

    @property
    def substeps(self) -> int:
        return math.ceil(self.dt / _LONGEST_SUBSTEP - 1e-9)

    def state(self, p: Any) -> dict[str, State]:
        gates = {gate: State(_settled(gate, p.v_init), 1) for gate in "mhn"}
        return {"v": State(p.v_init, 127), **gates}

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        m, h, n = (
            now
            + (table(partial(_settled, gate), s.v) - now) * table(partial(_approach, gate, dt), s.v)
            for gate, now in (("m", s.m), ("h", s.h), ("n", s.n))
        )
        ionic = 120 * m**3 * h * (s.v - 50) + 36 * n**4 * (s.v + 77) + 0.3 * (s.v + 54.387)
        v = s.v + dt * (p.bias + x.current - ionic) + x.input
        return {"v": v, "m": m, "h": h, "n": n}, (s.v < 0) & (v >= 0)
