"""Patterns of connection, as sparse (target, source) matrices for an edge's `weight`.

`weight` is a number, or a function of (generator, count) that draws that many.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neurocomp.base.arrays import Array, numbers, one_number, whole_number
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_NEURONS, MAX_SYNAPSES

Weight: TypeAlias = float | Callable[[np.random.Generator, int], ArrayLike]


def _sizes(sources: int, targets: int, self_connections: bool) -> tuple[int, int]:
    """The targets, and the sources that each may choose from."""
    sources, targets = (
        whole_number(n, "a population's size", 1, MAX_NEURONS) for n in (sources, targets)
    )
    if not self_connections and sources != targets:
        raise InputError(
            "self_connections=False is for a population onto itself, so the sizes must be equal"
        )
    return targets, sources - (not self_connections)


def _chosen_sources(targets: Array, choices: Array, self_connections: bool) -> Array:
    """Without self-connections, a target's choices are numbered as if it were not there."""
    return choices if self_connections else choices + (choices >= targets)


def _generator(seed: int) -> np.random.Generator:
    """It takes whatever NumPy takes as a seed, which is more than `whole_number` does."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed is {seed!r}; it must be an integer, 0 or more") from None


def _require_room(synapses: float) -> None:
    if synapses > MAX_SYNAPSES:
        raise InputError(f"that makes {synapses:,.0f} synapses; the limit is {MAX_SYNAPSES:,}")


def _matrix(
    rows: Array, columns: Array, shape: tuple[int, int], weight: Weight, rng: np.random.Generator
) -> sparse.csr_array:
    values = numbers(weight(rng, len(rows)) if callable(weight) else weight, "weight")
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # SciPy lacks it.
    return sparse.csr_array((np.broadcast_to(values, len(rows)), (rows, columns)), shape)


def one_to_one(size: int, weight: Weight = 1, seed: int = 0) -> sparse.csr_array:
    """Connects each neuron to the one with the same index."""
    index = np.arange(size := whole_number(size, "size", 1, MAX_NEURONS))
    return _matrix(index, index, (size, size), weight, _generator(seed))


def fixed_probability(
    sources: int,
    targets: int,
    probability: float,
    weight: Weight = 1,
    seed: int = 0,
    self_connections: bool = True,
) -> sparse.csr_array:
    """Connects each pair independently. Only the gaps between synapses are drawn."""
    targets, choices = _sizes(sources, targets, self_connections)
    rng = _generator(seed)
    probability = one_number(probability, "probability", 0, 1)
    _require_room(expected := targets * choices * probability)
    cells = np.array([-1], np.int64)
    while probability and cells[-1] < targets * choices:
        gaps = rng.geometric(probability, int(1.01 * expected) + 16)
        cells = np.append(cells, cells[-1] + np.cumsum(np.minimum(gaps, targets * choices + 1)))
    rows, columns = np.divmod(cells[1:][cells[1:] < targets * choices], max(choices, 1))
    columns = _chosen_sources(rows, columns, self_connections)
    return _matrix(rows, columns, (targets, sources), weight, rng)


def fixed_in_degree(
    sources: int,
    targets: int,
    degree: int,
    weight: Weight = 1,
    seed: int = 0,
    self_connections: bool = True,
) -> sparse.csr_array:
    """Connects each target to `degree` distinct sources, chosen at random.

    >>> weights = nc.connect.fixed_in_degree(sources=100, targets=20, degree=5)
    >>> weights.shape, weights.nnz
    ((20, 100), 100)
    """
    targets, choices = _sizes(sources, targets, self_connections)
    rng = _generator(seed)
    _require_room(targets * (degree := whole_number(degree, "degree", 0, choices)))
    rows = np.repeat(np.arange(targets, dtype=np.int64), degree)
    columns = np.concatenate(
        [rng.choice(choices, degree, replace=False, shuffle=False) for _ in range(targets)]
    )
    columns = _chosen_sources(rows, columns, self_connections)
    return _matrix(rows, columns, (targets, sources), weight, rng)


def neighbourhood(
    shape: int | tuple[int, ...],
    radius: float,
    weight: float | Callable[[float], float] = 1,
    periodic: bool = False,
    self_connections: bool = False,
) -> sparse.csr_array:
    """Neurons on a line or grid, each fed by those within `radius`.

    Here `weight` may be a function of the distance. With `periodic`, the edges wrap round.
    """
    sides = [whole_number(side, "shape", 1) for side in np.atleast_1d(shape)]
    reach, size = (
        whole_number(math.floor(float(numbers(radius, "radius"))), "radius", 0),
        math.prod(sides),
    )
    spans = [
        range(-min(reach, (side - 1) // 2), min(reach, side // 2) + 1)
        if periodic
        else range(-min(reach, side - 1), min(reach, side - 1) + 1)
        for side in sides
    ]
    _require_room(size * math.prod(map(len, spans)))
    places, parts = np.indices(sides).reshape(len(sides), -1), [(np.zeros(0, np.int64),) * 3]
    for offset in itertools.product(*spans):
        if (distance := math.hypot(*offset)) <= radius and (distance or self_connections):
            others = places + np.array(offset)[:, None]
            rows = np.flatnonzero(periodic | ((others >= 0) & (sides > others.T).T).all(axis=0))
            columns = np.ravel_multi_index(tuple(others[:, rows]), sides, mode="wrap")
            parts.append(
                (
                    np.full(len(rows), weight(distance) if callable(weight) else weight),
                    rows,
                    columns,
                )
            )
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), (size, size))
