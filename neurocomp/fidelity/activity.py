"""How much has happened in a session. After a quiet stretch, its steps say little of that."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.pages import Page
from neurocomp.ir.circuit import Circuit
from neurocomp.runtime.inputs import input_nodes
from neurocomp.runtime.tally import Tally

_FASTER, _FEW_SPIKES = 1.5, 16


@dataclass(frozen=True, eq=False)
class Activity:
    """Over the first `steps`: the sum of `squares` of each input node's values, and the `spikes` of
    each population."""

    circuit: Circuit
    by_chance: Array  # Of each input node's squares.
    steps: int
    squares: Array
    spikes: Array

    @classmethod
    def opening(cls, circuit: Circuit) -> Activity:
        roles = [circuit.populations[own.population].role for own in input_nodes(circuit).values()]
        by_chance = np.array([_FEW_SPIKES * (role != "current") for role in roles])
        return cls(circuit, by_chance, 0, np.zeros(len(roles)), np.zeros(len(circuit.populations)))

    def up_to(self, steps: int, page: Page, tally: Tally) -> Activity:
        """The `page` holds the steps since."""
        rows = page.inputs[self.steps - page.first : steps - page.first]
        firsts = np.array([own.start for own in page.columns.values()], np.int64)
        squares = np.add.reduceat(np.einsum("ij,ij->j", rows, rows, dtype=float), firsts)
        spikes = np.add.reduceat(tally.sent, self.circuit.starts[:-1])
        return replace(self, steps=steps, squares=self.squares + squares, spikes=spikes)

    def outgrows(self, earlier: Activity) -> bool:
        """Whether any total has doubled, and grown clearly faster than the steps."""
        times = max(2, _FASTER * self.steps / max(earlier.steps, 1))
        pairs = (
            (self.squares, earlier.squares, self.by_chance),
            (self.spikes, earlier.spikes, _FEW_SPIKES),
        )
        return any((now > times * then + few * (then > 0)).any() for now, then, few in pairs)
