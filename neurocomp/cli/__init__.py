"""The command line. Heavy imports wait inside the commands, so that `--help` is quick.

Exit status: 0; 1 when a network does not fit or a comparison fails; 2 for bad input.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperGroup

from neurocomp import __version__
from neurocomp.base.errors import FitError, NeurocompError, NeurocompWarning, printable
from neurocomp.cli import evaluate, inspect, tools


class _Commands(TyperGroup):
    """Typer's own complaints repeat arguments as typed, and a shell may fill in any file's name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        with _printable_complaints():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _printable_complaints():
            return super().invoke(ctx)


@contextmanager
def _printable_complaints() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Their classes move between versions of Typer and Click.
        held = vars(error)
        if "message" in held and type(error).__name__ != "NoArgsIsHelpError":
            held["message"] = printable(held["message"])
        raise


app = typer.Typer(
    cls=_Commands,
    help="Compile spiking networks for neuromorphic chips, run them, and estimate their energy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    *(tools.demo, inspect.check, inspect.compile, evaluate.run, evaluate.compare, evaluate.sweep),
    *(tools.export, inspect.chips, tools.explore, tools.setup_lava),
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    pass


def _tell(kind: str, message: Any) -> None:
    ours = isinstance(message, NeurocompError | NeurocompWarning)  # These are printable already.
    print(f"{kind}: {message if ours else printable(message)}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
        try:
            app(arguments, prog_name="neurocomp")
        except NeurocompError as error:
            _tell("error", error)
            sys.exit(1 if isinstance(error, FitError) else 2)
        except MemoryError:
            _tell("error", "out of memory: the network, its inputs or its recording are too large")
            sys.exit(2)
