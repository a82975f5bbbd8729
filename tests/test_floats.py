"""The float reference's machine code against the models' own NumPy code."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

import neurocomp as nc
from neurocomp import models
from neurocomp.fidelity.calibration import calibrate
from neurocomp.frontend.graph import to_network
from neurocomp.runtime.floats.cells import Cells
from neurocomp.runtime.floats.waiting import plan_waiting
from neurocomp.runtime.inputs import read_batch
from tests.plain_floats import plain_run

NEURONS = [
    {},
    {"tau_syn": 3.0, "refractory": 0.6, "v_min": -0.2},
    {"tau_syn": 2.0, "tau_syn_inh": 5.0, "integration": "exact", "noise": 0.2},
    {"model": "if", "reset": "subtract", "max_spikes": 5, "v_th": 0.1, "strict": True},
    {"model": "alif", "reset": "subtract_late", "reset_interval": 7},
    {"reset": "subtract_raised", "tau_syn": 1.0, "reset_current": True},
    {"model": "threshold_lif"},
    {"model": "izhikevich", "bias": 30.0},
    {"model": "hodgkin_huxley", "bias": 30.0},
    {"model": "conductance_lif", "bias": 20.0, "refractory": 1.0},
    {"model": "rf", "period": 4.0},
    {"model": "sigma_delta"},
    {"model": "max"},
]


def assert_as_in_numpy(graph, inputs, lengths=None):
    result, network = nc.simulate(graph, inputs, record="all", lengths=lengths), to_network(graph)
    for sample, length in enumerate(result.batch.lengths):
        hosts = {
            node.population: (inputs[name] if name in inputs else result.spikes(name))[sample]
            for name, node in network.nodes.places.items()
            if network.populations[node.population].role != "neurons"
        }
        for at, variables in plain_run(network, hosts, sample).items():
            for name, rows in variables.items() if at not in hosts else ():
                ours = result.of_population(at, name)[sample]
                np.testing.assert_allclose(ours[:length], rows[:length], 1e-7, 1e-9, err_msg=name)
                assert not ours[length:].any()
    return result


def around(neuron, rng, size=11):
    graph, shape = nx.MultiDiGraph(dt=0.05 if "hodgkin_huxley" in neuron.values() else 0.2), (3, 70)
    graph.add_node("in", model="input", size=(2, 3, 3))
    graph.add_node("level", model="input", kind="current", size=2)
    graph.add_node("noise", model="poisson", size=size, rate_hz=300, sources=3)
    graph.add_node("seen", size=(4, 2, 2))
    graph.add_node("cells", size=size, **neuron)
    graph.add_node("out", model="li", size=2, tau_syn=[0, 2])
    low = 0 if "conductance_lif" in neuron.values() else -0.4
    graph.add_edge("in", "seen", weight=nc.Conv2d(rng.random((4, 1, 2, 2)) / 3, groups=2), delay=0)
    graph.add_edge("seen", "cells", weight=rng.uniform(low, 0.6, (size, 16)), delay=0)
    graph.add_edge("level", "cells", weight=rng.normal(size=(size, 2)), delay=0.4)
    graph.add_edge("noise", "cells", weight=0.3, connect="one_to_one")
    loop = sparse.csr_array(rng.uniform(low, 0.2, (size, size)) * (rng.random((size, size)) < 0.3))
    graph.add_edge("cells", "cells", weight=loop / 4, delay=0.2 * rng.integers(1, 20, loop.shape))
    graph.add_edge("cells", "out", weight=rng.normal(size=(2, size)), delay=1.0)
    return graph, {"in": rng.poisson(0.3, (*shape, 2, 3, 3)), "level": rng.normal(size=(*shape, 2))}


@pytest.mark.parametrize("neuron", NEURONS)
def test_every_model_has_machine_code_that_equals_numpy(neuron):
    graph, inputs = around(neuron, np.random.default_rng(0))
    assert assert_as_in_numpy(graph, inputs, [70, 0, 33]).spikes("cells").any()
    network = to_network(graph)
    model = network.populations[network.nodes["cells"].population].model
    assert Cells(model, 11, 1, dict.fromkeys(model.ports[:1], 1), set(), None).code


def test_currents_that_share_a_target_are_each_delayed_and_weighed_by_themselves():
    rng, graph, inputs = np.random.default_rng(0), nx.MultiDiGraph(), {}
    graph.add_nodes_from(["a", "b"], model="li", size=9)
    for name, size in enumerate([1, 3, 1, 5, 2, 1]):
        graph.add_node(name, model="input", kind="current", size=size)
        inputs[name] = rng.normal(size=(2, 40, size))
        for target, density, delay in [("a", 1, 1), ("a", 0.3, 1), ("a", 0.9, 3), ("b", 0.8, name)]:
            weights = rng.normal(size=(9, size)) * (rng.random((9, size)) < density)
            form = sparse.csr_array if name % 2 else np.asarray
            graph.add_edge(name, target, weight=form(weights), delay=delay)
    assert assert_as_in_numpy(graph, inputs, [40, 17]).trace("b", "v").any()


def own_model(function):
    @models.register
    class Own(models.Equations):
        name = "test_floats"

        def state(self, p):
            return {"v": models.State(0.3, 9), "w": models.State(0, 9)}

        def update(self, s, p, x, dt):
            v = 0.8 * s.v + x.input + x.current
            return {"v": v, "w": function(self, v, s.v)}, v > 1

    return {"model": Own.name}


def counting(self, a, b):
    self.calls = getattr(self, "calls", 0) + 1
    return a + (self.calls > 30)


def in_place(self, a, b):
    total = a + 1
    total *= b
    return total


def under_two_names(self, a, b):
    total = same = a + 1
    for value in (total, b):
        value *= 0.5
    np.minimum(total, 0.6, out=total)
    return same + b


@pytest.mark.parametrize(
    ("function", "compiles"),
    [
        (lambda _, a, b: np.tanh(a) + np.sin(b) * np.cos(a) + special.expit(b), True),
        (lambda _, a, b: np.log1p(abs(a)) + np.sqrt(np.square(b)) ** 1.5 - np.log(1 + a**2), True),
        (lambda _, a, b: (np.rint(a) // 0.1) + np.ceil(b) // -0.3 + np.sign(np.trunc(a)), True),
        (lambda _, a, b: 2.0 * ((a > 0) + (b > 0)) + ((a > 0) ^ (b <= 0.5)) * (a != b), True),
        (lambda _, a, b: np.where(~(a < b) * (b > 0), np.clip(a, -0.2, b), 3), True),
        (in_place, True),
        (under_two_names, True),
        (lambda _, a, b: np.arctan2(a, b) + a % 0.3, False),
        (lambda _, a, b: a - np.mean(a, axis=-1, keepdims=True), False),
        (lambda _, a, b: models.table(lambda x: np.interp(x, [0, 1], [2, 5]), a), False),
        (lambda _, a, b: np.asarray(a) * (a > 0).astype(float), False),
    ],
)
def test_a_model_of_your_own_may_use_any_of_numpy(function, compiles):
    graph, inputs = around(own_model(function), np.random.default_rng(1))
    assert_as_in_numpy(graph, inputs, [70, 5, 33])
    network = to_network(graph)
    model = network.populations[network.nodes["cells"].population].model
    assert bool(Cells(model, 11, 1, {"input": 1}, set(), None).code) == compiles


def test_a_model_with_a_memory_of_its_own_is_called_in_every_step():
    graph = nx.DiGraph()
    graph.add_node("cell", **own_model(counting))
    result = nc.simulate(graph, steps=60, record="all")
    added = np.ravel(result.trace("cell", "w") - result.trace("cell", "v"))
    np.testing.assert_allclose(added[[0, -1]], [0, 1])


@pytest.mark.parametrize("in_numpy", [False, True])
def test_calibration_sees_what_the_traces_show(in_numpy):
    neuron = own_model(lambda _, a, b: a % 0.3) if in_numpy else NEURONS[1]
    graph, inputs = around(neuron, np.random.default_rng(2))
    network, result = (
        to_network(graph),
        nc.simulate(graph, inputs, record="all", lengths=[70, 0, 9]),
    )
    seen = calibrate(network, read_batch(network, inputs, None, lengths=[70, 0, 9]))
    cells, out, level = (seen[network.nodes[name].population] for name in ("cells", "out", "level"))
    running = result.batch.running
    v = result.trace("cells", "v")[running]
    np.testing.assert_array_equal(cells.extents["v"], [v.min(axis=0), v.max(axis=0)])
    np.testing.assert_allclose(cells.rates, result.spikes("cells")[running].mean(axis=0))
    assert out.swing == pytest.approx(np.sqrt(np.mean(result.trace("out", "v")[running] ** 2)))
    assert level.peak == np.abs(inputs["level"][running]).max()


@given(st.integers(0, 2**32))
def test_windows_and_groups_of_samples_leave_no_trace(seed):
    rng = np.random.default_rng(seed)
    graph, inputs = around(NEURONS[rng.integers(6)], rng, size=int(rng.integers(2, 80)))
    whole = nc.simulate(graph, inputs, record="all")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neurocomp.runtime.reference._STATES_AT_ONCE", int(rng.choice([1, 400])))
        patch.setattr("neurocomp.runtime.reference._WORK_AT_ONCE", 1)
        pieces = nc.simulate(graph, inputs, record="all")
    np.testing.assert_allclose(pieces.trace("out", "v"), whole.trace("out", "v"), atol=1e-12)
    assert pieces.counts == whole.counts


def learning(rng):
    graph, size = nx.MultiDiGraph(), int(rng.integers(2, 20))
    graph.add_node("in", model="input", size=9)
    graph.add_node("praise", model="input", size=1)
    graph.add_node("mood", model="input", kind="current", size=1)
    graph.add_nodes_from("ab", size=size)
    limits = -np.e / 50, np.pi / 10  # No sum of them is a tie with the threshold.
    for source, target in (("in", "a"), ("in", "b"), "aa", "ab", "ba"):
        shape = size, graph.nodes[source]["size"]
        matrix = rng.uniform(0.01, 0.3 if source == "in" else 0.5 / size, shape)
        matrix[1:] *= rng.random(matrix[1:].shape) < 0.7
        eligibility = 9.0 if source == "in" or rng.random() < 0.3 else None
        rule = nc.STDP(0.02, 0.03, 5, 7, *limits, tau_eligibility=eligibility)
        weight = sparse.csr_array(matrix) if rng.random() < 0.5 else matrix
        graph.add_edge(source, target, weight=weight, learning=rule, delay=int(rng.integers(1, 5)))
    for source, target in (("praise", "a"), ("mood", "a"), (str(rng.choice(["a", "mood"])), "b")):
        weight = rng.normal(0, 0.3, (size, graph.nodes[source]["size"]))
        graph.add_edge(source, target, weight=weight, port="reward", delay=int(rng.integers(3)))
    inputs = {"in": rng.random((3, 80, 9)) < 0.3, "praise": rng.random((3, 80, 1)) < 0.2}
    return graph, inputs | {"mood": rng.normal(size=(3, 80, 1))}


@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_edges_learn_as_in_numpy(seed, in_pieces, in_numpy):
    graph, inputs = learning(np.random.default_rng(seed))
    with pytest.MonkeyPatch.context() as patch:
        if in_pieces:
            patch.setattr("neurocomp.runtime.reference._STATES_AT_ONCE", 150)
            patch.setattr("neurocomp.runtime.reference._WORK_AT_ONCE", 1)
        if in_numpy:
            patch.setattr(Cells, "_compiled", lambda _: 0)
        result = assert_as_in_numpy(graph, inputs, [80, 30, 80])
    assert result.spikes("a").any()
    assert np.ptp(result.weights("in", "a"), axis=0).any()


def test_recorded_weights_end_where_each_sample_does():
    graph, inputs = learning(np.random.default_rng(0))
    result = nc.simulate(graph, inputs, lengths=[80, 30, 55], record={("in", "a"): "weights"})
    history = result.trace(("in", "a"), "weights")
    np.testing.assert_array_equal(history[range(3), [79, 29, 54]], result.weights("in", "a"))
    assert not history[1, 30:].any()


def delayed(rng, integers=False):
    """Each edge has one delay, and its source is no larger than its target."""
    graph, shape = nx.MultiDiGraph(), (2, 3, 3)
    neuron = {"model": "loihi_lif", "du": 2000, "dv": 500, "vth": 4} if integers else {}
    graph.add_node("in", model="input", size=shape)
    graph.add_nodes_from("ab", size=shape, **neuron)
    graph.add_edge("in", "a", weight=rng.integers(0, 3, (18, 18)) * 2, delay=int(rng.integers(4)))
    for source, target in ("aa", "ab", "ab", "ba", "bb"):
        kernel, matrix = rng.integers(-3, 4, (2, 2, 3, 3)) * 2, rng.integers(-3, 4, (18, 18)) * 2
        weight = [nc.Conv2d(kernel, padding=1), matrix, sparse.csr_array(matrix)][rng.integers(3)]
        stored = {"weight_exp": int(rng.integers(-2, 2))} if integers else {}
        graph.add_edge(source, target, weight=weight, delay=int(rng.integers(1, 5)), **stored)
    for name in "ab":
        graph.add_edge(name, name, weight=-2, connect="one_to_one", delay=int(rng.integers(16, 34)))
    assert len(plan_waiting(to_network(graph)).queues) >= 2
    return graph, {"in": rng.poisson(0.2, (3, 90, *shape))}


@given(st.integers(0, 2**32))
def test_spikes_that_wait_at_their_source_arrive_as_in_numpy(seed):
    graph, inputs = delayed(np.random.default_rng(seed))
    with pytest.MonkeyPatch.context() as patch:  # So that a later sample takes over the queues.
        patch.setattr("neurocomp.runtime.reference._STATES_AT_ONCE", 300)
        assert assert_as_in_numpy(graph, inputs, [40, 90, 90]).spikes("a").any()


@given(st.integers(0, 2**32))
def test_integer_spikes_that_wait_at_their_source_arrive_as_on_the_chip(seed):
    graph, inputs = delayed(np.random.default_rng(seed), integers=True)
    ours = nc.simulate(graph, inputs, record="all")
    chips = nc.compile(graph, "lava").run(inputs, record="all")
    for name in "ab":
        np.testing.assert_array_equal(ours.trace(name, "v"), chips.trace(name, "v"))


def test_spikes_of_a_large_source_wait_at_a_small_target():
    graph = nx.DiGraph()
    graph.add_node("many", size=1000)
    graph.add_node("few", size=10)
    graph.add_edge("many", "few", delay=100)
    assert plan_waiting(to_network(graph)).values == 10 * 128


def test_a_state_that_becomes_infinite_is_an_error():
    graph = nx.DiGraph()
    graph.add_node("cell", **own_model(lambda _, a, b: np.exp(1 / a)))
    with pytest.raises(nc.RangeError, match=r"'cell'.*infinite"):
        nc.simulate(graph, steps=100)


def test_progress_is_reported_and_can_end_a_run():
    graph, done = nx.DiGraph(), []
    graph.add_node("busy", size=10_000, bias=2.0)
    nc.simulate(graph, steps=5000, record={}, progress=done.append)
    assert done == sorted(done) and len(done) > 2 and done[-1] == 1  # noqa: PT018

    with pytest.raises(nc.InputError, match="takes a function"):
        nc.simulate(graph, steps=10, progress=True)

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nc.simulate(graph, steps=10**9, record={}, progress=interrupt)
