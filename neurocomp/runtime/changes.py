"""What the host can do to a network between two steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from neurocomp.base.arrays import Array


class Clear(NamedTuple):
    """Neurons, traces and spikes in flight start afresh before `step`. Weights stay."""

    step: int


class SetWeights(NamedTuple):
    """These synapses of a plastic projection get `values`, in the user's units."""

    step: int
    number: int
    synapses: Array
    values: Array


class ScaleNoise(NamedTuple):
    """The operation `noise_level` gives `level` in these populations."""

    step: int
    populations: tuple[int, ...]
    level: int


Change: TypeAlias = Clear | SetWeights | ScaleNoise


def changes_during(changes: Sequence[Change], steps: range) -> tuple[Change, ...]:
    """Counted from the first of these steps."""
    return tuple(own._replace(step=own.step - steps.start) for own in changes if own.step in steps)


def windows_between(
    changes: Sequence[Change], steps: int, width: int
) -> Iterator[tuple[list[Change], range]]:
    """Runs of at most `width` steps, each with the changes that come just before it."""
    due: dict[int, list[Change]] = {}
    for change in changes:
        due.setdefault(change.step, []).append(change)
    for first, last in pairwise(sorted({0, steps, *(step for step in due if step < steps)})):
        for start in range(first, last, width):
            yield due.get(start, []), range(start, min(start + width, last))
