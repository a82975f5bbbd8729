"""Results go to standard output; progress goes to standard error, and only to a terminal."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from neurocomp.report.tables import Table, print_tables


def show(as_json: bool, data: Any, tables: Iterable[Table]) -> None:
    if as_json:
        print(json.dumps(data, indent=2, default=lambda value: value.tolist()))
    else:
        print_tables(tables, Console() if Console().is_terminal else Console(width=110))


@contextmanager
def progress(title: str) -> Iterator[Callable[[float | str], None]]:
    """Gives a function that takes the part done, or the name of a stage."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)

        def update(done: float | str) -> None:
            if isinstance(done, str):
                bar.update(task, description=f"{title}: {done}")
            else:
                bar.update(task, completed=done, total=1)

        yield update
