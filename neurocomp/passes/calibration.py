"""What a network does on sample inputs: the ranges that it uses and how often it fires."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurocomp.arrays import Array
from neurocomp.ir.network import Network
from neurocomp.models.base import Extent, Variables
from neurocomp.runtime.inputs import read_batch
from neurocomp.runtime.reference import Moment, moments


@dataclass
class Observed:
    """One population, in the user's units. `inputs` is keyed by (port, whether a current)."""

    rates: Array
    peak: float = 0.0
    state: dict[str, Extent] = field(default_factory=dict)
    inputs: dict[tuple[str, bool], Extent] = field(default_factory=dict)

    def see(self, moment: Moment) -> None:
        running = moment.running
        if moment.sent is not None:
            sent = moment.sent[running]
            self.peak = max(self.peak, float(np.abs(sent).max()))
            self.rates += moment.messages[running].sum(axis=0)
        inputs = {(port, False): x for port, x in moment.arriving.items()}
        inputs |= {(port, True): x for port, x in moment.currents.items()}
        self._widen(self.state, moment.state, running)
        self._widen(self.inputs, inputs, running)

    def _widen(
        self, extents: dict[Any, Extent], now: Variables | dict[Any, Any], rows: Array
    ) -> None:
        for key, values in now.items():
            values = np.broadcast_to(values, (len(rows), len(self.rates)))
            values = values if rows.all() else values[rows]
            low, high = extents.get(key, (np.zeros(1), np.zeros(1)))
            extents[key] = Extent(
                np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
            )


def calibrate(network: Network, inputs: Any) -> list[Observed]:
    """`inputs` as for a run, or a number of steps for a network that takes none."""
    steps = inputs if isinstance(inputs, int) else None
    batch = read_batch(network, None if steps is not None else inputs, steps)
    observed = [Observed(np.zeros(population.size)) for population in network.populations]
    for moment in moments(network, batch):
        observed[moment.population].see(moment)
    for population in observed:
        population.rates /= max(batch.lengths.sum(), 1)
    return observed
