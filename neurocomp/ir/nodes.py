"""Where the user's nodes lie in the populations, which may each hold many of them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from neurocomp.base.errors import InputError, Problems, choices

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


@dataclass(frozen=True, eq=False)
class Nodes:
    places: Mapping[Hashable, Node]
    outputs: tuple[Hashable, ...]
    answer_by: AnswerBy = "sum"

    def __getitem__(self, name: Hashable) -> Node:
        if not isinstance(name, Hashable) or name not in self.places:
            raise InputError(f"there is no node {name!r}; {choices(name, self.places)}")
        return self.places[name]

    def verify(self, sizes: Sequence[int], problems: Problems) -> None:
        for name, node in self.places.items():
            problems.require(
                0 <= node.population < len(sizes)
                and min(node.shape, default=0) >= 1
                and 0 <= node.start <= sizes[node.population] - node.size,
                f"node {name!r} lies outside its population",
            )
        problems.require(set(self.outputs) <= set(self.places), "an output is not a node")
