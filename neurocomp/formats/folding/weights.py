"""Products and sums of weights. A convolution stays a kernel wherever that is exact."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.base.limits import MAX_SYNAPSES
from neurocomp.frontend.conv import Conv2d
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights


def diagonal(factors: Array) -> Sparse:
    index = np.arange(len(factors))
    return Sparse.from_sorted(
        np.array(factors, np.float64), index, index, (len(factors), len(factors))
    )


def picking(sources: Array, size: int, targets: Array, count: int) -> Sparse:
    """A weight of 1 from each of `sources`, among `size`, to its target, among `count`."""
    return Sparse.of(sparse.coo_array((np.ones(len(sources)), (targets, sources)), (count, size)))


def as_conv(kernel: Kernel) -> Conv2d | None:
    """The edge weight that gives exactly this kernel, if there is one."""
    for padding in (kernel.padding, *(["same"] if kernel.stride == (1, 1) else [])):
        options: Any = kernel.stride, padding, kernel.dilation, kernel.groups, kernel.source_shape
        reach = np.multiply(kernel.dilation, np.subtract(kernel.values.shape[2:], 1))
        if (
            padding == "same"
            or (reach < np.add(kernel.source_shape[1:], 2 * np.array(padding))).all()
        ):
            made = (conv := Conv2d(kernel.values, *options)).on(kernel.source_shape)
            if (made.target_shape, made.padding) == (kernel.target_shape, kernel.padding):
                return conv
    return None


def listed(weights: Weights) -> Any:
    if isinstance(weights, Kernel):
        require_room(weights.shape[0] * weights.values[0].size)
    return weights.values if isinstance(weights, Dense) else weights.to_sparse().matrix()


def require_room(synapses: int) -> None:
    if synapses > MAX_SYNAPSES // 10:
        raise GraphError(
            f"folding it would take {synapses:,} synapses; the limit is {MAX_SYNAPSES // 10:,}"
        )


def _of(matrix: Any) -> Weights:
    return Sparse.of(matrix) if sparse.issparse(matrix) else Dense(np.asarray(matrix))


def scaled(weights: Weights, factors: Array) -> Weights:
    """Times one factor, or one for each target."""
    if isinstance(weights, Kernel) and not weights.shares(factors):
        weights = _of(listed(weights))
    return weights.with_values(weights.values * weights.spread(factors))


def summed(first: Weights, second: Weights) -> Weights | None:
    """None where one of them is a kernel, and the sum would not be."""
    if not (isinstance(first, Kernel) or isinstance(second, Kernel)):
        return _of(listed(first) + listed(second))
    same = _geometry(first) == _geometry(second)
    return first.with_values(first.values + second.values) if same else None


def _geometry(weights: Weights) -> tuple[Any, ...]:
    names = ("source_shape", "target_shape", "stride", "padding", "dilation", "groups")
    return weights.values.shape, *(getattr(weights, name, None) for name in names)


def compose(second: Weights, first: Weights) -> Weights:
    """`second` after `first`."""
    if isinstance(second, Kernel) and isinstance(first, Sparse):
        first = _across_channels(first, second.source_shape[1:]) or first
    if isinstance(first, Kernel) and isinstance(second, Sparse):
        second = _across_channels(second, first.target_shape[1:]) or second
    if (
        isinstance(first, Kernel)
        and isinstance(second, Kernel)
        and first.target_shape == second.source_shape
    ):
        folded = _compose_kernels(second, first)
        probe = np.random.default_rng(0).random((1, first.shape[1]))
        # Padding between the two is not always the same as padding before both.
        if as_conv(folded) and np.allclose(
            folded.apply(probe), second.apply(first.apply(probe)), 1e-9, 1e-12
        ):
            return folded
    if isinstance(first, Dense) or isinstance(second, Dense):
        require_room(second.shape[0] * first.shape[1])
    return _of(listed(second) @ listed(first))


def _across_channels(weights: Sparse, sides: tuple[int, int]) -> Kernel | None:
    """As a 1 × 1 kernel, if it does the same at each position: a concatenation, say."""
    area = math.prod(sides)
    (outs, rows_left), (ins, columns_left) = (divmod(side, area) for side in weights.shape)
    if rows_left or columns_left:
        return None
    corner = sparse.csr_array(weights.matrix())[::area, ::area]
    if corner.nnz * area != len(weights.values):
        return None
    if (sparse.kron(corner, sparse.identity(area)) != weights.matrix()).nnz:
        return None
    return Kernel(corner.toarray()[:, :, None, None], (ins, *sides), (outs, *sides))


def _compose_kernels(second: Kernel, first: Kernel) -> Kernel:
    outer, inner = second.ungrouped(), first.ungrouped()
    rows, columns = (
        np.add.outer(
            np.arange(outer.shape[2 + axis]) * second.dilation[axis] * first.stride[axis],
            np.arange(inner.shape[2 + axis]) * first.dilation[axis],
        )
        for axis in (0, 1)
    )
    require_room(len(outer) * inner.shape[1] * int(rows.max() + 1) * int(columns.max() + 1))
    values = np.zeros((len(outer), inner.shape[1], rows.max() + 1, columns.max() + 1))
    for y, x in np.ndindex(outer.shape[2:]):
        values[:, :, rows[y][:, None], columns[x]] += np.tensordot(outer[:, :, y, x], inner, 1)
    (stride_y, stride_x), (pad_y, pad_x) = first.stride, first.padding
    stride = second.stride[0] * stride_y, second.stride[1] * stride_x
    padding = pad_y + second.padding[0] * stride_y, pad_x + second.padding[1] * stride_x
    return Kernel(values, first.source_shape, second.target_shape, stride, padding)
