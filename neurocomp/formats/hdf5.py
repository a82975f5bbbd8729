"""Reads an HDF5 file into nested dicts, in a child: the C library can crash or hang on damage."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.base.errors import FileError
from neurocomp.base.limits import MAX_MODEL_BYTES

_CHILD = Path(__file__).with_name("hdf5_child.py")


def read_hdf5(path: Path) -> dict[str, Any]:
    seconds = 15 + path.stat().st_size / 5e6
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "copy.npz")
        command = [sys.executable, str(_CHILD), str(path), str(copy), str(MAX_MODEL_BYTES)]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise FileError(
                f"it is damaged: HDF5 was still reading it after {seconds:.0f} s"
            ) from None
        if done.returncode:
            raise FileError(
                done.stderr.strip() if done.returncode == 1 else "it is damaged: HDF5 crashed on it"
            )
        tree: dict[str, Any] = {}
        with np.load(copy) as arrays:
            for number, (*groups, name) in enumerate(json.loads(str(arrays["paths"]))):
                group = tree
                for part in groups:
                    group = group.setdefault(part, {})
                group[name] = arrays[f"arr_{number}"]
    return tree


def text_of(dataset: Any) -> str:
    return str(np.ravel(dataset)[0])
