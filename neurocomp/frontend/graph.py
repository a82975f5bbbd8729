"""From a NetworkX graph to a `Network`, reporting every problem at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, get_args

import networkx as nx
import numpy as np

from neurocomp.base.arrays import positive_number, whole_number
from neurocomp.base.errors import GraphError, NeurocompError, Problems, warn
from neurocomp.base.limits import MAX_NEURONS, MAX_WEIGHT_BITS
from neurocomp.frontend.edges import Edge, EdgeReader
from neurocomp.frontend.merging import PlacedEdge, make_projections
from neurocomp.frontend.nodes import NodeSpec, make_populations, read_node
from neurocomp.frontend.plastic import (
    Placed,
    plastic_projections,
    silent_traces,
    with_third_factors,
)
from neurocomp.frontend.spelling import graph_mistake
from neurocomp.frontend.wires import WireReader, Wires
from neurocomp.ir.network import Network, Population
from neurocomp.ir.nodes import AnswerBy, Node, Nodes, PlasticEdge
from neurocomp.ir.parameters import Option
from neurocomp.ir.projection import Projection, plastic_among
from neurocomp.ir.timing import TightLoopError, lags, same_step_depths
from neurocomp.models.equations import Equations
from neurocomp.models.lif import Lif

Graph: TypeAlias = "nx.DiGraph[Any]"


class _ReadEdge(NamedTuple):
    name: str
    source: Hashable
    target: Hashable
    key: Hashable
    edge: Edge


def require_directed(graph: Any) -> None:
    if not isinstance(graph, nx.Graph):
        raise GraphError(
            f"expected a networkx.DiGraph, not {type(graph).__name__}; nc.load reads "
            "one from a file, and program.save stores a program"
        )
    if not graph.is_directed():
        raise GraphError("the graph is undirected; graph.to_directed() gives each edge both ways")


def to_network(graph: Graph, outputs_apart: bool = False) -> Network:
    """With `outputs_apart`, single neurons that are outputs are fused only with one another."""
    require_directed(graph)
    problems = Problems(GraphError)
    dt = _time_step(graph, problems)
    bits = graph.graph.get("weight_bits")
    with problems.at("the graph"):
        bits = None if bits is None else whole_number(bits, "weight_bits", 2, MAX_WEIGHT_BITS)
    answer_by = graph.graph.get("answer_by", "sum")
    with problems.at("the graph"):
        Option(get_args(AnswerBy)).read("answer_by", answer_by, ())
    binary = graph.graph.get("binary", False)
    problems.require(
        isinstance(binary, bool | np.bool_),
        f"the graph's binary is {binary!r}; it must be True or False",
    )
    ignored: set[str] = set()
    specs = _read_nodes(graph, ignored, problems)
    reader = EdgeReader(dt, ignored)
    edges, wires = _read_edges(graph, specs, reader, problems)
    outputs, stages = _outputs(graph, specs), _stages(specs, edges, wires, problems)
    apart = {name: (stages.get(name), "output") for name in outputs if outputs_apart}
    populations, places = make_populations(specs, {**stages, **apart}, dt, problems)
    for name, node in places.items():
        variables = populations[node.population].variables
        if variables and "spikes" not in variables and graph.out_degree(name):
            problems.add(
                f"node {name!r} is a read-out, which sends no spikes, so no edge can leave it"
            )
    for output in outputs:
        if output in places and not populations[places[output].population].variables:
            problems.add(f"node {output!r}: a current input cannot be an output")
    problems.raise_any()

    projections, plastic = _projections(edges, wires, places, populations)
    notes = [str(graph.graph[key]) for key in ("note", "conversion") if key in graph.graph]
    if ignored:
        notes.append(f"ignored attributes: {', '.join(sorted(ignored))}")
    own_rules = {spec.model.name for spec in specs.values() if issubclass(spec.model, Equations)}
    if own_rules and graph.graph.get("integration") == "exact":
        notes.append(
            f"integration='exact' is for the LIF family, not {', '.join(sorted(own_rules))}"
        )
    notes += [note for own in plastic_among(projections) for note in silent_traces(own)]
    if reader.rounded_delays:
        notes.append(f"{reader.rounded_delays:,} delays were rounded to whole steps")
    if reader.truncated:
        warn(*reader.truncated)
    network = Network(
        dt,
        tuple(populations),
        tuple(projections),
        Nodes(places, outputs, answer_by, tuple(plastic), bool(binary)),
        (*notes, *reader.truncated[:20]),
        bits,
        folded_at=str(graph.graph["folded_at"]) if "folded_at" in graph.graph else None,
    )
    network.verify()
    # An edit since training makes it a graph like any other.
    chip, _, fingerprint = str(graph.graph.get("trained_for", "")).rpartition(" ")
    return (
        replace(network, trained_for=chip)
        if chip and fingerprint == network.fingerprint()
        else network
    )


def _projections(
    edges: Sequence[_ReadEdge],
    wires: Sequence[Wires],
    places: Mapping[Hashable, Node],
    populations: Sequence[Population],
) -> tuple[list[Projection], list[PlasticEdge]]:
    fixed, learning = [], []
    for name, source, target, key, edge in edges:
        if edge.plasticity:
            between = Projection(name, 0, 0, *edge[:4], plasticity=edge.plasticity)
            learning.append(Placed(source, target, key, between))
        else:
            fixed.append(PlacedEdge(name, places[source], places[target], edge))
    plastic, named = plastic_projections(learning, places, populations)
    projections = [*make_projections(fixed, wires, list(places.values()), populations), *plastic]
    problems = Problems(GraphError)
    projections = with_third_factors(projections, populations, problems)
    problems.raise_any()
    return [part for p in projections for part in _by_current(p, populations)], named


def _by_current(projection: Projection, populations: Sequence[Population]) -> Iterator[Projection]:
    """Where a LIF has two synaptic currents, negative weights lead into the second."""
    model, values = populations[projection.target].model, projection.weights.values
    if not (
        isinstance(model, Lif)
        and model.has_two_currents
        and projection.port == "input"
        and populations[projection.source].role != "current"
    ):
        yield projection
    elif projection.plasticity:
        low, high = projection.plasticity.limits
        if low < 0 < high:
            raise GraphError(
                f"edge {projection.name}: its weights could change sign, and with it their time "
                "constant; keep w_min and w_max on one side of 0"
            )
        yield replace(projection, port="inh" if low < 0 else "input")
    else:
        yield from [projection.select(values > 0)] * bool((values > 0).any())
        yield from [replace(projection.select(values < 0), port="inh")] * bool((values < 0).any())


def mark_as_trained(graph: Graph, chip: str) -> None:
    graph.graph["trained_for"] = f"{chip} {to_network(graph).fingerprint()}"


def _time_step(graph: Graph, problems: Problems) -> float:
    for key in graph.graph:
        if key not in ("dt", "integration") and (mistake := graph_mistake(str(key))):
            problems.add(mistake)
    problems.require(len(graph), "the graph has no nodes")
    with problems.at("the graph"):
        return positive_number(graph.graph.get("dt", 1.0), "dt")
    return 1.0


def _read_nodes(graph: Graph, ignored: set[str], problems: Problems) -> dict[Hashable, NodeSpec]:
    specs, shared = {}, {}
    with problems.at("the graph"):
        if "integration" in graph.graph:
            method = Lif.parameters["integration"].read(
                "integration", graph.graph["integration"], ()
            )
            shared["integration"] = method
    for name, attributes in graph.nodes(data=True):
        own = Problems(GraphError)
        try:
            specs[name] = read_node(attributes, shared, ignored, own)
        except NeurocompError as error:
            own.found += error.problems
        problems.found += [f"node {name!r}: {problem}" for problem in own.found]
    if (total := sum(spec.size for spec in specs.values())) > MAX_NEURONS:
        problems.add(f"the graph has {total:,} neurons; the limit is {MAX_NEURONS:,}")
        problems.raise_any()
    return specs


def _read_edges(
    graph: Graph, specs: Mapping[Hashable, NodeSpec], reader: EdgeReader, problems: Problems
) -> tuple[list[_ReadEdge], list[Wires]]:
    edges, wire_reader = [], WireReader(reader, specs)
    listed: Any = (
        graph.edges(keys=True, data=True)
        if isinstance(graph, nx.MultiDiGraph)
        else ((source, target, None, own) for source, target, own in graph.edges(data=True))
    )
    for source, target, key, attributes in listed:
        if not wire_reader.take(source, target, attributes) and source in specs and target in specs:
            with problems.at(f"edge {source!r} → {target!r}"):
                name = f"{source} → {target}"
                parts = reader.read(name, attributes, specs[source], specs[target])
                edges += [_ReadEdge(name, source, target, key, part) for part in parts]
    return edges, list(wire_reader.wires())


def _stages(
    specs: Mapping[Hashable, NodeSpec],
    edges: list[_ReadEdge],
    wires: list[Wires],
    problems: Problems,
) -> dict[Hashable, tuple[int, int]]:
    """When each node is updated: its lag on a chip, and its place within a step."""
    index = {name: at for at, name in enumerate(specs)}
    links = [(index[own.source], index[own.target], int(np.min(own.edge.delay))) for own in edges]
    if all(delay for *_, delay in links) and all(own.delays.all() for own in wires):
        return {}
    for own in wires:
        links += zip(
            own.sources.tolist(),
            own.targets.tolist(),
            own.delays.astype(np.int64).tolist(),
            strict=True,
        )
    try:
        depths = same_step_depths(len(specs), ((s, t, delay == 0) for s, t, delay in links))
    except nx.NetworkXUnfeasible:
        names, instant = list(specs), nx.DiGraph(link[:2] for link in links if not link[2])
        loop = [repr(names[source]) for source, _ in nx.find_cycle(instant)]
        problems.add(
            f"the loop {' → '.join([*loop, loop[0]])} has delay=0 all the way round; "
            "give its edges a delay of at least one step"
        )
        return {}
    try:
        late = lags(len(specs), links)
    except TightLoopError as tight:  # It runs in float; its nodes stay apart, for a chip to name.
        late = [0] * len(specs)
        for at in tight.vertices:
            late[at] = -1 - at
    return dict(zip(specs, zip(late, depths, strict=True), strict=True))


def _outputs(graph: Graph, specs: Mapping[Hashable, NodeSpec]) -> tuple[Hashable, ...]:
    stated = {name: spec.given["output"] for name, spec in specs.items() if "output" in spec.given}
    marked = [name for name, mark in stated.items() if np.isscalar(mark) and mark]
    allowed = [name for name in specs if name not in stated and specs[name].model.name != "input"]
    neurons = [name for name in allowed if specs[name].model.ports] or allowed
    ends = [name for name in neurons if all(other == name for other in graph.successors(name))]
    return tuple(marked or ends or neurons)
