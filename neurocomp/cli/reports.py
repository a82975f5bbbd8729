"""What a command adds to a report: how it was called, and a page for when there is no result."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from neurocomp.base.errors import FitError, RangeError


def command_line(context: typer.Context) -> str:
    """Without folders, which would tell whoever is sent the page about this machine."""
    words = []
    for word in context.meta["arguments"]:
        option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        words.append(option + equals + (Path(value).name or value))
    return shlex.join(["neurocomp", *words])


@contextmanager
def reporting_refusal(report: Path | None, title: str, context: typer.Context) -> Iterator[None]:
    """Otherwise an earlier page at that path would go on saying that all is well."""
    try:
        yield
    except (FitError, RangeError) as error:
        if report:
            from neurocomp.report.page.writing import write_refusal

            write_refusal(error, report, title, command_line(context))
        raise
