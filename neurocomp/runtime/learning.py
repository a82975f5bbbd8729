"""Plastic projections in NumPy, for the float reference and for checking a backend."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.learner import Learner
from neurocomp.ir.projection import Projection
from neurocomp.ir.stdp import STDP, Peaks
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.recording import Recording
from neurocomp.runtime.stdp_learner import StdpLearner

Memory: TypeAlias = tuple[list[Learner | StdpLearner], Array, deque[Array]]


class Plastic:
    """One projection in some samples. `arriving` is what it gives its targets in the next step.

    `first` is the place of the first sample in `recording`, which gets what it asks for.
    """

    def __init__(
        self,
        projection: Projection,
        number: int,
        dt: float,
        lengths: Array,
        recording: Recording,
        first: int,
    ) -> None:
        self.projection, self.number, self.lengths = projection, number, lengths
        self.recording, self.first = recording, first
        own, pattern = projection.learning, projection.pattern
        self.learners: list[Learner | StdpLearner] = [
            StdpLearner(own.rule, pattern, own.start["weights"], dt)
            if isinstance(own.rule, STDP)
            else Learner(
                own.description, pattern.sources, pattern.targets, pattern.shape, own.start
            )
            for _ in lengths
        ]
        self.traced = {name: x for (at, name), x in recording.learning.items() if at == number}
        self._forget_spikes()

    def _forget_spikes(self) -> None:
        kind = np.int64 if self.projection.format else np.float64
        self.arriving = np.zeros((len(self.lengths), self.projection.weights.shape[0]), kind)
        self._travelling: deque[Array] = deque(maxlen=self.projection.longest_delay)

    def clear(self) -> None:
        self._forget_spikes()
        for learner in self.learners:
            learner.clear()

    def memory(self) -> Memory:
        return self.learners, self.arriving, self._travelling

    def take_on(self, memory: Memory) -> None:
        self.learners, self.arriving, self._travelling = memory

    def set(self, change: SetWeights) -> None:
        for learner in self.learners:
            learner.state["weights"][change.synapses] = change.values

    def advance(self, step: int, sent: Array, fired: Array, factors: Mapping[str, Array]) -> None:
        """Each is (samples, elements). A spike reaches the synapse a step before it acts."""
        self._travelling.append(sent)
        arrived = len(self._travelling) == self._travelling.maxlen
        sent, stored = (
            self._travelling[0] if arrived else np.zeros_like(sent),
            self.projection.format,
        )
        for sample in np.flatnonzero(step < self.lengths).tolist():
            learner, own = self.learners[sample], {name: x[sample] for name, x in factors.items()}
            total = learner.advance(sent[sample], fired[sample], own)
            self.arriving[sample] = np.floor(total * 2.0**stored.exponent) if stored else total
            for name, rows in self.traced.items():
                rows[self.first + sample, step] = learner.state.get(name, 0)


@dataclass
class Learnt:
    """What the plastic projections of a NumPy run came to, each by its number."""

    recording: Recording
    updates: dict[int, Array] = field(default_factory=dict)
    peaks: dict[int, Peaks] = field(default_factory=dict)

    def add(self, plastic: Plastic) -> None:
        """Takes samples that have run to their end."""
        number = plastic.number
        for sample, learner in enumerate(plastic.learners, plastic.first):
            self.updates[number] = self.updates.get(number, 0) + learner.updates
            for (at, name), final in self.recording.learnt.items():
                if at == number:
                    final[sample] = learner.state[name]
            if isinstance(learner, StdpLearner):
                self.peaks[number] = learner.peaks.join(self.peaks.get(number, Peaks()))
