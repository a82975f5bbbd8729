"""TrueNorth, against RANC, IBM's simulator, and a plain model of the chip."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import neurocomp as nc
from neurocomp.formats.truenorth import rancs_files
from neurocomp.mapping.check import check_mapping
from neurocomp.targets.truenorth.weights import CODES
from tests.circuits import assert_same_run, two_layers
from tests.truenorth_by_hand import by_hand, outputs_by_hand

RANC = "delays_collisions floor full_core linear_reset normal_reset ties"


def raster(cores):
    inputs, packets = np.zeros((cores["ticks"], *cores["axon_type"].shape), bool), cores["inputs"]
    inputs[tuple(packets[packets[:, 0] < len(inputs)].T)] = True
    return inputs


def run(cores):
    return nc.compile(nc.from_truenorth(cores), "truenorth").run(raster(cores), record="all")


@pytest.mark.parametrize("name", RANC.split())
def test_rancs_spikes_and_potentials(data, name):
    case = np.load(data / "truenorth-traces" / f"ranc_{name}.npz")
    result = run(case)
    for spikes, v in (by_hand(case), (result.spikes("neurons"), result.trace("neurons", "v"))):
        np.testing.assert_array_equal(spikes, case["spikes"])
        np.testing.assert_array_equal(v, case["v"])


def test_ibms_spikes(data):
    total = 0
    for name in ("mnist", "pattern", "sobel"):
        case = np.load(data / "truenorth-traces" / f"ibm_{name}.npz")
        spikes = run(case).spikes("neurons")[:, case["observed"]]
        np.testing.assert_array_equal(spikes, case["spikes"][:, case["observed"]])
        total += spikes.sum()
    assert total == 118_763


def test_ibms_noisy_neurons_fire_as_often(data):
    case = np.load(data / "truenorth-traces" / "ibm_stochastic_filter.npz")
    noisy, program = (
        (case["tm"] > 0) & case["observed"],
        nc.compile(nc.from_truenorth(case), "truenorth"),
    )
    ours = program.run(np.stack([raster(case)] * 4)).output[:, :, noisy].sum(axis=(1, 2))
    theirs = case["spikes"][:, noisy].sum()
    assert len(set(ours)) > 1
    assert abs(ours.mean() - theirs) < 0.02 * theirs


def test_the_rest_of_ibms_noisy_filter_matches(data):
    case = dict(np.load(data / "truenorth-traces" / "ibm_stochastic_filter.npz"))
    noisy = case["tm"] > 0
    tick, *sender = np.nonzero(case["spikes"] & noisy & (case["dest_core"] >= 0))
    sent = [case[key][tuple(sender)] for key in ("delay", "dest_core", "dest_axon")]
    case["inputs"] = np.vstack([case["inputs"], np.column_stack([tick + sent[0], *sent[1:]])])
    case |= {"tm": 0 * case["tm"], "dest_core": np.where(noisy, -1, case["dest_core"])}
    compared = case["observed"] & ~noisy
    np.testing.assert_array_equal(
        run(case).spikes("neurons")[:, compared], case["spikes"][:, compared]
    )
    assert case["spikes"][:, compared].sum() == 3532


def random_cores(seed, count=3, side=12):
    rng, shape = np.random.default_rng(seed), (count, side)
    ranges = {"axon_type": (0, 4), "leak": (-9, 9), "leak_reversal": (0, 2), "alpha": (0, 60)}
    ranges |= {"beta": (0, 60), "gamma": (0, 3), "kappa": (0, 2), "v0": (-50, 50), "tm": (0, 1)}
    ranges |= {"dest_core": (-1, count), "dest_axon": (0, 4), "delay": (1, 16)}
    return {key: rng.integers(*ends, shape) for key, ends in ranges.items()} | {
        "reset": rng.choice([-7, 0, 1, 15], shape),
        "weight": rng.integers(-30, 30, (*shape, 4)),
        "crossbar": np.packbits(rng.random((*shape, side)) < 0.4, axis=-1),
        "inputs": np.argwhere(rng.random((50, *shape)) < 0.2),
        "ticks": 50,
    }


@given(st.integers(0, 2**32))
@settings(max_examples=10)
def test_every_mode_equals_the_plain_model_and_survives_an_export(seed):
    cores = random_cores(seed)
    result, (spikes, v) = run(cores), by_hand(cores)
    np.testing.assert_array_equal(result.trace("neurons", "v"), v)
    np.testing.assert_array_equal(
        nc.simulate(nc.from_truenorth(cores), raster(cores)).output, spikes
    )
    exported = nc.export_truenorth(result.program, raster(cores))
    np.testing.assert_array_equal(outputs_by_hand(exported, 50), spikes.reshape(50, -1))


def test_stochastic_modes_have_their_chances_and_survive_an_export():
    cores, ticks = {key: 0 * own for key, own in random_cores(0, 1, 8).items()}, 4000
    cores |= {"dest_core": cores["leak"] - 1, "delay": cores["leak"] + 1, "ticks": ticks}
    cores |= {"stochastic_weight": cores["weight"] + 1, "stochastic_leak": cores["leak"] + 1}
    cores["crossbar"][0, :5], cores["axon_type"][0, 3:] = 0b11000000, 2
    cores["inputs"], cores["alpha"][0] = np.argwhere(np.ones((ticks, 1, 8))), 2**17
    cores["weight"][0, 0, 0], cores["weight"][0, 1, 2], cores["leak"][0, 2] = 63, -31, 127
    cores["beta"][0, 1] = 2**17
    # This one holds 70, which lies above 7 + a random byte for 64 of its values.
    for key, value in {"tm": 8, "gamma": 2, "alpha": 7, "v0": 70}.items():
        cores[key][0, 3] = value
    result = run(cores)
    steps = np.diff(result.trace("neurons", "v")[:, 0, :3], axis=0)
    np.testing.assert_allclose(steps.mean(axis=0), [3 / 4, -2 / 8, 1 / 2], atol=0.035)
    np.testing.assert_allclose(steps.var(axis=0), [9 / 16, 14 / 64, 1 / 4], rtol=0.1)
    assert result.output[:, 0, 3].mean() == pytest.approx(1 / 4, abs=0.02)
    again = run(dict(nc.export_truenorth(result.program, raster(cores)), ticks=ticks))
    np.testing.assert_array_equal(
        again.trace("neurons", "v")[:, :, :8], result.trace("neurons", "v")
    )
    np.testing.assert_array_equal(
        nc.simulate(nc.from_truenorth(cores), raster(cores)).output, result.output
    )
    with pytest.raises(nc.FitError, match="no stochastic modes"):
        rancs_files(cores, np.zeros((1, 2), int))


def test_axons_are_not_counted_as_neurons_and_a_collision_counts_once():
    cores = random_cores(0)
    result = run(cores)
    spikes, due = result.spikes("neurons"), result.spikes("crossbar")
    crossbar = np.unpackbits(cores["crossbar"], axis=-1)[..., :12]
    weights = np.take_along_axis(cores["weight"].swapaxes(1, 2), cores["axon_type"][..., None], 1)
    counts = result.counts
    assert (counts.spikes, counts.neuron_updates) == (spikes.sum(), spikes.size)
    assert counts.synaptic_ops == np.sum(due * np.count_nonzero(crossbar * weights, axis=2))
    assert counts.messages == len(cores["inputs"]) + np.sum(spikes * (cores["dest_core"] >= 0))
    assert counts.per_core[:] == counts.per_sample[:]
    assert counts.per_population["neurons"].synaptic_ops == counts.synaptic_ops


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reset": "subtract", "bias": 0.1},
        {"delays": (0, 0), "bias": 0.1},
        {"delays": (0, 0), "bias": 0.1, "v_min": 0.0},
        {"delays": (20, 33), "loop": 1},
        {"inputs": 300, "hidden": 12},
        {"hidden": 150},
    ],
)
def test_a_float_graph_is_followed_and_its_export_equals_the_emulator(options, tmp_path):
    graph, inputs = two_layers(model="if", **options)
    program = nc.compile(graph, "truenorth", inputs[::-1])
    result = program.run(inputs, record="all")
    assert result.output.sum() == pytest.approx(nc.simulate(graph, inputs).output.sum(), rel=0.1)
    cores = nc.export_truenorth(program, inputs)
    np.testing.assert_array_equal(outputs_by_hand(cores, 300), result.output)
    assert len(cores["alpha"]) == program.summary()["cores"]
    program.save(tmp_path / "program.ncp")
    assert_same_run(result, nc.Program.load(tmp_path / "program.ncp").run(inputs, record="all"))


def test_a_convolution_is_cut_to_fit_and_exact_weights_give_floats_spikes():
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=(2, 16, 16))
    graph.add_node("a", model="if", size=(4, 16, 16), output=True)
    graph.add_node("b", model="if", size=(3, 7, 7), reset="subtract", output=True)
    graph.add_node("c", model="if", size=20, output=True)
    graph.add_edge("in", "a", weight=nc.Conv2d(rng.integers(-2, 4, (4, 2, 3, 3)) / 8, padding=1))
    graph.add_edge("a", "b", weight=nc.Conv2d(rng.integers(-1, 2, (3, 4, 3, 3)) / 4, 2), delay=3)
    wires = sparse.csr_array((rng.random((20, 147)) < 0.1) / 2)
    graph.add_edge("b", "c", weight=wires, delay=rng.integers(1, 16, (20, 147)))
    inputs, program = rng.random((40, 2, 16, 16)) < 0.2, nc.compile(graph, "truenorth")
    output = nc.simulate(graph, inputs).output
    assert output[:, -20:].any()
    np.testing.assert_array_equal(program.run(inputs).output, output)
    np.testing.assert_array_equal(outputs_by_hand(nc.export_truenorth(program, inputs), 40), output)
    assert program.mapping.n_cores < 45


@pytest.mark.parametrize("code", CODES[1:], ids=str)
def test_each_level_is_a_sum_of_one_weight_for_each_type(code):
    values = np.arange(-code.top, code.top) * np.array([[1], [-1]])
    values = np.vstack([values, values + np.array([[code.top], [-code.top]])])
    rows = np.arange(4).repeat(values.shape[1])
    axons = list(code.spell(code.fit_values(values.ravel() / 7, rows, 4), rows))
    assert len(axons) == code.axons
    np.testing.assert_array_equal(sum(axon.levels for axon in axons), values.ravel())
    weights = {
        (row, axon.type, x) for axon in axons for row, x in zip(rows, axon.levels, strict=True) if x
    }
    assert len(weights) == len({own[:2] for own in weights})


def test_a_leak_passes_only_as_far_as_it_follows_float():
    graph, inputs = two_layers()
    program = nc.compile(graph, "truenorth", inputs)
    assert "leaks by a constant" in str(program)
    assert program.run(inputs).output.sum() == pytest.approx(
        nc.simulate(graph, inputs).output.sum(), rel=0.1
    )
    faint = inputs & (np.random.default_rng(0).random(inputs.shape) < 0.2)
    with pytest.raises(nc.RangeError, match="leaks by a constant"):
        program.run(faint)
    with pytest.raises(nc.RangeError, match="count of 2, but truenorth takes at most 1"):
        program.run(2 * inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "li"}, "no edge can leave|read-out"),
        ({"model": "izhikevich"}, "izhikevich.*it has if neurons"),
        ({"refractory": 2.0}, "refractory"),
        ({"max_spikes": 3}, "several spikes"),
        ({"hidden": 300, "loop": 1}, "partial sums.*add 1 step"),
    ],
)
def test_what_it_cannot_compute_is_refused(options, message):
    with pytest.raises((nc.FitError, nc.GraphError), match=message):
        nc.compile(two_layers(**options)[0], "truenorth")


def test_the_checker_finds_what_no_crossbar_can_hold():
    mapping = nc.compile(two_layers(model="if")[0], "truenorth").mapping
    circuit = mapping.circuit
    last = next(p for p in circuit.projections if p.source in circuit.on_chip)
    uneven = last.weights.with_values(
        np.arange(1, len(last.weights.values) + 1).astype(np.int16) % 99 + 1
    )
    slips = {
        "more than one axon": (*circuit.projections, replace(last, delay=2)),
        "two weights": [
            replace(p, weights=uneven) if p is last else p for p in circuit.projections
        ],
        "1 to 15": [replace(p, delay=16) if p is last else p for p in circuit.projections],
    }
    for message, projections in slips.items():
        with pytest.raises(nc.FitError, match=message):
            check_mapping(
                replace(
                    mapping,
                    circuit=replace(circuit, projections=tuple(projections)),
                    storage=("sparse",) * len(projections),
                )
            )
    with pytest.raises(nc.FitError, match="only 1 are allowed"):
        nc.compile(two_layers(model="if", hidden=100)[0], "truenorth", max_cores=1)


def test_rancs_file_says_what_the_export_says():
    graph, inputs = two_layers(model="if", hidden=60, delays=(1, 15))
    program = nc.compile(graph, "truenorth")
    cores = nc.export_truenorth(program, inputs)
    network, config = rancs_files(cores, program.mapping.sites[:, :2])
    assert config["neuron_reset_type"] == 0
    places = [core["coordinates"] for core in network["cores"]]
    for at, core in enumerate(network["cores"]):
        for neuron, own in enumerate(core["neurons"]):
            goal, home = (
                np.add(places[at], own["destination_core_offset"]).tolist(),
                cores["dest_core"][at, neuron],
            )
            assert goal == (places[home] if home >= 0 else network["output_bus"]["coordinates"])
            assert own["destination_tick"] == 14 * (home >= 0)
    assert sum(map(len, network["packets"])) == len(cores["inputs"])
    floored = nc.compile(two_layers(model="if", reset="subtract", v_min=0.0)[0], "truenorth")
    with pytest.raises(nc.FitError, match="RANC has no floor"):
        rancs_files(nc.export_truenorth(floored, inputs), floored.mapping.sites[:, :2])
