"""Where the user's nodes lie in the populations, which may each hold many of them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from neurocomp.base.errors import InputError, Problems, choices
from neurocomp.ir.projection import Projection

# What a population is to the chip. All but neurons live on the host.
Role: TypeAlias = Literal["neurons", "spikes", "current", "poisson"]
# How an output's steps make one score: their sum, the largest, or the last. "total" is the sum,
# and says that nothing else is asked of a read-out.
AnswerBy: TypeAlias = Literal["sum", "total", "max", "last"]
SUMMED = ("sum", "total")


class Node(NamedTuple):
    population: int
    start: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


class PlasticEdge(NamedTuple):
    """An edge of the graph that learns. `number` is its place among the plastic projections.

    `key` is its key in a MultiDiGraph, and otherwise None.
    """

    source: Hashable
    target: Hashable
    key: Hashable
    number: int


@dataclass(frozen=True, eq=False)
class Nodes:
    places: Mapping[Hashable, Node]
    outputs: tuple[Hashable, ...]
    answer_by: AnswerBy = "sum"
    plastic: tuple[PlasticEdge, ...] = ()
    binary: bool = False  # Its one output answers yes or no.

    def __getitem__(self, name: Hashable) -> Node:
        if not isinstance(name, Hashable) or name not in self.places:
            raise InputError(f"there is no node {name!r}; {choices(name, self.places)}")
        return self.places[name]

    @cached_property
    def populations(self) -> frozenset[int]:
        """Those that hold the user's nodes. The compiler added any others."""
        return frozenset(node.population for node in self.places.values())

    @cached_property
    def _plastic_between(self) -> dict[tuple[Hashable, Hashable], list[PlasticEdge]]:
        found: dict[tuple[Hashable, Hashable], list[PlasticEdge]] = {}
        for edge in self.plastic:
            found.setdefault(edge[:2], []).append(edge)
        return found

    def plastic_edge(self, source: Hashable, target: Hashable, key: Hashable = None) -> PlasticEdge:
        """The one edge between these nodes that learns, or the one with this key."""
        self[source], self[target]
        edges = self._plastic_between.get((source, target), [])
        found, name = [e for e in edges if key in (None, e.key)], f"{source!r} → {target!r}"
        if not edges:
            raise InputError(
                f"no edge {name} learns; give it learning=. For weights that only the host "
                "changes, that is nc.Rule(), or nc.STDP with an a_plus and a_minus of 0"
            )
        if len(found) != 1:
            keys = ", ".join(repr(edge.key) for edge in edges)
            raise InputError(f"the edges {name} that learn have the keys {keys}; pass one as key=")
        return found[0]

    def verify(
        self, sizes: Sequence[int], problems: Problems, plastic: Sequence[Projection]
    ) -> None:
        for source, target, _, number in self.plastic:
            ends = [self.places[end].population for end in (source, target) if end in self.places]
            problems.require(
                0 <= number < len(plastic)
                and ends == [plastic[number].source, plastic[number].target],
                f"the edge {source!r} → {target!r} is not among those that learn",
            )
        for name, node in self.places.items():
            problems.require(
                0 <= node.population < len(sizes)
                and min(node.shape, default=0) >= 1
                and 0 <= node.start <= sizes[node.population] - node.size,
                f"node {name!r} lies outside its population",
            )
        problems.require(set(self.outputs) <= set(self.places), "an output is not a node")
        outputs = sum(self.places[name].size for name in self.outputs if name in self.places)
        problems.require(
            outputs == 1 or not self.binary,
            f"binary=True is for one output neuron, not {outputs:,}",
        )
