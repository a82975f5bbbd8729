"""Recognises a sum over the steps, which a trace shows as the same weights at every delay."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.formats.folding.affine import Affine
from neurocomp.pytorch.responses import alike, responses


class Summed(NamedTuple):
    """Each step adds `term` to what is `kept` of the steps before."""

    term: Affine
    kept: Array


def as_sum(level: Affine, steps: int) -> Summed | None:
    """If the level holds every step so far, each fainter by one factor than the next."""
    if not (found := responses(level)) or level.longest_delay != steps - 1:
        return None
    firsts = {name: min(d for own, d in found if own == name) for name, _ in found}
    now, before = (
        np.array([found.get((name, first + ago), 0 * level.bias) for name, first in firsts.items()])
        for ago in (0, 1)
    )
    if not before.any():
        return None
    power = (now**2).sum(axis=0)
    kept = np.where(power > 0, (now * before).sum(axis=0) / np.where(power > 0, power, 1), np.nan)
    kept = collapse(np.nan_to_num(kept, nan=float(np.nanmean(kept))).round(12))
    expected = {
        (name, delay): found[name, first] * kept ** (delay - first)
        for name, first in firsts.items()
        for delay in range(first, steps)
    }
    if not alike(found, expected):
        return None
    paths = tuple(path for path in level.paths if path.delay == firsts.get(path.source))
    return Summed(Affine(paths, level.bias / _powers(kept, steps).sum(axis=0)), kept)


def as_total_of_sum(level: Affine, steps: int) -> Summed | None:
    """If the level is the total, over the steps, of such a sum."""
    change = level.minus(level.shifted(1))
    latest = Affine(tuple(path for path in change.paths if path.delay < steps), change.bias)
    if (summed := as_sum(latest, steps)) is None:
        return None
    repeats = _powers(summed.kept, steps).cumsum(axis=0).sum(axis=0)
    return summed._replace(term=summed.term.plus(level.bias / repeats))


def _powers(kept: Array, steps: int) -> Array:
    return np.asarray(kept ** np.arange(steps)[:, None])
