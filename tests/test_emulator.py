"""The emulator against a hand-written LIF and against counts made from rasters."""

import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import neurocomp as nc
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Dense, Sparse
from neurocomp.runtime.host import Injector
from tests.circuits import assert_same_run, effective_weights, plain_lif, random_circuit, small_chip

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
seeds = st.integers(0, 2**32)
FORGETFUL = {"model": "loihi_lif", "du": 4095, "dv": 4096, "vth": 131071}


@given(seeds, st.sampled_from(["loihi1", "lava"]), st.sampled_from([24, 24, 400]))
def test_equals_a_plain_lif(seed, chip, largest):
    graph, inputs = random_circuit(seed, largest, steps=25 if largest < 100 else 12)
    result = nc.compile(graph, chip, objective="in_order").run(inputs, record="all")
    wraps = 0
    for sample, spikes_in in enumerate(inputs):
        expected, own = plain_lif(graph, spikes_in, wraps_at_16_bits=chip == "loihi1")
        wraps += own
        for name, variables in expected.items():
            for variable, values in variables.items():
                np.testing.assert_array_equal(result.trace(name, variable)[sample], values)
    assert result.counts.overflows == wraps


@given(seeds)
def test_counts_equal_those_of_the_rasters(seed):
    graph, inputs = random_circuit(seed)
    program = nc.compile(graph, small_chip(compartments=5, mesh={"cores_per_tile": 1}))
    result, mapping = program.run(inputs, record="all", count_steps=True), program.mapping
    events = messages = hops = 0
    for source in graph:
        fired, reached = result.spikes(source).sum(axis=(0, 1)), set()
        for _, target, edge in graph.out_edges(source, data=True):
            rows, columns = np.nonzero(effective_weights(edge))
            events += fired[columns].sum()
            reached |= set(zip(columns, mapping.core_of(target)[rows], strict=True))
        for neuron, core in reached:
            messages += fired[neuron]
            if source != "in":
                way = mapping.sites[core, :2] - mapping.sites[mapping.core_of(source)[neuron], :2]
                hops += fired[neuron] * np.abs(way).sum()
    spikes = sum(result.spikes(name).sum() for name in graph if name != "in")
    counts = result.counts
    expected = {"spikes": spikes, "synaptic_ops": events, "messages": messages, "hops": hops}
    for name, value in expected.items():
        assert getattr(counts, name) == value
        assert sum(getattr(own, name) for own in counts.per_population.values()) == value
        for split in (counts.per_core, counts.per_sample, counts.per_step):
            assert getattr(split, name).sum() == value


@given(seeds)
@settings(max_examples=15)
def test_results_depend_on_neither_mapping_nor_batch_order(seed):
    graph, inputs = random_circuit(seed, samples=4)
    whole = nc.compile(graph).run(inputs, record="all")
    split = nc.compile(graph, small_chip(compartments=3)).run(inputs[::-1], record="all")
    for name in list(graph)[1:]:
        np.testing.assert_array_equal(whole.trace(name, "v"), split.trace(name, "v")[::-1])
    np.testing.assert_array_equal(
        whole.counts.per_sample.spikes, split.counts.per_sample.spikes[::-1]
    )


def layered(size=5000, seed=0):
    """Large enough for a team of threads, with same-step edges, delays and a negative exponent."""
    rng = np.random.default_rng(seed)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=300)
    for name in "ab":
        graph.add_node(name, model="loihi_lif", size=size, du=1500, dv=400, vth=150)

    def weights(sources, count):
        places = rng.integers(0, size, count), rng.integers(0, sources, count)
        return sparse.coo_array((2 * rng.integers(-20, 40, count), places), (size, sources)).tocsr()

    graph.add_edge("in", "a", weight=weights(300, 3 * size), delay=0)
    graph.add_edge("a", "a", weight=weights(size, 2 * size), delay=3, weight_exp=-1)
    graph.add_edge("a", "b", weight=weights(size, 3 * size), delay=0)
    return graph, rng.random((3, 61, 300)) < 0.1


@pytest.fixture(scope="module")
def large():
    graph, inputs = layered()
    return graph, nc.compile(graph, objective="in_order"), inputs


