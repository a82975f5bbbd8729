"""Inputs from CSV: a list of spikes, of camera events, or a table with a row for each step."""

from __future__ import annotations

import math

import numpy as np

from neurocomp.base.arrays import Array, nearest
from neurocomp.base.errors import FileError
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_SPIKE_COUNT
from neurocomp.data.events import EVENT
from neurocomp.formats.spreadsheet import Table

_STEP, _TIME_MS = ("step", "timestep", "time_step"), ("time_ms", "t_ms", "time (ms)")
_BARE_TIME = ("time", "t", "timestamp", "times")
_NEURON = ("neuron", "neuron_id", "index", "id", "channel", "unit", "i", "sender")


def _whole(table: Table, column: int, below: float = 2**53) -> Array:
    values = np.array(table.numbers(column))
    if (
        wrong := np.flatnonzero((values != np.rint(values)) | (values < 0) | (values >= below))
    ).size:
        raise FileError(
            f"line {table.lines[wrong[0]]} has {values[wrong[0]]:g} under "
            f"{table.header[column]!r}, "
            f"which must be a whole number from 0 to {below - 1:,.0f}"
        )
    return values.astype(np.int64)


def table_as_events(table: Table) -> Array | None:
    columns = [
        table.find(names) for names in (["x"], ["y"], ["t", "timestamp"], ["p", "polarity", "on"])
    ]
    if not all(columns):
        return None
    events = np.empty(len(table.rows), EVENT)
    events["x"], events["y"] = (_whole(table, found[0], 2**16) for found in columns[:2])
    events["t"], events["p"] = (
        _whole(table, columns[2][0]),
        np.array(table.numbers(columns[3][0])) > 0,
    )
    return events


def table_as_array(
    table: Table, shape: tuple[int, ...], dt: float, steps: int | None, any_width: bool
) -> Array:
    if table.find(_NEURON) and table.find((*_STEP, *_TIME_MS, *_BARE_TIME)):
        return _spike_list(table, shape, dt, steps)
    clocks = table.find((*_STEP, *_TIME_MS, *_BARE_TIME, "time_s", "date", "datetime"))
    columns = [at for at in range(len(table.rows[0])) if at not in clocks and table.has_numbers(at)]
    if not clocks:
        table.require_no_gaps()
    elif not any_width:  # A signal that is to be encoded keeps its own sampling rate.
        _require_a_row_a_step(table, dt)
    shape = (len(columns),) if any_width and columns else shape
    if len(columns) != math.prod(shape):
        raise FileError(
            f"it has {len(columns)} columns of values for an input of {math.prod(shape)}; "
            "a list of spikes needs the columns neuron, and step or time_ms"
        )
    return np.array([table.numbers(at) for at in columns]).T.reshape(-1, *shape)


def _require_a_row_a_step(table: Table, dt: float) -> None:
    for names, step in ((_STEP, 1), (_TIME_MS, dt), (["time_s"], dt / 1000)):
        for at in table.find(names):
            gaps = np.diff(table.numbers(at))
            if (uneven := np.flatnonzero(np.abs(gaps - step) > step / 2)).size:
                raise FileError(
                    f"{table.header[at]!r} moves by {gaps[uneven[0]]:g} at line "
                    f"{table.lines[uneven[0] + 1]}, but a row must be one step, which is {step:g}"
                )


def _require_milliseconds(times: Array, cells: Array, dt: float) -> None:
    """Times in seconds crowd into a few steps. `cells` holds each spike's neuron and step."""
    distinct = np.unique(np.vstack([cells, times]), axis=1).shape[1]
    if 0 < times.max() < dt / 2 or distinct > 2 * np.unique(cells, axis=1).shape[1]:
        raise FileError("its times look like seconds; give them in ms, under the name time_ms")


def _spike_list(table: Table, shape: tuple[int, ...], dt: float, steps: int | None) -> Array:
    clocks, neurons = table.find((*_STEP, *_TIME_MS, *_BARE_TIME)), table.find(_NEURON)
    samples, counts = table.find(["sample", "trial"]), table.find(["count"])
    known = clocks + neurons + samples + counts
    # Notes may be left aside, but a column of numbers might be meant as weights or times.
    unknown = any(table.has_numbers(at) for at in range(len(table.header)) if at not in known)
    if unknown or len(clocks + neurons) != 2:
        raise FileError(
            "a list of spikes has the columns neuron, step or time_ms, and maybe sample and count"
        )
    if table.find(_STEP):
        step = _whole(table, clocks[0])
    else:  # As everywhere, a bare time is in ms.
        times = np.array(table.numbers(clocks[0]))
        if np.abs(times).max() > 2**53 * dt:
            raise FileError(f"line {table.lines[int(np.abs(times).argmax())]} has too large a time")
        step = nearest(times / dt)
        if step.min() < 0:
            raise FileError(f"line {table.lines[int(step.argmin())]} has a negative time")
    sample = _whole(table, samples[0]) if samples else np.zeros(len(step), int)
    full = (int(sample.max()) + 1, steps or int(step.max()) + 1, math.prod(shape))
    if 4 * math.prod(full) > MAX_ARRAY_BYTES:
        raise FileError(
            f"it spans {full[0]:,} samples of {full[1]:,} steps, which is too many to hold"
        )
    neuron, kept = _whole(table, neurons[0], full[2]), step < full[1]
    if table.find(_BARE_TIME):
        _require_milliseconds(times, np.stack([sample, neuron, step]), dt)
    count = _whole(table, counts[0], MAX_SPIKE_COUNT + 1) if counts else np.ones(len(step), int)
    raster = np.zeros(full, np.int32)
    np.add.at(raster, (sample[kept], step[kept].astype(np.int64), neuron[kept]), count[kept])
    return raster.reshape(*full[0 if samples else 1 : 2], *shape)
