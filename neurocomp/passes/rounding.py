"""Real weights to mantissas, exponents and sign modes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.arrays import Array
from neurocomp.ir.projection import Projection, WeightFormat, sign_mode_of
from neurocomp.ir.weights import Kernel, Sparse

_SAMPLE = 4096
_SPLIT_UP_TO = 2**15  # Synapses that still fit one core once each carries an index.
_AVERAGING_FAN_IN = 16
_TIES_UP_TO = 16


@dataclass(frozen=True)
class WeightRules:
    bits: int
    lowest_exponent: int
    highest_exponent: int
    formats: int | None
    least_scale_to_floor: float = 0.0


@dataclass(frozen=True, eq=False)
class Part:
    """Synapses that will share a format, with weights in units of drive."""

    edge: int
    projection: Projection
    rules: WeightRules

    @property
    def values(self) -> Array:
        return self.projection.weights.values

    @cached_property
    def format(self) -> WeightFormat:
        return WeightFormat(sign_mode_of(self.values), bits=self.rules.bits)

    @cached_property
    def row_peaks(self) -> Array:
        return self.projection.weights.row_max(np.abs(self.values))

    @cached_property
    def peak(self) -> float:
        return float(self.row_peaks.max())

    @cached_property
    def fan_in(self) -> float:
        return self.projection.weights.synapses / max(int(np.count_nonzero(self.row_peaks)), 1)

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """Distinct magnitudes, and how often each occurs, among a spread of the synapses."""
        return np.unique(_spread_of(np.abs(self.values[self.values != 0])), return_counts=True)

    def exponent(self, peak: Any) -> Any:
        """The lowest exponent that holds a weight of `peak` accumulator units.

        A negative one floors each step's sum. That pays only where many weights share the sum,
        and where the losses, all of one sign, do not add up in the neuron.
        """
        harmless = peak >= self.peak * self.rules.least_scale_to_floor
        lowest = self.rules.lowest_exponent * (harmless & (self.fan_in >= _AVERAGING_FAN_IN))
        needed = np.ceil(np.log2(np.maximum(peak, 1e-30) / self.format.largest) - 1e-9)
        return np.maximum(needed, lowest)


def _spread_of(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE | 1]


def split(drives: Sequence[tuple[int, Projection]], rules: WeightRules) -> list[Part]:
    """Separates signs where the ninth bit pays, and magnitudes that one exponent cannot span."""
    spare = np.inf if rules.formats is None else rules.formats - len(drives)
    parts = []
    for edge, projection in drives:
        pieces = [projection]
        if rules.bits == 8 and not isinstance(projection.weights, Kernel):
            finer = [band for side in _by_sign(projection) for band in _by_magnitude(side)]
            if len(finer) - 1 <= spare:
                pieces, spare = finer, spare - (len(finer) - 1)
        parts += [Part(edge, piece, rules) for piece in pieces if piece.weights.values.any()]
    return parts


def _by_sign(projection: Projection) -> list[Projection]:
    values = projection.weights.values
    if sign_mode_of(values) != "mixed":
        return [projection]
    smaller, larger = sorted((values.max(), -values.min()))
    if projection.weights.synapses > _SPLIT_UP_TO and larger < 4 * smaller:
        return [projection]
    return [projection.select(values > 0), projection.select(values < 0)]


def _by_magnitude(projection: Projection, bands: int = 3) -> Iterator[Projection]:
    sizes = np.abs(projection.weights.values)
    present, cut = _spread_of(sizes[sizes > 0]), sizes.max(initial=0)
    if present.size and np.quantile(present, 0.5, method="lower") <= cut / 64:
        cut /= 16
    # A tie of n weights is rounded up, which must not let n - 1 of them reach the threshold.
    if (shares := _tie_shares(projection.weights.values).max(initial=0)) > 1:
        cut = min(cut, 120 / (shares * (shares - 1)))
    if bands == 1 or not (large := sizes > cut).any():
        yield projection
    else:
        yield projection.select(large)
        yield from _by_magnitude(projection.select(~large), bands - 1)


def _tie_shares(drives: Array) -> Array:
    """n where a weight is exactly 1/n of the threshold, and 0 elsewhere."""
    shares = 1 / np.where(drives >= 1 / (_TIES_UP_TO + 0.5), drives, np.inf)
    return np.where(np.abs(shares - np.rint(shares)) < 1e-9, np.rint(shares), 0)


def exponents_for(parts: Sequence[Part], scale: Array) -> list[int]:
    """Raises the finest exponents until a core has a format for each part."""
    exponents = [int(part.exponent((part.row_peaks * scale).max())) for part in parts]
    limit = parts[0].rules.formats if parts else None
    modes = [part.format.sign_mode for part in parts]
    while limit and len(set(zip(modes, exponents, strict=True))) > max(limit, len(set(modes))):
        exponents = [max(exponent, min(exponents) + 1) for exponent in exponents]
    return exponents


def round_part(part: Part, scale: Array, exponent: int, ties: str | None) -> Projection:
    """The part in integers, zeros still in place."""
    weights, grain = part.projection.weights, part.format.grain
    exact = part.values * weights.spread(scale) / (grain * 2.0**exponent)
    steps = np.rint(exact)
    if ties:
        # n weights of 1/n reach the threshold exactly; they must do the same in integers.
        tied = _tie_shares(part.values) > 0
        towards = np.ceil(exact - 1e-9) if ties == "fire" else np.floor(exact + 1e-9)
        steps = np.where(tied, towards, steps)
        # Nor may rounding carry one weight across the threshold.
        level = weights.spread(scale) / (grain * 2.0**exponent)
        steps += (part.values > 1) & (steps <= level) & (steps < exact)
        steps -= (part.values < 1) & (steps >= level) & (steps > exact) & (steps > 1)
    mantissas = np.clip(steps * grain, -part.format.largest, part.format.largest).astype(np.int16)
    while exponent < 0 and not (mantissas % (2 * grain)).any():
        mantissas, exponent = mantissas // 2, exponent + 1
    stored = replace(part.format, exponent=exponent)
    return replace(part.projection, weights=weights.with_values(mantissas), format=stored)


def without_zeros(projection: Projection) -> Projection:
    if isinstance(projection.weights, Sparse):
        return projection.select(projection.weights.values != 0)
    return projection
