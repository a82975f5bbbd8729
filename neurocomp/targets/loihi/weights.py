"""Loihi's weights: mantissas of up to 8 bits, aligned at the top, of which a sign takes one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, whole_number
from neurocomp.base.errors import GraphError, choices
from neurocomp.ir.model import Encoded, IntegerDynamics, Limits
from neurocomp.ir.plasticity import LARGEST_START
from neurocomp.ir.projection import SignMode, WeightFormat, sign_mode_of

MANTISSA_BITS = 8
LARGEST_MANTISSA = (1 << MANTISSA_BITS) - 1
LOWEST_EXPONENT, HIGHEST_EXPONENT = -8, 7
MANTISSA_LIMITS: dict[SignMode, Limits] = {
    "excitatory": (0, LARGEST_MANTISSA),
    "inhibitory": (-LARGEST_MANTISSA, 0),
    "mixed": (-LARGEST_MANTISSA - 1, LARGEST_MANTISSA),
}


def grain(stored: WeightFormat) -> int:
    """The distance between neighbouring mantissas."""
    return 1 << (MANTISSA_BITS - stored.bits + (stored.sign_mode == "mixed"))


def largest(stored: WeightFormat) -> int:
    """The largest mantissa that either sign can have."""
    return LARGEST_MANTISSA // grain(stored) * grain(stored)


def truncate(stored: WeightFormat, weights: Array) -> Array:
    """The mantissas that Lava keeps of these integers."""
    signed = weights.astype(np.promote_types(weights.dtype, np.int16), copy=False)
    kept = np.clip(signed, *MANTISSA_LIMITS[stored.sign_mode]).astype(np.int16, copy=False)
    return _without_low_bits(stored, kept)


def _without_low_bits(stored: WeightFormat, kept: Array) -> Array:
    if stored.sign_mode == "inhibitory":
        return -(-kept & -grain(stored))
    return kept & -grain(stored)


class LavaEncoding:
    """Reads an edge's whole weights as Lava's Dense does."""

    attributes = ("weight_exp", "num_weight_bits", "sign_mode")
    largest = LARGEST_MANTISSA

    def _format(self, weights: Array, given: Mapping[Any, Any], learns: bool) -> WeightFormat:
        if (fraction := first_fraction(weights)) is not None:
            raise GraphError(
                f"weight holds {fraction:g}, but edges into loihi_* models take whole numbers; "
                "use model='lif' to have real weights quantised"
            )
        mode: Any = given.get("sign_mode", "mixed" if learns else sign_mode_of(weights))
        mode = str(getattr(mode, "name", mode)).lower()
        if mode not in MANTISSA_LIMITS:
            raise GraphError(f"sign_mode is {mode!r}; {choices(mode, MANTISSA_LIMITS)}")
        bits = given.get("num_weight_bits", MANTISSA_BITS)
        most = MANTISSA_BITS + (learns and mode == "mixed")  # A ninth keeps odd weights.
        return WeightFormat(
            mode,
            whole_number(given.get("weight_exp", 0), "weight_exp", -31, 31),
            whole_number(bits, "num_weight_bits", 1, most),
        )

    def encode(self, weights: Array, given: Mapping[Any, Any]) -> Encoded:
        stored = self._format(weights, given, learns=False)
        kept, loss = truncate(stored, weights), None
        if lost := np.count_nonzero(kept != weights):
            loss = (
                f"{lost:,} weights are clipped or lose low bits, as in Lava ({stored.bits}-bit "
                f"{stored.sign_mode} weights are multiples of {grain(stored)}, up to "
                f"{largest(stored)})"
            )
        return Encoded(kept, stored, loss)

    def encode_plastic(self, weights: Array, given: Mapping[Any, Any]) -> tuple[Encoded, Limits]:
        """As Lava's LearningDense: signs are mixed unless it is told, and nothing is clipped."""
        stored = self._format(weights, given, learns=True)
        if (most := np.abs(weights.astype(np.float64)).max()) > LARGEST_START // 2:
            raise GraphError(f"a weight is {most:g}, but learnt ones have 8 bits; use weight_exp")
        kept, loss = _without_low_bits(stored, weights.astype(np.int16)), None
        if lost := np.count_nonzero(kept != weights):
            loss = (
                f"{lost:,} weights lose low bits before they learn, as in Lava ({stored.bits}-bit "
                f"{stored.sign_mode} weights start as multiples of {grain(stored)})"
            )
            loss += "; an edge that learns is mixed unless sign_mode says" * (
                "sign_mode" not in given
            )
        whole = replace(stored, bits=MANTISSA_BITS)
        return Encoded(kept, whole, loss), MANTISSA_LIMITS[stored.sign_mode]

    def holds(self, stored: WeightFormat, weight: float) -> bool:
        return not weight % grain(stored) and abs(weight) <= largest(stored)


class LoihiIntegers(IntegerDynamics):
    """A model that is given in Loihi's own integers."""

    encoding = LavaEncoding()
    chip = "loihi2"