@pytest.mark.parametrize(("samples", "threads"), [(1, 2), (1, 3), (3, 2)])
def test_results_do_not_depend_on_threads(large, samples, threads):
    _, program, inputs = large
    alone = program.run(inputs[:samples], record="all", threads=1)
    assert alone.spikes("b").any()
    assert_same_run(alone, program.run(inputs[:samples], record="all", threads=threads))


def test_tiles_and_sleeping_blocks_are_exact():
    graph, inputs = layered(size=20_000)
    inputs[:, 5:55] = False
    ours = nc.compile(graph, "lava").run(inputs[0], record="all")
    reference = nc.simulate(graph, inputs[0], record="all")
    assert not ours.trace("a", "u")[50].any()
    for variable in ("u", "v", "spikes"):
        np.testing.assert_array_equal(ours.trace("b", variable), reference.trace("b", variable))


@pytest.mark.parametrize("threads", [1, 2])
def test_graded_spikes_survive_the_waking_of_other_blocks(threads):
    rng, graph, size = np.random.default_rng(0), nx.DiGraph(), 5000
    graph.add_node("in", model="input", size=40)
    neuron = {"du": 4095, "dv": 0, "vth_hi": 100, "vth_lo": -100}
    graph.add_node("cells", model="loihi_ternary", size=size, **neuron)
    places = np.arange(40) * (size // 40), np.arange(40)
    weight = sparse.csr_array((rng.choice([-120, 20, 120], 40), places), (size, 40))
    graph.add_edge("in", "cells", weight=weight)
    inputs = (rng.random((300, 40)) < 0.1) & (np.arange(300) % 5 == 0)[:, None]
    wanted = nc.simulate(graph, inputs).output
    assert {*wanted.flat} == {-1, 0, 1}
    found = nc.compile(graph, "loihi2").run(inputs, threads=threads).output
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("fan_out", [0.1, 3, 40])
@pytest.mark.parametrize("reach", [300, 40_000])
@pytest.mark.parametrize(
    ("weights", "exponent"), [((-126, 126), 0), ((-256, 254), 1), ((1, 255), 0), ((1, 255), 9)]
)
def test_every_layout_of_sparse_rows(fan_out, reach, weights, exponent):
    rng, size, count = np.random.default_rng(0), 40_000, int(500 * fan_out)
    sources = rng.integers(0, 500, count)
    pattern = sparse.csr_array(
        (np.ones(count), ((80 * sources + rng.integers(0, reach, count)) % size, sources)),
        (size, 500),
    )
    pattern.data = rng.choice(weights, pattern.nnz)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=500)
    graph.add_node("out", size=size, **FORGETFUL)
    graph.add_edge("in", "out", weight=pattern, delay=0, weight_exp=exponent)
    inputs = (rng.random((4, 500)) < 0.1) * np.array([[1], [1], [3], [0]])
    expected = nc.simulate(graph, inputs, record="all").trace("out", "u")
    np.testing.assert_array_equal(
        nc.compile(graph, "lava").run(inputs, record="all").trace("out", "u"), expected
    )


@pytest.mark.parametrize(
    ("total", "wraps"), [(2**15 - 1, 0), (2**15, 1), (-(2**15), 0), (-(2**15) - 1, 1)]
)
def test_a_sum_one_past_its_limit_wraps_in_a_full_vector(total, wraps):
    graph, weight = nx.DiGraph(), np.zeros((32, 2), int)
    weight[21] = np.sign(total)
    graph.add_node("in", model="input", size=2)
    graph.add_node("out", size=32, **FORGETFUL)
    graph.add_edge("in", "out", weight=weight)
    inputs = np.array([[abs(total) - 20_000, 20_000], [0, 0]])
    result = nc.compile(graph).run(inputs, record="all")
    assert result.counts.overflows == wraps
    assert result.trace("out", "u")[1, 21] == 64 * (total - wraps * np.sign(total) * 2**16)


def test_a_voltage_one_past_its_floor_is_held_in_a_full_vector():
    graph, bias = nx.DiGraph(), np.where(np.arange(32) == 21, -4096, 0)
    graph.add_node("in", model="input")
    graph.add_node("out", size=32, **FORGETFUL | {"dv": 0}, bias_mant=bias, bias_exp=7)
    graph.add_edge("in", "out", weight=np.eye(32, 1, dtype=int))
    result = nc.compile(graph).run(np.ones((16, 1)), record="all")
    assert result.counts.saturations == 1
    assert result.trace("out", "v")[-2:, 21].tolist() == [-15 * 2**19, 1 - 2**23]


