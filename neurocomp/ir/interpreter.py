"""What each operation of a step means, in NumPy's 64-bit integers.

It imports nothing of neurocomp: exported Lava projects carry a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def _mul_trunc(shift: int, a: Any, b: Any) -> Any:
    return np.sign(a * b) * (np.abs(a * b) >> shift)


def _wrap(bits: int, x: Any) -> Any:
    half = 1 << (bits - 1)
    return (x + half) % (2 * half) - half


def _fold(bits: int, x: Any) -> Any:
    half = 1 << (bits - 1)
    return np.where(x > half, x - 2 * half, np.where(x <= -half, x + 2 * half, x))


MEANINGS: dict[str, Callable[..., Any]] = {
    "const": np.int64,
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "min": lambda _, a, b: np.minimum(a, b),
    "max": lambda _, a, b: np.maximum(a, b),
    "gt": lambda _, a, b: (a > b).astype(np.int64),
    "ge": lambda _, a, b: (a >= b).astype(np.int64),
    "div": lambda _, a, b: np.maximum(a, 0) // np.maximum(b, 1),
    "select": lambda _, condition, a, b: np.where(condition != 0, a, b),
    "shl": lambda bits, x: x << bits,
    "shr": lambda bits, x: x >> bits,
    "mul_trunc": _mul_trunc,
    "mul_round": lambda shift, a, b: (a * b + (1 << shift >> 1)) >> shift,
    "wrap": _wrap,
    "fold": _fold,
    "saturate": lambda bits, x: np.clip(x, 1 - (1 << (bits - 1)), (1 << (bits - 1)) - 1),
    "clamp": lambda bits, x: np.clip(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1),
}


def evaluate(ops: Sequence[Any], operands: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Every value of a step. `operands` lists the arrays of state, register, port and lookup."""
    values: list[Any] = []
    for code, args, immediate in ops:
        if code == "lookup":
            value = np.take(operands[code][immediate], values[args[0]], mode="clip")
        elif code in operands:
            value = operands[code][immediate]
        else:
            value = MEANINGS[code](immediate, *(values[arg] for arg in args))
        values.append(np.asarray(value, np.int64))
    return values
