"""Events from a table with a row for each, as faery and cameras' own programs write it."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError
from neurocomp.data.binning import Sensor, in_microseconds
from neurocomp.data.clocks import clocks_of
from neurocomp.formats.table import Table, key
from neurocomp.formats.time_units import ASK_UNIT, require_no_other_unit, unit_of

POLARITY = ("p", "polarity", "pol", "on")
EVENT_TITLES = ("x", "y", *POLARITY)
_IN_MICROSECONDS = ("t", "ts", "timestamp")
_TELLING_TIMES, _PIXEL_PAUSE_US = 32, 500
_POLARITIES = {"on": "1", "off": "0", "+": "1", "-": "0"}


def event_columns(table: Table) -> dict[str, list[int]]:
    found = {"x": table.find("x"), "y": table.find("y"), "p": table.find(POLARITY)}
    return {name: own for name, own in (found | {"t": clocks_of(table)}).items() if own}


def table_as_events(table: Table, time_unit: str | None) -> tuple[Array, Sensor | None]:
    """The events, with t in µs, and the size of the sensor if the header gives it."""
    columns = {name: found[0] for name, found in event_columns(table).items()}
    if not {"x", "t"} <= columns.keys():
        raise FileError("a table of events has the columns t and x, and maybe y and p")
    for at, title in enumerate(table.header):
        if title and at not in columns.values() and table.has_numbers(at):
            kept = ",".join(table.header[at] for name, at in columns.items() if name != "t")
            raise FileError(
                f"events have no use for {title!r}; delete it, or leave it out with "
                f"columns={kept!r}"
            )
    title = table.header[columns["t"]]
    if (unit := unit_of(title, time_unit)) is None and key(title) not in _IN_MICROSECONDS:
        raise FileError(f"{title!r} names no unit; {ASK_UNIT}")
    if unit is None:
        require_no_other_unit(table.remarks, title, "us")
    fields = {"t": in_microseconds(table.numbers(columns["t"]), unit)}
    fields |= {name: table.whole_numbers(columns[name], 2**16) for name in "xy" if name in columns}
    if unit is None and _too_busy_for_microseconds(fields):
        raise FileError(f"in microseconds, {title!r} is too short for so many events; {ASK_UNIT}")
    if "p" in columns:
        polarity = table.only([columns["p"]])
        cells = [_POLARITIES.get(cell.lower(), cell) for cell in polarity.columns[0]]
        fields["p"] = replace(polarity, columns=[cells]).numbers(0)
    events = np.empty(len(table.lines), [(name, own.dtype) for name, own in fields.items()])
    for name, values in fields.items():
        events[name] = values
    titles = " ".join(table.header[columns[name]] for name in "xy" if name in columns)
    size = re.fullmatch(r"x@(\d{1,5}) y@(\d{1,5})", titles)
    return events, (int(size[1]), int(size[2])) if size else None


def _too_busy_for_microseconds(fields: dict[str, Array]) -> bool:
    """Times in ms fill most whole numbers, and as µs would have pixels fire faster than any can."""
    span, distinct = np.ptp(fields["t"]), len(np.unique(fields["t"]))
    pixels = len(np.unique(fields["x"] + (fields.get("y", 0) << 16)))
    per_pixel = len(fields["t"]) / pixels
    return bool(distinct >= max(_TELLING_TIMES, span / 4) and span < per_pixel * _PIXEL_PAUSE_US)
