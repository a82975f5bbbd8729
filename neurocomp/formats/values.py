"""Attribute values as JSON. What JSON lacks becomes an object whose "$" key names its kind."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, dropped_by_numpy, tensor_as_array
from neurocomp.base.errors import FileError
from neurocomp.base.files import parsing
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.frontend.conv import Conv2d
from neurocomp.frontend.sparse_tensors import for_scipy
from neurocomp.ir.rule import Rule
from neurocomp.ir.stdp import STDP

VERSION = 2
VERSION_KEY = "neurocomp_version"
_CONV_FIELDS = {field.name for field in fields(Conv2d)}
_RULES = {"rule": Rule, "stdp": STDP}


def encode(value: Any, put: Callable[[Array], Any] = np.ndarray.tolist) -> Any:
    """`put` stores an array's contents and returns what stands for them."""
    if hasattr(value := for_scipy(value, "an attribute"), "detach"):
        value = tensor_as_array(value)
    if dropped := dropped_by_numpy(value):
        raise FileError(f"an attribute cannot be saved, as it has {dropped}")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "text": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item, put) for item in value]
    if isinstance(value, tuple):
        return {"$": "tuple", "items": encode(list(value), put)}
    if isinstance(value, Mapping):
        return {"$": "dict", "items": encode([[key, item] for key, item in value.items()], put)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {
            "$": "array",
            "dtype": value.dtype.name,
            "shape": value.shape,
            "data": put(np.asarray(value)),
        }
    if sparse.issparse(value):
        listed = sparse.coo_array(value)
        return {
            "$": "sparse",
            "shape": value.shape,
            "items": encode([listed.data, listed.row, listed.col], put),
        }
    if isinstance(value, Conv2d):
        return {
            "$": "conv2d",
            "fields": {name: encode(item, put) for name, item in vars(value).items()},
        }
    if isinstance(value, Rule | STDP):
        return {"$": "rule" if isinstance(value, Rule) else "stdp", "fields": asdict(value)}
    raise FileError(
        f"a {type(value).__name__} cannot be saved; use numbers, text, lists and arrays"
    )


def decode(value: Any, get: Callable[[Any], Any] = lambda data: data) -> Any:
    """The reverse of `encode`. `get` fetches what `put` stored."""
    if isinstance(value, list):
        return [decode(item, get) for item in value]
    if not isinstance(value, dict) or "$" not in value:
        return value
    match value:
        case {"$": "float", "text": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"$": "tuple", "items": list(items)}:
            return tuple(decode(items, get))
        case {"$": "dict", "items": list(items)}:
            pairs = decode(items, get)
            with parsing():
                return dict(pairs)
        case {"$": "array", "dtype": str(name), "shape": list(shape), "data": data}:
            with parsing():
                dtype = np.dtype(name)
            if dtype.kind in "biuf":
                contents = get(data)
                with parsing():
                    return np.asarray(contents, dtype).reshape(shape)
        case {"$": "sparse", "shape": list(shape), "items": [_, _, _] as items} if all(
            isinstance(side, int) and side <= MAX_NEURONS for side in shape
        ):
            data, rows, columns = decode(items, get)
            with parsing():
                listed = sparse.coo_array((data, (rows, columns)), tuple(shape))
                summed = listed.tocsr()
            return summed if summed.nnz == listed.nnz else listed  # Repeated pairs stay apart.
        case {"$": "conv2d", "fields": {"kernel": _} as given} if given.keys() <= _CONV_FIELDS:
            return Conv2d(**{name: decode(item, get) for name, item in given.items()})
        case {"$": "rule" | "stdp" as kind, "fields": dict(given)}:
            with parsing():
                return _RULES[kind](**given)
    raise FileError(f"it holds a value of an unknown kind or size: {str(value)[:80]}")
