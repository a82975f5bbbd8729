"""A network as something to draw: its parts, the synapses between them, and a place for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from neurocomp.base.arrays import Array
from neurocomp.base.errors import printable
from neurocomp.ir.circuit import Circuit

MOST_NODES = 1500
_WIDEST_LAYER, _MOST_FOR_EXACT_LAYOUT = 4, 100


class Part(NamedTuple):
    """`start` counts through the elements of all populations."""

    start: int
    size: int
    population: int
    name: str


def populations_of(circuit: Circuit) -> list[Part]:
    groups = enumerate(circuit.populations)
    return [Part(int(circuit.starts[at]), own.size, at, printable(own.name)) for at, own in groups]


def nodes_of(circuit: Circuit) -> list[Part]:
    """The user's nodes and the compiler's relays, in the order of their elements."""
    nodes = [
        Part(
            int(circuit.starts[own.population]) + own.start, own.size, own.population, printable(n)
        )
        for n, own in circuit.nodes.places.items()
    ]
    named = circuit.nodes.populations
    return sorted(nodes + [p for p in populations_of(circuit) if p.population not in named])


@dataclass(frozen=True, eq=False)
class Wiring:
    circuit: Circuit

    @property
    def is_by_node(self) -> bool:
        return len(self.circuit.nodes.places) <= MOST_NODES

    @cached_property
    def parts(self) -> list[Part]:
        return (nodes_of if self.is_by_node else populations_of)(self.circuit)

    @cached_property
    def part_of(self) -> Array:
        """For each element, the part that it lies in."""
        starts, elements = [part.start for part in self.parts], int(self.circuit.starts[-1])
        return np.asarray(np.searchsorted(starts, np.arange(elements), "right") - 1)

    @cached_property
    def edges(self) -> Counter[tuple[int, int]]:
        """The synapses from one part to another."""
        found = Counter[tuple[int, int]]()
        for p in self.circuit.projections:
            sources, targets = (self.part_of[self.circuit.span(at)] for at in (p.source, p.target))
            if sources[0] == sources[-1] and targets[0] == targets[-1]:
                found[int(sources[0]), int(targets[0])] += p.weights.synapses
            else:
                listed = p.weights.to_sparse()
                pairs = sources[listed.sources] * len(self.parts) + targets[listed.targets]
                for pair, synapses in zip(*np.unique(pairs, return_counts=True), strict=True):
                    found[divmod(int(pair), len(self.parts))] += int(synapses)
        return found

    @cached_property
    def _graph(self) -> nx.DiGraph[int]:
        graph: nx.DiGraph[int] = nx.DiGraph()
        graph.add_nodes_from(range(len(self.parts)))
        graph.add_edges_from(pair for pair in self.edges if pair[0] != pair[1])
        return graph

    @cached_property
    def layers(self) -> list[list[int]] | None:
        """The parts from the inputs on, with a loop in one layer; None if that would be crowded."""
        loops = nx.condensation(self._graph)
        layers = [
            sorted(at for loop in generation for at in loops.nodes[loop]["members"])
            for generation in nx.topological_generations(loops)
        ]
        return layers if max(map(len, layers)) <= _WIDEST_LAYER else None

    @cached_property
    def places(self) -> Array:
        """For each part, its layer and its place across it; without layers, a point in a plane."""
        found: Mapping[int, ArrayLike]
        if self.layers:
            found = {
                at: (depth, across - (len(layer) - 1) / 2)
                for depth, layer in enumerate(self.layers)
                for across, at in enumerate(layer)
            }
        elif len(self.parts) <= _MOST_FOR_EXACT_LAYOUT and nx.is_weakly_connected(self._graph):
            found = nx.kamada_kawai_layout(self._graph.to_undirected())
        else:
            found = _spread_evenly(nx.spring_layout(self._graph.to_undirected(), seed=0))
        return np.array([found[at] for at in range(len(self.parts))], float)


def _spread_evenly(places: dict[int, Array]) -> dict[int, Array]:
    """Onto an even disc, as springs bunch the well-connected parts and fling out the others."""
    points, rank = np.array(list(places.values())), np.arange(len(places))
    points = np.tanh((points - np.median(points, axis=0)) / (2 * points.std() or 1))
    turns = np.pi * (3 - np.sqrt(5)) * rank  # The golden angle, as in a sunflower.
    spots = (np.sqrt((rank + 0.5) / len(rank)) * np.array([np.cos(turns), np.sin(turns)])).T
    chosen = linear_sum_assignment(points @ spots.T, maximize=True)[1]
    return dict(zip(places, spots[chosen], strict=True))
