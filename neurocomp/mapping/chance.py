"""Random numbers for annealing in kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.jit import helper


def random_state(seed: int) -> Array:
    return np.array([seed % 2**62 + 1], np.uint64)


@helper
def random_below(state: Any, below: int) -> int:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(state[0] >> np.uint64(33)) * below >> 31)


@helper
def tolerance(state: Any) -> float:
    """How much worse a move may make things, for each unit of heat."""
    return -math.log((random_below(state, 2**30) + 1) / 2**30)
