"""`nc.sweep`: accuracy, energy and latency across chips, objectives, weight bits and steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurocomp.chips import Chip, ChipLike, load_chip
from neurocomp.compiler import compile
from neurocomp.errors import FitError
from neurocomp.frontend.graph import Graph
from neurocomp.mapping.search import Objective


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
    inputs: Any = None,
    labels: Any = None,
    *,
    classes: int | None = None,
    chips: ChipLike | Sequence[ChipLike] = ("loihi1",),
    objectives: Objective | Sequence[Objective] = ("energy",),
    weight_bits: int | Sequence[int | None] = (None,),
    steps: int | Sequence[int | None] = (None,),
    calibration: Any = None,
    executor: Any = None,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Point]:
    """Runs every combination. Fewer steps than the inputs have cut each sample short.

    `classes` is as in `Result.accuracy`.
    """
    chosen = map(load_chip, _several(chips))
    designs = list(itertools.product(chosen, _several(objectives), _several(weight_bits)))
    points = []
    for done, (chip, objective, bits) in enumerate(designs):
        progress(done / len(designs))
        design = (
            chip.name,
            objective,
            min(bits or graph.graph.get("weight_bits") or 8, chip.arithmetic.weight_bits),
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
