"""Reads an HDF5 file into nested dicts, in a child: the C library can crash or hang on damage."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, numbers, whole_number
from neurocomp.base.errors import FileError
from neurocomp.base.files import parse_in_child
from neurocomp.base.limits import MAX_MODEL_BYTES, MAX_NEURONS

_CHILD = Path(__file__).with_name("hdf5_child.py")


def read_hdf5(path: Path, empty_groups: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.npz")
        parse_in_child(_CHILD, path, "HDF5", copy, MAX_MODEL_BYTES)
        tree: dict[str, Any] = {}
        with np.load(copy) as arrays:
            for number, (*groups, name) in enumerate(json.loads(str(arrays["paths"]))):
                _group_at(tree, groups)[name] = arrays[f"arr_{number}"]
            for groups in json.loads(str(arrays["empty"])) if empty_groups else ():
                _group_at(tree, groups)
    return tree


def _group_at(tree: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """Makes it, if need be."""
    for part in path:
        tree = tree.setdefault(part, {})
    return tree


def group_in(parent: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(group := parent.get(name), dict):
        raise FileError(f"it has no group {name!r}")
    return group


def _dataset_in(group: Mapping[str, Any], name: str, default: object) -> Any:
    dataset = group.get(name, default)
    if dataset is None or isinstance(dataset, dict) or not np.size(dataset):
        raise FileError(f"its {name} is missing or empty")
    return dataset


def text_in(group: Mapping[str, Any], name: str, default: str | None = None) -> str:
    return str(np.ravel(_dataset_in(group, name, default))[0])


def numbers_in(group: Mapping[str, Any], name: str, default: float | None = None) -> Array:
    return numbers(_dataset_in(group, name, default), name)


def sizes_in(group: Mapping[str, Any], name: str, low: int = 1) -> tuple[int, ...]:
    sizes = numbers_in(group, name).ravel().tolist()
    return tuple(whole_number(n, name, low, MAX_NEURONS) for n in sizes)
