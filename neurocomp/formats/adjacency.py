"""Connectomes as an adjacency matrix, with or without the names of the neurons."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from neurocomp.base.errors import FileError
from neurocomp.formats.neuron_names import neuron_names
from neurocomp.formats.table import Table, key
from neurocomp.frontend.graph import Graph


def _with_header(table: Table) -> Table:
    """A first row of names looks like values where the neurons are numbered."""
    corner, *top = (cells[0] for cells in table.columns)
    side = table.columns[0][1:]
    if table.header or not side or (corner and not table.doubtful):
        return table
    if corner and not set(top) <= set(side):
        return table
    columns = [cells[1:] for cells in table.columns]
    return replace(table, header=[corner, *top], columns=columns, lines=table.lines[1:])


def may_be_matrix(table: Table) -> bool:
    table = _with_header(table)
    width = len(table.columns)
    if width < 2 or not all(
        table.is_numeric(at) or not any(table.columns[at]) for at in range(1, width)
    ):
        return False
    if list(table.header) == [str(at) for at in range(width)] and width != len(table.lines):
        return False  # pandas' column numbers, over a list.
    if table.header:
        shared = len(set(table.header[1:]) & set(table.columns[0]))
        if not table.header[0] and not table.is_numeric(0):
            return True
        if 2 * shared > width - 1 and len(set(table.columns[0])) == len(table.lines):
            return True
    elif not table.is_numeric(0):
        return width == len(table.lines) + 1
    return width == len(table.lines) and table.is_numeric(0)


def read_matrix(table: Table, rows: str | None, scale: float) -> Graph:
    """`rows` says whether a row is a "source" or a "target"."""
    if rows not in (None, "source", "target"):
        raise FileError(f"rows is {rows!r}; it must be 'source' or 'target'")
    table, side, top = _labelled(_with_header(table))
    _require_clear_names(side, top)
    table = replace(table, columns=_with_zeros(table.columns))
    weights = np.array([table.numbers(at) for at in range(len(top))]).T
    # With three columns or fewer and no names, it could also be a list of edges.
    may_be_list = not table.header and len(top) <= 3
    symmetric = list(side) == list(top) and (weights == weights.T).all()
    if rows is None and (may_be_list or not symmetric):
        titles = ",".join(("source", "target", "weight", "delay")[: len(top)])
        other = f"; if each row is an edge, pass header={titles!r}" if may_be_list else ""
        if table.header and len(table.header) == len(table.lines):
            other = "; if each row is an edge, say which columns are source= and target="
        raise FileError(
            "it looks like an adjacency matrix; say whether each row is a source or a target, "
            f"with rows='source' (as in NetworkX) or rows='target'{other}"
        )
    if rows == "target":
        weights, side, top = weights.T, top, side
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from([*side, *top])
    graph.add_weighted_edges_from(
        (side[row], top[column], float(weights[row, column]) * scale)
        for row, column in np.argwhere(weights).tolist()
    )
    return graph


def _require_clear_names(side: Sequence[str], top: Sequence[str]) -> None:
    for names in (side, top):
        for name, count in Counter(names).items():
            if count > 1 or not name:
                raise FileError(f"each row and column needs a name of its own; {name!r} is not one")
    # R puts an X before a name that starts with a digit, and a dot in place of a dash.
    unmatched = {key(name): name for name in set(side) - set(top)}
    for name in sorted(set(top) - set(side)):
        if row := unmatched.get(key(name)) or unmatched.get(name.removeprefix("X")):
            raise FileError(f"a row is named {row!r} and a column {name!r}; spell them alike")
    if list(top) == [str(at) for at in range(len(side))] and not set(side) & set(top):
        raise FileError("its rows have names, but its columns only numbers; name those too")


def _with_zeros(columns: Sequence[Sequence[str]]) -> list[list[str]]:
    """A blank is no synapse; but where zeros are written out, it is so only on the diagonal."""
    written = any("0" in cells or "0.0" in cells for cells in columns)
    return [
        [cell or ("" if written and row != at else "0") for row, cell in enumerate(cells)]
        for at, cells in enumerate(columns)
    ]


def _labelled(table: Table) -> tuple[Table, Sequence[str], Sequence[str]]:
    """The weights alone, the names of their rows, and those of their columns."""
    width, height = len(table.columns), len(table.lines)
    if table.header and (not table.header[0] or width != height or not table.is_numeric(0)):
        side, top = neuron_names(table.cells(0), table.header[1:])
        if list(top) == [f"V{at + 1}" for at in range(height)] and not set(side) & set(top):
            top = side  # R makes these up for columns that have no names.
        if table.header[0] and table.is_numeric(0) and not set(side) & set(top):
            raise FileError(f"its {height} rows have no names, and it has {width} columns")
        if side[-1].lower() in ("total", "sum", "all") or top[-1:] in (["Total"], ["All"]):
            raise FileError("its last row or column looks like a total; delete it")
        if not top:
            raise FileError("it has names but no weights")
        return table.only(range(1, width)), side, top
    if table.header:
        return table, table.header, table.header
    if width == height + 1 and not table.is_numeric(0):
        return table.only(range(1, width)), table.cells(0), table.cells(0)
    if width != height:
        raise FileError(
            f"it has {height} rows and {width} columns; a matrix that is not square needs the "
            "names of its neurons in the first row and column"
        )
    return table, (names := [str(at) for at in range(width)]), names
