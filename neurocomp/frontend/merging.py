"""Turns edges into projections, gathering those of fused nodes into shared matrices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.arrays import Array
from neurocomp.frontend.edges import Edge
from neurocomp.ir.network import Population
from neurocomp.ir.nodes import Node
from neurocomp.ir.projection import Projection, WeightFormat, compact_delay
from neurocomp.ir.weights import Dense, Kernel, Sparse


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
    edges: Sequence[PlacedEdge], populations: Sequence[Population]
) -> list[Projection]:
    projections = []
    bundles: dict[_Bundle, list[PlacedEdge]] = defaultdict(list)
    for number, placed in enumerate(edges):
        name, source, target, (port, weights, delay, weight_format) = placed
        ends = source.population, target.population
        if source.size == populations[ends[0]].size and target.size == populations[ends[1]].size:
            if not isinstance(weights, Dense | Sparse | Kernel):
                weights = Dense(np.array([[weights]], np.int16 if weight_format else np.float64))
            projections.append(Projection(name, *ends, port, weights, delay, weight_format))
        else:
            # A negative exponent floors each edge's own sum, so such edges stay apart.
            alone = number if weight_format and weight_format.exponent < 0 else None
            bundles[_Bundle(*ends, port, weight_format, alone)].append(placed)
    for bundle, members in bundles.items():
        projections += _merged(
            bundle, members, populations[bundle.source], populations[bundle.target]
        )
    return projections


def _merged(
    bundle: _Bundle, members: Sequence[PlacedEdge], source: Population, target: Population
) -> Iterator[Projection]:
    sources, targets, values, delays = _synapses(members)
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


def _synapses(members: Sequence[PlacedEdge]) -> Array:
    """Rows of sources, targets, weights and delays."""
    single, blocks = [], []
    for _, source, target, (_, weights, delay, _) in members:
        if isinstance(weights, Dense | Sparse | Kernel):
            listed = weights.to_sparse()
            ends = listed.sources + source.start, listed.targets + target.start
            blocks.append(np.stack(np.broadcast_arrays(*ends, listed.values, delay)))
        else:
            single.append((source.start, target.start, weights, delay))
    return np.concatenate([np.array(single, np.float64).reshape(-1, 4).T, *blocks], axis=1)
