"""Sinabs' neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.cells import BURSTS, Cells
from neurocomp.pytorch.frameworks.base import Neurons


class Lif(Neurons):
    """Also `IAF` and `ExpLeak`, and the recurrent and squeezed form of each."""

    @property
    def time_axis(self) -> int:
        return 1

    @property
    def squeezed(self) -> tuple[int, int] | None:
        """The samples and steps that share its first axis; one of them may be -1."""
        own = self.module
        return (own.batch_size, own.num_timesteps) if hasattr(own, "squeeze_forward") else None

    def cells(self) -> Cells:
        own, cells = self.module, self._linear_part()
        if own.spike_fn is not None:
            return self._firing(cells, own.spike_threshold)
        if own.min_v_mem is not None:
            raise GraphError("it is a read-out with a floor (min_v_mem), which ours lack")
        return cells

    def _linear_part(self) -> Cells:
        keep_v, keep_i = self.module.alpha_mem_calculated, self.module.alpha_syn_calculated
        gain = 1 - keep_v if self.module.norm_input else 1.0
        return Cells(keep_v, gain) if keep_i is None else Cells(keep_v, gain * keep_i, keep_i)

    def _firing(self, cells: Cells, v_th: Any) -> Cells:
        fire, reset = self.module.spike_fn, self.module.reset_fn
        limit = getattr(fire, "max_num_spikes_per_bin", None) or BURSTS
        limits = {"SingleSpike": 1, "MultiSpike": BURSTS, "MaxSpike": limit}
        resets = {"MembraneReset": "value", "MembraneSubtract": "subtract"}
        firing, resetting = (getattr(f, "__name__", type(f).__name__) for f in (fire, reset))
        if firing not in limits or resetting not in resets:
            raise GraphError(f"it fires by {firing} and resets by {resetting}; one is not Sinabs'")
        if getattr(reset, "reset_value", 0):
            raise GraphError("Sinabs adds its reset_value in every step, fired or not")
        amount = getattr(reset, "subtract_value", None)
        v_reset = 0.0 if amount is None else v_th - amount
        if limits[firing] > 1 and torch.as_tensor(v_reset).any():
            raise GraphError("it fires several times a step, but subtracts another amount")
        return replace(
            cells,
            v_th=v_th,
            v_reset=v_reset,
            reset=resets[resetting],
            strict=False,
            max_spikes=limits[firing],
            v_min=self.module.min_v_mem,
        )

    def clear(self) -> None:
        for name, state in self.module.named_buffers(recurse=False):
            self.module.register_buffer(name, state.new_zeros(0))

    def feedback(self, spikes: torch.Tensor) -> torch.Tensor | None:
        return self.module.rec_connect(spikes) if hasattr(self.module, "rec_connect") else None

    def by_step(self, array: Array) -> Array:
        if self.squeezed is None:
            return super().by_step(array)
        return array.reshape(*self.squeezed, *array.shape[1:]).swapaxes(0, 1)

    def voltage_given(self, arguments: Mapping[str, Any]) -> Any:
        return self.module.v_mem

    def voltages(self, result: Any) -> tuple[Any, Any]:
        return self.module.v_mem, None


class Alif(Lif):
    def cells(self) -> Cells:
        own, cells = self.module, self._linear_part()
        if own.norm_input:  # It stores the current after scaling it.
            cells = replace(cells, keep_i=cells.keep_i * (1 - cells.keep_v))
        if getattr(own.reset_fn, "subtract_value", None) is not None:
            raise GraphError("an adaptive threshold cannot be combined with subtract_value")
        keep_a = own.alpha_adapt_calculated
        step = own.adapt_scale * (1 - keep_a)
        return replace(self._firing(cells, own.b0), adapt_step=step, keep_a=keep_a)


READERS: dict[str, type[Neurons]] = {
    **{name + form: Lif for name in ("LIF", "IAF") for form in ("", "Recurrent", "Squeeze")},
    **dict.fromkeys(("ExpLeak", "ExpLeakSqueeze"), Lif),
    **dict.fromkeys(("ALIF", "ALIFRecurrent", "ALIFSqueeze"), Alif),
}
