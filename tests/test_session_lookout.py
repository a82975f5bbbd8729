"""An error that arises late in a session, and without a surge, is found soon after."""

import copy
import itertools

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.fidelity import guard, lookout
from tests.test_fidelity import layer
from tests.test_long_sessions import LOGGING, in_pieces, in_steps, pickled, rms
from tests.test_sessions import interrupted

START = 3300  # Just past a doubling of the steps.
TOTALS = {
    "counts": lambda session, _: session.counts,
    "cost": lambda session, _: session.cost,
    "graph": lambda session, graph: session.to_graph(graph),
}


def cancelling(model):
    """The chip cannot tell the last two weights apart."""
    return layer(np.tile([1.0, -1.0, -0.9985], (20, 1)), model=model)


def switching(steps_after, start=START):
    """As strong throughout. In float the sum goes from 0 to 0.0015; on the chip it stays 0."""
    return np.repeat([[1, 1, 0], [1, 0, 1]], [start, steps_after], axis=0)


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
@pytest.mark.parametrize("page", [None, 1500])
@pytest.mark.parametrize(("model", "steps_to_show"), [("li", 1), ("if", 1336)])
def test_it_is_found_within_an_eighth_of_the_session(model, steps_to_show, page, feed, pages_of):
    if page:
        pages_of(3 * page)
    inputs = switching(steps_to_show + (START + steps_to_show) // 8)
    feed(session := nc.compile(cancelling(model)).start(), {"in": inputs[:START]})
    with pytest.raises(nc.RangeError, match=r"node 'out': .* the chip"):
        feed(session, {"in": inputs[START:]})


@pytest.mark.parametrize("total", TOTALS)
@pytest.mark.parametrize("page", [None, 1500])
def test_totals_are_given_only_for_checked_steps(total, page, pages_of):
    if page:
        pages_of(3 * page)
    graph = cancelling("li")
    in_steps(session := nc.compile(graph).start(), {"in": switching(0)})
    assert copy.copy(session).counts.synaptic_ops
    in_steps(session, {"in": switching(3, start=0)})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        TOTALS[total](session, graph)
    with pytest.raises(nc.RangeError, match=r"reset\(\) the session"):
        TOTALS[total](session, graph)
    session.reset()
    assert not session.counts.synaptic_ops


@pytest.mark.parametrize("reads", [1, 50])
def test_totals_that_were_read_a_little_earlier_are_checked_again(reads):
    in_steps(session := nc.compile(cancelling("li")).start(), {"in": switching(0)})
    for _ in range(reads):
        session.step([1, 1, 0])
        assert session.cost.energy_j
    in_steps(session, {"in": switching(2, start=0)})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        TOTALS["cost"](session, None)


def with_a_pupil(graph):
    graph.add_node("pupil")
    graph.add_edge("in", "pupil", weight=np.full((1, 3), 0.1), learning=nc.STDP(0, 0, 5, 5, 0, 1))
    return graph


def test_a_network_that_learns_is_checked_for_its_totals():
    session = nc.compile(with_a_pupil(cancelling("li"))).start()
    in_steps(session, {"in": switching(50, start=450)})
    with pytest.raises(nc.RangeError, match="'out': its trace on the chip"):
        TOTALS["counts"](session, None)


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
def test_a_network_that_learns_is_followed_too(feed):
    feed(session := nc.compile(with_a_pupil(cancelling("li"))).start(), {"in": switching(0)})
    with pytest.raises(nc.RangeError, match="'out': its trace on the chip"):
        feed(session, {"in": switching(START // 8, start=0)})


def test_what_is_learnt_is_checked_although_the_spikes_are_right():
    graph = layer(np.full((4, 30), 0.001))
    graph.nodes["out"]["bias"] = 1.5
    graph.edges["in", "out"]["learning"] = nc.STDP(1e-6, 0, 300, 5, 0, 0.002)
    program, inputs = nc.compile(graph), np.ones((120, 30))
    found, wanted = program.run(inputs, overflow="count"), nc.simulate(graph, inputs)
    assert abs(found.counts.spikes - wanted.counts.spikes) <= 3
    with pytest.raises(nc.RangeError, match="what it learns on the chip"):
        program.start().run(inputs)


@pytest.mark.parametrize("silent", [0, START])
@pytest.mark.parametrize(("read_every", "after_a_loop"), [(7, False), (5, True), (10_000, False)])
def test_totals_owe_a_spike_a_neuron_only_while_it_may_be_late(silent, read_every, after_a_loop):
    """In float all 20 neurons fire after 667 steps of input. On the chip they never do."""

    def go_on(steps):
        for _ in range(steps):
            session.step([1, 0, 1])
            assert session.steps % read_every or not session.counts.spikes
        return session.counts.spikes

    graph = cancelling("if")
    if after_a_loop:
        graph.add_edge("ring", "ring", weight=0.5, learning=nc.STDP(0, 0, 5, 5, 0, 1))
        graph.add_edge("ring", "out", weight=1.0)
    in_steps(session := nc.compile(graph).start(), {"in": np.zeros((silent, 3))})
    assert not go_on(690)
    with pytest.raises(nc.RangeError, match="fires 0 times on the chip for 20"):
        go_on(100 + (silent + 690) // 8 * (read_every < 100))


def test_totals_after_the_first_page_of_a_slow_network_are_those_of_a_finished_run(pages_of):
    pages_of(3 * 200)
    in_steps(session := nc.compile(cancelling("if")).start(), {"in": switching(790, start=0)})
    with pytest.raises(nc.RangeError, match="fires 0 times on the chip for 20"):
        TOTALS["counts"](session, None)


def a_little_fast():
    """All its neurons fire together: every 58 steps on the chip, and every 62 in float."""
    return layer(np.tile([1.0, -0.974], (20, 1)), model="if", v_th=1.599)


def test_totals_can_be_read_in_every_step_although_spikes_come_a_little_fast():
    program, inputs = nc.compile(a_little_fast()), np.ones((400, 2))
    session, lags = program.start(), set()
    for row, wanted in zip(
        inputs, nc.simulate(a_little_fast(), inputs).output.cumsum(0), strict=True
    ):
        session.step(row)
        lags.add(abs(session.counts.spikes - wanted.sum()))
    assert lags == {0, 20}


def test_past_the_lookouts_last_step_checks_go_on_as_the_steps_double(monkeypatch):
    monkeypatch.setattr(lookout, "affordable_steps", lambda _: 50)
    in_steps(session := nc.compile(cancelling("li")).start(), {"in": switching(3000)})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        in_steps(session, {"in": switching(100, start=0)})


def test_reading_totals_in_every_step_repeats_few_checks(monkeypatch):
    checked = []
    monkeypatch.setattr(guard.Guard, "check", lambda _, batch, *rest: checked.append(batch.steps))
    session = nc.compile(layer(0.3)).start()
    for step in range(1, 1001):
        session.step([1])
        assert session.counts.synaptic_ops >= step - 1
    assert sum(checked) < 12 * 1000


def scattered_inputs():
    """Single nodes join into populations whose columns lie among those of others."""
    rng, graph, inputs = np.random.default_rng(0), nx.DiGraph(), {}
    graph.add_node("out", model="li", size=3)
    for name, (kind, size) in enumerate([("spikes", 1), ("current", 1), ("spikes", 4)] * 3):
        graph.add_node(name, model="input", kind=kind, size=size)
        graph.add_edge(name, "out", weight=rng.uniform(0.1, 1, (3, size)), delay=1 + name % 2)
        inputs[name] = rng.random((5000, size)) < 0.3
    return graph, inputs


def test_the_error_that_it_adds_up_over_copies_is_that_of_one_run():
    graph, inputs = scattered_inputs()
    session = (program := nc.compile(graph)).start()
    for (start, stop), twin in zip([(0, 100), (100, 300)], [pickled, copy.copy], strict=True):
        session.run({name: own[start:stop] for name, own in inputs.items()})
        session = twin(session)
    session.run({name: own[300:] for name, own in inputs.items()})
    real = nc.simulate(graph, inputs).output
    wanted = rms(program.run(inputs).output - real) / rms(real)
    assert session._logbook._lookout.errors_past(lookout.Limit(0)) == {0: pytest.approx(wanted)}
    assert wanted > 1e-4


def test_twins_and_a_reset_leave_each_other_alone():
    graph, inputs = scattered_inputs()
    early, late = ({name: own[at : at + 200] for name, own in inputs.items()} for at in (0, 200))
    (session := nc.compile(graph).start()).run(early)
    twin, errors = copy.copy(session), []
    twin.run(early)
    for _ in range(2):
        session.run(late)
        errors.append(session._logbook._lookout.errors_past(lookout.Limit(0)))
        session.reset()
        session.run(early)
    assert errors[0] == errors[1] != twin._logbook._lookout.errors_past(lookout.Limit(0))


def test_an_interrupt_loses_no_step_of_the_lookout():
    program, rows, finals = nc.compile(layer(0.3, model="li")), np.ones((450, 1)), set()
    for at in itertools.count(0, 23):
        (session := program.start()).run(rows[:150])
        stopped = interrupted(lambda: session.run(rows[150:300]), at, LOGGING)
        session.run(rows[session.steps :])
        finals.add(round(max(session._logbook._lookout.errors_past(lookout.Limit(0)).values()), 12))
        if not stopped:
            break
    assert at > 1000
    assert len(finals) == 1


def too_fast():
    """With its rounded weights, the chip fires a third too often."""
    return layer([[1.0, -0.9875]], model="if", v_th=0.05), np.ones((1, 2))


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize(("silent", "driven"), [(5000, 500), (20_000, 600), (300, 90)])
def test_totals_get_no_slack_for_a_surge_that_is_only_noticed_late(silent, driven, read_before):
    graph, row = too_fast()
    inputs = np.repeat([[0], [1]], [silent, driven], axis=0) * row
    program = nc.compile(graph)
    spikes = program.run(inputs, overflow="count").counts.spikes
    assert 0.15 < abs(spikes / nc.simulate(graph, inputs).counts.spikes - 1) < 0.5
    in_steps(session := program.start(), {"in": inputs[:silent]})
    assert not (read_before and session.counts.spikes)
    with pytest.raises(nc.RangeError, match="times on the chip"):  # noqa: PT012
        in_steps(session, {"in": inputs[silent:]})
        TOTALS["counts"](session, graph)


def test_a_trace_gets_slack_for_totals_only_if_it_has_surely_just_left_rest():
    program = nc.compile(layer(0.3, kind="current", model="li"))
    inputs = np.r_[np.zeros(3300), np.linspace(0, 0.1, 300)][:, None]
    with pytest.raises(nc.RangeError, match=r"trace on the chip is [1-4]\d% off"):
        program.run(inputs[:3304])
    in_steps(watched := program.start(), {"in": inputs[:3300]})
    unwatched = copy.copy(watched)
    assert watched.cost.energy_j
    for session in (watched, unwatched):
        in_steps(session, {"in": inputs[3300:3304]})
    assert watched.cost.energy_j
    in_steps(watched, {"in": inputs[3304:]})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        TOTALS["cost"](unwatched, None)


def test_a_page_that_has_only_just_begun_is_checked_for_totals(pages_of):
    pages_of(3 * 1100)
    in_steps(session := nc.compile(cancelling("li")).start(), {"in": switching(30)})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        TOTALS["counts"](session, None)


def test_the_result_of_a_piece_has_totals_that_were_judged():
    (session := nc.compile(cancelling("li")).start()).run(switching(0))
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        session.run(switching(32, start=0))
