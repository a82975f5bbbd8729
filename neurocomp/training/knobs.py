"""What a population of the LIF family learns besides its weights."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn

from neurocomp.base.arrays import Array
from neurocomp.models.lif import Lif


class Knobs(nn.Module):
    """A bias and a threshold for each neuron, and one factor on each time constant, as cores
    hold few profiles.

    `groups` says, of "bias" and "threshold", into how many runs of neurons that move together
    they fall. A threshold costs a chip nothing, as it becomes a factor on the weights.
    """

    def __init__(
        self, model: Lif, size: int, slowest_steps: float, groups: Mapping[str, int]
    ) -> None:
        super().__init__()
        self.model, self.size, self.slowest_steps, self.groups = model, size, slowest_steps, groups
        self.bias = nn.Parameter(torch.tensor(np.resize(model.p.bias, size)))
        self.register_buffer("first_bias", self.bias.detach().clone(), persistent=False)
        self.timed = ["tau_mem"] * model.leaks + ["tau_syn"] * bool(model.filtered.any())
        self.log_stretch = nn.Parameter(self.bias.new_zeros(len(self.timed)))
        self.log_threshold = nn.Parameter(
            self.bias.new_zeros(groups.get("threshold", size) * model.fires)
        )

    def settings(self, wanted: Collection[str] | None = None) -> dict[str, Tensor]:
        """By the parameter that each turns: one value for all neurons, or one for each.

        Those that are not `wanted` may be left out.
        """
        found: dict[str, Tensor] = {"bias": self.bias}
        if groups := self.groups.get("bias"):
            first = self.get_buffer("first_bias")
            moved = (self.bias - first).view(groups, -1).mean(dim=1)
            found["bias"] = first + moved.repeat_interleave(self.size // groups)
        for at, name in enumerate(self.timed):
            if wanted is None or name in wanted:
                found[name] = self.log_stretch[at : at + 1]
        if (wanted is None or "v_th" in wanted) and len(self.log_threshold):
            found["v_th"] = self.log_threshold.repeat_interleave(
                self.size // len(self.log_threshold)
            )
        return found

    def positions(self) -> dict[str, Array]:
        return {
            name: value.detach().cpu().numpy().copy() for name, value in self.settings().items()
        }

    def attributes(self, positions: Mapping[str, Array]) -> dict[str, Array]:
        """The model's parameters at these `positions`."""
        p, dt, found = self.model.p, self.model.dt, {"bias": positions["bias"]}
        for name in self.timed:
            tau = getattr(p, name)
            limits = np.minimum(tau, dt), np.maximum(tau, self.slowest_steps * dt)
            found[name] = np.clip(tau * np.exp(positions[name]), *limits)
        if np.any(positions.get("v_th", 0)):
            found["v_th"] = p.v_reset + (p.v_th - p.v_reset) * np.exp(positions["v_th"])
        return found

    def parameters_at(self, positions: Mapping[str, Array]) -> SimpleNamespace:
        return SimpleNamespace(**vars(self.model.p) | self.attributes(positions))
