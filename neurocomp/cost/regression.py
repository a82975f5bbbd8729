"""Finds the factors on a chip's coefficients that bring its figures to the measured ones."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from neurocomp.base.arrays import Array
from neurocomp.chips import Chip
from neurocomp.chips.editing import numbers_of, scaled
from neurocomp.chips.schema import COST_TABLES
from neurocomp.cost.counts import Ledger
from neurocomp.cost.figures import Quantities
from neurocomp.cost.whole_chip import pricing_of

# The kinds of coefficient that a measured figure tells about.
_TELLS_OF = {
    "dynamic_j": {"events"},
    "energy_j": {"events", "power"},
    "realtime_j": {"events", "power"},
    "system_j": {"events", "power", "processor power"},
    "latency_s": {"time"},
    "system_latency_s": {"time", "processor time"},
}
FIGURES = tuple(_TELLS_OF)
_KIND_BY_UNIT = {"pj": "events", "mw": "power", "uw": "power", "ns": "time", "cycles": "time"}
# A coefficient twice as far as the others costs as much as an error of 2% in one figure.
_STIFFNESS = 0.03
_LARGEST_FACTOR, _LEAST_SHARE = 1e4, 0.2


def coefficients(chip: Chip) -> dict[str, str]:
    """The dotted key of each number that can be fitted, and its kind. One that is 0 stays 0."""
    tables = chip.model_dump(include={*COST_TABLES}, exclude_none=True)
    tables["energy"] = dict(list(tables["energy"].items())[:1])
    found = {}
    for key, value in numbers_of(tables):
        if value and (kind := _KIND_BY_UNIT.get(key.rpartition("_")[2])):
            found[key] = f"processor {kind}" if key.startswith("processor.") else kind
    return found


class Observation(NamedTuple):
    """A run's quantities, what doubling each coefficient adds to them, and what was measured."""

    base: Array
    slopes: Array
    measured: Mapping[str, float]

    def quantities(self, factors: Array) -> Quantities:
        return Quantities(*(self.base + (factors - 1) @ self.slopes).tolist())


def told_by(observations: Collection[Observation], kinds: Sequence[str]) -> Array:
    """For each coefficient, whether the measurements say anything of its kind.

    A small part of the system's energy is lost in the rest, and would only soak up its errors.
    """
    told: set[str] = set()
    for own in observations:
        for figure in own.measured:
            told |= _large_parts(own, kinds) if figure == "system_j" else _TELLS_OF[figure]
    return np.array([kind in told for kind in kinds])


def _large_parts(own: Observation, kinds: Sequence[str]) -> set[str]:
    def doubled(kind: str) -> float:
        return own.quantities(1 + (np.array(kinds) == kind)).system_j

    least = Quantities(*own.base).system_j * (1 + _LEAST_SHARE)
    return {kind for kind in _TELLS_OF["system_j"] if doubled(kind) > least}


def observe(
    runs: Iterable[tuple[Ledger, Mapping[str, float]]], chip: Chip, keys: Sequence[str]
) -> list[Observation]:
    chips, found = [chip, *(scaled(chip, {key: 2}) for key in keys)], []
    for ledger, measured in runs:
        table = np.array([pricing_of(ledger, each).quantities for each in chips])
        found.append(Observation(table[0], table[1:] - table[0], measured))
    return found


def fit_factors(observations: Collection[Observation], kinds: Sequence[str]) -> Array:
    """Least squares on the logarithms, so that a small run counts as much as a large one.

    The cores' energies share one factor and their times another, and likewise the processor's. Each
    coefficient leaves that only as far as the runs demand, so a few cannot drive it to absurdity.
    """
    group = [2 * kind.startswith("processor") + kind.endswith("time") for kind in kinds]

    def factors(logs: Array) -> Array:
        return np.asarray(np.exp(logs[group] + logs[4:]))

    def errors(logs: Array) -> Array:
        each, found = factors(logs), []
        for own in observations:
            ours = own.quantities(each)
            found += [getattr(ours, name) / value for name, value in own.measured.items()]
        # The shared factors are held too, slightly, for where the runs say nothing of one.
        return np.concatenate(
            [np.log(np.maximum(found, 1e-30)), 1e-3 * logs[:4], _STIFFNESS * logs[4:]]
        )

    limit = np.log(_LARGEST_FACTOR)
    return factors(least_squares(errors, np.zeros(len(kinds) + 4), bounds=(-limit, limit)).x)
