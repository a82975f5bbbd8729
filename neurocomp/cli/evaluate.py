"""Commands that run a network: run, compare and sweep."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import neurocomp as nc
from neurocomp.base.errors import InputError, printable
from neurocomp.base.files import writing
from neurocomp.cli.limits import Limits
from neurocomp.cli.options import (
    COMPILING,
    FEEDING,
    INPUT,
    READING,
    Classes,
    Json,
    Labels,
    Model,
    Shared,
    Steps,
    Workers,
    sharing,
)
from neurocomp.cli.overwriting import chip_files, require_apart
from neurocomp.cli.reports import command_line, reporting_refusal

if TYPE_CHECKING:
    from neurocomp.cost.estimate import Cost

_MAX_DEVIATION = 0.1


AnnMacs = Annotated[
    int | None,
    typer.Option(
        min=1, help="Your own ANN's multiply-adds an inference, for the microcontrollers."
    ),
]


def _limit(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Limits, per inference")


def _require_labels(labels: Path | None, classes: int | None) -> None:
    if classes and not labels:
        raise InputError("--classes says how to read --labels; give those too")


def result_data(
    result: nc.Result, accuracy: float | None, cost: Cost | None = None
) -> dict[str, Any]:
    assert result.program is not None
    data = {
        "chip": result.program.chip.name,
        "cores": result.program.mapping.n_cores,
        "samples": result.samples,
        "steps": result.steps,
    }
    return data | {
        "accuracy": accuracy,
        "unanswered": None if accuracy is None else result.unanswered,
        "counts": result.counts.to_dict(),
        "cost": (cost or result.cost).to_dict(),
    }


@sharing(INPUT, COMPILING, READING, FEEDING)
def run(
    context: typer.Context,
    model: Model,
    steps: Steps = None,
    labels: Labels = None,
    classes: Classes = None,
    backend: Annotated[str, typer.Option(help="emulator or lava.")] = "emulator",
    overflow: Annotated[
        Literal["raise", "count"],
        typer.Option(help="With count, go on past the compiled range, as the chip would."),
    ] = "raise",
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    out: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the output as .npy.")
    ] = None,
    learnt: Annotated[
        Path | None, typer.Option(help="Save the graph with the weights that one sample taught it.")
    ] = None,
    ann_macs: AnnMacs = None,
    advice: Annotated[bool, typer.Option(help="Try changes that would save energy.")] = True,
    realtime: Annotated[
        bool, _limit("Let each step last dt; exit with 1 if the chip cannot keep up.", "--realtime")
    ] = False,
    system: Annotated[
        bool, _limit("Hold the system to the limits, and not the cores alone.", "--system")
    ] = False,
    max_energy: Annotated[float | None, _limit("Exit with 1 above these joules.")] = None,
    max_latency: Annotated[float | None, _limit("Exit with 1 above these seconds.")] = None,
    min_accuracy: Annotated[
        float | None, _limit("Exit with 1 below this share of right answers.")
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
    *,
    shared: Shared,
) -> None:
    """Run a network, and print its counts and estimated cost."""
    import numpy as np

    from neurocomp.api.advising import Advice
    from neurocomp.cli import loading, output
    from neurocomp.report.costs import advice_tables
    from neurocomp.report.text import program_tables, result_tables

    if out and out.suffix.lower() != ".npy":
        raise InputError(f"{out}: the output is saved in a file of its own, ending in .npy")
    _require_labels(labels, classes)
    limits = Limits(max_energy, max_latency, min_accuracy, system, realtime)
    if min_accuracy is not None and not labels:
        raise InputError("--min-accuracy needs --labels")
    require_apart([report, out, learnt], shared, model, labels)
    with reporting_refusal(report, model.name, context):
        program, inputs = loading.load_with_inputs(model, shared, steps)
    if learnt and (loading.is_program(model) or not program.circuit.plastic):
        raise InputError("--learnt needs a graph with an edge that learns")
    wanted = loading.load_labels(labels, shared)
    with (
        reporting_refusal(report, model.name, context),
        loading.executor_of(workers) as executor,
        output.progress("running") as update,
        loading.blaming(shared.get("input"), InputError),
    ):
        record: Any = None if labels or out else {}
        result = program.run(
            inputs,
            steps,
            record,
            backend,
            seed=shared.get("seed", 0),
            overflow=overflow,
            executor=executor,
            progress=update,
        )
    with loading.blaming(labels, InputError):
        accuracy = None if wanted is None else result.accuracy(wanted, classes)
    if out:
        with writing(out) as draft, draft.open("wb") as file:
            np.save(file, result.output)
    if learnt:
        nc.save(result.to_graph(loading.load_graph(model, shared)), learnt)
    with output.progress("trying changes"):
        advised = result.advice(limits.figure) if advice else Advice(limits.figure, (), ())
    cost = result.price(ann=ann_macs)
    priced = result.price(realtime=True, ann=ann_macs) if realtime else cost
    missed = list(limits.missed(priced, accuracy))
    if report:
        with output.progress("writing the report"):
            result.report(
                report,
                wanted,
                model.name,
                classes,
                ann=ann_macs,
                advice=advised,
                command=command_line(context),
                missed=missed,
            )
    output.show(
        as_json,
        result_data(result, accuracy, cost) | {"advice": asdict(advised), "missed": missed},
        [
            program_tables(program)[0],
            *result_tables(result, accuracy, cost),
            *advice_tables(advised),
        ],
    )
    if missed:
        typer.echo("\n".join(map(printable, missed)), err=True)
        raise typer.Exit(1)


@sharing(INPUT, COMPILING, READING, FEEDING)
def compare(
    model: Model,
    steps: Steps = None,
    min_agreement: Annotated[
        float, typer.Option(min=0, max=1, help="Exit with 1 below this share of equal answers.")
    ] = 0.95,
    max_deviation: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Exit with 1 if a population's rate is further than this share from float.  "
            "[default: 0.1 for a network that classifies nothing]",
        ),
    ] = None,
    as_json: Json = False,
    *,
    shared: Shared,
) -> None:
    """Compare a network in float with the same on a chip."""
    from neurocomp.cli import loading, output
    from neurocomp.studies.comparison import comparison_tables

    graph = loading.load_graph(model, shared)
    with loading.blaming(model):
        inputs = loading.load_inputs(graph, shared, steps)
        options = loading.compile_options(graph, shared, steps, inputs)
        with output.progress("comparing"):
            comparison = nc.compare(graph, inputs, steps=steps, **options)
    output.show(as_json, comparison.to_dict(), comparison_tables(comparison))
    if max_deviation is None and comparison.agreement is None:
        max_deviation = _MAX_DEVIATION
    if max_deviation is not None and comparison.deviation > max_deviation:
        worst = max(comparison.populations, key=lambda name: comparison.populations[name].deviation)
        typer.echo(
            f"node {worst!r} is {comparison.deviation:.1%} from float, over {max_deviation:.1%}",
            err=True,
        )
        raise typer.Exit(1)
    if comparison.agreement is not None and comparison.agreement < min_agreement:
        typer.echo(
            f"the answers agree in {comparison.agreement:.1%} of samples, under "
            f"{min_agreement:.1%}",
            err=True,
        )
        raise typer.Exit(1)


@sharing(INPUT, READING, FEEDING)
def sweep(
    model: Model,
    labels: Labels = None,
    classes: Classes = None,
    chips: Annotated[
        str,
        typer.Option(
            "--chips", "--chip", help="With commas between, as for the next three; or all."
        ),
    ] = "loihi1",
    objectives: Annotated[str, typer.Option("--objectives", "--objective")] = "energy",
    weight_bits: str | None = None,
    steps: str | None = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw accuracy against energy and latency here.")
    ] = None,
    ann_macs: AnnMacs = None,
    workers: Workers = None,
    as_json: Json = False,
    *,
    shared: Shared,
) -> None:
    """Try chips, objectives, weight bits and steps per inference."""
    from neurocomp.cli import loading, output
    from neurocomp.cost.estimate import RIGHT_FOR
    from neurocomp.studies.sweeping import sweep_tables

    _require_labels(labels, classes)
    require_apart([plot], shared, model, labels, *chip_files(chips.split(",")))
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot is {plot}; it must end in .png, .svg or .pdf")
    axes: dict[str, Any] = {"chips": chips.split(","), "objectives": objectives.split(",")}
    axes |= {
        name: loading.numbers_in(text, name, int)
        for name, text in (("weight_bits", weight_bits), ("steps", steps))
        if text
    }
    graph, longest = loading.load_graph(model, shared), max(axes.get("steps", [None]))
    with (
        loading.blaming(model),
        loading.executor_of(workers) as executor,
        output.progress("sweeping") as update,
    ):
        inputs = loading.load_inputs(graph, shared, longest)
        calibration = loading.calibration(graph, shared, longest, inputs)
        wanted = loading.load_labels(labels, shared)
        points = nc.sweep(
            graph,
            inputs,
            wanted,
            **axes,
            classes=classes,
            calibration=calibration,
            ann=ann_macs,
            executor=executor,
            progress=update,
        )
    output.show(
        as_json,
        [asdict(point) | {"right_for": RIGHT_FOR} for point in points],
        sweep_tables(points),
    )
    if plot:
        from matplotlib.figure import Figure

        figure = Figure((10, 4), layout="constrained")
        nc.plot.sweep(points, figure.subplots(1, 2, sharey=True))
        with writing(plot) as draft:
            figure.savefig(draft)
    if all(point.refused for point in points):
        raise typer.Exit(1)
