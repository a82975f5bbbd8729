"""A session of a network that remembers more than a page of inputs is still held to float."""

import copy
import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.fidelity import guard
from neurocomp.runtime.changes import Clear, ScaleNoise, SetWeights
from neurocomp.runtime.inputs import read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.runtime.reference import Resumable, run_reference
from tests.test_fidelity import layer
from tests.test_long_sessions import LOGGING, WAYS, pickled, rms
from tests.test_sessions import interrupted, part


@pytest.fixture
def judged(monkeypatch):
    """The deviations since the start of the session, at the end of each page."""
    found = {}
    monkeypatch.setattr(guard.Guard, "check", lambda *_: None)
    monkeypatch.setattr(
        guard.Guard,
        "require_near_float",
        lambda _, own, tally, learnt: found.update({tally.lengths[0]: own}),
    )
    return found


@pytest.mark.parametrize("feed", WAYS)
def test_a_decay_that_is_too_coarse_is_refused_though_no_page_shows_it(feed, pages_of):
    pages_of(400)
    graph, inputs = layer(0.003, model="li", tau_mem=2800), np.ones((8000, 1))
    program = nc.compile(graph, "loihi1")
    program.run(inputs[:400])
    with pytest.raises(nc.RangeError, match="2800 ms becomes 4096"):
        program.run(inputs)
    with pytest.raises(nc.RangeError, match="2800 ms becomes 4096"):
        feed(program.start(), {"in": inputs})


def test_a_neuron_without_leak_that_would_fire_only_after_some_pages(pages_of):
    pages_of(2 * 200)
    program = nc.compile(layer(np.tile([1.0, -0.9999], (20, 1)), model="if"), "loihi1")
    inputs = np.ones((6000, 2))
    program.run(inputs[:200])
    for run in (program.run, program.start().run):
        with pytest.raises(nc.RangeError, match="on the chip for 0 in float"):
            run(inputs)


def test_a_drift_in_other_equations_than_a_lifs(pages_of):
    pages_of(4 * 512)
    weights = np.array([1, -0.3317, -0.3241, -0.3442]) * 0.013 / 32
    graph = layer(weights, model="sigma_delta", activation="identity", v_th=1e-3)
    inputs = (np.arange(12_288)[:, None] % 128 < 64) == (np.arange(4) == 0)
    program = nc.compile(graph, "loihi2", calibration=inputs[:512])
    program.run(inputs[:512])
    for run in (program.run, program.start().run):
        with pytest.raises(nc.RangeError, match="its trace on the chip"):
            run(inputs)


def test_a_loop_of_quick_neurons_that_latches_in_the_last_step_of_a_page(pages_of):
    pages_of(2 * 512)
    graph = layer(2 * np.eye(2))
    graph.add_edge("out", "out", weight=np.diag([2.0, 0]))
    graph.add_node("cells", size=20)
    graph.add_edge("out", "cells", weight=np.tile([0.115, 6], (20, 1)))
    inputs = np.random.default_rng(0).random((8192, 2)) < [0, 0.02]
    program = nc.compile(graph, "loihi1", calibration=inputs[:512])
    inputs[1023, 0] = True
    for run in (program.run, program.start().run):
        with pytest.raises(nc.RangeError, match="node 'cells': it fires"):
            run(inputs)


def test_a_long_good_past_does_not_hide_a_wrong_page(pages_of):
    pages_of(21 * 200)
    program = nc.compile(layer(np.tile([0.05, *[1, -0.997] * 10], (20, 1)), model="if"), "loihi1")
    inputs = (np.arange(8200)[:, None] < 8000) == (np.arange(21) == 0)
    program.run(inputs)
    (session := program.start()).run(inputs[:8000])
    with pytest.raises(nc.RangeError, match=r"fires 1\d\d times on the chip"):
        session.run(inputs[8000:])


def two_layers(answer_by):
    rng = np.random.default_rng(0)
    graph = layer(rng.uniform(0, 0.02, (30, 10)), model="if")
    graph.graph["answer_by"] = answer_by
    graph.add_node("level", model="li", size=3, tau_mem=80)
    graph.add_edge("out", "level", weight=rng.uniform(0, 0.01, (3, 30)), delay=7)
    return graph, rng.random((1200, 10)) < 0.3


@pytest.mark.parametrize("answer_by", ["sum", "total"])
@pytest.mark.parametrize("feed", WAYS)
def test_the_errors_over_pages_and_copies_are_those_of_one_run(feed, answer_by, pages_of, judged):
    pages_of(10 * 150)
    graph, inputs = two_layers(answer_by)
    session = (program := nc.compile(graph, "loihi1")).start()
    for start, twin in zip((0, 400, 800), (copy.copy, copy.deepcopy, pickled), strict=True):
        original, session = session, twin(session)
        feed(original, {"in": ~inputs[:200]})
        judged.clear()
        feed(session, {"in": inputs[start : start + 400]})
    session.run(inputs[:1])
    real, fixed = (
        nc.simulate(graph, inputs, record="all"),
        program.run(inputs, record="all", overflow="count"),
    )
    wanted, found = (
        x.output.cumsum(0) if answer_by == "total" else x.output for x in (real, fixed)
    )
    counts, trace = judged[1200]
    assert counts.spikes == (real.spikes("out").sum(), fixed.spikes("out").sum())
    assert trace.error == pytest.approx(rms(found - wanted) / rms(wanted))


