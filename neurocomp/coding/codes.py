"""Codes from values to spikes, and back."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, nearest, numbers, positive_number, whole_number
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_ARRAY_BYTES, MAX_SPIKE_COUNT


def widen_numbers(settings: Any) -> None:
    """Makes a frozen dataclass's NumPy numbers Python's. Those of narrow types would overflow."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        if getattr(value, "ndim", None) == 0:
            object.__setattr__(settings, field.name, value.item())


def _unit_range(values: ArrayLike, low: float, high: float) -> Array:
    given = numbers(values, "the values to encode").astype(np.float64)
    if not low < high:
        raise InputError(f"low ({low:g}) must lie below high ({high:g})")
    if given.size and (given.min() < low or given.max() > high):
        raise InputError(
            f"the values span {given.min():g} to {given.max():g}, outside the code's {low:g} to "
            f"{high:g}; set its low and high (for 8-bit images, high=255)"
        )
    return (given - low) / (high - low)


class Code(ABC):
    """A way to turn values into spikes and back. Subclasses work on batches."""

    @property
    @abstractmethod
    def resolution(self) -> float:
        """A bound on the error of encoding a value and decoding it again."""

    @abstractmethod
    def _encode(self, values: Array, seed: int) -> Array: ...

    @abstractmethod
    def _decode(self, spikes: Array) -> Array: ...

    def encode(self, values: ArrayLike, batched: bool = False, seed: int = 0) -> Array:
        """The spikes that stand for these values, with a time axis after any samples."""
        given = numbers(values, "the values to encode")
        spikes = self._encode(given if batched else given[None], whole_number(seed, "seed", 0))
        return spikes if batched else np.asarray(spikes[0])

    def decode(self, spikes: ArrayLike, batched: bool = False) -> Array:
        """The values that these spikes stand for."""
        given = numbers(spikes, "the spikes to decode")
        if given.ndim < 1 + batched:
            raise InputError(f"the spikes have shape {given.shape}, which lacks a time axis")
        values = self._decode(given if batched else given[None])
        return values if batched else np.asarray(values[0])


@dataclass(frozen=True)
class _Windowed(Code):
    """One value from `low` to `high` becomes `steps` steps of one neuron."""

    steps: int
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        widen_numbers(self)

    @abstractmethod
    def _fire(self, levels: Array, time: Array, seed: int) -> Array:
        """`levels` is (samples, 1, *shape) from 0 to 1, and `time` broadcasts against it."""

    @abstractmethod
    def _levels(self, spikes: Array) -> Array: ...

    def _encode(self, values: Array, seed: int) -> Array:
        steps = whole_number(self.steps, "steps", 2)
        if values.size * steps > MAX_ARRAY_BYTES:
            raise InputError(
                f"{values.size:,} values × {steps:,} steps are too many to hold; encode in batches"
            )
        time = np.arange(steps).reshape(-1, *[1] * (values.ndim - 1))
        return self._fire(_unit_range(values, self.low, self.high)[:, None], time, seed).astype(
            np.uint8
        )

    def _decode(self, spikes: Array) -> Array:
        if spikes.shape[1] != self.steps:
            raise InputError(
                f"the spikes have {spikes.shape[1]} steps, but the code has {self.steps}"
            )
        return self.low + self._levels(spikes) * (self.high - self.low)


@dataclass(frozen=True)
class Rate(_Windowed):
    """Evenly spaced spikes, up to `peak` in a step.

    >>> nc.coding.Rate(steps=8).encode([0.25, 1.0]).sum(axis=0).tolist()
    [2, 8]
    """

    peak: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if positive_number(self.peak, "peak") > 1:
            raise InputError(f"peak is {self.peak:g}; it is at most 1 spike a step")

    @property
    def resolution(self) -> float:
        return (self.high - self.low) / (2 * self.steps * self.peak)

    def _fire(self, levels: Array, time: Array, seed: int) -> Array:
        spikes = np.empty((len(levels), len(time), *levels.shape[2:]), np.uint8)
        for step in range(len(time)):
            before, after = (np.floor(levels[:, 0] * self.peak * t + 0.5) for t in (step, step + 1))
            spikes[:, step] = after - before
        return spikes

    def _levels(self, spikes: Array) -> Array:
        return np.asarray(spikes.mean(axis=1) / self.peak)


@dataclass(frozen=True)
class Poisson(Rate):
    """Random spikes at a rate that follows the value, drawn independently in each step.

    `resolution` is the largest standard error.
    """

    @property
    def resolution(self) -> float:
        return (self.high - self.low) / (2 * self.peak * math.sqrt(self.steps))

    def _fire(self, levels: Array, time: Array, seed: int) -> Array:
        rng, shape = np.random.default_rng(seed), (len(time), *levels.shape[2:])
        return np.array([rng.random(shape) < level * self.peak for level in levels])


@dataclass(frozen=True)
class Latency(_Windowed):
    """One spike, the earlier the larger the value; none for the lowest."""

    @property
    def resolution(self) -> float:
        return (self.high - self.low) / (2 * self.steps)

    def _fire(self, levels: Array, time: Array, seed: int) -> Array:
        return np.asarray(nearest((1 - levels) * self.steps) == time)

    def _levels(self, spikes: Array) -> Array:
        return np.where(spikes.any(axis=1), 1 - (spikes != 0).argmax(axis=1) / self.steps, 0)


