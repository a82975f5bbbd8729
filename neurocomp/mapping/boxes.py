"""Cuts the populations of a convolution into boxes of channels, rows and columns."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.ir.weights import Kernel, Volume
from neurocomp.mapping import resources as r
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.fill import index_bits, row_bits

_CANDIDATES = 12
_SUMMED = {
    "output_axons": r.OUTPUT_AXONS,
    "neuron_time": r.NEURON_TIME,
    "synapse_time": r.SYNAPSE_TIME,
}


class _Axis(NamedTuple):
    """Per segment of one axis: the inputs that it reads, and its distinct sets of taps by size."""

    reads: Array
    patterns: Array


def _axis(kernel: Kernel, axis: int, length: int) -> _Axis:
    sources = kernel.sources_along(axis)
    segments = math.ceil(sources.shape[1] / length)
    taps = np.zeros((segments, kernel.source_shape[1 + axis], len(sources)), bool)
    tap, output = np.nonzero(sources >= 0)
    taps[output // length, sources[tap, output], tap] = True
    patterns = np.zeros((segments, len(sources) + 1))
    for counts, segment in zip(patterns, taps, strict=True):
        for pattern in {row.tobytes() for row in segment[segment.any(axis=1)]}:
            counts[sum(pattern)] += 1
    return _Axis(np.asarray(taps.any(axis=2)), patterns)


def readers(kernel: Kernel, box: Volume) -> Array:
    """Per source position, how many boxes of the target it reaches."""
    rows, columns = (_axis(kernel, axis, box[1 + axis]).reads.sum(axis=0) for axis in (0, 1))
    return np.outer(rows * math.ceil(kernel.target_shape[0] / box[0]), columns)


class _Sums:
    """Running sums along each axis, so that a box's sum takes only its corners."""

    def __init__(self, values: Array) -> None:
        self.running = np.zeros([length + 1 for length in values.shape])
        self.running[(slice(1, None),) * values.ndim] = values
        for axis in range(values.ndim):
            self.running.cumsum(axis, out=self.running)

    def per_box(self, box: Volume) -> Array:
        sums = self.running
        for side in box[-sums.ndim :]:  # Each axis comes first in turn.
            edges = sums.take(np.arange(0, len(sums) - 1 + side, side), axis=0, mode="clip")
            sums = (edges[1:] - edges[:-1]).transpose(*range(1, sums.ndim), 0)
        return sums


def _sums_fit(box: Volume, limits: Array, sums: dict[int, _Sums], slots: _Sums) -> bool:
    axons = slots.per_box(box)
    return axons.max() <= limits[r.OUTPUT_AXONS] and all(
        (own.per_box(box) + axons * (at == r.OUTPUT_AXONS)).max() <= limits[at]
        for at, own in sums.items()
    )


class Cut(NamedTuple):
    box: Volume
    assigned: Array
    usage: Array


