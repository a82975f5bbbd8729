"""A population as one batch sees it: its step, its constants, and the synapses into it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from neurocomp.ir.neurons import Neurons
from neurocomp.ir.weights import Kernel
from neurocomp.training.events import weighted
from neurocomp.training.step_kernels import Recipe
from neurocomp.training.surrogates import straight_through


def while_running(values: Tensor, running: Tensor | None) -> Tensor:
    """They are 0 in the padding. `running` is None for a batch that has none."""
    return values if running is None else values * running


class Path(NamedTuple):
    """Synapses of one delay: a (sources, targets) matrix, or the values of a `kernel`.

    `floored` holds their parts, where the chip rounds the sum of each down.
    """

    source: int
    port: int
    delay: int
    values: Tensor
    kernel: Kernel | None = None
    floored: Sequence[Tensor] = ()

    def carry(self, sent: Tensor) -> Tensor:
        """From (..., sources) to (..., targets)."""
        if not self.floored:
            return self._weigh(sent, self.values)
        with torch.no_grad():
            total = sum(self._weigh(sent, part).floor_() for part in self.floored)
        assert isinstance(total, Tensor)
        return (
            straight_through(self._weigh(sent, self.values), total)
            if torch.is_grad_enabled()
            else total
        )

    def _weigh(self, sent: Tensor, values: Tensor) -> Tensor:
        return _convolve(self.kernel, values, sent) if self.kernel else weighted(sent, values)


def _convolve(kernel: Kernel, values: Tensor, activity: Tensor) -> Tensor:
    images = activity.to(values.dtype).reshape(-1, *kernel.source_shape)
    _, *sides = kernel.target_shape
    settings = zip(sides, kernel.stride, kernel.dilation, values.shape[2:], strict=True)
    reach = [
        (side - 1) * stride + dilation * (taps - 1) + 1 for side, stride, dilation, taps in settings
    ]
    short = [
        max(r - n - 2 * p, 0)
        for r, n, p in zip(reach, images.shape[2:], kernel.padding, strict=True)
    ]
    if any(short):  # Some tools pad one more after the last row and column.
        images = functional.pad(images, (0, short[1], 0, short[0]))
    out = functional.conv2d(
        images, values, None, kernel.stride, kernel.padding, kernel.dilation, kernel.groups
    )
    if list(out.shape[2:]) != sides:
        out = out[:, :, : sides[0], : sides[1]]
    return out.reshape(*activity.shape[:-1], -1)


class Layer(NamedTuple):
    """`constants` has a row for each register, and then for each state's initial value.

    `per_width` has 1 over the width of each soft comparison, and `tables` the tables in a row.
    Where the chip adds its input in order, `sizes` has the weights' magnitudes.
    """

    neurons: Neurons
    recipe: Recipe
    constants: Tensor
    per_width: Tensor
    tables: Tensor
    paths: Sequence[Path]
    sizes: Sequence[Path] = ()
