"""A compiled network as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from neurocomp.base.arrays import Array
from neurocomp.chips import Chip
from neurocomp.cost.layers import Layer, layers_of
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import Findings
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping
from neurocomp.runs.summary import summarise


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """A circuit on a chip's cores, with what the compiler found out about it.

    `usage` has each core's use of each limit. `network` is the float form, if it is at hand.
    """

    mapping: Mapping
    findings: Findings
    usage: dict[str, Array]
    network: Network | None

    @property
    def circuit(self) -> Circuit:
        """The integer form. Print it to see each neuron's step."""
        return self.mapping.circuit

    @property
    def chip(self) -> Chip:
        """The chip that it was compiled for."""
        return self.mapping.chip

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The user's own layers, without what the compiler added."""
        return layers_of(self.circuit, self.network)

    def summary(self) -> dict[str, Any]:
        """What printing a program shows, as plain data."""
        return summarise(self.mapping, self.findings, self.usage, self.network is not None)
