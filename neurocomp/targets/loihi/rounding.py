"""Real weights to mantissas, exponents and sign modes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, occurrences
from neurocomp.ir.projection import Projection, WeightFormat, sign_mode_of
from neurocomp.ir.weights import Kernel, Sparse, Weights
from neurocomp.targets.loihi.weights import MANTISSA_BITS, grain, largest

_SAMPLE = 4096
_SPLIT_UP_TO = 2**15  # Synapses that still fit one core once each carries an index.
_AVERAGING_FAN_IN = 16
_LEAST_TIE = 1 / 16.5  # Of the threshold, so ties of up to 16 weights are kept.
_ROUNDING = 0.3  # The rms error of rounding to whole steps.
_ROW_BIAS = 0.002  # Of a row's summed magnitudes. Its errors may add up to this much.
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class WeightRules:
    """`effect` is what a drive of 1 in every step does, relative to the population's signal."""

    bits: int
    lowest_exponent: int
    highest_exponent: int
    formats: int | None
    fine: bool = False
    effect: float = math.inf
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
        return WeightFormat(sign_mode_of(self.values), 0, self.rules.bits)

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
        return np.unique(_spread_of(self.values), return_counts=True)

    @cached_property
    def typical(self) -> float:
        sizes, counts = self.sample
        return float(sizes[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])

    @cached_property
    def importance(self) -> float:
        """The most that losing these synapses could change, as a share of the signal."""
        sizes, counts = self.sample
        return min(float(np.average(sizes, weights=counts)) * self.fan_in * self.rules.effect, 1)

    def error_at(self, scale: float) -> float:
        """The estimated error that comes from the scale, beyond that of the mantissa's bits."""
        if self.need(0.0) <= scale:
            return 0.0
        return min(_ROUNDING * grain(self.format) / (self.typical * scale), 1) * self.importance

    def need(self, error: float) -> float:
        """The scale that keeps the error to this, or from which no scale does better."""
        if self.importance <= error:
            return 0.0
        full = largest(self.format) / self.peak
        if self.fan_in >= _AVERAGING_FAN_IN and self.rules.lowest_exponent < 0:
            full = min(
                full, max(self.rules.least_scale_to_floor, full * 2.0**self.rules.lowest_exponent)
            )
        if self.rules.bits < MANTISSA_BITS or not error:
            return full
        return min(_ROUNDING * grain(self.format) * self.importance / self.typical / error, full)

    def exponent(self, peak: Any) -> Any:
        """The lowest exponent that holds a weight of `peak` accumulator units.

        A negative one floors each step's sum. That pays only where many weights share the sum,
        and where the losses, all of one sign, do not add up in the neuron.
        """
        harmless = peak >= self.peak * self.rules.least_scale_to_floor
        lowest = self.rules.lowest_exponent * (harmless & (self.fan_in >= _AVERAGING_FAN_IN))
        needed = np.ceil(np.log2(np.maximum(peak, 1e-30) / largest(self.format)) - 1e-9)
        return np.maximum(needed, lowest)


