"""Loihi's weights: mantissas of up to 8 bits, aligned at the top, of which a sign takes one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, whole_number
from neurocomp.base.errors import GraphError, choices
from neurocomp.ir.model import Encoded, IntegerDynamics
from neurocomp.ir.projection import WeightFormat, sign_mode_of

MANTISSA_BITS = 8
LARGEST_MANTISSA = (1 << MANTISSA_BITS) - 1
LOWEST_EXPONENT, HIGHEST_EXPONENT = -8, 7
_SIGN_MODES = ("excitatory", "inhibitory", "mixed")


def grain(stored: WeightFormat) -> int:
    """The distance between neighbouring mantissas."""
    return 1 << (MANTISSA_BITS - stored.bits + (stored.sign_mode == "mixed"))


def largest(stored: WeightFormat) -> int:
    """The largest mantissa that either sign can have."""
    return LARGEST_MANTISSA // grain(stored) * grain(stored)


def truncate(stored: WeightFormat, weights: Array) -> Array:
    """The mantissas that Lava keeps of these integers."""
    lowest = {"excitatory": 0, "inhibitory": -LARGEST_MANTISSA, "mixed": -LARGEST_MANTISSA - 1}
    highest = 0 if stored.sign_mode == "inhibitory" else LARGEST_MANTISSA
    signed = weights.astype(np.promote_types(weights.dtype, np.int16), copy=False)
    kept: Array = np.clip(signed, lowest[stored.sign_mode], highest).astype(np.int16, copy=False)
    if stored.sign_mode == "inhibitory":
        return -(-kept & -grain(stored))
    return kept & -grain(stored)


class LavaEncoding:
    """Reads an edge's whole weights as Lava's Dense does."""

    attributes = ("weight_exp", "num_weight_bits", "sign_mode")
    largest = LARGEST_MANTISSA

    def encode(self, weights: Array, given: Mapping[Any, Any]) -> Encoded:
        if (fraction := first_fraction(weights)) is not None:
            raise GraphError(
                f"weight holds {fraction:g}, but edges into loihi_* models take whole numbers; "
                "use model='lif' to have real weights quantised"
            )
        mode: Any = given.get("sign_mode", sign_mode_of(weights))
        mode = str(getattr(mode, "name", mode)).lower()
        if mode not in _SIGN_MODES:
            raise GraphError(f"sign_mode is {mode!r}; {choices(mode, _SIGN_MODES)}")
        bits = given.get("num_weight_bits", MANTISSA_BITS)
        stored = WeightFormat(
            mode,
            whole_number(given.get("weight_exp", 0), "weight_exp", -31, 31),
            whole_number(bits, "num_weight_bits", 1, MANTISSA_BITS),
        )
        kept, loss = truncate(stored, weights), None
        if lost := np.count_nonzero(kept != weights):
            loss = (
                f"{lost:,} weights are clipped or lose low bits, as in Lava ({stored.bits}-bit "
                f"{mode} weights are multiples of {grain(stored)}, up to {largest(stored)})"
            )
        return Encoded(kept, stored, loss)

    def holds(self, stored: WeightFormat, weight: float) -> bool:
        return not weight % grain(stored) and abs(weight) <= largest(stored)


class LoihiIntegers(IntegerDynamics):
    """A model that is given in Loihi's own integers."""

    encoding = LavaEncoding()
    chip = "loihi2"
