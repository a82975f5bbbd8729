"""Event-camera recordings, and their binning into steps."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np

from neurocomp.base.arrays import Array, numbers, positive_number, whole_number
from neurocomp.base.errors import FileError, InputError, import_extra
from neurocomp.base.files import PathLike, parse_in_child, parsing, reading
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_SPIKE_COUNT

EVENT = np.dtype([("x", np.int32), ("y", np.int32), ("t", np.int64), ("p", np.int8)])
CAMERA_SUFFIXES = (".raw", ".dat", ".es", ".aedat4", ".bin")
_NMNIST_BYTES = 5
_CHILD = Path(__file__).with_name("aedat_child.py")


def read_events(path: PathLike) -> Array:
    """The events of a camera recording, with the fields x, y, t (µs) and p.

    `.bin` is N-MNIST's; the other formats need the extra `events`.
    """
    path = Path(path)
    with reading(path):
        if path.stat().st_size > MAX_ARRAY_BYTES // 8:
            raise FileError(f"it is larger than the limit of {MAX_ARRAY_BYTES // 8:,} bytes")
        columns = _nmnist(path) if path.suffix.lower() == ".bin" else _camera(path)
        events = np.empty(len(columns[0]), EVENT)
        for name, column in zip("xytp", columns, strict=True):
            events[name] = column
        if not events.size:
            raise FileError("it holds no events")
        return events


def _nmnist(path: Path) -> tuple[Array, ...]:
    with parsing():
        raw = np.fromfile(path, np.uint8)
    if raw.size % _NMNIST_BYTES:
        raise FileError(f"it is cut short: N-MNIST events take {_NMNIST_BYTES} bytes each")
    x, y, high, middle, low = raw.reshape(-1, _NMNIST_BYTES).T.astype(np.int64)
    return x, y, (high & 127) << 16 | middle << 8 | low, high >> 7


def _camera(path: Path) -> tuple[Array, ...]:
    read = _aedat if path.suffix.lower() == ".aedat4" else _stream
    events = read(path, import_extra("faery", "events"))
    return events["x"], events["y"], events["t"], events["on"]


def _aedat(path: Path, faery: ModuleType) -> Array:
    """In a child, as faery aborts the whole process on a header that is not UTF-8."""
    with tempfile.TemporaryDirectory() as scratch:
        parse_in_child(_CHILD, path, "faery", copy := Path(scratch, "copy.npy"))
        return np.asarray(np.load(copy), faery.EVENTS_DTYPE)


def _stream(path: Path, faery: ModuleType) -> Array:
    try:
        # A header may omit the sensor's size, and events beyond the assumed one would be errors.
        with parsing():
            packets = list(faery.events_stream_from_file(path, dimensions_fallback=(2048, 2048)))
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # How Rust's failures arrive.
            raise
        raise FileError(f"it is damaged ({error})") from None
    return np.concatenate([np.zeros(0, faery.EVENTS_DTYPE), *packets])


def bin_events(
    events: Array,
    shape: tuple[int, ...],
    step_us: float = 1000,
    steps: int | None = None,
    crop: tuple[int, int, int, int] | None = None,
    downsample: int = 1,
    start_us: int | None = None,
) -> Array:
    """Counts of events as (steps, *shape), by default from the first event on.

    `events` has fields x, y, t and p, as Tonic gives. `shape` is (2, height, width) with OFF
    before ON, or merges them as (1, height, width) or (height, width). `crop` is (x, y, width,
    height) on the sensor, and is applied before `downsample`.
    """
    if not set("xytp") <= set(getattr(getattr(events, "dtype", None), "fields", None) or ()):
        raise InputError("events must be a structured array with the fields x, y, t and p")
    if len({events[name].shape for name in "xytp"}) > 1:
        raise InputError("each event must have one x, y, t and p")
    shape = tuple(whole_number(side, "shape", 1) for side in shape)
    if len(shape) not in (2, 3) or (channels := math.prod(shape[:-2])) > 2:
        raise InputError(
            f"events fill a shape of (2, height, width) or (height, width), not {shape}"
        )
    x, y, time, polarity = (numbers(events[name], name).ravel() for name in "xytp")
    if not len(time) and steps is None:
        raise InputError("there are no events, so pass steps=")
    origin = float(time.min() if start_us is None and len(time) else start_us or 0)
    step = (time.astype(np.float64) - origin) // positive_number(step_us, "step_us")
    steps = whole_number(step.max() + 1 if steps is None else steps, "steps", 1)
    if steps * math.prod(shape) > MAX_ARRAY_BYTES // 2:
        raise InputError(
            f"{steps:,} steps of {shape} are too many to hold; use fewer steps, longer "
            "ones or a crop"
        )
    kept, x, y = (step >= 0) & (step < steps), x.astype(np.int64), y.astype(np.int64)
    if crop is not None:
        if np.shape(crop) != (4,):
            raise InputError(f"crop is {crop!r}; it must be (x, y, width, height)")
        left, top, width, height = (whole_number(side, "crop", 0) for side in crop)
        x, y = x - left, y - top
        kept &= (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = (axis[kept] // whole_number(downsample, "downsample", 1) for axis in (x, y))
    if len(x) and (min(x.min(), y.min()) < 0 or x.max() >= shape[-1] or y.max() >= shape[-2]):
        raise InputError(
            f"events span x {x.min()} to {x.max()} and y {y.min()} to {y.max()}, but the input is "
            f"{shape[-1]} wide and {shape[-2]} high; use crop= or downsample="
        )
    places = step[kept].astype(np.int64), (polarity[kept] > 0) * (channels - 1), y, x
    cells, counts = np.unique(
        np.ravel_multi_index(places, (steps, channels, *shape[-2:])), return_counts=True
    )
    if counts.max(initial=0) > MAX_SPIKE_COUNT:
        raise InputError(
            f"{counts.max():,} events fall into one bin; the limit is {MAX_SPIKE_COUNT:,}"
        )
    frames = np.zeros((steps, *shape), np.uint8 if counts.max(initial=0) < 256 else np.int16)
    frames.ravel()[cells] = counts
    return frames
