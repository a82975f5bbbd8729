"""How compiling grows with a network's size: python -m benchmarks.compiling"""

import tracemalloc
from collections.abc import Callable
from itertools import pairwise

import networkx as nx
import numpy as np
from scipy import sparse

import neurocomp as nc
from benchmarks.common import fastest, machine, publish, workloads
from neurocomp.base.units import si


def fan_in(inputs: int) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=inputs)
    graph.add_node("out", size=100)
    graph.add_edge("in", "out", weight=np.random.default_rng(0).normal(0, 0.01, (100, inputs)))
    return graph


def fan_in_from_neurons(sources: int) -> nx.DiGraph:
    graph = fan_in(sources)
    graph.add_node("in", model="lif", bias=np.random.default_rng(0).uniform(1, 1.5, sources))
    return graph


def delay_range(steps: int) -> nx.DiGraph:
    graph = nx.DiGraph(dt=0.1)
    graph.add_node("cells", size=500, bias=1.2)
    weight = sparse.csr_array(nc.connect.fixed_in_degree(500, 500, 100, weight=0.005))
    delay = weight.copy()
    delay.data = 0.1 * np.random.default_rng(0).integers(1, steps + 1, weight.nnz)
    graph.add_edge("cells", "cells", weight=weight, delay=delay)
    return graph


def populations(count: int) -> nx.DiGraph:
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node(0, model="poisson", size=50, rate_hz=50)
    graph.add_nodes_from(range(1, count + 1), size=50, bias=1.1)
    for pair in pairwise(graph):
        graph.add_edge(*pair, weight=rng.normal(0, 0.05, (50, 50)))
    return graph


def synapses(count: int) -> nx.DiGraph:
    graph, size = nx.DiGraph(), count // 100
    graph.add_node("cells", size=size, bias=np.random.default_rng(0).uniform(1, 1.5, size))
    graph.add_edge(
        "cells", "cells", weight=nc.connect.fixed_in_degree(size, size, 100, weight=-0.005)
    )
    return graph


def sheet(neurons: int) -> nx.DiGraph:
    graph: nx.DiGraph = workloads().shuffled_sheet(round(neurons**0.5))
    return graph


AXES: dict[str, tuple[Callable[[int], nx.DiGraph], tuple[int, ...]]] = {
    "Inputs of each of 100 neurons": (fan_in, (500, 5_000, 50_000)),
    "The same, from neurons": (fan_in_from_neurons, (200, 2_000, 20_000)),
    "Longest delay, in steps": (delay_range, (2, 20, 200, 2_000)),
    "Populations in a chain": (populations, (3, 30, 300)),
    "Random synapses, 100 a neuron": (synapses, (20_000, 200_000, 2_000_000)),
    "Neurons of a shuffled sheet, in integers": (sheet, (1_000, 10_000, 100_000)),
}


def cost_of(graph: nx.DiGraph) -> tuple[float, int, int]:
    """Seconds, the most bytes that Python and NumPy held, and cores."""
    seconds, program = fastest(lambda: nc.compile(graph), 2)
    tracemalloc.start()
    nc.compile(graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak, program.mapping.n_cores


if __name__ == "__main__":
    rows = []
    for name, (make, sizes) in AXES.items():
        costs = {size: cost_of(make(size)) for size in sizes}
        for (small, a), (large, b) in pairwise(costs.items()):
            time = f"{si(a[0], 's')} to {si(b[0], 's')}: {b[0] / a[0]:.1f}×"
            rows.append(
                [
                    name,
                    f"{small:,} to {large:,}",
                    time,
                    f"{b[1] / a[1]:.1f}×",
                    f"{a[2]:,} to {b[2]:,}",
                ]
            )
    header = ["What grows", "Size", "Time", "Memory", "Cores"]
    publish("performance.md", "compiling", header, rows, f"Measured on {machine()}.")