@pytest.mark.parametrize("answer_by", ["sum", "total"])
def test_the_lasting_error_over_pages_is_that_of_one_run(answer_by, pages_of, judged):
    pages_of(10 * 150)
    graph, inputs = two_layers(answer_by)
    graph.add_edge("out", "out", weight=-0.001 * np.ones((30, 30)))
    found = nc.compile(graph, "loihi1").start().run(inputs).output
    traces = np.array([nc.simulate(graph, inputs).output, found])
    traces = traces.cumsum(axis=1) if answer_by == "total" else traces
    means, sizes = traces.mean(axis=1), np.sqrt((traces**2).mean(axis=1))
    lasting = max(rms(own[1] - own[0]) for own in (means, sizes)) / rms(traces[0])
    assert judged[1200][1].lasting == pytest.approx(lasting)


def test_an_interrupt_loses_no_step_in_float(pages_of, judged):
    pages_of(10 * 150)
    graph, inputs = two_layers("sum")
    program, finals = nc.compile(graph, "loihi1"), set()
    for at in itertools.count(0, 53):
        session = program.start()
        stopped = interrupted(lambda: session.run(inputs[:460]), at, LOGGING)  # noqa: B023
        session.run(part({"in": inputs}, slice(session.steps, 600)))
        finals.add(tuple(judged.pop(600)))
        if not stopped:
            break
    assert at > 500
    assert len(finals) == 1


def test_chaos_is_no_reason_to_refuse_a_slow_loop(pages_of):
    pages_of(20 * 500)
    rng = np.random.default_rng(0)
    graph = layer(rng.uniform(0, 0.1, (60, 20)), model="if")
    graph.add_edge("out", "out", weight=rng.normal(-0.03, 0.2, (60, 60)))
    graph.add_node("level", model="li", size=3, tau_mem=5)
    graph.add_edge("out", "level", weight=rng.normal(0, 0.1, (3, 60)))
    inputs, program = rng.random((4000, 20)) < 0.1, nc.compile(graph)
    with pytest.warns(nc.NeurocompWarning, match="'level'.*within chance"):
        found, wanted = program.start().run(inputs).output, nc.simulate(graph, inputs).output
    assert rms(found - wanted) > 0.2 * rms(wanted)


def test_a_later_page_is_not_refused_for_what_a_start_from_rest_would_do(pages_of):
    pages_of(20 * 500)
    rng = np.random.default_rng(4)
    graph = layer(rng.uniform(0, 0.1, (100, 20)))
    graph.add_edge("out", "out", weight=np.eye(100) - 1)
    inputs, program = rng.random((3000, 20)) < 0.1, nc.compile(graph)
    with pytest.raises(nc.RangeError, match="wrapped"):  # From rest, the rivals fire together.
        program.run(inputs[1000:1500])
    np.testing.assert_array_equal(program.start().run(inputs).output, program.run(inputs).output)


def test_what_a_loop_learns_on_a_later_page_is_still_checked(pages_of, monkeypatch):
    pages_of(400)
    graph = nx.DiGraph([("in", "out", {"weight": 0.2, "learning": nc.STDP(0, 0, 5, 5, 0, 1)})])
    graph.add_edge("out", "out", weight=0.1)
    graph.nodes["in"]["model"] = "input"
    session, replayed, replay = nc.compile(graph).start(), [], guard.Guard.replayed
    session.run(np.zeros((400, 1)))
    monkeypatch.setattr(guard.Guard, "replayed", lambda *all: replayed.append(all) or replay(*all))
    session.run(np.ones((400, 1)))
    assert [batch.arrays["in"].sum() for _, batch in replayed] == [400]


def with_all_that_carries_over():
    graph, rule = nx.DiGraph(), nc.STDP(0.01, 0.01, 15, 25, 0, 0.5)
    graph.add_node("in", model="input", size=4)
    graph.add_node("drive", model="input", size=4, kind="current")
    graph.add_node("chance", model="poisson", size=4, rate_hz=200)
    graph.add_node("a", model="alif", size=4, noise=0.1, tau_syn=5, refractory=3)
    graph.add_node("b", model="rf", size=4, period=30)
    graph.add_node("c", model="li", size=4)
    graph.add_edge("in", "a", weight=np.full((4, 4), 0.2), learning=rule, delay=3)
    graph.add_edge("drive", "a", weight=np.eye(4), delay=9)
    graph.add_edge("chance", "b", weight=np.eye(4), delay=40)
    graph.add_edge("a", "c", weight=np.ones((4, 4)), delay=np.arange(16).reshape(4, 4) + 1)
    graph.add_edge("b", "c", weight=np.eye(4))
    return graph


@pytest.mark.parametrize("page", [5, 64])
def test_a_float_run_goes_on_after_a_pause_as_if_there_had_been_none(page):
    network = nc.compile(with_all_that_carries_over(), "loihi2", tolerance=None).network
    rng = np.random.default_rng(0)
    inputs = {"in": rng.random((320, 4)) < 0.2, "drive": rng.random((320, 4))}
    noisy = network.nodes["a"].population
    changes = ScaleNoise(70, (noisy,), 0), SetWeights(100, 0, np.arange(3), np.zeros(3)), Clear(200)
    batch = replace(read_batch(network, inputs, None), changes=changes)
    plan, end, parts = plan_recording(network, "all"), None, []
    runner = Resumable(network, plan)
    for start in range(0, 320, page):
        for _ in range(2):
            run = runner.run(batch.during(range(start, start + page)), end)
        runner, end = pickled((runner, run.end)) if start % 3 else (runner, run.end)
        parts.append(run)
    whole = run_reference(network, batch, plan)
    np.testing.assert_array_equal(sum(own.tally.sent for own in parts), whole.tally.sent)
    for key, trace in whole.recording.traces.items():
        joined = np.concatenate([own.recording.traces[key] for own in parts], axis=1)
        np.testing.assert_array_equal(joined, trace)
    assert all(whole.tally.sent[network.starts[network.nodes[x].population]] for x in "ab")
