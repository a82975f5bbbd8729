"""Random integer networks, and a plain hand-written Loihi LIF to judge the emulator by."""

import networkx as nx
import numpy as np
from scipy import sparse

import neurocomp as nc
from neurocomp.ir.learner import REWARDED_STEPS


def small_chip(base="loihi1", mesh=None, **core):
    chip = nc.load_chip(base)
    changes = {"core": chip.core.model_copy(update=core), "mesh": chip.mesh.model_copy(update=mesh)}
    return chip.model_copy(update=changes)


def random_circuit(seed, largest=24, samples=2, steps=25):
    """A recurrent graph of `loihi_lif` with delays, mixed signs and same-step edges; and inputs."""
    rng = np.random.default_rng(seed)
    graph = nx.MultiDiGraph()
    graph.add_node("in", model="input", size=int(rng.integers(1, largest)))
    names = ["a", "b", "c"][: rng.integers(1, 4)]
    for name in names:
        size = int(rng.integers(1, largest))
        settings = {
            "du": rng.choice([0, 700, 2000, 4095], rng.choice([1, size])),
            "dv": rng.choice([0, 300, 4095], rng.choice([1, size])),
            "vth": rng.choice([0, 40, 300, 900], rng.choice([1, size])),
            "bias_mant": rng.integers(-500, 2000, size) * (rng.random() < 0.5),
            "bias_exp": rng.integers(0, 4),
        }
        if rng.random() < 0.25:
            settings |= {"reset_interval": rng.integers(2, 9), "reset_offset": rng.integers(0, 9)}
        graph.add_node(name, model="loihi_lif", size=size, **settings)

    feedback = rng.random() < 0.5
    pairs = list(zip(["in", *names], names, strict=False))
    for _ in range(rng.integers(0, 4)):
        pair = sorted(rng.choice(names, 2).tolist())
        pairs.append(pair[::-1] if feedback else pair)
    for source, target in pairs:
        shape = graph.nodes[target]["size"], graph.nodes[source]["size"]
        low, high = [(0, 256), (-255, 1), (-150, 256), (-150, 256)][rng.integers(4)]
        weight = rng.integers(low, high, shape) * (rng.random(shape) < rng.choice([0.05, 0.3, 1]))
        shortest = int(source == target or (feedback and source != "in"))
        delay = [1, shortest, int(rng.integers(2, 12)), rng.integers(shortest, 6, shape)][
            rng.integers(4)
        ]
        graph.add_edge(
            source,
            target,
            weight=sparse.csr_array(weight) if rng.random() < 0.5 else weight,
            delay=delay,
            weight_exp=int(rng.choice([0, 0, -3, -1, 1, 2])),
            num_weight_bits=int(rng.choice([8, 8, 6, 3])),
        )
    shape = (samples, steps, graph.nodes["in"]["size"])
    return graph, (rng.random(shape) < 0.3) * rng.integers(1, rng.choice([2, 4]), shape)


def effective_weights(edge):
    """Lava's clipping and truncation, as its documentation states them."""
    weight = edge["weight"].toarray() if sparse.issparse(edge["weight"]) else edge["weight"]
    grain = 2 ** (8 - edge["num_weight_bits"])
    if weight.min() >= 0:
        return np.minimum(weight, 255) // grain * grain
    if weight.max() <= 0:
        return -(np.minimum(-weight, 255) // grain * grain)
    return np.clip(weight, -256, 255) // (2 * grain) * (2 * grain)


def plain_lif(graph, spikes_in, wraps_at_16_bits):
    """u, v and spikes of one sample by node, and the number of wraps."""

    def decay(x, d):
        return np.sign(x) * (np.abs(x) * (4096 - d) // 4096)

    names = [name for name in graph if name != "in"]
    steps, wraps = len(spikes_in), 0
    out = {
        n: {x: np.zeros((steps, graph.nodes[n]["size"]), int) for x in ("u", "v", "spikes")}
        for n in names
    }
    spikes = {"in": spikes_in, **{name: out[name]["spikes"] for name in names}}
    for t in range(steps):
        for name in names:
            p, own = graph.nodes[name], out[name]
            a = np.zeros(p["size"], int)
            for source, _, edge in graph.in_edges(name, data=True):
                for d in np.unique(edge["delay"]):
                    if d <= t:
                        total = (effective_weights(edge) * (edge["delay"] == d)) @ spikes[source][
                            t - d
                        ]
                        a += np.floor(total * 2.0 ** edge["weight_exp"]).astype(int)
            if wraps_at_16_bits:
                wraps += np.count_nonzero(a != a.astype(np.int16))
                a = a.astype(np.int16).astype(int)
            cleared = (
                "reset_interval" in p and (t + 1 - p["reset_offset"]) % p["reset_interval"] == 0
            )
            u, v = (0, 0) if t == 0 or cleared else (own["u"][t - 1], own["v"][t - 1])
            x = decay(u, p["du"] + 1) + 64 * a
            u = x - 2**24 * (x > 2**23) + 2**24 * (x <= -(2**23))
            wraps += np.count_nonzero(u != x)
            v = decay(v, p["dv"]) + u + p["bias_mant"] * 2 ** p["bias_exp"]
            v = np.clip(v, 1 - 2**23, 2**23 - 1)
            fired = v > 64 * p["vth"]
            own["u"][t], own["v"][t], own["spikes"][t] = u, v * ~fired, fired
    return out, wraps


def assert_same_run(ours, theirs):
    """Every recording, count and cost."""
    form = ours.ledger.form
    for name, node in form.nodes.places.items():
        for variable in form.populations[node.population].variables:
            if ours.is_recorded(name, variable):
                np.testing.assert_array_equal(
                    ours.trace(name, variable),
                    theirs.trace(name, variable),
                    f"{variable} of {name}",
                )
    for kept in ("learning", "learnt"):
        np.testing.assert_equal(getattr(ours.recording, kept), getattr(theirs.recording, kept))
    np.testing.assert_array_equal(
        *(own.ledger.tally.strain[..., REWARDED_STEPS] for own in (ours, theirs))
    )
    assert ours.counts == theirs.counts
    assert ours.cost == theirs.cost
    np.testing.assert_array_equal(
        ours.counts.per_sample.messages, theirs.counts.per_sample.messages
    )


def two_layers(inputs=16, hidden=40, outputs=8, delays=(1, 1), loop=0, bias=0.0, **neuron):
    """A float graph in which both layers are at work, and 300 steps of input."""
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    gain = neuron["tau_mem"] / neuron["tau_syn"] if "tau_syn" in neuron else 1
    graph.add_node("in", model="input", size=inputs)
    graph.add_node("hidden", size=hidden, bias=bias, **neuron)
    graph.add_node("out", size=outputs, **neuron)
    into = rng.normal(0.9 / inputs, 0.5 / inputs**0.5, (hidden, inputs))
    out = rng.normal(1.2 / hidden, 0.4 / hidden**0.5, (outputs, hidden))
    graph.add_edge("in", "hidden", weight=gain * into, delay=delays[0])
    graph.add_edge("hidden", "out", weight=gain * out, delay=delays[1])
    if loop:
        within = rng.normal(0, 0.1 / hidden**0.5, (hidden, hidden))
        graph.add_edge("hidden", "hidden", weight=gain * within, delay=loop)
    return graph, rng.random((300, inputs)) < 0.2
