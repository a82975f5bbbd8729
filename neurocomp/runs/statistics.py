"""Measures of spike trains. `spikes` is one sample, (steps, *shape); `dt` is in ms."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, numbers, positive_number
from neurocomp.base.errors import InputError


def _trains(spikes: ArrayLike) -> Array:
    given = numbers(spikes, "spikes")
    if not given.ndim or not given.size:
        raise InputError(f"spikes have shape {given.shape}; they must be (steps, *shape)")
    return given.reshape(len(given), -1)


def firing_rates(spikes: ArrayLike, dt: float) -> Array:
    """Each neuron's mean firing rate in Hz.

    >>> nc.analysis.firing_rates([[1, 0], [1, 0], [0, 0], [0, 1]], dt=10).tolist()
    [50.0, 25.0]
    """
    return np.asarray(_trains(spikes).mean(axis=0) * 1000 / positive_number(dt, "dt")).reshape(
        np.shape(spikes)[1:]
    )


def population_rate(spikes: ArrayLike, dt: float, bin_ms: float | None = None) -> Array:
    """The mean rate in Hz, in whole bins of `bin_ms` (by default, per step)."""
    return np.asarray(_binned(spikes, dt, bin_ms).mean(axis=1) * 1000 / dt)


def _binned(spikes: ArrayLike, dt: float, bin_ms: float | None) -> Array:
    trains, dt = _trains(spikes), positive_number(dt, "dt")
    width = min(max(1, round(positive_number(bin_ms or dt, "bin_ms") / dt)), len(trains))
    return np.asarray(
        trains[: len(trains) // width * width].reshape(-1, width, trains.shape[1]).mean(axis=1)
    )


def intervals(spikes: ArrayLike, dt: float) -> list[Array]:
    """Per neuron in flat order, the times between its spikes in ms."""
    return [np.diff(np.flatnonzero(train)) * dt for train in _trains(spikes).T]


def interval_cv(spikes: ArrayLike) -> Array:
    """How irregularly each neuron fires: 0 for a clock, 1 for a Poisson train.

    It is the standard deviation of the intervals over their mean, and NaN for a neuron with fewer
    than three spikes.
    """
    each = [gaps.std() / gaps.mean() if len(gaps) > 1 else np.nan for gaps in intervals(spikes, 1)]
    return np.reshape(each, np.shape(spikes)[1:])


def synchrony(spikes: ArrayLike, dt: float, bin_ms: float | None = None) -> float:
    """How much the neurons fire together, by Golomb's measure.

    It is 1 when all do, and about 1 / sqrt(neurons) when they are independent.
    """
    binned = _binned(spikes, dt, bin_ms)
    own = binned.var(axis=0).mean()
    return float(np.sqrt(binned.mean(axis=1).var() / own)) if own else 0.0
