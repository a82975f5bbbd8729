"""A step of a closed loop beside a step of `run`: python -m benchmarks.sessions"""

import time
from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

import neurocomp as nc
from benchmarks.common import fastest, machine, publish
from neurocomp.base.units import si

NEURONS, INPUTS, STEPS = 1000, 300, 20_000


def mixed(row: Any) -> dict[int, Any]:
    return {at: (x, row[at : at + 1], [x])[at % 3] for at, x in enumerate(row.tolist())}


# How many nodes share the inputs, their kind, and how a step's row is handed over.
CASES: dict[str, tuple[int, str, Callable[[Any], Any]]] = {
    "One node": (1, "spikes", lambda row: row),
    "One node of currents": (1, "current", lambda row: row),
    "30 nodes, each an array": (30, "spikes", lambda row: dict(enumerate(row.reshape(30, -1)))),
    "100 nodes of currents, each an array": (
        100,
        "current",
        lambda row: dict(enumerate(row.reshape(100, -1))),
    ),
    "150 nodes, each an array": (150, "spikes", lambda row: dict(enumerate(row.reshape(150, -1)))),
    "150 nodes, each a list": (
        150,
        "spikes",
        lambda row: dict(enumerate(row.reshape(150, -1).tolist())),
    ),
    "300 nodes, in one array": (300, "spikes", lambda row: row),
    "300 nodes, each a number": (300, "spikes", lambda row: dict(enumerate(row.tolist()))),
    "300 nodes of currents, each a number": (300, "current", lambda row: dict(enumerate(row / 1))),
    "300 nodes, each an array": (300, "spikes", lambda row: dict(enumerate(row[:, None]))),
    "300 nodes, each a list": (300, "spikes", lambda row: dict(enumerate(row[:, None].tolist()))),
    "300 nodes: numbers, arrays and lists": (300, "spikes", mixed),
}


def network(nodes: int, kind: str) -> nx.DiGraph:
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("cells", size=NEURONS, tau_mem=20.0, output=True)
    gain = 20 if kind == "current" else 1
    for name, own in enumerate(
        np.split(gain * rng.normal(0.004, 0.03, (NEURONS, INPUTS)), nodes, 1)
    ):
        graph.add_node(name, model="input", size=INPUTS // nodes, kind=kind)
        graph.add_edge(name, "cells", weight=own)
    graph.add_edge(
        "cells", "cells", weight=nc.connect.fixed_in_degree(NEURONS, NEURONS, 50, weight=-0.01)
    )
    return graph


def measure(nodes: int, kind: str, handed: Callable[[Any], Any]) -> list[str]:
    rows = (np.random.default_rng(1).random((STEPS, INPUTS)) < 0.05).astype(np.uint8)
    inputs = dict(enumerate(np.split(rows, nodes, axis=1)))
    program = nc.compile(network(nodes, kind))
    seconds, result = fastest(lambda: program.run(inputs), 3)
    program.start().step(handed(rows[0]))  # Loads all code.
    session, times = program.start(), np.zeros(STEPS)
    for step, row in enumerate(rows):
        given, start = handed(row), time.perf_counter()
        output = session.step(given)
        times[step] = time.perf_counter() - start
        assert (output == result.output[step]).all()
    assert session.counts == result.counts
    return [si(own, "s") for own in (seconds / STEPS, np.median(times), times.mean())]


if __name__ == "__main__":
    header = ["300 inputs as", "A step of `run`", "`session.step`, median", "Mean, with its checks"]
    rows = [[name, *measure(*case)] for name, case in CASES.items()]
    publish("performance.md", "sessions", header, rows, f"Measured on {machine()}.")
