"""The column of a table that tells the time, and its unit."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, nearest
from neurocomp.base.errors import FileError
from neurocomp.formats.table import Table, words
from neurocomp.formats.time_units import (
    ASK_UNIT,
    MILLISECONDS,
    STEPS,
    require_no_other_unit,
    split_unit,
    unit_named,
    unit_of,
)

_STEMS = {"t", "ts", "time", "times", "timestamp", "timestamps", "spiketime", "spiketimes"}
_STEMS |= {"elapsed", "elapsedtime", "date", "datetime"}
# Whole numbers beyond this, over 100 s as ms, are as likely to be microseconds.
_LONGEST_BARE_MS = 100_000


def is_clock(title: str) -> bool:
    stem, unit = split_unit(title)
    if unit and not stem:
        return len(title) > 1  # "seconds" or "step", but not a signal called s.
    # "time (min)" is a clock too, though in no unit that is known.
    return stem in _STEMS or (len(parts := words(title)) == 2 and parts[0] in ("time", "timestamp"))


def clocks_of(table: Table) -> list[int]:
    found = [at for at, title in enumerate(table.header) if is_clock(title)]
    # Beside another clock, T is a temperature.
    return [at for at in found if table.header[at] != "T"] or found


def has_no_unit(title: str) -> bool:
    """Whether the title says "time" and no more."""
    stem, unit = split_unit(title)
    return unit is None and stem in _STEMS


def spike_steps(
    table: Table, clock: int, dt: float, time_unit: str | None, count: int | None
) -> Array:
    """The step that is nearest to each row's time, among the `count` that last until then."""
    title = table.header[clock]
    if (unit := unit_of(title, time_unit)) == STEPS:
        return table.whole_numbers(clock)
    times = table.numbers(clock)
    if unit is None and not (
        has_no_unit(title) and first_fraction(times) is None and times.max() <= _LONGEST_BARE_MS
    ):
        raise FileError(
            f"{title!r} runs from {times.min():g} to {times.max():g}, which may be seconds or "
            f"another unit; {ASK_UNIT}, or name it time_ms or time_s"
        )
    if unit is None:
        require_no_other_unit(table.remarks, title, "ms")
    step_size = dt / MILLISECONDS[unit or "ms"]
    if np.abs(times).max() > 2**53 * step_size:
        raise FileError(f"line {table.lines[int(np.abs(times).argmax())]} has too large a time")
    steps = nearest(times / step_size)
    if steps.min() < 0:
        raise FileError(f"line {table.lines[int(steps.argmin())]} has a negative time")
    if count is not None:
        steps[(steps == count) & (times / step_size < count - 1e-6)] = count - 1
    return steps.astype(np.int64)


def require_a_row_a_step(table: Table, clock: int, dt: float, time_unit: str | None) -> None:
    """Each row's time, from the first row's, must be nearest to the step that the row fills."""
    if unit_named(time_unit) == STEPS:
        return
    title, name = table.header[clock], table.title(clock)
    anyway = "time_unit='steps' takes each row as a step whatever its time"
    if not table.has_numbers(clock):
        raise FileError(f"{name} holds no plain numbers, so its rate cannot be checked; {anyway}")
    times, unit = table.numbers(clock), unit_of(title, time_unit)
    if unit is None and title:
        require_no_other_unit(table.remarks, title, "ms")
    sizes = {STEPS: 1.0} | {name: dt / size for name, size in MILLISECONDS.items()}
    # A row index counts rows. A bare time is believed where, as ms or as seconds, it keeps step.
    tried = [unit] if unit else [STEPS] if not title else ["ms", "s"] * has_no_unit(title)
    rows = np.arange(len(times))
    with np.errstate(over="ignore"):
        astray = [np.abs((times - times[0]) / sizes[own] - rows) > 0.499 for own in tried]
    if not all(wrong.any() for wrong in astray):
        return
    if unit is None:
        raise FileError(
            f"{name} does not move by one step of {dt:g} ms a row; {ASK_UNIT}; {anyway}"
        )
    row, spacing = int(astray[0].argmax()), (times[-1] - times[0]) / rows[-1]
    even = spacing > 0 and np.abs((times - times[0]) / spacing - rows).max() < 0.499
    way_out = (
        f"give the graph dt={spacing * MILLISECONDS[unit]:.12g} or resample the table"
        if even and unit != STEPS
        else "give it one row for each step, in order"
    )
    raise FileError(
        f"{name} moves by {times[row] - times[row - 1]:g} at line {table.lines[row]}, but a row "
        f"must be one step, which is {sizes[unit]:g}; {way_out} ({anyway})"
    )
