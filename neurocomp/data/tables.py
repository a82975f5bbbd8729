"""Inputs from a table: a list of spikes, a list of events, or a row for each step."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_SPIKE_COUNT
from neurocomp.data.clocks import clocks_of, is_clock, require_a_row_a_step, spike_steps
from neurocomp.data.event_tables import EVENT_TITLES, POLARITY, event_columns
from neurocomp.formats.spreadsheet import Header
from neurocomp.formats.table import Table, key, words
from neurocomp.formats.time_units import STEPS

_NEURON = (
    *("neuron", "neurons", "neuron_id", "neuron_index", "index", "id", "i", "channel"),
    *("unit", "units", "unit_id", "sender", "senders", "cell", "cell_id", "gid"),
    *("cluster", "cluster_id", "spike_clusters", "node_id", "node_ids"),
)
_NUMBERED_BY_NEST = ("sender", "senders", "gid")  # Its nodes count from 1, across all populations.
SAMPLE = tuple(
    f"{own}{end}" for own in ("sample", "trial") for end in ("", "_id", "_num", "_number", " #")
)
LABELS = ("label", "labels", "class")
_COUNTERS = ("index", "id", "row", "frame", "sample")
# Text under these titles is more than a note.
_TELLING = (*POLARITY, "sign", "port", "delay", "node", "population", "layer")
_TITLES = set(map(key, (*_NEURON, *SAMPLE, *EVENT_TITLES, "count")))


@dataclass(frozen=True)
class Wanted:
    """What the network takes: one input node's shape, or a place for each of several `names`.

    `first_neuron` and `first_sample` are where a spike list starts to count, if the user said.
    """

    names: Sequence[str]
    shape: tuple[int, ...]
    dt: float
    currents: bool
    any_width: bool
    first_neuron: int | None = None
    first_sample: int | None = None
    picked: bool = False  # The user named the columns to take.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_title(self, cell: str) -> bool:
        return cell in self.names or key(cell) in _TITLES or is_clock(cell)


def holds_events(table: Table, wanted: Wanted) -> bool:
    """Columns t, x and y may also be a path, with a row for each step."""
    found = event_columns(table)
    if not {"t", "x"} <= found.keys():
        return False
    if wanted.any_width or (wanted.currents and len(found) < 4):
        return len(found) == 4
    return len(_value_columns(table)) != wanted.size or (len(found) == 4 and wanted.size > 3)


def table_as_array(
    table: Table, wanted: Wanted, steps: int | None, time_unit: str | None, header: Header
) -> Array:
    if table.doubtful:
        raise FileError(
            f"line {table.lines[0]} mixes text and numbers; pass header=True if it holds the "
            "names of the columns, or header=False if it holds values"
        )
    if neurons := _neuron_columns(table, wanted):
        return _spike_list(table, neurons, wanted, steps, time_unit)
    if (wanted.first_neuron, wanted.first_sample) != (None, None):
        raise FileError("it is no list of spikes, so first_neuron= and first_sample= cannot apply")
    columns = _value_columns(table)
    for at in {*columns} & {*table.find([*SAMPLE, *LABELS])} if not wanted.picked else ():
        if table.header[at] not in wanted.names:
            raise FileError(
                f"{table.title(at)} seems to be no input; list the inputs with columns="
            )
    shape = (len(columns),) if wanted.any_width and columns else wanted.shape
    if len(columns) != math.prod(shape):
        raise FileError(
            f"it has {len(columns)} columns of values for an input of {math.prod(shape)}; "
            + _advice_on_width(table, columns, math.prod(shape))
        )
    values = np.array([table.numbers(at) for at in _in_order(table, columns, wanted)]).T
    if header is None and not table.header and not wanted.currents and _may_list_spikes(values):
        raise FileError(
            "it has no header, and may list spikes; name its columns, as in "
            "header='neuron,time_ms', or pass header=False if each row is a step"
        )
    if header is None and not table.header and len(columns) > 1 and table.may_have_index:
        raise FileError(
            "it has no header, and its first column counts the rows; pass header=False if that "
            "is an input, or else delete it"
        )
    clocks = clocks_of(table)
    if not clocks or time_unit == STEPS:
        table.require_no_gaps()
    if not clocks and table.header and not table.header[0] and _is_time_index(table):
        clocks = [0]
    if not clocks and time_unit not in (None, STEPS):
        raise FileError("it has no column of times, so time_unit= cannot apply")
    if not wanted.any_width:  # A signal that is to be encoded keeps its own sampling rate.
        for at in [at for at in clocks if table.has_numbers(at)] or clocks:
            require_a_row_a_step(table, at, wanted.dt, time_unit)
    return values.reshape(-1, *shape)


def _advice_on_width(table: Table, columns: list[int], size: int) -> str:
    if not table.header:
        return (
            "if it lists spikes or events, name its columns, as in header='neuron,time_ms' "
            "or header='t,x,y,p'"
        )
    aside = [table.title(at) for at in range(len(table.columns)) if at not in columns]
    if len(columns) < size and aside:
        advice = f"left out as time, row numbers, text or empty: {', '.join(aside[:8])}"
    else:
        advice = "pick them with columns=" if len(columns) > size else "add the others"
    return f"{advice} (a list of spikes has the columns neuron, and step or time_ms)"


def _is_time_index(table: Table) -> bool:
    """pandas writes times, too, as a first column without a name."""
    return table.has_numbers(0) or ":" in table.columns[0][0]


def _counts_rows(table: Table, column: int) -> bool:
    cells = table.columns[column]
    return any(all(cell == str(row) for row, cell in enumerate(cells, start)) for start in (0, 1))


def _value_columns(table: Table) -> list[int]:
    aside = clocks_of(table) + table.find([""])
    aside += [at for at in table.find(_COUNTERS) if _counts_rows(table, at)]
    return [at for at in range(len(table.columns)) if at not in aside and table.has_numbers(at)]


def _in_order(table: Table, columns: list[int], wanted: Wanted) -> list[int]:
    """Columns that are named after the input nodes go to those; others go by their position."""
    if len(wanted.names) != len(columns) or not table.header:
        return columns
    places = {table.header[at]: at for at in columns}
    if all(name in places for name in wanted.names):
        return [places[name] for name in wanted.names]
    # A title may end in a unit.
    loose = {"".join(words(title)[:-1]): at for title, at in places.items()}
    loose |= {key(re.sub(r"[(\[].*", "", title)): at for title, at in places.items()}
    loose |= {key(title): at for title, at in places.items()}
    found = [loose.get(key(name)) for name in wanted.names]
    if len(set(named := [at for at in found if at is not None])) == len(found):
        return named
    if any(at not in (None, own) for at, own in zip(found, columns, strict=False)):
        raise FileError(
            "only some of its columns are named after input nodes; name one after each of "
            + ", ".join(wanted.names[:16])
        )
    return columns


def require_numbered_in_order(table: Table) -> None:
    """ch1, ch10, ch2 were sorted as text, and may be meant by number or by position."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9})", table.header[at]) for at in _value_columns(table)]
    numbered = [(part[1], int(part[2])) for part in parts if part]
    if len(numbered) == len(parts) and len(dict(numbered)) == 1 and numbered != sorted(numbered):
        ordered = ",".join(f"{stem}{number}" for stem, number in sorted(numbered)[:3])
        raise FileError(
            f"its columns are numbered out of order; list them as the input takes them, as in "
            f"columns='{ordered}{',...' * (len(numbered) > 3)}'"
        )


