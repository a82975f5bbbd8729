"""Which of an example's axes count its samples and its steps. A trace shows if a guess holds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import nn

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Shape
from neurocomp.pytorch.frameworks import neurons_of, sinabs


class WrongLayout(GraphError):
    """What the module does makes no sense under this layout, but may under another."""


class Layout(NamedTuple):
    """With no `time_axis` the input is held. `merged` first splits the first axis in two."""

    sample_axis: int | None
    time_axis: int | None
    merged: tuple[int, int] | None = None

    def arranged(self, array: Array) -> Array:
        """A view of the shape (samples, steps, ...)."""
        if self.merged:
            array = array.reshape(*self.merged, *array.shape[1:])
        axes = (self.sample_axis, self.time_axis)
        present = [axis for axis in axes if axis is not None]
        array = np.moveaxis(array, present, range(len(present)))
        return np.expand_dims(array, [at for at, axis in enumerate(axes) if axis is None])

    def __str__(self) -> str:
        names = {self.sample_axis: "samples", self.time_axis: "steps"}
        listed = "".join(
            f"{names[axis]}, " for axis in sorted(own for own in names if own is not None)
        )
        listed = "samples × steps, " if self.merged else listed
        return f"({listed}...)" + ", held for every step" * (self.time_axis is None)


def layouts(module: nn.Module, shapes: list[Shape]) -> Iterator[Layout]:
    """Those that the inputs' shapes allow. Any that leaves a sample one number comes last."""
    readers = map(neurons_of, module.modules())
    merged = next((own.squeezed for own in readers if isinstance(own, sinabs.Lif)), None)
    rank = min(map(len, shapes))
    pairs = [*((0, axis) for axis in range(1, rank)), (1, 0), (None, 0), (0, None), (None, None)]
    guesses = [Layout(0, 1, merged)] * bool(merged) + list(itertools.starmap(Layout, pairs))
    fitting = {}
    for layout in guesses:
        try:
            seen = [layout.arranged(np.broadcast_to(0, shape)).shape for shape in shapes]
        except ValueError:
            continue
        if len({own[:2] for own in seen}) == 1 and (layout.time_axis is None or seen[0][1] > 1):
            fitting[layout] = min(map(len, seen)) == 2
    yield from sorted(fitting, key=fitting.__getitem__)
