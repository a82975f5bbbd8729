"""Holds a circuit to the documented limits of Akida's layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError, Problems
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel

LIMITS = ("inputs_of_a_dense_layer", "channels_of_a_separable_layer", "pixels_in_a_row")
# The most filters of the input layer, by its channels and its kernel.
_INPUT_FILTERS = {1: {3: 512, 5: 192, 7: 96}, 3: {3: 192, 5: 64, 7: 32}}
_SMALLEST_IMAGE, _LARGEST_LEVEL = 5, 15


class Layer(NamedTuple):
    """An edge with weights. One that `takes_pixels` has inputs of 8 bits."""

    edge: Projection
    takes_pixels: bool


def layers_of(circuit: Circuit) -> list[Layer]:
    encoded = {p.target for p in circuit.injected}
    pixels = {at for at in encoded if circuit.populations[at].largest_spike > _LARGEST_LEVEL}
    weighted = (p for p in circuit.synaptic if not circuit.is_line(p.target))
    return [Layer(p, p.source in pixels) for p in weighted]


def census(circuit: Circuit, cores: int, chip: Chip) -> dict[str, Array]:
    problems, used = Problems(FitError), dict.fromkeys(LIMITS, 0)
    layers = layers_of(circuit)
    for at, group in enumerate(circuit.populations):
        after = {p.target for p in circuit.projections if p.source == at}
        problems.require(
            len(after) <= 1,
            f"node {group.name!r} feeds two layers, but {chip.name}'s make one chain",
        )
        if picks := [p for p in circuit.synaptic if p.target == at and circuit.is_line(at)]:
            for problem in _pooling_problems(picks, layers):
                problems.add(f"node {group.name!r}: {problem}")
    for edge, takes_pixels in layers:
        weights, name = edge.weights, circuit.populations[edge.target].name
        found = list(_weight_problems(edge, takes_pixels))
        if not isinstance(weights, Kernel):
            used[LIMITS[0]] = max(used[LIMITS[0]], weights.shape[1])
            found += ["only a convolution takes inputs of 8 bits"] * takes_pixels
        elif takes_pixels:
            used[LIMITS[2]] = weights.source_shape[2]
            found += _input_problems(weights)
        else:
            found += _convolution_problems(weights)
            bias = circuit.on_chip[edge.target].registers["bias"]
            found += [
                "its bias differs within a channel, as after BatchNorm that follows a ReLU"
            ] * (not weights.shares(bias))
            if _is_separable(weights.values, 7):
                used[LIMITS[1]] = max(used[LIMITS[1]], weights.source_shape[0])
        for problem in found[:1]:  # The others mostly follow from it.
            problems.add(f"node {name!r}: {problem}")
    problems.raise_any()
    return {name: np.full(cores, amount) for name, amount in used.items() if amount}


def _weight_problems(edge: Projection, takes_pixels: bool) -> Iterator[str]:
    assert edge.format is not None
    values, most = edge.weights.values, 2 ** (min(edge.format.bits, 4) - 1) - 1
    separable = values.ndim == 4 and not takes_pixels and _is_separable(values, most)
    if edge.format.exponent or not (np.abs(values).max(initial=0) <= most or separable):
        yield "its weights have more than 4 bits"


def _is_separable(values: Array, most: int) -> bool:
    """Whether each channel's filters are small whole multiples of one small filter."""
    filters = values.swapaxes(0, 1).reshape(values.shape[1], len(values), -1).astype(np.int64)
    for own in filters:
        multiples = np.gcd.reduce(own, axis=1)
        bases = own[multiples > 0] // multiples[multiples > 0, None]
        alike = (bases == bases[:1]).all(axis=1) | (bases == -bases[:1]).all(axis=1)
        shared = np.gcd.reduce(multiples) or 1  # It may belong to either factor.
        peaks = np.abs(bases).max(initial=0), multiples.max()
        fits = (
            shared % k == 0 and peaks[0] * k <= most and peaks[1] <= most * k
            for k in range(1, most + 1)
        )
        if not (alike.all() and any(fits)):
            return False
    return filters.shape[2] > 1


def _shape_problems(
    kernel: Kernel, sides: tuple[int, ...], strides: tuple[int, ...]
) -> Iterator[str]:
    height, width = kernel.values.shape[2:]
    if height != width or height not in sides:
        folded = " (with any average pooling before it; use a stride)" * (min(kernel.stride) > 1)
        yield f"its kernel is {height} × {width}{folded}, but must be square, of a side in {sides}"
    if kernel.dilation != (1, 1):
        yield "its kernel is dilated"
    if not {*kernel.stride} <= {*strides}:
        yield f"its stride is {kernel.stride}, but this kernel takes {strides}"


def _input_problems(kernel: Kernel) -> Iterator[str]:
    channels, *sides = kernel.source_shape
    yield from _shape_problems(kernel, (3, 5, 7), (1, 2, 3))
    if channels not in _INPUT_FILTERS or min(sides) < _SMALLEST_IMAGE:
        yield f"its image is {kernel.source_shape}, but needs 1 or 3 channels, and sides from 5"
    elif len(kernel.values) > (most := _INPUT_FILTERS[channels].get(kernel.values.shape[2], 2**30)):
        yield f"it has {len(kernel.values)} filters, but such an input layer has at most {most}"


def _convolution_problems(kernel: Kernel) -> Iterator[str]:
    side = kernel.values.shape[2]
    yield from _shape_problems(kernel, (1, 3, 5, 7), (1, 2) if side == 3 else (1,))
    if kernel.stride[0] != kernel.stride[1]:
        yield "its stride differs between rows and columns"
    same = tuple(-(-n // s) for n, s in zip(kernel.source_shape[1:], kernel.stride, strict=True))
    if kernel.target_shape[1:] != same:
        yield f"only the input layer may lack 'same' padding; train it with padding={side // 2}"


def _pooling_problems(picks: list[Projection], layers: list[Layer]) -> Iterator[str]:
    before = next((layer for layer in layers if layer.edge.target == picks[0].source), None)
    after = [layer.edge for layer in layers if layer.edge.source == picks[0].target]
    windows = [
        p.weights for p in picks if isinstance(p.weights, Kernel) and p.source == picks[0].source
    ]
    if before is None or not isinstance(before.edge.weights, Kernel):
        yield "max pooling must follow a convolution"
    elif len(windows) != 4 or any(
        w.values.shape[2:] != (2, 2) or max(w.stride) > 2 for w in windows
    ):
        yield "max pooling must be over 2 × 2"
    elif not before.takes_pixels and not (after and isinstance(after[0].weights, Kernel)):
        yield "max pooling must be followed by a convolution, unless it is the input layer's"
