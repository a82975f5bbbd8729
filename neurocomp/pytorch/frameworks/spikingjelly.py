"""SpikingJelly's neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from neurocomp.formats.folding.cells import Cells
from neurocomp.pytorch.frameworks.base import Neurons


class If(Neurons):
    @property
    def time_axis(self) -> int | None:
        return 0 if self.module.step_mode == "m" else None

    def cells(self) -> Cells:
        own = self.module
        reset, start = ("subtract", 0.0) if own.v_reset is None else ("value", own.v_reset)
        return Cells(
            1.0, v_init=start, v_th=own.v_threshold, v_reset=start, reset=reset, strict=False
        )

    def voltage_given(self, arguments: Mapping[str, Any]) -> Any:
        return self.module.v

    def voltages(self, result: Any) -> tuple[Any, Any]:
        each = getattr(self.module, "v_seq", None) if self.time_axis == 0 else None
        return self.module.v, each


class Lif(If):
    def cells(self) -> Cells:
        own, cells = self.module, super().cells()
        rate = own.w.sigmoid() if hasattr(own, "w") else 1 / own.tau
        gain = rate if own.decay_input else 1.0
        return replace(cells, keep_v=1 - rate, gain=gain, v_rest=cells.v_reset)


class CubaLif(If):
    def cells(self) -> Cells:
        return replace(super().cells(), keep_v=self.module.v_decay, keep_i=self.module.c_decay)


READERS: dict[str, type[Neurons]] = {
    "IFNode": If,
    "LIFNode": Lif,
    "ParametricLIFNode": Lif,
    "CUBALIFNode": CubaLif,
}


def clear_memories(module: nn.Module) -> None:
    """Its containers hold state as well as its neurons."""
    for part in module.modules():
        if hasattr(part, "register_memory"):
            part.reset()  # type: ignore[operator]
