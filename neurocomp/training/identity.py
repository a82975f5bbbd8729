"""Tells one loss from another, by its code and the settings that it reads."""

from __future__ import annotations

import dis
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch

from neurocomp.base.arrays import tensor_as_array


def identity_of(own: Any, depth: int = 6) -> object:
    """It is the same in every process. What may be filled as it runs, such as a list of past
    losses, is left out.
    """
    if isinstance(own, int | float | str | bytes | np.generic | slice | range | None):
        return own
    if isinstance(own, frozenset):
        return sorted(repr(identity_of(part)) for part in own)
    if isinstance(own, torch.Tensor | np.ndarray):
        values = own if isinstance(own, np.ndarray) else tensor_as_array(own)
        return values.shape, zlib.crc32(values.tobytes()) if values.dtype.kind in "biuf" else 0
    name = getattr(own, "__name__", type(own).__name__)
    left = depth - (not isinstance(own, CodeType | tuple))
    return name, [identity_of(part, left) for part in (_parts(own) if left >= 0 else ())]


def _parts(own: Any) -> Iterable[object]:
    if isinstance(own, tuple):
        return own
    if isinstance(own, partial):
        return own.func, *own.args, *own.keywords.items()
    if isinstance(own, MethodType):
        return own.__func__, *_members(own.__self__)
    if isinstance(own, staticmethod | classmethod):
        return [own.__func__]
    if isinstance(own, property):
        return [own.fget]
    if isinstance(own, CodeType):
        return own.co_code, own.co_names, *own.co_consts
    if isinstance(own, FunctionType):
        return () if str(own.__module__).startswith("torch.") else _code_and_what_it_reads(own)
    if callable(own) and not isinstance(own, type | BuiltinFunctionType):
        return _members(own)
    return ()


def _code_and_what_it_reads(function: FunctionType) -> Iterator[object]:
    yield function.__code__
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
    yield from map(function.__globals__.get, _global_names(function.__code__))


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (own.argval for own in dis.get_instructions(code) if own.opname == "LOAD_GLOBAL")
    for inner in (own for own in code.co_consts if isinstance(own, CodeType)):
        yield from _global_names(inner)


def _members(own: Any) -> Iterator[object]:
    for members in (getattr(own, "__dict__", {}), *map(vars, type(own).__mro__[:-1])):
        for name, member in members.items():
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield member
    if isinstance(own, torch.nn.Module):
        yield from (*own.children(), *own.parameters(recurse=False), *own.buffers(recurse=False))
