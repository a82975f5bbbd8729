"""A file from which `fit` goes on: a zip by `torch.save`, which holds no code."""

from __future__ import annotations

import inspect
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch

from neurocomp.base.arrays import tensor_as_array
from neurocomp.base.errors import FileError
from neurocomp.base.files import writing

_FORMAT = "neurocomp checkpoint 3"


def identity_of(own: Any, depth: int = 6) -> object:
    """A loss's code and the settings that it reads, in a form that is the same in every process.

    What may be filled as it runs, such as a list of past losses, is left out.
    """
    if isinstance(own, int | float | str | bytes | np.generic | None):
        return own
    if isinstance(own, torch.Tensor | np.ndarray):
        values = own if isinstance(own, np.ndarray) else tensor_as_array(own)
        return values.shape, zlib.crc32(values.tobytes()) if values.dtype.kind in "biuf" else 0
    name = getattr(own, "__name__", type(own).__name__)
    return name, [identity_of(part, depth - 1) for part in (_parts(own) if depth else ())]


def _parts(own: Any) -> Iterable[object]:
    if isinstance(own, tuple):
        return own
    if isinstance(own, partial):
        return own.func, *own.args, *own.keywords.items()
    if isinstance(own, MethodType):
        return own.__func__, own.__self__
    if isinstance(own, CodeType):
        return own.co_code, own.co_names, *own.co_consts
    if isinstance(own, FunctionType) and not str(own.__module__).startswith("torch."):
        read, keywords = inspect.getclosurevars(own), own.__kwdefaults__ or {}
        outside = (x for _, x in sorted({**read.nonlocals, **read.globals}.items()))
        return own.__code__, *(own.__defaults__ or ()), *keywords.values(), *outside
    if callable(own) and not (isinstance(own, type) or inspect.isroutine(own)):
        public = (x for name, x in getattr(own, "__dict__", {}).items() if name[0] != "_")
        if isinstance(own, torch.nn.Module):
            return type(own).forward, *public, *own.children(), *own.state_dict().values()
        return type(own).__call__, *public
    return ()


@dataclass(frozen=True)
class Checkpoint:
    """`settings` say which training it belongs to."""

    path: Path
    settings: Mapping[str, str]

    def write(self, state: Mapping[str, Any]) -> None:
        with writing(self.path) as draft, draft.open("wb") as file:
            torch.save({"format": _FORMAT, "settings": dict(self.settings), "state": state}, file)

    def read(self) -> dict[str, Any]:
        advice = "give checkpoint= another path, or delete the file to start anew"
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch.load checks no sums.
                whole = archive.testzip() is None
            stored = torch.load(self.path, map_location="cpu", weights_only=True)
            whole &= stored["format"] == _FORMAT
        except Exception:  # A foreign file raises errors of many kinds in torch.
            whole = False
        if not whole:
            raise FileError(
                f"{self.path}: it is no checkpoint of this version of fit, or is damaged; {advice}"
            )
        if differing := [
            name for name, own in self.settings.items() if stored["settings"].get(name) != own
        ]:
            raise FileError(
                f"{self.path}: it is of a training that differs in {', '.join(differing)}; {advice}"
            )
        return dict(stored["state"])
