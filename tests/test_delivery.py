"""The emulator's rings of delays, strides of steps and counting, on larger networks."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import neurocomp as nc
from neurocomp.fidelity.behaviour import unmapped
from neurocomp.mapping.loads import work_of
from neurocomp.runtime.backend import Job
from neurocomp.runtime.inputs import read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.runtime.replay import History, replay
from neurocomp.runtime.tally import Tally
from neurocomp_emulator import neuron_kernel, records, run, vector_code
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


def assert_as_replayed(program, result):
    circuit = program.circuit
    spikes = {at: result.of_population(at, "spikes")[0] for at in range(len(circuit.populations))}
    states = {
        at: np.stack([result.of_population(at, name)[0] for name in neurons.step.states], axis=1)
        for at, neurons in circuit.on_chip.items()
    }
    ours = result.ledger.tally
    wanted = Tally.zeros(ours.lengths, [group.size for group in circuit.populations])
    assert replay(program.mapping, History(spikes, states, {}), wanted, 0) is None
    timed = ["critical"] if program.chip.timing else []
    for name in ("per_sample", "sent", "active", "overflows", "saturations", *timed):
        np.testing.assert_array_equal(getattr(ours, name), getattr(wanted, name), name)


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
    assert_as_replayed(program, program.run(inputs[0, :60], record="all"))


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize(
    ("slow", "part"),
    [
        ({}, "neurons"),
        ({"east_west_hop_ns": 14.0}, "links"),
        ({"north_south_hop_ns": 45.0}, "links"),
        ({"receive_ns": 60.0}, "synapses"),
        ({"sparse_synapse_ns": 60.0}, "synapses"),
    ],
)
def test_digests_count_as_visits_do_where_the_slowest_part_keeps_changing(slow, part, fed):
    rng, graph, size = np.random.default_rng(0), nx.DiGraph(), 3100
    weight = sparse.csr_array(rng.random((size, size)) < 0.01, dtype=float)
    weight.data = 2 * rng.integers(-9, 9, weight.nnz)
    bias = rng.integers(900, 1500, size) * (rng.random(size) < 0.03)
    graph.add_node("cells", size=size, bias_mant=bias, **NEURON)
    graph.add_edge("cells", "cells", weight=weight, delay=3)
    if fed:
        graph.add_node("drive", model="poisson", size=size, rate_hz=30 * (np.arange(size) < 200))
        graph.add_edge("drive", "cells", weight=20, connect="one_to_one")
    chip = small_chip(compartments=24)
    chip = chip.model_copy(update={"timing": chip.timing.model_copy(update=slow)})
    program = nc.compile(graph, chip, objective="in_order")
    result = program.run(steps=150, record="all", threads=2)
    assert tables_for(program.mapping, 2).run["digests"]
    critical = result.ledger.tally.critical
    assert critical[work_of("neurons")][1] > 10  # Steps with spikes in which neurons were slowest.
    assert critical[work_of(part)].any()
    assert_as_replayed(program, result)


@pytest.mark.parametrize("avx512", [True, False])
def test_large_tiles_with_limits_here_and_there_and_blocks_that_sleep(avx512, monkeypatch):
    # Any processor can run the sixteen lanes that AVX-512 gets, if not its own instructions.
    monkeypatch.setattr(neuron_kernel, "has_avx512", lambda: avx512)
    monkeypatch.setattr(neuron_kernel, "_compiled", neuron_kernel._compiled.__wrapped__)
    if not avx512:
        monkeypatch.setattr(vector_code, "has_avx512", lambda: False)
    rng, graph, size = np.random.default_rng(0), nx.DiGraph(), 45_003
    sources = rng.integers(0, 300, 20_000) * 150
    targets = (sources + rng.integers(0, 3000, len(sources)) * (sources % 9000 < 4000)) % size
    weight = sparse.csr_array((np.ones(len(sources)), (targets, sources)), (size, size))
    weight.data = rng.choice([-254, -2, 100, 254], weight.nnz)
    decays = {name: rng.choice([0, 1, 77, 2049, 4095], size) for name in ("du", "dv")}
    bias = 4000 * (np.arange(size) % 150 == 0)
    graph.add_node("cells", model="loihi_lif", size=size, vth=100, bias_mant=bias, **decays)
    graph.add_edge("cells", "cells", weight=weight, delay=10, weight_exp=5)
    program = nc.compile(graph, "lava")
    result = program.run(steps=45, record="all", threads=2)
    assert tables_for(program.mapping, 2).tiles["size"].min() > 2**records.TARGET_BITS
    assert min(result.counts.saturations, result.counts.overflows) > 100
    assert_as_replayed(program, result)
