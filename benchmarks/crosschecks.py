"""Our figures against SANA-FE, and against Brian2."""

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

import neurocomp as nc
from benchmarks.common import publish


def integrating_networks() -> Iterator[tuple[str, nx.DiGraph]]:
    """Neurons without leak, which SANA-FE's floats compute exactly: both see the same spikes."""
    rng = np.random.default_rng(0)
    layouts = {
        "Dense layers": (
            [600, 400, 200],
            [(0, 1, np.ones((400, 600))), (1, 2, np.ones((200, 400)))],
        ),
        "Random recurrent": ([3000], [(0, 0, nc.connect.fixed_probability(3000, 3000, 0.02))]),
        "Sheet": ([8100], [(0, 0, nc.connect.neighbourhood((90, 90), 2.9))]),
    }
    for name, (sizes, edges) in layouts.items():
        graph = nx.DiGraph()
        for at, size in enumerate(sizes):
            bias = rng.integers(0, 20, size) * (rng.random(size) < 0.5)
            graph.add_node(
                at, model="loihi_lif", size=size, du=4095, dv=0, vth=200, bias_mant=bias, bias_exp=6
            )
        for source, target, pattern in edges:
            weight = sparse.csr_array(pattern).astype(int)
            weight.data = rng.choice([-6, -2, 2, 4, 6], weight.nnz)
            graph.add_edge(source, target, weight=weight)
        yield name, graph


def in_sanafe(graph: nx.DiGraph, program: nc.Program, steps: int) -> tuple[dict[str, int], float]:
    import sanafe

    architecture, network, groups = sanafe.load_loihi(), sanafe.Network(), {}
    for name, node in graph.nodes(data=True):
        settings = {
            "threshold": float(node["vth"]),
            "leak_decay": 1.0,
            "reset": 0.0,
            "reset_mode": "hard",
        }
        groups[name] = network.create_neuron_group(str(name), node["size"], settings)
        for neuron, bias, core in zip(
            groups[name], node["bias_mant"], program.mapping.core_of(name), strict=True
        ):
            x, y, place = program.mapping.sites[core].tolist()
            neuron.set_attributes(model_attributes={"bias": float(bias)})
            neuron.map_to_core(architecture.tiles[x * 4 + y].cores[place])
    for (source, target, weight), storage in zip(
        graph.edges(data="weight"), program.mapping.storage, strict=True
    ):
        listed = weight.tocoo()
        for post, pre, value in zip(
            listed.row.tolist(), listed.col.tolist(), listed.data.tolist(), strict=True
        ):
            groups[source][pre].connect_to_neuron(
                groups[target][post], {"weight": float(value)}, f"loihi_{storage}_synapse"
            )
    chip = sanafe.SpikingChip(architecture)
    chip.load(network)
    ran = chip.sim(steps, timing_model="simple", perf_trace=True)
    counts = {
        "spikes": ran["neurons_fired"],
        "synaptic_ops": ran["spikes"],
        "messages": ran["packets_sent"],
        "hops": sum(ran["perf_trace"]["hops"]),
    }
    return counts, ran["energy"]["total"]


def sana_fe() -> Iterator[list[Any]]:
    for name, graph in integrating_networks():
        program = nc.compile(graph, objective="latency", max_cores=24)
        result, (counts, joules) = program.run(steps=100), in_sanafe(graph, program, 100)
        assert counts == {key: getattr(result.counts, key) for key in counts}, (
            counts,
            result.counts,
        )
        error = result.cost.dynamic_j / joules - 1
        assert abs(error) < 0.02
        yield [
            name,
            program.mapping.n_cores,
            *(f"{counts[key]:,}" for key in list(counts)[1:]),
            f"{error:+.2%}",
        ]


def vogels_abbott() -> list[list[str]]:
    """The COBA benchmark: 4,000 neurons, 2% connected, driven by a steady current, for a second."""
    import brian2 as b2

    start = np.random.default_rng(0).uniform(-60, -50, 4000)
    pattern, excitatory = nc.connect.fixed_probability(4000, 4000, 0.02), np.arange(4000) < 3200
    weights = {
        "exc": sparse.csr_array(pattern.multiply(0.6 * excitatory)),
        "inh": sparse.csr_array(pattern.multiply(6.7 * ~excitatory)),
    }
    graph = nx.MultiDiGraph(dt=0.1)
    graph.add_node(
        "cells", model="conductance_lif", size=4000, v_init=start, bias=20.0, refractory=5.0
    )
    graph.add_edges_from(
        ("cells", "cells", {"weight": weight, "port": port}) for port, weight in weights.items()
    )
    ours = nc.compile(graph, "loihi2").run(steps=10_000, record={}).counts.spikes / 4000

    b2.prefs.codegen.target, b2.defaultclock.dt = "numpy", 0.1 * b2.ms
    equations = """
    dv/dt = (-60 - v + 20 - g_exc * v + g_inh * (-80 - v)) / (20 * ms) : 1 (unless refractory)
    dg_exc/dt = -g_exc / (5 * ms) : 1
    dg_inh/dt = -g_inh / (10 * ms) : 1
    """
    cells = b2.NeuronGroup(
        4000, equations, "euler", threshold="v > -50", reset="v = -60", refractory=5 * b2.ms
    )
    cells.v, parts = start, [monitor := b2.SpikeMonitor(cells, record=False)]
    for port, weight in weights.items():
        parts.append(b2.Synapses(cells, cells, on_pre=f"g_{port} += {weight.max()}"))
        parts[-1].connect(j=weight.nonzero()[0], i=weight.nonzero()[1])
    b2.Network(cells, *parts).run(b2.second)
    theirs = monitor.count[:].sum() / 4000
    assert abs(ours / theirs - 1) < 0.1
    return [[f"{theirs:.1f} Hz", f"{ours:.1f} Hz", f"{ours / theirs - 1:+.1%}"]]


if __name__ == "__main__":
    publish(
        "energy.md",
        "sanafe",
        [
            "Network",
            "Cores",
            "Synaptic events",
            "Messages",
            "Hops",
            "Dynamic energy, ours against theirs",
        ],
        list(sana_fe()),
    )
    publish("models.md", "coba", ["Brian2", "`loihi2`", "Difference"], vogels_abbott())
