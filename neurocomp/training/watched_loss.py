"""A user's loss, with what a checkpoint needs to know it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurocomp.training.identity import (
    has_parts,
    identity_of,
    is_a_number,
    is_in_a_list,
    way_to_the_outside,
)
from neurocomp.training.operands import Operands, weighted_size
from neurocomp.training.seeding import drawing_from, global_draws

_MOST_CALLS, _MOST_VALUES = 16, 2**22


def _figures(value: Tensor, output: Tensor, operands: Operands) -> dict[str, list[float]]:
    (slopes,) = torch.autograd.grad(value, output, retain_graph=True, materialize_grads=True)
    return {
        "gives another value": [value.item()],
        "gives another gradient": [weighted_size(slopes)],
        "works with other numbers": operands.numbers,
    }


def _are_close(then: list[float], now: list[float]) -> bool:
    return len(then) == len(now) and np.allclose(then, now, 1e-5, 0, equal_nan=True)


class WatchedLoss:
    """Its code and values are compared, but for logs: lists to which it only appends. What
    cannot be seen so shows when calls are repeated: the first, each that brought a new class, and
    the first of the latest epoch.
    """

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.loss, self.calls, self.logs = loss, list[dict[str, Any]](), set[str]()
        self.first = self.latest = identity_of(loss)
        self._classes: set[int] | None = set()  # None once an epoch has shown them all.
        self._recent, self._in_a_new_epoch = list[dict[str, Any]](), False

    def __call__(self, output: Tensor, labels: Tensor) -> Tensor:
        if output.requires_grad and self._in_a_new_epoch:
            self._recent, self._in_a_new_epoch = [], False
            return self._noted(self._recent, output, labels)
        if output.requires_grad and self._is_worth_keeping(output, labels):
            return self._noted(self.calls, output, labels)
        return self.loss(output, labels)

    def _noted(self, calls: list[dict[str, Any]], output: Tensor, labels: Tensor) -> Tensor:
        call = {"given": [output.detach().clone(), labels.clone()], "draws": global_draws()}
        own = output.clone()
        with Operands() as operands:
            value = self.loss(own, labels)
        if isinstance(value, Tensor) and value.requires_grad and value.numel() == 1:
            calls.append(call | {"figures": _figures(value, output, operands)})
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
        self.latest, self._classes, self._in_a_new_epoch = identity_of(self.loss), None, True
        moved = {at: own for at, own in self.latest.items() if self.first.get(at) != own}
        self.logs |= {at for at, own in moved.items() if has_parts(own) and not is_in_a_list(at)}
        entries = {at for at in moved if is_in_a_list(at) and at not in self.first}
        values = {
            at: self.latest[at] for at in self.latest if not (at in self.logs or at in entries)
        }
        counts = any(at in values for at in moved)  # Repeating a call would then move it on.
        calls = ([], []) if counts else (self.calls, self._recent)
        return {"values": values, "logs": sorted(self.logs), "calls": calls}

    def difference(self, state: Mapping[str, Any], device: torch.device) -> str | None:
        for place, then in state["values"].items():
            if self.latest.get(place) != then:
                return f"{place} was {then}" if is_a_number(then) else f"{place} has changed"
        calls = [call for own in state["calls"] for call in own]
        if not calls and (name := way_to_the_outside(self.loss)):
            return f"it changes as it runs, so what it gets from {name} cannot be compared"
        for call in calls:
            output, labels = (own.to(device, copy=True) for own in call["given"])
            repeated: list[dict[str, Any]] = []
            with drawing_from(call["draws"]):
                self._noted(repeated, output.requires_grad_(), labels)
            for what, then in call["figures"].items():
                if not (repeated and _are_close(then, repeated[0]["figures"][what])):
                    return f"it {what} for a batch that it has seen before"
        return None

    def resume(self, state: Mapping[str, Any], same: bool) -> None:
        """Unless it is the `same`, the next epoch's calls take the place of the stored ones."""
        self.logs = set(state["logs"])
        if same and state["calls"][0]:
            self.calls, self._classes, self._in_a_new_epoch = state["calls"][0], None, True
