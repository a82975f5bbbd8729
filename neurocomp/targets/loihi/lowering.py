"""What the quantiser asks of each way to compute a real-valued model in integers.

Everything here is in *drive*: a gain turns a weight into drive, and a *scale* counts accumulator
units per unit of drive. For a neuron that fires, a drive of 1 leads from reset to threshold.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.observed import Observed
from neurocomp.targets.target import Feed

TINY = 1e-30


class Inflow(NamedTuple):
    """The drive into a port in one step: the range of its mean, its variance, its magnitude."""

    low: Array
    high: Array
    variance: Array
    largest: Array

    @classmethod
    def none(cls) -> Inflow:
        return cls(*[np.zeros(1)] * 4)

    def plus(self, other: Inflow) -> Inflow:
        return Inflow(*(a + b for a, b in zip(self, other, strict=True)))


class Load(NamedTuple):
    """The magnitudes to leave room for, per neuron: of a step's input, and of each state."""

    inflow: Array
    states: Mapping[str, Array]


class Scaled(NamedTuple):
    """`factors` holds the integer that stands for 1 in each register and state."""

    neurons: Neurons
    factors: Mapping[str, Array] = {}


class Lowering(ABC):
    """`fires` says that a drive of 1 is a threshold, far beyond which more makes no difference."""

    per_neuron_scales: ClassVar[bool] = False
    fires: bool = False
    ties: Literal["fire", "stay"] | None = None  # What a drive of exactly 1 does after a reset.

    @abstractmethod
    def feeds(self, port: str, current: bool) -> list[Feed]:
        """Where spikes or currents into a port of the model go."""

    @abstractmethod
    def largest_scale(self, load: Load) -> Array:
        """The most at which the registers hold their values, and the states their load."""

    @abstractmethod
    def lower(self, scale: Array, used: frozenset[str], load: Load) -> Scaled:
        """`used` names the ports that get any input; `load` is a generous one."""

    def held_to_the_chip(self, scale: Array) -> Array:
        """A scale within an octave below this one, if a register allows only some."""
        return scale

    def load_under(self, inflows: Mapping[str, Inflow], depth: float) -> Load:
        """A neuron that fires gets at most `depth` thresholds of room below its reset."""
        return Load(largest_of(inflows), {})

    def load_seen(self, seen: Observed, inflow: Array, headroom: float, depth: float) -> Load:
        return Load(inflow * headroom, {})

    def signal(self, inflows: Mapping[str, Inflow], seen: Observed | None) -> float:
        """The drive against which errors count."""
        return 1.0

    def build_up(self) -> float:
        """What a drive of 1 in every step adds up to; infinite if not known."""
        return math.inf

    def unit_errors(self, currents: bool) -> dict[str, float]:
        """By cause, the drive that rounding loses at a scale of 1. It falls as the scale grows."""
        return {}

    def left_of_errors(self) -> float:
        """The share of `unit_errors` that is not made up for."""
        return 1.0

    def realised(self) -> dict[str, Array]:
        """The times that the integers really have, in ms."""
        return {}

    def time_errors(self) -> dict[str, float]:
        """By cause, the relative error of the decays, which no scale changes."""
        return {}


def largest_of(inflows: Mapping[str, Inflow]) -> Array:
    sizes = (inflow.largest for inflow in inflows.values())
    return np.asarray(np.max(np.broadcast_arrays(np.zeros(1), *sizes), axis=0))
