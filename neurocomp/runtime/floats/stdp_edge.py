"""An edge that learns by `STDP`, laid out for the float engine."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address
from neurocomp.ir.projection import Projection
from neurocomp.ir.stdp import REWARD_PORT, STDP, Peaks
from neurocomp.runtime.changes import SetWeights
from neurocomp.runtime.floats.cells import Cells, padded, row_of
from neurocomp.runtime.floats.code import ROW
from neurocomp.runtime.floats.engine import PLASTIC
from neurocomp.runtime.learning import Learnt
from neurocomp.runtime.recording import Recording
from neurocomp.runtime.stdp_learner import StdpLearner

_TARGETS_RING, _REWARD_SPIKES, _REWARD_CURRENT = range(3)


class StdpEdge:
    """`copies` are where the engine leaves what each population has just sent."""

    def __init__(
        self, p: Projection, number: int, dt: float, target: Cells, copies: Mapping[int, Array]
    ) -> None:
        assert isinstance(p.learning.rule, STDP)
        self.projection, self.number, samples = p, number, len(copies[p.target])
        self.learner = StdpLearner(p.learning.rule, p.pattern, dt, samples, scatters=False)
        self._travelling = np.zeros((samples, p.longest_delay, p.weights.shape[1]))
        self._learners, self._rows = self.learner.table(), np.zeros(3, ROW)
        self._rewards = np.zeros((samples, target.size))
        self._rows[_TARGETS_RING] = target.ring_of(p.port)
        self.record = own = np.zeros(1, PLASTIC)
        own["targets"], own["sources"], own["synapses"] = *p.weights.shape, p.weights.values.size
        own["learners"], own["weights"] = map(address, (self._learners, self._weights))
        own["sent"], own["fired"] = address(copies[p.source]), address(copies[p.target])
        own["travelling"], own["delay"] = address(self._travelling), p.longest_delay
        own["ring"], own["rewards"] = address(self._rows), address(self._rewards)
        if p.learning.third_factors and REWARD_PORT in target.rings:
            self._rows[_REWARD_SPIKES] = target.ring_of(REWARD_PORT)
            own["reward_spikes"] = address(self._rows[_REWARD_SPIKES:])

    @property
    def _weights(self) -> Array:
        return self.learner.state["weights"]

    @property
    def changing_arrays(self) -> list[Array]:
        return [self._travelling, *self.learner.state.values()]

    def begin(self, recording: Recording) -> None:
        self.learner.begin(self.projection.learning.start["weights"])
        traced = recording.learning.get((self.number, "weights"))
        self.record["traced"] = 0 if traced is None else address(traced)

    def clear(self) -> None:
        self._travelling[:] = 0
        self.learner.clear()

    def set(self, change: SetWeights) -> None:
        self._weights[:, change.synapses] = change.values

    def feed_reward(self, window: Array, start: int) -> None:
        """A current, as (samples, steps from `start` on, neurons)."""
        self._reward_current = padded(window)
        self._rows[_REWARD_CURRENT] = row_of(self._reward_current, start)
        self.record["reward_current"] = address(self._rows[_REWARD_CURRENT:])

    def add_to(self, learnt: Learnt, samples: slice) -> None:
        """These samples of the batch have run to their end."""
        weights = self._weights[: samples.stop - samples.start]
        updates = self.learner.state["updates"].sum(axis=0).astype(np.int64)
        learnt.add(self.number, samples, {"weights": weights}, updates)
        learnt.peaks[self.number] = self.learner.peaks.join(learnt.peaks.get(self.number, Peaks()))
