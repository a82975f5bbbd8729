"""The float reference of `STDP`: its synapses' state, and their step in machine code."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, call, float64s, int32s, record, record_at
from neurocomp.base.jit import callback, helper, inlined_helper, kernel
from neurocomp.ir.stdp import STDP, Peaks
from neurocomp.ir.weights import Sparse

_LEVELS, _USUAL_IMPULSE, _USUAL_PAIRS = 255, 16, 8  # Of a chip's rule, for `scatter` alone.
_FADED = 1e-150  # Decays end here, as arithmetic on subnormal numbers is slow.
_RULE = "up down w_min w_max level keep_before keep_after keep_eligibility"
_FOUND = np.dtype([(name, np.float64) for name in (*Peaks._fields, "rewarded_steps")])
# What a rule has no need of has the address 0.
_PLACES = record(
    "sources targets starts ends columns column_synapses column_sources",
    "weights scatter eligibility tag_scatter before after past_rewards updates found",
)
LEARNER = np.dtype([*_PLACES.descr, *((name, np.float64) for name in _RULE.split())])
_learner_at, _found_at = record_at(LEARNER), record_at(_FOUND)
_FORGOTTEN = "eligibility", "tag_scatter", "before", "after", "past_rewards"


class StdpLearner:
    """One projection in some samples. Each array of its `state` has a row for each of them.

    If it `scatters`, it also works out how far a chip's random rounding would take the weights.
    """

    def __init__(
        self, rule: STDP, pattern: Sparse, dt: float, samples: int, scatters: bool
    ) -> None:
        (targets, sources), synapses = pattern.shape, len(pattern.targets)
        by_target = np.argsort(pattern.targets, kind="stable")
        lists = {
            "starts": pattern.starts,
            "ends": pattern.targets,
            "columns": np.append(0, np.bincount(pattern.targets, minlength=targets).cumsum()),
            "column_synapses": by_target,
            "column_sources": pattern.sources[by_target],
        }
        self._wiring = {name: np.array(own, np.int32) for name, own in lists.items()}
        taus = rule.tau_plus, rule.tau_minus, rule.tau_eligibility or math.inf
        level, self._row = max(-rule.w_min, rule.w_max) / _LEVELS, np.zeros(1, LEARNER)
        self._row[["sources", "targets", *_RULE.split()]] = (
            *(sources, targets, *rule.changes, rule.w_min, rule.w_max, level),
            *(math.exp(-dt / tau) for tau in taus),
        )
        sizes = {"weights": synapses, "before": sources, "after": targets, "updates": targets}
        sizes |= {"scatter": synapses} if scatters else {}
        sizes |= {"eligibility": synapses} if rule.tau_eligibility else {}
        if scatters and rule.tau_eligibility:
            sizes |= {"tag_scatter": synapses, "past_rewards": targets}
        self.state: dict[str, Array] = {name: np.zeros((samples, n)) for name, n in sizes.items()}
        self.state["found"] = np.zeros((samples, 1), _FOUND)

    def table(self) -> Array:
        """A record for `learn` of each sample. It points into this learner, and into no copy."""
        table = self._row.repeat(len(self.state["weights"]))
        for name, shared in self._wiring.items():
            table[name] = address(shared)
        for name, own in self.state.items():
            table[name] = address(own) + own.strides[0] * np.arange(len(own), dtype=np.int64)
        return table

    def begin(self, weights: Array) -> None:
        for name, own in self.state.items():
            own[:] = weights if name == "weights" else 0

    def clear(self) -> None:
        """Forgets all spikes, and keeps the weights."""
        for name in self.state.keys() & _FORGOTTEN:
            self.state[name][:] = 0

    @property
    def scatter(self) -> float:
        """The variance that a weight would have by now, had it been rounded at random."""
        return max(float(self.state["scatter"].mean()), 0)

    @property
    def rewarded_steps(self) -> float:
        """Those in which a reward met a synapse's eligibility, on average."""
        return float(self.state["found"]["rewarded_steps"].mean())

    @property
    def peaks(self) -> Peaks:
        return Peaks(*(float(self.state["found"][name].max()) for name in Peaks._fields))

    def follow(self, sent: Array, fired: Array, rewards: Array) -> None:
        """Takes its one sample through spikes that are known beforehand, as (steps, elements)."""
        given = [np.array(own, np.float64, order="C") for own in (sent, fired, rewards)]
        table = self.table()
        _follow(learn(), address(table), *given)


@inlined_helper
def _rounding(size: float, level: float) -> float:
    """The variance of a change of this size that is rounded to a level at random."""
    return level * min(size, level / 4)


@inlined_helper
def _unless_faded(value: float) -> float:
    return value if abs(value) > _FADED else 0.0


@inlined_helper
def _add(own: Any, at: int, change: float, blur: float) -> None:
    """`blur` is the variance that the change has before it is rounded."""
    wanted = float64s(own.weights)[at] + change
    float64s(own.weights)[at] = kept = min(max(wanted, own.w_min), own.w_max)
    if own.scatter:
        scatter = max(float64s(own.scatter)[at], 0.0)
        if wanted != kept:  # What runs into a limit meets the weights that scattered towards it.
            scatter = max(math.sqrt(scatter) - abs(wanted - kept) / 2, 0.0) ** 2
        float64s(own.scatter)[at] = scatter + _rounding(abs(change), own.level) + blur


