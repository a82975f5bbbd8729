"""A convolution as the weight of an edge."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import numbers, whole_number
from neurocomp.base.errors import GraphError
from neurocomp.ir.weights import Kernel, Pair


@dataclass(frozen=True, eq=False)
class Conv2d:
    """`kernel` is (out channels, in channels / groups, height, width), applied as in PyTorch.

    The source has shape (channels, height, width), or (channels, length) for a kernel of
    height 1. `input_shape` stands in for that where the source node is flat.

    >>> net = nx.DiGraph([("image", "maps", {"weight": nc.Conv2d(np.ones((2, 1, 3, 3)))})])
    >>> net.add_node("image", model="input", size=(1, 8, 8))
    >>> net.add_node("maps", size=(2, 6, 6))
    >>> nc.simulate(net, np.ones((5, 1, 8, 8))).output.shape
    (5, 2, 6, 6)
    """

    kernel: ArrayLike
    stride: int | Pair = 1
    padding: int | Pair | Literal["same", "valid"] = 0
    dilation: int | Pair = 1
    groups: int = 1
    input_shape: tuple[int, ...] | None = None

    def on(self, source: tuple[int, ...]) -> Kernel:
        """The convolution as it applies to a source of this shape."""
        values = numbers(self.kernel, "the kernel")
        if values.ndim != 4 or not values.size:
            raise GraphError(f"the kernel has shape {values.shape}; it must be (out, in, H, W)")
        shape = tuple(whole_number(n, "input_shape", 1) for n in self.input_shape or source)
        if len(shape) == 2 and values.shape[2] == 1:
            shape = (shape[0], 1, shape[1])
        if len(shape) != 3 or math.prod(shape) != math.prod(source):
            raise GraphError(
                f"a convolution needs a source of size (channels, height, width), not {source}"
            )
        groups = whole_number(self.groups, "groups", 1)
        if values.shape[1] * groups != shape[0] or len(values) % groups:
            raise GraphError(
                f"a kernel of shape {values.shape} in {groups} group(s) does not fit "
                f"the source's {shape[0]} channels; it must be (out, in / groups, H, W)"
            )
        stride, dilation = _pair(self.stride, "stride", 1), _pair(self.dilation, "dilation", 1)
        reach = [dilation[axis] * (values.shape[2 + axis] - 1) for axis in (0, 1)]
        named = self.padding if isinstance(self.padding, str) else None
        if named == "same" and stride != (1, 1):
            raise GraphError("padding='same' needs a stride of 1")
        if named in ("same", "valid"):
            added = [extent * (named == "same") for extent in reach]
        else:
            added = [2 * side for side in _pair(self.padding, "padding", 0)]
        height, width = (
            (shape[1 + axis] + added[axis] - reach[axis] - 1) // stride[axis] + 1 for axis in (0, 1)
        )
        if min(height, width) < 1:
            raise GraphError(f"the kernel {values.shape[2:]} is larger than its input {shape[1:]}")
        return Kernel(
            values,
            (shape[0], shape[1], shape[2]),
            (len(values), height, width),
            stride,
            (added[0] // 2, added[1] // 2),
            dilation,
            groups,
        )


def _pair(value: Any, what: str, low: int) -> Pair:
    both = numbers(value, what).ravel()
    if both.size not in (1, 2):
        raise GraphError(f"{what} must be one number or (vertical, horizontal), not {value!r}")
    first, second = (whole_number(n, what, low, 2**15) for n in np.broadcast_to(both, 2))
    return first, second
