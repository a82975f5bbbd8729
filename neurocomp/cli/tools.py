"""The other commands: demo, export, explore and setup-lava."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer

import neurocomp as nc
from neurocomp.base.errors import BackendError, InputError, Lines, choices, printable
from neurocomp.cli.evaluate import result_data
from neurocomp.cli.options import (
    COMPILING,
    FEEDING,
    INPUT,
    READING,
    Json,
    Model,
    Shared,
    Steps,
    sharing,
)
from neurocomp.cli.overwriting import require_apart
from neurocomp.cli.reports import command_line


def demo(
    context: typer.Context,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    as_json: Json = False,
) -> None:
    """Classify handwritten digits on an emulated Loihi."""
    from neurocomp import demo as digits
    from neurocomp.cli import output
    from neurocomp.report.tables import Table
    from neurocomp.report.text import program_tables, result_tables

    with output.progress("compiling and running (the first run also compiles kernels)"):
        program, (spikes, labels) = nc.compile(digits.classifier()), digits.test_set()
        result = program.run(spikes)
    if report:
        result.report(report, labels, "Handwritten digits", command=command_line(context))
    accuracy = result.accuracy(labels)
    tables = [
        Table("Demo", (), [[Lines.of(digits.DESCRIPTION.splitlines())]]),
        *program_tables(program)[:3],
        *result_tables(result, accuracy),
    ]
    output.show(as_json, result_data(result, accuracy), tables)


@sharing(INPUT, COMPILING, READING, FEEDING)
def export(
    model: Model,
    to: Annotated[str, typer.Option(help="lava or ranc (a folder), nir or xylo (a file).")],
    out: Annotated[Path, typer.Option("--output", "-o")],
    steps: Steps = None,
    layout: Annotated[
        Literal["auto", "core", "population"],
        typer.Option(help="Lava: a Process for each core, or for each population."),
    ] = "auto",
    force: Annotated[
        bool, typer.Option("--force", help="Write into a folder that is not empty.")
    ] = False,
    *,
    shared: Shared,
) -> None:
    """Write a Lava project, a NIR file, a Xylo's configuration, or TrueNorth's for RANC."""
    from neurocomp.cli import chip_exports, loading
    from neurocomp.formats.nir.writer import write_nir

    require_apart([out], shared, model)
    if to == "lava":
        from neurocomp_lava.export import PROJECT_FILES

        require_apart([out / name for name in PROJECT_FILES], shared, model)
        program, inputs = loading.load_with_inputs(model, shared, steps)
        nc.export_lava(
            program, out, inputs, steps, layout=layout, seed=shared.get("seed", 0), overwrite=force
        )
        print(printable(f"wrote {out}; run it with: python {out / 'run.py'}"))
    elif to == "nir":
        graph = loading.load_graph(model, shared)
        with loading.blaming(model):
            write_nir(graph, out)
        print(
            f"wrote {printable(out)}; NIR does not record the step, so read it with dt = "
            f"{graph.graph.get('dt', 1) / 1000:g}"
        )
    elif to == "xylo":
        chip_exports.write_xylo(model, out, steps, shared)
    elif to == "ranc":
        chip_exports.write_ranc(model, out, steps, force, shared)
    else:
        raise InputError(f"--to is {to!r}; {choices(to, ('lava', 'nir', 'xylo', 'ranc'))}")


def explore(chip: str = "loihi1") -> None:
    """Open a window with one neuron under sliders."""
    from matplotlib import pyplot

    from neurocomp.explorer import Explorer

    explorer = Explorer(chip)
    if explorer.figure.canvas.required_interactive_framework is None:
        raise BackendError(
            "Matplotlib cannot open a window here; it needs a display, and Tk or PySide6. "
            "In a notebook with %matplotlib widget, call neurocomp.explorer.Explorer()"
        )
    pyplot.show()


def setup_lava() -> None:
    """Install Lava into a private folder, leaving your own packages alone."""
    from neurocomp.cli import output
    from neurocomp_lava import install

    with output.progress("installing Lava"):
        folder = install()
    print(f"Lava is in {printable(folder)}")
