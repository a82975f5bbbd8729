"""NetworkX's node-link layout: as JSON, or in an archive that keeps arrays in binary."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx

from neurocomp.base.archive import (
    ArchiveWriter,
    decode_name,
    encode_name,
    open_zip,
    read_manifest,
    read_member,
    require_version,
)
from neurocomp.base.errors import FileError, Problems, choices
from neurocomp.base.files import parse_json, parsing, read_text, writing
from neurocomp.formats.values import VERSION, VERSION_KEY, decode, encode
from neurocomp.frontend.graph import Graph

# NetworkX 3.4 renamed this option, and Lava needs a NetworkX from before then.
_EDGES_OPTION = "edges" if "edges" in inspect.signature(nx.node_link_data).parameters else "link"


def _layout(graph: Graph, encoded: Callable[[Any], Any]) -> dict[str, Any]:
    problems = Problems(FileError)

    def encode_entry(
        place: str, entry: dict[str, Any], attributes: Mapping[Any, Any], *names: str
    ) -> dict[str, Any]:
        for key in attributes:  # NetworkX would overwrite one that is called "id", say.
            problems.require(
                isinstance(key, str) and key not in names, f"{place}: rename its attribute {key!r}"
            )
        with problems.at(place):
            return {k: encode_name(v) if k in names else encoded(v) for k, v in entry.items()}
        return {}

    layout: dict[str, Any] = nx.node_link_data(graph, **{_EDGES_OPTION: "edges"})
    ends = ("source", "target", "key") if graph.is_multigraph() else ("source", "target")
    layout["graph"] = encode_entry("the graph", graph.graph, graph.graph)
    layout["nodes"] = [
        encode_entry(f"node {name!r}", entry, own, "id")
        for entry, (name, own) in zip(layout["nodes"], graph.nodes(data=True), strict=True)
    ]
    layout["edges"] = [
        encode_entry(f"edge {source!r} → {target!r}", entry, own, *ends)
        for entry, (source, target, own) in zip(
            layout["edges"], graph.edges(data=True), strict=True
        )
    ]
    problems.raise_any()
    return layout


def _graph(layout: Any, decoded: Callable[[Any], Any]) -> Graph:
    # Not nx.node_link_graph: it invents nodes, merges edges, and fails on nested tuples as names.
    if (
        not isinstance(layout, dict)
        or "nodes" not in layout
        or len(layout.keys() & {"edges", "links"}) != 1
    ):
        raise FileError(
            'it is not a node-link graph, which has "nodes" and either "edges" or "links"'
        )
    if "dt" in layout:
        raise FileError('dt belongs among the graph\'s attributes: "graph": {"dt": ...}')
    if layout.get("directed", True) is not True:
        raise FileError("its graph is undirected; save graph.to_directed() instead")
    attributes = layout.get("graph", {})
    with parsing():  # NetworkX 1 wrote a list of pairs.
        attributes = dict(attributes)
    graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    graph.graph.update({key: decoded(value) for key, value in attributes.items()})
    for node in _entries(layout, "nodes"):
        if "id" not in node or (name := decode_name(node.pop("id"))) in graph:
            raise FileError(f'node {len(graph) + 1} needs an "id" of its own')
        graph.add_node(name)
        graph.nodes[name].update({key: decoded(value) for key, value in node.items()})
    for edge in _entries(layout, "edges" if "edges" in layout else "links"):
        ends = [decode_name(edge.pop(end, None)) for end in ("source", "target")]
        for name in ends:
            if name not in graph:
                raise FileError(
                    f"an edge names {name!r}, which is not a node; {choices(name, graph)}"
                )
        key = decode_name(edge.pop("key")) if layout.get("multigraph") and "key" in edge else None
        key = graph.add_edge(*ends, key=None if graph.has_edge(*ends, key) else key)
        graph.edges[ends[0], ends[1], key].update(
            {name: decoded(value) for name, value in edge.items()}
        )
    return graph if layout.get("multigraph") else plainest(graph)


def _entries(layout: dict[str, Any], name: str) -> list[dict[str, Any]]:
    entries = layout[name]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise FileError(f'its "{name}" must be a list of objects')
    return entries


def plainest(graph: nx.MultiDiGraph[Any]) -> Graph:
    """A DiGraph, unless there are parallel edges."""
    parallel = any(len(keys) > 1 for targets in graph.adj.values() for keys in targets.values())
    return graph if parallel else nx.DiGraph(graph)


def write_json(graph: Graph, path: Path) -> None:
    text = json.dumps({VERSION_KEY: VERSION, **_layout(graph, encode)})
    with writing(path) as draft:
        draft.write_text(text, "utf-8")


def read_json(path: Path) -> Graph:
    layout = parse_json(read_text(path))
    if isinstance(layout, dict):
        require_version(layout.get(VERSION_KEY, VERSION), VERSION)
    return _graph(layout, decode)


def write_npz(graph: Graph, path: Path) -> None:
    archive = ArchiveWriter()
    archive.write(path, "graph", VERSION, _layout(graph, partial(encode, put=archive.add)))


def read_npz(path: Path) -> Graph:
    with open_zip(path) as file:
        return _graph(
            read_manifest(file, "graph", VERSION)[0],
            partial(decode, get=partial(read_member, file)),
        )
