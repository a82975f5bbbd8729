"""A LIF neuron whose threshold rises with each spike, as in Bellec's LSNN."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import where
from neurocomp.models.lif import Lif

_ROOM = 64  # In distances from the reset value to the threshold.
_AS_IN_LIF = ("tau_mem", "tau_syn", "v_rest", "v_init", "i_bias", "v_th", "v_reset", "strict")


class ThresholdLif(Equations):
    """`v` and `i` follow `lif`'s rule. `a` is how far the threshold stands above `v_th`."""

    name = "threshold_lif"
    parameters: ClassVar[Parameters] = {
        **{name: Lif.parameters[name] for name in _AS_IN_LIF},
        "reset": Option(("value", "subtract")),
        "tau_adapt": Parameter(100.0, positive=True),
        "adapt_step": Parameter(0.2),
    }

    def problems(self) -> Iterator[str]:
        yield from self.too_fast("tau_mem")
        if (self.p.v_th <= self.p.v_reset).any():
            yield "v_th must lie above v_reset"

    def state(self, p: Any) -> dict[str, State]:
        room = _ROOM * (p.v_th - p.v_reset) + np.abs(p.v_th)
        return {
            "v": State(p.v_init, room),
            "i": State(0, room * (1 + np.minimum(p.tau_syn / self.dt, 7))),
            "a": State(0, room),
            "_fired": State(0, 1),
        }

    def input_limit(self, port: str) -> float:
        return float(np.max(self.declared["i" if port == "current" else "v"].limit))

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        filtered = (p.tau_syn > 0).astype(float)
        kept = filtered * np.exp(-dt / np.maximum(p.tau_syn, dt / 1000))
        i = kept * s.i + (1 - kept) * (x.current + p.i_bias) + filtered * x.input
        v = s.v + dt / p.tau_mem * (p.v_rest - s.v + i) + (1 - filtered) * x.input
        a = np.exp(-dt / p.tau_adapt) * s.a + p.adapt_step * s._fired
        fired = v > a + p.v_th if p.strict else v >= a + p.v_th
        reset = p.v_reset if p.reset == "value" else v - (a + (p.v_th - p.v_reset))
        return {"v": where(fired, reset, v), "i": i, "a": a, "_fired": where(fired, 1, 0)}, fired
