"""LIF with conductance synapses, in mV and ms. Weights are in units of the leak conductance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from neurocomp.base.arrays import nearest
from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import maximum, table, where

_LARGEST_CONDUCTANCE = 250


class ConductanceLif(Equations):
    name = "conductance_lif"
    ports = ("exc", "inh")
    conducts = True
    parameters: ClassVar[Parameters] = {
        "tau_mem": Parameter(20.0, positive=True),
        "tau_exc": Parameter(5.0, positive=True),
        "tau_inh": Parameter(10.0, positive=True),
        "e_exc": Parameter(0.0),
        "e_inh": Parameter(-80.0),
        "v_rest": Parameter(-60.0),
        "v_th": Parameter(-50.0),
        "v_reset": Parameter("v_rest"),
        "v_init": Parameter("v_rest"),
        "bias": Parameter(0.0),
        "refractory": Parameter(0.0, low=0, high=1e4),
    }

    def problems(self) -> Iterator[str]:
        for name in ("tau_mem", "tau_exc", "tau_inh"):
            yield from self.too_fast(name)
        if (self.p.v_th <= self.p.v_reset).any():
            yield f"v_th ({self.p.v_th.min():g}) must lie above v_reset ({self.p.v_reset.max():g})"

    def state(self, p: Any) -> dict[str, State]:
        levels = (p.e_exc, p.e_inh, p.v_rest + p.bias, p.v_th, p.v_reset)
        return {
            "v": State(p.v_init, 2 * max(np.abs(level).max() for level in levels)),
            "g_exc": State(0, _LARGEST_CONDUCTANCE),
            "g_inh": State(0, _LARGEST_CONDUCTANCE),
            "_wait": State(0, p.refractory / self.dt + 1),
        }

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        g_exc = s.g_exc * np.exp(-dt / p.tau_exc) + x.exc
        g_inh = s.g_inh * np.exp(-dt / p.tau_inh) + x.inh
        pull = (p.v_rest + p.bias) - s.v + g_exc * (p.e_exc - s.v) + g_inh * (p.e_inh - s.v)
        # Euler's step, cut short where it would carry v past the level that it is heading for.
        reach = maximum(dt / p.tau_mem * (1 + g_exc + g_inh), 1)
        v = s.v + dt / p.tau_mem * (pull + x.current) * table(np.reciprocal, reach)
        waiting = s._wait > 0.5
        fired = (v >= p.v_th) & ~waiting
        return {
            "v": where(fired | waiting, p.v_reset, v),
            "g_exc": g_exc,
            "g_inh": g_inh,
            "_wait": where(fired, nearest(p.refractory / dt), where(waiting, s._wait - 1, 0)),
        }, fired
