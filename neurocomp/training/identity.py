"""Lists a loss's code and the values that it reads, so that two losses can be told apart."""

from __future__ import annotations

import dis
import inspect
import site
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, TypeAlias

import numpy as np
import torch

from neurocomp.base.arrays import tensor_as_array

Parts: TypeAlias = Iterable[tuple[str, object]]
_MOST_ITEMS, _DEEPEST = 1000, 30


def identity_of(loss: object) -> dict[str, int]:
    """A checksum for each place, such as `loss.cfg['weight']`. It is the same in every process."""
    walk = _Walk(set())
    while True:  # Code that is met late may name a part of what was met early.
        known, walk = walk.named, _Walk(set(walk.named))
        walk.visit(loss, "loss", _DEEPEST)
        if walk.named == known:
            return walk.checksums


class _Walk:
    """Of objects and dicts it takes what the user's code names. The rest of a configuration, such
    as its number of epochs, may change."""

    def __init__(self, named: set[str]) -> None:
        self.named, self.checksums, self.seen = named, dict[str, int](), dict[int, object]()

    def visit(self, own: Any, place: str, depth: int) -> None:
        content = _content(own)
        if content is None:
            parts = {} if id(own) in self.seen or not depth else dict(self._parts(own))
            if not isinstance(own, tuple):  # Python shares equal tuples in only some processes.
                self.seen[id(own)] = own
            content = (own.__name__ if inspect.isroutine(own) else type(own).__name__), list(parts)
            for name, part in parts.items():
                self.visit(part, place + name, depth - 1)
        self.checksums[place] = zlib.crc32(repr(content).encode())

    def _parts(self, own: Any) -> Parts:
        if isinstance(own, tuple | list | deque):  # A list that has grown shares no place.
            return (
                (f"[{at} of {len(own)}]", part) for at, part in enumerate(islice(own, _MOST_ITEMS))
            )
        if isinstance(own, dict):
            keys = [key for key in own if key in self.named] or islice(own, _MOST_ITEMS)
            return ((f"[{_content(key) or at}]", own[key]) for at, key in enumerate(keys))
        if isinstance(own, partial):
            keywords = ((f".{name}", part) for name, part in own.keywords.items())
            return (".func", own.func), (".args", own.args), *keywords
        if isinstance(own, MethodType):
            return (".__func__", own.__func__), *_all_members(own.__self__)
        if isinstance(own, staticmethod | classmethod | property):
            return [(".__func__", own.fget if isinstance(own, property) else own.__func__)]
        if isinstance(own, FunctionType):
            return self._code_and_what_it_reads(own)
        if isinstance(own, ModuleType) and _is_library(vars(own)):
            return [(".__name__", own.__name__)]
        if callable(own) and not isinstance(own, type | BuiltinFunctionType):
            return _all_members(own)
        return self._named_members(own)

    def _code_and_what_it_reads(self, function: FunctionType) -> Parts:
        code = function.__code__
        yield ".__defaults__", (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                yield f".{name}", cell.cell_contents
        if _is_library(function.__globals__):  # Its globals hold such things as the time.
            return
        yield ".__code__", code
        for step in _instructions(code):
            if step.opname == "LOAD_GLOBAL":
                yield f".{step.argval}", function.__globals__.get(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"):
                words = step.argval if isinstance(step.argval, tuple) else [step.argval]
                self.named.update(word for word in words if isinstance(word, str))

    def _named_members(self, own: Any) -> Parts:
        if isinstance(own, type):
            yield ".__name__", own.__name__
        for name in sorted(self.named):
            member = inspect.getattr_static(own, name, None)
            if isinstance(member, MemberDescriptorType):
                member = getattr(own, name, None)
            if member is not None:
                yield f".{name}", member


def _content(own: Any) -> object:
    """None for what has parts."""
    if isinstance(own, int | float | str | bytes | np.generic | slice | range | None):
        return repr(own)
    if isinstance(own, set | frozenset):
        return sorted(str(_content(part)) for part in own)
    if isinstance(own, CodeType):
        return own.co_code, own.co_names, _content(own.co_consts)
    if isinstance(own, tuple) and None not in (parts := [_content(part) for part in own]):
        return parts
    if isinstance(own, torch.Tensor) and not torch.nn.parameter.is_lazy(own):
        return _content(tensor_as_array(own))
    if isinstance(own, np.ndarray):
        return own.shape, 0 if own.dtype.hasobject else zlib.crc32(own.tobytes())
    return None


def _is_library(names: Mapping[str, Any]) -> bool:
    """Whether a module's names are those of Python itself or of an installed package."""
    installed = (*site.getsitepackages(), site.getusersitepackages())
    package = str(names.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names or str(names.get("__file__")).startswith(installed)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in (own for own in code.co_consts if isinstance(own, CodeType)):
        yield from _instructions(inner)


def _all_members(own: Any) -> Parts:
    for owner in (own, *type(own).__mro__[:-1]):
        prefix = "." if owner is own else f".{owner.__name__}."
        for name, member in getattr(owner, "__dict__", {}).items():
            if isinstance(member, MemberDescriptorType):
                member = getattr(own, name, None)
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield prefix + name, member
    if isinstance(own, torch.nn.Module):
        held = own.named_children(), own.named_parameters("", False), own.named_buffers("", False)
        yield from ((f".{name}", member) for members in held for name, member in members)
