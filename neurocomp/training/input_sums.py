"""Sums over a data set's inputs, by which a checkpoint knows them in any order."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Mapping

import numpy as np
import torch

from neurocomp.base.arrays import Array
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.scoring import NO_LABEL

_STANDARD_ERRORS, _ROUNDING = 5, 1e-6


def label_sums(labels: Array) -> list[int]:
    """A checksum of each sample's labels, without their padding."""
    rows = labels.reshape(len(labels), -1).astype(float)
    return [zlib.crc32(row[row != NO_LABEL].tobytes()) for row in rows]


class InputSums:
    """Each input's sum over the steps: plain, and weighted by the step and the sample's label."""

    def __init__(self) -> None:
        self.samples, self.moments = 0, dict[Hashable, Array]()

    def add(self, batch: Batch, labels: Array) -> None:
        phases = np.add.outer(label_sums(labels), np.arange(batch.steps))
        for name, values in batch.arrays.items():
            weights = np.stack([np.ones(phases.shape), np.cos(phases)], axis=1)
            rows = zip(weights, values, batch.lengths, strict=True)
            sums = np.array([np.einsum("kt,t...", own[:, :n], row[:n]) for own, row, n in rows])
            moments = np.stack([sums.sum(axis=0).ravel(), np.square(sums).sum(axis=0).ravel()])
            self.moments[name] = self.moments.get(name, 0) + moments
        self.samples += batch.samples

    def state(self) -> dict[str, torch.Tensor]:
        return {repr(name): torch.tensor(own) for name, own in self.moments.items()}

    def matches(self, stored: Mapping[str, torch.Tensor], by_chance: bool = False) -> bool:
        """Up to rounding; or `by_chance`, as two draws of the same augmentation."""
        own = self.state()
        if own.keys() != stored.keys():
            return False
        for name, (total, squares) in own.items():
            other_total, other_squares = stored[name]
            allowed = _ROUNDING**2 * self.samples * (squares + other_squares)
            if by_chance:
                scatter = squares + other_squares - (total**2 + other_total**2) / self.samples
                allowed += _STANDARD_ERRORS**2 * scatter
            if (total - other_total).square().sum() > allowed.sum():
                return False
        return True
