"""What a run refuses, a session refuses too if it happens after the first page of inputs."""

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.fidelity.behaviour import Deviation
from tests.test_fidelity import layer
from tests.test_long_sessions import in_pieces, in_steps

PAGE = 500


def after_silence(silent, inputs):
    return np.vstack([np.zeros((silent, inputs.shape[1])), inputs])


def assert_both_refuse(program, inputs, feed, message):
    with pytest.raises(nc.RangeError, match=message):
        program.run(inputs)
    with pytest.raises(nc.RangeError, match=message):  # noqa: PT012
        feed(session := program.start(), {"in": inputs})
        session.counts  # noqa: B018


def never_fires_on_the_chip():
    """In float all 20 neurons fire every 18 steps."""
    return layer(np.tile([1.0, -0.9985], (20, 1)), v_th=0.0125)


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
@pytest.mark.parametrize("silent", [950, 3000, 3300])
@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (never_fires_on_the_chip(), "fires 0 times"),
        (layer([[1.0, -0.9875]], model="if", v_th=0.05), "times on the chip"),
        (layer([[1.0, -0.9985]], model="li"), "its trace on the chip"),
    ],
)
def test_totals_soon_after_a_stimulus_began(graph, message, silent, feed, pages_of):
    pages_of(2 * PAGE)
    assert_both_refuse(nc.compile(graph), after_silence(silent, np.ones((90, 2))), feed, message)


def test_totals_soon_after_a_stimulus_although_they_were_often_read_before(pages_of):
    pages_of(2 * PAGE)
    session = nc.compile(never_fires_on_the_chip()).start()
    for _ in range(31):
        assert not session.run(np.zeros((100, 2))).counts.spikes + session.counts.spikes
    in_steps(session, {"in": np.ones((50, 2))})
    with pytest.raises(nc.RangeError, match="fires 0 times"):
        session.counts  # noqa: B018


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
def test_one_spike_a_neuron_that_is_missing_on_each_page(feed, pages_of):
    pages_of(2 * PAGE)
    steps = np.arange(6 * PAGE)[:, None]
    inputs = np.tile((steps > PAGE) & (steps % PAGE // 25 == 1), 2)
    assert_both_refuse(nc.compile(never_fires_on_the_chip()), inputs, feed, "fires 0 times")


def test_a_page_may_owe_spikes_that_do_not_add_up(pages_of):
    """The second input is just too weak in float, and just strong enough on the chip."""
    pages_of(2 * PAGE)
    program = nc.compile(layer(np.tile([2.3, 0.9999], (20, 1))))
    inputs = np.zeros((4 * PAGE, 2))
    inputs[::100, 0] = 1
    inputs[3 * PAGE + 200] = 0, 1
    with pytest.raises(nc.RangeError, match="fires 100 times on the chip for 80"):
        program.run(inputs[3 * PAGE :])
    assert program.start().run(inputs).counts.spikes == program.run(inputs).counts.spikes == 400


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
def test_a_loop_that_changes_nothing_excuses_no_count(feed, pages_of):
    pages_of(2 * PAGE)
    graph = never_fires_on_the_chip()
    graph.add_weighted_edges_from([("ring", "ring", 0.5), ("ring", "out", 1.0)])
    inputs = after_silence(950, np.ones((1500, 2)))
    assert_both_refuse(nc.compile(graph), inputs, feed, "fires 0 times")


def pupil(weight):
    graph = layer(np.full((1, 100), weight), tau_mem=200)
    graph.edges["in", "out"]["learning"] = nc.STDP(1e-5, 1e-5, 20, 20, 0, 1)
    return graph


def stimulus(silent):
    return after_silence(silent, np.random.default_rng(0).random((1500, 100)) < 0.025)


@pytest.mark.parametrize("page", [PAGE, 3000])
def test_weights_that_learn_and_were_rounded_up_by_a_quarter(page, pages_of):
    pages_of(100 * page)
    program = nc.compile(pupil(0.0031), "loihi2")
    assert_both_refuse(program, stimulus(3300), in_pieces, "times on the chip")


@pytest.mark.parametrize("page", [PAGE, 3000])
def test_what_counts_is_the_rounding_of_the_weights_that_were_last_set(page, pages_of):
    pages_of(100 * page)
    good, bad = (nc.compile(pupil(weight), "loihi2").start() for weight in (0.0031, 1 / 255))
    good.set_weights("in", "out", 1 / 255)
    bad.set_weights("in", "out", 0.0031)
    assert good.run(stimulus(3300)).counts.spikes
    with pytest.raises(nc.RangeError, match="times on the chip"):
        bad.run(stimulus(3300))


def test_a_spike_that_every_neuron_owes_is_allowed_whatever_their_number():
    for size in range(4, 200):
        owing = Deviation(0, size / 88, 3 / 88, (88, 88 + size), 88, (size - 3) / 88)
        assert owing.exceeds(0)
        assert not owing.as_unfinished().exceeds(0)


def overdriven(change, steps):
    """Its inputs fire so often that their traces clip, which tips the balance of the rule."""
    rng = np.random.default_rng(0)
    graph = layer(rng.uniform(1 / 1200, 3 / 1200, (32, 200)), tau_mem=30)
    graph.edges["in", "out"]["learning"] = nc.STDP(change, change, 20, 20, 0, 0.01)
    return graph, rng.random((steps, 200), "f4") < 0.15


@pytest.mark.parametrize("feed", [in_steps, in_pieces])
def test_weights_that_drift_from_page_to_page(feed, pages_of):
    pages_of(200 * PAGE)
    graph, inputs = overdriven(1e-4, 3000)
    program = nc.compile(graph)
    program.run(inputs[:PAGE])
    assert_both_refuse(program, inputs, feed, "times on the chip .* its traces outgrow")


def test_a_run_that_learns_is_checked_to_its_end(monkeypatch):
    for module in ("excerpts", "guard"):
        monkeypatch.setattr(f"neurocomp.fidelity.{module}.affordable_steps", lambda _: PAGE)
    graph, inputs = overdriven(1e-4, 3000)
    with pytest.raises(nc.RangeError, match=r"^node 'out': it fires .* learning's drift"):
        nc.compile(graph).run(inputs)


def test_a_refusal_says_which_steps_its_figures_are_of(pages_of):
    pages_of(2 * PAGE)
    session = nc.compile(never_fires_on_the_chip()).start()
    with pytest.raises(nc.RangeError, match=r"^in steps 1,000 to 1,500, run by themselves, node"):
        session.run(after_silence(1200, np.ones((300, 2))))
