"""The Heidelberg sets, SHD and SSC: for each sample, spike times in seconds and their channels."""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, numbers, positive_number, whole_number
from neurocomp.base.errors import FileError, InputError
from neurocomp.base.files import parse_in_child
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_MODEL_BYTES
from neurocomp.data.binning import bin_events, in_microseconds

HEIDELBERG_SUFFIXES = (".h5", ".hdf5")
_CHILD = Path(__file__).with_name("heidelberg_child.py")


def checked_samples(samples: slice | None) -> slice:
    if samples is None:
        return slice(None)
    if not isinstance(samples, slice) or samples.step is not None:
        raise InputError(f"samples is {samples!r}; write it like slice(0, 500)")
    ends = samples.start, samples.stop
    return slice(*(None if end is None else whole_number(end, "samples", 0) for end in ends))


def heidelberg_labels(path: Path, samples: slice | None) -> Array:
    return _read(path, "labels", samples)["labels"]


def heidelberg_inputs(
    path: Path,
    shape: tuple[int, ...],
    samples: slice | None,
    step_us: float,
    steps: int | None,
    start_us: int = 0,
    **binning: Any,
) -> Array:
    """(samples, steps, *shape): each sample from time 0, and silent after its last spike."""
    step_s, most = positive_number(step_us, "step_us") / 1e6, MAX_ARRAY_BYTES // math.prod(shape)
    read = _read(path, "spikes", samples, seconds=most * step_s, longest=(steps or 0) * step_s)
    times, counts = numbers(read["times"], "spikes/times"), read["counts"]
    if times.min(initial=0) < 0:
        raise FileError("it has a negative time")
    last = in_microseconds(np.array([times.max(initial=0)]), "s")[0]
    steps = steps or max(int((last - start_us) // step_us) + 1, 1)
    if len(counts) * steps > most:
        raise FileError(f"{len(counts):,} samples of {steps:,} steps are too many; use samples=")
    frames: Array = np.zeros((len(counts), steps, *shape), np.uint8)
    ends = np.cumsum(counts)
    for sample, own in enumerate(map(slice, ends - counts, ends)):
        events = np.empty(counts[sample], [("t", np.float64), ("x", np.int64)])
        events["t"], events["x"] = times[own], read["units"][own]
        binned = bin_events(
            events, shape, step_us, steps, start_us=start_us, time_unit="s", **binning
        )
        frames = frames.astype(np.promote_types(frames.dtype, binned.dtype), copy=False)
        frames[sample] = binned
    if times.size and not frames.any():
        raise FileError(
            f"its spikes lie from {times.min():g} to {times.max():g} s, and none in the {steps} "
            "steps asked for; its times must be in seconds"
        )
    return frames


def _read(path: Path, wanted: str, samples: slice | None, **limits: float) -> dict[str, Array]:
    part = checked_samples(samples)
    request = {"start": part.start, "stop": part.stop, "bytes": MAX_MODEL_BYTES, **limits}
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.npz")
        parse_in_child(_CHILD, path, "HDF5", copy, wanted, json.dumps(request))
        with np.load(copy) as arrays:
            return dict(arrays)
