"""Counts events into steps."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, numbers, positive_number, whole_number
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_SPIKE_COUNT
from neurocomp.formats.time_units import ASK_UNIT, MILLISECONDS, STEPS, unit_named

Sensor: TypeAlias = tuple[int, int]  # Width and height.
_FIELDS = {"x": ("x",), "y": ("y",), "t": ("t", "timestamp", "ts"), "p": ("p", "polarity", "on")}


def in_microseconds(times: Array, time_unit: str | None) -> Array:
    """Sensors count whole microseconds, so fractions without a unit are in doubt."""
    unit = unit_named(time_unit)
    if unit == STEPS:
        raise InputError(f"the time of an event cannot be in steps; {ASK_UNIT}")
    if unit is None and (fraction := first_fraction(times)) is not None:
        raise InputError(f"t holds {fraction:g}, so it may not be in microseconds; {ASK_UNIT}")
    factor = 1000 * MILLISECONDS[unit or "us"]
    if max(-float(times.min(initial=0)), float(times.max(initial=0))) * factor > 2**53:
        raise InputError(f"t reaches {times.max():g}, too much for its unit; {ASK_UNIT}")
    # Rounded, as 0.007 s in binary falls just short of the step that begins there.
    scaled = times.astype(np.float64) * factor
    return np.asarray(np.rint(scaled) if factor > 1 else scaled)


def bin_events(
    events: Array,
    shape: tuple[int, ...],
    step_us: float = 1000,
    steps: int | None = None,
    crop: tuple[int, int, int, int] | None = None,
    downsample: int = 1,
    start_us: int | None = None,
    sensor: tuple[int, int] | None = None,
    time_unit: str | None = None,
) -> Array:
    """Counts of events as `(steps, *shape)`, by default from the first event on.

    `events` has the fields x and t, and y and p if the sensor has those, as Tonic gives. `shape`
    is (2, height, width) with OFF before ON, or merges them as (1, height, width) or (height,
    width); without y it has no height. A flat shape holds the same in that order, for a `sensor`
    of (width, height). `crop` is (x, y, width, height), and is applied before `downsample`.
    """
    given = _fields(events)
    x, time = given["x"], in_microseconds(given["t"], time_unit)
    y, polarity = given.get("y", np.zeros_like(x)), given.get("p", np.ones_like(x))
    if not len(time) and steps is None:
        raise InputError("there are no events, so pass steps=")
    origin = float(time.min() if start_us is None and len(time) else start_us or 0)
    step = (time - origin) // positive_number(step_us, "step_us")
    steps = whole_number(step.max() + 1 if steps is None else steps, "steps", 1)
    shape = tuple(whole_number(side, "shape", 1) for side in shape)
    if steps * math.prod(shape) > MAX_ARRAY_BYTES // 2:
        raise InputError(
            f"{steps:,} steps of {shape} are too many to hold; use fewer steps, longer "
            "ones or a crop"
        )
    kept, x, y = (step >= 0) & (step < steps), x.astype(np.int64), y.astype(np.int64)
    seen = None if sensor is None else _sizes(sensor, "sensor", "width, height")
    one_row = seen is not None and seen[1] == 1 and len(shape) == 2
    if crop is not None:
        left, top, *seen = _sizes(crop, "crop", "x, y, width, height")
        x, y = x - left, y - top
        kept &= (x >= 0) & (x < seen[0]) & (y >= 0) & (y < seen[1])
    downsample = whole_number(downsample, "downsample", 1)
    x, y, on = x[kept] // downsample, y[kept] // downsample, polarity[kept] > 0
    if len(shape) != 1:
        channels, height, width = _grid(shape, "y" in given and not one_row)
    elif seen:
        channels, height, width = _flat_grid(shape[0], *(-(-side // downsample) for side in seen))
    else:
        _require_one_row(shape[0], "y" in given, x, on)
        channels, height, width = 1, 1, shape[0]
    if channels == 2 and ("p" not in given or polarity.max(initial=0) > 1):
        raise InputError("the input has OFF and ON, so each event needs a p of 0 (or -1) or 1")
    if len(x) and (min(x.min(), y.min()) < 0 or x.max() >= width or y.max() >= height):
        raise InputError(
            f"events span x {x.min()} to {x.max()} and y {y.min()} to {y.max()}, but the input is "
            f"{width} wide and {height} high; use crop= or downsample="
        )
    places = step[kept].astype(np.int64), on * (channels - 1), y, x
    cells, counts = np.unique(
        np.ravel_multi_index(places, (steps, channels, height, width)), return_counts=True
    )
    if counts.max(initial=0) > MAX_SPIKE_COUNT:
        raise InputError(
            f"{counts.max():,} events fall into one bin; the limit is {MAX_SPIKE_COUNT:,}"
        )
    frames = np.zeros((steps, *shape), np.uint8 if counts.max(initial=0) < 256 else np.int16)
    frames.ravel()[cells] = counts
    return frames


def _fields(events: Array) -> dict[str, Array]:
    held = getattr(getattr(events, "dtype", None), "fields", None) or ()
    found = {ours: name for ours, names in _FIELDS.items() for name in names[::-1] if name in held}
    if not {"x", "t"} <= found.keys():
        raise InputError("events must be a structured array with the fields x, y, t and p")
    if len({events[name].shape for name in found.values()}) > 1:
        raise InputError("each event must have one x, y, t and p")
    return {ours: numbers(events[name], name).ravel() for ours, name in found.items()}


def _sizes(given: tuple[int, ...], option: str, parts: str) -> list[int]:
    if np.shape(given) != (parts.count(",") + 1,):
        raise InputError(f"{option} is {given!r}; it must be ({parts})")
    return [whole_number(side, option, 0) for side in given]


def _grid(shape: tuple[int, ...], has_y: bool) -> tuple[int, ...]:
    """(polarities, height, width)"""
    if len(shape) == 2:
        shape = (1, *shape) if has_y else (shape[0], 1, shape[1])
    if len(shape) != 3 or shape[0] > 2 or (shape[1] > 1 and not has_y):
        rest = "height, width" if has_y else "width"
        raise InputError(
            f"events {'with' if has_y else 'without'} y fill a shape of (2, {rest}), (1, {rest}) "
            "or a flat one"
        )
    return shape


def _flat_grid(size: int, width: int, height: int) -> tuple[int, ...]:
    if size not in (width * height, 2 * width * height):
        raise InputError(
            f"{width} × {height} pixels fill a flat input of {2 * width * height:,}, or of "
            f"{width * height:,} with OFF and ON merged, but not one of {size:,}; "
            "use sensor=, crop= or downsample="
        )
    return size // (width * height), height, width


def _require_one_row(size: int, has_y: bool, x: Array, on: Array) -> None:
    """With no sensor's size, a flat input must be plain to fill: one place for each x."""
    if has_y:
        raise InputError(
            f"a flat input of {size:,} does not show where a row of pixels ends; "
            "pass sensor=(width, height)"
        )
    if on.any() and not on.all() and size % 2 == 0 and x.max() < size // 2:
        raise InputError(
            f"a flat input of {size:,} may hold OFF and ON apart, with sensor=({size // 2}, 1), "
            f"or merged, with sensor=({size}, 1); say which"
        )
