"""Run as a script: copies samples of a Heidelberg set into an `.npz`, or exits with the cause.

heidelberg_child.py SOURCE DESTINATION spikes|labels REQUEST

REQUEST is JSON: the `start` and `stop` of the samples, the most `bytes` of spikes, and the most
`seconds` that they may last together once all are as long as the longest, or as `longest`.
"""

from __future__ import annotations

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# A script cannot count on finding the package, but it knows where its sibling lies.
sys.path.append(str(Path(__file__).parents[1] / "formats"))
hdf5 = importlib.import_module("hdf5_child")

_AT_ONCE = 64
_FEWER = "take a part with samples=slice(0, 500)"


def spikes(found: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    if not {"spikes/times", "spikes/units"} <= found.keys():
        hdf5.refuse("it has no spikes/times and spikes/units, as the Heidelberg sets have")
    times, units = found["spikes/times"], found["spikes/units"]
    with hdf5.parsing():
        kinds = [np.dtype(h5py.check_vlen_dtype(own.dtype) or "V").kind for own in (times, units)]
        paired = times.ndim == 1 and times.shape == units.shape
    if not paired or kinds[0] != "f" or kinds[1] not in "iu":
        hdf5.refuse("each sample needs a list of times, in seconds, and a list of whole units")
    chosen = _chosen(len(times), request)
    read: dict[str, list[Any]] = {"times": [], "units": []}
    total = 0
    for start in chosen[::_AT_ONCE]:
        part = slice(start, min(start + _AT_ONCE, chosen.stop))
        with hdf5.parsing():
            own_times, own_units = times[part], units[part]
        if list(map(len, own_times)) != list(map(len, own_units)):
            hdf5.refuse("a sample has more times than units, or fewer")
        read["times"] += list(own_times)
        read["units"] += list(own_units)
        total += sum(own.nbytes for own in (*own_times, *own_units))
        length = request["longest"] or max(float(own.max(initial=0)) for own in own_times)
        if total > request["bytes"] or len(chosen) * length > request["seconds"]:
            hdf5.refuse(f"{len(chosen):,} samples of it are too many to hold at once; {_FEWER}")
    counts = [len(own) for own in read["times"]]
    return {name: np.concatenate(own) for name, own in read.items()} | {"counts": counts}


def labels(found: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    stored: Any = found.get("labels")
    with hdf5.parsing():
        plain = stored is not None and stored.ndim == 1 and stored.dtype.kind in "iuf"
    if not plain:
        hdf5.refuse("it has no list of numbers named labels, as the Heidelberg sets have")
    chosen = _chosen(len(stored), request)
    with hdf5.parsing():
        return {"labels": stored[chosen.start : chosen.stop]}


def _chosen(count: int, request: dict[str, Any]) -> range:
    chosen = range(count)[request["start"] : request["stop"]]
    if not chosen:
        hdf5.refuse(f"it has {count:,} samples, and none of them is asked for")
    if len(chosen) * 1024 > request["bytes"]:
        hdf5.refuse(f"{len(chosen):,} samples of it are too many to hold at once; {_FEWER}")
    return chosen


def main(source: str, destination: str, wanted: str, request: str) -> None:
    with hdf5.parsing():
        file = h5py.File(source, "r", locking=False)
    with file:
        found = {"/".join(path): item for path, item in hdf5.datasets(file)}
        read = spikes if wanted == "spikes" else labels
        np.savez(destination, **read(found, json.loads(request)))


if __name__ == "__main__":
    main(*sys.argv[1:])
