"""Gathers neurons that share many sources, for networks whose cores run out of input axons."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import count_bits
from neurocomp.base.jit import helper, kernel
from neurocomp.mapping import resources as r
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.packing import Packing, Proposal

_CANDIDATES = 256
_MOST_CELLS = 2**28  # Neurons times possible sources. Past it, few of them share any.
_FEWER_DESTINATIONS = 0.93  # What gathering leaves of a neuron's output axons, about.


def by_shared_sources(demand: Demand, best: Packing) -> Proposal | None:
    """Fills each core with the neurons that bring the smallest share of new sources."""
    loose, limits = demand.loose, r.limits_of(demand.chip.core)
    short_of_axons = best.usage[:, r.INPUT_AXONS] > 0.9 * limits[r.INPUT_AXONS]
    small = 0 < len(loose) * len(demand.neurons) <= _MOST_CELLS
    if not small or best.sharing or short_of_axons.mean() < 0.25:
        return None
    sources = np.zeros((len(loose), len(demand.neurons) // 64 + 1), np.int64)
    inputs, order, breaks = (
        demand.inputs[loose],
        np.arange(len(loose), dtype=np.int64),
        np.zeros(len(loose), bool),
    )
    outputs = best.traffic.destinations[loose] * _FEWER_DESTINATIONS
    listed = inputs.indptr.astype(np.int64), demand.row_sources[inputs.indices]
    most = float(limits[r.INPUT_AXONS]), float(limits[r.OUTPUT_AXONS])
    _gather(*listed, sources, outputs, *most, np.zeros_like(sources[0]), order, breaks)
    return Proposal(loose[order], breaks)


@helper
def _new_among(own: Array, held: Array) -> int:
    new = 0
    for word in range(len(held)):
        new += count_bits(own[word] & ~held[word])
    return new


@kernel
def _gather(
    starts: Array,
    inputs: Array,
    sources: Array,
    outputs: Array,
    most_in: float,
    most_out: float,
    held: Array,
    order: Array,
    breaks: Array,
) -> None:
    """`sources` gets a bit for each of a neuron's `inputs`, and `held` those of the open core."""
    for neuron in range(len(order)):
        for source in inputs[starts[neuron] : starts[neuron + 1]]:
            sources[neuron, source >> 6] |= 1 << (source & 63)
    placed, used_in, used_out = 0, 0, 0.0
    while placed < len(order):
        best, least, brought = placed, np.inf, 0
        for at in range(placed, min(placed + _CANDIDATES, len(order))):
            neuron = order[at]
            new = _new_among(sources[neuron], held)
            share = new / max(starts[neuron + 1] - starts[neuron], 1)
            if (
                share < least
                and used_in + new <= most_in
                and used_out + outputs[neuron] <= most_out
            ):
                best, least, brought = at, share, new
        if least == np.inf and not breaks[placed]:
            breaks[placed], used_in, used_out = True, 0, 0.0
            for word in range(len(held)):
                held[word] = 0
            continue
        order[placed], order[best] = order[best], order[placed]
        for word in range(len(held)):
            held[word] |= sources[order[placed], word]
        placed, used_in, used_out = placed + 1, used_in + brought, used_out + outputs[order[placed]]
