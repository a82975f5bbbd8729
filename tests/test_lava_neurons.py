"""Lava's other neurons against its recordings, and float neurons against closed forms."""

import json

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
MODELS = {
    "RF": {"model": "loihi_rf"},
    "RF_IZ": {"model": "loihi_rf", "izhikevich": True},
    "ATRLIF": {"model": "loihi_atrlif"},
    "TernaryLIF": {"model": "loihi_ternary"},
}
PORTS = {"a_in": "input", "a_real_in": "real", "a_imag_in": "imag"}
CASES = ["rf", "rf_saturating", "rf_izhikevich", "atrlif", "atrlif_off_grid", "ternary_lif"]


@pytest.mark.parametrize("name", CASES)
def test_lavas_recordings(data, name):
    case, graph = np.load(data / "lava-neurons" / f"{name}.npz"), nx.MultiDiGraph()
    spec = json.loads(str(case["spec"]))
    graph.add_node("in", model="input", size=12)
    graph.add_node("n", size=8, **MODELS[spec["class"]], **spec["args"])
    for theirs, port in PORTS.items():
        if (key := f"weights/{theirs}") in case:
            graph.add_edge(
                "in", "n", weight=case[key], port=port, weight_exp=spec["dense"]["weight_exp"]
            )
    chip = nc.compile(graph, "lava").run(case["input"], record="all")
    for result in (chip, nc.simulate(graph, case["input"], record="all")):
        for variable in (key for key in case if "/" not in key and key not in ("spec", "input")):
            np.testing.assert_array_equal(result.trace("n", variable), case[variable], variable)


def fed(weight, **neuron):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=np.shape(weight)[-1])
    graph.add_node("n", **neuron)
    graph.add_edge("in", "n", weight=np.array(weight))
    return graph


def both(graph, inputs, chip="loihi2", **options):
    program = nc.compile(graph, chip, inputs)
    return nc.simulate(graph, inputs, **options), program.run(inputs, **options)


def test_a_resonator_rings_at_its_period():
    graph, t = fed([[0.5]], model="rf", period=12.5, tau_mem=40), np.arange(99)
    for result in both(graph, np.eye(100, 1), record="all"):
        state = result.trace("n", "real") + 1j * result.trace("n", "imag")
        np.testing.assert_allclose(
            state[1:, 0], 0.5 * np.exp(t * (2j * np.pi / 12.5 - 1 / 40)), atol=0.004
        )


@pytest.mark.parametrize("izhikevich", [False, True])
def test_a_resonator_fires_only_for_its_own_rhythm(izhikevich):
    graph = fed([[0.4]], model="rf", period=20, tau_mem=100, izhikevich=izhikevich)
    inputs = np.stack([np.arange(300) % every == 0 for every in (20, 13, 30)])[..., None]
    for result in both(graph, inputs):
        own, *others = result.output.sum(axis=(1, 2))
        assert own >= 3
        assert not any(others)


@pytest.mark.parametrize("period", [4, 5, 8, 10, 25, 25.3])
def test_a_resonator_fires_in_each_turn_even_of_a_whole_period(period):
    graph = fed([[2.0]], model="rf", period=period, tau_mem=100)
    turns = np.ceil(period * np.arange(1, 20))
    for result in both(graph, np.eye(100, 1)):
        np.testing.assert_array_equal(
            np.flatnonzero(result.output), 1 + turns[turns < 100 * np.log(2)]
        )


def test_inhibition_without_a_filter_leaves_no_current():
    for result in both(fed([[-0.5]], tau_syn=4, tau_syn_inh=0), np.eye(5, 1), record="all"):
        assert not result.trace("n", "i_inh").any()
        assert result.trace("n", "v")[1] == pytest.approx(-0.5, abs=0.01)


@pytest.mark.parametrize("chip", ["loihi1", "loihi2"])
def test_inhibition_has_a_time_constant_of_its_own(chip):
    graph, t = fed([[2.0, -3.0]], model="li", tau_syn=4, tau_syn_inh=15), np.arange(60)[:, None]
    inputs = np.zeros((61, 2))
    inputs[0] = 1
    if chip == "loihi1":
        graph.nodes["n"]["model"], graph.nodes["n"]["v_th"] = "lif", 5
    real, fixed = both(graph, inputs, chip, record="all")
    np.testing.assert_allclose(real.trace("n", "i")[1:], 2 * np.exp(-t / 4))
    np.testing.assert_allclose(real.trace("n", "i_inh")[1:], -3 * np.exp(-t / 15))
    np.testing.assert_allclose(fixed.trace("n", "v"), real.trace("n", "v"), atol=0.02)


def test_a_spike_can_reset_the_current():
    def spikes(**options):
        graph = fed([[30.0]], tau_mem=10, tau_syn=20, **options)
        return [result.output.sum() for result in both(graph, np.eye(50, 1))]

    assert spikes(reset_current=True) == [1, 1]
    assert min(spikes()) > 10


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_loihi_lif_holds_its_voltage_after_a_spike(steps):
    graph = nx.DiGraph(dt=0.5)
    graph.add_node("n", model="loihi_lif", du=0, dv=0, vth=2, bias_mant=64, refractory=steps / 2)
    assert {*np.diff(np.flatnonzero(nc.compile(graph).run(steps=50).output))} == {3 + steps}


def test_single_neurons_can_be_recorded():
    graph, inputs = fed(np.linspace(0.1, 0.9, 12)[:, None], size=(3, 4)), np.ones((2, 30, 1))
    picks = {"n": {"v": [7, 2], "spikes": [11], "i": None}}
    for whole, part in zip(
        both(graph, inputs, record="all"), both(graph, inputs, record=picks), strict=True
    ):
        np.testing.assert_array_equal(
            part.trace("n", "v"), whole.trace("n", "v").reshape(2, 30, 12)[..., [7, 2]]
        )
        np.testing.assert_array_equal(part.spikes("n")[..., 0], whole.spikes("n")[..., 2, 3])
        np.testing.assert_array_equal(part.trace("n", "i"), whole.trace("n", "i"))
        assert {*part.spike_list("n").neuron} == {11}
        assert part.recording.traces[1, "v"].shape == (2, 30, 2)
    (line,) = nc.plot.voltage(part, "n", neuron=2).lines
    np.testing.assert_array_equal(line.get_ydata(), whole.trace("n", "v")[0, :, 0, 2])
    with pytest.raises(nc.InputError, match="not among those"):
        nc.plot.voltage(part, "n", neuron=1)
    with pytest.raises(nc.InputError, match="from 0 to 11"):
        nc.simulate(graph, inputs, record={"n": {"v": [12]}})
