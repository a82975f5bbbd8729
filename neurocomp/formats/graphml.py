"""GraphML, which knows only scalars and text names. Anything else travels as JSON in a string."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from neurocomp.base.archive import decode_name, encode_name, require_version
from neurocomp.base.errors import FileError, Problems
from neurocomp.base.files import parse_json, parsing, require_text_size, writing
from neurocomp.formats.node_link import plainest
from neurocomp.formats.values import VERSION, VERSION_KEY, decode, encode
from neurocomp.frontend.graph import Graph

_MARK = "json:"
_NAME, _EDGE_KEY, _MULTIGRAPH = "neurocomp_name", "neurocomp_key", "neurocomp_multigraph"
_UNSAFE_IN_XML = re.compile("^$|[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def _stored(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    stored = {}
    for key, value in attributes.items():
        if not isinstance(key, str) or _UNSAFE_IN_XML.search(key):
            raise FileError(f"rename its attribute {key!r}")
        plain = encode(value)
        text = (
            isinstance(plain, str)
            and not plain.startswith((_MARK, "["))
            and not _UNSAFE_IN_XML.search(plain)
        )
        stored[key] = plain if text or isinstance(plain, int | float) else _MARK + json.dumps(plain)
    return stored


def write_graphml(graph: Graph, path: Path) -> None:
    problems = Problems(FileError)
    plain: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    readable = all(isinstance(name, str) and not _UNSAFE_IN_XML.search(name) for name in graph)
    ids = {name: name if readable else f"n{number}" for number, name in enumerate(graph)}
    with problems.at("the graph"):
        plain.graph.update(
            _stored(graph.graph), **{VERSION_KEY: VERSION, _MULTIGRAPH: graph.is_multigraph()}
        )
    for name, attributes in graph.nodes(data=True):
        with problems.at(f"node {name!r}"):
            own = {} if readable else {_NAME: json.dumps(encode_name(name))}
            plain.add_nodes_from([(ids[name], _stored(attributes) | own)])
    edges: Any = (
        graph.edges(keys=True, data=True)
        if isinstance(graph, nx.MultiDiGraph)
        else graph.edges(data=True)
    )
    for number, (source, target, *key, attributes) in enumerate(edges):
        with problems.at(f"edge {source!r} → {target!r}"):
            own = {_EDGE_KEY: json.dumps(encode_name(key[0]))} if key else {}
            plain.add_edges_from(
                [(ids[source], ids[target], f"e{number}", _stored(attributes) | own)]
            )
    problems.raise_any()
    with writing(path) as draft:
        nx.write_graphml_xml(plain, draft)


def _restored(attributes: Mapping[str, Any]) -> dict[str, Any]:
    restored = dict(attributes)
    for key, value in attributes.items():
        if isinstance(value, str) and value.startswith(_MARK):
            restored[key] = decode(parse_json(value.removeprefix(_MARK)))
        elif (
            isinstance(value, str) and value.startswith("[") and key in ("size", "weight", "delay")
        ):
            restored[key] = parse_json(value)
    return restored


def read_graphml(path: Path) -> Graph:
    require_text_size(path)
    with parsing():
        stored: Any = nx.read_graphml(path, force_multigraph=True)
        root = ElementTree.parse(path).getroot()
    _require_declared_nodes(root, stored)
    if not stored.is_directed():
        raise FileError(
            "its graph is undirected; read it with networkx and use graph.to_directed()"
        )
    require_version(stored.graph.pop(VERSION_KEY, VERSION), VERSION)
    # NetworkX reads the defaults of a key, but does not apply them.
    node_defaults, edge_defaults = (
        stored.graph.pop(f"{kind}_default", {}) for kind in ("node", "edge")
    )
    if not isinstance(node_defaults, dict) or not isinstance(edge_defaults, dict):
        raise FileError("rename its graph's attribute node_default or edge_default")
    multigraph = stored.graph.pop(_MULTIGRAPH, False)
    graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    graph.graph.update(_restored(stored.graph))
    names = {}
    for node, attributes in stored.nodes(data=True):
        names[node] = (
            decode_name(parse_json(str(attributes.pop(_NAME)))) if _NAME in attributes else node
        )
        graph.add_nodes_from([(names[node], _restored(node_defaults | attributes))])
    for source, target, attributes in stored.edges(data=True):
        key = (
            decode_name(parse_json(str(attributes.pop(_EDGE_KEY))))
            if _EDGE_KEY in attributes
            else None
        )
        key = graph.add_edge(names[source], names[target], key)
        graph.edges[names[source], names[target], key].update(_restored(edge_defaults | attributes))
    return graph if multigraph else plainest(graph)


def _require_declared_nodes(root: ElementTree.Element, stored: Any) -> None:
    """NetworkX invents a node for a misspelt end, and merges edges or nodes that share an id."""
    declared = [node.get("id") for node in root.iterfind(".//{*}node")]
    for name in set(stored) - set(declared):
        raise FileError(f"an edge names {name!r}, which is not a node")
    if len(declared) != len(stored) or len(root.findall(".//{*}edge")) != stored.number_of_edges():
        raise FileError("it holds several graphs, or nodes or parallel edges that share an id")
