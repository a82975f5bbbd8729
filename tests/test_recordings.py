"""The emulator against real chips and against traces recorded from Lava."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from tests import recorded
from tests.plastic import reservoir

MEASURED_SMNIST_J_PER_STEP = 26.364e-9


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
@pytest.mark.parametrize("name", recorded.LAVA_CASES)
def test_lava_traces(data, name):
    graph, inputs, case = recorded.lava_case(data, name)
    recorded.assert_matches_lava(nc.compile(graph, "lava").run(inputs, record="all"), case)
    recorded.assert_matches_lava(nc.simulate(graph, inputs, record="all"), case)


def test_sequential_mnist_makes_the_chips_mistakes(data):
    chip = np.load(data / "silicon" / "smnist_loihi1.npz")
    program = nc.compile(recorded.sequential_mnist(chip), "loihi1")
    result = program.run(chip["input_spikes"], record={"out": ["v"]})
    voltages = result.trace("out", "v")[:, -1]
    np.testing.assert_array_equal(voltages, chip["ref_output_v"])
    wrong = voltages.argmax(axis=1) != chip["labels"]
    np.testing.assert_array_equal(chip["labels"][wrong], chip["chip_error_labels"])
    np.testing.assert_array_equal(voltages.argmax(axis=1)[wrong], chip["chip_error_predictions"])
    assert result.counts.neuron_updates == 430 * 200 * 840
    print(
        f"dynamic energy per step: {result.cost.dynamic_j / 840:.4g} J, chip "
        f"{MEASURED_SMNIST_J_PER_STEP} J"
    )
    assert 1 < result.cost.dynamic_j / 840 / MEASURED_SMNIST_J_PER_STEP < 2.14


def test_loihi2_trace(data):
    spikes_in, voltage, spikes = np.loadtxt(
        data / "silicon" / "lif_loihi2_trace.csv", delimiter=",", skiprows=1
    ).T
    graph = nx.DiGraph()
    graph.add_node("in", model="input")
    graph.add_node("lif", model="loihi_lif", du=4095, dv=163, vth=25)
    graph.add_edge("in", "lif", weight=10)
    result = nc.compile(graph, "loihi2").run(spikes_in, record="all")
    np.testing.assert_array_equal(result.spikes("lif")[:, 0], spikes)
    assert spikes.sum() == 4
    np.testing.assert_array_equal(result.trace("lif", "v")[spikes == 0, 0], voltage[spikes == 0])


def test_pilotnet_events_equal_the_chips_counters(data):
    chip = np.load(data / "silicon" / "pilotnet_loihi2.npz")
    session = nc.compile(recorded.pilotnet(chip), "loihi2", objective="cores").start(record={})
    # The reference books an event when it is consumed, a step after we book it as sent.
    before, after = (session.run(steps=steps).counts.per_population for steps in (47, 16))
    events = [
        after[name].synaptic_ops - before[name].synaptic_ops for name in recorded.PILOTNET_LAYERS
    ]
    np.testing.assert_array_equal(events, chip["ref_synops"][48:].sum(axis=0))


def test_a_reservoir_on_loihi_1(data):
    recorded = np.load(data / "silicon" / "loihi1-rasters" / "reservoir_loihi1.npz")
    program = nc.compile(reservoir(recorded, dv=204, vth=800, input_exponent=2), "loihi1")
    spikes = program.run(recorded["input"], record={"net": "spikes"}).spikes("net")
    np.testing.assert_array_equal(spikes[1:, recorded["neurons"]], recorded["chip_spikes"])
    assert recorded["chip_spikes"].sum() == 38_248


@pytest.mark.filterwarnings("ignore:.*as in Lava:neurocomp.NeurocompWarning")
def test_a_chain_on_loihi_1(data):
    recorded, spikes, voltages = (
        np.load(data / "silicon" / "loihi1-rasters" / "chain_loihi1.npz"),
        0,
        0,
    )
    for run in "abcd":
        own, graph = {key[2:]: recorded[key] for key in recorded if key[0] == run}, nx.DiGraph()
        graph.add_node("in", model="input", size=own["input"].shape[1])
        graph.add_node("receiver", model="loihi_lif", du=408, dv=1024, vth=100)
        graph.add_node("integrator", model="loihi_lif", du=4095, dv=1, vth=own["vth_integrator"])
        graph.add_node("slow", model="loihi_lif", du=39, dv=40, vth=131071)
        into = np.full((1, own["input"].shape[1]), own["weight"])
        graph.add_edge("in", "receiver", weight=into, sign_mode="mixed", delay=0)
        nx.add_path(graph, ["receiver", "integrator", "slow"], weight=20)
        result = nc.compile(graph, "loihi1").run(own["input"], record="all")
        np.testing.assert_array_equal(result.spikes("receiver")[:, 0], own["chip_receiver_spikes"])
        spikes += own["chip_receiver_spikes"].sum()
        for name in ("integrator", "slow"):
            # In the step of its spike, the chip reads a neuron's voltage as 128.
            known = (own[f"chip_{name}_v"] != -1) & (result.spikes(name)[:, 0] == 0)
            np.testing.assert_array_equal(
                result.trace(name, "v")[known, 0], own[f"chip_{name}_v"][known]
            )
            voltages += known.sum()
    assert (spikes, voltages) == (6_290, 20_165)
