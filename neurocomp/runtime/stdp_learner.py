"""The float reference of `STDP`, for one sample."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.jit import helper, inlined_helper, kernel
from neurocomp.ir.stdp import REWARD_PORT, STDP, Peaks
from neurocomp.ir.weights import Sparse

_LEVELS, _USUAL_IMPULSE, _USUAL_PAIRS = 255, 16, 8  # Of a chip's rule, for `scatter` alone.
_FADED = 1e-150  # Decays end here, as arithmetic on subnormal numbers is slow.
_RULE = "up down w_min w_max level rewarded keep_before keep_after keep_eligibility"
_FOUND = "source target eligibility reward rewarded_steps"
_RECORD = np.dtype([(name, np.float64) for name in f"{_RULE} {_FOUND}".split()])
_WEIGHT, _SCATTER, _ELIGIBILITY, _TAG_SCATTER = range(4)  # The rows of the synapses' state.
_AFTER, _PAST_REWARDS, _TOTAL, _UPDATES = range(4)  # And of the targets'.


class StdpLearner:
    """It is used as `Learner` is, or follows spikes that are known beforehand."""

    def __init__(self, rule: STDP, pattern: Sparse, start: Array, dt: float) -> None:
        fan_in = np.bincount(pattern.targets, minlength=pattern.n_targets)
        by_target = np.append(0, np.cumsum(fan_in)), np.argsort(pattern.targets, kind="stable")
        lists = pattern.starts, pattern.targets, pattern.sources, *by_target
        self._wiring = tuple(np.array(own, np.int64) for own in lists)
        self._record, level = np.zeros(1, _RECORD), max(-rule.w_min, rule.w_max) / _LEVELS
        taus = rule.tau_plus, rule.tau_minus, rule.tau_eligibility or math.inf
        self._record[_RULE.split()] = (
            *(*rule.changes, rule.w_min, rule.w_max, level, bool(rule.tau_eligibility)),
            *(math.exp(-dt / tau) for tau in taus),
        )
        self._synapses = np.zeros((4 if rule.tau_eligibility else 2, len(start)))
        self._before, self._targets = np.zeros(pattern.shape[1]), np.zeros((4, pattern.n_targets))
        self._synapses[_WEIGHT] = start

    @property
    def state(self) -> dict[str, Array]:
        return {"weights": self._synapses[_WEIGHT]}

    @property
    def scatter(self) -> float:
        """The variance that a weight would have by now, had it been rounded at random."""
        return max(float(self._synapses[_SCATTER].mean()), 0)

    @property
    def rewarded_steps(self) -> float:
        """Those in which a reward met a synapse's eligibility, on average."""
        return float(self._record["rewarded_steps"][0])

    @property
    def peaks(self) -> Peaks:
        return Peaks(*self._record[list(Peaks._fields)].item())

    @property
    def updates(self) -> Array:
        return np.array(self._targets[_UPDATES], np.int64)

    def clear(self) -> None:
        """Forgets all spikes, and keeps the weights."""
        self._before[:] = self._targets[[_AFTER, _PAST_REWARDS]] = self._synapses[_ELIGIBILITY:] = 0

    def advance(self, sent: Array, fired: Array, factors: Mapping[str, Array]) -> Array:
        """Takes one step's spikes, and gives each target's sum of the weights as they were."""
        self._targets[_TOTAL] = 0
        self.follow(sent[None], fired[None], factors.get(REWARD_PORT, fired)[None])
        return np.array(self._targets[_TOTAL])

    def follow(self, sent: Array, fired: Array, rewards: Array) -> None:
        """Each is (steps, elements). Only a rule with an eligibility reads the `rewards`."""
        given = tuple(np.array(own, np.float64, order="C") for own in (sent, fired, rewards))
        _follow(self._record, self._wiring, self._synapses, self._before, self._targets, *given)


@inlined_helper
def _rounding(size: float, level: float) -> float:
    """The variance of a change of this size that is rounded to a level at random."""
    return level * min(size, level / 4)


@inlined_helper
def _unless_faded(value: float) -> float:
    return value if abs(value) > _FADED else 0.0


