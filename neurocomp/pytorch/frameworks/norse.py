"""Norse's neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.cells import Cells
from neurocomp.pytorch.frameworks.base import Neurons


def _plain(nested: Any) -> Any:
    """A refractory neuron's parameters and state wrap those of a LIF neuron."""
    return getattr(nested, "lif", nested)


class Neuron(Neurons):
    """Its parameters tell what it is: whether it leaks, filters its input, fires and pauses."""

    @property
    def time_axis(self) -> int | None:
        return 0 if hasattr(self.module, "record_states") else None

    @property
    def step_ms(self) -> float:
        return float(self.module.dt) * 1000

    def cells(self) -> Cells:
        p, dt = _plain(self.module.p), self.module.dt
        if hasattr(p, "tau_mem_inv"):
            rate = dt * p.tau_mem_inv
            keep_i = 1 - dt * p.tau_syn_inv if hasattr(p, "tau_syn_inv") else 0.0
            cells = Cells(1 - rate, rate, keep_i, v_rest=p.v_leak, v_init=p.v_leak)
        else:
            cells = Cells(1.0, v_init=p.v_reset)
        if not hasattr(p, "v_th"):
            return cells
        reset = p.reset_method.__name__ if hasattr(p, "reset_method") else "reset_value"
        if reset not in ("reset_value", "reset_subtract"):
            raise GraphError(f"its reset_method, {reset}, is not Norse's")
        return replace(
            cells,
            v_th=p.v_th,
            v_reset=p.v_reset if reset == "reset_value" else 0.0,
            reset=reset.removeprefix("reset_"),
            pause=torch.as_tensor(getattr(self.module.p, "rho_reset", 0.0)).ceil(),  # type: ignore[arg-type]
        )

    def weighted(self, x: torch.Tensor) -> torch.Tensor:
        weights = getattr(self.module, "input_weights", None)
        return x if weights is None else nn.functional.linear(x, weights)

    def feedback(self, spikes: torch.Tensor) -> torch.Tensor | None:
        weights = getattr(self.module, "recurrent_weights", None)
        return None if weights is None else nn.functional.linear(spikes, weights)

    def voltage_given(self, arguments: Mapping[str, Any]) -> Any:
        return getattr(_plain(arguments.get("state")), "v", None)

    def voltages(self, result: Any) -> tuple[Any, Any]:
        v = _plain(result[1]).v
        return (None, v) if getattr(self.module, "record_states", False) else (v, None)


class Lsnn(Neuron):
    @property
    def input_lag(self) -> int:
        return 1

    def cells(self) -> Cells:
        keep_a = 1 - self.module.dt * torch.as_tensor(self.module.p.tau_adapt_inv).double()
        return replace(super().cells(), adapt_step=keep_a * self.module.p.beta, keep_a=keep_a)


class Encoder(Neuron):
    """It holds its input for a number of steps."""

    @property
    def time_axis(self) -> int:
        return 0

    def cells(self) -> Cells:
        return replace(super().cells(), keep_i=0.0, v_init=0.0)

    def weighted(self, x: torch.Tensor) -> torch.Tensor:
        return x.expand(self.module.seq_length, *x.shape)

    def voltages(self, result: Any) -> tuple[Any, Any]:
        return None, None


_FORMS = ("", "Cell", "Recurrent", "RecurrentCell")
READERS: dict[str, type[Neurons]] = {
    **{name + form: Neuron for name in ("LIF", "LIFRefrac") for form in _FORMS},
    **dict.fromkeys(("IAF", "IAFCell", "LIFBoxCell"), Neuron),
    **dict.fromkeys(("LI", "LICell", "LILinearCell", "LIBoxCell"), Neuron),
    **{"LSNN" + form: Lsnn for form in _FORMS},
    "ConstantCurrentLIFEncoder": Encoder,
}
