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

_NEW_SHARE = 0.1
_LIKE_LEVEL, _STANDARD_ERRORS = 1.25, 6
_CELLS_TO_SCAN = 2**19


class Drive(NamedTuple):
    """The `means` of each element's parts above and below 0, with the squares of their standard
    errors as `noise`; and the `swell` of them all.
    """

    means: Array
    noise: Array
    swell: float

    def is_like(self, later: Drive) -> bool:
        """Whether that is about as strong and as even, and differs only as chance would have it.

        Near a threshold, the least true change may matter.
        """
        gaps, noise = later.means - self.means, later.noise + self.noise
        gaps, noise = np.append(gaps, gaps.sum()), np.append(noise, noise.sum())
        chance = _STANDARD_ERRORS * np.sqrt(noise) + 1e-9 * np.append(self.means, self.means.sum())
        levels = (np.array([own.means.sum(), own.swell]) for own in (self, later))
        moved = not lies_within(later.means, self.means)
        return are_level(*levels) and not (moved or (np.abs(gaps) > chance).any())


def are_level(these: Array, those: Array) -> bool:
    return bool((np.maximum(these, those) <= _LIKE_LEVEL * np.minimum(these, those)).all())


def lies_within(means: Array, known: Array) -> bool:
    """Whether little of a drive comes through elements that have carried much less so far."""
    return bool(np.maximum(means - 2 * known, 0).sum() <= _NEW_SHARE * means.sum())


def swell_of(rows: Array) -> float:
    """The rms of the steps' totals. It tells a rhythm from a steady drive of the same mean."""
    totals = np.einsum("ij->i", np.abs(rows, dtype=float))  # `sum` is slow on few columns.
    return math.sqrt(totals @ totals / max(len(rows), 1))


def drives_in(network: Network, batch: Batch, steps: range) -> dict[int, Drive]:
    """For each population whose drive can change."""
    found = defaultdict[int, list[Drive]](list)
    stride = len(steps) * sum(own[:, 0].size for own in batch.arrays.values()) // _CELLS_TO_SCAN + 1
    running = np.arange(steps.start, steps.stop, stride) < batch.lengths[:, None]
    count = int(running.sum())
    for name, array in batch.arrays.items():
        given, node = array[:, steps.start : steps.stop : stride], network.nodes[name]
        taken = given if count == running.size else given[running[:, : given.shape[1]]]
        taken = taken.reshape(-1, node.size)
        # Silence follows an input. Each element's steps lie together, as a node may have few.
        traces = np.zeros((node.size, count or 1))
        traces[:, : len(taken)] = np.nan_to_num(taken, posinf=0, neginf=0).T
        parts = np.vstack([traces, -traces]).clip(min=0)
        drive = Drive(parts.mean(axis=1), parts.var(axis=1) / (count or 1), swell_of(traces.T))
        found[node.population].append(drive)
    for at, population in enumerate(network.populations):
        if (trains := population.trains) and trains.starts is not None:
            found[at].append(_scheduled(trains, trains.starts, steps))
    return {at: _joined(nodes) for at, nodes in found.items()}


def _joined(nodes: list[Drive]) -> Drive:
    means, noise, swells = zip(*nodes, strict=True)
    return Drive(np.concatenate(means), np.concatenate(noise), sum(swells))


def _scheduled(trains: PoissonTrains, starts: Array, steps: range) -> Drive:
    shares = np.diff(starts.clip(steps.start, steps.stop), append=steps.stop) / len(steps)
    shares, rates = shares[shares > 0], trains.probability[shares > 0] * trains.sources
    means, swell = shares @ rates, math.sqrt(shares @ rates.sum(axis=1) ** 2)
    return Drive(means, shares @ (rates - means) ** 2 / len(steps), swell)
