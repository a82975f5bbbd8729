"""`nc.fit_costs`: a chip whose coefficients are fitted to runs on a real board."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from neurocomp.base.arrays import Array, positive_number
from neurocomp.base.errors import InputError, Problems, choices
from neurocomp.base.files import PathLike
from neurocomp.base.units import counted, si_of
from neurocomp.chips import Chip, ChipLike, load_chip
from neurocomp.chips.editing import numbers_of, scaled, write_chip
from neurocomp.chips.schema import RANGED_FIGURES
from neurocomp.cost import regression
from neurocomp.cost.regression import FIGURES, Observation
from neurocomp.report.tables import as_text, make_table
from neurocomp.runs.run import Run

_LEAST_WORKLOADS, _ENOUGH_TO_OUTVOTE = 3, 6
# A figure this many times off when left out, or even when fitted, is taken for a slip.
_STRAY_LEFT_OUT, _STRAY_FITTED = 5, 3
# Further from the chip's own figure than this, a measurement is surely in another unit.
_PLAUSIBLE = 200


class Measurement(NamedTuple):
    """A run in the emulator, and what the same inputs took on a board, per inference.

    The figures are named as in `result.cost`; give those that you have. Runs of one `workload`,
    such as one network at several lengths, are left out of the fit together.
    """

    run: Run
    energy_j: float | None = None
    latency_s: float | None = None
    system_j: float | None = None
    system_latency_s: float | None = None
    realtime_j: float | None = None
    dynamic_j: float | None = None
    workload: str | None = None


class Check(NamedTuple):
    """One measured figure beside the fitted chip's, and that of a fit without its workload."""

    measurement: int
    workload: str
    figure: str
    measured: float
    fitted: float
    left_out: float | None


class FittedChip(Chip):
    """A chip like any other, with the `checks` of its fit. Print it to see them."""

    checks: tuple[Check, ...] = Field((), exclude=True)

    def save(self, path: PathLike) -> None:
        """Writes a `.toml` file, which `chip=` and `--chip` take."""
        write_chip(self, Path(path))

    def __repr__(self) -> str:
        def error(ours: float | None, check: Check) -> str:
            return "-" if ours is None else f"{ours / check.measured - 1:+.1%}"

        rows = (
            (
                check.workload,
                check.figure,
                si_of(check.figure, check.measured),
                error(check.fitted, check),
                error(check.left_out, check),
            )
            for check in self.checks
        )
        header = "workload", "figure", "measured", "error, fitted", "error, left out"
        ranges = [(name, f"{low:g}× to {high:g}×") for name, (low, high) in self.errors.items()]
        unchecked = f"unvalidated; a range needs {_LEAST_WORKLOADS} workloads with that figure"
        return as_text(
            [
                make_table(f"Costs of {self.name}", header, rows, most=None),
                make_table("Ranges", (), [*ranges, ("any other", unchecked)]),
            ]
        )

    __str__ = __repr__


def fit_costs(
    measurements: Iterable[Measurement | Sequence[object] | Mapping[str, object]],
    chip: ChipLike,
    *,
    only: str | Iterable[str] | None = None,
) -> FittedChip:
    """Fits the costs of `chip` to measured runs, and checks each workload by leaving it out.

    A measurement is an `nc.Measurement`, or its fields, as in `(result, energy_j, latency_s)`.
    Energies are fitted if an energy was measured, and times if a time was. `only` names the
    coefficients that may change, as `neurocomp chips NAME` lists them.
    """
    chip = load_chip(chip)
    kinds = regression.coefficients(chip)
    if not chip.has_energy:
        raise InputError(f"{chip.name} has no costs to start from; give it [energy] and [timing]")
    given = _read(measurements, chip)
    ledgers = ((own.run.ledger, _figures(own)) for own in given)
    seen = regression.observe(ledgers, chip, list(kinds))
    keys = list(compress(kinds, regression.told_by(seen, list(kinds.values()))))
    if only is not None:
        wanted = [only] if isinstance(only, str) else list(only)
        if not wanted:
            raise InputError("only= names no coefficient")
        if unknown := [key for key in wanted if key not in keys]:
            raise InputError(
                f"these measurements cannot fit {unknown[0]!r}; {choices(unknown[0], keys)}"
            )
        keys = [key for key in keys if key in wanted]
    seen = [own._replace(slopes=own.slopes[[key in keys for key in kinds]]) for own in seen]
    factors = regression.fit_factors(seen, own_kinds := [kinds[key] for key in keys])
    workloads = _workloads(given, seen)
    without = _fits_without_each(seen, workloads, own_kinds)
    checks = tuple(_checks(seen, workloads, factors, without))
    _refuse_a_stray(checks, seen, without)
    try:
        fields = scaled(chip, dict(zip(keys, factors, strict=True)), digits=4).model_dump()
    except ValidationError:
        raise InputError(f"the measurements are too far from {chip.name}'s costs to fit") from None
    runs = counted(len(given), "measured run")
    errors = _ranges(checks)
    fields |= {
        "name": f"{chip.name} (fitted)",
        "caveat": f"Its costs are fitted to {runs}.",
        "energy": dict(list(fields["energy"].items())[:1]),
        "errors": errors,
        "errors_from": f"The ranges hold the errors on {runs}, each left out of the fit."
        * bool(errors),
    }
    fields["sources"]["FIT"] = f"nc.fit_costs, on {runs}"
    notes = fields["provenance"] | {key: {"source": "FIT", "evidence": "fitted"} for key in keys}
    fields["provenance"] = {key: notes[key] for key, _ in numbers_of(fields) if key in notes}
    return FittedChip.model_validate(fields | {"checks": checks})


