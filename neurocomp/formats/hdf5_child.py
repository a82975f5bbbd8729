"""Run as a script: copies the datasets of an HDF5 file into an `.npz`, or exits with the cause.

hdf5_child.py SOURCE DESTINATION BYTE_LIMIT
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

_DEEPEST = 32


def datasets(group: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(path) > _DEEPEST:
        sys.exit("its groups contain themselves, or are nested too deeply")
    for name in group:
        where = "/".join((*path, name))
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            sys.exit(f"{where} is a link, and links are not followed")
        item = group[name]
        if isinstance(item, h5py.Group):
            yield from datasets(item, (*path, name))
        elif item.is_virtual or item.external:
            sys.exit(f"{where} keeps its data in another file, which is not opened")
        else:
            yield (*path, name), item


def main(source: str, destination: str, limit: str) -> None:
    paths, arrays, total = [], [], 0
    with h5py.File(source, "r", locking=False) as file:
        for path, item in datasets(file):
            total += (item.size or 0) * max(item.dtype.itemsize, 8) + 1024
            if total > int(limit):
                sys.exit(f"its arrays take more than the limit of {int(limit):,} bytes")
            if h5py.check_string_dtype(item.dtype):
                arrays.append(np.array(item.asstr("utf-8")[()], str))
            elif item.dtype.kind in "biuf":
                arrays.append(item[()])
            else:
                continue
            paths.append(path)
    np.savez(destination, *arrays, paths=json.dumps(paths))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(f"it is damaged or not HDF5 ({str(error)[:200]})")
