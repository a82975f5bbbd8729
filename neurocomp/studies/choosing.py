"""Which chip for this network? Compiles it for each, and keeps the reason where it does not fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from neurocomp.api.compiler import compile
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip, ChipLike, builtin_chips, load_chip
from neurocomp.frontend.graph import Graph
from neurocomp.report.tables import Table, make_table
from neurocomp.report.text import error_text

_DOUBT = ("its estimated error is past the tolerance; calibration measures it",)


@dataclass(frozen=True)
class Fit:
    """`error` is the largest against float: `measured` on the calibration, or else estimated."""

    chip: str
    fits: bool
    cores: int | None = None
    error: float | None = None
    measured: bool = False
    problems: Sequence[str] = ()


def chips_among(given: Iterable[ChipLike]) -> list[Chip]:
    """The name "all" stands for the built-in ones."""
    return [
        chip for own in given for chip in (builtin_chips() if own == "all" else [load_chip(own)])
    ]


def try_chips(
    graph: Graph, chips: Iterable[ChipLike], on_chip: Callable[[str], None], **options: Any
) -> list[Fit]:
    """`options` go to `compile`."""
    fits = []
    for chip in chips_among(chips):
        on_chip(chip.name)
        try:
            summary = compile(graph, chip, **options).summary()
        except FitError as error:
            fits.append(Fit(chip.name, False, problems=error.problems))
            continue
        found = summary["error"] or {}
        share, measured = found.get("share"), bool(found.get("samples"))
        doubt = not measured and (share or 0) > (summary["tolerance"] or math.inf)
        fits.append(Fit(chip.name, True, summary["cores"], share, measured, _DOUBT * doubt))
    return fits


def choice_table(fits: Sequence[Fit]) -> Table:
    rows = (
        (
            fit.chip,
            "no" if not fit.fits else "in doubt" if fit.problems else "yes",
            "" if not fit.fits else "not public" if fit.cores is None else f"{fit.cores:,}",
            error_text(fit.error if fit.measured else None, fit.error) * fit.fits,
            "".join(fit.problems[:1])
            + f" (and {len(fit.problems) - 1} more)" * (len(fit.problems) > 1),
        )
        for fit in fits
    )
    return make_table("Which chip?", ("chip", "fits", "cores", "error", "why not"), rows)
