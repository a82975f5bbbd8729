"""Measures of spike trains. `spikes` is one sample, (steps, *shape); `dt` is in ms."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, numbers, positive_number
from neurocomp.base.errors import InputError


def _trains(spikes: Any) -> Array:
    given = numbers(spikes, "spikes")
    if not given.ndim or not given.size:
        raise InputError(f"spikes have shape {given.shape}; they must be (steps, *shape)")
    return given.reshape(len(given), -1)


def firing_rates(spikes: Any, dt: float) -> Array:
    """In Hz, per neuron."""
    return np.asarray(_trains(spikes).mean(axis=0) * 1000 / positive_number(dt, "dt")).reshape(
        np.shape(spikes)[1:]
    )


def population_rate(spikes: Any, dt: float, bin_ms: float | None = None) -> Array:
    """The mean rate in Hz, in whole bins of `bin_ms` (by default, per step)."""
    return np.asarray(_binned(spikes, dt, bin_ms).mean(axis=1) * 1000 / dt)


def _binned(spikes: Any, dt: float, bin_ms: float | None) -> Array:
    trains, dt = _trains(spikes), positive_number(dt, "dt")
    width = min(max(1, round(positive_number(bin_ms or dt, "bin_ms") / dt)), len(trains))
    return np.asarray(
        trains[: len(trains) // width * width].reshape(-1, width, trains.shape[1]).mean(axis=1)
    )


def intervals(spikes: Any, dt: float) -> list[Array]:
    """Per neuron in flat order, the times between its spikes in ms."""
    return [np.diff(np.flatnonzero(train)) * dt for train in _trains(spikes).T]


def interval_cv(spikes: Any) -> Array:
    """Standard deviation over mean of the intervals: 0 for a clock, 1 for a Poisson train.

    NaN for a neuron with fewer than three spikes.
    """
    each = [gaps.std() / gaps.mean() if len(gaps) > 1 else np.nan for gaps in intervals(spikes, 1)]
    return np.reshape(each, np.shape(spikes)[1:])


def synchrony(spikes: Any, dt: float, bin_ms: float | None = None) -> float:
    """Golomb's measure: 1 when all fire together, about 1 / sqrt(neurons) when independent."""
    binned = _binned(spikes, dt, bin_ms)
    own = binned.var(axis=0).mean()
    return float(np.sqrt(binned.mean(axis=1).var() / own)) if own else 0.0
