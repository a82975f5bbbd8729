"""What the host feeds a network over some steps, and whether two such drives are alike."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.network import Network
from neurocomp.runtime.inputs import Batch

LIKE_LEVEL, NEW_SHARE = 1.25, 0.1
_CELLS_TO_SCAN = 2**19


class Drive(NamedTuple):
    """The `means` of each element's parts above and below 0, and the `swell` of them all."""

    means: Array
    swell: float

    def is_like(self, later: Drive) -> bool:
        """Whether that is about as strong and as even, and on the same elements."""
        levels = np.array([[own.means.sum(), own.swell] for own in (self, later)])
        new = np.maximum(later.means - 2 * self.means, 0).sum()
        alike = (levels.max(axis=0) <= LIKE_LEVEL * levels.min(axis=0)).all()
        return bool(alike and new <= NEW_SHARE * later.means.sum())


def swell_of(rows: Array) -> float:
    """The rms of the steps' totals. It tells a rhythm from a steady drive of the same mean."""
    totals = np.abs(rows, dtype=float).sum(axis=1)
    return math.sqrt(totals @ totals / max(len(rows), 1))


def drives_in(network: Network, batch: Batch, steps: range) -> dict[int, Drive]:
    """For each population whose drive can change."""
    found = defaultdict[int, list[Drive]](list)
    stride = len(steps) * sum(own[:, 0].size for own in batch.arrays.values()) // _CELLS_TO_SCAN + 1
    for name, array in batch.arrays.items():
        running = np.arange(steps.start, steps.stop, stride) < batch.lengths[:, None]
        given, node = array[:, steps.start : steps.stop : stride], network.nodes[name]
        taken = given[running[:, : given.shape[1]]].reshape(-1, node.size)
        rows = np.zeros((int(running.sum()) or 1, node.size))  # Silence follows an input.
        rows[: len(taken)] = np.nan_to_num(taken, posinf=0, neginf=0)
        means = [rows.clip(min=0).mean(axis=0), -rows.clip(max=0).mean(axis=0)]
        found[node.population].append(Drive(np.concatenate(means), swell_of(rows)))
    for at, population in enumerate(network.populations):
        if (trains := population.trains) and trains.starts is not None:
            found[at].append(_scheduled(trains, trains.starts, steps))
    return {
        at: Drive(np.concatenate([own.means for own in nodes]), sum(own.swell for own in nodes))
        for at, nodes in found.items()
    }


def _scheduled(trains: PoissonTrains, starts: Array, steps: range) -> Drive:
    shares = np.diff(starts.clip(steps.start, steps.stop), append=steps.stop) / len(steps)
    shares, rates = shares[shares > 0], trains.probability[shares > 0] * trains.sources
    return Drive(shares @ rates, math.sqrt(shares @ rates.sum(axis=1) ** 2))
