"""One self-contained page about a run. It holds no script and asks nothing of the network."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from neurocomp.base.errors import printable
from neurocomp.base.files import PathLike, writing
from neurocomp.base.units import counted, run_size, si
from neurocomp.cost.advice import Advice
from neurocomp.cost.estimate import RIGHT_FOR, Cost
from neurocomp.ir.circuit import Circuit
from neurocomp.report import activity_plots, chip_plots, costs
from neurocomp.report.activity_plots import one_sample
from neurocomp.report.tables import Table
from neurocomp.report.text import answers_table, counts_table, program_tables
from neurocomp.runs.run import Run

_SHOWN_NODES = 4


class Picture(NamedTuple):
    caption: str
    png: str


class Closeup(NamedTuple):
    """The first sample with `record` kept, on the chip and, if there is a float form, in that."""

    record: Mapping[Hashable, Sequence[str]]
    fixed: Run
    real: Run | None


class Section(NamedTuple):
    title: str
    pictures: list[Picture]
    tables: list[Table]


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("neurocomp.report"), autoescape=True)


def as_html(tables: Iterable[Table]) -> str:
    return _templates().get_template("tables.html").render(tables=tables)


def _picture(caption: str, draw: Callable[..., Any], height: float = 3.0) -> Picture:
    figure = Figure((9.5, height), dpi=130, layout="constrained")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The tables show the names that the font lacks.
        draw(ax=figure.add_subplot())
        figure.savefig(png := io.BytesIO(), format="png")
    return Picture(caption, base64.b64encode(png.getvalue()).decode())


def write_report(
    result: Run,
    cost: Cost,
    advice: Advice,
    closeup: Closeup,
    path: PathLike,
    accuracy: float | None,
    title: str,
) -> Path:
    """Writes the page about a run on a chip."""
    program = result.program
    assert program is not None
    mapping = program.mapping
    verdict = [
        ("Fits", counted(mapping.n_cores, "core"), f"on {mapping.n_chips} × {program.chip.name}")
        if mapping.target.knows_cores
        else ("Fits", "layer limits", f"of {program.chip.name}; its cores are not public"),
        *(
            []
            if accuracy is None
            else [
                (
                    "Accuracy",
                    f"{accuracy:.1%}",
                    f"of {counted(result.samples, 'sample')}, {result.unanswered:,} unanswered",
                )
            ]
        ),
        ("Latency of the cores", si(cost.latency_s, "s"), cost.range_text("latency_s")),
        ("Overflows", f"{result.counts.overflows:,}", f"{result.counts.saturations:,} saturations"),
    ]
    facts, populations, projections, learning, limits, notes = program_tables(program)
    bars = 1.2 + 0.3 * min(len(program.circuit.populations), 24)
    energy = (
        [_picture("Energy by population and term", partial(chip_plots.energy, result), bars)]
        if cost.energy_j
        else []
    )
    errors = (
        [
            _picture(
                "Error of each edge's weights",
                partial(chip_plots.quantisation_error, program),
                bars,
            )
        ]
        if program.findings.weights
        else []
    )
    sections = [
        Section(
            "What an inference costs",
            [],
            [costs.figures_table(cost), *costs.baseline_tables(cost), *costs.advice_tables(advice)],
        ),
        Section(
            "The network",
            [_picture("Populations and projections", partial(chip_plots.network, program), 2.4)],
            [facts, populations, learning],
        ),
        Section(
            "The mesh",
            [_picture("Core use and link traffic", partial(chip_plots.mesh, result), 3.6)],
            [limits],
        )
        if mapping.target.knows_cores and (mapping.n_cores > 1 or program.chip.mesh.cores > 1)
        else Section("Limits", [], [limits]),
        Section(
            "Energy",
            energy,
            [costs.terms_table(cost), counts_table(result), answers_table(result, accuracy)],
        ),
        Section("Activity", list(_activity(closeup)), []),
        Section("Quantisation", errors, [projections]),
        Section(
            "Assumptions",
            [],
            [
                costs.assumptions_table(cost),
                notes,
                Table("Sources", (), list(program.chip.sources.items())),
            ],
        ),
    ]
    subtitle = (
        f"Estimates per inference, from {run_size(result.samples, result.steps)}. Nothing here "
        "was measured on a chip."
    )
    page = (
        _templates()
        .get_template("report.html")
        .render(
            title=printable(title),
            subtitle=subtitle,
            verdicts=(verdict, _energy_tiles(cost)),
            sections=sections,
        )
    )
    with writing(Path(path)) as draft:
        draft.write_text(page, "utf-8")
    return Path(path)


def _energy_tiles(cost: Cost) -> list[tuple[str, str, str]]:
    watts = ", ".join(
        filter(None, (si(cost.realtime_power_w, "W"), costs.with_processor_text(cost)))
    )
    power = f"{watts}; {cost.pace_text()}" * bool(cost.realtime_power_w)
    figures = ("energy_j", ""), ("system_j", ""), ("realtime_j", power)
    return [
        (
            f"Energy: {name}",
            si(getattr(cost, figure), "J"),
            "\n".join(filter(None, (cost.range_text(figure), more, f"For {use}"))),
        )
        for (name, use), (figure, more) in zip(RIGHT_FOR.items(), figures, strict=True)
    ]


def shown_variables(circuit: Circuit) -> dict[Hashable, Sequence[str]]:
    """What a `Closeup` is to record: the first few nodes and the last."""
    on_chip = [
        name for name, node in circuit.nodes.places.items() if node.population in circuit.on_chip
    ]
    variables = {
        name: circuit.populations[circuit.nodes[name].population].variables
        for name in on_chip[: _SHOWN_NODES - 1] + on_chip[-1:]
    }
    return {
        name: [x for x in ("spikes", "v") if x in own] or own[:1] for name, own in variables.items()
    }


def _activity(closeup: Closeup) -> Iterator[Picture]:
    record, fixed, real = closeup
    for name in record:
        busiest = 0
        if "spikes" in record[name]:
            busiest = int(np.abs(one_sample(fixed, name, "spikes")).sum(axis=0).argmax())
            yield _picture(
                f"Spikes of {name}, first sample",
                partial(activity_plots.raster, fixed, name, real, neurons=300),
                2.6,
            )
        for variable in set(record[name]) - {"spikes"}:
            draw = partial(
                activity_plots.voltage, fixed, name, real, neuron=busiest, variable=variable
            )
            yield _picture(f"{variable} of one neuron of {name}, first sample", draw, 2.0)
