"""How each of PyTorch's arithmetic operations labels its result.

A rule takes the signals, the shape of the result, and the operation's arguments under the names
that PyTorch gives them, with `Traced` in place of each tensor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.formats.folding.affine import Affine, Shape
from neurocomp.frontend.conv import Conv2d
from neurocomp.ir.weights import Dense, Kernel, Weights
from neurocomp.pytorch.tracing import windows as sides
from neurocomp.pytorch.tracing.labels import (
    Traced,
    differs_along,
    row_axes,
    sample_of,
    stacked,
    step_of,
)
from neurocomp.pytorch.tracing.signals import (
    Arguments,
    Fold,
    Inexpressible,
    MixesSamples,
    Signals,
    digest,
)
from neurocomp.pytorch.tracing.windows import Windows

Sizes = Sequence[int]


class OverTime(Inexpressible):
    """A maximum over the steps, which only a module's result may be."""


def _traced(x: Traced | float) -> Traced:
    return x if isinstance(x, Traced) else Traced.constant(x)


def _fixed(x: Traced | float | None, default: float = 0.0) -> Array:
    if (x := _traced(default if x is None else x)).varies:
        raise Inexpressible("multiplies two values that depend on the input")
    return np.array(x.values, np.float64)


def _each_element(
    signals: Signals,
    made: Shape,
    what: Any,
    operands: Sequence[Traced],
    fold: Fold,
    constants: Sequence[Array] = (),
) -> Array:
    operands = [x.spread(made) for x in operands]
    constants = [c if c.size == 1 else np.broadcast_to(c, made) for c in constants]
    rows = row_axes([x.labels for x in operands])
    shape = tuple(side for axis, side in enumerate(made) if axis not in rows)
    labels = signals.derive(what, operands, rows, shape, fold, constants)
    return np.moveaxis(labels, range(len(rows)), rows)


def _weighted_sum(signals: Signals, made: Shape, *terms: tuple[Traced | float, Any]) -> Array:
    given = [(_traced(x), np.asarray(factor)) for x, factor in terms]
    offset = np.asarray(sum(x.values * factor for x, factor in given if not x.varies))
    operands, factors = zip(*(term for term in given if term[0].varies), strict=True)

    def fold(own: Arguments) -> Affine:
        parts = map(Affine.times, own.operands, own.constants)
        return Affine.total(parts).plus(own.constants[-1])

    return _each_element(signals, made, "sum", operands, fold, [*factors, offset])


def add(signals: Signals, made: Shape, x: Traced, other: Traced, alpha: float = 1) -> Array:
    return _weighted_sum(signals, made, (x, 1), (other, alpha))


def sub(signals: Signals, made: Shape, x: Traced, other: Traced, alpha: float = 1) -> Array:
    return add(signals, made, x, other, -alpha)


def rsub(signals: Signals, made: Shape, x: Traced, other: Traced, alpha: float = 1) -> Array:
    return add(signals, made, other, x, -alpha)


def mul(signals: Signals, made: Shape, x: Traced, other: Traced | float = -1) -> Array:
    varying, factor = (x, other) if _traced(x).varies else (other, x)
    return _weighted_sum(signals, made, (varying, _fixed(factor)))


def div(
    signals: Signals, made: Shape, x: Traced, other: Traced, rounding_mode: Any = None
) -> Array:
    if rounding_mode or _traced(other).varies or not _fixed(other).all():
        raise Inexpressible("divides with rounding, by zero, or by what depends on the input")
    return _weighted_sum(signals, made, (x, 1 / _fixed(other)))


def batch_norm(signals: Signals, made: Shape, x: Traced, *rest: Any) -> Array:
    weight, bias, mean, variance, training, _, eps = rest
    if training:
        raise Inexpressible("normalises by the statistics of its own input")
    channels = (-1,) + (1,) * (len(made) - 2)
    scale = _fixed(weight, 1) / np.sqrt(_fixed(variance) + eps)
    offset = Traced.constant((_fixed(bias) - _fixed(mean) * scale).reshape(channels))
    return _weighted_sum(signals, made, (x, scale.reshape(channels)), (offset, 1))


def _layer(own: Arguments, weights: Weights) -> Affine:
    """One that the module applies just once, before or after its steps, is folded into them."""
    return own.operands[0].through(weights, is_layer=own.signal.uses > 1)


def mm(signals: Signals, made: Shape, x: Traced, other: Traced) -> Array:
    if not x.varies:
        return mm(signals, made[::-1], other.transposed(), x.transposed()).T
    if other.varies:
        raise Inexpressible("multiplies two values that depend on the input")
    weights = other.values.reshape(len(other.values), -1).T.copy()

    def fold(own: Arguments) -> Affine:
        return _layer(own, Dense(weights.astype(np.float64)))

    rows = range(x.labels.ndim - 1)
    return signals.derive(("mm", digest(weights)), [x], rows, weights.shape[:1], fold).reshape(made)


