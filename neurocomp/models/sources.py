"""Populations that live on the host."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from neurocomp.base.arrays import Array, frozen, nearest, numbers
from neurocomp.base.errors import GraphError
from neurocomp.base.limits import MAX_SPIKE_COUNT, MAX_STEPS
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.model import Model, Parameters
from neurocomp.ir.nodes import Role
from neurocomp.ir.parameters import LARGEST, Option, Parameter


class Input(Model):
    """Beyond `smallest` and `largest`, the network no longer does what it was made for."""

    name = "input"
    parameters: ClassVar[Parameters] = {
        "kind": Option(("spikes", "current")),
        "smallest": Parameter(-LARGEST),
        "largest": Parameter(LARGEST),
    }

    @property
    def role(self) -> Role:
        return "current" if self.p.kind == "current" else "spikes"

    @property
    def recordable(self) -> tuple[str, ...]:
        return () if self.role == "current" else ("spikes",)


@dataclass(frozen=True)
class _OverTime(Parameter):
    """A parameter that may have a leading axis of time, and then reads as (rows, 1 or neurons)."""

    def read(self, name: str, value: object, shape: tuple[int, ...]) -> Array:
        array = numbers(value, name)
        if not _has_rows(array.shape, shape):
            try:
                return super().read(name, array, shape)
            except GraphError as error:
                if not array.ndim or array.shape == shape:
                    raise
                raise GraphError(
                    f"{error}. Over time it is (steps, size) or (steps, 1), or has a row for each "
                    "of rate_times"
                ) from None
        rows = array.reshape(len(array), -1)
        super().read(name, rows, rows.shape)
        return frozen(rows.astype(np.float64))


def _has_rows(given: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    rows = given[1:] in (shape, (math.prod(shape),), (1,)) and given[0] > 1
    return rows and len(given) != len(shape)


@dataclass(frozen=True)
class _Times(Parameter):
    def read(self, name: str, value: object, shape: tuple[int, ...]) -> Array:
        times = np.atleast_1d(numbers(value, name)).astype(np.float64)
        if times.ndim != 1 or not times.size or times[0] < 0 or (np.diff(times) <= 0).any():
            raise GraphError(f"{name} must be a list of times in ms that rise, from 0 or later")
        return frozen(times)


class Poisson(Model):
    """`rate_hz` may have a row for each of `rate_times`, or else for each step. The last holds."""

    name = "poisson"
    parameters: ClassVar[Parameters] = {
        "rate_hz": _OverTime(low=0),
        "rate_times": _Times(0.0),
        "sources": Parameter(1, low=0, high=1e9, whole=True),
    }

    def __init__(self, given: Mapping[str, object], shape: tuple[int, ...], dt: float) -> None:
        times, rates = numbers(given.get("rate_times", 0), "rate_times").shape, given.get("rate_hz")
        if rates is not None and times > (1,):
            rows = numbers(rates, "rate_hz")
            if rows.shape[:1] != times[:1]:
                raise GraphError(
                    f"rate_hz has shape {rows.shape}; give a row for each of {times[0]} rate_times"
                )
            given, shape = {**given, "rate_hz": rows.reshape(len(rows), -1)}, (math.prod(shape),)
        super().__init__(given, shape, dt)

    @classmethod
    def can_be_fused(cls, given: Mapping[str, object]) -> bool:
        return "rate_times" not in given and np.isscalar(given.get("rate_hz"))

    @property
    def role(self) -> Role:
        return "poisson"

    @cached_property
    def trains(self) -> PoissonTrains:
        chance, times = np.minimum(self.p.rate_hz * self.dt / 1000, 1), self.p.rate_times
        if chance.ndim == 1 and not times[0]:
            return PoissonTrains(chance, self.p.sources)
        chance, first = np.atleast_2d(chance), nearest(times / self.dt).clip(max=MAX_STEPS)
        starts = first if len(times) == len(chance) else first + np.arange(len(chance))
        if starts[0]:  # Before its first time it is silent.
            chance, starts = np.concatenate([0 * chance[:1], chance]), np.append(0, starts)
        return PoissonTrains(chance, self.p.sources, starts.astype(np.int64))

    def problems(self) -> Iterator[str]:
        if not np.diff(nearest(self.p.rate_times / self.dt)).all():
            yield f"two of its rate_times fall into one step of {self.dt:g} ms; times are in ms"
        elif self.p.rate_hz.max() * self.dt > 1000 * (1 + 1e-9):
            yield (
                f"rate_hz is {self.p.rate_hz.max():g}, but one train fires at most once a step "
                f"({1000 / self.dt:g} Hz); share the rate among several with sources="
            )
        elif self.trains.peak > MAX_SPIKE_COUNT:
            yield (
                f"it can send {self.trains.peak:,} spikes a step; the limit is {MAX_SPIKE_COUNT:,}"
            )
