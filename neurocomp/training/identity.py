"""Lists a loss's code and the values that it reads, so that two losses can be told apart."""

from __future__ import annotations

import dis
import inspect
import random
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import count, islice, pairwise
from types import (
    BuiltinMethodType,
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
from neurocomp.training.hidden_settings import HiddenSettings, is_library
from neurocomp.training.seeding import GLOBAL_GENERATORS

Parts: TypeAlias = Iterable[tuple[str, object]]
_MOST_ITEMS, _DEEPEST = 1000, 30
_LOADS = "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_CONST"
_PARTS, _WHOLE = "*", "#"  # Before a checksum.


def identity_of(loss: object) -> dict[str, str]:
    """For each place, such as `loss.cfg['weight']`, its number or else a checksum, as text may be
    secret. It is the same in every process.
    """
    return _walked(loss).found


def hidden_settings(loss: object) -> HiddenSettings:
    return _walked(loss).hidden


def _walked(loss: object) -> _Walk:
    walk = _Walk({"__call__", "__wrapped__", "forward", "backward"}, set())
    while True:  # Code that is met late may name a part of what was met early.
        known, walk = walk, _Walk(set(walk.named), set(walk.read))
        walk.visit(loss, "loss", _DEEPEST)
        if (walk.named, walk.read) == (known.named, known.read):
            return walk


def has_parts(found: str) -> bool:
    return found.startswith(_PARTS)


def is_a_number(found: str) -> bool:
    return not found.startswith((_PARTS, _WHOLE))


def is_in_a_list(place: str) -> bool:
    return bool(re.search(r"\[\d+ of \d+\]", place))


class _Walk:
    """Of objects and dicts it takes what the user's code names. The rest of a configuration, such
    as its number of epochs, may change. `read` are the names that it does more with than append.
    """

    def __init__(self, named: set[str], read: set[str]) -> None:
        self.named, self.read = named, read
        self.found, self.seen, self.hidden = dict[str, str](), dict[int, object](), HiddenSettings()

    def visit(self, own: Any, place: str, depth: int) -> None:
        content, mark = _content(own), _WHOLE
        if content is None:
            mark = _PARTS
            parts = {} if id(own) in self.seen or not depth else dict(self._parts(own))
            if isinstance(own, list | deque) and re.findall(r"\w+", place)[-1] in self.read:
                parts["'s length"] = len(own)  # So it is no mere log.
            if not isinstance(own, tuple):  # Python shares equal tuples in only some processes.
                self.seen[id(own)] = own
            kind = own if inspect.isroutine(own) or isinstance(own, type) else type(own)
            content = getattr(kind, "__name__", None), list(parts)
            self.hidden.note_value(own, kind)
            for name, part in parts.items():
                self.visit(part, place + name, depth - 1)
        checksum = f"{mark}{zlib.crc32(repr(content).encode())}"
        self.found[place] = repr(own) if isinstance(own, int | float) else checksum

    def _parts(self, own: Any) -> Parts:
        if isinstance(own, tuple | list | deque):  # A list that has grown shares no place.
            return (
                (f"[{at} of {len(own)}]", part) for at, part in enumerate(islice(own, _MOST_ITEMS))
            )
        if isinstance(own, dict):
            keys = [key for key in own if key in self.named] or islice(own, _MOST_ITEMS)
            return ((f"[{_content(key) or at}]", own[key]) for at, key in enumerate(keys))
        if isinstance(own, Mapping):  # Such as a ConfigParser. Its other items may be costly.
            items = [(f"[{key!r}]", own[key]) for key in sorted(self.named) if _has(own, key)]
            return *items, *self._members(own)
        if isinstance(own, partial):
            keywords = ((f".{name}", part) for name, part in own.keywords.items())
            return (".func", own.func), (".args", own.args), *keywords
        if isinstance(own, MethodType):
            return (".__func__", own.__func__), (".self", own.__self__)
        if isinstance(own, BuiltinMethodType):
            return [(".self", own.__self__)]
        if isinstance(own, staticmethod | classmethod | property):
            return [(".__func__", own.fget if isinstance(own, property) else own.__func__)]
        if isinstance(own, FunctionType):
            return self._code_and_what_it_reads(own)
        if isinstance(own, ModuleType) and is_library(vars(own)):
            return [(".__name__", own.__name__)]
        if isinstance(own, Enum):
            return [(".value", own.value)]
        if hasattr(type(own), "iloc"):  # A table of pandas.
            return [(".values", own.to_numpy().tolist()), (".index", own.index.tolist())]
        return self._members(own)

    def _code_and_what_it_reads(self, function: FunctionType) -> Parts:
        code = function.__code__
        yield ".__defaults__", (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                yield f".{name}", cell.cell_contents
        if is_library(function.__globals__):  # Its globals hold such things as the time.
            return
        yield ".__code__", code
        steps = (own for own in _instructions(code) if own.opname != "BINARY_SUBSCR")
        for step, following in pairwise(steps):
            self.hidden.note_step(step)
            if step.opname in _LOADS and following.argval not in ("append", "extend"):
                self.read.add(str(step.argval))
            if step.opname == "LOAD_GLOBAL":
                yield f".{step.argval}", function.__globals__.get(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"):
                words = step.argval if isinstance(step.argval, tuple) else [step.argval]
                self.named.update(word for word in words if isinstance(word, str))

    def _members(self, own: Any) -> Parts:
        """A library's code is not read, so all settings of one of its losses count."""
        module = sys.modules.get(type(own).__module__)
        whole = callable(own) and not isinstance(own, type) and module and is_library(vars(module))
        for owner in own.__mro__ if isinstance(own, type) else (own, *type(own).__mro__):
            prefix = "." if owner is own else f".{owner.__name__}."
            for name, member in [*getattr(owner, "__dict__", {}).items()]:
                if name in self.named or (whole and owner is own and not name.startswith("__")):
                    in_a_slot = isinstance(member, MemberDescriptorType)
                    yield prefix + name, getattr(own, name, None) if in_a_slot else member
        if isinstance(own, torch.nn.Module):
            held = (
                own.named_children(),
                own.named_parameters("", False),
                own.named_buffers("", False),
            )
            yield from ((f".{name}", member) for members in held for name, member in members)


def _has(mapping: Mapping[Any, Any], key: str) -> bool:
    with suppress(Exception):  # Its keys need not be text.
        return key in mapping
    return False


def _content(own: Any) -> object:
    """None for what has parts."""
    if isinstance(own, int | float | str | bytes | np.generic | slice | range | count | None):
        return repr(own)
    if isinstance(own, set | frozenset):
        return sorted(str(_content(part)) for part in own)
    if isinstance(own, CodeType):
        return own.co_code, own.co_names, _content(own.co_consts)
    if isinstance(own, tuple) and None not in (parts := [_content(part) for part in own]):
        return parts
    if isinstance(own, torch.Tensor) and not torch.nn.parameter.is_lazy(own):
        return _content(tensor_as_array(own))
    if any(own is generator for generator in GLOBAL_GENERATORS):
        return "it follows the seed"
    if isinstance(own, np.random.Generator):
        return repr(own.bit_generator.state)
    if isinstance(own, np.random.RandomState | torch.Generator):
        return _content(own.get_state())
    if isinstance(own, random.Random):
        return own.getstate()
    if isinstance(own, np.ndarray):
        return own.shape, 0 if own.dtype.hasobject else zlib.crc32(own.tobytes())
    return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in (own for own in code.co_consts if isinstance(own, CodeType)):
        yield from _instructions(inner)
