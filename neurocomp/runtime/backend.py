"""What a backend is given, and how one is found."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol, cast

from neurocomp.base.arrays import Array
from neurocomp.base.errors import BackendError, InputError, choices
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.runtime.changes import Change
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.tally import Tally

_BUILT_IN = {"emulator": "neurocomp_emulator", "lava": "neurocomp_lava"}
_ENTRY_POINTS = "neurocomp.backends"


def progress_callback(given: Callable[[float], None] | None) -> Callable[[float], None]:
    if given is not None and not callable(given):
        raise InputError(f"progress takes a function, such as print, not {given!r}")
    return given or _ignore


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


@dataclass(frozen=True, eq=False)
class Setup:
    """A session's settings. If `strict`, a current that would wrap may be refused beforehand."""

    mapping: CoreMapping
    plan: RecordPlan
    seed: int
    strict: bool
    options: Mapping[str, Any] = field(default_factory=dict)


def require_options(options: Mapping[str, Any], *known: str) -> None:
    """Refuses any option that a backend does not know."""
    for name in options.keys() - set(known):
        raise InputError(f"this backend has no option {name!r}; {choices(name, known)}")


class Terms(NamedTuple):
    """How far a `Burst` may go on by itself: for `steps`, on inputs from `low` to `high`.

    It also ends when one of these populations overflows or saturates, and when one of these
    plastic projections clips a reward, or more than `clips` traces.
    """

    steps: int
    low: Array
    high: Array
    overflows: Collection[int]
    saturations: Collection[int]
    learners: Collection[int]
    clips: int


# A step of a burst was taken; taken, and was its last; not taken, for its input; or came too late.
TAKEN, NOTABLE, DECLINED, CLOSED = range(4)


class Burst(Protocol):
    """Single steps with no bookkeeping between them, which a stepper may offer as `burst(terms)`.

    Any call that changes or counts the stepper's state closes it.
    """

    @property
    def first_step(self) -> int:
        """The steps that had been taken when it began."""

    @property
    def inputs(self) -> Array:
        """A row for each step that was taken."""

    def step(self, row: Array, out: Array, /) -> int:
        """Takes all input nodes' values, and writes the integers of all outputs."""


class Stepper(Protocol):
    """One sample whose state lasts between calls. It can be copied, pickled and interrupted."""

    @property
    def steps(self) -> int:
        """The steps taken since the last reset."""

    def reset(self) -> None:
        """Returns to the initial state."""

    def advance(self, batch: Batch) -> tuple[Recording, Tally]:
        """Runs on, and gives these steps' recording with the tally of all steps so far."""

    def read(self, population: int, state: str) -> Array:
        """The present integers of one state variable."""

    def learnt(self, number: int, variable: str) -> Array:
        """The present weights or tags of a plastic projection."""

    def change(self, change: Change) -> None:
        """Does it before the next step, or raises `BackendError`."""

    def tally(self) -> Tally:
        """What was counted since the last reset."""


class Backend(Protocol):
    """Something that runs a mapping and counts. tests/test_backends.py is its conformance suite."""

    def run(self, job: Job) -> tuple[Recording, Tally]:
        """Runs each sample from the initial state. Traces hold the circuit's integers."""

    def start(self, setup: Setup) -> Stepper:
        """Begins a session. `RestartingStepper` makes one out of `run`."""


def find_backend(name: str) -> Backend:
    if name in _BUILT_IN:
        return cast(Backend, importlib.import_module(_BUILT_IN[name]))
    plugins = {point.name: point for point in entry_points(group=_ENTRY_POINTS)}
    if name not in plugins:
        raise InputError(f"there is no backend {name!r}; {choices(name, [*_BUILT_IN, *plugins])}")
    try:
        backend = plugins[name].load()
    except (ImportError, AttributeError) as error:
        raise BackendError(f"the backend {name!r} cannot be loaded: {error}") from error
    if isinstance(backend, type) or not hasattr(backend, "run"):
        raise BackendError(f"the backend {name!r} must be an instance or a module with run(job)")
    return cast(Backend, backend)