@dataclass(frozen=True)
class Phase(_Windowed):
    """One spike in every cycle of `period` steps, the earlier in it the larger the value."""

    period: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        period = whole_number(self.period, "period", 2, whole_number(self.steps, "steps", 2))
        object.__setattr__(self, "period", period)

    @property
    def resolution(self) -> float:
        return (self.high - self.low) / (2 * (self.period - 1))

    def _fire(self, levels: Array, time: Array, seed: int) -> Array:
        return np.asarray(nearest((1 - levels) * (self.period - 1)) == time % self.period)

    def _levels(self, spikes: Array) -> Array:
        votes = np.array(
            [spikes[:, phase :: self.period].sum(axis=1) for phase in range(self.period)]
        )
        return np.where(votes.any(axis=0), 1 - votes.argmax(axis=0) / (self.period - 1), 0)


@dataclass(frozen=True)
class Delta(Code):
    """Spikes for each change of a signal by `threshold`.

    A signal `(steps, *shape)` becomes `(steps, *shape, 2)`: counts of steps up, and down.
    """

    threshold: float
    start: float = 0.0

    @property
    def resolution(self) -> float:
        return self.threshold

    def _encode(self, values: Array, seed: int) -> Array:
        if values.ndim < 2:
            raise InputError("a delta code needs a signal, with a time axis")
        threshold = positive_number(self.threshold, "threshold")
        levels = (values.astype(np.float64) - self.start) / threshold
        changes, sent = np.zeros(values.shape), np.zeros(values[:, 0].shape)
        for step in range(values.shape[1]):
            changes[:, step] = np.trunc(levels[:, step] - sent)
            sent += changes[:, step]
        if np.abs(changes).max(initial=0) > MAX_SPIKE_COUNT:
            raise InputError(
                f"a jump takes more than {MAX_SPIKE_COUNT:,} spikes; raise the threshold"
            )
        return np.maximum(np.stack([changes, -changes], axis=-1), 0).astype(np.int16)

    def _decode(self, spikes: Array) -> Array:
        net = spikes[..., 0].astype(np.int64) - spikes[..., 1]
        return np.asarray(self.start + self.threshold * np.cumsum(net, axis=1))


@dataclass(frozen=True)
class Population:
    """Tuning curves: a value becomes the activities, from 0 to 1, of `neurons` on a last axis.

    The curves are raised cosines, which the population vector inverts exactly. With `circular`,
    `low` and `high` are the same point. `then` turns the activities into spikes.
    """

    neurons: int
    low: float = 0.0
    high: float = 1.0
    circular: bool = False

    def __post_init__(self) -> None:
        widen_numbers(self)

    @property
    def _spacing(self) -> float:
        """Between preferred values, of which two lie beyond the ends of an open range."""
        return 1 / (whole_number(self.neurons, "neurons", 5) - 3 * (not self.circular))

    @property
    def _preferred(self) -> Array:
        return (np.arange(self.neurons) - (not self.circular)) * self._spacing

    def _distance(self, levels: Array) -> Array:
        """From each neuron's preferred value, in spacings."""
        distance = levels[..., None] - self._preferred
        return np.asarray(
            ((distance + 0.5) % 1 - 0.5 if self.circular else distance) / self._spacing
        )

    def activities(self, values: ArrayLike) -> Array:
        """Each neuron's response to the values, from 0 to 1, on a new last axis."""
        distance = self._distance(_unit_range(values, self.low, self.high))
        return np.asarray((np.abs(distance) < 2) * np.cos(np.pi * distance / 4) ** 2)

    def population_vector(self, activities: ArrayLike) -> Array:
        """The values that these activities stand for.

        Each neuron near the most active one votes for its own angle, a quarter turn apart.
        """
        given = numbers(activities, "activities")
        if given.shape[-1:] != (self.neurons,):
            raise InputError(
                f"activities have shape {given.shape}; the last axis must be {self.neurons}"
            )
        centre = self._preferred[given.argmax(axis=-1)]
        offset = -self._distance(centre)
        angle = np.angle(
            np.sum(given * (np.abs(offset) < 2.5) * np.exp(0.5j * np.pi * offset), axis=-1)
        )
        level = centre + angle * 2 / np.pi * self._spacing
        return np.asarray(
            self.low + (level % 1 if self.circular else level) * (self.high - self.low)
        )

    def then(self, code: Code) -> Code:
        """A code that turns values into activities, and those into spikes by `code`."""
        return _Combined(self, code)


@dataclass(frozen=True)
class _Combined(Code):
    tuning: Population
    code: Code

    @property
    def resolution(self) -> float:
        """Errors of e in five activities move a vector of length 1 by at most 3.7 e."""
        turn = math.asin(min(3.7 * self.code.resolution, 1)) * 2 / math.pi
        return turn * self.tuning._spacing * (self.tuning.high - self.tuning.low)

    def _encode(self, values: Array, seed: int) -> Array:
        return self.code.encode(self.tuning.activities(values), True, seed)

    def _decode(self, spikes: Array) -> Array:
        return self.tuning.population_vector(self.code.decode(spikes, True))
