"""Makes the user's own code, in a data set or a loss, draw the same numbers in every run."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

_DRAWS: tuple[Any, ...] = np.random.rand, random.random
GLOBAL_GENERATORS = torch.default_generator, *(draw.__self__ for draw in _DRAWS)


def global_draws() -> tuple[Any, ...]:
    """The states of torch's, NumPy's and Python's generators, in a form that a checkpoint holds."""
    state: Any = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state(), (state[0], state[1].tolist(), *state[2:]), random.getstate()


def _set_global_draws(states: tuple[Any, ...]) -> None:
    torch.set_rng_state(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
    random.setstate(states[2])


@contextmanager
def drawing_from(start: int | tuple[Any, ...]) -> Iterator[None]:
    """From a seed, or from `global_draws`. Afterwards they go on where they were."""
    before = global_draws()
    if isinstance(start, int):
        torch.default_generator.manual_seed(start)
        np.random.seed(start)  # noqa: NPY002
        random.seed(start)
    else:
        _set_global_draws(start)
    try:
        yield
    finally:
        _set_global_draws(before)


@contextmanager
def rewound(generators: Iterable[torch.Generator]) -> Iterator[None]:
    """They start from their seeds, and afterwards go on where they were."""
    before = {own: own.get_state() for own in generators}
    for own in before:
        own.manual_seed(own.initial_seed())
    try:
        yield
    finally:
        for own, state in before.items():
            own.set_state(state)