def _figures(measurement: Measurement) -> dict[str, float]:
    given = ((name, getattr(measurement, name)) for name in FIGURES)
    return {name: positive_number(value, name) for name, value in given if value is not None}


def _read(measurements: Iterable[Any], chip: Chip) -> list[Measurement]:
    if isinstance(measurements, Measurement) or not np.iterable(measurements):
        raise InputError("measurements must be a list, with an nc.Measurement for each run")
    problems, found = Problems(InputError), []
    for number, entry in enumerate(measurements):
        with problems.at(f"measurement {number}"):
            found.append(_checked(entry, chip))
    problems.raise_any()
    if not found:
        raise InputError("there are no measurements to fit to")
    return found


def _checked(entry: Any, chip: Chip) -> Measurement:
    try:
        own = Measurement(**entry) if isinstance(entry, Mapping) else Measurement(*entry)
    except TypeError:
        raise InputError(
            f"it must be an nc.Measurement, of {', '.join(Measurement._fields)}"
        ) from None
    if not isinstance(own.run, Run):
        raise InputError("it must begin with the result of program.run(...)")
    cost = own.run.price(chip)
    if not (figures := _figures(own)):
        raise InputError(f"it has no measured figure; give one of {', '.join(FIGURES)}")
    for name, value in figures.items():
        if not (ours := getattr(cost, name)):
            raise InputError(f"{chip.name} gives no {name} for this run, so none can be fitted")
        if not 1 / _PLAUSIBLE < value / ours < _PLAUSIBLE:
            raise InputError(
                f"{name} is {value:.3g}, where {chip.name} gives {ours:.3g}; it must be in "
                f"{'joules' if name.endswith('_j') else 'seconds'}, and for one inference"
            )
    parts = ("dynamic_j", "energy_j"), ("energy_j", "system_j"), ("latency_s", "system_latency_s")
    for part, whole in parts:
        if figures.get(part, 0) > figures.get(whole, math.inf) * (1 + 1e-9):
            raise InputError(f"{part} is above {whole}, of which it is a part")
    return own


def _workloads(given: Sequence[Measurement], seen: Sequence[Observation]) -> list[str]:
    """A run that is measured twice is one workload, or it would vouch for itself."""
    names: dict[Hashable, str] = {}
    counts = [own.base.tobytes() for own in seen]
    for key, own in zip(counts, given, strict=True):
        if own.workload is not None:
            names.setdefault(key, str(own.workload))
    return [names.setdefault(key, f"run {number}") for number, key in enumerate(counts)]


def _fits_without_each(
    seen: Sequence[Observation], workloads: Sequence[str], kinds: Sequence[str]
) -> dict[str, Array]:
    """By workload, the factors that the others give; none if there is only one."""
    without = {}
    for name in dict.fromkeys(workloads):
        if others := [own for own, its in zip(seen, workloads, strict=True) if its != name]:
            without[name] = regression.fit_factors(others, kinds)
    return without


def _checks(
    seen: Sequence[Observation],
    workloads: Sequence[str],
    factors: Array,
    without: Mapping[str, Array],
) -> Iterator[Check]:
    for number, (own, name) in enumerate(zip(seen, workloads, strict=True)):
        fitted, rest = own.quantities(factors), without.get(name)
        for figure, value in own.measured.items():
            left_out = None if rest is None else getattr(own.quantities(rest), figure)
            yield Check(number, name, figure, value, getattr(fitted, figure), left_out)


def _refuse_a_stray(
    checks: Sequence[Check], seen: Sequence[Observation], without: Mapping[str, Array]
) -> None:
    """One slip would bend every coefficient. It is in the workload without which the rest agree."""

    def error(ours: float | None, check: Check) -> float:
        return abs(math.log(ours / check.measured)) if ours else 0

    def discord_without(name: str) -> float:
        rest = (check for check in checks if check.workload != name)
        return sum(
            error(getattr(seen[c.measurement].quantities(without[name]), c.figure), c) ** 2
            for c in rest
        )

    left_out = [error(check.left_out, check) for check in checks]
    stands_out = max(left_out) > max(math.log(_STRAY_LEFT_OUT), 3 * float(np.median(left_out)))
    fits_badly = max(error(check.fitted, check) for check in checks) > math.log(_STRAY_FITTED)
    if (stands_out and len(without) >= _ENOUGH_TO_OUTVOTE) or (
        fits_badly and len(without) >= _LEAST_WORKLOADS
    ):
        name = min(without, key=discord_without)
        worst = max((c for c in checks if c.workload == name), key=lambda c: error(c.left_out, c))
        raise InputError(
            f"measurement {worst.measurement}: {worst.figure} is {worst.measured:.3g}, where the "
            f"others predict {worst.left_out:.3g}; correct it, or leave it out"
        )


def _ranges(checks: Sequence[Check]) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = {}
    for figure in RANGED_FIGURES:
        own = [check for check in checks if check.figure == figure]
        if len({check.workload for check in own}) >= _LEAST_WORKLOADS:
            ranges[figure] = range_of(own)
    return ranges


def range_of(checks: Sequence[Check]) -> tuple[float, float]:
    """The factors on our figure that hold each measurement, fitted or left out.

    The next workload may be further off than any so far, the more so the fewer there were.
    """
    ratios = [1.0, *(c.measured / ours for c in checks for ours in (c.fitted, c.left_out) if ours)]
    margin = max(1.1, 1 + 0.5 / len({check.workload for check in checks}))
    return float(f"{min(ratios) / margin:.3g}"), float(f"{max(ratios) * margin:.3g}")
