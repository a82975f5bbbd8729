"""What a plastic projection does from step to step, in NumPy: its traces, epochs and draws.

It imports only the interpreter, as exported Lava projects carry a copy of both.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .interpreter import RANDOM_BITS, evaluate, noise_key, random_bits, step_key

HIGHEST_TRACE, HIGHEST_TAG = 127, 255
# A learner's `strain` counts traces and tags that were too large for their bits, all the kicks of
# its traces, third factors that were too large, and the steps that had any third factor.
CLIPPED, KICKS, CLIPPED_FACTORS, REWARDED_STEPS = STRAINS = range(4)
OVERWRITE, ADD, ADD_AND_WRAP = 1, 2, 3  # What a payload does to x1: Lava's graded_spike_cfg.
# The columns of `SharedDraws.take`. The first two are from 0 to 1, the others from 0 to 127.
DECAY, KICK, EARLY_KICK, ROUNDING = 0, 2, 4, 6  # All but the last: the source's, then the target's.
DRAWS = 7
FIRST_TRACE_STREAM = 4  # With draws of their own, a trace has three: decay, kick, early kick.


class Trace(NamedTuple):
    """It keeps `keep` of itself in a step. A spike adds `whole`, and 1 more by chance.

    One that is `given` is a third factor: each step overwrites it.
    """

    number: int
    keep: float
    whole: int
    fraction: int
    kicked: bool
    given: bool


# These two also compile into the emulator, for single numbers.
def decayed(value: Any, keep: Any, draw: Any) -> Any:
    exact = value * keep
    return np.floor(exact) + (draw < exact - np.floor(exact))


def kicked(value: Any, whole: Any, fraction: Any, draw: Any) -> Any:
    return np.minimum(np.maximum(value + whole + (draw < fraction), 0), HIGHEST_TRACE)


class SharedDraws:
    """Lava's five random streams. One draw serves every neuron or synapse."""

    def __init__(self, seed: int, epoch: int) -> None:
        self.decays = [np.random.default_rng(seed + offset) for offset in (0, 2)]
        self.kicks = [np.random.default_rng(seed + offset) for offset in (1, 3)]
        self.rounding, self.epoch, self.step = np.random.default_rng(2), epoch, 0
        for stream in (*self.decays, self.rounding):  # Lava draws once before it starts.
            stream.random()
        for stream in self.kicks:
            stream.integers(0, 128)

    def restart_epoch(self) -> None:
        self.step -= self.step % self.epoch

    def take(self, steps: int) -> Any:
        """A row for each of the next steps. The traces' streams advance twice in a step."""
        draws = np.zeros((steps, DRAWS))
        for side in (0, 1):
            draws[:, DECAY + side] = self.decays[side].random((steps, 2))[:, 1]
            early, draws[:, KICK + side] = self.kicks[side].integers(0, 128, (steps, 2)).T
        draws[:, EARLY_KICK + 1] = early
        ends = draws[(-self.step - 1) % self.epoch :: self.epoch, ROUNDING]
        ends[:] = np.floor(128 * self.rounding.random(len(ends)))
        self.step += steps
        return draws


