"""How much has happened in a session. After a quiet stretch, its steps say little of that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.pages import Page
from neurocomp.runtime.tally import Tally

_FASTER, _FEW_SPIKES = 1.5, 16


class Activity(NamedTuple):
    """Over the first `steps`: the sum of each input's `squares`, and each element's `spikes`."""

    steps: int
    squares: Array
    spikes: Array

    @classmethod
    def none(cls, page: Page, elements: int) -> Activity:
        return cls(0, np.zeros(page.inputs.shape[1]), np.zeros(elements, np.int64))

    def up_to(self, steps: int, page: Page, tally: Tally) -> Activity:
        """The `page` holds the steps since."""
        rows = page.inputs[self.steps - page.first : steps - page.first]
        squares = np.einsum("ij,ij->j", rows, rows, dtype=float)
        return Activity(steps, self.squares + squares, tally.sent)

    def outgrows(self, earlier: Activity, coverage: Coverage) -> bool:
        """Whether any population's input or spikes have doubled, clearly faster than the steps."""
        network, times = coverage.network, max(2, _FASTER * self.steps / max(earlier.steps, 1))
        fed, fed_before = (coverage.reach @ own.squares for own in (self, earlier))
        fired, fired_before = (
            np.add.reduceat(own.spikes, network.starts[:-1]) for own in (self, earlier)
        )
        own_spikes = np.array([own.role != "spikes" for own in network.populations])
        surged = own_spikes & (fired > times * fired_before + _FEW_SPIKES * (fired_before > 0))
        return bool((surged | (fed > times * fed_before)).any())
