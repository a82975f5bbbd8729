"""The emulator's rings of delays, strides of steps and counting, on larger networks."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.fidelity.behaviour import unmapped
from neurocomp.runtime.backend import Job
from neurocomp.runtime.inputs import read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.runtime.replay import History, replay
from neurocomp.runtime.tally import Tally
from neurocomp_emulator import records, run
from neurocomp_emulator.tables import tables_for
from tests.circuits import small_chip

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
NEURON = {"model": "loihi_lif", "du": 1500, "dv": 400, "vth": 150}


def delayed(size, delays, exponent=0, fan_out=6):
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=(1, 8, 8))
    graph.add_node("seen", size=(3, 7, 7), **NEURON)
    graph.add_node("cells", size=size, reset_interval=50, **NEURON)
    graph.add_node("drive", model="poisson", size=size, rate_hz=3, sources=4)
    graph.add_edge("in", "seen", weight=nc.Conv2d(rng.integers(0, 60, (3, 1, 2, 2))), delay=0)
    graph.add_edge("drive", "cells", weight=60, connect="one_to_one")
    for source, target in (
        ("in", "cells"),
        ("seen", "cells"),
        ("cells", "cells"),
        ("cells", "seen"),
    ):
        shape = [np.prod(graph.nodes[end]["size"]) for end in (target, source)]
        places = [rng.integers(0, end, fan_out * min(shape[0], 4 * shape[1])) for end in shape]
        weight = sparse.csr_array((np.ones(len(places[0])), places), shape)
        delay = weight.copy()
        weight.data, delay.data = (
            2 * rng.integers(-30, 34, weight.nnz),
            rng.integers(*delays, weight.nnz),
        )
        graph.add_edge(source, target, weight=weight, delay=delay, weight_exp=exponent)
    return graph, rng.poisson(0.2, (2, 160, 1, 8, 8))


@pytest.mark.parametrize("exponent", [0, -2])
@pytest.mark.parametrize("delays", [(1, 9), (5, 64), (20, 150)])
@pytest.mark.parametrize(("size", "threads"), [(200, 1), (3300, 2)])
def test_delays_of_single_synapses(size, threads, delays, exponent):
    graph, inputs = delayed(size, delays, exponent)
    program, real = nc.compile(graph, "lava"), nc.simulate(graph, inputs, record="all")
    assert records.DELAYED in tables_for(program.mapping, threads).links["kind"]
    ours = program.run(inputs[0] if threads > 1 else inputs, record="all", threads=threads)
    assert ours.spikes("cells").any()
    for name in ("seen", "cells"):
        wanted = real.trace(name, "u")
        np.testing.assert_array_equal(ours.trace(name, "u"), wanted[0] if threads > 1 else wanted)


def test_delays_beyond_a_ring_need_no_relays_to_be_checked():
    graph, inputs = delayed(200, (1, 150))
    program = nc.compile(graph, "lava")
    circuit, real = program.origin.circuit, nc.simulate(graph, inputs, record="all")
    job = Job(
        unmapped(circuit, program.chip),
        read_batch(circuit, inputs, None),
        plan_recording(circuit, "all"),
    )
    for key, trace in run(job)[0].traces.items():
        np.testing.assert_array_equal(trace, real.recording.traces[key])


def test_a_clear_drops_what_the_ring_holds():
    graph, inputs = delayed(200, (3, 60))
    graph.remove_node("drive")
    program = nc.compile(graph, "lava")
    session = program.start("all")
    session.run(inputs[0, :41])
    session.clear()
    np.testing.assert_array_equal(
        session.run(inputs[1]).trace("cells", "u"),
        program.run(inputs[1], record="all").trace("cells", "u"),
    )


@pytest.mark.parametrize("compartments", [3, 40, 1024])
@pytest.mark.parametrize(
    "slow", [{}, {"east_west_hop_ns": 90.0}, {"north_south_hop_ns": 90.0}, {"receive_ns": 200.0}]
)
def test_counts_and_slowest_parts_equal_a_replay_in_numpy(compartments, slow):
    graph, inputs = delayed(400, (2, 7), fan_out=12)
    chip = small_chip(compartments=compartments)
    chip = chip.model_copy(update={"timing": chip.timing.model_copy(update=slow)})
    program = nc.compile(graph, chip, objective="in_order")
    result, circuit = program.run(inputs[0, :60], record="all"), program.circuit
    spikes = {at: result.of_population(at, "spikes")[0] for at in range(len(circuit.populations))}
    states = {
        at: np.stack([result.of_population(at, name)[0] for name in neurons.step.states], axis=1)
        for at, neurons in circuit.on_chip.items()
    }
    ours = result.ledger.tally
    wanted = Tally.zeros(ours.lengths, [group.size for group in circuit.populations])
    assert replay(program.mapping, History(spikes, states, {}), wanted, 0) is None
    for name in ("per_sample", "critical", "sent", "active"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(wanted, name), name)
