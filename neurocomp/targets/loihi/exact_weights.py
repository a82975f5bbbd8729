"""Splits integer weights over parallel edges, so that Lava's 8-bit formats lose nothing."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array, first_fraction, numbers
from neurocomp.base.errors import GraphError
from neurocomp.ir.projection import WeightFormat, sign_mode_of
from neurocomp.targets.loihi.weights import MANTISSA_BITS, truncate


def exact_parts(weights: Array) -> list[tuple[Array, int]]:
    """(mantissas, exponent) pairs that sum to `weights`: by sign, and by high and low bits."""
    if (
        first_fraction(numbers(weights, "weight")) is not None
        or np.abs(weights.astype(float)).max() >= 2**15
    ):
        raise GraphError("its weights are not whole numbers of at most 16 bits")
    whole = weights.astype(np.int32)
    for exponent in range(8):
        mantissas = whole >> exponent
        if (
            truncate(WeightFormat(sign_mode_of(whole), 0, MANTISSA_BITS), mantissas).astype(
                np.int32
            )
            << exponent
            == whole
        ).all():
            return [(mantissas, exponent)]
    parts: list[tuple[Array, int]] = []
    for sign in (1, -1):
        size = np.maximum(sign * whole, 0)
        parts += (
            [(sign * size, 0)]
            if size.max() < 256
            else [(sign * (size & 127), 0), (sign * (size >> 7), 7)]
        )
    return [part for part in parts if part[0].any()]
