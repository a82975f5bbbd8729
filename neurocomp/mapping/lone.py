"""What a neuron needs on a core of its own, where sources with equal synapses share an axon."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, distinct
from neurocomp.mapping.demand import Demand

_COUNT_BITS = 12


def equal_inputs(demand: Demand, population: int, neurons: Array) -> list[tuple[int, int]]:
    """For each of these neurons, its axons and the bits of its synapses.

    A source's synapses are summed up in one word: a hash of each, above their number.
    """
    by_source: dict[int, Any] = {}
    for number, (p, _) in enumerate(demand.matrices):
        if p.target == population:
            listed = p.weights.to_sparse()
            own = listed.values.astype(np.int64) + (
                np.asarray(p.delay, np.int64) + (number << 13) << 17
            )
            hashed = (_hashed(own.view(np.uint64)) << np.uint64(_COUNT_BITS)) + np.uint64(1)
            words = listed.matrix(hashed * (listed.values != 0))
            by_source[p.source] = by_source[p.source] + words if p.source in by_source else words
    needs = np.zeros((len(neurons), 2), np.int64)
    for words in by_source.values():  # The words of different projections differ.
        rows = words.tocsr()
        for need, neuron in zip(needs, neurons.tolist(), strict=True):
            own = distinct(rows.data[rows.indptr[neuron] : rows.indptr[neuron + 1]])
            need += [int(np.count_nonzero(own)), int((own & np.uint64(2**_COUNT_BITS - 1)).sum())]
    return [
        (axons, synapses * demand.layout.lone_synapse_bits) for axons, synapses in needs.tolist()
    ]


def _hashed(x: Array) -> Array:
    for _ in range(2):
        x = x * np.uint64(0x9E3779B97F4A7C15)
        x ^= x >> np.uint64(29)
    return x
