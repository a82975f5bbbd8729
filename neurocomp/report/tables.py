"""Tables of plain text, and how a terminal shows them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from neurocomp.base.errors import printable

MOST_ROWS = 30


class Table(NamedTuple):
    """Without a header, the rows are (label, value) pairs or single notes."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def make_table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    most: int | None = MOST_ROWS,
) -> Table:
    listed = [[printable(cell) for cell in row] for row in rows]
    if most and len(listed) > most + 1:
        listed[most:] = [[f"and {len(listed) - most:,} more", *[""] * (len(listed[0]) - 1)]]
    return Table(title, header, listed)


def percent(share: float | None, decimals: int = 1) -> str:
    return "-" if share is None else f"{share:.{decimals}%}"


def print_tables(tables: Iterable[Table], console: Console) -> None:
    for number, table in enumerate(table for table in tables if table.rows):
        drawn = RichTable(
            box=box.SIMPLE_HEAD if table.header else None,
            show_header=bool(table.header),
            show_edge=False,
        )
        for title in table.header or table.rows[0]:
            drawn.add_column(Text(printable(title)), overflow="fold")
        for row in table.rows:
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text("\n" * bool(number) + printable(table.title), "bold"))
        console.print(drawn)


def as_text(tables: Iterable[Table]) -> str:
    print_tables(
        tables,
        Console(file=(text := io.StringIO()), width=100, color_system=None, force_jupyter=False),
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
