"""The drive that reaches a population: as calibration saw it, or under assumed activity."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.model import Dynamics, Model, RealDynamics
from neurocomp.ir.observed import Observed, inflow_key
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import row_total
from neurocomp.targets.loihi.lowering import Inflow, Lowering

_SIGMAS = 5
_USUAL_STEPS = 30


class Activity(NamedTuple):
    """The mean that each element sends in a step: input spikes, currents, and neurons' spikes.

    With `worst`, those that push one way all send it, and the others nothing.
    """

    counts: float
    currents: float
    firing: float
    worst: bool = False


@dataclass(frozen=True, eq=False)
class Supply:
    """An edge with weights in drive, and the model that it comes from."""

    edge: int
    projection: Projection
    source: Model

    @property
    def is_current(self) -> bool:
        return self.source.role == "current"

    @cached_property
    def _sums(self) -> tuple[Array, Array, Array]:
        weights = self.projection.weights
        return *self.projection.extreme_sums(), row_total(weights, weights.values**2)

    @cached_property
    def row_peaks(self) -> Array:
        weights = self.projection.weights
        return weights.row_max(np.abs(weights.values))

    def under(self, activity: Activity) -> Inflow:
        source, (low, high, squares) = self.source, self._sums
        mean = variance = peak = activity.counts
        if self.is_current or (isinstance(source, Dynamics) and source.spike_unit != 1):
            # These have either sign, and hold it for many steps.
            size = activity.currents if self.is_current else activity.firing * source.spike_peak  # type: ignore[attr-defined]
            usual = np.abs(low + high) + 2 * np.sqrt(squares)
            reach = size * (high - low if activity.worst else np.minimum(high - low, usual))
            return Inflow(-reach, reach, 0 * reach, reach)
        if isinstance(source, Dynamics):
            mean = variance = activity.firing * source.spike_peak * _pace(source)
            peak = source.spike_peak
        elif source.trains:
            mean = variance = float(source.trains.highest_mean.max())
            peak = source.trains.peak
        aligned = np.maximum(-low, high) * max(peak, 1)
        if activity.worst:
            return Inflow(low * peak, high * peak, 0 * low, aligned)
        # Weights that learn may all come to push one way.
        ends = (low, high) if self.projection.plasticity else (low + high, low + high)
        levels = mean * ends[0], mean * ends[1]
        usual = (
            np.maximum(-levels[0], levels[1])
            + _SIGMAS * np.sqrt(variance * squares)
            + 2 * self.row_peaks
        )
        return Inflow(*levels, variance * squares, np.minimum(usual, aligned * (1 + 2 * mean)))


def _pace(source: Model) -> float:
    """A neuron fires a few times per time constant, however short the step."""
    tau = source.time_constants.get("tau_mem") if isinstance(source, RealDynamics) else None
    return 1.0 if tau is None else min(_USUAL_STEPS * source.dt / float(tau.min()), 1)


def inflows_under(supplies: Iterable[Supply], activity: Activity) -> Mapping[str, Inflow]:
    """By port of the step."""
    found: dict[str, Inflow] = {}
    for supply in supplies:
        port = supply.projection.port
        found[port] = found.get(port, Inflow.none()).plus(supply.under(activity))
    return found


def inflow_seen(lowering: Lowering, ports: Iterable[str], seen: Observed) -> Array:
    """The largest drive of a step. A neuron that got little is given the others' mean."""
    largest = np.zeros(1)
    for port in ports:
        for current in (False, True):
            if extent := seen.extents.get(inflow_key(port, current)):
                gain = sum(np.abs(feed.gain) for feed in lowering.feeds(port, current))
                largest = largest + extent.magnitude * gain
    return np.asarray(np.maximum(largest, largest.mean()))
