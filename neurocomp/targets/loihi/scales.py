"""Chooses a population's scale: how many accumulator units stand for a drive of 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.ir.weights import Kernel
from neurocomp.targets.loihi.rounding import Part
from neurocomp.targets.loihi.weights import grain, largest

_MANTISSAS = np.arange(128, 256)
_FEW_VALUES = 256
_FLOORED_WEIGHT = 8  # Flooring counts as the rounding of a weight of this many units.
_NEGLIGIBLE = 0.005  # An error of the neuron below this does not outbid exact weights.


def choose_scale(
    parts: Sequence[Part], ceilings: Array, levels: int, channels: int | None, unit_error: float
) -> Array:
    """One scale for all, or up to `levels` of them where that rounds the weights much better.

    With `channels`, neurons that share a kernel share a scale. `unit_error` is the neuron's own
    relative error at a scale of 1.
    """
    uniform, error = _best_uniform(parts, float(ceilings.min()), unit_error)
    best = np.array([uniform])
    if levels == 1 or (error < 1e-12 and unit_error / uniform < 2 * _NEGLIGIBLE):
        return best
    lowest_noise = 0.8 * _noise(parts, uniform, best)
    for base in (uniform, uniform / 2, uniform / 4):
        ideal = ceilings
        for part in parts:
            most = largest(part.format) * 2.0 ** part.exponent(part.peak * base)
            ideal = np.minimum(ideal, most / np.maximum(part.row_peaks, 1e-30))
        if channels and len(ideal) > 1:
            ideal = np.repeat(ideal.reshape(channels, -1).min(axis=1), len(ideal) // channels)
        scale = _to_levels(np.minimum(ideal, 64 * base), levels)
        if (noise := _noise(parts, base, scale)) < lowest_noise:
            best, lowest_noise = collapse(scale), noise
    return best


def shared_channels(weights: Sequence[object]) -> int | None:
    """Into how many equal runs of neurons the kernels among `weights` allow scales to differ."""
    counts = [len(kernel.values) for kernel in weights if isinstance(kernel, Kernel)]
    return int(np.gcd.reduce(counts)) if counts else None


def _best_uniform(parts: Sequence[Part], top: float, unit_error: float) -> tuple[float, float]:
    """Tries, in the octave below `top`, each scale that makes a telling value exact."""
    anchors = [1.0]
    if countable := [part.sample[0] for part in parts if len(part.sample[0]) <= _FEW_VALUES]:
        anchors += [min(s[0] for s in countable), max(s[-1] for s in countable)]
    scales = np.concatenate([_MANTISSAS / anchor for anchor in anchors])
    scales *= 2.0 ** np.floor(np.log2(top / scales))
    errors = np.zeros(len(scales))
    for part in parts:
        values, counts = part.sample
        step = grain(part.format) * 2.0 ** part.exponent(part.peak * scales) / scales
        if len(values) > _FEW_VALUES:
            squared = step**2 / 12
        else:
            exact = values / step[:, None]
            squared = step**2 * np.average((np.rint(exact) - exact) ** 2, 1, counts)
            whole = values * scales[:, None]
            floored = (np.abs(np.rint(whole) - whole) > 1e-6).any(axis=1) & (step * scales < 1)
            squared += floored / scales**2 / _FLOORED_WEIGHT**2
        errors += squared / np.average(values**2, weights=counts) * part.importance**2
    # Among equals: a whole threshold, then the finest one.
    totals = np.maximum(errors, 1e-13) + np.maximum(unit_error / scales - _NEGLIGIBLE, 0) ** 2
    best = np.lexsort((-scales, scales != np.rint(scales), totals))[0]
    return float(scales[best]), float(errors[best])


def _noise(parts: Sequence[Part], base: float, scale: Array) -> float:
    """The mean squared error of a step's drive, were a tenth of the inputs to fire."""
    units = 1.0
    for part in parts:
        exponent = part.exponent(part.peak * base)
        units += part.fan_in / 120 * (grain(part.format) * 2.0**exponent) ** 2 + 4 * (exponent < 0)
    return float(units * np.mean(scale**-2.0))


def _to_levels(ideal: Array, levels: int) -> Array:
    """Rounds down to a few thresholds, each of which a single weight can equal."""
    steps = np.quantile(ideal, (np.arange(levels) / levels) ** 1.3, method="lower")
    spacing = 2.0 ** (np.floor(np.log2(steps)) - 7)
    steps = np.floor(steps / spacing) * spacing
    return np.asarray(steps[np.searchsorted(steps, ideal, side="right") - 1])
