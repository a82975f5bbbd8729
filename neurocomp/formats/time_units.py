"""Units of time, as the title of a column or the option `time_unit` gives them."""

from __future__ import annotations

import re

from neurocomp.base.errors import FileError, InputError, choices
from neurocomp.formats.table import words

STEPS = "steps"
ASK_UNIT = "say what unit it is in, with time_unit='s', 'ms' or 'us'"
MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "s": "s sec secs second seconds",
        "ms": "ms msec millis millisecond milliseconds",
        "us": "us \N{GREEK SMALL LETTER MU}s usec micros microsecond microseconds",
        "ns": "ns nsec nanosecond nanoseconds",
        STEPS: "step steps timestep timesteps tick ticks",
    }.items()
    for spelling in spellings.split()
}
_ODD_UNITS = ("min", "minutes", "hours", "frames", "samples", "bins", "cycles")


def split_unit(title: str) -> tuple[str, str | None]:
    """("spiketime", "s") for "Spike time (s)", and ("time", None) for "time"."""
    parts = words(title)
    if parts and parts[-1] in _SPELLINGS:
        return "".join(part for part in parts[:-1] if part != "in"), _SPELLINGS[parts[-1]]
    return "".join(parts), None


def unit_named(time_unit: str | None) -> str | None:
    if time_unit is None:
        return None
    if (unit := _SPELLINGS.get(str(time_unit).casefold())) is None:
        raise InputError(f"time_unit is {time_unit!r}; {choices(None, [*MILLISECONDS, STEPS])}")
    return unit


def require_no_other_unit(remarks: str, title: str, assumed: str) -> None:
    """A comment may be the only place that gives the unit."""
    for line in remarks.splitlines():
        parts = re.findall(r"[^\W\d_]+", text := line.casefold())
        about_it = re.search(r"\b(t\b|ts\b|time|delay|latenc|units?\b)|seconds\b", text)
        other = any(
            _SPELLINGS.get(part, assumed) != assumed or part in _ODD_UNITS for part in parts
        )
        if about_it and (other or re.search(r"\b(in|of|units?:?) [\d.]+ ?[a-z]", text)):
            raise FileError(
                f"{title!r} names no unit, but a comment says {line[:80]!r}; {ASK_UNIT}"
            )


def unit_of(title: str, time_unit: str | None) -> str | None:
    """The unit that a column's title or the user states, if either does."""
    own, given = split_unit(title)[1], unit_named(time_unit)
    if own and given and own != given:
        raise InputError(f"its column {title!r} is in {own}, but time_unit is {time_unit!r}")
    return own or given
