"""The host's part of a run: drawing Poisson trains, and weighting and injecting currents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import GENEROUS_HALF, Array
from neurocomp.base.errors import RangeError
from neurocomp.base.jit import helper, kernel
from neurocomp.base.units import counted
from neurocomp.ir.circuit import Group
from neurocomp.ir.interpreter import noise_key
from neurocomp.ir.network import Population
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Weights
from neurocomp.runtime.changes import Change, Clear
from neurocomp.runtime.inputs import Form
from neurocomp.runtime.trains import drawn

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

    def release_into(self, window: Array) -> Array:
        """Adds what is due in this window. It gives the steps after that, to be added to."""
        later = np.zeros((len(window), self.steps, window.shape[2]), window.dtype)
        if self.pending is not None:
            due = min(self.steps, window.shape[1])
            window[:, :due] += self.pending[:, :due]
            later[:, : self.steps - due] = self.pending[:, due:]
        self.pending = later if self.steps else None
        return later


def sample_keys(seed: int, samples: range, population: int) -> Array:
    """For each sample, the two words from which a population draws its noise or its trains."""
    return np.array([noise_key(seed, sample, population) for sample in samples], np.int64)


def given_by_host(
    form: Form, given: Mapping[int, Array], shape: tuple[int, int]
) -> dict[int, Array]:
    """What each input sends in (samples, steps): what is `given`, up to its cap; or silence."""
    sent = {}
    for at, own in enumerate[Population | Group](form.populations):
        if own.role in ("spikes", "current") and not own.repeats:
            sent[at] = given[at] if at in given else np.zeros((*shape, own.size), np.uint8)
            sent[at] = _capped(sent[at], own.cap)
    return sent


def _capped(counts: Array, cap: int | None) -> Array:
    return np.minimum(counts, cap).astype(np.uint8) if cap and counts.dtype != bool else counts


class Sources:
    """What each host population sends, window after window, for a range of samples."""

    def __init__(self, form: Form, samples: range, seed: int) -> None:
        self.form, self.samples, self.steps_sent = form, samples, 0
        self.populations: Sequence[Population | Group] = [*form.populations]
        self.keys = {
            at: sample_keys(seed, samples, at) for at, p in enumerate(self.populations) if p.trains
        }
        self.repeating = {
            at: DelayLine(p.repeats[1]) for at, p in enumerate(self.populations) if p.repeats
        }

    def window(self, given: Mapping[int, Array], steps: int) -> dict[int, Array]:
        sent = given_by_host(self.form, given, (len(self.samples), steps))
        span = range(self.steps_sent, self.steps_sent + steps)
        for at, own in enumerate(self.populations):
            if own.trains:
                sent[at] = _capped(drawn(own.trains, own.size, self.keys[at], span), own.cap)
            elif own.repeats:
                sent[at] = self.repeating[at].pass_through(sent[own.repeats[0]])
        self.steps_sent += steps
        return dict(sorted(sent.items()))


class Held(NamedTuple):
    """An injector's state. Its arrays are replaced, and never changed."""

    pending: list[Array | None]
    carried: dict[Port, Array]


@helper
def in_fine_units(current: float) -> int:
    return int(np.floor(current * 2**CARRY_BITS + GENEROUS_HALF))


@kernel
def _add_rounded(weighted: Array, window: Array, later: Array) -> None:
    """Delayed by as many steps as `later` has."""
    samples, steps, size = window.shape
    for sample in range(samples):
        for step in range(steps):
            due, given = step + later.shape[1], weighted[sample, step]
            total = window[sample, due] if due < steps else later[sample, due - steps]
            for target in range(size):
                total[target] += in_fine_units(given[target])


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

    def change(self, change: Change) -> None:
        """A clear drops what is on its way, and what rounding left over."""
        if isinstance(change, Clear):
            self.take_on(Held([None] * len(self.lines), {}))

    def held(self) -> Held:
        return Held([line.pending for *_, line in self.lines], dict(self.carried))

    def take_on(self, held: Held) -> None:
        self.carried = dict(held.carried)
        for (*_, line), pending in zip(self.lines, held.pending, strict=True):
            line.pending = pending

    def _weighted(self, projection: Projection, weights: Weights, currents: Array) -> Array:
        weighted = weights.apply(currents.reshape(-1, currents.shape[2]).astype(np.float64))
        if (excess := max(weighted.max(), -weighted.min()) / self.largest) > 1:
            delay = projection.longest_delay
            arriving = f", with {counted(delay, 'step')} after them in which to arrive"
            raise RangeError(
                f"edge {projection.name}: its current (inputs up to {np.abs(currents).max():g}) "
                f"is {excess:.3g} times what the accumulator holds at this scale; "
                f"compile with calibration= set to inputs of this size{arriving if delay else ''}"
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
            currents, port = sent[projection.source], (projection.target, projection.port)
            shape = *currents.shape[:2], weights.shape[0]
            weighted = np.ascontiguousarray(self._weighted(projection, weights, currents))
            if port not in fine:
                fine[port] = np.zeros(shape, np.int64)
            _add_rounded(weighted.reshape(shape), fine[port], line.release_into(fine[port]))
        return {port: self._whole(port, values) for port, values in fine.items()}

    def _whole(self, port: Port, fine: Array) -> Array:
        mask = (1 << CARRY_BITS) - 1
        before = self.carried.get(port, 1 << (CARRY_BITS - 1))
        rest: Array = np.cumsum(fine & mask, axis=1) + before
        self.carried[port] = rest[:, -1:] & mask
        carries = np.diff(rest >> CARRY_BITS, axis=1, prepend=0)
        return np.ascontiguousarray((fine >> CARRY_BITS) + carries, np.int32)
