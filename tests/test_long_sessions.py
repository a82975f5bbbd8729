"""A session is held to float also once its inputs no longer fit in memory."""

import copy
import itertools
import pickle

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.fidelity import guard
from tests.plastic import EDGE
from tests.test_fidelity import layer
from tests.test_long_runs import on_the_edge
from tests.test_sessions import interrupted, part
from tests.test_stdp import SLOW, by_hand, lesson, taught

LESSON_WIDTH = 27
LOGGING = (
    "session.py",
    "logbook.py",
    "pages.py",
    "activity.py",
    "schedules.py",
    "lookout.py",
    "page_checks.py",
    "carry_over.py",
    "shadows.py",
    "float_shadow.py",
)


def in_steps(session, inputs):
    for step in range(len(next(iter(inputs.values())))):
        session.step(part(inputs, step))


def at_once(session, inputs):
    session.run(inputs)


def in_pieces(session, inputs):
    for start in range(0, len(next(iter(inputs.values()))), 370):
        session.run(part(inputs, slice(start, start + 370)))


WAYS = [in_steps, at_once, in_pieces]


def steady_reward(steps, start=0):
    return lesson(SLOW, steps) | {"reward": 0.05 * (np.arange(steps)[:, None] >= start)}


@pytest.mark.parametrize("page", [100, 1500])
@pytest.mark.parametrize("feed", WAYS)
def test_weights_that_sink_on_later_pages_are_refused(feed, page, pages_of):
    pages_of(LESSON_WIDTH * page)
    session = nc.compile(taught(SLOW), "loihi1").start()
    with pytest.raises(nc.RangeError, match="weights sink"):  # noqa: PT012
        feed(session, steady_reward(2900, start=1700))
        session.weights(*EDGE)
    with pytest.raises(nc.RangeError, match="weights sink"):
        session.weights(*EDGE)


@pytest.mark.parametrize("feed", WAYS)
def test_many_pages_of_pulses_pass_although_they_could_have_lost_more(feed, pages_of):
    """Most sources are silent, and a synapse without eligibility loses nothing."""
    pages_of(LESSON_WIDTH * 500)
    inputs = lesson(SLOW, 8000)
    inputs["pre"][:, 1:], inputs["reward"] = False, np.abs(inputs["reward"]) * 2
    program = nc.compile(taught(SLOW), "loihi1")
    feed(session := program.start(), inputs)
    np.testing.assert_array_equal(session.weights(*EDGE), program.run(inputs).weights(*EDGE))


@pytest.mark.parametrize("read", ["weights", "counts", "result"])
def test_weights_that_have_just_passed_are_checked_again_when_they_may_have_sunk_further(read):
    rule, steps = nc.STDP(4e-4, 0, 20, 20, 0, 0.1, tau_eligibility=100), np.arange(6000)[:, None]
    inputs = part(lesson(rule, 20_000), slice(6000))
    inputs["reward"] = np.where(steps < 1000, steps % 10 == 0, 0.05 * (-1) ** steps)
    session = nc.compile(taught(rule, 0.02), "loihi1").start()
    session.run(part(inputs, slice(5000)))
    assert session.weights(*EDGE).mean() > 0.025
    in_steps(session, part(inputs, slice(5000, -1)))
    reads = {
        "weights": lambda: session.weights(*EDGE),
        "counts": lambda: session.counts,
        "result": lambda: session.run(part(inputs, slice(-1, None))),
    }
    with pytest.raises(nc.RangeError, match="weights sink"):
        reads[read]()
    with pytest.raises(nc.RangeError, match=r"reset\(\) the session"):
        reads["result"]()


def test_weights_that_are_read_and_written_back_still_sink():
    session, inputs = nc.compile(taught(SLOW), "loihi1").start(), steady_reward(3000)
    with pytest.raises(nc.RangeError, match="weights sink"):  # noqa: PT012
        for start in range(0, 3000, 50):
            session.run(part(inputs, slice(start, start + 50)))
            session.set_weights(*EDGE, session.weights(*EDGE))


def test_a_change_by_hand_does_not_count_as_learnt():
    session = nc.compile(taught(SLOW, weight=0.0), "loihi1").start()
    session.set_weights(*EDGE, 0.09)
    with pytest.raises(nc.RangeError, match="weights sink"):  # noqa: PT012
        session.run(steady_reward(2000))
        session.weights(*EDGE)


