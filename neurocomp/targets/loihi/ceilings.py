"""How large a scale may be: precision is bought with room, in steps. See docs/arithmetic.md."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.observed import ASSUMED_COUNT, ASSUMED_CURRENT, Observed
from neurocomp.targets.loihi.inflows import Activity, Supply, inflows_under
from neurocomp.targets.loihi.lowering import TINY, Load, Lowering
from neurocomp.targets.loihi.rounding import Part
from neurocomp.targets.loihi.weights import HIGHEST_EXPONENT, LARGEST_MANTISSA, largest

_ASSUMED = Activity(ASSUMED_COUNT, ASSUMED_CURRENT, firing=1, worst=True)
_ANYTHING = Activity(counts=64, currents=256, firing=1, worst=True)
_BUSY = Activity(counts=1, currents=10, firing=0.2)
_CALM = Activity(counts=0.2, currents=1, firing=0.05)
_FAINT = Activity(counts=0.03, currents=0.03, firing=0.02)
_LARGEST_SCALE = 2.0**60


class Bargain(NamedTuple):
    """Room for more than `load` is given up until the error is down to `error`."""

    error: float
    load: Load


@dataclass
class Budget:
    """One population's needs. `seen_inflow` goes with `seen`; `precision` divides the errors.

    With `volleys`, there is always room for all sources to fire at once. `plastic` has, for each
    edge that learns, each neuron's drive from the largest weight that it can reach.
    """

    lowering: Lowering
    supplies: Sequence[Supply]
    parts: Sequence[Part]
    accumulator_bits: int
    signal: float
    seen: Observed | None
    seen_inflow: Array
    precision: float
    volleys: bool = False
    plastic: Sequence[Array] = ()
    highest_exponent: int = HIGHEST_EXPONENT

    @staticmethod
    def signal_of(lowering: Lowering, supplies: Sequence[Supply], seen: Observed | None) -> float:
        return lowering.signal(inflows_under(supplies, _FAINT), seen)

    @cached_property
    def unit_errors(self) -> dict[str, float]:
        """By cause, the relative error of the neuron itself at a scale of 1."""
        currents = any(supply.is_current for supply in self.supplies)
        return {cause: e / self.signal for cause, e in self.lowering.unit_errors(currents).items()}

    @cached_property
    def bargains(self) -> list[Bargain]:
        return list(self._seen(self.seen) if self.seen else self._assumed())

    @property
    def generous_load(self) -> Load:
        """For states whose unit is their own, and which have bits to spare."""
        if self.seen:
            return self.lowering.load_seen(self.seen, self.seen_inflow, 16, 256)
        return self._load(
            _ANYTHING if self.lowering.fires else _BUSY._replace(counts=16, currents=64, firing=1),
            128,
        )

    def _seen(self, seen: Observed) -> Iterator[Bargain]:
        for error, headroom, depth in (
            (0.0, 256, math.inf),
            (0.0005, 8, math.inf),
            (0.003, 2.5, math.inf),
            (0.01, 2.5, 16),
            (0.02, 1.5, 3),
        ):
            yield Bargain(error, self.lowering.load_seen(seen, self.seen_inflow, headroom, depth))

    def _assumed(self) -> Iterator[Bargain]:
        yield Bargain(0.0, self._load(_ANYTHING, 256))
        if self.lowering.fires:
            yield Bargain(0.001, self._load(_ASSUMED, 64))
            yield Bargain(0.005, self._load(_CALM._replace(currents=0), 16))
            yield Bargain(0.02, self._load(Activity(0, 0, 0), 3))
        else:
            yield Bargain(0.001, self._load(_ASSUMED._replace(counts=16, currents=16), math.inf))
            yield Bargain(0.01, self._load(_BUSY, math.inf))
            yield Bargain(0.1, self._load(_CALM, math.inf))

    def _load(self, activity: Activity, depth: float) -> Load:
        activity = activity._replace(worst=True) if self.volleys else activity
        inflows = inflows_under(self.supplies, activity)
        if self.lowering.fires:
            # Whatever the inputs' size, its designer matched their drive to the threshold.
            inflows = {
                port: most._replace(
                    largest=np.minimum(most.largest, np.maximum(inflows[port].largest, depth / 4))
                )
                for port, most in inflows_under(self.supplies, _ANYTHING).items()
            }
        return self.lowering.load_under(inflows, depth)

    def room(self, load: Load) -> Array:
        held = 0.95 * 2.0 ** (self.accumulator_bits - 1) / np.maximum(load.inflow, TINY)
        return np.asarray(np.minimum(self.lowering.largest_scale(load), held))

    def need(self, error: float) -> Array:
        """The scale, per neuron, at which rounding costs about `error`."""
        if not error:
            return np.array([_LARGEST_SCALE])
        weights = max((part.need(error) for part in self.parts), default=0.0)
        peaks = largest_row_peaks(self.parts)
        smaller = np.minimum(peaks.max() / np.maximum(peaks, TINY), 16)
        own = sum(self.unit_errors.values()) / error
        for peaks in self.plastic:  # Below this, their 8 bits need an exponent that floors sums.
            own = max(own, min(self._flooring / error, LARGEST_MANTISSA / peaks.min()))
        return np.asarray(np.maximum(weights * smaller, own))

    @property
    def _flooring(self) -> float:
        """The relative error, at a scale of 1, of half a unit that is lost in every step."""
        return 0.5 * self.lowering.build_up() / self.signal

    def flooring_error(self, scale: float) -> float:
        """That of the edges that learn."""
        floored = [
            peaks.min() for peaks in self.plastic if peaks.min() * scale < LARGEST_MANTISSA / 2
        ]
        return max((min(self._flooring, 1 / peak) / scale for peak in floored), default=0.0)

    def ceilings(self, without_last: bool = False) -> Array:
        """The scale is chosen in the octave below these, so they are twice what is needed."""
        chosen = np.zeros(1)
        for error, load in self.bargains[: -1 if without_last else None]:
            wanted = 2 * self.need(error / self.precision)
            chosen = np.maximum(chosen, np.minimum(wanted, self.room(load)))
        for part in self.parts:
            largest_weight = largest(part.format) * 2.0**part.rules.highest_exponent
            chosen = np.minimum(chosen, largest_weight / np.maximum(part.row_peaks, TINY))
        for peaks in self.plastic:
            chosen = np.minimum(chosen, LARGEST_MANTISSA * 2.0**self.highest_exponent / peaks)
        return np.asarray(chosen)

    def error_at(self, ceilings: Array) -> float:
        """An estimate for the typical neuron, before any weight is rounded."""
        scale = float(np.median(ceilings))
        weights = max((part.error_at(scale) for part in self.parts), default=0.0)
        return weights + sum(self.unit_errors.values()) / scale


def largest_row_peaks(parts: Sequence[Part]) -> Array:
    peaks = np.broadcast_arrays(np.zeros(1), *(part.row_peaks for part in parts))
    return np.asarray(np.max(peaks, axis=0))
