"""The order that same-step (`delay=0`) edges impose."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx


def same_step_depths(count: int, edges: Iterable[tuple[int, int, bool]]) -> list[int]:
    """How many same-step edges lead up to each vertex. Edges are (source, target, same step).

    Raises `networkx.NetworkXUnfeasible` where they form a loop.
    """
    graph: nx.DiGraph[int] = nx.DiGraph((s, t) for s, t, same_step in edges if same_step)
    depths = [0] * count
    for depth, generation in enumerate(nx.topological_generations(graph)):
        for vertex in generation:
            depths[vertex] = depth
    return depths


def lags(count: int, edges: Iterable[tuple[int, int, bool]]) -> list[int]:
    """How late each vertex starts, so that every same-step edge outside a loop gains a step."""
    gains: dict[tuple[int, int], bool] = {}
    for source, target, same_step in edges:
        gains[source, target] = same_step or gains.get((source, target), False)
    if not any(gains.values()):
        return [0] * count
    graph: nx.DiGraph[int] = nx.DiGraph(list(gains))
    loops = nx.condensation(graph)
    late = [0] * count
    for loop in nx.topological_sort(loops):
        members = loops.nodes[loop]["members"]
        arrivals = (
            late[source] + gains[source, member]
            for member in members
            for source in graph.predecessors(member)
            if source not in members
        )
        start = max(arrivals, default=0)
        for member in members:
            late[member] = start
    return late
