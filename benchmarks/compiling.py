"""How compiling grows with a network's size: python -m benchmarks.compiling"""

import tracemalloc
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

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


def integer_loop(weight: sparse.csr_array) -> nx.DiGraph:
    graph, size = nx.DiGraph(), weight.shape[0]
    graph.add_node("cells", model="loihi_lif", size=size, du=4095, dv=200, vth=100, bias_mant=400)
    graph.add_edge("cells", "cells", weight=weight)
    return graph


def integer_synapses(count: int) -> nx.DiGraph:
    return integer_loop(nc.connect.fixed_in_degree(count // 100, count // 100, 100, weight=-2))


def shuffled_ring(count: int) -> nx.DiGraph:
    """Each neuron draws 100 inputs from some hundreds of neighbours."""
    rng, size = np.random.default_rng(0), count // 100
    hidden, targets = rng.permutation(size), np.arange(count) // 100
    sources = (targets + rng.normal(0, 200, count).astype(int)) % size
    places = hidden[targets], hidden[sources]
    return integer_loop(sparse.csr_array((np.full(count, -2), places), (size, size)))


def sheet(neurons: int) -> nx.DiGraph:
    graph: nx.DiGraph = workloads().shuffled_sheet(round(neurons**0.5))
    return graph


class Axis(NamedTuple):
    make: Callable[[int], nx.DiGraph]
    sizes: tuple[int, ...]
    chip: str = "loihi1"


AXES = {
    "Inputs of each of 100 neurons": Axis(fan_in, (500, 5_000, 50_000)),
    "The same, from neurons": Axis(fan_in_from_neurons, (200, 2_000, 20_000)),
    "Longest delay, in steps": Axis(delay_range, (2, 20, 200, 2_000)),
    "Populations in a chain": Axis(populations, (3, 30, 300)),
    "Random synapses, 100 a neuron": Axis(synapses, (20_000, 200_000, 2_000_000)),
    "The same, in integers": Axis(integer_synapses, (50_000, 500_000, 5_000_000)),
    "Synapses of a shuffled ring, in integers": Axis(
        shuffled_ring, (100_000, 1_000_000, 10_000_000)
    ),
    "Neurons of a shuffled sheet, in integers": Axis(sheet, (1_000, 10_000, 100_000)),
    "The same, on `loihi2`": Axis(sheet, (2_000, 20_000, 200_000), "loihi2"),
}


class Cost(NamedTuple):
    seconds: float
    most_bytes: int
    cores: int
    seconds_in_order: float
    cores_in_order: int


def cost_of(graph: nx.DiGraph, chip: str) -> Cost:
    seconds, program = fastest(lambda: nc.compile(graph, chip), 2)
    in_order, plain = fastest(lambda: nc.compile(graph, chip, objective="in_order"), 2)
    tracemalloc.start()
    nc.compile(graph, chip)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(seconds, peak, program.mapping.n_cores, in_order, plain.mapping.n_cores)


def growth(a: Cost, b: Cost) -> list[str]:
    return [
        f"{si(a.seconds, 's')} to {si(b.seconds, 's')}: {b.seconds / a.seconds:.1f}×",
        f"{b.most_bytes / a.most_bytes:.1f}×",
        f"{a.cores:,} to {b.cores:,}",
        f"{b.seconds_in_order / a.seconds_in_order:.1f}×, to {b.cores_in_order:,} cores",
    ]


if __name__ == "__main__":
    rows = []
    for name, (make, sizes, chip) in AXES.items():
        costs = {size: cost_of(make(size), chip) for size in sizes}
        for small, large in pairwise(sizes):
            rows.append([name, f"{small:,} to {large:,}", *growth(costs[small], costs[large])])
    header = ["What grows", "Size", "Time", "Memory", "Cores", "Time with `in_order`"]
    publish("performance.md", "compiling", header, rows, f"Measured on {machine()}.")
