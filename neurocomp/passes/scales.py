"""Chooses a population's scale: how many accumulator units stand for a drive of 1."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.arrays import Array, collapse
from neurocomp.ir.weights import Kernel
from neurocomp.models.base import Extent, RealDynamics
from neurocomp.passes.rounding import Part

_MANTISSAS = np.arange(128, 256)
_FEW_VALUES = 256
_CALIBRATION_HEADROOM = 2
_ENOUGH_THRESHOLD, _FINE_THRESHOLD = 512, 2048
_TYPICAL_WEIGHT, _SMALLEST_WEIGHT = 8, 2  # In accumulator units.


class Calibrated(NamedTuple):
    drive: Mapping[str, Extent]
    state: Mapping[str, Extent]


def ceiling(
    model: RealDynamics,
    parts: Sequence[Part],
    worst: Mapping[str, Extent],
    bursts: Mapping[str, Extent],
    seen: Calibrated | None,
    accumulator_bits: int,
) -> Array:
    """The largest scale per neuron: one that cannot overflow, unless that is too coarse.

    Precision beyond need is given up for `bursts`: the drive if inputs bring many spikes a step.
    """

    def room(drive: Mapping[str, Extent], state: Mapping[str, Extent] | None) -> Array:
        largest = model.safe_scale(drive, state)
        for extent in drive.values():
            held = 0.95 * 2.0 ** (accumulator_bits - 1) / np.maximum(extent.magnitude, 1e-30)
            largest = np.minimum(largest, held)
        return largest

    least, most = model.scale_limits()
    if parts:
        total = sum(np.average(p.sample[0], weights=p.sample[1]) * p.fan_in for p in parts)
        typical = float(total) / sum(p.fan_in for p in parts)
        least = max(least, _TYPICAL_WEIGHT / typical)
    safe = room(worst, None)
    if seen is None:
        chosen = np.maximum(safe, least)
    else:
        wanted = max([_FINE_THRESHOLD, least, *(part.format.largest / part.peak for part in parts)])
        fitting = room(seen.drive, seen.state)
        observed = np.minimum(fitting / _CALIBRATION_HEADROOM, 4 * wanted)
        if parts:  # Headroom is given up before weights shrink to a unit or so.
            observed = np.maximum(observed, np.minimum(fitting, _SMALLEST_WEIGHT / typical))
        chosen = safe if safe.min() >= wanted else np.maximum(safe, observed)
        # A voltage cannot overflow, but it saturates if it goes deeper than was allowed for.
        deep_enough = model.safe_scale(seen.drive, seen.state) / _CALIBRATION_HEADROOM
        chosen = np.minimum(chosen, np.maximum(deep_enough, least))
    if bursts:
        enough = np.array([max(least, _ENOUGH_THRESHOLD)])
        for part in parts:
            enough = np.maximum(
                enough, part.format.largest / np.where(part.row_peaks, part.row_peaks, np.inf)
            )
        chosen = np.minimum(chosen, np.maximum(room(bursts, None), enough))
    for part in parts:
        largest_weight = part.format.largest * 2.0**part.rules.highest_exponent
        most = np.minimum(most, largest_weight / np.maximum(part.row_peaks, 1e-30))
    return np.asarray(np.minimum(np.minimum(chosen, most), 2.0**60))


def choose_scale(
    parts: Sequence[Part], ceilings: Array, levels: int, channels: int | None
) -> Array:
    """One scale for all, or up to `levels` of them where that rounds the weights much better.

    With `channels`, neurons that share a kernel share a scale.
    """
    uniform, error = _best_uniform(parts, float(ceilings.min()))
    best = np.array([uniform])
    if levels == 1 or error < 1e-12:
        return best
    lowest_noise = 0.8 * _noise(parts, uniform, best)
    for base in (uniform, uniform / 2, uniform / 4):
        ideal = ceilings
        for part in parts:
            largest = part.format.largest * 2.0 ** part.exponent(part.peak * base)
            ideal = np.minimum(ideal, largest / np.maximum(part.row_peaks, 1e-30))
        if channels:
            ideal = np.repeat(ideal.reshape(channels, -1).min(axis=1), len(ideal) // channels)
        scale = _to_levels(np.minimum(ideal, 64 * base), levels)
        if (noise := _noise(parts, base, scale)) < lowest_noise:
            best, lowest_noise = collapse(scale), noise
    return best


def shared_channels(weights: Sequence[object]) -> int | None:
    """Into how many equal runs of neurons the kernels among `weights` allow scales to differ."""
    counts = [len(kernel.values) for kernel in weights if isinstance(kernel, Kernel)]
    return int(np.gcd.reduce(counts)) if counts else None


def _best_uniform(parts: Sequence[Part], top: float) -> tuple[float, float]:
    """Tries, in the octave below `top`, each scale that makes a telling value exact."""
    anchors = [1.0]
    if countable := [part.sample[0] for part in parts if len(part.sample[0]) <= _FEW_VALUES]:
        anchors += [min(s[0] for s in countable), max(s[-1] for s in countable)]
    scales = np.concatenate([_MANTISSAS / anchor for anchor in anchors])
    scales *= 2.0 ** np.floor(np.log2(top / scales))
    errors = np.zeros(len(scales))
    for part in parts:
        values, counts = part.sample
        step = part.format.grain * 2.0 ** part.exponent(part.peak * scales) / scales
        if len(values) > _FEW_VALUES:
            squared = step**2 / 12
        else:
            exact = values / step[:, None]
            squared = step**2 * np.average((np.rint(exact) - exact) ** 2, 1, counts)
            whole = values * scales[:, None]
            floored = (np.abs(np.rint(whole) - whole) > 1e-6).any(axis=1) & (step * scales < 1)
            squared += floored / scales**2 / _TYPICAL_WEIGHT**2
        errors += squared / np.average(values**2, weights=counts)
    # Among equals: a whole threshold, then the finest one.
    best = np.lexsort((-scales, scales != np.rint(scales), np.maximum(errors, 1e-13)))[0]
    return float(scales[best]), float(errors[best])


def _noise(parts: Sequence[Part], base: float, scale: Array) -> float:
    """The mean squared error of a step's drive, were a tenth of the inputs to fire."""
    units = 1.0
    for part in parts:
        exponent = part.exponent(part.peak * base)
        units += part.fan_in / 120 * (part.format.grain * 2.0**exponent) ** 2 + 4 * (exponent < 0)
    return float(units * np.mean(scale**-2.0))


def _to_levels(ideal: Array, levels: int) -> Array:
    """Rounds down to a few thresholds, each of which a single weight can equal."""
    steps = np.quantile(ideal, (np.arange(levels) / levels) ** 1.3, method="lower")
    grain = 2.0 ** (np.floor(np.log2(steps)) - 7)
    steps = np.floor(steps / grain) * grain
    return np.asarray(steps[np.searchsorted(steps, ideal, side="right") - 1])
