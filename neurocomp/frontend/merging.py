"""Turns edges into projections, gathering those of fused nodes into shared matrices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.frontend.edges import Edge
from neurocomp.frontend.wires import Wires
from neurocomp.ir.network import Population
from neurocomp.ir.nodes import Node
from neurocomp.ir.projection import Projection, WeightFormat, compact_delay
from neurocomp.ir.weights import Sparse


class PlacedEdge(NamedTuple):
    name: str
    source: Node
    target: Node
    edge: Edge


class _Bundle(NamedTuple):
    source: int
    target: int
    port: str
    format: WeightFormat | None
    alone: int | None


def make_projections(
    edges: Sequence[PlacedEdge],
    wires: Sequence[Wires],
    places: Sequence[Node],
    populations: Sequence[Population],
) -> list[Projection]:
    """Edges between whole populations come first, one projection each and in their own order."""
    projections = []
    bundles: dict[_Bundle, list[Array]] = defaultdict(list)  # Sources, targets, weights, delays.
    for number, (name, source, target, (port, weights, delay, stored, _)) in enumerate(edges):
        ends = source.population, target.population
        if source.size == populations[ends[0]].size and target.size == populations[ends[1]].size:
            projections.append(Projection(name, *ends, port, weights, delay, stored))
            continue
        # A negative exponent floors each edge's own sum, so such edges stay apart.
        alone, listed = number if stored and stored.exponent < 0 else None, weights.to_sparse()
        columns = listed.sources + source.start, listed.targets + target.start, listed.values, delay
        bundles[_Bundle(*ends, port, stored, alone)].append(np.stack(np.broadcast_arrays(*columns)))
    population, start = np.array([node[:2] for node in places], np.int64).T
    for port, stored, sources, targets, values, delays in wires:
        pairs = population[sources] * len(populations) + population[targets]
        order, table = (
            np.argsort(pairs, kind="stable"),
            np.stack([start[sources], start[targets], values, delays]),
        )
        distinct, firsts = np.unique(pairs[order], return_index=True)
        for pair, chosen in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False):
            sender, receiver = divmod(pair, len(populations))
            bundles[_Bundle(sender, receiver, port, stored, None)].append(table[:, chosen])
    for bundle, tables in bundles.items():
        projections += _merged(
            bundle, np.hstack(tables), populations[bundle.source], populations[bundle.target]
        )
    return projections


def _merged(
    bundle: _Bundle, table: Array, source: Population, target: Population
) -> Iterator[Projection]:
    sources, targets, values, delays = table
    order = np.lexsort((targets, sources))
    order = order[values[order] != 0]
    pair = sources[order].astype(np.int64) * target.size + targets[order].astype(np.int64)
    # Parallel edges remain separate synapses: the nth between two neurons joins the nth matrix.
    rank = np.arange(len(pair)) - np.searchsorted(pair, pair)
    for layer in range(rank.max(initial=0) + 1):
        chosen = order[rank == layer]
        stored = values[chosen].astype(np.int16 if bundle.format else np.float64)
        yield Projection(
            f"{source.name} → {target.name}",
            bundle.source,
            bundle.target,
            bundle.port,
            Sparse.from_sorted(
                stored, targets[chosen], sources[chosen], (target.size, source.size)
            ),
            compact_delay(delays[chosen]),
            bundle.format,
        )
