"""A user's loss, with what a checkpoint needs to know it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from neurocomp.training.identity import (
    has_parts,
    hidden_settings,
    identity_of,
    is_a_number,
    is_in_a_list,
)
from neurocomp.training.operands import Operands, weighted_size
from neurocomp.training.seeding import drawing_from, global_draws

_MOST_CALLS, _MOST_VALUES = 32, 2**22
_VALUE, _GRADIENT, _NUMBERS = (
    "gives another value",
    "gives another gradient",
    "works with other numbers",
)
Call: TypeAlias = dict[str, Any]


def _are_close(then: list[float], now: list[float]) -> bool:
    return len(then) == len(now) and np.allclose(then, now, 1e-5, 0, equal_nan=True)


def _with_gradient_noted(call: Call, output: Tensor, value: Tensor) -> Tensor:
    """From the backward pass that follows anyway. A second one may change the user's own code."""
    outer, figures = value.clone(), call["figures"]
    outer.register_hook(lambda factor: call.update(factor=factor.item()))  # type: ignore[no-untyped-call]
    output.register_hook(lambda slopes: figures.update({_GRADIENT: [weighted_size(slopes)]}))  # type: ignore[no-untyped-call]
    return outer


class WatchedLoss:
    """Its code and values are compared, but for logs: lists to which it only appends. What
    cannot be seen so shows when calls are repeated: each that brought a new class or took a new
    path through the code, and the first of the latest epoch.
    """

    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.loss, self.calls, self.logs = loss, list[Call](), set[str]()
        self.first = self.latest = identity_of(loss)
        self._classes: set[int] | None = set()  # None once an epoch has shown them all.
        self._paths: set[int] = set()
        self._recent, self._in_a_new_epoch = list[Call](), False

    def __call__(self, output: Tensor, labels: Tensor) -> Tensor:
        if not output.requires_grad:
            return self.loss(output, labels)
        return self._noted(output, labels, partial(self._list_for, output, labels))

    def _noted(
        self, output: Tensor, labels: Tensor, list_for: Callable[[int], list[Call] | None]
    ) -> Tensor:
        """The call goes into the list that its path is given, if any."""
        draws, inner = global_draws(), output.view_as(output)
        copies = inner.clone(), labels.clone()  # The loss may change them in place.
        with Operands() as operands:
            value = self.loss(*copies)
        if not (isinstance(value, Tensor) and value.requires_grad and value.numel() == 1):
            return value
        if (calls := list_for(hash(tuple(operands.path)))) is None:
            return value
        figures = {_VALUE: [value.item()], _GRADIENT: [], _NUMBERS: operands.numbers}
        given = [output.detach().clone(), labels.clone()]
        calls.append({"given": given, "draws": draws, "figures": figures, "factor": 1.0})
        return _with_gradient_noted(calls[-1], inner, value)

    def _list_for(self, output: Tensor, labels: Tensor, path: int) -> list[Call] | None:
        if len(self.calls) <= min(_MOST_CALLS - 1, _MOST_VALUES / output.numel()):
            known = len(self._classes or ()), len(self._paths)
            self._paths.add(path)
            if self._classes is not None and not labels.is_floating_point():
                self._classes.update(torch.unique(labels).tolist())
            if known != (len(self._classes or ()), len(self._paths)):
                return self.calls
        if self._in_a_new_epoch:
            self._recent, self._in_a_new_epoch = [], False
            return self._recent
        return None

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
        hidden = hidden_settings(self.loss)
        if not calls and (name := hidden.any_source):
            return f"it changes as it runs, so what it gets from {name} cannot be compared"
        for call in calls:
            now = self._repeated(call, device)
            for what, then in call["figures"].items():
                if not (now and _are_close(then, now["figures"][what])):
                    return f"it {what} for a batch that it has seen before"
        if name := hidden.deciding_reader:
            return (
                f"what it gets from {name} may set a limit, and is compared only if read before fit"
            )
        return None

    def _repeated(self, call: Call, device: torch.device) -> Call | None:
        output, labels = (own.to(device, copy=True) for own in call["given"])
        repeated: list[Call] = []

        def list_for(path: int) -> list[Call]:
            self._paths.add(path)
            return repeated

        with drawing_from(call["draws"]):
            value = self._noted(output.requires_grad_(), labels, list_for)
            if repeated:
                value.backward(torch.full_like(value, call["factor"]))  # type: ignore[no-untyped-call]
        return repeated[0] if repeated else None

    def resume(self, state: Mapping[str, Any], same: bool) -> None:
        """Unless it is the `same`, the next epoch's calls take the place of the stored ones."""
        self.logs = set(state["logs"])
        if same and state["calls"][0]:
            self.calls, self._classes, self._in_a_new_epoch = state["calls"][0], None, True
