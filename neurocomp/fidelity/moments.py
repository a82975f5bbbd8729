"""What chaos leaves alone in a trace. It moves single steps, but neither the mean nor the size."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array


class Moments(NamedTuple):
    """Over time: `sums` as (samples, neurons), of samples with these `lengths`, and each neuron's
    `squares` over all of them.
    """

    sums: Array
    squares: Array
    lengths: Array

    @classmethod
    def of(cls, trace: Array, lengths: Array) -> Moments:
        """The samples follow one another in the trace."""
        trace, lengths = np.asarray(trace, np.float64), lengths[lengths > 0]
        sums = np.add.reduceat(trace, lengths.cumsum() - lengths, axis=0)
        return cls(sums, np.einsum("sn,sn->n", trace, trace), lengths)

    def then(self, later: Moments) -> Moments:
        """Of one sample that goes on."""
        return Moments(*(np.add(*pair) for pair in zip(self, later, strict=True)))

    def distance(self, other: Moments) -> float:
        """On the scale of a trace's norm, which it never exceeds for the traces' difference."""
        return float(np.linalg.norm(self._levels() - other._levels(), axis=1).max())

    def _levels(self) -> Array:
        """Each neuron's mean, the size of its samples' means, and its size.

        The second shows a wrong gain on classes of opposite sign, and the third one on a wave.
        """
        mean = self.sums.sum(axis=0) / math.sqrt(max(self.lengths.sum(), 1))
        of_samples = (self.sums**2 / self.lengths[:, None]).sum(axis=0)
        return np.array([mean, np.sqrt(of_samples), np.sqrt(self.squares)])
