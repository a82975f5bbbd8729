"""The raw numbers that a backend returns. Every count and cost is derived from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurocomp.arrays import Array

PER_SAMPLE = ("spikes", "synaptic_ops", "messages", "hops", "overflows", "saturations")
# The work of whatever was slowest in each step: a core's neurons, its synapses, or a link.
CRITICAL = (
    *("passes", "spikes", "sent"),
    *("dense", "sparse", "kernel", "received"),
    *("east_west", "north_south"),
)


@dataclass(eq=False)
class Tally:
    """Totals over all samples, but for `lengths` and `per_sample`.

    `sent` and `active` are per element: its spikes (an input's count k as k), and the steps in
    which it fired or was left with any state (a side compartment adds its own).
    `troubles` has overflows and saturations per population.
    """

    lengths: Array
    per_sample: Array
    sent: Array
    active: Array
    troubles: Array
    critical: Array

    @classmethod
    def zeros(cls, lengths: Array, sizes: Sequence[int]) -> Tally:
        shapes = (len(lengths), len(PER_SAMPLE)), sum(sizes), sum(sizes), (len(sizes), 2)
        return cls(lengths, *(np.zeros(shape, np.int64) for shape in (*shapes, len(CRITICAL))))

    @classmethod
    def joined(cls, parts: Sequence[Tally]) -> Tally:
        summed = ("sent", "active", "troubles", "critical")
        return cls(
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.per_sample for part in parts]),
            *(np.sum([getattr(part, name) for part in parts], axis=0) for name in summed),
        )
