"""A layer's synapses: a matrix, or a convolution where that says the same."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.formats.hdf5 import numbers_in, sizes_in
from neurocomp.frontend.conv import Conv2d

Shape: TypeAlias = tuple[int, ...]
Synapses: TypeAlias = Any  # An array, a sparse array, or a Conv2d that has its input_shape.

DENSE = ("dense", "dense_rec")
SPATIAL = ("conv", "convT", "pool", "unpool")


def read_synapses(kind: str, layer: Mapping[str, Any], source: Shape, shape: Shape) -> Synapses:
    if kind in DENSE:
        return dense_matrix(layer, "weight", source, shape)
    source = (*source, 1, 1) if len(source) == 1 else source
    if len(source) != 3 or len(shape) != 3:
        raise FileError(f"a {kind} layer joins shapes of (C, H, W), not {source} and {shape}")
    weights = numbers_in(layer, "weight")
    options: dict[str, Any] = {
        name: numbers_in(layer, name) for name in ("stride", "padding", "dilation")
    }
    if kind in ("pool", "unpool") and weights.size == 1 and "kernelSize" in layer:
        window = np.resize(sizes_in(layer, "kernelSize"), 2).tolist()
        if math.prod(window) <= MAX_NEURONS:
            weights = np.full((1, 1, *window), weights.item())
    # SLAYER may keep a last axis for time, of length 1.
    if weights.ndim < 4 or weights.size != math.prod(weights.shape[:4]):
        raise FileError(f"its weight has shape {weights.shape}, which is no kernel")
    kernel = weights.reshape(weights.shape[:4])
    if kind == "pool":
        return _pooling(kernel, options, source, shape)
    if kind == "unpool":
        return as_matrix(_conv(kernel, options, _stacked(shape), _stacked(source))).T
    options["groups"] = numbers_in(layer, "groups", 1)
    if kind == "convT":
        return as_matrix(_conv(kernel, options, shape, source)).T
    return _conv(kernel, options, source, shape)


def dense_matrix(layer: Mapping[str, Any], name: str, source: Shape, shape: Shape) -> Array:
    weights, wanted = numbers_in(layer, name), (math.prod(shape), math.prod(source))
    if weights.size != math.prod(wanted) or (weights.ndim > 1 and len(weights) != wanted[0]):
        raise FileError(
            f"its {name} has shape {weights.shape}, but it has {wanted[0]} neurons and its "
            f"input has {source}"
        )
    return weights.reshape(wanted)


def _conv(kernel: Array, options: Mapping[str, Any], source: Shape, shape: Shape) -> Conv2d:
    conv = Conv2d(kernel, **options, input_shape=source)
    if (made := conv.on(source).target_shape) != shape:
        raise FileError(f"its kernel turns {source} into {made}, but the file has {shape}")
    return conv


def _stacked(shape: Shape) -> Shape:
    """SLAYER pools one tall image, the channels below one another. A window may span two."""
    return 1, shape[0] * shape[1], shape[2]


def _pooling(kernel: Array, options: Mapping[str, Any], source: Shape, shape: Shape) -> Synapses:
    (channels, height, width), (tall, wide) = source, kernel.shape[2:]
    # It first adds as many rows and columns of zeros as the window leaves over.
    padded = (channels, height + height % tall, width + width % wide)
    stacked = _conv(kernel, options, _stacked(padded), _stacked(shape))
    window = stacked.on(_stacked(padded))
    apart = (window.stride[0], window.padding[0], window.dilation[0]) == (tall, 0, 1)
    if apart and padded == source:
        return _conv(kernel.repeat(channels, 0), {**options, "groups": channels}, source, shape)
    real = np.arange(math.prod(padded)).reshape(padded)[:, :height, :width]
    return as_matrix(stacked)[:, real.ravel()]


def as_matrix(synapses: Synapses) -> Any:
    if isinstance(synapses, Conv2d):
        return synapses.on(synapses.input_shape or ()).to_sparse().matrix()
    return synapses


def values_of(synapses: Synapses) -> Array:
    if isinstance(synapses, Conv2d):
        return np.asarray(synapses.kernel)
    return np.asarray(synapses.data if sparse.issparse(synapses) else synapses)


def with_values(synapses: Synapses, values: Array) -> Synapses:
    if isinstance(synapses, Conv2d):
        return replace(synapses, kernel=values)
    if sparse.issparse(synapses):
        return type(synapses)((values, synapses.indices, synapses.indptr), synapses.shape)
    return values


def scaled(synapses: Synapses, exponents: Array) -> Synapses:
    """Each neuron's weights times 2 ** its exponent."""
    gains = 2.0**exponents
    if gains.size == 1:
        return with_values(synapses, values_of(synapses) * gains.item())
    if isinstance(synapses, Conv2d):
        by_channel = gains.reshape(len(values_of(synapses)), -1)
        if (by_channel == by_channel[:, :1]).all():
            return with_values(synapses, values_of(synapses) * by_channel[:, :1, None, None])
    matrix = as_matrix(synapses)
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix.multiply(gains[:, None]))
    return matrix * gains[:, None]


def from_sources(synapses: Synapses, start: int, stop: int) -> Synapses:
    """Those whose sources are `start` to `stop`: one layer's share of a concatenation."""
    if isinstance(synapses, Conv2d):
        kernel = synapses.on(synapses.input_shape or ())
        area, image = math.prod(kernel.source_shape[1:]), kernel.source_shape[1:]
        if stop - start == kernel.shape[1]:
            return synapses
        if kernel.groups == 1 and start % area == stop % area == 0:
            own = kernel.values[:, start // area : stop // area]
            return replace(synapses, kernel=own, input_shape=(own.shape[1], *image))
    return as_matrix(synapses)[:, start:stop]