def test_clips_that_do_no_harm_pass_on_later_pages_too(pages_of):
    pages_of(26 * 500)
    rule = nc.STDP(4e-4, 4e-4, 15, 25, 0, 0.1)
    inputs = lesson(rule, 6000)
    inputs["pre"][np.arange(6000) % 200 < 18, 0] = True
    program = nc.compile(taught(rule))
    in_pieces(session := program.start(), inputs)
    whole = program.run(inputs)
    assert program.guard.strain(whole.ledger.tally).max() > 16
    np.testing.assert_array_equal(session.weights(*EDGE), whole.weights(*EDGE))


def judged_errors(monkeypatch):
    errors = []
    monkeypatch.setattr(
        guard.Guard,
        "require_learning",
        lambda _, found: errors.append([*found][-1].deviation.error),
    )
    return errors


@pytest.mark.parametrize("feed", WAYS)
def test_the_error_found_over_pages_and_copies_is_that_from_a_sum_over_all_pairs(
    feed, pages_of, monkeypatch
):
    pages_of(LESSON_WIDTH * 130)
    inputs, errors = steady_reward(900), judged_errors(monkeypatch)
    session = nc.compile(taught(SLOW), "loihi1").start()
    for start, twin in zip((0, 300, 600), (copy.copy, copy.deepcopy, pickled), strict=True):
        original, session = session, twin(session)
        feed(original, part(inputs, slice(150)))
        feed(session, part(inputs, slice(start, start + 300)))
    found, wanted = session.weights(*EDGE), by_hand(SLOW, inputs)
    learnt = max(rms(wanted - 0.05), 0.1 / 255)
    assert errors[-1] == pytest.approx(rms(found - wanted) / learnt)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_an_interrupt_loses_no_step_of_the_check(pages_of, monkeypatch):
    pages_of(LESSON_WIDTH * 130)
    inputs, errors = steady_reward(450), judged_errors(monkeypatch)
    program, finals = nc.compile(taught(SLOW), "loihi1"), set()
    for at in itertools.count(0, 97):
        session = program.start()
        stopped = interrupted(lambda: session.run(part(inputs, slice(390))), at, LOGGING)  # noqa: B023
        session.run(part(inputs, slice(session.steps, None)))
        session.weights(*EDGE)
        finals.add(errors[-1])
        if not stopped:
            break
    assert at > 3000
    assert len(finals) == 1


@pytest.mark.parametrize("feed", WAYS)
def test_an_input_that_the_integers_lose_is_found_on_a_later_page(feed, pages_of):
    pages_of(2 * 500)
    graph, inputs = layer([0.3, 0.0], kind="current", model="li"), np.zeros((5000, 2))
    inputs[:4200, 1] = inputs[4200:, 0] = 1e-5
    feed(session := nc.compile(graph).start(), {"in": inputs[:4200]})
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        feed(session, {"in": inputs[4200:]})


@pytest.mark.parametrize("feed", WAYS)
@pytest.mark.parametrize("page", [None, 4000])
@pytest.mark.parametrize("other_input", [0, 1])
def test_a_lost_input_that_sets_in_late_is_found_soon(other_input, page, feed, pages_of):
    if page:
        pages_of(2 * page)
    graph = layer(0.3, kind="current", model="li")
    graph.add_node("other", model="input", kind="current")
    graph.add_node("its", model="li")
    graph.add_edge("other", "its", weight=0.3)
    inputs = {"in": np.zeros((5500, 1)), "other": np.full((5500, 1), other_input)}
    inputs["in"][4500:] = 1e-6
    feed(session := nc.compile(graph).start(), part(inputs, slice(4500)))
    with pytest.raises(nc.RangeError, match="'out': its trace on the chip"):
        feed(session, part(inputs, slice(4500, None)))


@pytest.mark.parametrize("page", [None, 500])
def test_a_steady_channel_does_not_hide_another_of_its_node_that_sets_in(page, pages_of):
    if page:
        pages_of(2 * page)
    graph = layer([[0, 0.3]], kind="current", model="li")
    graph.add_node("other", model="li", size=2)
    graph.add_edge("in", "other", weight=np.array([[0.3, 0], [0.2, 0]]))
    (session := nc.compile(graph).start()).run(np.tile([1, 0], (4500, 1)))
    with pytest.raises(nc.RangeError, match="'out': its trace on the chip"):
        in_steps(session, {"in": np.tile([1, 1e-6], (1000, 1))})