def bmm(signals: Signals, made: Shape, x: Traced, other: Traced) -> Array:
    pairs = ((x.taken(at, 0), other.taken(at, 0)) for at in range(made[0]))
    return np.stack([mm(signals, made[1:], *pair) for pair in pairs])


def addmm(
    signals: Signals,
    made: Shape,
    bias: Traced,
    x: Traced,
    other: Traced,
    beta: float = 1,
    alpha: float = 1,
) -> Array:
    product = Traced.constant(x.values @ other.values)
    if x.varies or other.varies:
        product = product._replace(labels=mm(signals, made, x, other))
    return _weighted_sum(signals, made, (bias, beta), (product, alpha))


def convolution(signals: Signals, made: Shape, x: Traced, *rest: Any) -> Array:
    weight, bias, stride, padding, dilation, transposed, _, groups = rest
    if transposed or len(made) > 4:
        raise Inexpressible("is a transposed or three-dimensional convolution")
    weight, bias, source = _fixed(weight), _fixed(bias), x.labels.shape[1:]
    if len(made) == 3:
        weight = weight[:, :, None]
        stride, padding, dilation = (1, stride[0]), (0, padding[0]), (1, dilation[0])

    def fold(own: Arguments) -> Affine:
        kernel = Conv2d(weight, stride, padding, dilation, groups).on(source)
        biases = np.repeat(np.broadcast_to(bias, made[1]), math.prod(made[2:]))
        return _layer(own, kernel).plus(biases)

    what = "convolution", digest(weight, bias), repr((stride, padding, dilation, groups, source))
    return signals.derive(what, [x], [0], made[1:], fold)


def _pooled(
    signals: Signals,
    made: Shape,
    x: Traced,
    geometry: Sequence[Sizes] | None,
    divisor: Callable[[Windows], Any] | None,
    what: Any,
) -> Array:
    """`geometry` is the size, stride, padding and dilation, or None for adaptive windows.
    With no `divisor` it takes each window's maximum.
    """
    source, shape = x.labels.shape[-3:], made[-3:]

    def fold(own: Arguments) -> Affine:
        windows = _windows(source, shape, geometry)
        if divisor is None:
            return own.gates.largest(own.operands[0], windows, own.signal)
        return own.operands[0].through(windows.summed()).times(1 / divisor(windows))

    return signals.derive(
        repr((what, geometry, source, shape)), [x], range(len(made) - 3), shape, fold
    )


def _windows(source: Any, made: Any, geometry: Sequence[Sizes] | None) -> Windows:
    if geometry is None and np.remainder(source, made).any():
        rows, columns = (sides.adaptive(made[axis], source[axis]) for axis in (1, 2))
        return Windows.over(source, rows, columns, None)
    even = np.floor_divide(source, made)[1:]
    pairs: Any = [tuple(np.broadcast_to(p, 2).tolist()) for p in geometry or (even, even, 0, 1)]
    rows, columns = (sides.sliding(made[1 + a], *(pair[a] for pair in pairs)) for a in (0, 1))
    size, stride, padding, dilation = pairs
    ones = np.ones((source[0], 1, *size))
    kernel = Kernel(ones, source, made, stride, padding, dilation, groups=source[0])
    return Windows.over(source, rows, columns, kernel)


