"""Two published networks with default settings: python -m benchmarks.fidelity [column] [fly]"""

import sys
import tempfile

import networkx as nx
import numpy as np

import neurocomp as nc
from benchmarks.common import publish, workloads

SETTLING, STEPS = 2000, 30_000


def brian2_rates(graph: nx.DiGraph) -> dict[str, float]:
    """The column as its paper has it: exact integration, and the paper's weights."""
    import brian2 as b2

    layers, gain = workloads().LAYERS, workloads().EULER_GAIN
    with tempfile.TemporaryDirectory() as folder:
        b2.set_device("cpp_standalone", directory=folder, build_on_run=False)
        b2.defaultclock.dt = 0.1 * b2.ms
        b2.seed(0)
        equations = """dv/dt = (-65 - v + bias + I) / (10 * ms) : 1 (unless refractory)
                       dI/dt = -I / (0.5 * ms) : 1
                       bias : 1 (constant)"""
        groups, others = {}, []
        for name in layers:
            node, drive = graph.nodes[name], graph.nodes[f"{name} drive"]
            groups[name] = cells = b2.NeuronGroup(
                node["size"],
                equations,
                "exact",
                threshold="v >= -50",
                reset="v = -65",
                refractory=2 * b2.ms,
            )
            cells.v, cells.bias = node["v_init"], node["bias"]
            weight = graph.edges[f"{name} drive", name]["weight"] / gain
            others.append(b2.PoissonInput(cells, "I", drive["sources"], 8 * b2.Hz, float(weight)))
        for source, target, edge in graph.subgraph(layers).edges(data=True):
            weights = edge["weight"].tocoo()
            others.append(own := b2.Synapses(groups[source], groups[target], "w : 1", "I += w"))
            own.connect(i=weights.col, j=weights.row)
            # Brian2's spike acts a step after its delay.
            own.w, own.delay = (
                weights.data / gain,
                (edge["delay"].tocoo().data - 0.1).clip(0) * b2.ms,
            )
        monitors = {name: b2.SpikeMonitor(cells) for name, cells in groups.items()}
        b2.Network(*groups.values(), *others, *monitors.values()).run(
            (SETTLING + STEPS) * 0.1 * b2.ms
        )
        b2.device.build(directory=folder)
        return {
            name: np.sum(own.t >= SETTLING * 0.1 * b2.ms) / len(groups[name]) / (STEPS * 1e-4)
            for name, own in monitors.items()
        }


def column() -> None:
    graph, layers = workloads().microcircuit(), workloads().LAYERS
    result = nc.compile(graph).run(steps=SETTLING + STEPS, record=dict.fromkeys(layers, "spikes"))
    theirs = brian2_rates(graph)
    ours = {
        name: np.sum(result.spike_list(name).step >= SETTLING)
        / graph.nodes[name]["size"]
        / (STEPS * 1e-4)
        for name in layers
    }
    rows = [
        ["Brian2 (Hz)", *(f"{theirs[name]:.2f}" for name in layers)],
        ["`loihi1` (Hz)", *(f"{ours[name]:.2f}" for name in layers)],
        ["Difference", *(f"{ours[name] / theirs[name] - 1:+.1%}" for name in layers)],
    ]
    publish("fidelity.md", "column", ["", *layers], rows)


def fly() -> None:
    graph = workloads().fly_like()
    program = nc.compile(graph, "loihi2")
    real, fixed = nc.simulate(graph, steps=10_000, record={}), program.run(steps=10_000, record={})
    synapses = graph.edges["brain", "brain"]["weight"].nnz
    row = [
        f"{program.summary()['synapses']:,} of {synapses:,}",
        f"{real.counts.spikes:,}",
        f"{fixed.counts.spikes:,}",
        f"{fixed.counts.spikes / real.counts.spikes - 1:+.1%}",
    ]
    publish(
        "fidelity.md",
        "fly",
        ["Synapses kept", "Spikes in float", "On `loihi2`", "Difference"],
        [row],
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["column", "fly"]:
        {"column": column, "fly": fly}[part]()
