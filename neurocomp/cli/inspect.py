"""Commands that run nothing: check, compile and chips."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

import neurocomp as nc
from neurocomp.base.errors import FitError, InputError
from neurocomp.cli.options import COMPILING, FEEDING, READING, Json, Model, Shared, sharing
from neurocomp.cli.overwriting import require_apart


@sharing(COMPILING, READING, FEEDING)
def check(
    model: Model,
    chips: Annotated[
        str | None, typer.Option(help="Several, with commas between, or all: a row for each.")
    ] = None,
    as_json: Json = False,
    *,
    shared: Shared,
) -> None:
    """Say whether a network fits a chip, and what rounding does to it."""
    from neurocomp.cli import loading, output
    from neurocomp.report.text import program_tables

    if chips is not None:
        _check_several(model, chips, as_json, shared)
        return
    try:
        program, _ = loading.load_with_inputs(model, shared, None)
    except FitError as error:
        if as_json:
            print(json.dumps({"fits": False, "problems": error.problems}, indent=2))
        raise
    output.show(as_json, {"fits": True, **program.summary()}, program_tables(program))


def _check_several(model: Path, chips: str, as_json: bool, shared: Shared) -> None:
    from neurocomp.cli import loading, output
    from neurocomp.studies.choosing import choice_table, try_chips

    if "chip" in shared:
        raise InputError("give --chip or --chips, not both")
    graph = loading.load_graph(model, shared)
    with loading.blaming(model), output.progress("compiling") as update:
        options = loading.compile_options(graph, shared, None, None)
        fits = try_chips(graph, chips.split(","), update, **options)
    output.show(as_json, [vars(fit) for fit in fits], [choice_table(fits)])
    if not any(fit.fits for fit in fits):
        raise typer.Exit(1)


@sharing(COMPILING, READING, FEEDING)
def compile(
    model: Model,
    out: Annotated[Path | None, typer.Option("--output", "-o", help="[default: MODEL.ncp]")] = None,
    as_json: Json = False,
    *,
    shared: Shared,
) -> None:
    """Compile a network and save the program."""
    from neurocomp.cli import loading, output
    from neurocomp.report.tables import Table
    from neurocomp.report.text import program_tables

    path = out or model.parent / f"{Path(model.name.removesuffix('.gz')).stem}.ncp"
    require_apart([path], shared, model)
    if not loading.is_program(path):
        raise InputError(f"{path}: that ending is a graph's; a program's is .ncp")
    program, _ = loading.load_with_inputs(model, shared, None)
    program.save(path)
    output.show(
        as_json,
        {"saved": str(path), **program.summary()},
        [*program_tables(program), Table("Saved", (), [[str(path)]])],
    )


def chips(
    name: Annotated[
        str | None, typer.Argument(help="A chip or TOML file, to list its numbers.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the chips, or every number of one with its source."""
    from neurocomp.chips import builtin_chips
    from neurocomp.chips.editing import numbers_of
    from neurocomp.cli import output
    from neurocomp.report.tables import Table

    if name is None:
        listed = builtin_chips()
        rows = [
            (
                chip.name,
                chip.description,
                "yes" if chip.has_energy else "unknown",
            )
            for chip in listed
        ]
        output.show(
            as_json,
            [chip.model_dump() for chip in listed],
            [Table("Chips", ("name", "what it is", "energy"), rows)],
        )
        return
    chip = nc.load_chip(name)
    numbers = []
    for key, value in numbers_of(
        chip.model_dump(
            exclude={"name", "description", "caveat", "errors_from", "sources", "provenance"}
        )
    ):
        note = chip.provenance.get(key)
        numbers.append(
            (
                key,
                "none" if value is None else str(value),
                note.evidence if note else "",
                note.source if note else "",
            )
        )
    tables = [
        Table(chip.name, ("key", "value", "evidence", "source"), numbers),
        Table("Sources", (), list(chip.sources.items())),
    ]
    output.show(
        as_json,
        chip.model_dump(),
        [*tables, Table("Note", (), [[note] for note in (chip.caveat, chip.errors_from) if note])],
    )
