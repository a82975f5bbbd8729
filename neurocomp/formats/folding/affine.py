"""What a chain of linear layers sends in each step: weighted, delayed sources, and a bias."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.formats.folding.weights import compose, diagonal, scaled, summed
from neurocomp.ir.weights import Dense, Weights

Shape: TypeAlias = tuple[int, ...]
# Single neurons that stand in for a bias that is not steady: one fires once, the other always.
FIRST_STEP, CLOCK = "first step", "bias clock"
_ONE = np.ones(1)


class Path(NamedTuple):
    """`weights` is None for one to one. `gain` is one factor on them, or one for each target.

    `is_layer` holds while the weights are those of one linear or convolutional layer of the model,
    which takes just what the source sends.
    """

    source: str
    weights: Weights | None = None
    delay: int = 0
    gain: Array = _ONE
    is_layer: bool = False

    def resolved(self, size: int) -> Weights:
        """The weights onto `size` targets, with the gain in them."""
        if self.weights is None:
            return diagonal(np.broadcast_to(self.gain, size))
        return scaled(self.weights, self.gain)

    def through(self, weights: Weights, is_layer: bool = False) -> Path:
        is_layer &= self.weights is None and bool((self.gain == 1).all())
        if self.gain.size > 1:
            inner = self.resolved(weights.shape[1])
            return Path(self.source, compose(weights, inner), self.delay, is_layer=is_layer)
        weights = compose(weights, self.weights) if self.weights else weights
        return self._replace(weights=weights, is_layer=is_layer)


@dataclass(frozen=True, eq=False)
class Affine:
    """`bias` has a value for each element, and so gives the size."""

    paths: tuple[Path, ...]
    bias: Array

    @classmethod
    def of(cls, source: str, size: int) -> Affine:
        """What a source sends, as it is."""
        return cls((Path(source),), np.zeros(size))

    @classmethod
    def total(cls, parts: Iterable[Affine]) -> Affine:
        """The sum. Paths with one source and delay become one, where that loses no kernel."""
        parts = list(parts)
        bias = np.sum([part.bias for part in parts], axis=0)
        kept: dict[tuple[str, int], list[Path]] = {}
        for path in (path for part in parts for path in part.paths):
            alike = kept.setdefault((path.source, path.delay), [])
            for at, other in enumerate(alike):
                if joined := _joined(other, path, len(bias)):
                    alike[at] = joined
                    break
            else:
                alike.append(path)
        return cls(tuple(path for alike in kept.values() for path in alike), bias)

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def longest_delay(self) -> int:
        return max((path.delay for path in self.paths), default=0)

    @property
    def sources(self) -> set[str]:
        return {path.source for path in self.paths}

    def through(self, weights: Weights, is_layer: bool = False) -> Affine:
        is_layer &= len(self.paths) == 1 and not self.bias.any()
        paths = tuple(path.through(weights, is_layer) for path in self.paths)
        return Affine(paths, weights.apply(self.bias[None])[0])

    def times(self, factors: Array | float) -> Affine:
        """By one factor, or one for each element."""
        if ((factors := collapse(factors)) == 1).all():
            return self
        paths = tuple(path._replace(gain=collapse(path.gain * factors)) for path in self.paths)
        return Affine(paths, self.bias * factors)

    def plus(self, bias: Array | float) -> Affine:
        return Affine(self.paths, self.bias + bias)

    def minus(self, other: Affine) -> Affine:
        return Affine.total([self, other.times(-1.0)])

    def shifted(self, steps: int) -> Affine:
        """With its sources' values from `steps` earlier, and its bias as it is."""
        spared = FIRST_STEP, CLOCK
        paths = (p if p.source in spared else p._replace(delay=p.delay + steps) for p in self.paths)
        return Affine(tuple(paths), self.bias) if steps else self

    def delayed(self, steps: int) -> Affine:
        """All of it `steps` later, so that its bias too starts late."""
        paths = tuple(path._replace(delay=path.delay + steps) for path in self.paths)
        if not (steps and self.bias.any()):
            return Affine(paths, self.bias)
        if steps == 1:
            return Affine(paths, self.bias).plus_once(-self.bias, step=0)
        return Affine((*paths, Path(CLOCK, Dense(self.bias[:, None]), steps)), 0 * self.bias)

    def plus_once(self, values: Array, step: int) -> Affine:
        return Affine((*self.paths, Path(FIRST_STEP, Dense(values[:, None]), step)), self.bias)

    def steady_value(self, sources: Mapping[str, Array]) -> Array:
        """As (samples, elements), for sources that hold these values."""
        return np.asarray(
            self.bias + sum(p.resolved(self.size).apply(sources[p.source]) for p in self.paths)
        )


def _joined(first: Path, second: Path, size: int) -> Path | None:
    if first.weights is second.weights:
        return first._replace(gain=collapse(first.gain + second.gain))
    weights = summed(first.resolved(size), second.resolved(size))
    return Path(first.source, weights, first.delay) if weights else None
