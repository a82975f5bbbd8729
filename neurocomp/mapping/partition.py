"""Cuts neurons into blocks of equal size that few axons straddle.

Neurons that share axons merge into ever larger clusters. Blocks are grown from the largest, and
their borders are annealed on each level on the way back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.jit import kernel
from neurocomp.mapping.borders import annealed

_CLUSTERS_A_BLOCK = 12
_ENOUGH_INPUTS = 32
_LEAST_SHRINKING = 0.8
# How often each pin is gone over; on a coarser level, for each pin of the finest.
_SWEEPS, _COARSE_SWEEPS = 30, 4
_LEAST_PINS = 2**15  # A smaller network gets the effort of one so large.


class _Level(NamedTuple):
    """Clusters, and how strongly they are linked. Node n's links are `starts[n]:starts[n + 1]`."""

    starts: Array
    partners: Array
    weights: Array
    sizes: Array

    @classmethod
    def of(cls, ends: Array, weights: Array, sizes: Array) -> _Level:
        """From the two `ends` of links that are listed one way, perhaps more than once."""
        apart, count = np.flatnonzero(ends[0] != ends[1]), len(sizes)
        links = sparse.csr_array((weights[apart], (ends[0][apart], ends[1][apart])), (count, count))
        links = links + links.T
        starts, partners = links.indptr.astype(np.int32), links.indices.astype(np.int32)
        return cls(starts, partners, links.data, sizes)

    def links(self) -> tuple[Array, Array]:
        """The two ends of each, and its weight."""
        owners = np.repeat(np.arange(len(self.sizes), dtype=np.int32), np.diff(self.starts))
        once = np.flatnonzero(owners < self.partners)
        return np.stack([owners[once], self.partners[once]]), self.weights[once]

    def merged(self, cluster: Array) -> _Level:
        ends, weights = self.links()
        return _Level.of(cluster[ends], weights, np.bincount(cluster, self.sizes))

    def as_axons(self) -> tuple[Any, Array]:
        """Each link as an axon with two targets, and its rate."""
        ends, weights = self.links()
        pattern = np.ones(ends.size, bool), ends.T.ravel(), 2 * np.arange(len(weights) + 1)
        return sparse.csr_array(pattern, (len(weights), len(self.sizes))), weights


def _thinned(pins: Any, rates: Array, rng: np.random.Generator) -> tuple[Any, Array]:
    """Where neurons have many inputs, a sample of the axons tells as much as all of them."""
    spare = _ENOUGH_INPUTS / np.bincount(pins.indices, minlength=pins.shape[1]).clip(1)
    chance = np.minimum((pins @ spare) / np.diff(pins.indptr).clip(1), 1)
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    return pins[kept], rates[kept] / chance[kept]


def _finest(pins: Any, rates: Array, sizes: Array, rng: np.random.Generator) -> _Level:
    """Each target of an axon is linked to one other, as all pairs would be too many."""
    counts = np.diff(pins.indptr)
    shift = rng.integers(1, np.maximum(counts, 2), dtype=np.int32)
    other = np.arange(pins.nnz, dtype=np.int32) + np.repeat(shift, counts)
    other -= np.repeat(counts, counts) * (other >= np.repeat(pins.indptr[1:], counts))
    weights = np.repeat((rates / np.maximum(counts, 1)).astype(np.float32), counts)
    return _Level.of(np.stack([pins.indices, pins.indices[other]]), weights, sizes)


def partition(
    pins: Any, rates: Array, sizes: Array, blocks: int, largest: float, seed: int
) -> Array:
    """A block for each neuron. `pins` is the (axon, neuron) pattern, and `rates` are the axons'.

    It strives to keep the `sizes` of each block's neurons within `largest`.
    """
    rng, most = np.random.default_rng(seed), 2 * sizes.sum() / blocks / _CLUSTERS_A_BLOCK
    pins, rates = _thinned(pins, rates, rng)
    level, coarser = _finest(pins, rates, sizes, rng), list[tuple[Array, _Level]]()
    while (count := len(level.sizes)) > _CLUSTERS_A_BLOCK * blocks:
        leader, order = np.arange(count, dtype=np.int32), rng.permutation(count).astype(np.int32)
        _cluster(*level, order, most, leader, level.sizes.copy(), np.zeros(count))
        leads = leader == np.arange(count)
        if np.count_nonzero(leads) > _LEAST_SHRINKING * count:
            break
        cluster = (np.cumsum(leads, dtype=np.int32) - 1)[leader]
        coarser.append((cluster, level := level.merged(cluster)))
    block, effort = np.full(count, -1, np.int32), max(pins.nnz, _LEAST_PINS)
    _grow(*level, blocks, block, np.zeros((3, count)), np.zeros(count, np.int32))
    for cluster, level in reversed(coarser):
        limit, budget = largest + level.sizes.mean(), _COARSE_SWEEPS * effort
        block = annealed(block, blocks, *level.as_axons(), level.sizes, limit, budget, seed)[
            cluster
        ]
    return annealed(block, blocks, pins, rates, sizes, largest, _SWEEPS * effort, seed)


@kernel
def _cluster(
    starts: Array,
    partners: Array,
    weights: Array,
    sizes: Array,
    order: Array,
    most: float,
    leader: Array,
    held: Array,
    pull: Array,
) -> None:
    """Each node that is still alone joins the cluster that pulls most, for that one's size."""
    for node in order:
        if held[node] != sizes[node]:
            continue
        best, strongest = node, 0.0
        for at in range(starts[node], starts[node + 1]):
            pull[leader[partners[at]]] += weights[at]
        for at in range(starts[node], starts[node + 1]):
            other = leader[partners[at]]
            strength = pull[other] * pull[other] / held[other]
            if strength > strongest and held[other] + sizes[node] <= most:
                best, strongest = other, strength
            pull[other] = 0
        leader[node] = best
        held[best] += sizes[node] * (best != node)


@kernel
def _grow(
    starts: Array,
    partners: Array,
    weights: Array,
    sizes: Array,
    blocks: int,
    block: Array,
    ties: Array,
    border: Array,
) -> None:
    """Fills one block after another, with the nodes most tied to it and least to those left.

    It searches the whole border for each node, which is slow where merging has left many.
    """
    inside, free, seen = ties[0], ties[1], ties[2]
    for node in range(len(sizes)):
        for at in range(starts[node], starts[node + 1]):
            free[node] += weights[at]
    left, count, unplaced = 0.0, 0, 0
    for size in sizes:
        left += size
    current, load, wanted = 0, 0.0, left / blocks
    for _ in range(len(sizes)):
        if not count:
            while block[unplaced] >= 0:
                unplaced += 1
            border[0], count = unplaced, 1
        best, highest = 0, -1.0
        for at in range(count):
            score = (inside[border[at]] + 1e-12) / (free[border[at]] + inside[border[at]] + 1e-9)
            if score > highest:
                best, highest = at, score
        node, border[best], count = border[best], border[count - 1], count - 1
        if load + sizes[node] / 2 > wanted and current + 1 < blocks:
            for at in range(count):
                inside[border[at]] = 0
            current, load = current + 1, 0.0
            wanted = left / (blocks - current)
        block[node], load, left = current, load + sizes[node], left - sizes[node]
        for at in range(starts[node], starts[node + 1]):
            other = partners[at]
            inside[other] += weights[at]
            free[other] = max(free[other] - weights[at], 0)
            if block[other] < 0 and not seen[other]:
                seen[other], border[count], count = 1, other, count + 1
