"""Xylo, against the vendor's simulator and a real chip."""

import ast
import os
from importlib import metadata

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurocomp as nc
from tests.circuits import assert_same_run, two_layers
from tests.xylo_by_vendor import STATES, by_vendor, random_xylo

CASES = (
    "aliases audio3_size bias feedforward multi_spike recurrent_two_synapses saturation "
    "small_values"
)
NATIVE = {"tau_mem": 16.0, "tau_syn": -1 / np.log(0.75), "reset": "subtract"}
pytestmark = pytest.mark.filterwarnings("ignore:node.*wrapped")


def assert_states(result, expected):
    for key, (node, variable) in STATES.items():
        np.testing.assert_array_equal(result.trace(node, variable), expected[key], key)
    for name, current in zip(("i", "i2"), expected["i_syn"].transpose(2, 0, 1), strict=False):
        np.testing.assert_array_equal(result.trace("hidden", name), current)


@pytest.mark.parametrize("name", CASES.split())
def test_recorded_cases(data, name):
    case = np.load(data / "xylo-traces" / f"{name}.npz")
    assert_states(nc.compile(nc.from_xylo(case), "xylo").run(case["input"], record="all"), case)


def test_a_real_chips_counts(data):
    case = np.load(data / "xylo-traces" / "silicon_audio3.npz")
    result = nc.compile(nc.from_xylo(case), "xylo").run(case["input"], record={"hidden": "spikes"})
    read = case["chip_spikes"] >= 0
    assert read.sum() == 224_096
    np.testing.assert_array_equal(result.spikes("hidden")[read], case["chip_spikes"][read])


@given(st.integers(0, 2**32))
@settings(max_examples=int(os.environ.get("NEUROCOMP_EXAMPLES", 15)))
def test_random_networks_equal_xylosim_and_export_as_they_came(seed):
    spec, inputs = random_xylo(seed)
    program = nc.compile(nc.from_xylo(spec), "xylo")
    assert_states(program.run(inputs, record="all"), by_vendor(spec, inputs))
    exported = nc.export_xylo(program)
    for key in spec:
        np.testing.assert_array_equal(exported[key], spec[key], key)


def test_batches_sessions_and_files_keep_order_and_aliases(tmp_path):
    spec, inputs = next(
        (spec, inputs)
        for spec, inputs in map(random_xylo, range(99))
        if spec["alias"].max() >= 0 and spec["weight_shift"].min() > 3
    )
    nc.save(nc.from_xylo(spec), tmp_path / "graph.json")
    program = nc.compile(nc.load(tmp_path / "graph.json"), "xylo", inputs)
    program.save(tmp_path / "program.ncp")
    whole = program.run(inputs, record="all")
    assert whole.counts.saturations
    assert_same_run(whole, nc.Program.load(tmp_path / "program.ncp").run(inputs, record="all"))
    session = program.start()
    np.testing.assert_array_equal([session.step(row) for row in inputs], whole.output)
    np.testing.assert_array_equal(program.run([inputs[::-1], inputs]).output[1], whole.output)
    with pytest.raises(nc.InputError, match="no float form"):
        nc.simulate(nc.from_xylo(spec), inputs)


@pytest.mark.parametrize(
    ("chip", "options"),
    [
        ("xylo", {}),
        ("xylo", {"delays": (0, 1), "bias": 0.4}),
        ("xylo", {"delays": (0, 0), "bias": 0.4}),
        ("xylo_imu", {"delays": (3, 4), "loop": 2, "bias": 0.4}),
        ("xylo_audio2", {"hidden": 200}),
    ],
)
def test_a_float_graph_is_followed_and_its_export_equals_the_emulator(chip, options):
    graph, inputs = two_layers(**options, **NATIVE)
    program = nc.compile(graph, chip)
    output, spec = program.run(inputs).output, nc.export_xylo(program)
    assert output.sum() == pytest.approx(nc.simulate(graph, inputs).output.sum(), rel=0.03)
    (late,) = set(spec["output_delay"])
    assert late == (options.get("delays") == (0, 0))
    theirs = by_vendor(spec, np.pad(inputs, ((0, late), (0, 0))))["spikes_out"]
    np.testing.assert_array_equal(theirs[late:], output)


def test_several_nodes_keep_their_order_and_a_second_current_serves_the_membrane():
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_nodes_from(["a", "b"], model="input", size=3)
    graph.add_nodes_from(["late", "early"], size=5, **NATIVE)
    graph.add_node("level", model="li", size=2, tau_mem=8.0, tau_syn=NATIVE["tau_syn"])
    graph.add_node("fires", size=2, **NATIVE)
    edges = [("a", "early", 5), ("early", "late", 5), ("late", "level", 2), ("a", "fires", 2)]
    for source, target, rows in edges:
        graph.add_edge(source, target, weight=3 * rng.random((rows, graph.nodes[source]["size"])))
    graph.add_edge("b", "late", weight=0.1 * rng.random((5, 3)), port="membrane", delay=2)
    inputs = rng.integers(0, 2, (80, 6))
    program = nc.compile(graph, "xylo", tolerance=None)
    result = program.run({"a": inputs[:, :3], "b": inputs[:, 3:]}, record="all", overflow="count")
    theirs = by_vendor(spec := nc.export_xylo(program), inputs)
    assert spec["weights_rec"][..., 1].any()
    np.testing.assert_array_equal(theirs["spikes_out"][:, 2:], result.spikes("fires"))
    unit = program.circuit.on_chip[program.circuit.nodes["level"].population].views["v"].unit
    np.testing.assert_allclose(theirs["v_mem_out"][:, :2] * unit, result.trace("level", "v"))


