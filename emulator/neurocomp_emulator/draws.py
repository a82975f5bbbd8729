"""The step language's random numbers, one at a time, for the engine."""

from __future__ import annotations

from neurocomp.base.jit import helper
from neurocomp.ir.interpreter import RANDOM_BITS, STREAM, mixed

_mixed = helper(mixed)


@helper
def step_key(step: int, first: int, second: int) -> tuple[int, int]:
    return _mixed(step, first, second), _mixed(step, second, first)


@helper
def random_bits(element: int, key: tuple[int, int], stream: int) -> int:
    salt = stream * STREAM
    return int(_mixed(element, key[0] + salt, key[1] ^ salt) >> (32 - RANDOM_BITS))
