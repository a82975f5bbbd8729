"""Projections that learn in integers, in NumPy: for `simulate`, and to check a backend."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.learner import Learner
from neurocomp.ir.projection import Projection
from neurocomp.ir.stdp import Peaks
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.recording import Recording

Memory: TypeAlias = tuple[list[Learner], Array, deque[Array]]


class Plastic:
    """One projection in some samples. `arriving` is what it gives its targets in the next step.

    `first` is the place of the first sample in `recording`, which gets what it asks for.
    """

    def __init__(
        self,
        projection: Projection,
        number: int,
        lengths: Array,
        recording: Recording,
        first: int,
    ) -> None:
        self.projection, self.number, self.lengths = projection, number, lengths
        self.recording, self.first = recording, first
        own, pattern = projection.learning, projection.pattern
        self.learners = [
            Learner(own.description, pattern.sources, pattern.targets, pattern.shape, own.start)
            for _ in lengths
        ]
        self.traced = {name: x for (at, name), x in recording.learning.items() if at == number}
        self._forget_spikes()

    def _forget_spikes(self) -> None:
        self.arriving = np.zeros((len(self.lengths), self.projection.weights.shape[0]), np.int64)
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
        sent = self._travelling[0] if arrived else np.zeros_like(sent)
        stored = self.projection.format
        assert stored
        for sample in np.flatnonzero(step < self.lengths).tolist():
            learner, own = self.learners[sample], {name: x[sample] for name, x in factors.items()}
            total = learner.advance(sent[sample], fired[sample], own)
            self.arriving[sample] = np.floor(total * 2.0**stored.exponent)
            for name, rows in self.traced.items():
                rows[self.first + sample, step] = learner.state.get(name, 0)

    def add_to(self, learnt: Learnt) -> None:
        """Its samples have run to their end."""
        for sample, learner in enumerate(self.learners, self.first):
            learnt.add(self.number, slice(sample, sample + 1), learner.state, learner.updates)


@dataclass
class Learnt:
    """What the plastic projections of a float run came to, each by its number."""

    recording: Recording
    updates: dict[int, Array] = field(default_factory=dict)
    peaks: dict[int, Peaks] = field(default_factory=dict)

    def add(self, number: int, samples: slice, state: Mapping[str, Array], updates: Array) -> None:
        self.updates[number] = self.updates.get(number, 0) + updates
        for (at, name), final in self.recording.learnt.items():
            if at == number:
                final[samples] = state[name]
