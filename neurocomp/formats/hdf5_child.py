"""Run as a script: copies the datasets of an HDF5 file into an `.npz`, or exits with the cause.

hdf5_child.py SOURCE DESTINATION BYTE_LIMIT
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import h5py
import numpy as np

_DEEPEST = 32
_REFUSED = 3  # Python itself exits with 1 on a bug.


def refuse(cause: str) -> NoReturn:
    print(cause)
    sys.exit(_REFUSED)


@contextmanager
def parsing() -> Iterator[None]:
    """As in `neurocomp.base.files`, which a script cannot count on finding."""
    try:
        yield
    except Exception as error:
        refuse(f"it is damaged or not HDF5 ({str(error)[:200]})")


def datasets(group: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(path) > _DEEPEST:
        refuse("its groups contain themselves, or are nested too deeply")
    with parsing():
        links = {name: group.get(name, getlink=True) for name in group}
    if path and not links:
        yield path, None
    for name, link in links.items():
        if not isinstance(name, str):
            refuse(f"it is damaged: the name {name!r} is not text")
        where = "/".join((*path, name))
        if not isinstance(link, h5py.HardLink):
            refuse(f"{where} is a link, and links are not followed")
        with parsing():
            item = group[name]
            elsewhere = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        if elsewhere:
            refuse(f"{where} keeps its data in another file, which is not opened")
        if isinstance(item, h5py.Group):
            yield from datasets(item, (*path, name))
        elif isinstance(item, h5py.Dataset):
            yield (*path, name), item


def main(source: str, destination: str, limit: str) -> None:
    paths, empty, arrays, total = [], [], [], 0
    with parsing():
        file = h5py.File(source, "r", locking=False)
    with file:
        for path, item in datasets(file):
            if item is None:
                empty.append(path)
                continue
            with parsing():
                size, dtype = item.size, item.dtype
            total += (size or 0) * max(dtype.itemsize, 8) + 1024
            if total > int(limit):
                refuse(f"its arrays take more than the limit of {int(limit):,} bytes")
            text = h5py.check_string_dtype(dtype)
            if size is not None and (text or dtype.kind in "biuf"):
                with parsing():
                    arrays.append(np.array(item.asstr("utf-8")[()], str) if text else item[()])
                paths.append(path)
    np.savez(destination, *arrays, paths=json.dumps(paths), empty=json.dumps(empty))


if __name__ == "__main__":
    main(*sys.argv[1:])
