"""The chaos of a reservoir excuses its read-out's scatter, but no error that lasts."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from tests.test_long_sessions import rms


def reservoir(seed):
    """A liquid state machine, with 17 samples of input and a chip."""
    rng = np.random.default_rng(seed)
    size, width = int(rng.choice([20, 60, 150])), 16
    steps, rate = int(rng.choice([100, 300, 1000])), rng.choice([0.03, 0.1])
    tau, tau_syn = rng.choice([8, 16, 20, 30]), rng.choice([2, 4, 5])
    chip, outputs = str(rng.choice(["loihi1", "loihi2", "xylo"])), int(rng.choice([1, 4]))
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=width)
    graph.add_node("a", model="lif", size=size, tau_mem=tau, tau_syn=tau_syn)
    graph.add_node("out", model="li", size=outputs, tau_mem=rng.choice([5, 20, 100, 1700]))
    drive = rng.uniform(0.7, 2) / (width * rate * tau)
    graph.add_edge("in", "a", weight=rng.uniform(0, 2 * drive, (size, width)))
    kept, spread = rng.random((size, size)) < 0.2, rng.choice([1, 2, 4]) / np.sqrt(size * 0.2)
    graph.add_edge("a", "a", weight=rng.normal(-0.1 * spread, spread, (size, size)) * kept)
    graph.add_edge(
        "a", "out", weight=rng.normal(rng.choice([0, 0, 0.5]), 1, (outputs, size)) / size
    )
    return graph, rng.random((17, steps, width)) < rate, chip


def error_of_the_mean(graph, inputs, program):
    wanted, found = nc.simulate(graph, inputs).output, program.run(inputs, overflow="count").output
    return rms((found - wanted).mean(axis=(0, 1))) / rms(wanted)


def test_a_loop_does_not_excuse_the_coarse_decay_of_its_read_out():
    graph, inputs, chip = reservoir(354)
    program = nc.compile(graph, chip)
    assert error_of_the_mean(graph, inputs, program) > 0.15
    with pytest.raises(nc.RangeError, match="1700 ms becomes 2048"):
        program.run(inputs[0])


@pytest.mark.parametrize("seed", [31, 749])
def test_a_loop_does_not_excuse_a_trace_whose_mean_is_off(seed):
    graph, inputs, chip = reservoir(seed)
    unchecked = nc.compile(graph, chip, inputs[1:4], tolerance=None)
    assert error_of_the_mean(graph, inputs, unchecked) > 0.12
    with pytest.raises(nc.FitError, match="'out': its trace"):
        nc.compile(graph, chip, inputs[1:4])


@pytest.mark.parametrize("seed", [106, 680, 696])
def test_a_trace_that_only_scatters_passes(seed):
    graph, inputs, chip = reservoir(seed)
    program = nc.compile(graph, chip)
    assert error_of_the_mean(graph, inputs, program) < 0.05
    with pytest.warns(nc.NeurocompWarning, match="'out'.*within chance"):
        program.run(inputs[0])


def test_a_session_is_not_refused_before_all_perturbed_runs_are_heard():
    graph, inputs, chip = reservoir(680)
    session = nc.compile(graph, chip).start()
    with pytest.warns(nc.NeurocompWarning, match="'out'.*within chance"):
        found = [session.step(row) for row in inputs[0]]
    assert len(found) == session.steps == 100


def test_a_comparison_says_where_a_gap_may_be_chance():
    graph, inputs, chip = reservoir(106)
    assert "may be chance" in str(nc.compare(graph, inputs[0], chip))
    graph.remove_edge("a", "a")
    coarse = nc.compare(graph, inputs[0], chip, weight_bits=2)
    assert coarse.deviation > 0.1
    assert "may be chance" not in str(coarse)


def two_choices(seed, answer_by="sum"):
    """Two mirrored pools on Xylo, read out as their difference, and each class in turn."""
    rng, graph = np.random.default_rng(seed), nx.DiGraph(answer_by=answer_by)
    tau, side = rng.choice([11, 12, 20, 23]), np.repeat([1, -1], 16)

    def mirrored(within, across):
        return np.block([[within, across], [across, within]]) * tau / 2

    graph.add_node("in", model="input", size=12)
    graph.add_node("a", size=32, tau_mem=tau, tau_syn=2, reset="subtract")
    graph.add_node("out", model="li", tau_mem=4, tau_syn=2)
    drive = rng.random((2, 16, 6)) * rng.uniform(0.04, 0.3) * np.array([1.3, 0.7])[:, None, None]
    graph.add_edge("in", "a", weight=mirrored(*drive), delay=0)
    within, across = rng.normal(0, rng.uniform(0.1, 0.4), (2, 16, 16))
    within, across = (own - own.mean(axis=1, keepdims=True) for own in (within, across))
    graph.add_edge("a", "a", weight=mirrored(within, across - rng.uniform(0, 0.06)))
    graph.add_edge("a", "out", weight=0.05 * side[None])
    rates = 0.05 + 0.025 * np.outer(np.tile([1, -1], 32), np.repeat([1, -1], 6))
    return graph, rng.random((64, 300, 12)) < rates[:, None]


@pytest.mark.parametrize(("seed", "by"), [(7, "sum"), (32, "sum"), (72, "total"), (85, "total")])
def test_a_wrong_gain_does_not_cancel_between_classes(seed, by):
    graph, inputs = two_choices(seed, by)
    program = nc.compile(graph, "xylo")
    runs = nc.simulate(graph, inputs), program.run(inputs, overflow="count")
    wanted, found = (own.output[::2].mean() - own.output[1::2].mean() for own in runs)
    assert found != pytest.approx(wanted, rel=0.12)
    with pytest.raises(nc.RangeError, match="'out': its trace"):
        program.run(inputs)


def test_samples_without_steps_have_no_say():
    graph, inputs, chip = reservoir(696)
    program = nc.compile(graph, chip)
    assert not program.run(inputs[:2], lengths=[0, 0]).output.any()
    with pytest.warns(nc.NeurocompWarning, match="11% off.*within chance"):
        program.run(inputs[[1, 0, 2]], lengths=[0, 300, 0])


def test_a_comparison_judges_the_running_total_if_that_is_the_answer():
    graph, inputs, chip = reservoir(106)
    graph.graph["answer_by"] = "total"
    comparison = nc.compare(graph, inputs[:2], chip)
    runs = nc.simulate(graph, inputs[:2]), comparison.program.run(inputs[:2], overflow="count")
    wanted, found = (own.output.cumsum(axis=1) for own in runs)
    assert comparison.populations["out"].deviation == pytest.approx(
        rms(found - wanted) / rms(wanted)
    )


def bursting():
    """Its neurons get twice their threshold in some steps, and Xylo then sends two spikes."""
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=8)
    graph.add_node("a", size=4, tau_mem=16, tau_syn=2, reset="subtract")
    graph.add_edge("in", "a", weight=np.full((4, 8), 6.0), delay=0)
    graph.add_node("out", tau_mem=4, tau_syn=2, reset="subtract")  # Only hidden neurons burst.
    graph.add_edge("a", "out", weight=np.full((1, 4), 0.01))
    return graph, np.random.default_rng(0).random((400, 8)) < 0.05


def test_a_comparison_counts_each_spike_of_a_burst():
    graph, inputs = bursting()
    comparison = nc.compare(graph, inputs, "xylo")
    spikes = comparison.program.run(inputs, record="all", overflow="count").spikes("a")
    assert spikes.max() > 1
    assert comparison.populations["a"].chip_rate_hz == pytest.approx(1000 * spikes.mean())


def test_a_session_says_how_many_steps_it_judged():
    graph, inputs, chip = reservoir(354)
    with pytest.raises(nc.RangeError, match="in the session's first 300 steps, node 'out'"):
        nc.compile(graph, chip).start().run(inputs[0])


def test_a_read_out_that_is_wrong_for_the_right_spikes_gets_the_blame():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2)
    graph.add_node("a", size=2)
    graph.add_node("out", model="li")
    graph.add_edge("in", "a", weight=2 * np.eye(2))
    graph.add_edge("a", "out", weight=np.array([[1, -0.9985]]))
    with pytest.raises(nc.RangeError, match="the weights of a → out are rounded"):
        nc.compile(graph).run(np.ones((200, 2)))
