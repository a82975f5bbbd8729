"""The float reference of `STDP`, for one sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, spans
from neurocomp.ir.stdp import REWARD_PORT, STDP
from neurocomp.ir.weights import Sparse

_LEVELS, _USUAL_IMPULSE, _USUAL_PAIRS = 255, 16, 8  # Of a chip's rule, for `scatter` alone.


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
    `rewarded_steps` are those in which a reward met a synapse's eligibility, on average.
    """

    def __init__(self, rule: STDP, pattern: Sparse, start: Array, dt: float) -> None:
        self.rule, self.pattern, self.sources = rule, pattern, pattern.sources
        self.by_target = np.argsort(pattern.targets, kind="stable")
        self.fan_in = np.bincount(pattern.targets, minlength=pattern.n_targets)
        self.target_starts = np.concatenate([[0], np.cumsum(self.fan_in)])
        self.keep = {name: math.exp(-dt / tau) for name, tau in rule.time_constants.items()}
        self.state, self.scatter = {"weights": start.copy()}, np.zeros(len(start))
        self.updates, self.peaks = np.zeros(pattern.n_targets, np.int64), Peaks()
        self.rewarded_steps = 0.0
        self.clear()

    def clear(self) -> None:
        """Forgets all spikes, and keeps the weights."""
        self.before, self.after = np.zeros(self.pattern.shape[1]), np.zeros(self.pattern.shape[0])
        self.eligibility = np.zeros(len(self.sources) * bool(self.rule.tau_eligibility))
        self._tag_scatter, self._past_rewards = 0 * self.eligibility, np.zeros(len(self.after))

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
        blur = np.abs(change) * max(abs(up), abs(down)) / _USUAL_IMPULSE  # From rounded traces.
        if self.rule.tau_eligibility:
            self._reward(np.broadcast_to(factors[REWARD_PORT], pattern.n_targets))
            self.eligibility *= self.keep["tau_eligibility"]
            self.eligibility[due] += change
            self._tag_scatter[due] += blur
            self.updates += self.fan_in
        elif up or down:
            self._add(due, change, blur)
            self.updates += np.bincount(targets, minlength=pattern.n_targets)
        return total

    def _reward(self, reward: Array) -> None:
        keep, held = self.keep["tau_eligibility"], np.abs(self.eligibility)
        largest = float(np.abs(reward).max())
        self.peaks = self.peaks.join(Peaks(eligibility=float(held.max(initial=0)), reward=largest))
        pair = max(self.rule.a_plus, self.rule.a_minus)
        room = max(_USUAL_PAIRS * pair, 2 * self.peaks.eligibility)
        if largest:
            # A tag's error lasts as long as it does, and so meets each reward in that time.
            overlap, targets = reward * (reward + 2 * self._past_rewards), self.pattern.targets
            self._add(
                slice(None),
                self.eligibility * reward[targets],
                self._tag_scatter * overlap[targets],
            )
            held_levels = np.minimum(held * (_LEVELS / (room or 1)), 1)
            self.rewarded_steps += held_levels @ (reward != 0)[targets] / max(len(targets), 1)
        self._past_rewards = keep * (self._past_rewards + reward)
        self._tag_scatter *= keep**2
        self._tag_scatter += _rounding(held * (1 - keep), room / _LEVELS)

    def _add(self, synapses: Array | slice, change: Array, blur: Array) -> None:
        """`blur` is the variance that the change has before it is rounded."""
        rule, weights = self.rule, self.state["weights"]
        wanted, level = weights[synapses] + change, max(-rule.w_min, rule.w_max) / _LEVELS
        weights[synapses] = kept = np.clip(wanted, rule.w_min, rule.w_max)
        # What runs into a limit meets the weights that have scattered towards it.
        left = (
            np.maximum(np.sqrt(self.scatter[synapses].clip(0)) - np.abs(wanted - kept) / 2, 0) ** 2
        )
        self.scatter[synapses] = left + _rounding(np.abs(change), level) + blur


def _rounding(size: Array, level: float) -> Array:
    """The variance of changes of this size that are rounded to a level at random."""
    return np.asarray(level * np.minimum(size, level / 4))
