"""A ReLU network as stateless layers of a few bits, which run in one pass."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.formats.folding.affine import Affine, Path, Shape
from neurocomp.formats.folding.builder import Builder
from neurocomp.formats.folding.weights import diagonal
from neurocomp.frontend.graph import Graph
from neurocomp.ir.weights import Dense, Kernel, Weights
from neurocomp.pytorch.tracing.signals import Signal
from neurocomp.pytorch.tracing.windows import Windows
from neurocomp.targets.akida.layers import (
    PIXEL_LEVELS,
    STEP_BITS,
    rounded_weights,
    separated,
    whole_bias,
)

_AT_ONCE, _WIDEST_TO_COMPENSATE, _DAMPING = 64, 4096, 0.02
_CLIPS = np.linspace(0.1, 1, 19)


class LevelGates:
    """For each node, keeps the levels that it sends on the samples, and those without rounding."""

    def __init__(self, samples: Array, percentile: float, bits: int) -> None:
        self.percentile, self.top, self.weight_bits = percentile, 2**bits - 1, max(bits, 2)
        self.builder = Builder(1.0)
        self.builder.add_input("input", samples.shape[1:], "current")
        self._exact = {"input": samples.reshape(len(samples), -1)}
        self._sent: dict[str, Array] = {}
        self._zero = 0.0  # The level that stands for an input of 0.
        self._before_convolution: set[str] = set()  # Pooling that only a convolution may follow.

    def activations(self, x: Affine) -> Array:
        """What the module has in this place."""
        return _in_batches(x, self._exact)

    def clipped(self, x: Affine, low: float, high: float, signal: Signal) -> Affine:
        if low:
            raise GraphError("only a ReLU, with or without a ceiling, fits a layer of levels")
        if self._is_bare(x) and self.activations(x).max() <= high:
            return x
        return self._rectified(x, high, signal.shape if signal.size == x.size else (x.size,))

    def largest(self, x: Affine, windows: Windows, signal: Signal) -> Affine:
        """Pooling before a ReLU is the same as pooling after it."""
        if not windows.kernel or len(windows.members) > 4 or windows.members.min() < 0:
            raise GraphError(
                "max pooling must be over 2 × 2 without padding; average larger windows"
            )
        x = x if self._is_bare(x) else self._rectified(x, math.inf, windows.kernel.source_shape)
        (source, _, _, gain, _), name = x.paths[0], self._name("pool")
        (picks,), shape = windows.rounds(4), windows.kernel.target_shape
        own = {"model": "max", "candidates": len(picks), "counts": True, "v_max": self.top}
        self.builder.add_node(name, shape, own)
        for number, pick in enumerate(picks):
            self.builder.connect(name, Affine.of(source, x.size).through(pick), port=f"in{number}")
        for kept in (self._exact, self._sent):
            kept[name] = kept[source][:, windows.members].max(axis=1)
        if not any(
            self._takes_pixels(before) for before in self.builder.graph.predecessors(source)
        ):
            self._before_convolution.add(name)
        return Affine.of(name, math.prod(shape)).times(gain)

    def finish(self, x: Affine, shape: Shape, tolerance: float | None, note: str | None) -> Graph:
        wanted = self.activations(x)
        drive = self._rounded(x, shape)
        spacing = rounded_weights(drive.paths[0].resolved(drive.size), self.weight_bits)[1]
        spacing = spacing.repeat(drive.size // len(spacing))
        drive = Affine(drive.paths, np.rint(drive.bias / spacing) * spacing)
        self.builder.add_node("output", shape, {"model": "li", "tau_mem": 1.0, "bias": drive.bias})
        self.builder.connect("output", drive)
        error = np.linalg.norm(_in_batches(drive, self._sent) - wanted) / (
            np.linalg.norm(wanted) or 1
        )
        found = (
            f"in {self.top.bit_length()} bits its output is {error:.1%} from the module's on the "
            "calibration samples"
        )
        if tolerance and self.top == 15 and error > tolerance:
            raise GraphError(
                f"{found}; pass tolerance=None, and train the graph with fit(chip='akida')"
            )
        return self.builder.finish(["output"], conversion=found, **({"note": note} if note else {}))

    def _name(self, kind: str) -> str:
        return f"{kind}{sum(name.startswith(kind) for name in self._exact) + 1}"

    def _takes_pixels(self, name: str) -> bool:
        return bool(self.builder.graph.nodes[name].get("max_spikes") == PIXEL_LEVELS)

    def _is_bare(self, x: Affine) -> bool:
        """Whether it is one layer's levels, times their width."""
        if len(x.paths) != 1 or x.bias.any():
            return False
        source, weights, _, gain, _ = x.paths[0]
        return source in self._sent and weights is None and gain.size == 1 and bool(gain[0] > 0)

    def _rectified(self, x: Affine, ceiling: float, shape: Shape) -> Affine:
        active = self.activations(x).clip(0, ceiling)
        width = _level_width(active[active > 0], self.top, self.percentile)
        drive = self._rounded(x.times(1 / width), shape)
        name = self._add_levels(self._name("relu"), shape, drive, self.top)
        self._exact[name] = active / width
        return Affine.of(name, x.size).times(width)

    def _add_levels(self, name: str, shape: Shape, drive: Affine, top: int) -> str:
        """Half a level of bias rounds to the nearest, not down."""
        drive = drive.plus(0.5)
        if drive.sources <= self._sent.keys():
            drive = _in_whole_units(drive, self.weight_bits)
        own = {"tau_mem": 1.0, "max_spikes": top, "bias": drive.bias}
        self.builder.add_node(name, shape, own)
        self.builder.connect(name, drive)
        sums = _in_batches(drive, self._sent if drive.sources <= self._sent.keys() else self._exact)
        self._sent[name] = np.floor(sums).clip(0, top)
        return name

    def _encoded(self, weights: Weights) -> Weights:
        """The first layer, on the levels that the host makes of the input."""
        image = isinstance(weights, Kernel) and weights.source_shape[0] in (1, 3)
        image = image and weights.values.shape[2] > 1
        top, values = PIXEL_LEVELS if image else self.top, self._exact["input"]
        low = min(float(values.min()), 0.0)
        width = (float(values.max()) - low or 1.0) / top
        self.builder.graph.nodes["input"].update(smallest=low, largest=low + top * width)
        drive = Affine.of("input", values.shape[1]).plus(-low).times(1 / width)
        self._add_levels("levels", self.builder.graph.nodes["input"]["size"], drive, top)
        self._exact["levels"], self._zero = (values - low) / width, -low / width
        return weights.with_values(weights.values * width)

    def _rounded(self, x: Affine, shape: Shape) -> Affine:
        """With weights of a few bits, and a bias that makes up for the mean of all rounding."""
        if len(x.paths) != 1:
            raise GraphError(
                "a layer takes one input in one pass, so sums and concatenations do not fit"
            )
        wanted, source = self.activations(x).mean(axis=0), x.paths[0].source
        weights = self._plain(x.paths[0], shape)
        if source == "input":
            source, weights = "levels", self._encoded(weights)
        elif source in self._before_convolution and not isinstance(weights, Kernel):
            own = self.builder.graph.nodes[source]["size"]
            passed = Affine((Path(source, _identity(own)),), np.zeros(weights.shape[1]))
            source = self._add_levels(f"after {source}", own, passed, self.top)
        weights = _compensated(weights, self._sent[source], self.weight_bits)
        drive = Affine((Path(source, weights),), x.bias)
        if source == "levels":  # Padding stands for 0, which need not be level 0.
            drive = drive.plus(-self._zero * weights.apply(np.ones((1, weights.shape[1])))[0])
        lost = wanted - _in_batches(drive, self._sent).mean(axis=0)
        channels = len(weights.values) if isinstance(weights, Kernel) else len(lost)
        return drive.plus(lost.reshape(channels, -1).mean(axis=1).repeat(len(lost) // channels))

    def _plain(self, path: Path, shape: Shape) -> Weights:
        """A kernel without groups, or a matrix."""
        size = math.prod(shape)
        weights = path._replace(weights=path.weights or _identity(shape)).resolved(size)
        if isinstance(weights, Kernel):
            return replace(weights, values=weights.ungrouped(), groups=1)
        return Dense(weights.to_sparse().matrix().toarray())


def _in_whole_units(drive: Affine, bits: int) -> Affine:
    """With the bias and the width of a level as the chip holds them, so that both round alike."""
    weights = drive.paths[0].resolved(drive.size)
    levels, spacing = rounded_weights(weights, bits)
    scale = np.maximum(np.rint(2**STEP_BITS / spacing), 1) / 2**STEP_BITS
    scale = scale.repeat(drive.size // len(scale))
    # A little more than the whole bias keeps a sum that is exactly at a level from falling short.
    bias = (whole_bias(drive.bias * scale, scale) + 2.0 ** -(STEP_BITS + 1)) / scale
    path = Path(drive.paths[0].source, weights.with_values(levels / weights.spread(scale)))
    return Affine((path,), bias)


def _identity(shape: Shape) -> Weights:
    if len(shape) != 3:
        return diagonal(np.ones(math.prod(shape)))
    volume = shape[0], shape[1], shape[2]
    return Kernel(np.eye(shape[0])[:, :, None, None], volume, volume)


def _in_batches(x: Affine, values: dict[str, Array]) -> Array:
    starts = range(0, len(next(iter(values.values()))), _AT_ONCE)
    batches = ({name: values[name][at : at + _AT_ONCE] for name in x.sources} for at in starts)
    return np.vstack([x.steady_value(batch) for batch in batches])


def _level_width(active: Array, top: int, percentile: float) -> float:
    """The one that errs least, among those that reach no further than the percentile."""
    if not active.size:
        return 1.0
    some = active[:: len(active) // 2**17 + 1]
    widths = _CLIPS * np.percentile(active, percentile) / top
    errors = [np.sum((np.rint(some / own).clip(0, top) * own - some) ** 2) for own in widths]
    return float(widths[np.argmin(errors)])


def _compensated(weights: Weights, inputs: Array, bits: int) -> Weights:
    """Rounds one input's weights at a time, and lets the others make up for it on these inputs.

    The method is that of Frantar et al., GPTQ, 2023.
    """
    levels, spacing = rounded_weights(weights, bits)
    left, most = weights.values.reshape(len(levels), -1) / spacing[:, None], 2 ** (bits - 1) - 1
    separable = isinstance(weights, Kernel) and separated(weights)
    if not separable and left.shape[1] <= _WIDEST_TO_COMPENSATE:
        products = _covariance(weights, inputs)
        products += (_DAMPING * products.diagonal().mean() + 1e-9) * np.eye(len(products))
        factor = np.linalg.cholesky(np.linalg.inv(products)).T
        for at in range(left.shape[1]):
            error = (left[:, at] - np.rint(left[:, at]).clip(-most, most)) / factor[at, at]
            left[:, at:] -= np.outer(error, factor[at, at:])
        levels = np.rint(left)
    values = levels.reshape(len(levels), -1) * spacing[:, None]
    return weights.with_values(values.reshape(weights.values.shape))


def _covariance(weights: Weights, inputs: Array) -> Array:
    """Of what one neuron's weights are multiplied with."""
    products, sums, count = 0.0, 0.0, 0
    for rows in torch.split(torch.tensor(inputs), _AT_ONCE):
        if isinstance(weights, Kernel):
            images, window = rows.view(-1, *weights.source_shape), weights.values.shape[2:]
            patches = functional.unfold(
                images, window, weights.dilation, weights.padding, weights.stride
            )
            rows = patches.transpose(1, 2).flatten(0, 1)
        products, sums, count = (
            products + (rows.T @ rows).numpy(),
            sums + rows.sum(dim=0).numpy(),
            count + len(rows),
        )
    return np.asarray(products - np.outer(sums, sums) / count)
