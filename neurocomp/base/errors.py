"""Everything that a user can get wrong, and how it is told."""

from __future__ import annotations

import difflib
import importlib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

SHOWN_PROBLEMS = 20


class Lines(str):
    """Text that is safe to print, and whose line breaks are meant."""

    @classmethod
    def of(cls, lines: Iterable[object]) -> Lines:
        """One line for each of these."""
        return cls("\n".join(map(printable, lines)))


def printable(text: object) -> str:
    """Text for a terminal: the control characters that a name may hold are spelt out."""
    plain = text if isinstance(text, str) else str(text)
    if isinstance(plain, Lines) or plain.isprintable():
        return plain
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in plain)


class NeurocompError(Exception):
    """One or more problems, each naming its place, the value, the limit and the way out."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(map(printable, problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems)} problems:"]
        lines += [f"- {problem}" for problem in self.problems[:SHOWN_PROBLEMS]]
        if len(self.problems) > SHOWN_PROBLEMS:
            lines.append(f"- and {len(self.problems) - SHOWN_PROBLEMS} more")
        return "\n".join(lines)


class GraphError(NeurocompError):
    """The graph does not describe a network."""


class InputError(NeurocompError):
    """The inputs or options of a call are wrong."""


class RangeError(InputError):
    """The run left the range that the program was compiled for."""


class FileError(NeurocompError):
    """A file cannot be read or written."""


class FitError(NeurocompError):
    """A valid network that this chip cannot hold or cannot compute."""


class BackendError(NeurocompError):
    """A backend or an optional dependency is missing, or failed."""


class VerificationError(NeurocompError):
    """A network, circuit or mapping breaks its own rules: a damaged file, or our bug."""


class NeurocompWarning(UserWarning):
    """The result is usable, but differs from what was asked for."""


class Problems:
    """Collects problems, so that they are all reported at once."""

    def __init__(self, kind: type[NeurocompError]) -> None:
        self.kind = kind
        self.found: list[str] = []

    def add(self, problem: str) -> None:
        self.found.append(problem)

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            self.add(problem)

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Keeps whatever the block raises, prefixed with `place`."""
        try:
            yield
        except NeurocompError as error:
            self.found += [f"{place}: {problem}" for problem in error.problems]

    def raise_any(self) -> None:
        if self.found:
            raise self.kind(*self.found)


@contextmanager
def failing_at(place: object, kind: type[NeurocompError]) -> Iterator[None]:
    """Raises at once, as `kind`, whatever the block raises, prefixed with `place`."""
    problems = Problems(kind)
    with problems.at(str(place)):
        yield
    problems.raise_any()


def warn(*problems: str) -> None:
    """Gives one warning, laid out as an error with these problems would be."""
    warnings.warn(str(NeurocompError(*problems)), NeurocompWarning, stacklevel=3)


def choices(given: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or a list."""
    names = [str(name) for name in known]
    if close := difflib.get_close_matches(str(given), names[:10_000], n=1):
        return f"did you mean {close[0]!r}?"
    more = ", ..." if len(names) > 16 else ""
    return f"choose from {', '.join(names[:16])}{more}" if names else "there are none"


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BackendError(
            f"this needs {module}, from the extra {extra!r}: "
            f'run pip install ".[{extra}]" in the neurocomp folder'
        ) from error
