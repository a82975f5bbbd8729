"""A NIR graph's shape: nested graphs flattened, loops found, lost structure refused."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from neurocomp.base.errors import FileError, Problems
from neurocomp.base.limits import MAX_NESTING
from neurocomp.formats.hdf5 import group_in, text_in

NEURONS = ("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF", "Threshold")
LINEAR = (
    "Linear",
    "Affine",
    "Scale",
    "Conv1d",
    "Conv2d",
    "SumPool2d",
    "AvgPool2d",
    "Flatten",
    "Delay",
)


def flatten(stored: Mapping[str, Any], sums: bool) -> nx.DiGraph[str]:
    """Nodes carry `kind` and `fields`. The ports of a nested graph become "Identity" nodes.

    Without `sums`, several edges into an Output are the mark of a lost layer.
    """
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_edges_from(edges := _add_nodes(graph, stored, prefix=""))
    problems = Problems(FileError)
    problems.require(len(edges) == graph.number_of_edges(), "an edge is listed twice")
    for name, kind in graph.nodes(data="kind"):
        if kind is None:
            problems.add(f"an edge names the node {name!r}, which is missing")
        elif kind not in (*NEURONS, *LINEAR, "Input", "Output", "Identity"):
            problems.add(f"node {name!r} is a {kind}, which cannot be imported")
    problems.raise_any()
    _require_whole(graph, problems, sums and not _looks_traced(graph))
    return graph


def of_kind(graph: nx.DiGraph[str], kind: str) -> list[str]:
    return [name for name, own in graph.nodes(data="kind") if own == kind]


def _add_nodes(
    graph: nx.DiGraph[str], stored: Mapping[str, Any], prefix: str
) -> list[tuple[str, str]]:
    edges, ports = [], dict[str, dict[str, list[str]]]()
    for name in (nodes := group_in(stored, "nodes")):
        fields = group_in(nodes, name)
        if "type" not in fields:
            raise FileError(f"node {prefix + name!r} has no type")
        kind = text_in(fields, "type")
        if kind == "NIRGraph":
            edges += _add_nodes(graph, fields, f"{prefix}{name}.")
            inner = {
                f"{name}.{key}": text_in(node, "type") for key, node in fields["nodes"].items()
            }
            ports[name] = {
                port: [key for key in inner if inner[key] == port] for port in ("Output", "Input")
            }
        else:
            inside = prefix and kind in ("Input", "Output")
            graph.add_node(prefix + name, kind="Identity" if inside else kind, fields=fields)
    listed = np.asarray(stored.get("edges"))
    if listed.size % 2 or (listed.size and listed.dtype.kind != "U"):
        raise FileError("its edges must be pairs of the names of nodes")
    for pair in listed.reshape(-1, 2).tolist():
        ends = [
            ports[end][port] if end in ports else [end]
            for end, port in zip(pair, ("Output", "Input"), strict=True)
        ]
        if any(len(found) != 1 for found in ends):
            raise FileError(f"the edge {pair} leaves open which port of a nested graph it means")
        edges.append((prefix + ends[0][0], prefix + ends[1][0]))
    return edges


def _looks_traced(graph: nx.DiGraph[str]) -> bool:
    """Whether Rockpool's names or snnTorch's r show an exporter that loses what follows a sum."""
    for name, fields in graph.nodes(data="fields"):
        tau, r = (np.ravel(fields.get(key, fields.get(f"{key}_mem", ""))) for key in ("tau", "r"))
        real = tau.dtype == r.dtype == np.float32 and tau.shape == r.shape
        if re.search(r"_LIF\w*Torch$", name) or (real and np.allclose(tau, r * 1e-4, 1e-5, 0)):
            return True
    return False


def _require_whole(graph: nx.DiGraph[str], problems: Problems, sums: bool) -> None:
    inputs = of_kind(graph, "Input")
    reached = {*inputs}.union(*(nx.descendants(graph, name) for name in inputs))
    lost = "the exporter has lost part of the network; nc.from_torch needs no exporter"
    problems.require(inputs and of_kind(graph, "Output"), "it needs an Input and an Output")
    for name, kind in graph.nodes(data="kind"):
        feeders = list(graph.predecessors(name))
        if name not in reached and not feeders:
            problems.add(f"nothing feeds node {name!r}: {lost}")
        elif kind == "Output" and len(feeders) > 1 and not sums:
            problems.add(f"{' and '.join(map(repr, feeders))} all end in {name!r}: {lost}")
        elif kind in LINEAR and not graph.out_degree(name):
            problems.add(f"node {name!r} feeds nothing: {lost}")
        elif kind == "Input" and feeders:
            problems.add(f"the Input {name!r} is fed by {feeders[0]!r}")
    problems.raise_any()
    problems.require(len(reached) == len(graph), f"a loop has no input: {lost}")
    linear = graph.subgraph(name for name, kind in graph.nodes(data="kind") if kind not in NEURONS)
    problems.require(nx.is_directed_acyclic_graph(linear), "it has a loop without neurons")
    problems.raise_any()
    if nx.dag_longest_path_length(linear) > MAX_NESTING:
        raise FileError(f"more than {MAX_NESTING} nodes follow one another without neurons")


def closing_edges(graph: nx.DiGraph[Any], inputs: Iterable[Hashable]) -> set[tuple[Any, Any]]:
    """The edges that close a loop, on a depth-first walk from the inputs in the file's order."""
    closing, done = set(), set[Hashable]()
    for start in sorted(inputs, key=str):
        path = {start: iter(graph.successors(start))}
        while path:
            node = next(reversed(path))
            following = next(path[node], None)
            if following is None:
                done.add(path.popitem()[0])
            elif following in path:
                closing.add((node, following))
            elif following not in done:
                path[following] = iter(graph.successors(following))
    return closing
