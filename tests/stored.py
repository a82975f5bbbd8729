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
