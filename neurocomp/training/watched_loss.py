"""A user's loss, with what a checkpoint needs to know it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from neurocomp.training.identity import has_parts, identity_of, is_a_number, is_in_a_list
from neurocomp.training.seeding import drawing_from, global_draws

_MOST_CALLS, _MOST_VALUES = 16, 2**22


def _figures(value: Tensor, output: Tensor) -> dict[str, float]:
    """The loss, and the sum of its gradient's sizes, each weighted by its place."""
    (slopes,) = torch.autograd.grad(value, output, retain_graph=True, materialize_grads=True)
    weights = 2 + torch.arange(slopes.numel(), device=slopes.device).cos()
    return {"value": value.item(), "gradient": (slopes.flatten().abs() * weights).sum().item()}


class WatchedLoss:
    """Its code and values are compared, but for logs: lists to which it only appends. What
    cannot be seen so shows when `calls` are repeated: the first, and each that brought a new class.
    """

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.loss, self.calls, self.logs = loss, list[dict[str, Any]](), set[str]()
        self.first = self.latest = identity_of(loss)
        self._classes: set[int] | None = set()  # None once an epoch has shown them all.

    def __call__(self, output: Tensor, labels: Tensor) -> Tensor:
        if not (output.requires_grad and self._is_worth_keeping(output, labels)):
            return self.loss(output, labels)
        call = {"given": [output.detach().clone(), labels.clone()], "draws": global_draws()}
        value = self.loss(output.clone(), labels)
        if isinstance(value, Tensor) and value.requires_grad and value.numel() == 1:
            self.calls.append(call | {"figures": _figures(value, output)})
        return value

    def _is_worth_keeping(self, output: Tensor, labels: Tensor) -> bool:
        most = min(_MOST_CALLS, _MOST_VALUES / output.numel())
        if self._classes is None or len(self.calls) > most:
            return False
        known = len(self._classes)
        self._classes.update(() if labels.is_floating_point() else torch.unique(labels).tolist())
        return len(self._classes) > known or not self.calls

    def has_changed(self) -> bool:
        return identity_of(self.loss) != self.latest

    def state(self) -> dict[str, Any]:
        self.latest, self._classes = identity_of(self.loss), None
        moved = {at: own for at, own in self.latest.items() if self.first.get(at) != own}
        self.logs |= {at for at, own in moved.items() if has_parts(own) and not is_in_a_list(at)}
        entries = {at for at in moved if is_in_a_list(at) and at not in self.first}
        values = {
            at: self.latest[at] for at in self.latest if not (at in self.logs or at in entries)
        }
        counts = any(at in values for at in moved)  # Repeating a call would then move it on.
        return {"values": values, "logs": sorted(self.logs), "calls": [] if counts else self.calls}

    def difference(self, state: Mapping[str, Any], device: torch.device) -> str | None:
        for place, then in state["values"].items():
            if self.latest.get(place) != then:
                return f"{place} was {then}" if is_a_number(then) else f"{place} has changed"
        for call in state["calls"]:
            output, labels = (own.to(device, copy=True) for own in call["given"])
            with drawing_from(call["draws"]):
                found = _figures(self.loss(output.requires_grad_().clone(), labels), output)
            for what, now in found.items():
                if not math.isclose(call["figures"][what], now, rel_tol=1e-5):
                    return f"it gives another {what} for a batch that it has seen before"
        return None

    def resume(self, state: Mapping[str, Any], same: bool) -> None:
        """Unless it is the `same`, the next epoch's calls take the place of the stored ones."""
        self.logs = set(state["logs"])
        if same and state["calls"]:
            self.calls, self._classes = state["calls"], None
