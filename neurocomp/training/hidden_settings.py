"""Where a loss may have settings from that its `identity_of` does not list."""

from __future__ import annotations

import dis
import inspect
import site
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import ModuleType
from typing import Any

import torch

# Libraries that compute only from what they are given, but for the readers.
_PLAIN_LIBRARIES = {
    *("builtins", "abc", "typing", "types", "enum", "dataclasses", "collections", "contextlib"),
    *("functools", "itertools", "operator", "_operator", "math", "random", "_random", "logging"),
    *("argparse", "configparser", "numpy", "scipy", "torch", "snntorch", "neurocomp"),
}
_READERS = {
    *("open", "input", "eval", "load", "loadtxt", "genfromtxt", "fromfile"),
    *("read", "read_text", "read_bytes", "readline", "readlines", "environ", "getenv"),
}
# Ways to use a number that leave no trace in the terms of the loss.
_ORDERINGS, _BUILT_IN_LIMITS = {"<", "<=", ">", ">="}, {"min", "max"}
_WITHOUT_GRADIENT = {"lt", "le", "gt", "ge", "less", "greater", "numpy", "detach", "no_grad"}
_COMPILERS = "torch._dynamo", "torch.jit"


@dataclass(eq=False)
class HiddenSettings:
    """`readers` fetch values from outside, and `libraries` might. If the loss `decides` by a value,
    that need not show in any batch so far.
    """

    readers: set[str] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)
    decides: bool = False

    @property
    def any_source(self) -> str | None:
        return min(self.readers or self.libraries, default=None)

    @property
    def deciding_reader(self) -> str | None:
        return min(self.readers) if self.readers and self.decides else None

    def note_step(self, step: dis.Instruction) -> None:
        name = step.argval if step.opcode in dis.hasname else ""
        self.readers |= {name} & _READERS
        if step.opname == "IMPORT_NAME":
            self.libraries |= {step.argval.partition(".")[0]} - _PLAIN_LIBRARIES
        self.decides |= (
            name in _WITHOUT_GRADIENT
            or (step.opname == "LOAD_GLOBAL" and name in _BUILT_IN_LIMITS)
            or (step.opname == "COMPARE_OP" and step.argval in _ORDERINGS)
        )

    def note_value(self, own: Any, kind: Any) -> None:
        module = own.__name__ if isinstance(own, ModuleType) else getattr(kind, "__module__", None)
        package = str(module).partition(".")[0]
        if package in sys.modules and is_library(vars(sys.modules[package])):
            self.libraries |= {package} - _PLAIN_LIBRARIES
        if inspect.isroutine(own):
            self.readers |= {getattr(own, "__name__", "")} & _READERS
        if hasattr(type(own), "__getattr__") and not isinstance(own, torch.nn.Module | Enum):
            self.readers.add(f"the class {type(own).__name__}")
        defined_in = own.__globals__.get("__name__") if inspect.isfunction(own) else module
        self.decides |= str(defined_in).startswith(_COMPILERS)


def is_library(names: Mapping[str, Any]) -> bool:
    """Whether a module's names are those of Python itself or of an installed package."""
    installed = (*site.getsitepackages(), site.getusersitepackages())
    package = str(names.get("__name__")).partition(".")[0]
    return package in sys.stdlib_module_names or str(names.get("__file__")).startswith(installed)
