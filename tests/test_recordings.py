"""The emulator against real chips and against traces recorded from Lava."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from tests import recorded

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
