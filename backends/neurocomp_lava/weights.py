"""Lava's synapses clip and truncate weights by Loihi's rules, whichever target made them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neurocomp.base.errors import BackendError
from neurocomp.ir.projection import Projection, SignMode, WeightFormat
from neurocomp.targets.loihi.weights import LARGEST_MANTISSA, MANTISSA_BITS, truncate

_SIGNS: dict[SignMode, int] = {"excitatory": 1, "inhibitory": -1}


def in_lavas_formats(projection: Projection) -> Iterator[Projection]:
    """The projection itself if Lava keeps its weights; else a part for each sign and byte."""
    stored, values = projection.format, projection.weights.values
    assert stored is not None
    if stored.bits <= MANTISSA_BITS and (truncate(stored, values) == values).all():
        yield projection
        return
    if stored.exponent < 0:  # Each part would floor its own sum.
        raise BackendError(f"edge {projection.name}: Lava cannot hold its weights ({stored})")
    for mode, sign in _SIGNS.items():
        sizes = np.maximum(sign * values.astype(np.int32), 0)
        for shift in (0, MANTISSA_BITS):
            if (digits := sizes >> shift & LARGEST_MANTISSA).any():
                weights = projection.weights.with_values((sign * digits).astype(np.int16))
                part = WeightFormat(mode, stored.exponent + shift, MANTISSA_BITS)
                yield replace(projection, weights=weights, format=part)
