"""snnTorch's neurons."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.cells import Cells, snntorch_reset
from neurocomp.pytorch.frameworks.base import Neurons

_RESETS = ("subtract", "value", "none")


class Leaky(Neurons):
    """Also `Synaptic`, and the recurrent form of each."""

    @property
    def spike_size(self) -> Any:
        return self.module.graded_spikes_factor

    @property
    def feeds_back_from_start(self) -> bool:
        return True

    def cells(self) -> Cells:
        own = self.module
        synaptic, recurrent = hasattr(own, "syn"), hasattr(own, "recurrent")
        keep_i = own.alpha.clamp(0, 1) if synaptic else 0.0
        cells = Cells(own.beta.clamp(0, 1), keep_i=keep_i, **self._firing())
        return snntorch_reset(cells, own.reset_delay, synaptic, recurrent)

    def _firing(self) -> dict[str, Any]:
        for option in ("inhibition", "state_quant"):
            if getattr(self.module, option):
                raise GraphError(f"its option {option} has no counterpart on a chip")
        reset = _RESETS[int(self.module.reset_mechanism_val)]
        return {"v_th": self.module.threshold, "reset": reset}

    def clear(self) -> None:
        self.module.reset_mem()

    def feedback(self, spikes: torch.Tensor) -> torch.Tensor | None:
        return self.module.recurrent(spikes) if hasattr(self.module, "recurrent") else None

    def voltage_given(self, arguments: Mapping[str, Any]) -> Any:
        return self.module.mem if arguments.get("mem") is None else arguments["mem"]

    def voltages(self, result: Any) -> tuple[Any, Any]:
        return self.module.mem, None


class Lapicque(Leaky):
    def cells(self) -> Cells:
        gain = self.module.time_step / self.module.C
        cells = Cells(1 - gain / self.module.R, gain, **self._firing())
        # As a recurrent neuron does, it loses the step after a reset to zero.
        return snntorch_reset(cells, reset_delay=True, synaptic=False, recurrent=True)


class LeakyParallel(Neurons):
    @property
    def time_axis(self) -> int:
        return 0

    @property
    def spike_size(self) -> Any:
        return self.module.graded_spikes_factor

    def cells(self) -> Cells:
        kept = self.module.rnn.weight_hh_l0
        if (kept != kept.diag().diag()).any():
            raise GraphError("its voltages feed one another, but a chip sends only spikes")
        return Cells(kept.diag(), v_th=self.module.threshold, reset="none", v_min=0.0)

    def weighted(self, x: torch.Tensor) -> torch.Tensor:
        rnn = self.module.rnn
        bias = rnn.bias_ih_l0 + rnn.bias_hh_l0 if rnn.bias else None
        return nn.functional.linear(x, rnn.weight_ih_l0, bias)


READERS: dict[str, type[Neurons]] = {
    **dict.fromkeys(("Leaky", "RLeaky", "Synaptic", "RSynaptic"), Leaky),
    "Lapicque": Lapicque,
    "LeakyParallel": LeakyParallel,
}


@contextmanager
def apart_from_others(module: nn.Module) -> Iterator[None]:
    """`snntorch.utils.reset(net)` resets each neuron that was ever made, in any network."""
    if (base := getattr(sys.modules.get("snntorch"), "SpikingNeuron", None)) is None:
        yield
        return
    everyone = base.instances
    base.instances = [part for part in module.modules() if isinstance(part, base)]
    try:
        yield
    finally:
        base.instances = everyone
