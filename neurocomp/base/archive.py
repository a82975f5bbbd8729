"""The container: `manifest.json`, and `.npy` members that it names."""

from __future__ import annotations

import json
import math
import reprlib
import zipfile
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError
from neurocomp.base.files import parse_json, parsing, writing
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_TEXT_BYTES

_MANIFEST = "manifest.json"


class ArchiveWriter:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def add(self, array: Array) -> str:
        name = f"{len(self.arrays)}.npy"
        self.arrays[name] = array
        return name

    def write(self, path: Path, kind: str, version: int, content: Any) -> None:
        manifest = json.dumps({"format": f"neurocomp {kind}", "version": version, kind: content})
        with (
            writing(path) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        ):
            with file.open(_MANIFEST, "w", force_zip64=True) as member:
                member.write(manifest.encode())
            for name, array in self.arrays.items():
                with file.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def open_zip(path: Path) -> zipfile.ZipFile:
    with parsing():
        file = zipfile.ZipFile(path)
    if (size := sum(member.file_size for member in file.infolist())) > MAX_ARRAY_BYTES:
        file.close()
        raise FileError(f"it unpacks to {size:,} bytes; the limit is {MAX_ARRAY_BYTES:,}")
    return file


def read_member(file: zipfile.ZipFile, name: object) -> Array:
    """An array of numbers, whose header must not claim more than the member holds."""
    if not isinstance(name, str):
        raise FileError(f"{reprlib.repr(name)} stands where the name of an array belongs")
    npy = np.lib.format
    with parsing(), file.open(name) as member:
        major, _ = npy.read_magic(member)
        header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        shape, _, dtype = header(member)
    if dtype.hasobject:
        raise FileError(f"{name} holds Python objects, which are never loaded")
    if math.prod(shape) * dtype.itemsize > file.getinfo(name).file_size:
        raise FileError(f"{name} is cut short")
    with parsing(), file.open(name) as member:
        array = npy.read_array(member, allow_pickle=False)
    return np.asarray(array.astype(array.dtype.newbyteorder("="), copy=False), order="C")


def read_manifest(file: zipfile.ZipFile, kind: str, newest: int) -> tuple[Any, int]:
    """The content and its version."""
    if _MANIFEST not in file.namelist():
        raise FileError(f"it is not a neurocomp {kind}")
    if file.getinfo(_MANIFEST).file_size > MAX_TEXT_BYTES:
        raise FileError(f"its manifest is larger than the limit of {MAX_TEXT_BYTES:,} bytes")
    with parsing():
        text = file.read(_MANIFEST)
    if not isinstance(manifest := parse_json(text), dict):
        raise FileError(f"it is not a neurocomp {kind}")
    if manifest.get("format") != f"neurocomp {kind}":
        raise FileError(f"it holds a {manifest.get('format')}, not a neurocomp {kind}")
    require_version(manifest.get("version"), newest)
    if kind not in manifest:
        raise FileError(f"its manifest lacks the {kind}")
    return manifest[kind], int(manifest["version"])


def require_version(version: Any, newest: int) -> None:
    if not isinstance(version, int | float) or version < 1 or version % 1:
        raise FileError(f"its format version, {version!r}, is not one that ever existed")
    if version > newest:
        raise FileError(f"its format version is {version}, newer than {newest}; upgrade neurocomp")


def encode_name(name: Hashable) -> Any:
    """A node's name in JSON, where lists stand for tuples."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, tuple):
        return [encode_name(part) for part in name]
    if not isinstance(name, str | int | float):
        raise FileError(
            f"node {name!r} cannot be saved: use text, numbers or tuples of them as names"
        )
    return name


def decode_name(name: Any) -> Hashable:
    if not isinstance(name, list | str | int | float):
        raise FileError(f"{name!r} cannot be the name of a node")
    return tuple(map(decode_name, name)) if isinstance(name, list) else name
