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


def step_times(program: nc.Program, rows: Any, handed: Callable[[Any], Any], run: nc.Result) -> Any:
    session, times = program.start(), np.zeros(STEPS)
    for step, row in enumerate(rows):
        given = handed(row)  # It frees the last step's inputs, which is no part of a step.
        start = time.perf_counter()
        output = session.step(given)
        times[step] = time.perf_counter() - start
        assert (output == run.output[step]).all()
    assert session.counts == run.counts
    return times


def measure(nodes: int, kind: str, handed: Callable[[Any], Any]) -> list[str]:
    rows = (np.random.default_rng(1).random((STEPS, INPUTS)) < 0.05).astype(np.uint8)
    inputs = dict(enumerate(np.split(rows, nodes, axis=1)))
    program, new, other = (nc.compile(network(nodes, kind)) for _ in range(3))
    seconds, result = fastest(lambda: program.run(inputs), 3)
    program.start().step(handed(rows[0]))  # Loads all code.
    times, first_times = (step_times(own, rows, handed, result) for own in (program, new))
    start = time.perf_counter()
    other.run(inputs)
    first_run = (time.perf_counter() - start) / STEPS
    figures = seconds / STEPS, np.median(times), times.mean(), first_run, first_times.mean()
    return [si(own, "s") for own in figures]


if __name__ == "__main__":
    header = [
        "300 inputs as",
        "`run`",
        "`step`, median",
        "`step`, mean",
        "First `run`",
        "First session",
    ]
    rows = [[name, *measure(*case)] for name, case in CASES.items()]
    publish("performance.md", "sessions", header, rows, f"Measured on {machine()}.")
