"""`nc.sweep`: accuracy, energy and latency across chips, objectives, weight bits and steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.api.compiler import compile
from neurocomp.base.errors import FitError
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.base.units import counted, si
from neurocomp.chips import DEFAULT_CHIP, Chip, ChipLike
from neurocomp.frontend.graph import Graph
from neurocomp.mapping.search import Objective
from neurocomp.report.text import Table, error_text, make_table, score_text
from neurocomp.runtime.executors import Workers
from neurocomp.runtime.inputs import Calibration, Inputs
from neurocomp.studies.choosing import chips_among


@dataclass(frozen=True)
class Point:
    """One design's figures. `refused` says why a design does not fit; its figures are then None.

    `error` is the largest against float, measured on the calibration inputs or else estimated.
    """

    chip: str
    objective: str
    weight_bits: int | None
    steps: int | None
    samples: int | None = None
    cores: int | None = None
    accuracy: float | None = None
    energy_j: float | None = None
    latency_s: float | None = None
    refused: str | None = None
    unanswered: int | None = None
    overflows: int | None = None
    error: float | None = None
    error_is_measured: bool = False


def _several(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str | Chip) else [given]


def sweep(
    graph: Graph,
    inputs: Inputs | None = None,
    labels: ArrayLike | None = None,
    *,
    classes: int | None = None,
    chips: ChipLike | Sequence[ChipLike] = (DEFAULT_CHIP,),
    objectives: Objective | Sequence[Objective] = ("energy",),
    weight_bits: int | Sequence[int | None] = (None,),
    steps: int | Sequence[int | None] = (None,),
    calibration: Calibration | None = None,
    executor: Workers | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Point]:
    """Compiles and runs every combination of the options, to compare accuracy and cost.

    Fewer steps than the inputs have cut each sample short. `classes` is as in `Result.accuracy`.
    `chips="all"` takes every built-in chip.
    """
    chosen = chips_among(_several(chips))
    designs = list(itertools.product(chosen, _several(objectives), _several(weight_bits)))
    points = []
    for done, (chip, objective, bits) in enumerate(designs):
        progress(done / len(designs))
        design = (
            chip.name,
            objective,
            min(
                bits or graph.graph.get("weight_bits") or MAX_WEIGHT_BITS,
                chip.arithmetic.weight_bits,
            ),
        )
        try:
            program = compile(
                graph, chip, calibration, tolerance=None, objective=objective, weight_bits=bits
            )
        except FitError as error:
            points.append(Point(*design, None, refused=error.problems[0]))
            continue
        summary = program.summary()
        found = summary["error"] or {}
        for length in _several(steps):
            result = program.run(
                inputs, length, {} if labels is None else None, overflow="count", executor=executor
            )
            accuracy = None if labels is None else result.accuracy(labels, classes)
            cost, cores = result.cost, summary["cores"]
            points.append(
                Point(
                    *design,
                    cost.steps,
                    cost.samples,
                    cores,
                    accuracy,
                    cost.energy_j,
                    cost.latency_s,
                    unanswered=None if labels is None else result.unanswered,
                    overflows=result.counts.overflows,
                    error=found.get("share"),
                    error_is_measured=bool(found.get("samples")),
                )
            )
    return points


def sweep_tables(points: Sequence[Point]) -> list[Table]:
    rows = (
        (
            p.chip,
            p.objective,
            p.weight_bits,
            p.steps,
            "-" if p.cores is None else p.cores,
            error_text(p.error if p.error_is_measured else None, p.error),
            score_text(p.accuracy, p.unanswered),
            si(p.energy_j, "J"),
            si(p.latency_s, "s"),
        )
        for p in points
        if not p.refused
    )
    refused = (
        (f"{p.chip}, {p.objective}, {p.weight_bits} bits", p.refused) for p in points if p.refused
    )
    samples = max((p.samples or 0 for p in points), default=0)
    header = (
        "chip",
        "objective",
        "bits",
        "steps",
        "cores",
        "error",
        "accuracy",
        "energy",
        "latency",
    )
    return [
        make_table(
            f"Estimates per inference, from {counted(samples, 'sample')}", header, rows, most=None
        ),
        make_table("Does not fit", (), refused),
    ]
