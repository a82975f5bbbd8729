"""The raw numbers that a backend returns. Every count and cost is derived from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.learner import STRAINS
from neurocomp.mapping.loads import WORK


class SampleCounts(NamedTuple):
    """One entry for each sample."""

    spikes: Array
    synaptic_ops: Array
    messages: Array
    hops: Array
    overflows: Array
    saturations: Array


@dataclass(eq=False)
class Tally:
    """What a run counted: totals over all samples, but for `lengths` and `per_sample`.

    `sent` and `active` are per element: its spikes (an input's count k as k), and the steps in
    which it fired or was left with any state (a side compartment adds its own). `overflows` and
    `saturations` are per population. `critical` sums the work of whatever was slowest in each
    step, in the order of `WORK`. `learnt` has, for each plastic projection and each of its
    targets, how often a synapse was updated. `strain` has each one's `Learner.strain`, by sample.
    """

    lengths: Array
    per_sample: SampleCounts
    sent: Array
    active: Array
    overflows: Array
    saturations: Array
    critical: Array
    learnt: tuple[Array, ...] = ()
    strain: Array = field(default_factory=lambda: np.zeros((0, 0, len(STRAINS)), np.int64))

    @classmethod
    def zeros(cls, lengths: Array, sizes: Sequence[int]) -> Tally:
        """For samples of these lengths, and populations of these sizes."""
        per_sample = SampleCounts(*np.zeros((len(SampleCounts._fields), len(lengths)), np.int64))
        sent, active = np.zeros((2, sum(sizes)), np.int64)
        overflows, saturations = np.zeros((2, len(sizes)), np.int64)
        return cls(
            lengths, per_sample, sent, active, overflows, saturations, np.zeros(len(WORK), np.int64)
        )

    def since(self, earlier: Tally) -> Tally:
        """A session's, with the steps, spikes and saturations that came after `earlier`."""
        names = ("lengths", "sent", "saturations")
        return replace(self, **{x: getattr(self, x) - getattr(earlier, x) for x in names})

    @classmethod
    def joined(cls, parts: Sequence[Tally]) -> Tally:
        """Of consecutive samples."""
        summed = ("sent", "active", "overflows", "saturations", "critical")
        totals = {name: np.sum([getattr(part, name) for part in parts], axis=0) for name in summed}
        learnt = zip(*(part.learnt for part in parts), strict=True)
        return cls(
            np.concatenate([part.lengths for part in parts]),
            SampleCounts(*np.concatenate([part.per_sample for part in parts], axis=1)),
            learnt=tuple(np.sum(own, axis=0) for own in learnt),
            strain=np.concatenate([part.strain for part in parts]),
            **totals,
        )
