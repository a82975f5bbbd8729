"""Connectomes: a table with a row for each connection, read into one node per neuron."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from neurocomp.base.arrays import numbers
from neurocomp.base.errors import FileError
from neurocomp.formats.node_link import plainest
from neurocomp.formats.spreadsheet import Table, read_table
from neurocomp.frontend.graph import Graph
from neurocomp.frontend.spelling import EDGE_ATTRIBUTES, edge_mistake, misplaced_dynamics

_USUAL_NAMES = {
    "source": (
        "source",
        "pre",
        "from",
        "src",
        "presynaptic",
        "pre_id",
        "pre_root_id",
        "bodyid_pre",
    ),
    "target": (
        "target",
        "post",
        "to",
        "dst",
        "postsynaptic",
        "post_id",
        "post_root_id",
        "bodyid_post",
    ),
    "weight": ("weight", "weights", "w", "synapses", "syn_count", "count", "strength", "nbr"),
    "sign": ("sign", "polarity", "nt_type", "neurotransmitter", "transmitter"),
}
_SIGNS = {
    **dict.fromkeys(("+", "+1", "1", "1.0", "e", "exc", "excitatory"), 1),
    **dict.fromkeys(("-", "-1", "-1.0", "i", "inh", "inhibitory"), -1),
}


def read_edge_list(
    path: Path,
    source: str | None = None,
    target: str | None = None,
    weight: str | bool | None = None,
    sign: str | bool | None = None,
    scale: float = 1.0,
    signs: Mapping[str, float] | None = None,
) -> Graph:
    """Options name columns; False leaves one out. `signs` gives the meaning of, say, "GABA"."""
    table, factor = read_table(path), numbers(scale, "scale")
    if factor.ndim:
        raise FileError(f"scale must be one number, not {scale!r}")
    if not table.header:
        raise FileError("it has no header; add a first row such as source,target,weight")
    given = {"source": source, "target": target, "weight": weight, "sign": sign}
    columns = {role: _column(table, role, name) for role, name in given.items()}
    if columns["source"] is None or columns["target"] is None:
        raise FileError(
            f"say which of its columns ({', '.join(table.header)}) are source= and target="
        )
    delays = table.find(["delay"])
    others = [at for at in range(len(table.header)) if at not in (*columns.values(), *delays)]
    if sign is None and columns["sign"] is None:
        columns["sign"] = next((at for at in others if _holds_signs(table, at)), None)
    if (
        weight is None
        and columns["weight"] is None
        and (numeric := [table.header[at] for at in others if table.is_numeric(at)])
    ):
        raise FileError(
            f"say which column is the weight, as in weight={numeric[0]!r}, or pass weight=False"
        )

    weights = (
        [1.0] * len(table.rows) if columns["weight"] is None else table.numbers(columns["weight"])
    )
    if columns["sign"] is not None:
        weights = _signed(table, columns["sign"], weights, signs or {})
    attributes: dict[str, Sequence[Any]] = {"weight": [value * float(factor) for value in weights]}
    if delays:
        attributes["delay"] = table.numbers(table.column("delay"))
    for at in others:
        if at != columns["sign"] and (title := table.header[at]) not in EDGE_ATTRIBUTES:
            if "delay" in title.lower():
                raise FileError(f"if the column {title!r} holds delays in ms, name it delay")
            # A spare column of weights is dropped. One of dynamics stays, to be refused.
            if not edge_mistake(title) or misplaced_dynamics(title, "edge"):
                attributes[title] = [row[at] for row in table.rows]
    graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    ends = zip(table.cells(columns["source"]), table.cells(columns["target"]), strict=True)
    graph.add_edges_from(
        (*pair, {k: v[row] for k, v in attributes.items()}) for row, pair in enumerate(ends)
    )
    return plainest(graph)


def _column(table: Table, role: str, name: str | bool | None) -> int | None:
    if isinstance(name, str):
        return table.column(name)
    found = [] if name is False else table.find(_USUAL_NAMES[role])
    if len(found) > 1:
        raise FileError(
            f"say which column is the {role}: "
            f"{' or '.join(f'{role}={table.header[at]!r}' for at in found)}"
        )
    return found[0] if found else None


def _holds_signs(table: Table, column: int) -> bool:
    return any(row[column].lower() in ("inh", "inhibitory") for row in table.rows)


def _signed(
    table: Table, column: int, weights: Sequence[float], meanings: Mapping[str, float]
) -> list[float]:
    if not isinstance(meanings, Mapping) or any(
        numbers(value, "each of signs").ndim for value in meanings.values()
    ):
        raise FileError(f"signs is {meanings!r}; write it like {{'GABA': -1}}")
    known, signed = _SIGNS | {str(name).lower(): value for name, value in meanings.items()}, []
    for cell, weight, line in zip(table.cells(column), weights, table.lines, strict=True):
        sign = known.get(cell.lower().replace("\N{MINUS SIGN}", "-").replace(",", "."))
        if sign is None:
            raise FileError(
                f"line {line} has the sign {cell!r}; say what it means, as in "
                f"signs={{{cell!r}: -1}}, "
                "or pass sign=False"
            )
        if weight < 0 < sign:
            raise FileError(f"line {line} has a negative weight but the sign {cell!r}")
        signed.append(sign * abs(weight))
    return signed