class Learner:
    """One sample's synapses, listed by `sources` and `targets`. `rule` is a description of it."""

    def __init__(
        self,
        rule: Mapping[str, Any],
        sources: Any,
        targets: Any,
        shape: tuple[int, int],
        start: Mapping[str, Any],
    ) -> None:
        self.rule, self.ends, self.sizes = rule, (sources, targets), (shape[1], shape[0])
        self.traces = {name: Trace(*own) for name, own in rule["traces"].items()}
        self.state = {name: np.zeros(len(sources), np.int64) for name in rule["variables"]}
        self.state |= {name: np.array(values, np.int64) for name, values in start.items()}
        self.draws, self.key = SharedDraws(rule["seed"], rule["epoch"]), noise_key(rule["seed"])
        self.updates, self.strain = np.zeros(shape[0], np.int64), np.zeros(len(STRAINS), np.int64)
        self.clear()

    def clear(self) -> None:
        """Forgets all spikes, and begins this epoch again. Weights and tags stay."""
        self.draws.restart_epoch()
        self.state |= {n: np.zeros(self.sizes[self._side(n)], np.int64) for n in self.traces}
        # For each source and each target, the step of this epoch in which it last fired, from 1.
        self.fired_at = [np.zeros(size, np.int64) for size in self.sizes]

    def _side(self, trace: str) -> int:
        return int(trace not in self.rule["source_traces"])

    def _own_draws(self, step: int, stream: int, elements: Any) -> Any:
        return random_bits(elements, *step_key(step, *self.key), stream)

    def advance(self, sent: Any, fired: Any, factors: Mapping[str, Any]) -> Any:
        """Takes one step's spikes, and gives each target's sum of the weights as they were."""
        step, (draws,) = self.draws.step, self.draws.take(1)
        (sources, targets), sent = self.ends, np.asarray(sent, np.int64)
        active = np.flatnonzero((sent != 0)[sources])
        total = np.zeros(self.sizes[1], np.int64)
        np.add.at(total, targets[active], self.state["weights"][active] * sent[sources[active]])
        spikes = [self._take_payloads(sent), np.asarray(fired) != 0]
        self.strain[REWARDED_STEPS] += any(np.any(own) for own in factors.values())
        for name, trace in self.traces.items():
            side = self._side(name)
            if trace.given:
                self.state[name][:] = factors[name]
                self.strain[CLIPPED_FACTORS] += np.sum(np.abs(factors[name]) > HIGHEST_TRACE)
            elif name != "x1" or not self.rule["graded"]:
                # An epoch's earlier spikes count from its start.
                again = np.flatnonzero(spikes[side] & (self.fired_at[side] > 0))
                draw = self._kick_draws(trace, step, again, draws[EARLY_KICK + side], early=True)
                values = self.state[name]
                values[again] = kicked(values[again], trace.whole, trace.fraction, draw)
        for fired_at, own in zip(self.fired_at, spikes, strict=True):
            fired_at[own] = step % self.rule["epoch"] + 1
        if (step + 1) % self.rule["epoch"] == 0:
            self._end_epoch(step, draws)
        return total

    def _take_payloads(self, sent: Any) -> Any:
        """Which sources count as having fired."""
        if not (mode := self.rule["graded"]):
            return sent != 0
        half, trace = np.rint(sent / 2).astype(np.int64) & 255, self.state["x1"]
        total = (trace + half) & 255
        if mode == OVERWRITE:
            trace[:] = np.where(sent != 0, half, trace)
        elif mode == ADD:
            trace[:] = np.minimum(total, HIGHEST_TRACE)
        else:
            trace[:] = total - HIGHEST_TRACE * (total > HIGHEST_TRACE)
        return (sent != 0) & ((mode != ADD_AND_WRAP) | (total > HIGHEST_TRACE))

    def _kick_draws(
        self, trace: Trace, step: int, elements: Any, shared: float, early: bool
    ) -> Any:
        if not self.rule["own_draws"]:
            return shared
        stream = FIRST_TRACE_STREAM + 3 * trace.number + 1 + early
        return self._own_draws(step, stream, elements) >> (RANDOM_BITS - 7)

    def _replayed(self, name: str, last: int, draws: Any) -> Any:
        """A trace after each step of the epoch, with its value before them in row 0."""
        trace, side, rows = self.traces[name], self._side(name), [self.state[name]]
        everyone, epoch, draw = np.arange(self.sizes[side]), self.rule["epoch"], draws[DECAY + side]
        for moment in range(1, epoch + 1):
            step = last - epoch + moment
            if self.rule["own_draws"]:
                stream = FIRST_TRACE_STREAM + 3 * trace.number
                draw = self._own_draws(step, stream, everyone) / 2**RANDOM_BITS
            row = decayed(rows[-1], trace.keep, draw).astype(np.int64)
            hit = np.flatnonzero((self.fired_at[side] == moment) & trace.kicked)
            kick = self._kick_draws(trace, step, hit, draws[KICK + side], early=False)
            self.strain[CLIPPED] += np.sum(row[hit] + trace.whole > HIGHEST_TRACE)
            self.strain[KICKS] += len(hit)
            row[hit] = kicked(row[hit], trace.whole, trace.fraction, kick)
            rows.append(row)
        if not trace.given:
            self.state[name] = rows[-1].copy()
        return np.array(rows)

    def _end_epoch(self, step: int, draws: Any) -> None:
        rule, number = self.rule, (step + 1) // self.rule["epoch"]
        histories = {name: self._replayed(name, step, draws) for name in self.traces}
        periodic = bool(rule["period"]) and number % rule["period"] == 0
        due = np.full(len(self.ends[0]), periodic)
        for side, name in enumerate(("by_source", "by_target")):
            if rule[name] and self.fired_at[side].any():
                due |= (self.fired_at[side] > 0)[self.ends[side]]
        # The first epoch also clips what was given beyond the limits.
        chosen = np.flatnonzero(due | (number == 1))
        if chosen.size:
            self.updates += np.bincount(self.ends[1][due], minlength=self.sizes[1])
            ends = [end[chosen] for end in self.ends]
            moments = {"x0": self.fired_at[0][ends[0]], "y0": self.fired_at[1][ends[1]], "u": -1}
            known = {"x0": moments["x0"] > 0, "y0": moments["y0"] > 0, "u": periodic}
            for name in rule["registers"]:
                if "@" in name:
                    trace, when = name.split("@")
                    known[name] = histories[trace][moments[when], ends[self._side(trace)]]
            operands = {
                "state": [self.state[name][chosen] for name in rule["variables"]],
                "register": [known[name] for name in rule["registers"]],
                "port": [draws[ROUNDING]],
                "random": [
                    self._own_draws(step, at, chosen) for at in range(3 * rule["own_draws"])
                ],
            }
            values = evaluate(rule["ops"], operands)
            for name, at in zip(rule["variables"], rule["updates"], strict=True):
                self.state[name][chosen] = values[at]
        if periodic and rule["variables"][1:2] == ["tag_1"]:
            self.strain[CLIPPED] += np.sum(np.abs(self.state["tag_1"]) >= HIGHEST_TAG)
        for fired_at in self.fired_at:
            fired_at[:] = 0
