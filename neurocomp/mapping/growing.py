"""Grows a partition's first blocks from clusters, and keeps each within a community."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.jit import kernel
from neurocomp.mapping.clusters import Level

# A community begins where the share of the ties that lead to nodes not yet taken jumps by so much,
# between so many nodes before and after.
_JUMP, _NODES_COMPARED = 0.6, 4
_FEWEST_BLOCKS = 2  # Of a community. Smaller ones would leave their blocks half empty.


class Growth(NamedTuple):
    """Each node's `block`; the `order` in which they were taken; and in that order, the ties that
    each then had to nodes not yet taken.
    """

    block: Array
    order: Array
    untied: Array


def grown(level: Level, blocks: int) -> Growth:
    count = len(level.sizes)
    growth = Growth(np.full(count, -1, np.int32), np.zeros(count, np.int32), np.zeros(count))
    _grow(*level[:4], blocks, *growth, np.zeros((3, count)), np.zeros(count, np.int32))
    return growth


def first_blocks(level: Level, blocks: int, largest: float, most_blocks: float) -> Array:
    """A block across two communities needs the axons of both. So each community gets blocks of its
    own, if `most_blocks` are enough for that.
    """
    growth = grown(level, blocks)
    if most_blocks <= blocks:
        return growth.block
    ties = sparse.csr_array((level.weights, level.partners, level.starts), (len(level.sizes),) * 2)
    communities = _communities(growth, ties.sum(axis=1), level.sizes, largest)
    needed = [math.ceil(level.sizes[own].sum() / largest) for own in communities]
    if len(communities) == 1 or sum(needed) > most_blocks:
        return growth.block
    block, first = np.empty_like(growth.block), 0
    for own, count in zip(communities, needed, strict=True):
        inner = ties[own][:, own]
        links = inner.indptr.astype(np.int32), inner.indices.astype(np.int32), inner.data
        part = Level(*links, level.sizes[own], level.places[own])
        block[own], first = first + grown(part, count).block, first + count
    return block


def _communities(growth: Growth, ties: Array, sizes: Array, largest: float) -> list[Array]:
    """Growth uses up a group of nodes with few ties to the rest before it goes on to the next."""
    untied, tied, filled = (
        np.append(0, own.cumsum())
        for own in (growth.untied, ties[growth.order], sizes[growth.order])
    )
    width, starts = _NODES_COMPARED, [0]
    share = (untied[width:] - untied[:-width]) / (tied[width:] - tied[:-width]).clip(1e-12)
    jumps = share[width:] - share[:-width]
    for at in np.flatnonzero(jumps > _JUMP).tolist():
        highest, start = jumps[max(at - width, 0) : at + width + 1].max(), at + width
        before, after = filled[start] - filled[starts[-1]], filled[-1] - filled[start]
        if jumps[at] == highest and before > _FEWEST_BLOCKS * largest and after > largest:
            starts.append(start)
    return [growth.order[low:high] for low, high in pairwise([*starts, len(sizes)])]


@kernel
def _grow(
    starts: Array,
    partners: Array,
    weights: Array,
    sizes: Array,
    blocks: int,
    block: Array,
    order: Array,
    untied: Array,
    ties: Array,
    border: Array,
) -> None:
    """Fills one block after another, with the nodes most tied to it and least to those left."""
    inside, free, seen = ties[0], ties[1], ties[2]
    for node in range(len(sizes)):
        for at in range(starts[node], starts[node + 1]):
            free[node] += weights[at]
    left, count, unplaced = 0.0, 0, 0
    for size in sizes:
        left += size
    current, load, wanted = 0, 0.0, left / blocks
    for turn in range(len(sizes)):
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
        order[turn], untied[turn] = node, free[node]
        block[node], load, left = current, load + sizes[node], left - sizes[node]
        for at in range(starts[node], starts[node + 1]):
            other = partners[at]
            inside[other] += weights[at]
            free[other] = max(free[other] - weights[at], 0)
            if block[other] < 0 and not seen[other]:
                seen[other], border[count], count = 1, other, count + 1
