"""Large networks, quiet networks, and the time to start."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

import neurocomp as nc
from benchmarks.common import fastest, machine, publish, workloads
from benchmarks.speed import ours
from neurocomp.base.units import si
from neurocomp_emulator.tables import tables_for

STEPS = 1000


def compiled(graph: nx.DiGraph) -> tuple[float, nc.Program]:
    start = time.perf_counter()
    program = nc.compile(graph)
    return time.perf_counter() - start, program


def rings() -> Iterator[list[str]]:
    compiled(workloads().ring_4k())
    compile_s, program = compiled(workloads().ring_131k())
    small = ours(program, steps=STEPS)[0] / STEPS
    yield ["`ring_131k`: compiling", si(compile_s, "s")]
    compile_s, program = compiled(workloads().ring(1_310_720, 100, 2000))
    large = ours(program, steps=STEPS)[0] / STEPS
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    per_synapse = (
        tables_for(program.mapping, os.cpu_count() or 1).nbytes / program.mapping.traffic.n_synapses
    )
    yield ["Ten times that (131 million synapses): compiling", si(compile_s, "s")]
    yield ["... a step", f"{si(large, 's')}, {large / small:.1f}× `ring_131k`"]
    yield [
        "... memory",
        f"tables of {per_synapse:.2f} bytes a synapse; {peak / 1e9:.1f} GB at the process's peak",
    ]
    del program
    quiet, busy = (
        ours(nc.compile(graph), steps=STEPS)[0] / STEPS
        for graph in (workloads().quiet_million(), workloads().ring(1_048_576, 100, 2000))
    )
    yield [
        "`quiet_million`: a step",
        f"{si(quiet, 's')}, {busy / quiet:.0f}× faster than with every bias on ({si(busy, 's')})",
    ]


def single_neurons() -> list[str]:
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_nodes_from(range(100_000))
    graph.add_weighted_edges_from(
        zip(
            *rng.integers(0, 100_000, (2, 1_000_000)).tolist(),
            rng.normal(0, 0.3, 1_000_000).tolist(),
            strict=True,
        )
    )
    return [
        "A graph of 100,000 nodes and a million random edges: compiling",
        si(compiled(graph)[0], "s"),
    ]


def start_up() -> Iterator[list[str]]:
    def python(*arguments: str, **environment: str) -> Any:
        return subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | environment,
            capture_output=True,
            check=True,
        )

    commands = {
        "`import neurocomp`": ("-c", "import neurocomp"),
        "`neurocomp --help`": ("-m", "neurocomp", "--help"),
        "`neurocomp demo`": ("-m", "neurocomp", "demo"),
    }
    for name, arguments in commands.items():
        yield [name, si(fastest(lambda arguments=arguments: python(*arguments), 3)[0], "s")]
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        python("-m", "neurocomp", "demo", NEUROCOMP_CACHE=empty)
        yield ["... with an empty kernel cache", si(time.perf_counter() - start, "s")]


if __name__ == "__main__":
    publish(
        "performance.md",
        "scale",
        ["What", "Measured"],
        [*start_up(), *rings(), single_neurons()],
        f"Measured on {machine()}.",
    )
