"""Orders in which to offer neurons to the capacity model, which has the last word."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from neurocomp.base.arrays import Array, stable_order
from neurocomp.mapping import resources as r
from neurocomp.mapping.borders import targets_of
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.fill import index_bits
from neurocomp.mapping.packing import Proposal
from neurocomp.mapping.partition import Partitioner

_REORDERED_UP_TO = 50_000_000  # Synapses.
_ALWAYS_WORTH_A_TRY = 20_000
_DENSEST_STRUCTURE = 0.2
_WIDE_AXONS = 6  # Targets. Such axons cannot lie close together without sharing some.
_LEAST_SHARE = 2**-14
_SAMPLED_AXONS = 32, 128
_BISECTIONS = 12
_ROUNDED_UP = 0.5  # Of a core: the room that a whole number of blocks leaves anyway.
# How closely a partition keeps to its number of blocks, where communities could use more.
Count: TypeAlias = Literal["exact", "near", "loose"]
_SPARE_BLOCKS: dict[Count, float] = {"exact": 0, "near": 0.08, "loose": 0.5}


def by_settings(demand: Demand) -> Proposal | None:
    """Puts neurons together that share a profile, a threshold, or any other setting of a core."""
    settings = "profile", "threshold", "delay_slots", "noise", "epoch"
    order = np.lexsort([demand.neurons[name][demand.loose] for name in settings])
    return None if (np.diff(order) > 0).all() else Proposal.of(demand.loose[order])


def _counting(pattern: Any) -> Any:
    """With ones, whose products count. `astype` would sort it first."""
    ones = np.ones(pattern.nnz, np.float32)
    return type(pattern)((ones, pattern.indices, pattern.indptr), pattern.shape)


class Structure:
    """The loose neurons' sparse synapses."""

    def __init__(self, demand: Demand, thorough: bool) -> None:
        self.demand, self.thorough = demand, thorough
        self._begun: Partitioner | None = None  # For the next partition.

    @cached_property
    def pins(self) -> Any:
        """Their (axon, neuron) pattern, by neuron; None if they are too many, or not the most."""
        demand, weights = self.demand, [p.weights for p, _ in self.demand.matrices]
        sparse_enough = [w.synapses < _DENSEST_STRUCTURE * math.prod(w.shape) for w in weights]
        if not any(sparse_enough) or demand.inputs.nnz > _REORDERED_UP_TO:
            return None
        rows = demand.inputs[demand.loose]
        kept = np.ones(rows.nnz, bool)
        if not all(sparse_enough):
            kept = np.repeat(sparse_enough, [w.shape[1] for w in weights])[rows.indices]
        listed = kept, demand.row_sources[rows.indices], rows.indptr
        pins = sparse.csc_array(listed, (len(demand.neurons), len(demand.loose)))
        pins.eliminate_zeros()
        pins.sum_duplicates()
        return pins if 2 * pins.nnz > demand.inputs.nnz else None

    @cached_property
    def _targets(self) -> Array:
        return targets_of(self.pins)

    def by_bandwidth(self) -> Proposal | None:
        """An order in which connected neurons lie close together."""
        if self.pins is None:
            return None
        if self.pins.nnz > _WIDE_AXONS * self.pins.shape[0] and not self._has_clusters:
            return None
        loose, pins, size = self.demand.loose, self.pins, self.pins.shape[0]
        starts = pins.indptr[np.searchsorted(loose, np.arange(size + 1))]
        graph = sparse.csr_matrix((pins.data, pins.indices, starts), (size, size))
        order = reverse_cuthill_mckee(graph)
        return Proposal.of(order[np.isin(order, loose)])

    @property
    def can_partition(self) -> bool:
        return self.pins is not None and self._has_clusters

    @cached_property
    def _has_clusters(self) -> bool:
        """Whether targets of one axon share more other axons than in a random network, where
        no partition is much better than another.
        """
        if self.pins.nnz < _ALWAYS_WORTH_A_TRY:
            return True
        # Each axon of the sample costs the inputs of all its targets.
        axons = np.clip(math.prod(self.pins.shape) // (2 * self.pins.nnz), *_SAMPLED_AXONS)
        sizes, stride = self._targets, max(1, self.pins.shape[0] // int(axons))
        sample, sampled = self.pins[::stride], sizes[::stride]
        shared = (_counting(self.pins) @ _counting(sample.tocsr()).T).data.astype(np.float64)
        pairs, own = np.sum(shared * (shared - 1)), np.sum(sampled * (sampled - 1.0))
        # Neurons with many inputs are shared by chance more often than those with few.
        crowding = np.sum((np.diff(self.pins.indptr) / self.pins.nnz) ** 2)
        by_chance = own * np.sum(sizes * (sizes - 1.0)) * crowding**2
        return bool(pairs - own > 1.5 * by_chance)

    def shares(self, reach: float = 1) -> Array:
        """About the part of a core that each loose neuron takes, where axons `reach` so many."""
        demand, limits = self.demand, r.limits_of(self.demand.chip.core)
        own, groups = demand.neurons.take(demand.loose), demand.circuit.populations
        compartments = np.array([g.neurons.compartments if g.neurons else 0 for g in groups])
        held = np.minimum(limits[r.COMPARTMENTS], limits[r.ACCUMULATORS] / own["delay_slots"])
        of_neurons, inputs = compartments[own["population"]] / held, np.diff(demand.inputs.indptr)

        def shares_among(neurons: int) -> Array:
            bits = inputs[demand.loose] * self._bits_a_synapse(neurons, reach)[own["population"]]
            return np.asarray(np.maximum(of_neurons, bits / limits[r.SYNAPSE_BITS]))

        rough = shares_among(demand.layout.usual_neurons).clip(_LEAST_SHARE)
        return shares_among(math.ceil(1 / rough.mean()))

    def shares_by_work(self, fewest: int, blocks: int) -> Array:
        """They fill `fewest` cores. The busiest count for more, up to `blocks` in all."""
        own, shares = self.demand.neurons.take(self.demand.loose), self.shares()
        shares *= fewest / shares.sum()
        work = np.maximum(own["neuron_time"], own["synapse_time"])
        if not work.any():
            return shares
        low, high = 0.0, blocks / work.sum()
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            fits = np.maximum(shares, middle * work).sum() <= blocks
            low, high = (middle, high) if fits else (low, middle)
        return np.asarray(np.maximum(shares, low * work))

    def _bits_a_synapse(self, neurons: int, reach: float) -> Array:
        """By population, on cores of so many neurons."""
        demand, form = self.demand, self.demand.layout.rows
        bits, synapses = np.zeros((2, len(demand.circuit.populations)))
        for p, storage in demand.matrices:
            targets, sources = p.weights.shape
            index = index_bits(min(neurons, targets), form) * (storage == "sparse")
            count = p.weights.synapses
            rows = min(sources * reach, count) * (form.header_bits + 2**form.word_shift // 2)
            bits[p.target] += count * (demand.entry_bits(p) + index) + rows
            synapses[p.target] += count
        return np.asarray(bits / synapses.clip(1))

    def _partitioner(self, shares: Array, blocks: int, seed: int) -> Partitioner:
        rates = 0.01 + self.demand.rates / max(self.demand.rates.max(), 1e-12)
        return Partitioner(self.pins, rates, shares.clip(_LEAST_SHARE), blocks, seed)

    def with_rows(self, least: Array, blocks: int, seed: int) -> Array | None:
        """The `least` shares, and the row that an axon has on each further core that it reaches.

        None unless it is surely synapse memory that will fill the cores.
        """
        if blocks >= len(least) / 2:
            return None
        self._begun = self._partitioner(least, blocks, seed)
        reach = self._begun.rough_reach(blocks)
        shares = self.shares(max(reach, 1))
        shares *= 1 - _ROUNDED_UP / max(shares.sum(), 1)
        return shares if shares.sum() > max(least.sum(), self._cores_for_axons(reach)) else None

    def _cores_for_axons(self, reach: float) -> float:
        axons = reach * np.count_nonzero(self._targets)
        return float(axons / r.limits_of(self.demand.chip.core)[r.INPUT_AXONS])

    def partition(
        self, shares: Array, blocks: int, imbalance: float, seed: int, count: Count = "exact"
    ) -> Proposal:
        """Blocks that minimise the cores that a spike must reach.

        Where input axons are short, each one saved counts towards fitting at all.
        """
        partitioner, self._begun = self._begun or self._partitioner(shares, blocks, seed), None
        short = self._cores_for_axons(partitioner.rough_reach(blocks)) > blocks
        spare = _SPARE_BLOCKS["loose" if short and count == "near" else count]
        shares = shares.clip(_LEAST_SHARE)
        largest = shares.sum() / blocks * (1 + imbalance)
        block = partitioner.cut(shares, blocks, largest, self.thorough or short, spare)
        order = stable_order(block)
        return Proposal(self.demand.loose[order], np.diff(block[order], prepend=-1) != 0)
