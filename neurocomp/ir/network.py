"""The float form: validated populations and projections, in the user's units."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import Problems, VerificationError, printable
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.model import Model
from neurocomp.ir.nodes import Nodes, Role
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import Projection, plastic_among
from neurocomp.ir.timing import same_step_depths


@dataclass(frozen=True, eq=False)
class Population:
    """`ranges` are those that training found, and left on the node."""

    name: str
    size: int
    model: Model
    ranges: Observed | None = None

    @property
    def role(self) -> Role:
        return self.model.role

    @property
    def variables(self) -> tuple[str, ...]:
        return self.model.recordable

    @property
    def trains(self) -> PoissonTrains | None:
        return self.model.trains

    @property
    def repeats(self) -> None:
        return None

    @property
    def cap(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Network:
    """`notes` tell what was ignored or assumed while reading the graph.

    `trained_for` names the chip in whose integers it was trained, and `weight_bits` is set if that
    was for fewer than the chip's. `folded_at` names a node whose edges are not the layers of the
    model that it was imported from.
    """

    dt: float
    populations: tuple[Population, ...]
    projections: tuple[Projection, ...]
    nodes: Nodes
    notes: tuple[str, ...] = ()
    weight_bits: int | None = None
    trained_for: str | None = None
    folded_at: str | None = None

    @cached_property
    def starts(self) -> Array:
        """As `Circuit.starts`."""
        return np.cumsum([0, *(own.size for own in self.populations)], dtype=np.int64)

    @cached_property
    def plastic(self) -> tuple[Projection, ...]:
        return plastic_among(self.projections)

    def on(self, chip: str) -> Network:
        """Training for one chip counts for nothing on another."""
        return self if self.trained_for == chip else replace(self, trained_for=None)

    def fingerprint(self) -> str:
        """It changes with any parameter, synapse, weight or delay."""
        parts: list[Any] = [self.dt]
        for population in self.populations:
            parts += [population.size, population.model.name, *vars(population.model.p).values()]
        for p in self.projections:
            parts += [p.source, p.target, p.port, p.delay, p.weights.values]
            wiring = (field.name for field in fields(p.weights) if field.name != "values")
            parts += [np.asarray(getattr(p.weights, name), np.int32) for name in wiring]
            parts += [p.plasticity.rule, *p.plasticity.start.values()] if p.plasticity else []
        digest = 0
        for part in parts:
            own = part.tobytes() if isinstance(part, np.ndarray) else str(part).encode()
            digest = zlib.crc32(own, digest)
        return f"{digest:08x}"

    def update_order(self) -> list[int]:
        edges = ((p.source, p.target, p.shortest_delay == 0) for p in self.projections)
        depths = same_step_depths(len(self.populations), edges)
        return sorted(range(len(depths)), key=depths.__getitem__)

    def verify(self) -> None:
        problems = Problems(VerificationError)
        sizes = [population.size for population in self.populations]
        for projection in self.projections:
            projection.verify(sizes, problems)
        self.nodes.verify(sizes, problems, self.plastic)
        problems.raise_any()

    def __str__(self) -> str:
        lines = [f"network, dt = {self.dt:g} ms"]
        lines += [f"{p.name}: {p.size:,} × {p.model.name}" for p in self.populations]
        return "\n".join(map(printable, [*lines, *self.projections]))