def avg_pool2d(
    signals: Signals,
    made: Shape,
    x: Traced,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    def divisor(windows: Windows) -> Any:
        if divisor_override or not count_include_pad:
            return divisor_override or windows.counts
        # The padding counts, but not what `ceil_mode` lets a window hang over it.
        padded = np.add(x.labels.shape[-3:], [0, *2 * np.broadcast_to(padding, 2)])
        return _windows(tuple(padded), made[-3:], (*geometry[:2], (0,), (1,))).counts

    geometry = kernel_size, stride or kernel_size, padding, (1,)
    return _pooled(signals, made, x, geometry, divisor, (count_include_pad, divisor_override))


def max_pool2d(
    signals: Signals,
    made: Shape,
    x: Traced,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> Array:
    geometry = kernel_size, stride or kernel_size, padding, dilation
    return _pooled(signals, made, x, geometry, None, "largest")


def adaptive_avg_pool2d(signals: Signals, made: Shape, x: Traced, output_size: Sizes) -> Array:
    return _pooled(signals, made, x, None, lambda windows: windows.counts, "mean")


def adaptive_max_pool2d(signals: Signals, made: Shape, x: Traced, output_size: Sizes) -> Array:
    return _pooled(signals, made, x, None, None, "largest")


def _axes(x: Traced, dim: Sizes | int | None) -> tuple[list[int], list[int]]:
    """Those that are reduced, and those among them that count steps."""
    rank = x.labels.ndim
    given = [dim] if isinstance(dim, int) else dim or range(rank)
    axes = sorted(axis % rank for axis in given) if rank else []
    if any(differs_along(sample_of(x.labels), x.labels, axis) for axis in axes):
        raise MixesSamples("mixes the samples of a batch")
    return axes, [axis for axis in axes if differs_along(step_of(x.labels), x.labels, axis)]


def _reduced(signals: Signals, made: Shape, x: Traced, axes: Sizes, share: float | None) -> Array:
    """`share` of the sum over the axes, or with None the maximum."""
    shape = x.labels.shape
    rows = [axis for axis in row_axes([x.labels]) if axis not in axes]
    core = [axis for axis in range(len(shape)) if axis not in rows]
    source, inner = tuple(shape[axis] for axis in core), [core.index(axis) for axis in axes]

    def fold(own: Arguments) -> Affine:
        windows = Windows.along(source, inner)
        if share is None:
            return own.gates.largest(own.operands[0], windows, own.signal)
        return own.operands[0].through(windows.summed()).times(share)

    kept = tuple(1 if axis in axes else shape[axis] for axis in core)
    labels = signals.derive(repr((share, source, inner)), [x], rows, kept, fold)
    return np.moveaxis(labels, range(len(rows)), rows).reshape(made)


def _total(signals: Signals, made: Shape, x: Traced, dim: Sizes | None, averaged: bool) -> Array:
    axes, timed = _axes(x, dim)
    shape = x.labels.shape
    if timed:
        steps = [x.taken(step, timed[0]) for step in range(shape[timed[0]])]
        share = 1 / len(steps) if averaged else 1
        labels = _weighted_sum(signals, steps[0].labels.shape, *((own, share) for own in steps))
        x = Traced(*(np.expand_dims(a, timed[0]) for a in (x.values.sum(timed[0]) * share, labels)))
    if (count := math.prod(x.labels.shape[axis] for axis in axes)) == 1:
        return x.labels.reshape(made)
    return _reduced(signals, made, x, axes, 1 / count if averaged else 1.0)


def total(signals: Signals, made: Shape, x: Traced, dim: Any = None, *_: Any, **__: Any) -> Array:
    return _total(signals, made, x, dim, averaged=False)


def mean(signals: Signals, made: Shape, x: Traced, dim: Any = None, *_: Any, **__: Any) -> Array:
    return _total(signals, made, x, dim, averaged=True)


def amax(signals: Signals, made: Shape, x: Traced, dim: Any = None, keepdim: bool = False) -> Array:
    axes, timed = _axes(x, dim)
    if timed:
        alone = math.prod(x.labels.shape[axis] for axis in axes) == x.labels.shape[timed[0]]
        raise (OverTime if alone else Inexpressible)("takes a maximum over time")
    return _reduced(signals, made, x, axes, None)


def maximum(signals: Signals, made: Shape, x: Traced, other: Traced) -> Array:
    return _reduced(signals, made, stacked([x.spread(made), other.spread(made)]), [0], None)


def clamp(signals: Signals, made: Shape, x: Traced, min: Any = None, max: Any = None) -> Array:
    bounds = _fixed(min, -math.inf), _fixed(max, math.inf)
    if bounds[0].size > 1 or bounds[1].size > 1:
        raise Inexpressible("clamps each element to bounds of its own")
    low, high = (bound.item() for bound in bounds)

    def fold(own: Arguments) -> Affine:
        return own.gates.clipped(own.operands[0], low, high, own.signal)

    return _each_element(signals, made, (low, high), [x], fold)


def hardtanh(
    signals: Signals, made: Shape, x: Traced, min_val: float = -1, max_val: float = 1
) -> Array:
    return clamp(signals, made, x, min_val, max_val)


RULES: dict[str, Callable[..., Array]] = {
    "add": add,
    "sub": sub,
    "rsub": rsub,
    "mul": mul,
    "neg": mul,
    "div": div,
    "native_batch_norm": batch_norm,
    "mm": mm,
    "mv": mm,
    "bmm": bmm,
    "addmm": addmm,
    "convolution": convolution,
    "avg_pool2d": avg_pool2d,
    "max_pool2d_with_indices": max_pool2d,
    "_adaptive_avg_pool2d": adaptive_avg_pool2d,
    "adaptive_max_pool2d": adaptive_max_pool2d,
    "sum": total,
    "mean": mean,
    "amax": amax,
    "max": amax,
    "maximum": maximum,
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda signals, made, x, high: clamp(signals, made, x, None, high),
    "relu": lambda signals, made, x: clamp(signals, made, x, 0),
    "hardtanh": hardtanh,
}