def _may_list_spikes(values: Array) -> bool:
    """Whether one of two columns could name the inputs, and the other hold times."""
    return values.shape[1] == 2 and any(
        set(neurons) <= {0, 1} and times.max() > 3 and 2 * len(set(times)) > len(times)
        for neurons, times in (values.T, values.T[::-1])
    )


def _neuron_columns(table: Table, wanted: Wanted) -> list[int]:
    """The columns that name a neuron, if this is a list of spikes."""
    found = table.find(_NEURON) if clocks_of(table) else []
    if wanted.currents or wanted.any_width:  # Then I is a current.
        found = [at for at in found if at not in table.find("i")]
    found = [at for at in found if table.header[at] not in wanted.names]
    counters = [at for at in found if at in table.find(_COUNTERS) and _counts_rows(table, at)]
    others = set(_value_columns(table)) - {*table.find([*SAMPLE, "count"])}
    if len(found) > len(counters) or others:
        return [at for at in found if at not in counters]
    return found


def _spike_list(
    table: Table, neurons: list[int], wanted: Wanted, steps: int | None, time_unit: str | None
) -> Array:
    clocks, samples, counts = clocks_of(table), table.find(SAMPLE), table.find(["count"])
    if max(map(len, (neurons, clocks, samples, counts))) > 1:
        raise FileError(
            "a list of spikes has one column each for neuron, step or time_ms, and maybe sample "
            "and count; delete or rename the others"
        )
    # Notes may be left aside, but a column of numbers might be meant as weights or times.
    for at in {*_value_columns(table), *table.find(_TELLING)} - {*neurons, *samples, *counts}:
        needed = ",".join(table.header[at] for at in neurons + samples + counts)
        raise FileError(
            f"a list of spikes has no use for {table.title(at)}. If it says how many spikes a row "
            "stands for, name it count, and if it numbers the trials, sample; if it does not "
            f"matter, columns={needed!r} leaves it out"
        )
    step = spike_steps(table, clocks[0], wanted.dt, time_unit, steps)
    sample = (
        _sample_numbers(table, samples[0], wanted) if samples else np.zeros(len(step), np.int64)
    )
    full = (int(sample.max()) + 1, steps or int(step.max()) + 1, wanted.size)
    if 4 * math.prod(full) > MAX_ARRAY_BYTES:
        raise FileError(
            f"it spans {full[0]:,} samples of {full[1]:,} steps, which is too many to hold"
        )
    places, cells = {name: at for at, name in enumerate(wanted.names)}, table.cells(neurons[0])
    if set(cells) <= places.keys():
        neuron = np.array([places[cell] for cell in cells])
    else:
        neuron = _neuron_numbers(table, neurons[0], wanted)
    count = table.whole_numbers(counts[0], MAX_SPIKE_COUNT + 1) if counts else np.ones_like(step)
    raster, kept = np.zeros(full, np.int32), step < full[1]
    np.add.at(raster, (sample[kept], step[kept], neuron[kept]), count[kept])
    return raster.reshape(*full[0 if samples else 1 : 2], *wanted.shape)


def _neuron_numbers(table: Table, column: int, wanted: Wanted) -> Array:
    found, first = table.whole_numbers(column), wanted.first_neuron
    numbered_by_nest = column in table.find(_NUMBERED_BY_NEST)
    from_one = re.search(
        r"\b(1|one)[- ](based|indexed)|\b(from|at) (1|one)\b", table.remarks.lower()
    )
    if (
        first is None
        and found.min()
        and (numbered_by_nest or from_one or found.max() == wanted.size)
    ):
        raise FileError(
            f"{table.title(column)} runs from {found.min()} to {found.max()}, and so may not "
            f"count from 0; say which number the first of the {wanted.size:,} inputs has, as in "
            "first_neuron=1"
        )
    return table.whole_numbers(column, wanted.size + (first or 0), first or 0) - (first or 0)


def _sample_numbers(table: Table, column: int, wanted: Wanted) -> Array:
    first = wanted.first_sample
    if first is None and (lowest := table.whole_numbers(column).min()):
        raise FileError(
            f"{table.title(column)} starts at {lowest}; pass first_sample={lowest} if that is the "
            "first, or first_sample=0 if those before it are silent"
        )
    return table.whole_numbers(column, least=first or 0) - (first or 0)
