"""What a graph may say, and how a wrong one is refused."""

import copy

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import neurocomp as nc
from neurocomp.frontend.graph import to_network


def graph_with(node=None, edge=None, **attributes):
    graph = nx.DiGraph(**attributes)
    graph.add_node("in", model="input", size=3)
    graph.add_node("out", **{"size": 2, **(node or {})})
    graph.add_edge("in", "out", **{"weight": np.ones((2, 3)), **(edge or {})})
    return graph


INTEGER = {"model": "loihi_lif", "du": 1, "dv": 1, "vth": 1}


@pytest.mark.parametrize(
    ("node", "edge", "message"),
    [
        ({}, {"weight": np.ones((3, 2))}, r"edge 'in' → 'out'.*\(2, 3\); transpose it"),
        ({}, {"weight": sparse.csr_array(np.full((2, 3), np.nan))}, "edge 'in' → 'out'.*NaN"),
        ({}, {"weight": "heavy"}, "must be a number"),
        ({}, {"weight": [[1, 2, 3], [1]]}, "must be a number"),
        ({}, {"delay": -1}, "cannot be negative"),
        ({}, {"delay": 0.002}, "under half of dt"),
        ({}, {"delay": 1e9}, "limit is 4,096"),
        ({}, {"w": 2}, "use weight"),
        ({}, {"sign": -1}, "sign into weight"),
        ({}, {"dealy": 2}, "did you mean 'delay'"),
        ({}, {"port": "soma"}, "no port 'soma'"),
        ({}, {"weight_exp": 2}, "only to edges into loihi"),
        ({"size": 3}, {"weight": 1.0}, "ambiguous"),
        ({"v_th": np.nan}, {}, "node 'out': v_th holds NaN"),
        ({"tau_mem": 0.01}, {}, "node 'out'.*not seconds"),
        ({"tau_m": 5}, {}, "use tau_mem"),
        ({"vth": 5}, {}, "use v_th"),
        ({"beta": 0.9}, {}, r"tau_mem = dt / \(1 - beta\)"),
        ({"refactory": 2}, {}, "did you mean 'refractory'"),
        ({"model": "izhikevitch"}, {}, "did you mean 'izhikevich'"),
        ({"model": "li", "v_th": 1}, {}, "not a parameter of 'li'"),
        ({"bias": [1, 2, 3]}, {}, "one per neuron"),
        ({"v_th": -1}, {}, "must lie above v_reset"),
        ({"reset": "zero"}, {}, "value, subtract"),
        ({"size": 10**12}, {}, "limit is 33,554,432"),
        ({"size": 2.5}, {}, "whole number"),
        ({"model": "loihi_lif"}, {}, "needs du"),
        ({**INTEGER, "du": 0.5}, {}, "whole number"),
        (INTEGER, {"weight": 0.5}, "whole numbers"),
        ({"model": "poisson", "rate_hz": 5}, {}, "takes no input"),
    ],
)
def test_bad_graphs_are_refused_with_place_and_cause(node, edge, message):
    with pytest.raises(nc.GraphError, match=message):
        nc.compile(graph_with(node, edge))


def test_all_problems_are_told_at_once():
    with pytest.raises(nc.GraphError) as raised:
        nc.compile(graph_with({"threshold": 1, "tau_syn": -1}, {"delay": -1}, timestep=1))
    assert len(raised.value.problems) == 4


def test_a_huge_scalar_edge_is_refused_before_it_is_allocated():
    graph = graph_with({"size": 10**7}, {"weight": 1.0})
    graph.nodes["in"]["size"] = 10**6
    with pytest.raises(nc.GraphError, match="limit of 500,000,000"):
        nc.compile(graph)


def test_loops_need_a_delay():
    graph = graph_with()
    graph.add_edges_from([("out", "back"), ("back", "out")], delay=0)
    with pytest.raises(nc.GraphError, match="'out' → 'back' → 'out'"):
        nc.simulate(graph, np.ones((1, 3)))
    graph.edges["back", "out"]["delay"] = 1
    with pytest.raises(nc.FitError, match="'out' → 'back' → 'out' has 2 hops but 1 step"):
        nc.compile(graph)


def test_an_undirected_graph_points_to_the_conversion():
    with pytest.raises(nc.GraphError, match="to_directed"):
        nc.compile(nx.path_graph(3))


