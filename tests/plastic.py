"""Networks that learn: those recorded in Lava and on a Loihi 1, and random ones."""

import json

import networkx as nx
import numpy as np
from scipy import sparse

import neurocomp as nc

EDGE, TRACES = ("pre", "post"), ("x1", "x2", "y1", "y2", "y3")
VARIABLES = ("weights", "tag_1", "tag_2", *TRACES)
LAVA_CASES = [
    *("graded_three_factor", "inhibitory_few_bits", "long_epoch_fractions", "multi_factor"),
    *("recurrent_epoch", "reward_stdp", "saturation", "stdp_closed_loop", "tags_decimated"),
]
ONE_TO_ONE = {"connect": "one_to_one"}
# It forgets all within a step, and fires only when it is told to.
SCRIPTED = {"model": "loihi_lif", "du": 4095, "dv": 4096, "vth": 50_000}


def lava_case(case):
    """The graph of a recording, its inputs, and the ends of the edge that learns."""
    spec, graph = json.loads(str(case["spec"])), nx.MultiDiGraph()
    understood, synapse, (targets, sources) = (
        spec["rule"],
        spec["synapse"],
        case["initial/weights"].shape,
    )
    settings = {f"{t}_{part}": understood[part][t] for t in TRACES for part in ("impulse", "tau")}
    rule = nc.Rule(
        **understood["text"],
        **settings,
        t_epoch=understood["t_epoch"],
        rng_seed=understood["rng_seed"],
    )
    inputs = {name[6:]: case[name] for name in case if name.startswith("input/")}
    if neuron := spec.get("neuron"):
        graph.add_node("post", model="loihi_lif", size=targets, **neuron["args"])
        graph.add_node("teacher", model="input", size=targets)
        graph.add_edge("teacher", "post", weight=neuron["teacher_weight"], **ONE_TO_ONE)
    else:
        inputs["script"] = inputs.pop("post")
        graph.add_node("post", size=targets, **SCRIPTED)
        graph.add_node("script", model="input", kind="current", size=targets)
        graph.add_edge("script", "post", weight=90_000, delay=0, **ONE_TO_ONE)
    for trace in inputs.keys() & {*TRACES}:
        graph.add_node(trace, model="input", kind="current", size=targets)
        graph.add_edge(trace, "post", weight=1, delay=0, port=trace, **ONE_TO_ONE)
    source = "post" if synapse.get("recurrent") else "pre"
    if source == "pre":
        graph.add_node("pre", model="input", size=sources)
    formats = ("sign_mode", "weight_exp", "num_weight_bits", "graded_spike_cfg")
    tags = {name: case[f"initial/{name}"] for name in ("tag_1", "tag_2")}
    own = {name: synapse[name] for name in formats}
    graph.add_edge(source, "post", weight=case["initial/weights"], learning=rule, **own, **tags)
    return graph, inputs, (source, "post")


def reservoir(recorded, dv, vth, input_exponent, rule=None):
    """PeleNet's 400 excitatory and 100 inhibitory neurons."""
    graph, weights, lines = (
        nx.MultiDiGraph(),
        recorded["weights"].copy(),
        len(recorded["input_weights"]),
    )
    graph.add_node("in", model="input", size=lines)
    graph.add_node("net", model="loihi_lif", size=500, du=818, dv=dv, vth=vth, refractory=1)
    into = np.eye(500, lines, dtype=int) * recorded["input_weights"]
    graph.add_edge("in", "net", weight=into, weight_exp=input_exponent, delay=0)
    if rule:
        ends = np.nonzero(recorded["mask"][:400, :400])
        plastic = sparse.csr_array((weights[ends], ends), weights.shape)
        graph.add_edge("net", "net", weight=plastic, learning=rule, sign_mode="excitatory")
        weights[ends] = 0
    for signed in (weights.clip(0), weights.clip(None, 0)):
        graph.add_edge("net", "net", weight=sparse.csr_array(signed))
    return graph


