"""NIR's linear nodes as weights."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import FileError
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.formats.folding.affine import Shape
from neurocomp.formats.folding.weights import diagonal, require_room
from neurocomp.formats.hdf5 import numbers_in, sizes_in, text_in
from neurocomp.frontend.conv import Conv2d
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights


class Linear(NamedTuple):
    """`weights` is None for a node that only reshapes or delays."""

    weights: Weights | None
    bias: Array | None
    shape: Shape


def real(fields: Mapping[str, Any], name: str, default: float | None = None) -> Array:
    return numbers_in(fields, name, default).astype(np.float64)


def per_element(values: Array, shape: Shape, name: str) -> Array:
    """Flat values for a signal of this shape, ignoring stray axes of length 1."""
    if values.size in (1, math.prod(shape)):
        return np.broadcast_to(values.ravel(), math.prod(shape))
    if values.ndim <= len(shape) and all(
        n in (1, side) for n, side in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        return np.broadcast_to(values, shape).ravel()
    raise FileError(f"its {name} has shape {values.shape}, but its input has {shape}")


def linear_node(kind: str, fields: Mapping[str, Any], shape: Shape) -> Linear:
    size = math.prod(shape)
    if kind in ("Linear", "Affine"):
        weight: Any = real(fields, "weight")
        if weight.ndim < 2 or weight.size != math.prod(weight.shape[-2:]):
            raise FileError(f"its weight has shape {weight.shape}; it must be a matrix")
        weight = weight.reshape(weight.shape[-2:])
        bias = per_element(real(fields, "bias", 0), weight.shape[:1], "bias")
        if weight.shape[1] == size:
            return Linear(Dense(weight), bias, weight.shape[:1])
        if weight.shape[1] != shape[-1]:
            raise FileError(f"its weight has shape {weight.shape}, but its input has {shape}")
        rows = size // shape[-1]
        require_room(rows * weight.size)
        repeated = sparse.kron(sparse.identity(rows), sparse.csr_array(weight))
        return Linear(Sparse.of(repeated), np.tile(bias, rows), (*shape[:-1], len(weight)))
    if kind == "Scale":
        return Linear(diagonal(per_element(real(fields, "scale"), shape, "scale")), None, shape)
    if kind == "Flatten":
        first, last = (
            whole_number(fields.get(name, default), name, -64, 64)
            for name, default in (("start_dim", 0), ("end_dim", -1))
        )
        last = min(last, len(shape) - 1) % len(shape) + 1
        return Linear(
            None,
            None,
            (*shape[:first], math.prod(shape[first:last]), *shape[last:])
            if first < last
            else shape,
        )
    if kind in ("Conv1d", "Conv2d", "SumPool2d", "AvgPool2d"):
        kernel = (
            _pooling(kind, fields, shape) if "Pool" in kind else _convolution(kind, fields, shape)
        )
        if kernel.shape[0] > MAX_NEURONS:
            raise FileError(f"it gives {kernel.shape[0]:,} values; the limit is {MAX_NEURONS:,}")
        bias = per_element(real(fields, "bias", 0).reshape(-1, 1, 1), kernel.target_shape, "bias")
        return Linear(kernel, bias, kernel.target_shape[:: 2 if kind == "Conv1d" else 1])
    return Linear(None, None, shape)


def _convolution(kind: str, fields: Mapping[str, Any], shape: Shape) -> Kernel:
    weight, groups = real(fields, "weight"), whole_number(fields.get("groups", 1), "groups", 1)
    if weight.ndim != (rank := 3 if kind == "Conv1d" else 4):
        raise FileError(f"its weight has shape {weight.shape}; that of a {kind} has {rank} axes")
    named = np.asarray(fields.get("padding")).dtype.kind == "U"
    options: dict[str, Any] = {
        "stride": numbers_in(fields, "stride"),
        "padding": (text_in if named else numbers_in)(fields, "padding"),
        "dilation": numbers_in(fields, "dilation"),
    }
    sides = sizes_in(fields, "input_shape") if "input_shape" in fields else shape[2 - weight.ndim :]
    if kind == "Conv1d":
        weight, sides = weight[:, :, None], (1, sides[-1])
        options = {
            k: v if isinstance(v, str) else (int(k != "padding"), np.ravel(v)[0])
            for k, v in options.items()
        }
    return Conv2d(
        weight, **options, groups=groups, input_shape=(weight.shape[1] * groups, *sides[-2:])
    ).on(shape)


def _pair(fields: Mapping[str, Any], name: str, low: int) -> Array:
    if len(sizes := sizes_in(fields, name, low)) > 2:
        raise FileError(f"its {name} is {sizes}; it must be one number or two")
    return np.broadcast_to(sizes, 2)


def _pooling(kind: str, fields: Mapping[str, Any], shape: Shape) -> Kernel:
    volume = (math.prod(shape[:-2]), *shape[-2:])
    window, padding = _pair(fields, "kernel_size", 1), _pair(fields, "padding", 0)
    if len(volume) != 3 or (window > np.add(volume[1:], 2 * padding)).any() or window.max() > 1024:
        raise FileError(f"its window {window.tolist()} does not fit its input of shape {shape}")
    weight = np.full((volume[0], 1, *window), 1.0 if kind == "SumPool2d" else 1 / window.prod())
    return Conv2d(weight, fields.get("stride", window), tuple(padding), groups=volume[0]).on(volume)
