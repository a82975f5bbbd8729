"""What a backend is given, and how one is found."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, Protocol, cast

from neurocomp.errors import InputError, choices
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.tally import Tally

_BUILT_IN = {"emulator": "neurocomp_emulator", "lava": "neurocomp_lava"}
_ENTRY_POINTS = "neurocomp.backends"


def _ignore(done: float) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Job:
    """`progress` takes the part of the work that is done, from 0 to 1."""

    mapping: CoreMapping
    batch: Batch
    plan: RecordPlan
    options: Mapping[str, Any] = field(default_factory=dict)
    progress: Callable[[float], None] = _ignore

    def require_options(self, *known: str) -> None:
        for name in self.options.keys() - set(known):
            raise InputError(f"this backend has no option {name!r}; {choices(name, known)}")


class Backend(Protocol):
    def run(self, job: Job) -> tuple[Recording, Tally]:
        """Runs each sample from the initial state. Traces hold the circuit's integers."""


def find_backend(name: str) -> Backend:
    if name in _BUILT_IN:
        return cast(Backend, importlib.import_module(_BUILT_IN[name]))
    plugins = {point.name: point for point in entry_points(group=_ENTRY_POINTS)}
    if name not in plugins:
        raise InputError(f"there is no backend {name!r}; {choices(name, [*_BUILT_IN, *plugins])}")
    return cast(Backend, plugins[name].load())