@inlined_helper
def _add(rule: Any, synapses: Array, at: int, change: float, blur: float) -> None:
    """`blur` is the variance that the change has before it is rounded."""
    wanted, scatter = synapses[_WEIGHT, at] + change, max(synapses[_SCATTER, at], 0.0)
    synapses[_WEIGHT, at] = kept = min(max(wanted, rule.w_min), rule.w_max)
    if wanted != kept:  # What runs into a limit meets the weights that have scattered towards it.
        scatter = max(math.sqrt(scatter) - abs(wanted - kept) / 2, 0.0) ** 2
    synapses[_SCATTER, at] = scatter + _rounding(abs(change), rule.level) + blur


@inlined_helper
def _pair(rule: Any, synapses: Array, at: int, change: float) -> None:
    blur = abs(change) * max(abs(rule.up), abs(rule.down)) / _USUAL_IMPULSE  # From rounded traces.
    if rule.rewarded:
        synapses[_ELIGIBILITY, at] += change
        synapses[_TAG_SCATTER, at] += blur
        rule.eligibility = max(rule.eligibility, abs(synapses[_ELIGIBILITY, at]))
    else:
        _add(rule, synapses, at, change, blur)


@helper
def _decay(traces: Array, keep: float, spikes: Array) -> float:
    """It gives the highest."""
    highest = 0.0
    for at in range(len(traces)):
        traces[at] = _unless_faded(traces[at] * keep) + (spikes[at] != 0)
        highest = max(highest, traces[at])
    return highest


@helper
def _reward(rule: Any, ends: Array, synapses: Array, past: Array, rewards: Array) -> None:
    eligibility, tag_scatter = synapses[_ELIGIBILITY], synapses[_TAG_SCATTER]
    pair, keep, largest, met = max(abs(rule.up), abs(rule.down)), rule.keep_eligibility, 0.0, 0.0
    tag_level = max(_USUAL_PAIRS * pair, 2 * rule.eligibility, _FADED) / _LEVELS
    for reward in rewards:
        largest = max(largest, abs(reward))
    for at in range(len(ends) if largest else 0):
        reward = rewards[ends[at]]
        if reward != 0 and eligibility[at] != 0:
            # A tag's error lasts as long as it does, and so meets each reward in that time.
            overlap = reward * (reward + 2 * past[ends[at]])
            _add(rule, synapses, at, eligibility[at] * reward, tag_scatter[at] * overlap)
            met += min(abs(eligibility[at]), tag_level)
    rule.reward = max(rule.reward, largest)
    rule.rewarded_steps += met / tag_level / len(ends)
    for at in range(len(past)):
        past[at] = _unless_faded(keep * (past[at] + rewards[at]))
    for at in range(len(ends)):
        worn = _rounding(abs(eligibility[at]) * (1 - keep), tag_level)
        tag_scatter[at] = _unless_faded(tag_scatter[at] * keep * keep + worn)
        eligibility[at] = _unless_faded(eligibility[at] * keep)


@kernel
def _follow(
    record: Array,
    wiring: tuple[Array, ...],
    synapses: Array,
    before: Array,
    targets: Array,
    all_sent: Array,
    all_fired: Array,
    rewards: Array,
) -> None:
    rule, after, (starts, ends, sources, columns, by_target) = record[0], targets[_AFTER], wiring
    learns = rule.up != 0 or rule.down != 0
    for step in range(len(all_sent)):
        sent, fired = all_sent[step], all_fired[step]
        for source in range(len(sent)):
            for at in range(starts[source], starts[source + 1] if sent[source] else 0):
                targets[_TOTAL, ends[at]] += synapses[_WEIGHT, at] * sent[source]
        rule.source = max(rule.source, _decay(before, rule.keep_before, sent))
        rule.target = max(rule.target, _decay(after, rule.keep_after, fired))
        if rule.rewarded:
            _reward(rule, ends, synapses, targets[_PAST_REWARDS], rewards[step])
            for target in range(len(fired)):
                targets[_UPDATES, target] += columns[target + 1] - columns[target]
        for source in range(len(sent) * learns):
            for at in range(starts[source], starts[source + 1] if sent[source] else 0):
                gain = rule.up * before[source] if fired[ends[at]] else 0.0
                _pair(rule, synapses, at, gain + rule.down * after[ends[at]])
                targets[_UPDATES, ends[at]] += not rule.rewarded
        for target in range(len(fired) * learns):
            for place in range(columns[target], columns[target + 1] if fired[target] else 0):
                at = by_target[place]
                if not sent[sources[at]]:
                    _pair(rule, synapses, at, rule.up * before[sources[at]])
                    targets[_UPDATES, target] += not rule.rewarded