def test_a_brief_disturbance_leaves_a_thread_alone_only_briefly(large, monkeypatch):
    from neurocomp_emulator.crew import Crew
    from neurocomp_emulator.tables import tables_for

    tables = tables_for(nc.compile(large[0]).mapping, 2)
    crew, spells = Crew(tables, tables.tiles.copy(), np.repeat(tables.run, 2), np.zeros(1)), []
    monkeypatch.setattr("time.perf_counter", lambda: 0.0)
    for share in (0.5, 0.5, 0.5, 0.5, 0.5, 1, 0.5):
        crew._note(0.02, 0.02 * share)
        spells.append(crew._alone_until)
    assert spells == pytest.approx([0.01, 0.04, 0.16, 0.25, 0.25, 0, 0.01])


def test_a_sleeping_neuron_that_holds_charge_is_priced_as_active():
    graph = nx.DiGraph()
    graph.add_node("held", model="if", size=600, v_init=np.arange(600) % 2 * 0.5)
    neurons = nc.compile(graph).run(steps=1000).cost.breakdown_j["neurons"]
    assert neurons == pytest.approx(300 * 1000 * (51.2 + 72.8) * 1e-12)


@given(seeds)
@settings(max_examples=25)
def test_convolutions_equal_pytorch(seed):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(seed)
    groups = int(rng.choice([1, 1, 2]))
    kernel = 2 * rng.integers(-60, 60, (groups * rng.choice([1, 3, 8, 16]), *rng.integers(1, 4, 3)))
    options = {
        name: tuple(rng.integers(low, 3, 2).tolist())
        for name, low in (("stride", 1), ("padding", 0), ("dilation", 1))
    }
    inputs = rng.integers(0, 3, (4, groups * kernel.shape[1], *rng.integers(5, 40, 2)))
    expected = torch.conv2d(
        torch.tensor(inputs), torch.tensor(kernel), groups=groups, **options
    ).numpy()
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=inputs.shape[1:])
    graph.add_node("out", size=expected.shape[1:], **FORGETFUL)
    graph.add_edge("in", "out", weight=nc.Conv2d(kernel, groups=groups, **options), delay=0)
    events = torch.conv2d(
        torch.tensor(inputs), torch.tensor(kernel != 0).long(), groups=groups, **options
    )
    for result in (
        nc.compile(graph).run(inputs, record="all"),
        nc.simulate(graph, inputs, record="all"),
    ):
        np.testing.assert_array_equal(result.trace("out", "u"), 64 * expected)
        assert result.counts.synaptic_ops == events.sum()


@given(seeds)
@settings(max_examples=10)
def test_padding_is_neither_run_nor_priced(seed):
    graph, inputs = random_circuit(seed, samples=3)
    program, lengths = nc.compile(graph), [25, 0, 9]
    padded = program.run(inputs.swapaxes(0, 1), record="all", lengths=lengths, time_major=True)
    short = program.run(inputs[2, :9], record="all")
    np.testing.assert_array_equal(padded.trace("a", "v")[:9, 2], short.trace("a", "v"))
    assert not padded.trace("a", "v")[9:, 2].any()
    assert 3 * padded.cost.energy_j == pytest.approx(
        short.cost.energy_j + program.run(inputs[0]).cost.energy_j
    )


@given(seeds)
@settings(max_examples=15)
def test_a_session_equals_one_run(seed):
    graph, inputs = random_circuit(seed, samples=1)
    graph.add_node("noise", model="poisson", rate_hz=300)
    graph.add_edge("noise", "a", weight=20, connect="all")
    program = nc.compile(graph, small_chip(compartments=7))
    whole, session = program.run(inputs[0], record="all", seed=3), program.start("all", seed=3)
    session.run(inputs[0, :4])
    session.reset()
    np.testing.assert_array_equal(session.step(inputs[0, 0]), whole.output[0])
    session.run(inputs[0, 1:10])
    np.testing.assert_array_equal(session.read("a", "v"), whole.trace("a", "v")[9])
    with pytest.raises(nc.InputError):
        session.run(-np.ones_like(inputs[0]))
    np.testing.assert_array_equal(session.run(inputs[0, 10:]).spikes("a"), whole.spikes("a")[10:])
    assert session.counts == whole.counts
    assert session.cost == whole.cost


