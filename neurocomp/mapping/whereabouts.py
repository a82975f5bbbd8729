"""Gives neurons coordinates that are close where they share many axons.

Random numbers are averaged back and forth along the axons. A single shared axon is often chance,
but these averages draw on all of them. The distances are known as algebraic ones.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.jit import inlined_helper, kernel

_DIMENSIONS, _ROUNDS = 4, 2


def whereabouts(by_axon: Any, by_neuron: Any, seed: int) -> Array:
    """(neuron, dimension), from the pins as `lists_of` gives them.

    All axons count alike. Else a few busy ones would blur where the quiet neurons lie.
    """
    rng, counts = np.random.default_rng(seed), [len(own[0]) - 1 for own in (by_neuron, by_axon)]
    places, middles = (rng.random((count, _DIMENSIONS), np.float32) for count in counts)
    alike = np.ones(max(counts), np.float32)
    _average(by_neuron, alike, middles - np.float32(0.5), places)
    for _ in range(_ROUNDS):
        _average(by_axon, alike, places, middles)
        _average(by_neuron, alike, middles, places)
    return places


def centres(places: Array, sizes: Array, cluster: Array, members: Array) -> Array:
    """Of the clusters. `members` are the nodes in the order of those."""
    starts = np.concatenate([[0], np.bincount(cluster).cumsum()], dtype=np.int32)
    found = np.zeros((len(starts) - 1, _DIMENSIONS), np.float32)
    _average(
        (starts, members.astype(np.int32, copy=False)), sizes.astype(np.float32), places, found
    )
    return found


@inlined_helper
def squared_distance(places: Array, one: int, other: int) -> float:
    total = np.float32(0)
    for at in range(_DIMENSIONS):
        gap = places[np.uint32(one), at] - places[np.uint32(other), at]
        total += gap * gap
    return float(total)


@kernel
def _average(lists: Any, weights: Array, given: Array, into: Array) -> None:
    """For each list, the weighted mean of its entries' rows. An empty one keeps its row."""
    starts, entries = lists
    for own in range(len(starts) - 1):
        total = a = b = c = d = np.float32(0)  # Unlike an array, they stay in registers.
        for at in range(np.uint32(starts[own]), np.uint32(starts[own + 1])):
            entry = np.uint32(entries[at])
            weight = weights[entry]
            a, b = a + weight * given[entry, 0], b + weight * given[entry, 1]
            c, d = c + weight * given[entry, 2], d + weight * given[entry, 3]
            total += weight
        if total:
            into[own, 0], into[own, 1] = a / total, b / total
            into[own, 2], into[own, 3] = c / total, d / total
