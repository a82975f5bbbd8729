"""`nc.sweep`: accuracy, energy and latency across chips, objectives, weight bits and steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.api.compiler import compile
from neurocomp.base.errors import FitError, Lines
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.base.units import counted, si
from neurocomp.chips import DEFAULT_CHIP, Chip, ChipLike
from neurocomp.cost.ann import Macs
from neurocomp.cost.estimate import RIGHT_FOR, Cost, Range
from neurocomp.cost.mcu import McuBaseline
from neurocomp.frontend.graph import Graph
from neurocomp.mapping.search import Objective
from neurocomp.report.costs import devices_table
from neurocomp.report.tables import Table, make_table
from neurocomp.report.text import error_text, score_text
from neurocomp.runtime.executors import Workers
from neurocomp.runtime.inputs import Calibration, Inputs
from neurocomp.studies.choosing import chips_among


@dataclass(frozen=True)
class Point:
    """One design's figures. `refused` says why a design does not fit; its figures are then None.

    The costs are as in `result.cost`.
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
    system_j: float | None = None
    realtime_j: float | None = None
    realtime_power_w: float | None = None
    realtime_system_power_w: float | None = None
    keeps_up: bool | None = None
    energy_range_j: Range | None = None
    system_range_j: Range | None = None
    realtime_range_j: Range | None = None
    latency_range_s: Range | None = None
    validated: tuple[str, ...] = ()
    mcu: McuBaseline | None = None


_OF_COST = [field.name for field in fields(Point) if field.name in Cost.__dataclass_fields__]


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
    ann: Macs | int | None = None,
    executor: Workers | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Point]:
    """Compiles and runs every combination of the options, to compare accuracy and cost.

    Fewer steps than the inputs have cut each sample short. `classes` is as in `Result.accuracy`.
    `chips="all"` takes every built-in chip. `ann` is as in `Result.price`.

    >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
    >>> net.nodes["in"]["model"] = "input"
    >>> points = nc.sweep(net, np.ones((6, 1)), chips=["loihi1", "akida"])
    >>> [(point.chip, bool(point.refused)) for point in points]
    [('loihi1', False), ('akida', True)]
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
            cost = result.price(ann=ann)
            points.append(
                Point(
                    **{name: getattr(cost, name) for name in _OF_COST},
                    objective=objective,
                    weight_bits=design[2],
                    cores=summary["cores"],
                    accuracy=accuracy,
                    unanswered=None if labels is None else result.unanswered,
                    overflows=result.counts.overflows,
                    error=found.get("share"),
                    error_is_measured=bool(found.get("samples")),
                )
            )
    return points


def sweep_tables(points: Sequence[Point]) -> list[Table]:
    ran = [p for p in points if not p.refused]
    designs = (
        (
            *_design(p),
            "-" if p.cores is None else p.cores,
            error_text(p.error if p.error_is_measured else None, p.error),
            score_text(p.accuracy, p.unanswered),
        )
        for p in ran
    )
    costs = (
        (
            *_design(p),
            *(si(joules, "J") for joules in (p.energy_j, p.system_j, p.realtime_j)),
            _power(p),
            si(p.latency_s, "s"),
        )
        for p in ran
    )
    refused = (
        (f"{p.chip}, {p.objective}, {p.weight_bits} bits", p.refused) for p in points if p.refused
    )
    size = counted(max((p.samples or 0 for p in points), default=0), "sample")
    design = "chip", "objective", "bits", "steps"
    return [
        make_table(f"Designs, on {size}", (*design, "cores", "error", "accuracy"), designs, None),
        make_table(
            "Estimates per inference",
            (*design, "cores alone", "system", "real time", "power in real time", "latency"),
            costs,
            most=None,
        ),
        make_table("How to read them", (), _notes(ran) if ran else ()),
        *_baselines(ran),
        make_table("Does not fit", (), refused),
    ]


def _design(point: Point) -> tuple[object, ...]:
    return point.chip, point.objective, point.weight_bits, point.steps


def _power(point: Point) -> str:
    lines = [si(point.realtime_power_w, "W")]
    if point.system_j is not None and point.system_j != point.energy_j:
        lines.append(f"{si(point.realtime_system_power_w, 'W')} with processor")
    return Lines.of(lines + ["does not keep up"] * (point.keeps_up is False))


def _notes(ran: Sequence[Point]) -> Iterator[tuple[str, str]]:
    yield from ((f"energy: {figure}", f"is right for {use}") for figure, use in RIGHT_FOR.items())
    for p in {p.chip: p for p in ran}.values():
        if p.energy_j and p.energy_range_j:
            low, high = (f"{end / p.energy_j:.2g}×" for end in p.energy_range_j)
            standing = "by our errors on real chips" if "energy_j" in p.validated else "unvalidated"
            yield p.chip, f"the true energy may be {low} to {high} ours; {standing}"


def _baselines(ran: Sequence[Point]) -> Iterator[Table]:
    """For each length, the microcontrollers against the design that is best for each use."""
    for steps in dict.fromkeys(p.steps or 0 for p in ran):
        own = [p for p in ran if p.steps == steps]
        if not ((mcu := own[0].mcu) and mcu.macs):
            continue
        ann = f"An ANN for {counted(steps, 'step')} on microcontrollers"
        yield devices_table(mcu, f"{ann}, estimated: {mcu.macs:,} multiply-adds")
        live = min(own, key=lambda p: (not p.keeps_up, p.realtime_system_power_w or np.inf)).mcu
        stored = min(own, key=lambda p: p.system_j or np.inf).mcu
        assert live is not None
        assert stored is not None
        lines = (*live.verdict[:1], *stored.verdict[1:])
        yield make_table("Which side wins, against the best design", (), [[x] for x in lines])