def test_other_attributes_are_listed_and_the_graph_is_left_alone():
    unsorted = sparse.csc_array(([1.0, 2.0, 0.0], [1, 0, 0], [0, 2, 3, 3]), (2, 3))
    graph = graph_with(
        {"pos": (1, 2), "cell_type": "KC", "bias": np.zeros(2)}, {"weight": unsorted}
    )
    before, program = copy.deepcopy(graph), nc.compile(graph)
    assert "ignored attributes: cell_type, pos" in program.summary()["notes"]
    assert unsorted.indices.tolist() == [1, 0, 0]
    assert graph.nodes["out"].keys() == before.nodes["out"].keys()
    expected = program.run(np.ones((4, 3))).output
    graph.nodes["out"]["bias"][:] = unsorted.data[:] = -5
    np.testing.assert_array_equal(program.run(np.ones((4, 3))).output, expected)


def test_dropped_bits_and_wide_registers_are_told():
    with pytest.warns(nc.NeurocompWarning, match="3 weights are clipped or lose low bits"):
        nc.compile(graph_with(INTEGER, {"weight": [[1, 2, -3], [300, 0, 4]]}))
    with pytest.raises(nc.FitError, match=r"vth is 131072.*chip='lava'"):
        nc.compile(graph_with({**INTEGER, "vth": 2**17}))


@given(st.integers(0, 2**32))
@settings(max_examples=15)
def test_one_node_per_neuron_equals_a_population(seed):
    rng, size = np.random.default_rng(seed), 30
    bias, pairs = rng.integers(0, 8, size) / 8, rng.integers(0, size, (120, 2))
    singles, whole = nx.MultiDiGraph(), nx.MultiDiGraph()
    singles.add_nodes_from(
        (k, {"model": "if", "tau_mem": 1.0, "bias": bias[k]}) for k in range(size)
    )
    whole.add_node("all", model="if", size=size, tau_mem=1.0, bias=bias)
    for source, target in np.concatenate([pairs, pairs[:10]]).tolist():
        edge = {"weight": rng.integers(-4, 5) / 4, "delay": int(rng.integers(1, 5))}
        singles.add_edge(source, target, **edge)
        whole.add_edge(
            "all",
            "all",
            weight=sparse.coo_array(([edge["weight"]], ([target], [source])), (size, size)),
            delay=edge["delay"],
        )
    assert len(to_network(singles).populations) == 1
    ours, expected = nc.compile(singles).run(steps=30, record="all"), nc.simulate(whole, steps=30)
    np.testing.assert_array_equal(np.hstack([ours.spikes(k) for k in range(size)]), expected.output)
    assert ours.counts.synaptic_ops == expected.counts.synaptic_ops
    assert ours.counts.per_population[3].spikes == expected.output[:, 3].sum()


def test_single_neurons_with_same_step_edges_and_their_own_inputs():
    graph = nx.DiGraph()
    for k in range(10):
        graph.add_node(("in", k), model="input")
        graph.add_edges_from([(("in", k), ("a", k)), (("a", k), ("b", k))], delay=0)
    result = nc.compile(graph).run(np.eye(10))
    assert result.output_names == tuple(("b", k) for k in range(10))
    np.testing.assert_array_equal(result.output, np.eye(10))


def test_a_fault_in_one_of_many_nodes_names_it():
    graph = nx.path_graph(50, nx.DiGraph)
    graph.nodes[17]["tau_mem"] = 0.02
    with pytest.raises(nc.GraphError, match=r"^node 17: tau_mem"):
        nc.compile(graph)
    graph.nodes[17].clear()
    graph.edges[3, 4]["delay"], graph.edges[8, 9]["weight"] = -1, float("nan")
    with pytest.raises(nc.GraphError, match=r"(?s)edge 3 → 4: delay.*edge 8 → 9: weight"):
        nc.compile(graph)


