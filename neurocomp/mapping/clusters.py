"""Merges neurons that share axons into ever larger clusters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, stable_order
from neurocomp.base.jit import kernel
from neurocomp.mapping.borders import lists_of
from neurocomp.mapping.chance import random_below, random_state
from neurocomp.mapping.whereabouts import centres, squared_distance, whereabouts

_LINKS_A_NEURON = 8
_LEAST_SHRINKING = 0.8
_NEAREST = 1e-20


class Level(NamedTuple):
    """Clusters, and how strongly they are linked. Node n's links are `starts[n]:starts[n + 1]`.

    `places` are their `whereabouts`.
    """

    starts: Array
    partners: Array
    weights: Array
    sizes: Array
    places: Array

    @classmethod
    def of_neurons(cls, pins: Any, rates: Array, sizes: Array, seed: int) -> Level:
        """Links each to a few that share an axon with it, one way. All pairs would be too many."""
        starts = np.zeros(len(sizes) + 1, np.int32)
        np.cumsum(np.diff(pins.indptr).clip(max=_LINKS_A_NEURON), out=starts[1:])
        links = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        patterns = lists_of(pins.tocsr()), lists_of(pins)
        level = cls(starts, *links, sizes, whereabouts(*patterns, seed))
        _draw_links(*patterns, rates.astype(float, copy=False), random_state(seed), *level[:3])
        return level

    def merged(self, cluster: Array) -> Level:
        sizes = np.bincount(cluster, self.sizes)
        starts, members = np.zeros(len(sizes) + 1, np.int32), stable_order(cluster)
        partners, weights = np.empty(len(self.partners) + 1, np.int32), np.empty_like(self.weights)
        sums = np.zeros(len(sizes), np.float32)
        _sum_links(self[:3], members, cluster, sums, starts, partners, weights)
        links = partners[: starts[-1]].copy(), weights[: starts[-1]].copy()
        return Level(starts, *links, sizes, centres(self.places, self.sizes, cluster, members))

    def both_ways(self) -> Level:
        links = sparse.csr_array((self.weights, self.partners, self.starts), (len(self.sizes),) * 2)
        links = links + links.T
        starts, partners = links.indptr.astype(np.int32), links.indices.astype(np.int32)
        return Level(starts, partners, links.data.copy(), self.sizes, self.places)

    def as_axons(self) -> tuple[Any, Array]:
        """Each link as an axon with two targets: their pattern, by node, and the rates."""
        owners = np.repeat(np.arange(len(self.sizes), dtype=np.int32), np.diff(self.starts))
        once = np.flatnonzero(owners < self.partners)
        ends = np.column_stack([owners[once], self.partners[once]]).ravel()
        pattern = np.ones(len(ends), bool), ends, 2 * np.arange(len(once) + 1, dtype=np.int32)
        return sparse.csr_array(pattern, (len(once), len(self.sizes))).tocsc(), self.weights[once]


def coarsened(level: Level, few: int) -> list[tuple[Array, Level]]:
    """Ever coarser levels, down to about so `few` nodes. Each comes with the cluster that it gives
    to each node of the level before.
    """
    levels, most = list[tuple[Array, Level]](), 2 * level.sizes.sum() / few
    while (count := len(level.sizes)) > few or not levels:
        leader, refuge = np.arange(count, dtype=np.int32), np.full(count + 1, -1, np.int32)
        _cluster(*level, most, leader, level.sizes.copy(), np.zeros(count), refuge)
        leads = leader == np.arange(count)
        if levels and np.count_nonzero(leads) > _LEAST_SHRINKING * count:
            break
        cluster = (np.cumsum(leads, dtype=np.int32) - 1)[leader]
        level = level.merged(cluster)  # It frees the finest level before links are doubled.
        level = level if levels else level.both_ways()
        levels.append((cluster, level))
    return levels


@kernel
def _draw_links(
    by_axon: Any,
    by_neuron: Any,
    rates: Array,
    state: Array,
    starts: Array,
    partners: Array,
    weights: Array,
) -> None:
    """Each link goes through another of the neuron's axons, and stands for those left out."""
    (first_target, targets), (first_axon, axons) = by_axon, by_neuron
    for neuron in range(len(starts) - 1):
        inputs = first_axon[neuron + 1] - first_axon[neuron]
        links, offset = starts[neuron + 1] - starts[neuron], random_below(state, inputs)
        for link in range(links):
            axon = axons[first_axon[neuron] + np.uint32(link * inputs + offset) // np.uint32(links)]
            first, reach = first_target[axon], first_target[axon + 1] - first_target[axon]
            other = targets[first + random_below(state, reach - 1)]
            partners[starts[neuron] + link] = (
                targets[first + reach - 1] if other == neuron else other
            )
            weights[starts[neuron] + link] = rates[axon] * (reach > 1) * inputs / (links * reach)


@kernel
def _sum_links(
    fine: Any,
    members: Array,
    cluster: Array,
    sums: Array,
    starts: Array,
    partners: Array,
    weights: Array,
) -> None:
    """`members` are the `fine` level's nodes, in the order of their clusters."""
    (fine_starts, fine_partners, fine_weights), count = fine, 0
    for place, node in enumerate(members):
        own = cluster[node]
        for at in range(fine_starts[node], fine_starts[node + 1]):
            other = partners[count] = cluster[fine_partners[at]]
            weight = fine_weights[at] * (other != own)
            count += (sums[other] == 0) & (weight > 0)
            sums[other] += weight
        if place + 1 == len(members) or cluster[members[place + 1]] != own:
            for at in range(starts[own], count):
                weights[at], sums[partners[at]] = sums[partners[at]], 0
            starts[own + 1] = count


@kernel
def _cluster(
    starts: Array,
    partners: Array,
    weights: Array,
    sizes: Array,
    places: Array,
    most: float,
    leader: Array,
    held: Array,
    pull: Array,
    refuge: Array,
) -> None:
    """Each node that is still alone joins the cluster that pulls most, for that one's size.
    Partners pull less the further away they are.

    Those that none has room for gather in a `refuge`: one for each partner, and one for no partner.
    """
    for node in range(len(sizes)):
        if held[node] != sizes[node]:
            continue
        best, strongest, wanted = node, 0.0, len(sizes)
        for at in range(starts[node], starts[node + 1]):
            apart = squared_distance(places, node, partners[at]) + _NEAREST
            pull[leader[partners[at]]] += weights[at] / apart
        for at in range(starts[node], starts[node + 1]):
            other = leader[partners[at]]
            strength = pull[other] * pull[other] / held[other]
            if strength > strongest and held[other] + sizes[node] <= most:
                best, strongest = other, strength
            wanted, pull[other] = other if strength else wanted, 0
        if best == node:
            if refuge[wanted] < 0 or held[refuge[wanted]] + sizes[node] > most:
                refuge[wanted] = node
            best = refuge[wanted]
        leader[node] = best
        held[best] += sizes[node] * (best != node)