def test_a_session_with_a_team_equals_one_run(large):
    _, program, inputs = large
    session = program.start(threads=2)
    pieces = [session.run(piece).output for piece in np.split(inputs[0], [7, 8, 30])]
    whole = program.run(inputs[0])
    np.testing.assert_array_equal(np.concatenate(pieces), whole.output)
    assert session.cost == whole.cost


@given(seeds)
def test_injected_currents_add_up_to_their_delayed_sum_in_any_windows(seed):
    """Eighths are exact in floats, so only the last rounding to whole units is left."""
    rng, steps = np.random.default_rng(seed), 24
    sent = {at: rng.integers(-40, 40, (2, steps, 3)) / 8 for at in range(4)}
    exact, edges = np.zeros((2, 2 * steps, 5)), []
    for at, delay in enumerate(rng.choice([0, 1, 2, 9, steps], 4).tolist()):
        matrix = rng.integers(-40, 40, (5, 3)) / 8
        weights = Dense(matrix) if at % 2 else Sparse.of(matrix)
        edges.append(Projection(f"edge {at}", at, 4, "in", weights, delay))
        exact[:, delay : delay + steps] += sent[at] @ matrix.T
    injector, cuts = Injector(edges), np.unique([0, *rng.integers(0, steps, 5), steps])
    windows = [
        injector.window({at: own[:, start:stop] for at, own in sent.items()})[4, "in"]
        for start, stop in pairwise(cuts)
    ]
    np.testing.assert_array_equal(
        np.concatenate(windows, axis=1).cumsum(axis=1),
        np.floor(exact[:, :steps].cumsum(axis=1) + 0.5),
    )


def noisy():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=3, kind="current")
    graph.add_node("noise", model="poisson", size=20, rate_hz=100)
    graph.add_node("out", size=4)
    graph.add_edge("noise", "out", weight=0.05)
    graph.add_edge("in", "out", weight=np.arange(12).reshape(4, 3) / 7, delay=2)
    return nc.compile(graph), np.random.default_rng(0).random((7, 50, 3))


def dask_executor():
    return pytest.importorskip("distributed").Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: ThreadPoolExecutor(3),
        lambda: ProcessPoolExecutor(2, get_context("spawn")),
        dask_executor,
    ],
)
def test_executors_give_the_local_result(make):
    program, inputs = noisy()
    local = program.run(inputs, record="all", seed=5)
    with make() as executor:
        assert_same_run(local, program.run(inputs, record="all", seed=5, executor=executor))
        if hasattr(executor, "get_executor"):
            assert_same_run(
                local, program.run(inputs, record="all", seed=5, executor=executor.get_executor())
            )


def test_streaming_equals_one_batch():
    program, inputs = noisy()
    streamed = [result.output for result in program.stream(np.split(inputs, [3]), seed=2)]
    np.testing.assert_array_equal(np.concatenate(streamed), program.run(inputs, seed=2).output)


def test_memory_does_not_grow_with_steps():
    graph = nx.DiGraph()
    graph.add_node("noise", model="poisson", size=50, rate_hz=100)
    graph.add_node("out", size=50)
    graph.add_edge("noise", "out", weight=0.6, connect="one_to_one")
    program, peaks = nc.compile(graph), []
    for steps in (1, 50_000, 300_000):
        tracemalloc.start()
        program.run(steps=steps, record={})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_recording_that_would_not_fit_is_refused(large):
    with pytest.raises(nc.InputError, match="GiB"):
        large[1].run(steps=10**8, record="all")


def test_ctrl_c_ends_an_endless_run():
    graph = nx.DiGraph()
    graph.add_node("busy", size=10_000, bias=2.0)
    program, threads = nc.compile(graph), threading.active_count()
    program.run(steps=1)

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        program.run(steps=10**9, record={}, progress=interrupt)
    assert threading.active_count() <= threads
