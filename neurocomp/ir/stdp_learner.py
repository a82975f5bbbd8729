"""The float reference of `STDP`, for one sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, spans
from neurocomp.ir.stdp import REWARD_PORT, STDP
from neurocomp.ir.weights import Sparse

_LEVELS, _USUAL_IMPULSE = 255, 16  # Of a chip's weights and traces, for `scatter` alone.


class Peaks(NamedTuple):
    """The most that the two traces held, in spikes; and the largest eligibility and reward."""

    source: float = 0.0
    target: float = 0.0
    eligibility: float = 0.0
    reward: float = 0.0

    def join(self, other: Peaks) -> Peaks:
        return Peaks(*map(max, self, other))


class StdpLearner:
    """It is used as `Learner` is.

    `scatter` is the variance that each weight would have by now, had it been rounded at random.
    """

    def __init__(self, rule: STDP, pattern: Sparse, start: Array, dt: float) -> None:
        self.rule, self.pattern, self.sources = rule, pattern, pattern.sources
        self.by_target = np.argsort(pattern.targets, kind="stable")
        self.fan_in = np.bincount(pattern.targets, minlength=pattern.n_targets)
        self.target_starts = np.concatenate([[0], np.cumsum(self.fan_in)])
        self.keep = {name: math.exp(-dt / tau) for name, tau in rule.time_constants.items()}
        self.state, self.scatter = {"weights": start.copy()}, np.zeros(len(start))
        self.updates, self.peaks = np.zeros(pattern.n_targets, np.int64), Peaks()
        self._rewards = 0.0
        self.clear()

    def clear(self) -> None:
        """Forgets all spikes, and keeps the weights."""
        self.before, self.after = np.zeros(self.pattern.shape[1]), np.zeros(self.pattern.shape[0])
        self.eligibility = np.zeros(len(self.sources) * bool(self.rule.tau_eligibility))

    def advance(self, sent: Array, fired: Array, factors: Mapping[str, Array]) -> Array:
        """Takes one step's spikes, and gives each target's sum of the weights as they were."""
        pattern, weights, spiked, fired = self.pattern, self.state["weights"], sent != 0, fired != 0
        rows = spans(pattern.starts, np.flatnonzero(spiked))
        arriving = weights[rows] * sent[self.sources[rows]]
        total = np.bincount(pattern.targets[rows], arriving, pattern.n_targets)
        self.before = self.before * self.keep["tau_plus"] + spiked
        self.after = self.after * self.keep["tau_minus"] + fired
        self.peaks = self.peaks.join(Peaks(self.before.max(), self.after.max()))

        columns = self.by_target[spans(self.target_starts, np.flatnonzero(fired))]
        due = np.concatenate([rows, columns[~spiked[self.sources[columns]]]])
        sources, targets, (up, down) = self.sources[due], pattern.targets[due], self.rule.changes
        change = up * fired[targets] * self.before[sources]
        change += down * spiked[sources] * self.after[targets]
        if self.rule.tau_eligibility:
            self._reward(np.broadcast_to(factors[REWARD_PORT], pattern.n_targets))
            self.eligibility *= self.keep["tau_eligibility"]
            self.eligibility[due] += change
            self.updates += self.fan_in
        elif up or down:
            self._add(due, change, max(abs(up), abs(down)))
            self.updates += np.bincount(targets, minlength=pattern.n_targets)
        return total

    def _reward(self, reward: Array) -> None:
        largest = float(np.abs(reward).max())
        held = float(np.abs(self.eligibility).max(initial=0))
        self.peaks = self.peaks.join(Peaks(eligibility=held, reward=largest))
        self._rewards = self._rewards * self.keep["tau_eligibility"] + largest
        if largest:
            change = self.eligibility * reward[self.pattern.targets]
            # A tag's error lasts as long as it does, and counts in each rewarded step.
            pair = max(self.rule.a_plus, self.rule.a_minus)
            self._add(slice(None), change, 2 * self._rewards * pair)

    def _add(self, synapses: Array | slice, change: Array, pair: float) -> None:
        """`pair` is the change that one pair of spikes makes."""
        rule, weights = self.rule, self.state["weights"]
        weights[synapses] = np.clip(weights[synapses] + change, rule.w_min, rule.w_max)
        level, size = max(-rule.w_min, rule.w_max) / _LEVELS, np.abs(change)
        self.scatter[synapses] += level * np.minimum(size, level / 4) + size * pair / _USUAL_IMPULSE
