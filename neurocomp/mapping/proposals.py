"""Orders in which to offer neurons to the capacity model, which has the last word."""

from __future__ import annotations

import importlib
import importlib.util
import math
import os
import threading
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from neurocomp.base.arrays import Array
from neurocomp.mapping import resources as r
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.packing import Proposal

# Bounds on effort, in synapses: past each, the proposal is not made.
_PARTITIONED_UP_TO = 600_000
_REORDERED_UP_TO = 5_000_000
_ALWAYS_WORTH_A_TRY = 20_000
_DENSEST_STRUCTURE = 0.2
_WIDE_AXONS = 16  # Targets. Such axons cannot lie close together without sharing some.
_WEIGHT_UNIT = 2**14
_PARTITIONER_LOCK = threading.Lock()  # Its seed is global.


def by_settings(demand: Demand) -> Proposal | None:
    """Puts neurons together that share a profile, a threshold, or any other setting of a core."""
    own = demand.neurons[demand.loose]
    order = np.lexsort(
        (own["profile"], own["threshold"], own["delay_slots"], own["noise"], own["epoch"])
    )
    return None if (np.diff(order) > 0).all() else Proposal.of(demand.loose[order])


def _counting(pattern: Any) -> Any:
    """With ones, whose products count. `astype` would sort it first."""
    ones = np.ones(pattern.nnz, np.float32)
    return sparse.csr_array((ones, pattern.indices, pattern.indptr), pattern.shape)


class Structure:
    """The sparse synapses among the loose neurons, as a hypergraph with an edge for each axon."""

    def __init__(self, demand: Demand) -> None:
        self.demand = demand
        sparse_enough = [
            p.weights.synapses < _DENSEST_STRUCTURE * math.prod(p.weights.shape)
            for p, _ in demand.matrices
        ]
        self.pins: Any = None
        if any(sparse_enough) and demand.inputs.nnz <= _REORDERED_UP_TO:
            rows = np.flatnonzero(
                np.repeat(sparse_enough, [p.weights.shape[1] for p, _ in demand.matrices])
            )
            shape = (len(demand.neurons), len(demand.row_sources))
            sources = sparse.csr_array(
                (np.ones(len(rows), bool), (demand.row_sources[rows], rows)), shape
            )
            pins = sparse.csr_array(sources @ demand.inputs[demand.loose].T)
            self.pins = pins if 2 * pins.nnz > demand.inputs.nnz else None

    def by_bandwidth(self) -> Proposal | None:
        """An order in which connected neurons lie close together."""
        if self.pins is None:
            return None
        if self.pins.nnz > _WIDE_AXONS * self.pins.shape[0] and not self._has_clusters:
            return None
        loose = self.demand.loose
        axons, neurons = self.pins.nonzero()
        shape = (self.pins.shape[0],) * 2
        graph = sparse.csr_matrix((np.ones(len(axons), bool), (axons, loose[neurons])), shape)
        order = reverse_cuthill_mckee(graph)
        return Proposal.of(order[np.isin(order, loose)])

    @cached_property
    def can_partition(self) -> bool:
        small = self.pins is not None and self.pins.nnz <= _PARTITIONED_UP_TO
        return small and importlib.util.find_spec("mtkahypar") is not None and self._has_clusters

    @cached_property
    def _has_clusters(self) -> bool:
        """Whether targets of one axon share more other axons than in a random network, where
        no partition is better than another and the partitioner is at its slowest.
        """
        if self.pins.nnz < _ALWAYS_WORTH_A_TRY:
            return True
        sample = self.pins[:: max(1, self.pins.shape[0] // 128)]
        sizes, sampled = np.diff(self.pins.indptr), np.diff(sample.indptr)
        shared = (_counting(self.pins) @ _counting(sample).T).data.astype(np.float64)
        pairs, own = np.sum(shared * (shared - 1)), np.sum(sampled * (sampled - 1.0))
        # Neurons with many inputs are shared by chance more often than those with few.
        crowding = np.sum((np.bincount(self.pins.indices) / self.pins.nnz) ** 2)
        by_chance = own * np.sum(sizes * (sizes - 1.0)) * crowding**2
        return bool(pairs - own > 1.5 * by_chance)

    def shares(self) -> Array:
        """The least part of a core that each loose neuron takes."""
        demand, limits = self.demand, r.limits_of(self.demand.chip.core)
        own, groups = demand.neurons[demand.loose], demand.circuit.populations
        compartments = np.array([g.neurons.compartments if g.neurons else 0 for g in groups])
        held = np.minimum(limits[r.COMPARTMENTS], limits[r.ACCUMULATORS] / own["delay_slots"])
        bits = 18 * np.diff(demand.inputs.indptr)[demand.loose]
        return np.asarray(
            np.maximum(compartments[own["population"]] / held, bits / limits[r.SYNAPSE_BITS])
        )

    def partition(self, blocks: int, imbalance: float, seed: int) -> Proposal:
        """Mt-KaHyPar's blocks, which minimise the cores that a spike must reach."""
        self.pins.sort_indices()
        sizes, rates = np.diff(self.pins.indptr), self.demand.rates
        axons = np.flatnonzero(sizes > 1)
        edges = [
            self.pins.indices[self.pins.indptr[a] : self.pins.indptr[a + 1]].tolist() for a in axons
        ]
        edge_weights = 1 + np.rint(100 * rates[axons] / max(rates.max(), 1e-12)).astype(np.int64)
        shares = self.shares()
        node_weights = np.maximum(
            np.floor(shares * min(_WEIGHT_UNIT, 2**30 / max(shares.sum(), 1))), 1
        )
        with _PARTITIONER_LOCK:
            library, initialised = _partitioner()
            library.set_seed(seed % 2**31)
            context = initialised.context_from_preset(library.PresetType.DETERMINISTIC)
            context.set_partitioning_parameters(blocks, imbalance, library.Objective.KM1)
            context.logging = False
            hypergraph = initialised.create_hypergraph(
                context,
                len(shares),
                len(edges),
                edges,
                node_weights.astype(np.int64).tolist(),
                edge_weights.tolist(),
            )
            block = np.array(hypergraph.partition(context).get_partition())
        order = np.argsort(block, kind="stable")
        return Proposal(self.demand.loose[order], np.diff(block[order], prepend=-1) != 0)


@cache
def _partitioner() -> tuple[Any, Any]:
    library = importlib.import_module("mtkahypar")
    return library, library.initialize(min(os.cpu_count() or 1, 8), False)