def random_rule(rng, three_factor):
    def factor():
        name = rng.choice([*TRACES, "x1", "y1", "w", "t", "d"])
        offset = rng.integers(1, 60)
        forms = [name, name, f"({name}-{offset})", f"({offset}-{name})", f"({name}+{offset})"]
        return rng.choice(forms + [f"sgn({name}-{offset})"] * (name in "wtd"))

    periodic = f"u{rng.integers(0, 3)}"

    def term():
        scale = f"{rng.integers(1, 8)}*2^{rng.integers(-7, 0)}"
        first = rng.choice(["x0", "y0", "x0", "y0", "x0*y0", periodic])
        return "*".join(
            [rng.choice(["+", "-"]) + scale, first, *(factor() for _ in range(rng.integers(0, 4)))]
        )

    texts = {
        name: "".join(term() for _ in range(rng.integers(1, 4)))
        for name in ("dw", "dt", "dd")
        if name == "dw" or rng.random() < 0.4
    }
    settings = {}
    for trace in TRACES[: 2 if three_factor else 5]:
        settings[f"{trace}_impulse"] = rng.choice([0, 16, 16, 127, round(rng.uniform(1, 60), 2)])
        settings[f"{trace}_tau"] = rng.choice([0, 10, 20, round(rng.uniform(1, 30), 1)])
    epoch = int(rng.choice([1, 1, 2, 3, 7]))
    return nc.Rule(**texts, **settings, t_epoch=epoch, rng_seed=int(rng.integers(2**31)))


def random_loop(seed, stock=False, samples=2, steps=60):
    """A rule whose weights drive the neurons that it learns from; inputs; and the edge's ends.

    Unless `stock`, it may need what LearningDense lacks: sparse synapses, or a late start.
    """
    rng, graph = np.random.default_rng(seed), nx.MultiDiGraph()
    three_factor, recurrent, size = rng.random() < 0.3, rng.random() < 0.3, int(rng.integers(2, 40))
    graph.add_node("pre", model="input", size=int(rng.integers(2, 40)))
    decays = {"du": int(rng.integers(500, 4096)), "dv": int(rng.integers(100, 2000))}
    graph.add_node("post", model="loihi_lif", size=size, vth=int(rng.integers(200, 900)), **decays)
    teacher = rng.integers(0, 200, (size, graph.nodes["pre"]["size"]))
    late = not stock and rng.random() < 0.3
    graph.add_node("teacher", model="loihi_lif", size=size, du=4095, dv=4096, vth=150)
    graph.add_edge("pre", "teacher", weight=teacher)
    graph.add_edge("teacher", "post", weight=250, delay=0 if late else 1, **ONE_TO_ONE)
    source, mode = "post" if recurrent else "pre", rng.choice(["mixed", "excitatory", "inhibitory"])
    shape = (size, graph.nodes[source]["size"])
    weight = rng.integers(-100 * (mode != "excitatory"), 1 + 100 * (mode != "inhibitory"), shape)
    edge = {
        "sign_mode": str(mode),
        "weight_exp": int(rng.integers(-2, 2)),
        "delay": int(rng.choice([1, 1, 2, 5])),
    }
    edge |= {
        "tag_1": rng.integers(-50, 50, shape),
        "graded_spike_cfg": int(rng.choice([0] * 9 + [1, 2, 3])),
    }
    if not stock and rng.random() < 0.5:
        ends = np.nonzero(rng.random(shape) < np.linspace(1, 0.1, size)[:, None])
        weight = sparse.csr_array((weight[ends], ends), shape)
    graph.add_edge(source, "post", weight=weight, learning=random_rule(rng, three_factor), **edge)
    counts = (
        rng.choice([1, 7, 100, 254, 255, 500], (samples, steps, 1))
        if edge["graded_spike_cfg"] and not recurrent
        else 1
    )
    inputs = {
        "pre": counts * (rng.random((samples, steps, teacher.shape[1])) < rng.uniform(0.01, 0.2))
    }
    if three_factor:
        graph.add_node("reward", model="input", kind="current", size=size)
        graph.add_edge("reward", "post", weight=1, delay=0, port="y2", **ONE_TO_ONE)
        graph.add_edge("teacher", "post", weight=rng.integers(0, 20, (size, size)), port="y1")
        inputs["reward"] = rng.integers(-60, 140, (samples, steps, size))
    return graph, inputs, (source, "post")
