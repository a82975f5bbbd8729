"""The graph behind tests/fixtures, which must stay as it is: those files are kept for good."""

import networkx as nx
import numpy as np
from scipy import sparse

import neurocomp as nc


def everything():
    """A graph with each kind of name, value, weight and neuron; and inputs for it."""

    def pattern(*shape):
        return np.arange(np.prod(shape)).reshape(shape) * 37 % 11

    graph = nx.MultiDiGraph(dt=0.5, title='json:<b>"é"\n')
    graph.add_node(
        "in", model="input", size=(1, 4, 4), pos=(0.1, float("inf")), tags=["a", {"$": 1}]
    )
    graph.add_node("level", model="input", kind="current")
    graph.add_node(7, model="poisson", size=2, rate_hz=400.0)
    graph.add_node(
        ("layer", 1), model="alif", size=(2, 2, 2), tau_syn=2.0, strict=True, reset_interval=9
    )
    graph.add_node("=1+1", model="conductance_lif", size=3, bias=np.float32([5.1, 9, 12]), note="")
    graph.add_node("out", model="loihi_lif", size=3, du=900, dv=200, vth=40)
    graph.add_edge("in", ("layer", 1), weight=nc.Conv2d(pattern(2, 1, 3, 3) / 7, (1, 1)), delay=0)
    graph.add_edge("level", "=1+1", weight=3.0)
    graph.add_edge(7, "=1+1", weight=pattern(3, 2) / 30, port="inh", delay=40.0)
    graph.add_edge(
        ("layer", 1), "out", weight=sparse.csr_array(pattern(3, 8) * 2), delay=pattern(3, 8) * 4 + 1
    )
    graph.add_edge(
        ("layer", 1), "out", "second", weight=-pattern(3, 8).astype(np.int8), weight_exp=-1
    )
    return graph, {"in": pattern(2, 99, 1, 4, 4) > 7, "level": pattern(2, 99, 1) / 3}


def learning():
    """A graph with each kind of rule and of noise; and inputs for it."""
    graph, weights = nx.MultiDiGraph(), np.arange(12).reshape(3, 4)
    graph.add_node("in", model="poisson", size=4, rate_hz=[100, 300], rate_times=[0, 40])
    graph.add_node("praise", model="input", kind="current")
    graph.add_node("real", size=3, noise=0.1, tau_syn=2, tau_syn_inh=6)
    graph.add_node("whole", model="loihi_lif", size=3, du=900, dv=200, vth=90, noise_exp=9)
    stdp = nc.STDP(0.01, 0.02, 10, 20, 0, 3, tau_eligibility=30, signs=(1, 1))
    rule = nc.Rule(
        "2^-2*y0*x1 - 2^-4*u1*t",
        dt="x0*y1",
        x1_impulse=9.25,
        x1_tau=8,
        y1_impulse=7,
        t_epoch=3,
        rng_seed=5,
    )
    graph.add_edge("in", "real", "taught", weight=weights / 4, learning=stdp)
    graph.add_edge("praise", "real", weight=1, port="reward")
    graph.add_edge("in", "whole", weight=sparse.csr_array(4 * weights), learning=rule, tag_1=3)
    return graph, np.arange(99)[:, None] % 7 == 0
