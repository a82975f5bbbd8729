"""Cuts neurons into blocks of equal size that few axons straddle.

Neurons that share axons merge into ever larger clusters. Blocks are grown from the largest, and
their borders are annealed on each level on the way back.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, distinct
from neurocomp.mapping.borders import annealed, targets_of
from neurocomp.mapping.clusters import Level, coarsened
from neurocomp.mapping.growing import first_blocks, grown

_CLUSTERS_A_BLOCK = 12
_ENOUGH_INPUTS, _SAMPLED_AXONS = 32, 256
# How often each pin is gone over; on a coarser level, for each pin of the finest.
_SWEEPS, _THOROUGH_SWEEPS, _COARSE_SWEEPS = 20, 30, 2
_WORTH_SWEEPING = 8  # A coarser level that would get fewer sweeps gets none.
# A smaller network gets the effort of the first. The pins of one past the second leave the cache,
# so it gets that one's, but at least a share of its own.
_LEAST_PINS, _MOST_PINS, _LEAST_SHARE = 2**15, 2**21, 4


def _thinned(pins: Any, rates: Array, rng: np.random.Generator) -> tuple[Any, Array]:
    """Where neurons have many inputs, a sample of the axons tells as much as all of them."""
    if (inputs := np.diff(pins.indptr)).max() <= _ENOUGH_INPUTS:
        return pins, rates
    spare = _ENOUGH_INPUTS / inputs.clip(1)
    chance = np.minimum((pins @ spare) / targets_of(pins).clip(1), 1)
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    return pins[kept], rates[kept] / chance[kept]


class Partitioner:
    """For about so many `blocks`. `pins` is the (axon, neuron) pattern; `rates` are the axons'."""

    def __init__(self, pins: Any, rates: Array, sizes: Array, blocks: int, seed: int) -> None:
        self.pins, self.rates = _thinned(pins.tocsc(), rates, np.random.default_rng(seed))
        self.seed, few = seed, _CLUSTERS_A_BLOCK * blocks
        self.levels = coarsened(Level.of_neurons(self.pins, self.rates, sizes, seed), few)

    def rough_reach(self, blocks: int) -> float:
        """The blocks that an axon reaches on average before any annealing, which takes the time."""
        block = grown(self.levels[-1][1], blocks).block
        for cluster, _ in reversed(self.levels):
            block = block[cluster]
        axons, neurons = self._sample
        reached = distinct(axons.astype(np.int64) * blocks + block[neurons])
        return len(reached) / max(len(distinct(axons)), 1)

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        pins = self.pins[:: self.pins.shape[0] // _SAMPLED_AXONS + 1].tocoo()
        return pins.row, pins.col

    def cut(
        self, sizes: Array, blocks: int, largest: float, thorough: bool = False, spare: float = 0
    ) -> Array:
        """A block for each neuron. It strives to keep each block's `sizes` within `largest`.

        It takes up to a share of `spare` more blocks, if that keeps communities apart.
        It frees the levels as it goes, so it cuts only once.
        """
        pins, levels, seed, summed = self.pins, self.levels, self.seed, sizes
        for at, (cluster, level) in enumerate(levels):
            levels[at] = cluster, level._replace(sizes=(summed := np.bincount(cluster, summed)))
        effort = max(min(pins.nnz, _MOST_PINS), pins.nnz // _LEAST_SHARE, _LEAST_PINS)
        block = first_blocks(levels[-1][1], blocks, largest, (1 + spare) * blocks)
        count, blocks = len(block), max(blocks, int(block.max()) + 1)
        while levels:
            cluster, level = levels.pop()
            limit, budget = largest + level.sizes.mean(), _COARSE_SWEEPS * effort
            if _WORTH_SWEEPING * len(level.partners) < budget or len(level.sizes) == count:
                block = annealed(block, blocks, *level.as_axons(), level.sizes, limit, budget, seed)
            block = block[cluster]
        effort *= _THOROUGH_SWEEPS if thorough else _SWEEPS
        return annealed(block, blocks, pins, self.rates, sizes, largest, effort, seed)