@pytest.mark.parametrize("page", [None, 4000])
def test_spikes_that_set_in_late_are_checked_soon(page, pages_of):
    if page:
        pages_of(2 * page)
    session = nc.compile(layer([[1e-7, 50.0]], model="li")).start()
    session.run(np.zeros((4500, 2)))
    with pytest.raises(nc.RangeError, match="its trace on the chip"):
        in_steps(session, {"in": np.tile([1, 0], (1000, 1))})


@pytest.mark.parametrize("in_turns", [False, True])
def test_a_steady_drive_is_checked_only_as_the_steps_double(in_turns, monkeypatch):
    checked = []
    monkeypatch.setattr(guard.Guard, "check", lambda _, batch, *rest: checked.append(batch.steps))
    graph, rows = nx.DiGraph(), np.random.default_rng(0).random((2000, 20, 1)) < 0.2
    rows = np.eye(20).repeat(100, axis=0)[..., None] if in_turns else rows
    graph.add_nodes_from(range(20), model="input")
    graph.add_edges_from(((at, "out") for at in range(20)), weight=0.3)
    in_steps(nc.compile(graph).start(), dict(enumerate(rows.swapaxes(0, 1))))
    assert checked == [8, 16, 32, 64, 100, 200, 400, 800, 1600]


def test_a_silent_page_does_not_vouch_for_a_slightly_stronger_one(pages_of):
    pages_of(8000)
    session = on_the_edge()[1].start()
    session.run(np.full((16_000, 1), 0.9))
    with pytest.raises(nc.RangeError, match="fires 0 times"):
        session.run(np.full((8000, 1), 1.03))


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_quiet_page_passes_where_the_whole_run_does(calibrated, pages_of):
    pages_of(500)
    graph, inputs = layer(0.3, kind="current", model="li"), np.repeat([[1.0], [1e-7]], 1500, axis=0)
    program = nc.compile(graph, calibration=inputs[:500] if calibrated else None)
    with pytest.raises(nc.RangeError):
        program.run(inputs[1500:])
    np.testing.assert_array_equal(program.start().run(inputs).output, program.run(inputs).output)


def test_pages_that_are_alike_are_checked_only_as_the_session_doubles(pages_of, monkeypatch):
    pages_of(20 * 1000)
    checked, check = [], guard.Guard.check
    monkeypatch.setattr(guard.Guard, "check", lambda *all: checked.append(1) or check(*all))
    inputs = np.random.default_rng(0).random((32_000, 20)) < 0.2
    nc.compile(layer(np.full((5, 20), 0.1))).start().run(inputs)
    assert len(checked) == 6


def test_a_later_page_is_checked_with_the_noise_and_weights_that_were_set(pages_of, monkeypatch):
    pages_of(400)
    graph = nx.DiGraph([("in", "out", {"weight": 0.1, "learning": nc.STDP(0, 0, 5, 5, 0, 1)})])
    graph.nodes["in"]["model"], graph.nodes["out"]["noise"] = "input", 0.1
    session, rows, batches = nc.compile(graph).start(), np.ones((800, 1)), []
    monkeypatch.setattr(guard.Guard, "check", lambda _, batch, *rest: batches.append(batch))
    session.set_weights("in", "out", 0.6)
    session.scale_noise(0)
    found = session.run(rows).output
    again = session.program.execute(batches[-1], overflow="count")
    np.testing.assert_array_equal(again.output, found[:400])
    assert batches[-1].steps == 400 < session.steps


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        (None, "its state met the end of the chip's range, which puts"),
        (0.1, "for 0 in float, .* its state meets the end of the chip's range"),
    ],
)
def test_a_neuron_without_leak_is_not_let_off_its_floor_by_a_new_page(
    tolerance, message, released, pages_of
):
    pages_of(2 * 10_000)
    graph = layer([[0.5, -4.0]], model="if")
    session = nc.compile(graph, tolerance=tolerance).start()
    assert session.run(np.tile([0, 1], (20_000, 1))).counts.saturations
    later = np.tile([1, 0] if released else [0, 1], (20_000, 1))
    if released:
        with pytest.raises(nc.RangeError, match=message):
            session.run(later)
    else:
        assert not session.run(later).output.any()
