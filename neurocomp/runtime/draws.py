"""The random numbers of `ir.interpreter`, for kernels: one at a time, or in vectors."""

from __future__ import annotations

from typing import Any

from neurocomp.base.jit import helper
from neurocomp.ir import interpreter
from neurocomp.ir.interpreter import RANDOM_BITS, STREAM

mixed = helper(interpreter.mixed)


@helper
def step_key(step: int, first: int, second: int) -> tuple[int, int]:
    return mixed(step, first, second), mixed(step, second, first)


@helper
def random_bits(element: int, key: tuple[int, int], stream: int) -> int:
    salt = stream * STREAM
    return int(mixed(element, key[0] + salt, key[1] ^ salt) >> (32 - RANDOM_BITS))


def word(kind: Any, number: int) -> Any:
    """An unsigned constant in each 32-bit lane of an LLVM type."""
    return kind((number + 2**31) % 2**32 - 2**31)


def mixed_lanes(b: Any, counter: Any, first: Any, second: Any) -> Any:
    """Writes the LLVM code of `mixed`, with the builder `b`."""
    kind = counter.type

    def folded(x: Any, bits: int) -> Any:
        return b.xor(x, b.lshr(x, kind(bits)))

    x = b.add(b.mul(counter, word(kind, interpreter.SPREAD)), first)
    x = b.xor(b.mul(folded(x, 16), word(kind, interpreter.FIRST_MIX)), second)
    return folded(b.mul(folded(x, 15), word(kind, interpreter.SECOND_MIX)), 15)
