"""What the importer must know of a framework's layer of neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from neurocomp.base.arrays import Array
from neurocomp.formats.folding.cells import Cells


@dataclass
class Neurons:
    """Reads one module. Tensors in its `cells` broadcast against one step of its spikes."""

    module: Any

    @property
    def time_axis(self) -> int | None:
        """None for a module that takes one step in each call."""
        return None

    @property
    def step_ms(self) -> float | None:
        return None

    @property
    def spike_size(self) -> torch.Tensor | float:
        return 1.0

    @property
    def input_lag(self) -> int:
        """The steps that input takes to reach the voltage."""
        return 0

    @property
    def feeds_back_from_start(self) -> bool:
        """Whether the bias of `feedback` acts in the first step."""
        return False

    def cells(self) -> Cells:
        raise NotImplementedError

    def clear(self) -> None:
        """Forgets the state that an earlier run has left."""

    def weighted(self, x: torch.Tensor) -> torch.Tensor:
        """The input after any weights that the module has of its own."""
        return x

    def feedback(self, spikes: torch.Tensor) -> torch.Tensor | None:
        """What a step's spikes add to the next step's input."""
        return None

    def by_step(self, array: Array) -> Array:
        """A view with the steps first."""
        return array[None] if self.time_axis is None else np.moveaxis(array, self.time_axis, 0)

    def voltage_given(self, arguments: Mapping[str, Any]) -> Any:
        """The voltage that a call goes on from."""
        return None

    def voltages(self, result: Any) -> tuple[Any, Any]:
        """After a call: the last voltage, and that of each step, where the module keeps them."""
        return None, None