@given(st.integers(0, 2**32))
@settings(max_examples=10)
@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
def test_fusing_keeps_each_integer_edges_own_rounding(seed):
    rng, graph = np.random.default_rng(seed), nx.MultiDiGraph()
    graph.add_nodes_from(range(10), model="loihi_lif", du=900, dv=300, vth=60, bias_mant=900)
    formats = [
        {},
        {"weight_exp": -2},
        {"weight_exp": 1},
        {"num_weight_bits": 6},
        {"sign_mode": "mixed"},
        {"sign_mode": "excitatory"},
    ]
    for ends in rng.integers(0, 10, (60, 2)).tolist():
        graph.add_edge(*ends, weight=int(rng.integers(-99, 300)), **rng.choice(formats))
    apart = graph.copy()
    nx.set_node_attributes(
        apart, {k: k for k in graph}, "reset_offset"
    )  # Without effect, but unequal.
    for *_, edge in apart.edges(data=True):
        edge["weight"] = [[edge["weight"]]]
    assert (len(to_network(graph).populations), len(to_network(apart).populations)) == (1, 10)
    fused, expected = (
        nc.compile(graph, "lava").run(steps=30, record="all"),
        nc.simulate(apart, steps=30, record="all"),
    )
    for k in graph:
        np.testing.assert_array_equal(fused.trace(k, "v"), expected.trace(k, "v"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"inputs": np.ones((3, 10))}, "time goes before the neurons"),
        ({"inputs": np.full((4, 3), 0.5)}, "kind='current'"),
        ({"inputs": -np.ones((4, 3))}, "holds -1"),
        ({"inputs": np.full((4, 3), np.nan)}, "NaN"),
        ({"inputs": {"inn": np.ones((4, 3))}}, "did you mean 'in'"),
        ({"inputs": np.ones((0, 3))}, "number of steps"),
        ({"inputs": np.ones((0, 4, 3))}, "no samples"),
        ({}, "steps="),
        ({"inputs": np.ones((2, 4, 3)), "lengths": [5, 1]}, "lengths must"),
        ({"inputs": np.ones((4, 3)), "record": {"out": ["volt"]}}, "no 'volt'"),
        ({"inputs": np.ones((4, 3)), "backend": "loihi"}, "no backend"),
        ({"inputs": np.ones((4, 3)), "thread": 2}, "did you mean 'threads'"),
    ],
)
def test_bad_runs_are_refused(call, message):
    with pytest.raises(nc.InputError, match=message):
        nc.compile(graph_with()).run(**call)


def test_poisson_trains_have_their_rate_and_follow_the_seed():
    graph = nx.DiGraph(dt=0.5)
    graph.add_node("noise", model="poisson", size=100, rate_hz=40, sources=30)
    graph.add_node("out")
    graph.add_edge("noise", "out", weight=0.01)
    real, fixed, other = (
        run(steps=1000, seed=seed, record="all").spikes("noise")
        for run, seed in (
            (lambda **o: nc.simulate(graph, **o), 1),
            (nc.compile(graph).run, 1),
            (nc.compile(graph).run, 2),
        )
    )
    np.testing.assert_array_equal(real, fixed)
    assert (other != fixed).any()
    assert nc.analysis.firing_rates(fixed, 0.5).mean() == pytest.approx(1200, rel=0.02)


def test_a_sparse_tensor_keeps_each_synapse_of_a_pair_and_its_delay():
    torch, graph = pytest.importorskip("torch"), nx.DiGraph()
    graph.add_node("in", model="input")
    graph.add_node("sum", model="integrator", tau_mem=1)
    weight, delay = (
        torch.sparse_coo_tensor([[0, 0], [0, 0]], values, (1, 1), check_invariants=True)
        for values in ([1.0, 2.0], [2.0, 5.0])
    )
    graph.add_edge("in", "sum", weight=weight, delay=delay)
    output = nc.simulate(graph, np.eye(7, 1)).output.ravel()
    assert output.tolist() == [0, 0, 1, 1, 1, 3, 3]


@pytest.mark.parametrize("layout", ["to_sparse", "to_sparse_csr", "to_sparse_csc"])
@pytest.mark.filterwarnings("ignore:Sparse CS. tensor support")
def test_synapses_that_a_sparse_tensor_lacks_do_not_learn(layout):
    torch, graph = pytest.importorskip("torch"), nx.DiGraph()
    graph.add_node("in", model="input", size=3)
    graph.add_node("out", size=3, bias=2.0)
    weight, rule = getattr(0.5 * torch.eye(3).half(), layout)(), nc.STDP(0.02, 0, 20, 20, 0, 1)
    graph.add_edge("in", "out", weight=weight, learning=rule)
    learnt = nc.simulate(graph, np.ones((50, 3))).weights("in", "out")
    np.testing.assert_array_equal(sparse.coo_array(learnt).toarray(), np.eye(3))
