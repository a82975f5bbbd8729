"""Graphs of the networks that were recorded on real chips and in Lava."""

import json

import networkx as nx
import numpy as np

import neurocomp as nc

LAVA_CASES = [
    *("beyond_24_bits", "bias_exponents", "decay_extremes", "delays", "fan_in", "feed_forward"),
    *("few_weight_bits", "large_input", "recurrent", "sign_modes", "u_wrap", "v_saturation"),
    *("weight_exp_negative", "weight_exp_positive"),
]


def lava_case(data, name):
    """The graph, its inputs, and the file with what Lava made of them."""
    case = np.load(data / "lava-traces" / f"{name}.npz")
    spec = json.loads(str(case["spec"]))
    graph = nx.MultiDiGraph()
    for node, size in spec["inputs"].items():
        graph.add_node(node, model="input", size=size)
    for node, settings in spec["populations"].items():
        bias = {key: case[f"{key}/{node}"] for key in ("bias_mant", "bias_exp")}
        graph.add_node(node, model="loihi_lif", **settings, **bias)
    for k, edge in enumerate(spec["projections"]):
        delay = 1 + case[f"delays/{k}"] if f"delays/{k}" in case else 1
        ends = edge.pop("source"), edge.pop("target")
        graph.add_edge(*ends, weight=case[f"weights/{k}"], delay=delay, **edge)
    return graph, {node: case[f"input/{node}"] for node in spec["inputs"]}, case


def assert_matches_lava(result, case, names=None):
    for node in json.loads(str(case["spec"]))["populations"]:
        for variable in ("u", "v", "spikes"):
            ours = result.trace(names[node] if names else node, variable)
            np.testing.assert_array_equal(ours, case[f"{variable}/{node}"], f"{variable} of {node}")


def sequential_mnist(recorded):
    graph = nx.MultiDiGraph()
    forgetful = {"model": "loihi_lif", "du": 4095}
    graph.add_node("in", model="input", size=80)
    graph.add_node("relay", size=80, dv=4095, vth=0, **forgetful)
    graph.add_node("regular", size=140, dv=204, vth=127, **forgetful)
    graph.add_node(
        "adaptive", model="loihi_alif", size=100, du=4095, dv=204, vth=508, da=5, a_step=-384
    )
    graph.add_node("out", size=10, dv=204, vth=131071, **forgetful)
    graph.add_edge("in", "relay", weight=1, connect="one_to_one")

    def connect(source, target, weights):
        for signed in (np.maximum(weights.T, 0), np.minimum(weights.T, 0)):
            graph.add_edge(source, target, weight=signed, weight_exp=2 * (target == "adaptive"))

    parts = {"regular": slice(0, 140), "adaptive": slice(140, 240)}
    for name, part in parts.items():
        connect("relay", name, recorded["w_in"][:, part])
        connect(name, "out", recorded["w_out"][part])
        for target, columns in parts.items():
            connect(name, target, recorded["w_rec"][part, columns])
    return graph


PILOTNET_LAYERS = ["input", *(f"conv{k}" for k in range(1, 6)), "fc1", "fc2", "fc3", "out"]


def pilotnet(recorded, frame=0):
    graph = nx.DiGraph()
    for k, name in enumerate(PILOTNET_LAYERS):
        graph.add_node(
            name,
            model="loihi_lif",
            size=tuple(recorded[f"{name}_shape"]),
            du=4095,
            dv=0 if name == "out" else 1024,
            vth=131071 if name == "out" else 25,
            bias_mant=recorded[f"{name}_bias"].reshape(-1, 1, 1) if k else frame,
            bias_exp=6,
            reset_interval=16,
            reset_offset=4 + k,
        )
        if k:
            weight = recorded[f"{name}_w"]
            if name.startswith("conv"):
                weight = nc.Conv2d(weight, recorded[f"{name}_stride"], recorded[f"{name}_pad"])
            graph.add_edge(PILOTNET_LAYERS[k - 1], name, weight=weight)
    return graph
