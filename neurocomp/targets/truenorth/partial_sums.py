"""Neurons that add up parts of an input which has too many sources for one core.

A pair of them holds a part's running sum with opposite signs. Whenever that passes a quantum, one
of the two fires, and both give the quantum up. So nothing is lost, and at most a quantum is late.
Several pairs, out of step with one another, make the portions smaller.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, occurrences
from neurocomp.base.errors import FitError
from neurocomp.ir.circuit import Group
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import Projection, compact_delay
from neurocomp.ir.weights import Sparse
from neurocomp.targets.target import HELPER, Helper, Request
from neurocomp.targets.truenorth.neuron import LARGEST_THRESHOLD, truenorth_neurons
from neurocomp.targets.truenorth.weights import FOUR_AXONS, STORED

_MOST_PAIRS, _USUAL_RATE, _PORTION = 4, 0.15, 240


class PartialSums(NamedTuple):
    """`scale` is that of the neurons which take the sums, and `portion` a spike's drive there."""

    edges: dict[int, list[Projection]]
    helper: Helper
    scale: Array
    portion: Array
    rounded: dict[int, tuple[Projection, Array]]


def partial_sums(
    request: Request, drives: Mapping[int, Projection], largest_scale: Array
) -> PartialSums:
    axons, size = request.chip.core.input_axons or 256, request.population.size
    edges = {at: replace(edge, weights=edge.weights.to_sparse()) for at, edge in drives.items()}
    listed = [edge.weights.to_sparse() for edge in edges.values()]
    values, targets = (
        np.concatenate([getattr(w, name) for w in listed]) for name in ("values", "targets")
    )
    rank = occurrences(targets)
    part = rank // (axons // FOUR_AXONS.axons)
    parts = int(part.max()) + 1
    if not (pairs := min(_MOST_PAIRS, axons // (2 * parts))):
        raise FitError(f"a neuron has {rank.max() + 1:,} sources; the limit is {axons**2 // 8:,}")

    rows = part * size + targets
    grid = FOUR_AXONS.fit_values(values, rows, parts * size)
    rates = np.concatenate([_rates(request.plan, edge) for edge in edges.values()])
    mean, variance = (
        np.bincount(rows, own, parts * size) for own in (values * rates, values**2 * rates)
    )
    quantum = (np.abs(mean) + 2 * np.sqrt(variance)).reshape(parts, size).max(axis=0) + 1e-6
    unit = FOUR_AXONS.largest_unit
    # Odd potentials never tie with an even threshold, at which the two signs would differ.
    alpha = np.clip(
        2 * np.rint(np.tile(quantum, parts) / grid.spacing * unit / 2), 2, LARGEST_THRESHOLD - 1
    )
    phases = 2 * np.floor(alpha[:, None] * ((np.arange(pairs) + 0.5) / pairs - 0.5) / 2) + 1
    signs, each = np.tile([1, -1], pairs), 2 * pairs
    given = {"alpha": alpha.repeat(each), "beta": alpha.repeat(each), "gamma": 1}
    neurons = truenorth_neurons(given | {"v0": (phases.repeat(2, axis=1) * signs).ravel()}, {})
    name = f"partial sums of {request.population.name}"
    group = Group(name, "truenorth", parts * size * each, "neurons", neurons)

    cuts = np.cumsum([len(weights.values) for weights in listed])[:-1]
    into: dict[int, list[Projection]] = {at: [] for at in edges}
    for axon in FOUR_AXONS.spell(grid, rows):
        for at, levels, own in zip(
            edges, np.split(axon.levels, cuts), np.split(rows, cuts), strict=True
        ):
            weights = np.outer(levels * unit, signs)
            helpers = own[:, None] * each + np.arange(each)
            into[at] += _listed(edges[at], weights, helpers, group.size, axon.type)

    portion = quantum / pairs
    weight = np.clip(np.floor(largest_scale * portion), 1, _PORTION)
    takers = np.tile(np.arange(size).repeat(each), parts)
    out = []
    for axon_type, sign in enumerate((1, -1)):
        senders = np.arange(axon_type, group.size, 2)
        sent = (sign * weight[takers[senders]]).astype(np.int16)
        wires = Sparse.from_sorted(sent, takers[senders], senders, (size, group.size))
        title = f"{name} → {request.population.name}"
        out.append(Projection(title, HELPER, request.at, "input", wires, 0, STORED, axon_type))
    rounded = np.split(grid.levels * grid.spacing[rows], cuts)
    pairs_of = dict(zip(edges, zip(edges.values(), rounded, strict=True), strict=True))
    return PartialSums(into, Helper(group, out), weight / portion, portion, pairs_of)


def _rates(seen: Sequence[Observed | None], edge: Projection) -> Array:
    """Each synapse's spikes in a step."""
    source, sources = seen[edge.source], edge.weights.to_sparse().sources
    if source is None or source.rates is None:
        return np.full(len(sources), _USUAL_RATE)
    return np.asarray(source.rates[sources] + 0.1 * source.rates.mean() + 1e-3)


def _listed(
    edge: Projection, weights: Array, helpers: Array, size: int, axon_type: int
) -> list[Projection]:
    """The edge's synapses, each onto a row of `helpers`."""
    listed, kept = edge.weights.to_sparse(), weights != 0
    if not kept.any():
        return []
    places = helpers[kept], np.broadcast_to(listed.sources[:, None], kept.shape)[kept]

    def matrix(values: Array) -> Sparse:
        own = np.broadcast_to(values, kept.shape)[kept].astype(np.int16)
        return Sparse.of(sparse.coo_array((own, places), (size, listed.shape[1])))

    delay = (
        edge.delay
        if isinstance(edge.delay, int)
        else compact_delay(matrix(edge.delay[:, None]).values)
    )
    return [
        replace(
            edge,
            target=HELPER,
            weights=matrix(weights),
            delay=delay,
            format=STORED,
            axon_type=axon_type,
        )
    ]