@dataclass
class BoxCutter:
    """Cuts one population, remembering what it has worked out about each box shape."""

    demand: Demand
    population: int

    def __post_init__(self) -> None:
        self.volume = self.demand.volumes[self.population]
        self.span = self.demand.circuit.span(self.population)
        self.incoming = [p for p in self.demand.kernels if p.target == self.population]
        self._axes: dict[tuple[int, int, int], _Axis] = {}
        self._worst_uses: dict[Volume, tuple[Array, float]] = {}

    def cut(self, limits: Array, sent: Array, core_price: float, in_order: bool) -> Cut:
        """The cheapest legal cut, a core costing `core_price` messages a step.

        `sent` holds the output slots that each position needs for the kernels that read it.
        """
        found: list[tuple[tuple[float, float], Volume]] = []
        fewest, sums, slots = math.inf, self._sums(limits), _Sums(sent)
        boxes = self._boxes(limits, sums, in_order)
        for count, box in boxes:
            if count > fewest * (1 if math.isinf(core_price) else 2):
                break
            use, messages = self._worst_use(box)
            if (use <= limits).all() and _sums_fit(box, limits, sums, slots):
                fewest = min(fewest, count)
                price = count if math.isinf(core_price) else messages + core_price * count
                found.append(((price, messages), box))
        finer = (box for count, box in boxes if count > fewest)
        for box in itertools.chain((box for _, box in sorted(found)[:_CANDIDATES]), finer):
            if (self._worst_use(box)[0] <= limits).all():
                cut = self._measure(box, slots)
                if (cut.usage <= limits).all():
                    return cut
        cut = self._measure((1, 1, 1), slots)
        if why := r.exceeded(cut.usage.max(axis=0), limits):
            origin, _ = self.demand.circuit.behind_relays(self.population)
            raise FitError(
                f"node {origin.name!r}: even one neuron to a core needs {why}; use smaller "
                "kernels or fewer synapses, into it and out of it"
            )
        return cut

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        """How many boxes each shape makes, rising, and the shapes' (channels, rows, columns)."""
        sides = [np.unique(-(-n // np.arange(1, n + 1))) for n in self.volume]
        shapes = np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, 3)
        counts = (-(-np.array(self.volume) // shapes)).prod(axis=1)
        order = np.argsort(counts, kind="stable")
        return counts[order], shapes[order]

    def _boxes(
        self, limits: Array, sums: dict[int, _Sums], in_order: bool
    ) -> list[tuple[int, Volume]]:
        """Box shapes that are not plainly too large, those that make fewest boxes first."""
        slots = self.demand.neurons["delay_slots"][self.span].min()
        compartments = self.demand.circuit.on_chip[self.population].compartments
        most = min(limits[r.COMPARTMENTS], limits[r.ACCUMULATORS] / slots)
        counts, shapes = self._shapes
        (c, y, x), (_, height, width) = shapes.T, self.volume
        kept = c * y * x * compartments <= most
        for at, own in sums.items():  # The first box, and the mean of all.
            kept &= np.maximum(own.running[c, y, x], own.running.flat[-1] / counts) <= limits[at]
        if in_order:
            kept &= (y == height) & (x == width) | (c == 1) & ((x == width) | (y == 1))
        return list(zip(counts[kept].tolist(), map(tuple, shapes[kept].tolist()), strict=True))

    def _worst_use(self, box: Volume) -> tuple[Array, float]:
        if box not in self._worst_uses:
            use, messages = self._kernel_use(box)
            self._worst_uses[box] = use.max(axis=0), messages
        return self._worst_uses[box]

    def _kernel_use(self, box: Volume) -> tuple[Array, float]:
        """What the kernels take of each box's core, and the messages that they bring in a step."""
        counts = [math.ceil(n / side) for n, side in zip(self.volume, box, strict=True)]
        use, messages = np.zeros((*counts, r.RESOURCES)), 0.0
        for number, projection in enumerate(self.incoming):
            kernel = projection.weights
            assert isinstance(kernel, Kernel)
            for axis in (0, 1):
                if (key := (number, axis, box[1 + axis])) not in self._axes:
                    self._axes[key] = _axis(kernel, axis, box[1 + axis])
            rows, columns = self._axes[number, 0, box[1]], self._axes[number, 1, box[2]]
            axons = np.outer(rows.reads.sum(axis=1), columns.reads.sum(axis=1))
            use[..., r.INPUT_AXONS] += axons
            entry = self.demand.entry_bits(projection)
            use[..., r.SYNAPSE_BITS] += self._kernel_bits(kernel, entry, box, rows, columns)
            rate = self.demand.rates[self.demand.circuit.span(projection.source)].mean()
            messages += axons.sum() * counts[0] * kernel.values.shape[1] * rate
        use[..., r.TOTAL_BITS] = use[..., r.SYNAPSE_BITS]
        use[..., r.FORMATS] = len({projection.format for projection in self.incoming})
        return use.reshape(-1, r.RESOURCES), messages

    def _kernel_bits(
        self, kernel: Kernel, entry: int, box: Volume, rows: _Axis, columns: _Axis
    ) -> Array:
        channels, (_, inputs, height, width) = np.arange(self.volume[0]), kernel.values.shape
        form = self.demand.layout.rows
        per_group = np.zeros((channels[-1] // box[0] + 1, kernel.groups), np.int64)
        np.add.at(per_group, (channels // box[0], channels * kernel.groups // len(channels)), 1)
        if self.demand.chip.core.kernel_sharing == "whole":
            return np.asarray(
                inputs * row_bits(per_group * height * width, entry, form).sum(axis=1)
            )[:, None, None]
        taps = np.outer(np.arange(height + 1), np.arange(width + 1))
        bits = row_bits(
            per_group[:, :, None, None] * taps, entry + index_bits(math.prod(box), form), form
        ).sum(axis=1)
        return np.asarray(inputs * rows.patterns @ bits @ columns.patterns.T)

    def _sums(self, limits: Array) -> dict[int, _Sums]:
        """By resource, what the neurons take of those that may run out."""
        own = self.demand.neurons[self.span]
        return {
            at: _Sums(own[name].reshape(self.volume))
            for name, at in _SUMMED.items()
            if np.isfinite(limits[at]) and own[name].any()
        }

    def _measure(self, box: Volume, slots: _Sums) -> Cut:
        """The whole use of each box: the kernels', and that of any other synapses."""
        cells = [index // side for index, side in zip(np.indices(self.volume), box, strict=True)]
        assigned = np.ravel_multi_index(cells, [int(cell.max()) + 1 for cell in cells]).ravel()
        order = np.argsort(assigned, kind="stable")
        breaks = np.diff(assigned[order], prepend=-1) != 0
        _, usage = self.demand.fill(order + self.span.start, breaks, np.full(r.RESOURCES, np.inf))
        usage += self._kernel_use(box)[0]
        usage[:, r.OUTPUT_AXONS] += np.resize(slots.per_box(box), len(usage))
        return Cut(box, assigned, usage)
