"""Float graphs keep their meaning in integers, or the difference is told."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc


def layer(weights, delay=1, **neuron):
    weights = np.atleast_2d(weights)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=weights.shape[1])
    graph.add_node("out", size=len(weights), **neuron)
    graph.add_edge("in", "out", weight=weights, delay=delay)
    return graph


@given(
    st.integers(0, 2**32),
    st.sampled_from([1.0, 0.3, 15.0, 1e-3]),
    st.sampled_from([1, 2, 4, 8]),
    st.booleans(),
)
def test_ties_survive_among_any_other_weights(seed, threshold, shares, strict):
    rng = np.random.default_rng(seed)
    others = rng.normal(0, threshold * rng.choice([0.1, 1, 5]), (3, rng.integers(0, 30)))
    graph = layer(
        np.hstack([np.full((3, shares), threshold / shares), others]), v_th=threshold, strict=strict
    )
    inputs = np.zeros((2, 2, shares + others.shape[1]))
    inputs[0, 0, :shares] = inputs[1, 0, 1:shares] = 1
    assert nc.compile(graph).run(inputs).output[:, 1].tolist() == [[int(not strict)] * 3, [0] * 3]


@given(st.integers(0, 2**32))
def test_whole_weights_are_exact(seed):
    rng = np.random.default_rng(seed)
    graph = layer(rng.integers(-40, 60, (6, 12)), model="if", v_th=int(rng.integers(1, 400)))
    inputs = rng.random((40, 12)) < 0.3
    real, fixed = (
        nc.simulate(graph, inputs, record="all"),
        nc.compile(graph).run(inputs, record="all"),
    )
    np.testing.assert_allclose(fixed.trace("out", "v"), real.trace("out", "v"), atol=1e-6)
    np.testing.assert_array_equal(fixed.output, real.output)


@given(st.integers(0, 2**32), st.sampled_from([3, 100, 3000]), st.sampled_from([0, 5, 40]))
@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
def test_a_proof_against_overflow_holds_under_the_worst_input(seed, fan_in, tau_syn):
    rng = np.random.default_rng(seed)
    weights = rng.normal(rng.normal(), 1, (2, fan_in)) * 10.0 ** rng.integers(-3, 1)
    program = nc.compile(layer(weights, tau_syn=tau_syn))
    worst = np.repeat([weights[0] > 0, weights[0] < 0], 300, axis=0).reshape(2, 300, -1)
    proven = program.summary()["populations"][1]["overflow_impossible"]
    assert proven or fan_in > 3
    assert not (proven and program.run(worst).counts.overflows)


def test_an_overflow_is_counted_and_told():
    graph = layer(np.full((1, 200), 255), model="loihi_lif", du=4095, dv=4095, vth=10)
    program = nc.compile(graph)
    assert not program.summary()["populations"][1]["overflow_impossible"]
    with pytest.warns(nc.NeurocompWarning, match="'out'.*wrapped 2 times"):
        result = program.run(np.ones((3, 200)), record="all")
    assert result.trace("out", "u")[1, 0] == 64 * (200 * 255 - 2**16)
    assert nc.compile(graph, "lava").run(np.ones((3, 200))).counts.overflows == 0


@pytest.mark.parametrize("chip", ["loihi1", "loihi2"])
def test_input_counts_above_one_have_room_by_default(chip):
    counts = np.array([[0], [2], [5], [40], [0]])
    graph = layer([[1.0]], delay=0, model="li", tau_mem=1.0)
    np.testing.assert_allclose(nc.compile(graph, chip).run(counts).output, counts, atol=0.02)
    assert nc.compile(layer([[1.0]], delay=0), chip).run(counts).counts.spikes == 3


def test_the_summary_tells_what_rounding_did():
    weights = np.random.default_rng(0).normal(0, 0.3, (20, 30))
    weights[0, :2] = 1e-7
    program = nc.compile(layer(weights, model="li", tau_mem=1.0), weight_bits=5)
    on_chip = program.run(np.eye(30)[:, None].repeat(2, axis=1) * [[1], [0]]).output[:, 1].T
    (row,) = program.summary()["projections"]
    assert row["zeroed"] == np.sum(on_chip == 0) >= 2
    assert row["rms_error"] == pytest.approx(
        np.linalg.norm(on_chip - weights) / np.linalg.norm(weights)
    )


def test_weights_of_very_different_sizes_all_survive():
    program = nc.compile(layer([[0.01, 0.013, 0.017, 0.02, 7.3, -9.0]]))
    assert program.findings.weights[0].zeroed == 0


def test_a_current_beyond_the_scale_is_refused_and_calibration_makes_room():
    graph = layer([[1.0]], model="li")
    graph.nodes["in"]["kind"] = "current"
    currents = np.full((200, 1), 5000.0)
    with pytest.raises(nc.InputError, match="calibration="):
        nc.compile(graph).run(currents)
    assert nc.compile(graph, calibration=currents).run(currents).output[-1, 0] == pytest.approx(
        5000, rel=1e-3
    )


def test_retiming_keeps_the_graphs_time_with_skips_and_biases():
    graph = layer(np.eye(2), delay=0, model="if", tau_mem=1.0, bias=0.25)
    graph.add_node("mid", model="if", size=2, tau_mem=1.0, bias=0.125, v_init=0.5)
    graph.add_node("end", model="if", size=2, v_th=2.0)
    graph.add_edges_from(
        [("out", "mid"), ("mid", "end"), ("in", "end")], connect="one_to_one", delay=0
    )
    inputs = np.random.default_rng(0).random((30, 2)) < 0.2
    fixed, real = (
        nc.compile(graph).run(inputs, record="all"),
        nc.simulate(graph, inputs, record="all"),
    )
    for name in ("out", "mid", "end"):
        np.testing.assert_allclose(fixed.trace(name, "v"), real.trace(name, "v"))
    assert fixed.counts.neuron_updates == 6 * (30 + 3)


@pytest.mark.parametrize("longest", [12, 250])
def test_first_spikes_are_dijkstras_distances(longest):
    rng = np.random.default_rng(0)
    roads = nx.grid_2d_graph(20, 20).to_directed()
    nx.set_edge_attributes(
        roads, {edge: int(rng.integers(1, longest)) for edge in roads.edges}, "delay"
    )
    distances = nx.single_source_dijkstra_path_length(roads, (0, 0), weight="delay")
    roads.nodes[0, 0]["v_init"] = 2.0
    result = nc.compile(roads).run(steps=max(distances.values()) + 1)
    assert {place: result.spikes(place).argmax() for place in roads} == distances


def test_a_brunel_network_fires_at_its_float_rate():
    size, fan_in, jump = 1000, 100, 0.2
    graph = nx.DiGraph(dt=0.1)
    neuron = {"tau_mem": 20.0, "v_th": 20.0, "v_reset": 10.0, "refractory": 2.0}
    for name, count in (("exc", 800), ("inh", 200)):
        graph.add_node(name, size=count, **neuron)
        graph.add_node(f"drive {name}", model="poisson", size=count, rate_hz=100, sources=fan_in)
        graph.add_edge(f"drive {name}", name, weight=jump, connect="one_to_one")
    for seed, (source, target) in enumerate((s, t) for s in ("exc", "inh") for t in ("exc", "inh")):
        sources, targets = graph.nodes[source]["size"], graph.nodes[target]["size"]
        weight = jump if source == "exc" else -5 * jump
        graph.add_edge(
            source,
            target,
            weight=nc.connect.fixed_in_degree(
                sources, targets, sources * fan_in // size, weight, seed
            ),
            delay=1.5,
        )
    real, fixed = (
        nc.simulate(graph, steps=4000, record={}),
        nc.compile(graph).run(steps=4000, record={}),
    )
    print(f"float {real.counts.spikes / 400} Hz, chip {fixed.counts.spikes / 400} Hz")
    assert real.counts.spikes > 4000
    assert fixed.counts.spikes == pytest.approx(real.counts.spikes, rel=0.05)


@pytest.mark.parametrize(
    "name", ["celegans_white1986.tsv", "drosophila_mushroom_body_left.graphml"]
)
def test_connectomes_run_as_in_float(data, name):
    graph = nc.load(data / "connectome" / name)
    assert sum(weight for *_, weight in graph.edges(data="weight")) == (
        8914 if "eleg" in name else 25322
    )
    nx.set_node_attributes(
        graph,
        {
            node: {"v_th": 30.0, "refractory": 4.0, "bias": 40.0 * (k % 3 == 0)}
            for k, node in enumerate(graph)
        },
    )
    real, fixed = nc.simulate(graph, steps=200), nc.compile(graph).run(steps=200)
    assert real.counts.spikes > 1000
    assert fixed.counts.spikes == pytest.approx(real.counts.spikes, rel=0.02)


def test_compare_finds_the_first_difference_and_its_cause():
    rng = np.random.default_rng(0)
    graph, inputs = layer(rng.normal(0.1, 0.3, (5, 20))), rng.random((6, 60, 20)) < 0.3
    comparison = nc.compare(graph, inputs, weight_bits=3)
    real, fixed = nc.simulate(graph, inputs).output, comparison.program.run(inputs).output
    first = comparison.first_difference
    assert [first.sample, first.step, first.neuron] == np.argwhere(real != fixed)[0].tolist()
    assert first.blame == "the weights of in → out"
    assert comparison.populations["out"].chip_rate_hz == pytest.approx(1000 * fixed.mean())
    assert comparison.agreement == np.mean(
        real.sum(axis=1).argmax(axis=1) == fixed.sum(axis=1).argmax(axis=1)
    )
    slow = layer([[0.0]], tau_mem=300.0, bias=2.0)
    assert nc.compare(slow, np.zeros((2000, 1))).first_difference.blame == "tau_mem of out"
    assert nc.compare(layer([[1.0]]), np.ones((5, 1))).first_difference is None


@pytest.mark.parametrize("calibration", [None, 3000])
@pytest.mark.parametrize(
    ("sources", "tau_syn", "weight"), [(1000, 50, 0.003), (4000, 20, 0.002), (4000, 5, 0.008)]
)
def test_many_small_weights_add_up_over_a_slow_synapse(sources, tau_syn, weight, calibration):
    graph = nx.DiGraph(dt=0.1)
    graph.add_node("drive", model="poisson", size=sources, rate_hz=10)
    graph.add_node("cell", tau_mem=20, tau_syn=tau_syn)
    graph.add_edge("drive", "cell", weight=weight)
    real = nc.simulate(graph, steps=6000).counts.spikes
    fixed = nc.compile(graph, calibration=calibration).run(steps=6000).counts.spikes
    assert real > 20
    assert fixed == pytest.approx(real, rel=0.06)


def test_a_huge_silent_weight_leaves_small_ones_their_effect():
    graph = layer([0.03] * 20 + [-1000])
    inputs = np.random.default_rng(0).random((1000, 21)) < [0.2] * 20 + [0]
    real = nc.simulate(graph, inputs).counts.spikes
    assert nc.compile(graph).run(inputs).counts.spikes == pytest.approx(real, rel=0.1)


def test_a_small_bias_that_fires_the_neuron_is_resolved():
    graph = layer(np.full(100, 3.0), model="if", bias=0.001)
    assert nc.compile(graph).run(np.zeros((45_000, 100), bool)).counts.spikes == 4


def test_a_silent_chip_does_not_agree_with_a_firing_reference():
    graph = layer([1.0, 0.1])
    inputs = np.tile([0, 1], (100, 1)) * 2
    assert nc.compare(graph, inputs).agreement == 1
    assert nc.compare(graph, inputs, weight_bits=2).agreement == 0


@pytest.mark.parametrize("neuron", [{"bias": 1.0}, {"v_rest": -65, "v_th": -50, "bias": 15.0}])
def test_a_bias_at_rheobase_never_fires(neuron):
    graph = nx.DiGraph()
    graph.add_node("cells", size=2, **{**neuron, "bias": neuron["bias"] * np.array([1, 1.001])})
    assert nc.compile(graph).run(steps=1000).output.any(axis=0).tolist() == [False, True]
