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