@inlined_helper
def _pair(own: Any, at: int, change: float, blurring: float) -> None:
    if not own.eligibility:
        _add(own, at, change, abs(change) * blurring)
        return
    eligibility, found = float64s(own.eligibility), _found_at(own.found, 0)
    eligibility[at] += change
    if abs(eligibility[at]) > found.eligibility:
        found.eligibility = abs(eligibility[at])
    if own.tag_scatter:
        float64s(own.tag_scatter)[at] += abs(change) * blurring


@helper
def _decay(values: Any, count: int, keep: float) -> None:
    for at in range(count):
        values[at] = _unless_faded(values[at] * keep)


@helper
def _kick(traces: Any, count: int, spikes: Any, highest: float) -> float:
    for at in range(count):
        if spikes[at]:
            traces[at] += 1
            highest = max(highest, traces[at])
    return highest


@helper
def _deliver(own: Any, sent: Any, totals: Any) -> None:
    starts, ends, weights = int32s(own.starts), int32s(own.ends), float64s(own.weights)
    for source in range(own.sources):
        value = sent[source]
        if value:
            for at in range(starts[source], starts[source + 1]):
                totals[ends[at]] += weights[at] * value


@helper
def _reward(own: Any, rewards: Any) -> None:
    ends, eligibility, found = int32s(own.ends), float64s(own.eligibility), _found_at(own.found, 0)
    synapses, columns, largest = int32s(own.starts)[own.sources], int32s(own.columns), 0.0
    for target in range(own.targets):
        largest = max(largest, abs(rewards[target]))
        float64s(own.updates)[target] += columns[target + 1] - columns[target]
    found.reward = max(found.reward, largest)
    pair, met = max(abs(own.up), abs(own.down)), 0.0
    tag_level = max(_USUAL_PAIRS * pair, 2 * found.eligibility, _FADED) / _LEVELS
    for at in range(synapses if largest else 0):
        reward, blur = rewards[ends[at]], 0.0
        if reward != 0 and eligibility[at] != 0:
            if own.tag_scatter:  # A tag's error lasts as it does, and meets each reward till then.
                overlap = reward * (reward + 2 * float64s(own.past_rewards)[ends[at]])
                blur = float64s(own.tag_scatter)[at] * overlap
            _add(own, at, eligibility[at] * reward, blur)
            met += min(abs(eligibility[at]), tag_level)
    found.rewarded_steps += met / tag_level / synapses
    if own.tag_scatter:
        _wear_tags(own, rewards, synapses, tag_level)
    _decay(eligibility, synapses, own.keep_eligibility)


@helper
def _wear_tags(own: Any, rewards: Any, synapses: int, tag_level: float) -> None:
    past, eligibility = float64s(own.past_rewards), float64s(own.eligibility)
    tag_scatter, keep = float64s(own.tag_scatter), own.keep_eligibility
    for target in range(own.targets):
        past[target] = _unless_faded(keep * (past[target] + rewards[target]))
    for at in range(synapses):
        worn = _rounding(abs(eligibility[at]) * (1 - keep), tag_level)
        tag_scatter[at] = _unless_faded(tag_scatter[at] * keep * keep + worn)


@helper
def _pair_spikes(own: Any, sent: Any, fired: Any) -> None:
    starts, ends, columns = int32s(own.starts), int32s(own.ends), int32s(own.columns)
    synapses, sources = int32s(own.column_synapses), int32s(own.column_sources)
    before, after, updates = float64s(own.before), float64s(own.after), float64s(own.updates)
    up, down, counted = own.up, own.down, not own.eligibility
    blurring = max(abs(up), abs(down)) / _USUAL_IMPULSE  # From rounded traces.
    for source in range(own.sources):
        if sent[source]:
            for at in range(starts[source], starts[source + 1]):
                gain = up * before[source] if fired[ends[at]] else 0.0
                _pair(own, at, gain + down * after[ends[at]], blurring)
                updates[ends[at]] += counted
    for target in range(own.targets):
        if fired[target]:
            paired = 0
            for place in range(columns[target], columns[target + 1]):
                if not sent[sources[place]]:
                    _pair(own, synapses[place], up * before[sources[place]], blurring)
                    paired += counted
            updates[target] += paired


@callback
def learn(learner: int, sent: int, fired: int, rewards: int, totals: int) -> int:
    """One step, from rows of float64. Any `totals` gain the weights of the spikes as they were."""
    own = _learner_at(learner, 0)
    found, before, after = _found_at(own.found, 0), float64s(own.before), float64s(own.after)
    if totals:
        _deliver(own, float64s(sent), float64s(totals))
    _decay(before, own.sources, own.keep_before)
    _decay(after, own.targets, own.keep_after)
    found.source = _kick(before, own.sources, float64s(sent), found.source)
    found.target = _kick(after, own.targets, float64s(fired), found.target)
    if own.eligibility:
        _reward(own, float64s(rewards))
    if own.up or own.down:
        _pair_spikes(own, float64s(sent), float64s(fired))
    return 0


@kernel
def _follow(code: int, learner: int, sent: Array, fired: Array, rewards: Array) -> None:
    for step in range(len(sent)):
        rows = sent[step].ctypes.data, fired[step].ctypes.data, rewards[step].ctypes.data
        call(code, (learner, *rows, 0))
