"""The order that same-step (`delay=0`) edges impose."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

import networkx as nx

_Delays: TypeAlias = dict[tuple[int, int], int]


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


class TightLoopError(Exception):
    """A loop whose delays add up to fewer steps than it has hops, so that no lags suit it."""

    def __init__(self, vertices: list[int], steps: int) -> None:
        super().__init__(vertices, steps)
        self.vertices, self.steps = vertices, steps


def lags(count: int, edges: Iterable[tuple[int, int, int]]) -> list[int]:
    """How late each vertex starts, so that delay + lag[target] - lag[source] is at least 1.

    Edges are (source, target, shortest delay). Raises `TightLoopError` where that cannot be.
    """
    delays: _Delays = {}
    for source, target, delay in edges:
        delays[source, target] = min(delay, delays.get((source, target), delay))
    if all(delays.values()):
        return [0] * count
    # Where no loop needs it, no delay is shortened: relays for fan-out take a step from it.
    late = _lags_between_loops(count, delays)
    if all(delay or late[target] > late[source] for (source, target), delay in delays.items()):
        return late
    return _smallest_lags(count, delays)


def _lags_between_loops(count: int, delays: _Delays) -> list[int]:
    """One lag for each loop, such that every same-step edge outside the loops gains a step."""
    graph: nx.DiGraph[int] = nx.DiGraph(list(delays))
    loops = nx.condensation(graph)
    late = [0] * count
    for loop in nx.topological_sort(loops):
        members = loops.nodes[loop]["members"]
        arrivals = (
            late[source] + (delays[source, member] == 0)
            for member in members
            for source in graph.predecessors(member)
            if source not in members
        )
        start = max(arrivals, default=0)
        for member in members:
            late[member] = start
    return late


def _smallest_lags(count: int, delays: _Delays) -> list[int]:
    """Longest paths by Bellman-Ford, with Tarjan's tree of which lag was derived from which.

    When a lag grows, those derived from it are out of date and are passed on no further. That
    keeps long chains quick, and shows a tight loop as soon as it closes.
    """
    leaving: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for (source, target), delay in delays.items():
        leaving[source].append((target, 1 - delay))
    late, parent, due = [0] * count, [-1] * count, [True] * count
    children: dict[int, set[int]] = defaultdict(set)
    queue = deque(range(count))
    while queue:
        if not due[source := queue.popleft()]:
            continue
        due[source] = False
        for target, gain in leaving[source]:
            if late[source] + gain <= late[target]:
                continue
            derived = [target]
            while derived:
                if (vertex := derived.pop()) == source:
                    raise _tight_loop(source, target, parent, delays)
                due[vertex] = False
                derived += children.pop(vertex, ())
            children[parent[target]].discard(target)
            children[source].add(target)
            late[target], parent[target], due[target] = late[source] + gain, source, True
            queue.append(target)
    return late


def _tight_loop(last: int, first: int, parent: list[int], delays: _Delays) -> TightLoopError:
    loop = [last]
    while loop[-1] != first:
        loop.append(parent[loop[-1]])
    loop.reverse()
    return TightLoopError(loop, sum(delays[hop] for hop in pairwise([*loop, first])))