def test_default_neurons_pass_only_as_far_as_they_follow_float():
    graph, inputs = two_layers()
    with pytest.raises(nc.RangeError, match=r"past the tolerance.*calibration="):
        nc.compile(graph, "xylo", tolerance=0.05).run(inputs)
    output = nc.compile(graph, "xylo", inputs).run(inputs).output
    assert output.sum() == pytest.approx(nc.simulate(graph, inputs).output.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": 17}, "17 inputs, but xylo has 16"),
        ({"outputs": 33}, "33 outputs, but xylo has 32"),
        ({"hidden": 200}, "200 neurons that outputs read, but xylo has 128"),
        ({"hidden": 2000}, "2,008 neurons"),
        ({"delays": (1, 900)}, "relays"),
        ({"model": "alif"}, "adaptation; it has lif"),
        ({"refractory": 2.0}, "refractory"),
    ],
)
def test_what_it_cannot_hold_is_refused(options, message):
    with pytest.raises(nc.FitError, match=message):
        nc.compile(two_layers(**options)[0], "xylo", tolerance=None)


def test_counts_past_the_cap_are_refused_for_a_float_graph():
    graph, inputs = two_layers(**NATIVE)
    with pytest.raises(nc.RangeError, match="count of 16, but xylo takes at most 15"):
        nc.compile(graph, "xylo").run(16 * inputs)
    with pytest.raises(nc.FitError, match="count of 16"):
        nc.compile(graph, "xylo", 16 * inputs)
    graph.nodes["in"].update(model="poisson", rate_hz=200, sources=200)
    with pytest.raises(nc.FitError, match="Poisson spikes"):
        nc.compile(graph, "xylo")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("weights_out", 128, "from -128 to 127"),
        ("dash_mem", 16, "at most 15"),
        ("weight_shift", 8, "weight_shift holds 8"),
        ("bias", 0.5, "whole"),
        ("alias", 999, "alias is 999"),
    ],
)
def test_a_value_that_the_chip_lacks_is_refused(key, value, message):
    spec = random_xylo(0)[0]
    with pytest.raises(nc.GraphError, match=message):
        nc.from_xylo(spec | {key: np.full(spec[key].shape, value)})


def test_the_export_has_the_names_of_rockpools_arguments():
    pytest.importorskip("rockpool")  # Its Xylo modules need a driver, so they are only read.
    (path,) = (f for f in metadata.files("rockpool") if str(f).endswith("syns65302/xylo_samna.py"))
    functions = (
        n for n in ast.parse(path.read_text("utf-8")).body if isinstance(n, ast.FunctionDef)
    )
    (taken,) = (
        {a.arg for a in f.args.args} for f in functions if f.name == "config_from_specification"
    )
    spec = next(
        s
        for s, _ in map(random_xylo, range(99))
        if s["dash_syn"].shape[1] == 2 and s["alias"].max() >= 0
    )
    arguments = nc.export_xylo(nc.compile(nc.from_xylo(spec), "xylo"), for_rockpool=True)
    assert arguments.keys() == taken
    np.testing.assert_array_equal(arguments["dash_syn_2"], spec["dash_syn"][:, 1])
    np.testing.assert_array_equal(arguments["bias_hidden"], spec["bias"])


def test_its_cost_is_power_times_cycles():
    graph, inputs = two_layers(delays=(0, 1), **NATIVE)
    program = nc.compile(graph, "xylo")
    result, spec = program.run(inputs, record="all"), nc.export_xylo(program)
    reached = inputs @ np.count_nonzero(spec["weights_in"][..., 0], axis=1)
    read = (result.spikes("hidden") > 0) @ np.count_nonzero(spec["weights_out"], axis=1)
    seconds = np.sum(22 * 40 + 12 * 8 + 3.5 * reached + 8 * read) / 6.25e6
    assert result.cost.latency_s == pytest.approx(seconds)
    assert result.cost.energy_j == pytest.approx(588e-6 * seconds)
    slow = program.run(0 * inputs).price(realtime=True)
    assert slow.static_j == pytest.approx(543e-6 * 0.3)
    assert sum(sum(own.values()) for own in slow.per_population_j.values()) == pytest.approx(
        slow.energy_j
    )


def test_a_node_for_each_neuron():
    graph = nx.DiGraph()
    graph.add_node("in", model="input")
    graph.add_nodes_from([*range(12), "out"], **NATIVE)
    graph.add_weighted_edges_from([("in", at, 2 + at / 4) for at in range(12)])
    graph.add_weighted_edges_from([(at, "out", 0.5) for at in range(12)])
    inputs, program = np.random.default_rng(0).random((300, 1)) < 0.3, nc.compile(graph, "xylo")
    output = program.run(inputs).output
    assert output.sum() == pytest.approx(nc.simulate(graph, inputs).output.sum(), rel=0.05)
    np.testing.assert_array_equal(by_vendor(nc.export_xylo(program), inputs)["spikes_out"], output)
