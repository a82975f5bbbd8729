"""Gathers neurons that share many sources, for networks whose cores run out of input axons."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import lowest_bit
from neurocomp.base.jit import helper, kernel
from neurocomp.mapping import resources as r
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.packing import Packing, Proposal

_CANDIDATES = 256
# A neuron's `inputs` come from distinct `sources`, of which some are `new` to the open core.
_CANDIDATE = np.dtype(
    [*((name, np.int64) for name in ("inputs", "sources", "new")), ("outputs", np.float64)]
)
_MOST_CELLS = 2**28  # Neurons times possible sources. Past it, few of them share any.
_FEWER_DESTINATIONS = 0.93  # What gathering leaves of a neuron's output axons, about.


def by_shared_sources(demand: Demand, best: Packing) -> Proposal | None:
    """Fills each core with the neurons that bring the smallest share of new sources."""
    loose, limits = demand.loose, r.limits_of(demand.chip.core)
    short_of_axons = best.usage[:, r.INPUT_AXONS] > 0.9 * limits[r.INPUT_AXONS]
    small = 0 < len(loose) * len(demand.neurons) <= _MOST_CELLS
    if not small or best.sharing or short_of_axons.mean() < 0.25:
        return None
    inputs, elements = demand.inputs[loose], len(demand.neurons)
    order, breaks = np.arange(len(loose), dtype=np.int64), np.zeros(len(loose), bool)
    outputs = best.visits.destinations[loose] * _FEWER_DESTINATIONS
    neurons = inputs.indptr.astype(np.int64), demand.row_sources[inputs.indices], outputs
    sources = np.zeros((elements, _CANDIDATES // 64), np.int64), np.zeros(elements, np.int32)
    candidates, seats = np.zeros(_CANDIDATES, _CANDIDATE), order % _CANDIDATES
    most = float(limits[r.INPUT_AXONS]), float(limits[r.OUTPUT_AXONS])
    _gather(neurons, sources, candidates, seats, *most, order, breaks)
    return Proposal(loose[order], breaks)


@helper
def _enter(neurons: Any, sources: Any, candidate: Any, seat: int, neuron: int, core: int) -> None:
    (starts, inputs, outputs), (readers, held_by) = neurons, sources
    own, word, bit = inputs[starts[neuron] : starts[neuron + 1]], seat >> 6, 1 << (seat & 63)
    distinct = new = 0
    for source in own:
        first = readers[source, word] & bit == 0
        distinct, new = distinct + first, new + (first & (held_by[source] != core))
        readers[source, word] |= bit
    candidate.inputs, candidate.sources, candidate.new = max(len(own), 1), distinct, new
    candidate.outputs = outputs[neuron]


@helper
def _place(neurons: Any, sources: Any, candidates: Any, seat: int, neuron: int, core: int) -> None:
    """Its sources are no longer new to the candidates that read them."""
    (starts, inputs, _), (readers, held_by) = neurons, sources
    for source in inputs[starts[neuron] : starts[neuron + 1]]:
        readers[source, seat >> 6] &= ~(1 << (seat & 63))
        for word in range(readers.shape[1] * (held_by[source] != core)):
            bits = readers[source, word]
            while bits:
                candidates[np.uint32(64 * word + lowest_bit(bits))].new -= 1
                bits &= bits - 1
        held_by[source] = core


@kernel
def _gather(
    neurons: Any,
    sources: Any,
    candidates: Any,
    seats: Array,
    most_in: float,
    most_out: float,
    order: Array,
    breaks: Array,
) -> None:
    """The next neurons in the `order` have `seats` among the `candidates`.

    Each source has a bit for each seat that reads it, and the last core that held it.
    """
    placed, core, used_in, used_out = 0, 1, 0, 0.0
    for at in range(min(_CANDIDATES, len(order))):
        _enter(neurons, sources, candidates[at], at, order[at], core)
    while placed < len(order):
        best, least, brought = placed, np.inf, 0
        for at in range(placed, min(placed + _CANDIDATES, len(order))):
            own = candidates[np.uint32(seats[np.uint32(at)])]
            share = own.new / own.inputs
            if (
                share < least
                and used_in + own.new <= most_in
                and used_out + own.outputs <= most_out
            ):
                best, least, brought = at, share, own.new
        if least == np.inf and not breaks[placed]:
            breaks[placed], core, used_in, used_out = True, core + 1, 0, 0.0
            for own in candidates:
                own.new = own.sources
            continue
        seat, seats[best] = seats[best], seats[placed]
        order[placed], order[best] = order[best], order[placed]
        used_in, used_out = used_in + brought, used_out + candidates[seat].outputs
        _place(neurons, sources, candidates, seat, order[placed], core)
        following = placed + _CANDIDATES
        if following < len(order):
            seats[following] = seat
            _enter(neurons, sources, candidates[seat], seat, order[following], core)
        placed += 1
