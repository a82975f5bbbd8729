"""Sees every operation that PyTorch runs, and keeps the labels of each tensor's memory.

Views share that memory, so reshaping, slicing and writing into a slice need no rule.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from neurocomp.base.arrays import Array
from neurocomp.pytorch.tracing.labels import Traced, differs_along, stamp_of
from neurocomp.pytorch.tracing.operations import RULES, OverTime
from neurocomp.pytorch.tracing.signals import Inexpressible, Place, Signals

# Operations that only move numbers about, with the places of the arguments that hold them.
_MOVES = {
    **dict.fromkeys(("cat", "stack", "repeat", "flip", "roll", "clone"), (0,)),
    **dict.fromkeys(("index", "index_select", "gather", "pixel_shuffle", "pixel_unshuffle"), (0,)),
    **{
        f"{name}{rank}d": (0,)
        for name in ("reflection_pad", "replication_pad", "upsample_nearest")
        for rank in (1, 2)
    },
    "index_put": (0, 2),
}
_FILLS = {
    *(f"{kind}_like" for kind in ("empty", "zeros", "ones", "full", "rand", "randn")),
    *(f"new_{kind}" for kind in ("empty", "zeros", "ones", "full")),
    "zero",
}
# They keep the order of their arguments, and so leave a classifier's answer as it is.
_ENDINGS = {"_softmax", "_log_softmax", "sigmoid", "argmax"}


class Obstacle(NamedTuple):
    """What a negative label stands for. An ending keeps what it was given, and what it made."""

    place: Place
    cause: Inexpressible
    ending: tuple[str, Traced, Array] | None = None

    def __str__(self) -> str:
        return f"{self.place} {self.cause}"


def numbers_of(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().to_dense().cpu()
    return (tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()).numpy()


def each_tensor(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, dict):
        return {key: each_tensor(own, change) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(each_tensor(v, change) for v in value)
    return change(value) if isinstance(value, torch.Tensor) else value


def tensors_in(value: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    each_tensor(value, found.append)
    return found


def _spans_rows(labels: Array, axis: int | None = None) -> bool:
    labels = labels.ravel() if axis is None else labels
    return differs_along(stamp_of(labels), labels, axis or 0)


class Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.signals = Signals()
        self.obstacles: list[Obstacle] = []
        self.watching = False
        self._shadows: WeakKeyDictionary[torch.UntypedStorage, Array] = WeakKeyDictionary()

    @contextmanager
    def watch(self, watching: bool = True) -> Iterator[None]:
        before, self.watching = self.watching, watching
        try:
            yield
        finally:
            self.watching = before

    def is_labelled(self, tensor: torch.Tensor) -> bool:
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._shadows

    def labels(self, tensor: torch.Tensor) -> Array:
        """A view, which can be written to."""
        if (memory := tensor.untyped_storage()) not in self._shadows:
            self._shadows[memory] = np.zeros(memory.nbytes() // tensor.element_size(), np.int64)
        shadow = self._shadows[memory][tensor.storage_offset() :]
        strides = [stride * shadow.itemsize for stride in tensor.stride()]
        return np.ndarray(tensor.shape, np.int64, shadow, strides=strides)

    def traced(self, tensor: torch.Tensor) -> Traced:
        if self.is_labelled(tensor):
            return Traced(numbers_of(tensor), self.labels(tensor))
        return Traced.constant(numbers_of(tensor))

    def obstacle(self, cause: Inexpressible, ending: Any = None, place: Place | None = None) -> int:
        self.obstacles.append(Obstacle(place or self.signals.place, cause, ending))
        return -len(self.obstacles)

    def obstacle_in(self, labels: Array) -> Obstacle | None:
        """The earliest."""
        found = labels[labels < 0]
        return self.obstacles[-found.max() - 1] if found.size else None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = tensors_in([args, kwargs]) if self.watching else []
        if func.is_view or not any(map(self.is_labelled, given)):
            return func(*args, **kwargs)
        name, tags = func.overloadpacket.__name__, func.tags
        if name in ("_unsafe_view", "unsafe_split") or torch.Tag.inplace_view in tags:
            return func(*args, **kwargs)
        in_place, name = name.endswith("_"), name.removesuffix("_")
        before = (args[0].clone(), *args[1:]) if in_place and name in RULES else args
        if before is not args:
            self.labels(before[0])[...] = self.labels(args[0])
        result = func(*args, **kwargs)
        made = [tensor for tensor in tensors_in(result) if tensor.layout == torch.strided]
        if made and made[0].numel():
            options = {key: value for key, value in kwargs.items() if key != "out"}
            labels = self._labels_after(name, func, before, options, made[0])
            if in_place or np.any(labels):
                self.labels(made[0])[...] = labels
        for extra in made[1:]:
            self.labels(extra)[...] = self.obstacle(Inexpressible(f"uses what {name} found"))
        return result

    def _labels_after(
        self, name: str, func: Any, args: Any, options: dict[str, Any], result: torch.Tensor
    ) -> Array | int:
        if name in _FILLS:
            return 0
        if name in ("copy", "fill", "_to_copy"):
            source = args[name != "_to_copy"]
            if not isinstance(source, torch.Tensor):
                return 0
            if result.is_floating_point() or not source.is_floating_point():
                return self.traced(source).labels
        if name == "constant_pad_nd":
            return self._moved(func, args[:2], (0,), {})
        if name in _MOVES:
            steering = [own for at, own in enumerate(args) if at not in _MOVES[name]]
            adds = name == "index_put" and any(args[3:])
            if not (adds or any(self.traced(own).varies for own in tensors_in(steering))):
                return self._moved(getattr(torch.ops.aten, name), args, _MOVES[name], options)
        return self._computed(name, args, options, result)

    def _moved(self, move: Any, args: Any, places: Any, options: dict[str, Any]) -> Array:
        """Labels pass for floats, which every such operation copies bit for bit."""

        def disguised(tensor: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(self.traced(tensor).labels.copy().view(np.float64))

        given = (
            each_tensor(a, disguised if n in places else torch.Tensor.cpu)
            for n, a in enumerate(args)
        )
        return np.asarray(move(*given, **options).view(torch.int64).numpy())

    def _computed(
        self, name: str, args: Any, options: dict[str, Any], result: torch.Tensor
    ) -> Array | int:
        given = [self.traced(tensor).labels for tensor in tensors_in([args, options])]
        if blocked := [int(own[own < 0].max()) for own in given if own.min(initial=0) < 0]:
            if name not in _ENDINGS:
                return max(blocked)
        elif not any(own.any() for own in given):
            return 0
        try:
            if name not in RULES:
                raise Inexpressible(f"computes {name.strip('_')}, which a chip cannot")
            arguments, named = each_tensor([args, options], self.traced)
            return RULES[name](self.signals, tuple(result.shape), *arguments, **named)
        except Inexpressible as cause:
            if name not in _ENDINGS and not isinstance(cause, OverTime):
                return self.obstacle(cause.with_traceback(None))
            argument = Traced(*map(np.copy, self.traced(args[0])))
            if name in _ENDINGS - {"sigmoid"} and _spans_rows(argument.labels, *args[1:2]):
                return self.obstacle(
                    Inexpressible(f"takes {name.strip('_')} over steps or samples")
                )
            ending = name.strip("_"), argument, numbers_of(result).copy()
            return self.obstacle(cause.with_traceback(None), ending)
