"""A user's loss, with what a checkpoint needs to know it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from neurocomp.training.identity import identity_of


class WatchedLoss:
    """A loss may change values as it runs: a log, which is harmless, or a schedule, which is not.
    So values that stay put are compared, and the rest is judged by repeating the last call.
    """

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.loss, self.last_call = loss, list[Tensor]()
        self.steady = self.latest = identity_of(loss)

    def __call__(self, output: Tensor, labels: Tensor) -> Tensor:
        given = [output.detach().clone(), labels.clone()]
        value = self.loss(output, labels)
        if output.requires_grad and isinstance(value, Tensor):
            self.last_call = [*given, value.detach().clone()]
        return value

    def has_changed(self) -> bool:
        return identity_of(self.loss) != self.latest

    def state(self) -> dict[str, Any]:
        self.latest = identity_of(self.loss)
        self.steady = {at: own for at, own in self.steady.items() if self.latest.get(at) == own}
        return {"steady": self.steady, "latest": self.latest, "last_call": self.last_call}

    def resume(self, state: Mapping[str, Any], device: torch.device) -> str | None:
        """Says how this loss differs from the stored one, if it does."""
        self.steady, self.last_call = state["steady"], state["last_call"]
        for place, checksum in self.steady.items():
            if self.latest.get(place) != checksum:
                return f"{place} has changed"
        keeps_state = self.steady != state["latest"]
        if keeps_state and self.latest == state["latest"]:
            return None  # It stands where it stood, and a call would move it on.
        then, now = float(self.last_call[2]), self._repeat(device)
        if math.isclose(then, now, rel_tol=1e-6):
            return None
        if not keeps_state and now != self._repeat(device):
            return None  # It draws random numbers.
        return (
            f"it gave {then:.7g} for the last batch and now gives {now:.7g}, so a value that it "
            "reads or keeps has changed"
        )

    def _repeat(self, device: torch.device) -> float:
        output, labels, _ = (own.to(device, copy=True) for own in self.last_call)
        return float(self.loss(output.requires_grad_().clone(), labels).detach())
