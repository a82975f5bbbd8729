"""What each operation of a step means, in NumPy's 64-bit integers.

It imports nothing of neurocomp: exported Lava projects carry a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

RANDOM_BITS, LEVEL_BITS = 23, 12
FULL_NOISE, MOST_NOISE = 1 << LEVEL_BITS, 16 << LEVEL_BITS  # Values of `noise_level`.
# The constants of a hash of 32 bits (the last two from Wellons' hash prospector), and its mask.
SPREAD, STREAM, FIRST_MIX, SECOND_MIX = 0x9E3779B1, 0x632BE5AB, 0x21F0AAAD, 0x735A2D97
_WORD = 2**32 - 1
MOST_TRIALS = 256


def noise_key(*numbers: int) -> tuple[int, int]:
    """Two words that stand for a seed, a sample and a population."""
    first, second = np.random.SeedSequence([len(numbers), *numbers]).generate_state(2).tolist()
    return first, second


def mixed(counter: Any, first: Any, second: Any) -> Any:
    """32 random bits for each counter, given a key."""
    x = (counter * SPREAD + first) & _WORD
    x = ((x ^ x >> 16) * FIRST_MIX ^ second) & _WORD
    x = (x ^ x >> 15) * SECOND_MIX & _WORD
    return x ^ x >> 15


def step_key(step: Any, first: Any, second: Any) -> tuple[Any, Any]:
    return mixed(step, first, second), mixed(step, second, first)


def random_bits(neurons: Any, first: Any, second: Any, stream: int) -> Any:
    """The operation `random`, from a step's key. It depends on nothing but its arguments."""
    salt = stream * STREAM
    return mixed(np.asarray(neurons, np.int64), first + salt, second ^ salt) >> (32 - RANDOM_BITS)


def noise_operands(key: Any, step: Any, neurons: Any, streams: int, level: int) -> dict[str, Any]:
    """What `evaluate` needs for a step with noise. Steps and neurons broadcast."""
    own = step_key(np.asarray(step, np.int64), *key)
    draws = [random_bits(neurons, *own, stream) for stream in range(streams)]
    return {"random": draws, "noise_level": [level]}


def _mul_trunc(shift: int, a: Any, b: Any) -> Any:
    return np.sign(a * b) * (np.abs(a * b) >> shift)


def _wrap(bits: int, x: Any) -> Any:
    half = 1 << (bits - 1)
    return (x + half) % (2 * half) - half


def _fold(bits: int, x: Any) -> Any:
    half = 1 << (bits - 1)
    return np.where(x > half, x - 2 * half, np.where(x <= -half, x + 2 * half, x))


def _binomial(draw: Any, trials: Any, chance: Any) -> Any:
    hits = np.zeros(np.broadcast(draw, trials, chance).shape, np.int64)
    for trial in range(min(int(np.max(trials)), MOST_TRIALS)):
        hits += (trial < trials) & (mixed(draw, trial * STREAM, trial) >> 24 < chance)
    return hits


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
    "mul_double": lambda shift, a, b: np.trunc(np.float64(1) * a * b / 2.0**shift),
    "wrap": _wrap,
    "fold": _fold,
    "saturate": lambda bits, x: np.clip(x, 1 - (1 << (bits - 1)), (1 << (bits - 1)) - 1),
    "clamp": lambda bits, x: np.clip(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1),
}


def evaluate(ops: Sequence[Any], operands: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Every value of a step. `operands` lists the arrays of each operation that reads any."""
    values: list[Any] = []
    for code, args, immediate in ops:
        if code == "lookup":
            value = np.take(operands[code][immediate], values[args[0]], mode="clip")
        elif code == "binomial":
            value = _binomial(operands["random"][immediate], *(values[arg] for arg in args))
        elif code in operands:
            value = operands[code][immediate]
        else:
            value = MEANINGS[code](immediate, *(values[arg] for arg in args))
        values.append(np.asarray(value, np.int64))
    return values
