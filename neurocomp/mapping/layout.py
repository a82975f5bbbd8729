"""A circuit on a chip: which core holds each neuron, and where each core lies."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurocomp.base.arrays import Array, frozen
from neurocomp.base.errors import InputError, printable
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.mapping.mesh import Routes
from neurocomp.mapping.traffic import Traffic
from neurocomp.mapping.visits import Storage
from neurocomp.targets import Target, target_of


@dataclass(frozen=True, eq=False)
class Mapping:
    """`core` has one entry per element of the circuit, -1 for those on the host.

    `sites` holds (x, y, place in the tile) per core, on one grid that spans all chips.
    `storage` says how each of the circuit's synaptic projections is held. On the cores in
    `sharing`, which hold one neuron each, sources with equal synapses share an axon.
    """

    circuit: Circuit
    chip: Chip
    core: Array
    sites: Array
    storage: tuple[Storage, ...]
    sharing: tuple[int, ...] = ()

    @property
    def n_cores(self) -> int:
        return len(self.sites)

    @cached_property
    def n_tiles(self) -> int:
        return len(np.unique(self.sites[:, :2], axis=0))

    @cached_property
    def n_chips(self) -> int:
        mesh = self.chip.mesh
        return len(np.unique(self.sites[:, :2] // (mesh.width_tiles, mesh.height_tiles), axis=0))

    def core_of(self, name: Hashable) -> Array:
        """A core number for each neuron of a node, in flat order."""
        node = self.circuit.nodes[name]
        if node.population not in self.circuit.on_chip:
            raise InputError(f"node {name!r} lives on the host, not on a core")
        return frozen(self.core[self.circuit.span(node.population)][node.span])

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic.of(self.circuit, self.storage, self.core)

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.sites, self.traffic.source, self.traffic.target)

    def per_core(self, per_element: Array) -> Array:
        return np.bincount(self.core + 1, per_element, self.n_cores + 1)[1:]

    @cached_property
    def target(self) -> Target:
        """The chip's family."""
        return target_of(self.chip)

    @cached_property
    def updates(self) -> Array:
        """Per core, the priced updates that it does in a step."""
        return self.per_core(update_costs(self.circuit, self.target)).astype(np.int64)

    def __str__(self) -> str:
        lines = [f"{self.n_cores} cores on {self.n_chips} × {self.chip.name}"]
        held: list[list[str]] = [[] for _ in self.sites]
        for at in self.circuit.on_chip:
            cores, counts = np.unique(self.core[self.circuit.span(at)], return_counts=True)
            for core, count in zip(cores, counts, strict=True):
                held[core].append(f"{count} of {self.circuit.populations[at].name}")
        for core, (x, y, _) in enumerate(self.sites):
            lines.append(f"core {core} at ({x}, {y}): {', '.join(held[core])}")
        return "\n".join(map(printable, lines))


def update_costs(circuit: Circuit, target: Target) -> Array:
    """Per element, the priced updates that one step of it takes."""
    each = [target.update_cost(g.neurons) if g.neurons else 0 for g in circuit.populations]
    return np.repeat(np.array(each, np.int64), np.diff(circuit.starts))


def chips_for(cores: int, chip: Chip) -> int:
    return math.ceil(cores / chip.mesh.cores)
