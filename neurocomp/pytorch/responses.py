"""Compares folded chains by what they make of fixed random activity."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.formats.folding.affine import Affine

Responses: TypeAlias = Mapping[tuple[str, int], Array]  # By source and delay.


def responses(x: Affine) -> Responses:
    found: dict[tuple[str, int], Array] = defaultdict(lambda: np.zeros(x.size))
    for source, weights, delay, gain, _ in x.paths:
        probe = 1 + np.random.default_rng(0).random((1, weights.shape[1] if weights else x.size))
        found[source, delay] += (weights.apply(probe) if weights else probe)[0] * gain
    return {key: response for key, response in found.items() if response.any()}


def alike(first: Responses, second: Responses) -> bool:
    scale = max((np.abs(own).max() for own in first.values()), default=0)
    return all(
        np.allclose(first.get(key, 0), second.get(key, 0), 1e-5, 1e-7 * scale)
        for key in {*first, *second}
    )
