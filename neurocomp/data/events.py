"""Reads the recordings of event cameras."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError, import_extra
from neurocomp.base.files import PathLike, parse_in_child, parsing, reading
from neurocomp.base.limits import MAX_ARRAY_BYTES
from neurocomp.data.binning import Sensor
from neurocomp.data.clocks import is_clock
from neurocomp.data.event_tables import EVENT_TITLES, table_as_events
from neurocomp.formats.table import key
from neurocomp.formats.table_files import TABLE_SUFFIXES, read_table, suffix_of

EVENT = np.dtype([("x", np.int32), ("y", np.int32), ("t", np.int64), ("p", np.int8)])
CAMERA_SUFFIXES = (".raw", ".dat", ".es", ".aedat4", ".bin")
_NMNIST_BYTES, _NMNIST_SIDE = 5, 34
_DAT_BYTES = 8
# A header may omit the sensor's size, and events beyond the assumed one would be errors.
_UNSTATED = (2048, 2048)
_CHILD = Path(__file__).with_name("aedat_child.py")

_Recording = tuple[tuple[Array, ...], Sensor | None]


def read_events(path: PathLike) -> Array:
    """The events of a camera recording or of a table, with the fields x, y, t (µs) and p.

    `.bin` is N-MNIST's; the other cameras' formats need the extra `events`.
    """
    path = Path(path)
    with reading(path):
        if suffix_of(path) not in TABLE_SUFFIXES:
            return read_recording(path)[0]
        table = read_table(path, lambda cell: key(cell) in EVENT_TITLES or is_clock(cell))
        events = table_as_events(table, None)[0]
        return events.astype([(name, np.int64) for name in events.dtype.names or ()])


def read_recording(path: Path) -> tuple[Array, Sensor | None]:
    """The events, and the size of the sensor if the file shows it."""
    if path.stat().st_size > MAX_ARRAY_BYTES // 8:
        raise FileError(f"it is larger than the limit of {MAX_ARRAY_BYTES // 8:,} bytes")
    readers = {".bin": _nmnist, ".aedat4": _aedat, ".dat": _dat}
    columns, sensor = readers.get(path.suffix.lower(), _stream)(path)
    events = np.empty(len(columns[0]), EVENT)
    for name, column in zip("xytp", columns, strict=True):
        events[name] = column
    if not events.size:
        raise FileError("it holds no events")
    return events, None if sensor == _UNSTATED else sensor


def _nmnist(path: Path) -> _Recording:
    with parsing():
        raw = np.fromfile(path, np.uint8)
    if raw.size % _NMNIST_BYTES:
        raise FileError(f"it is cut short: N-MNIST events take {_NMNIST_BYTES} bytes each")
    x, y, high, middle, low = raw.reshape(-1, _NMNIST_BYTES).T.astype(np.int64)
    # N-Caltech101 shares the format, with another size for each recording.
    sensor = (_NMNIST_SIDE,) * 2 if max(x.max(), y.max()) < _NMNIST_SIDE else None
    return (x, y, (high & 127) << 16 | middle << 8 | low, high >> 7), sensor


def _aedat(path: Path) -> _Recording:
    """In a child, as faery aborts the whole process on a header that is not UTF-8."""
    import_extra("faery", "events")
    with tempfile.TemporaryDirectory() as scratch:
        parse_in_child(_CHILD, path, "faery", copy := Path(scratch, "copy.npz"))
        with np.load(copy) as arrays:
            width, height = arrays["sensor"].tolist()
            return tuple(arrays[name] for name in ("x", "y", "t", "on")), (width, height)


def _dat(path: Path) -> _Recording:
    """With faery's decoder itself, as its streams refuse the older type that N-CARS has."""
    dat = import_extra("faery.extension", "events").dat
    with _decoding(), dat.Decoder(path, _UNSTATED, "dat2") as decoder:
        sensor, packets = decoder.dimensions, list(decoder)
    if sensor is None:
        raise FileError("it holds a camera's triggers, not its events")
    with parsing(), path.open("rb") as file:
        start = 2  # The type and the size of an event follow the header.
        while file.peek(1).startswith(b"%"):
            start += len(file.readline())
    if (path.stat().st_size - start) % _DAT_BYTES:
        raise FileError(f"it is cut short: its events take {_DAT_BYTES} bytes each")
    if not packets:
        raise FileError("it holds no events")
    events = np.concatenate(packets)
    return (events["x"], events["y"], events["t"], events["payload"] > 0), sensor


def _stream(path: Path) -> _Recording:
    faery = import_extra("faery", "events")
    with _decoding():
        stream = faery.events_stream_from_file(path, dimensions_fallback=_UNSTATED)
        sensor, packets = stream.dimensions(), list(stream)
    events = np.concatenate([np.zeros(0, faery.EVENTS_DTYPE), *packets])
    return (events["x"], events["y"], events["t"], events["on"]), sensor


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        with parsing():
            yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # How Rust's failures arrive.
            raise
        raise FileError(f"it is damaged ({error})") from None
