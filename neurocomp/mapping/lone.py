"""What a neuron needs on a core of its own, where sources with equal synapses share an axon."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, distinct
from neurocomp.mapping.demand import Demand

_COUNT_BITS = 12


def equal_inputs(demand: Demand, population: int, neurons: Array) -> list[tuple[int, int]]:
    """For each of these neurons, its axons and the bits of its synapses.

    A source's synapses are summed up in one word: a hash of each, above their number.
    """
    circuit = demand.circuit
    words = sparse.csr_array((len(neurons), circuit.starts[-1]), dtype=np.uint64)
    for number, (p, _) in enumerate(demand.matrices):
        if p.target == population:
            listed = p.weights.to_sparse()
            own = listed.values.astype(np.int64) + (
                np.asarray(p.delay, np.int64) + (number << 13) << 17
            )
            hashed = (_hashed(own.view(np.uint64)) << np.uint64(_COUNT_BITS)) + np.uint64(1)
            rows = listed.matrix(hashed * (listed.values != 0)).tocsr()[neurons]
            columns = rows.indices + circuit.starts[p.source]
            words += sparse.csr_array((rows.data, columns, rows.indptr), words.shape)
    kinds = (distinct(words.data[first:last]) for first, last in pairwise(words.indptr))
    bits, mask = demand.layout.lone_synapse_bits, np.uint64(2**_COUNT_BITS - 1)
    return [(len(own), bits * int((own & mask).sum())) for own in kinds]


def _hashed(x: Array) -> Array:
    for _ in range(2):
        x = x * np.uint64(0x9E3779B97F4A7C15)
        x ^= x >> np.uint64(29)
    return x