def _spread_of(values: Array) -> Array:
    """The magnitudes of some of those that are not zero."""
    present = np.flatnonzero(values != 0)
    return np.abs(values.flat[present[:: len(present) // _SAMPLE | 1]])


def split(drives: Sequence[tuple[int, Projection]], rules: WeightRules) -> list[Part]:
    """Separates signs where a sign bit would cost too much, and magnitudes too far apart."""
    spare = np.inf if rules.formats is None else rules.formats - len(drives)
    parts = []
    for edge, projection in drives:
        pieces = [projection]
        if rules.bits == MANTISSA_BITS and not isinstance(projection.weights, Kernel):
            finer = [
                band
                for side in _by_sign(projection, rules.fine)
                for band in _by_magnitude(side, rules.fine)
            ]
            if len(finer) - 1 <= spare:
                pieces, spare = finer, spare - (len(finer) - 1)
        parts += [Part(edge, piece, rules) for piece in pieces if piece.weights.values.any()]
    return parts


def _by_sign(projection: Projection, fine: bool) -> list[Projection]:
    values = projection.weights.values
    if sign_mode_of(values) != "mixed":
        return [projection]
    smaller, larger = sorted((values.max(), -values.min()))
    if projection.weights.synapses > _SPLIT_UP_TO and larger < 4 * smaller and not fine:
        return [projection]
    return [projection.select(values > 0), projection.select(values < 0)]


def _by_magnitude(projection: Projection, fine: bool, bands: int = 3) -> Iterator[Projection]:
    sizes = np.abs(projection.weights.values)
    present, cut = _spread_of(sizes), sizes.max(initial=0)
    small, median = np.quantile(present, [0.1, 0.5], method="lower") if present.size else (0, 0)
    if median <= cut / 64 or small <= cut / 256:
        cut /= 16
    elif fine and median <= cut / 4:
        cut /= 4
    # A tie of n weights is rounded up, which must not let n - 1 of them reach the threshold.
    if (shares := int(_tie_shares(projection.weights.values).max(initial=0))) > 1:
        cut = min(cut, 120 / (shares * (shares - 1)))
    if bands == 1 or not (large := sizes > cut).any():
        yield projection
    else:
        yield projection.select(large)
        yield from _by_magnitude(projection.select(~large), fine, bands - 1)


def _tie_shares(drives: Array) -> Array:
    """n where a weight is exactly 1/n of the threshold, and 0 elsewhere."""
    large, found = drives >= _LEAST_TIE, np.zeros(drives.shape, np.int8)
    shares = 1 / drives[large]
    found[large] = np.where(np.abs(shares - np.rint(shares)) < 1e-9, np.rint(shares), 0)
    return found


class Rounded(NamedTuple):
    """A part in integers, with its errors in drive: summed squares, and the largest."""

    part: Part
    projections: list[Projection]
    squares: float
    signal: float
    worst: float
    zeroed: int

    @property
    def effect(self) -> float:
        """The estimated relative error of the neuron. Those of many synapses partly cancel."""
        error = math.sqrt(self.squares / max(self.signal, 1e-300))
        return error * self.part.importance / math.sqrt(min(self.part.fan_in, _AVERAGING_FAN_IN))


def round_parts(
    parts: Sequence[Part], scale: Array, ties: str | None, doubled: bool
) -> list[Rounded]:
    """With `doubled`, what rounding leaves of each weight gets a synapse of its own."""
    exponents, rounded = _exponents(parts, scale), []
    formats = {(part.format.sign_mode, e) for part, e in zip(parts, exponents, strict=True)}
    for part, exponent in zip(parts, exponents, strict=True):
        weights, stored = part.projection.weights, replace(part.format, exponent=exponent)
        wanted = part.values * weights.spread(scale)
        steps = _steps(part, wanted / (grain(stored) * 2.0**exponent), scale, exponent, ties)
        projections = [_stored(part, steps, stored)]
        left = wanted - steps * grain(stored) * 2.0**exponent
        second = WeightFormat("mixed", max(exponent - 7, 0), stored.bits)
        spare = len(formats | {("mixed", second.exponent)}) <= (part.rules.formats or math.inf)
        if doubled and spare and exponent > 1:
            formats.add(("mixed", second.exponent))
            step = grain(second) * 2.0**second.exponent
            more = np.clip(np.rint(left / step), -127, 127) * (_tie_shares(part.values) == 0)
            projections += [_stored(part, more, second)] if more.any() else []
            left, steps = left - more * step, np.abs(steps) + np.abs(more)
        left /= weights.spread(scale)
        zeroed = weights.synapses - weights.with_values(steps).synapses
        sums = _sum_of_squares(left), _sum_of_squares(part.values)
        rounded.append(Rounded(part, projections, *sums, float(np.abs(left).max()), zeroed))
    return rounded


def _exponents(parts: Sequence[Part], scale: Array) -> list[int]:
    """Raises the finest exponents until a core has a format for each part."""
    exponents = [int(part.exponent((part.row_peaks * scale).max())) for part in parts]
    limit = parts[0].rules.formats if parts else None
    modes = [part.format.sign_mode for part in parts]
    while limit and len(set(zip(modes, exponents, strict=True))) > max(limit, len(set(modes))):
        exponents = [max(exponent, min(exponents) + 1) for exponent in exponents]
    return exponents


def _steps(part: Part, exact: Array, scale: Array, exponent: int, ties: str | None) -> Array:
    """Each weight as a whole number of its format's steps."""
    weights, spacing = part.projection.weights, grain(part.format)
    steps = np.rint(exact)
    if (
        part.rules.bits == MANTISSA_BITS
    ):  # Fewer bits are asked for to see, or train for, plain rounding.
        _carry_along_rows(weights, exact, steps)
    if ties and part.peak >= _LEAST_TIE:
        # n weights of 1/n reach the threshold exactly; they must do the same in integers.
        tied = _tie_shares(part.values) > 0
        towards = np.ceil(exact - 1e-9) if ties == "fire" else np.floor(exact + 1e-9)
        steps = np.where(tied, towards, steps)
        # Nor may rounding carry one weight across the threshold.
        level = weights.spread(scale) / (spacing * 2.0**exponent)
        steps += (part.values > 1) & (steps <= level) & (steps < exact)
        steps -= (part.values < 1) & (steps >= level) & (steps > exact) & (steps > 1)
    most = largest(part.format) // spacing
    return np.asarray(np.clip(steps, -most, most))


def _row_sums(weights: Weights, values: Array) -> Array:
    if isinstance(weights, Sparse):
        return np.bincount(weights.targets, values)
    return np.asarray(values.reshape(len(weights.values), -1).sum(axis=1))


def _carry_along_rows(weights: Weights, exact: Array, steps: Array) -> None:
    """Where a neuron's errors add up, rounds the other way those weights that it costs least."""
    errors, flat = (steps - exact).ravel(), steps.reshape(-1)
    excess, magnitudes = _row_sums(weights, errors), _row_sums(weights, np.abs(exact))
    # Rounded twice, so that the order of the sum does not decide a tie.
    excess = np.rint(excess.round(6)) * (np.abs(excess) > _ROW_BIAS * magnitudes)
    if not excess.any():
        return
    if isinstance(weights, Sparse):
        rows = weights.targets
    else:
        rows = np.repeat(np.arange(len(exact), dtype=np.int32), exact.size // len(exact))
    movable = np.flatnonzero(errors * excess[rows] > 0)
    # Among equal errors the choice is spread evenly along the row.
    turns, own = np.arange(len(movable)) * _GOLDEN, rows[movable]
    keys = own - (np.abs(errors[movable]) + 1e-6 * (turns - np.floor(turns)))
    chosen = movable[_least_of_each_row(keys, own, np.abs(excess).astype(np.int64))]
    flat[chosen] -= np.sign(excess[rows[chosen]])
    steps[...] = flat.reshape(steps.shape)


def _least_of_each_row(keys: Array, rows: Array, wanted: Array) -> Array:
    """Marks so many in each, where the keys rise from row to row. An `argsort` takes far longer."""
    counts = np.bincount(rows, minlength=len(wanted))
    last = np.sort(keys)[np.cumsum(counts) - counts + np.minimum(wanted, counts) - 1][rows]
    chosen, tied = keys < last, np.flatnonzero(keys == last)
    missing = wanted - np.bincount(rows[chosen], minlength=len(wanted))
    chosen[tied] = occurrences(rows[tied]) < missing[rows[tied]]
    return np.asarray(chosen)


def _stored(part: Part, steps: Array, stored: WeightFormat) -> Projection:
    mantissas, exponent = (steps * grain(stored)).astype(np.int16), stored.exponent
    while exponent < 0 and not np.bitwise_or.reduce(mantissas, axis=None) % (2 * grain(stored)):
        mantissas, exponent = mantissas // 2, exponent + 1
    weights, stored = (
        part.projection.weights.with_values(mantissas),
        replace(stored, exponent=exponent),
    )
    projection = replace(part.projection, weights=weights, format=stored)
    return projection.select(mantissas != 0) if isinstance(weights, Sparse) else projection


def _sum_of_squares(values: Array) -> float:
    """Without BLAS, for the reason in `row_total`."""
    return float(np.einsum("i,i", values.ravel(), values.ravel()))
