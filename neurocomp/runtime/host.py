"""The host's part of a run: drawing Poisson trains, and weighting and injecting currents."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, nearest
from neurocomp.base.errors import RangeError
from neurocomp.ir.circuit import Group
from neurocomp.ir.network import Population
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Weights
from neurocomp.runtime.inputs import Form

Port: TypeAlias = tuple[int, str]
CARRY_BITS = 16


class DelayLine:
    """Delays windows of (samples, steps, elements) by some steps."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.pending: Array | None = None

    def pass_through(self, window: Array) -> Array:
        if not self.steps:
            return window
        if self.pending is None:
            self.pending = np.zeros((len(window), self.steps, window.shape[2]), window.dtype)
        joined = np.concatenate([self.pending, window], axis=1)
        self.pending = joined[:, window.shape[1] :].copy()
        return joined[:, : window.shape[1]]


class Sources:
    """What each host population sends, window after window, for a range of samples.

    A draw depends on the seed, the node and the sample's number: not on windows or backends.
    """

    def __init__(self, form: Form, samples: range, seed: int) -> None:
        self.populations: Sequence[Population | Group] = [*form.populations]
        self.samples = samples
        self.generators = {
            at: [
                np.random.default_rng([seed, zlib.crc32(repr(p.name).encode()), at, s])
                for s in samples
            ]
            for at, p in enumerate(self.populations)
            if p.trains
        }
        self.clear()

    def clear(self) -> None:
        """Starts schedules of rates again, and drops what was still to be repeated."""
        self.steps_sent = 0
        self.repeating = {
            at: DelayLine(p.repeats[1]) for at, p in enumerate(self.populations) if p.repeats
        }

    def window(self, given: Mapping[int, Array], steps: int) -> dict[int, Array]:
        sent = dict(given)
        for at, population in enumerate(self.populations):
            shape = (steps, population.size)
            if trains := population.trains:
                chance = trains.in_steps(range(self.steps_sent, self.steps_sent + steps))
                draws = [g.binomial(trains.sources, chance, shape) for g in self.generators[at]]
                kind = np.uint8 if trains.peak < 256 else np.int32
                sent[at] = np.minimum(draws, trains.peak).astype(kind)
            elif population.repeats:
                sent[at] = self.repeating[at].pass_through(sent[population.repeats[0]])
            elif population.role != "neurons" and at not in sent:
                sent[at] = np.zeros((len(self.samples), *shape), np.uint8)
            if population.cap and sent[at].dtype != bool:
                sent[at] = np.minimum(sent[at], population.cap).astype(np.uint8)
        self.steps_sent += steps
        return sent


class Injector:
    """Turns currents into whole accumulator units.

    What rounding leaves over is carried to the next step, so that the mean is right however
    coarse the units are.
    """

    def __init__(self, projections: Iterable[Projection], accumulator_bits: int = 32) -> None:
        self.largest = 2 ** (accumulator_bits - 1) - 2
        self.lines = [
            (projection, weights, DelayLine(delay))
            for projection in projections
            for delay, weights in projection.by_delay()
        ]
        self.carried: dict[Port, Array] = {}

    def clear(self) -> None:
        """Drops what is on its way, and what rounding left over."""
        self.carried = {}
        for *_, line in self.lines:
            line.pending = None

    def _weighted(self, projection: Projection, weights: Weights, currents: Array) -> Array:
        weighted = weights.apply(currents.reshape(-1, currents.shape[2]).astype(np.float64))
        if (excess := np.abs(weighted).max() / self.largest) > 1:
            raise RangeError(
                f"edge {projection.name}: its current (inputs up to {np.abs(currents).max():g}) "
                f"is {excess:.3g} times what the accumulator holds at this scale; "
                "compile with calibration= set to inputs of this size"
            )
        return weighted

    def check(self, sent: Mapping[int, Array]) -> None:
        """Raises what `window` would, without changing any state."""
        for projection, weights, _ in self.lines:
            if projection.source in sent:
                self._weighted(projection, weights, sent[projection.source])

    def window(self, sent: Mapping[int, Array]) -> dict[Port, Array]:
        fine: dict[Port, Array] = {}
        for projection, weights, line in self.lines:
            currents = sent[projection.source]
            weighted = self._weighted(projection, weights, currents)
            units = nearest(weighted * 2**CARRY_BITS).astype(np.int64)
            delayed = line.pass_through(units.reshape(*currents.shape[:2], -1))
            port = (projection.target, projection.port)
            fine[port] = fine[port] + delayed if port in fine else delayed
        return {port: self._whole(port, values) for port, values in fine.items()}

    def _whole(self, port: Port, fine: Array) -> Array:
        mask = (1 << CARRY_BITS) - 1
        before = self.carried.get(port, 1 << (CARRY_BITS - 1))
        rest: Array = np.cumsum(fine & mask, axis=1) + before
        self.carried[port] = rest[:, -1:] & mask
        carries = np.diff(rest >> CARRY_BITS, axis=1, prepend=0)
        return np.ascontiguousarray((fine >> CARRY_BITS) + carries, np.int32)
