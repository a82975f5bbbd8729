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
from neurocomp.base.units import run_size, si
from neurocomp.chips import DEFAULT_CHIP, Chip, ChipLike, load_chip
from neurocomp.frontend.graph import Graph
from neurocomp.mapping.search import Objective
from neurocomp.report.text import Table, make_table, score_text
from neurocomp.runtime.executors import Workers
from neurocomp.runtime.inputs import Calibration, Inputs


@dataclass(frozen=True)
class Point:
    """One design's figures. `refused` says why a design does not fit; its figures are then None."""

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
    """
    chosen = map(load_chip, _several(chips))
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
        for length in _several(steps):
            result = program.run(
                inputs, length, {} if labels is None else None, overflow="count", executor=executor
            )
            accuracy = None if labels is None else result.accuracy(labels, classes)
            cost, cores = result.cost, program.mapping.n_cores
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
                )
            )
    return points


def sweep_tables(points: Sequence[Point]) -> list[Table]:
    rows = (
        (
            p.chip,
            p.objective,
            p.weight_bits,
            run_size(p.samples or 0, p.steps or 0),
            p.cores,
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
    header = ("chip", "objective", "bits", "run", "cores", "accuracy", "energy", "latency")
    return [
        make_table("Estimates per inference", header, rows, most=None),
        make_table("Does not fit", (), refused),
    ]
