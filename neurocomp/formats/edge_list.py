"""Connectomes: a table with a row for each connection, read into one node per neuron."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import FileError
from neurocomp.formats.adjacency import may_be_matrix, read_matrix
from neurocomp.formats.edge_signs import SIGN_TITLES, sign_column, signed
from neurocomp.formats.neuron_names import neuron_names
from neurocomp.formats.node_link import plainest
from neurocomp.formats.spreadsheet import Header
from neurocomp.formats.table import Names, Table, is_number, key, names_in, words
from neurocomp.formats.table_files import read_table
from neurocomp.formats.time_units import (
    MILLISECONDS,
    STEPS,
    require_no_other_unit,
    split_unit,
    unit_of,
)
from neurocomp.frontend.graph import Graph
from neurocomp.frontend.spelling import (
    EDGE_ATTRIBUTES,
    FORMAT_ATTRIBUTES,
    edge_mistake,
    misplaced_dynamics,
)

# A column's name; False for none; or None, to go by the titles.
Column: TypeAlias = str | bool | None

_USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "source": "source pre from src presynaptic pre_id pre_root_id bodyid_pre source_id "
        "pre_pt_root_id presynaptic_id pre_neuron from_node_id",
        "target": "target post to dst postsynaptic post_id post_root_id bodyid_post target_id "
        "post_pt_root_id postsynaptic_id post_neuron to_node_id",
        "weight": "weight weights w synapses syn_count count strength nbr",
        "port": "port",
    }.items()
}
_LOST = {"NA", "NaN", "nan", "None", "NULL", "null"}  # Among names that are numbers.
_DELAYS = ("delay", "delays", "latency", "latencies")
# A title with one of these words is never passed over unasked.
_TELLING_WORDS = {"delay": r".*delay|latenc|conduction|(lags?|ms)$", "port": r"ports?$|receptor"}
_TITLES = {key(name) for names in (*_USUAL_NAMES.values(), SIGN_TITLES, "ij") for name in names}


def read_edge_list(
    path: Path,
    source: str | None = None,
    target: str | None = None,
    weight: Column = None,
    sign: Column = None,
    scale: float = 1.0,
    signs: Mapping[str, float] | None = None,
    delay: Column = None,
    port: Column = None,
    time_unit: str | None = None,
    ignore: Names = (),
    header: Header = None,
    rows: str | None = None,
    undirected: bool | None = None,
) -> Graph:
    """An edge list, or an adjacency matrix. docs/files.md gives the options."""
    if numbers(scale, "scale").ndim:
        raise FileError(f"scale must be one number, not {scale!r}")
    given = {"source": source, "target": target, "weight": weight, "delay": delay, "port": port}
    table = read_table(path, _is_title, header)
    ignored = [table.column(name) for name in names_in(ignore, "ignore")]
    table = table.only([at for at in range(len(table.columns)) if at not in ignored])
    if len(table.columns) < 2:
        raise FileError("it has one column, but an edge needs a source and a target")
    has_ends = source or target or all(_found(table, end) for end in ("source", "target"))
    if rows is not None or (not has_ends and may_be_matrix(table)):
        for name, value in (
            given | {"sign": sign, "signs": signs, "time_unit": time_unit, "undirected": undirected}
        ).items():
            if value is not None:
                raise FileError(f"it is read as an adjacency matrix, so {name}= cannot apply")
        return read_matrix(table, rows, float(scale))

    table = _with_titles(table, header, bool(source or target))
    unwanted = [at for role in _TELLING_WORDS if given[role] is False for at in _like(table, role)]
    named = {table.column(own) for own in (*given.values(), sign) if isinstance(own, str)}
    table = table.only([at for at in range(len(table.columns)) if at not in {*unwanted} - named])
    columns = {role: _column(table, role, name) for role, name in given.items()}
    ends = _ends(table, columns["source"], columns["target"], header)
    if sign is None:
        columns["sign"] = sign_column(table, _spare(table, columns))
    else:
        columns["sign"] = None if sign is False else table.column(str(sign))
    _require_nothing_overlooked(table, columns, given)
    if undirected is None:
        _require_directed(table, _spare(table, columns))
    attributes = {"weight": (_weights(table, columns, signs) * float(scale)).tolist()}
    if columns["delay"] is not None:
        attributes["delay"] = _delays(table, columns["delay"], time_unit).tolist()
    elif time_unit is not None:
        raise FileError("it has no column of delays, so time_unit= cannot apply")
    if columns["port"] is not None:
        attributes["port"] = [cell or None for cell in table.columns[columns["port"]]]
    attributes |= _labels(table, _spare(table, columns))
    graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    graph.add_edges_from(
        (*pair, {name: own[row] for name, own in attributes.items() if own[row] is not None})
        for row, pair in enumerate(zip(*ends, strict=True))
    )
    if undirected:
        graph.add_edges_from([(b, a, own) for a, b, own in graph.edges(data=True) if a != b])
    return plainest(graph)


def _is_title(cell: str) -> bool:
    return key(cell) in _TITLES or split_unit(cell)[0] in _DELAYS


def _with_titles(table: Table, header: Header, ends_named: bool) -> Table:
    """Columns without names are source, target and weight, as NetworkX writes them."""
    width = len(table.columns)
    numbered = [title for title in table.header if title]
    if ends_named or numbered != [str(at) for at in range(len(numbered))]:
        if header is None and not ends_named and _first_row_is_an_edge(table):
            columns = [[top, *own] for top, own in zip(table.header, table.columns, strict=True)]
            lines = [table.lines[0] - 1, *table.lines]
            return replace(table, header=["source", "target"], columns=columns, lines=lines)
        return table
    if numbered:
        table, width = table.only(range(width - len(numbered), width)), len(numbered)
    usual = ["source", "target", "weight", "delay"]
    # Only names of one kind, with at most one number after them, leave no doubt.
    if (
        not 2 <= width <= 3
        or (width == 3 and not table.is_numeric(2))
        or table.is_numeric(0) != table.is_numeric(1)
        or any(not table.is_whole(at) for at in (0, 1) if table.is_numeric(at))
    ):
        index = [""] * (table.may_have_index and width > 3)
        example = ",".join((index + usual + [f"note{at}" for at in range(width)])[:width])
        raise FileError(
            f"it has no header; name its {width} columns in their order, as in header={example!r}"
        )
    first, *others = zip(*table.columns, strict=True)
    if header is None and first == tuple("012"[:width]) and first in others:
        raise FileError(
            "its first row comes again, and so may be column numbers; pass header=True if it "
            "is, or header=False if it is an edge"
        )
    if width == 3 and _may_be_indexed_pairs(table):
        raise FileError(
            "it has no header, and its first column counts the rows; pass "
            "header='source,target,weight', or header=',source,target' if that is a row index"
        )
    return replace(table, header=usual[:width])


def _may_be_indexed_pairs(table: Table) -> bool:
    """A chain or a ring starts each row with its number too, but goes on with the next."""
    rows, first, second = table.columns
    chained = list(first[:-1]) == list(rows[1:])
    return table.may_have_index and not chained and all(map(str.isdigit, second))


def _first_row_is_an_edge(table: Table) -> bool:
    """Two names are no header if one of them comes again as a neuron."""
    return len(table.header) == 2 and any(
        title and title in cells and not _is_title(title)
        for title in table.header
        for cells in table.columns
    )


def _found(table: Table, role: str) -> list[int]:
    if role == "delay":
        return [at for at, title in enumerate(table.header) if split_unit(title)[0] in _DELAYS]
    found = table.find(_USUAL_NAMES[role])
    if not found and role in ("source", "target") and len(table.find("ij")) == 2:
        return table.find("i" if role == "source" else "j")  # As in Brian2 and PyNN.
    return found


def _like(table: Table, role: str) -> list[int]:
    """The columns whose titles hint at this role."""
    telling = re.compile(_TELLING_WORDS[role])
    return [at for at, title in enumerate(table.header) if any(map(telling.match, words(title)))]


def _column(table: Table, role: str, name: Column) -> int | None:
    if name is not None:
        return None if name is False else table.column(str(name))
    found = _found(table, role)
    if len(found) > 1:
        options = " or ".join(f"{role}={table.header[at]!r}" for at in found)
        raise FileError(f"say which column is the {role}: {options}")
    return found[0] if found else None


def _spare(table: Table, columns: Mapping[str, int | None]) -> list[int]:
    return [at for at, title in enumerate(table.header) if title and at not in columns.values()]


def _ends(
    table: Table, source: int | None, target: int | None, header: Header
) -> list[Sequence[str]]:
    titles = ", ".join(filter(None, table.header))
    names = ",".join(["source", "target", *(f"note{at}" for at in range(len(table.header) - 2))])
    if header is None:
        first_two = [at for at in (source, target) if at is not None] or [0, 1]
        recurs = any(
            table.header[at] in table.columns[other] and not _is_title(table.header[at])
            for at in first_two
            for other in first_two
        )
        if recurs or any(map(is_number, table.header)):
            raise FileError(
                f"its first row ({titles}) looks like an edge; if so, name the columns, as in "
                f"header={names!r}, or else pass header=True"
            )
    if source is None or target is None or source == target:
        raise FileError(
            f"if its first row ({titles}) is an edge, name the columns, as in header={names!r}; "
            "if it is a header, say which columns are source= and target="
        )
    for at in (source, target):
        cells = dict.fromkeys(table.cells(at))
        marked = [cell for cell in cells if cell.startswith("#")]
        if all(map(is_number, cells.keys() - _LOST)):
            marked += cells.keys() & _LOST
        if 0 < len(marked) < len(cells):
            raise FileError(
                f"{table.place(at, marked[0])}, which may be a comment or a lost value; "
                "delete the row or rename the neuron"
            )
    titled = table.header[source], table.header[target]
    pairs = zip(table.lines, table.columns[source], table.columns[target], strict=True)
    if header is None and titled[0] in table.columns[source]:  # As where files were joined.
        for line in (line for line, *pair in pairs if tuple(pair) == titled):
            raise FileError(f"line {line} repeats the header; delete it, or pass header=True")
    return neuron_names(table.columns[source], table.columns[target])


def _require_nothing_overlooked(
    table: Table, columns: Mapping[str, int | None], given: Mapping[str, Column]
) -> None:
    spare = _spare(table, columns)
    for role in _TELLING_WORDS:
        for title in (table.header[at] for at in _like(table, role) if at in spare):
            if given[role] is None:
                raise FileError(
                    f"if the column {title!r} holds the {role}s, pass {role}={title!r}; "
                    f"if not, ignore={title!r}"
                )
    if given["weight"] is None and columns["weight"] is None:
        options = [
            f"weight={table.header[at]!r}"
            for at in spare
            if table.is_numeric(at) or "weight" in words(table.header[at])
        ]
        if options:
            raise FileError(
                f"say which column is the weight: {' or '.join(options[:12])}, or weight=False"
            )


def _require_directed(table: Table, spare: Sequence[int]) -> None:
    """Gephi says it in a column; KONECT and SNAP, in a comment."""
    places = [
        f"its column {table.header[at]!r}"
        for at in spare
        if {"Undirected", "undirected"} & {*table.columns[at]}
        or (
            key(table.header[at]) == "directed"
            and {"0", "false"} & {*map(str.lower, table.columns[at])}
        )
    ]
    if re.search(r"^% ?sym\b|\bundirected\b|\bsymmetric\b", table.remarks.lower()):
        places.append("a comment")
    if table.remarks.startswith("% bip"):
        raise FileError("it is bipartite, and each column numbers nodes of its own; rename them")
    for place in places:
        raise FileError(
            f"{place} calls edges undirected; pass undirected=True to give every row both ways, "
            "or undirected=False if each row is one directed edge"
        )


def _weights(
    table: Table, columns: Mapping[str, int | None], signs: Mapping[str, float] | None
) -> Array:
    weight, sign = columns["weight"], columns["sign"]
    weights = np.ones(len(table.lines)) if weight is None else table.numbers(weight)
    if sign is not None:
        return signed(table, sign, weights, signs or {})
    if signs:
        raise FileError("say with sign= which column signs= is for")
    return weights


def _delays(table: Table, column: int, time_unit: str | None) -> Array:
    title = table.header[column]
    unit = unit_of(title, time_unit)
    if unit == STEPS:
        raise FileError(
            f"its column {title!r} counts steps, but a delay is in ms; multiply it by dt, "
            "and name it delay"
        )
    if unit is None and words(title)[1:] and words(title)[-1] not in _DELAYS:  # "delay (min)"
        raise FileError(f"say what unit {title!r} is in, with time_unit='ms', 's' or 'us'")
    if unit is None:
        require_no_other_unit(table.remarks, title, "ms")
    return table.numbers(column) * MILLISECONDS[unit or "ms"]


def _labels(table: Table, spare: Sequence[int]) -> dict[str, Any]:
    """The other columns, as attributes. One of dynamics stays too, for the graph to refuse."""
    labels: dict[str, Any] = {}
    for at in spare:
        title, cells = table.header[at], table.columns[at]
        if title in FORMAT_ATTRIBUTES:
            labels[title] = table.numbers(at).tolist() if table.is_numeric(at) else table.cells(at)
        elif title in EDGE_ATTRIBUTES:
            continue  # Another was chosen for it, or it means nothing between single neurons.
        elif misplaced_dynamics(title, "edge") or not (mistake := edge_mistake(title)):
            labels[title] = cells
        elif not (_is_title(title) or key(title).startswith(("weight", "connect"))):
            raise FileError(f"{mistake} (ignore={title!r} leaves the column out)")
    return labels
