"""Import this before Lava. It lets lava-nc 0.10.0 run on Python 3.11+ and NumPy 2."""

from __future__ import annotations

import dataclasses
import importlib
import multiprocessing
from typing import Any
from unittest import mock

import numpy as np

_dataclass = dataclasses.dataclass


def _with_hashable_encoder(cls: Any = None, /, **options: Any) -> Any:
    """Lava uses a ByteEncoder as a default, which newer dataclasses refuse as mutable."""
    made = _dataclass(cls, **options)
    if getattr(cls, "__name__", None) == "ByteEncoder":
        made.__hash__ = object.__hash__
    return made


# Lava sets the start method on import, which fails if anything has set it before.
multiprocessing.set_start_method(None, force=True)
with mock.patch.object(dataclasses, "dataclass", _with_hashable_encoder):
    importlib.import_module("lava.magma.compiler.var_model")

# NumPy has dropped reshape's `newshape`, and no longer widens the int8 that Conv keeps sizes in.
_reshape = importlib.import_module("lava.magma.core.process.ports.ports").ReshapePort
_reshape.get_transform_func_fwd = lambda port: lambda data, to=port.shape: np.reshape(data, to)
_reshape.get_transform_func_bwd = lambda port: lambda data, to=port.old_shape: np.reshape(data, to)
_conv: Any = importlib.import_module("lava.proc.conv.utils")
_convolve = _conv.conv
_conv.conv = lambda spikes, kernel, *sizes: _convolve(
    spikes, kernel, *(np.asarray(s).tolist() for s in sizes)
)
