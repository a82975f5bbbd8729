"""What happens late in a long run is held to float too."""

import numpy as np
import pytest

import neurocomp as nc
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.excerpts import affordable_steps, excerpt
from neurocomp.frontend.graph import to_network
from neurocomp.runtime.inputs import read_batch
from tests.test_fidelity import alone, layer


@pytest.fixture(autouse=True)
def brief_checks(monkeypatch):
    monkeypatch.setattr("neurocomp.fidelity.excerpts._SECONDS_FOR_STEPS", 0.05)


@pytest.mark.parametrize("in_a_session", [False, True])
def test_an_input_that_changes_late_is_checked_too(in_a_session):
    """The input that the integers lose takes over from an idle one, at an equal mean."""
    graph, inputs = layer([0.3, 0.0], kind="current", model="li"), np.zeros((8000, 2))
    inputs[:2000, 1] = inputs[2000:, 0] = 1e-5
    program = nc.compile(graph)
    run = (program.start() if in_a_session else program).run
    assert not run(inputs[:2000]).trace("out", "v").any()
    with pytest.raises(nc.RangeError):
        run(inputs[2000:] if in_a_session else inputs)


def test_only_an_input_that_stays_alike_is_checked_in_part():
    network, rng = to_network(layer(np.ones(20))), np.random.default_rng(0)
    steady = rng.random((6000, 20)) < 0.2
    stronger = steady | (rng.random((6000, 20)) < 0.2) & (np.arange(6000) > 5000)[:, None]
    moved = np.where((np.arange(6000) > 3000)[:, None], np.arange(20) < 10, np.arange(20) >= 10)
    found = [
        excerpt(network, read_batch(network, x, None)).steps for x in (steady, stronger, moved)
    ]
    assert found == [affordable_steps(network), 6000, 6000]
    assert found[0] < 2000


def late_stimulus(onset_ms):
    """Its many weak spikes need finer decays than its background does."""
    graph = alone(0.1, size=50, tau_mem=20)
    graph.graph["integration"] = "exact"
    graph.add_node("background", model="poisson", size=50, rate_hz=5)
    stimulus = {"sources": 20_000, "rate_hz": 20, "rate_times": [onset_ms]}
    graph.add_node("stimulus", model="poisson", size=50, **stimulus)
    graph.add_edge("background", "n", weight=1.1, connect="one_to_one")
    graph.add_edge("stimulus", "n", weight=0.00015, connect="one_to_one")
    return graph


def test_calibration_lasts_until_a_poisson_drive_has_changed(monkeypatch):
    monkeypatch.setattr("neurocomp.fidelity.excerpts._SECONDS_FOR_STEPS", 0.2)
    graph = late_stimulus(500)
    assert affordable_steps(to_network(graph)) < 5000
    ours, real = nc.compile(graph, "loihi2").run(steps=20_000), nc.simulate(graph, steps=20_000)
    assert ours.counts.spikes == pytest.approx(real.counts.spikes, rel=0.1)


def test_a_poisson_drive_that_changes_after_calibration_is_refused_with_advice_that_works():
    graph = late_stimulus(2000)
    with pytest.raises(nc.RangeError, match="as many steps as this run has"):
        nc.compile(graph, "loihi2").run(steps=50_000, record={})
    ours = nc.compile(graph, "loihi2", calibration=50_000).run(steps=50_000, record={})
    real = nc.simulate(graph, steps=50_000, record={})
    assert ours.counts.spikes == pytest.approx(real.counts.spikes, rel=0.1)


def test_a_session_never_hands_back_a_read_out_that_was_clamped():
    graph, inputs = layer(1.0, kind="current", model="li"), np.ones((3000, 1))
    inputs[2500:] = 100
    session, outputs = nc.compile(graph, "loihi2").start(), []
    with pytest.raises(nc.RangeError, match="end of the chip's range"):
        outputs.extend(session.step(row) for row in inputs)
    assert len(outputs) > 2500
    real = nc.simulate(graph, inputs).output
    np.testing.assert_allclose(outputs, real[: len(outputs)], rtol=0.01)


def driven(size=1):
    return layer(np.ones((size, 1)), kind="current")


@pytest.mark.parametrize("lengths", [[2000, 40_000], [40_000, 2000]])
def test_a_short_sample_does_not_hide_the_change_in_a_long_one(lengths, monkeypatch):
    monkeypatch.setattr("neurocomp.fidelity.excerpts._SECONDS_FOR_SAMPLES", 0)
    inputs = np.full((2, 40_000, 1), 3.0)
    inputs[:, 2000:] = 0.1
    inputs[np.argmin(lengths)] = 9
    network = to_network(driven())
    assert (
        excerpt(network, read_batch(network, inputs, None, lengths=lengths)).lengths.max() == 40_000
    )


def test_a_rhythm_is_not_taken_for_a_steady_drive_of_the_same_mean():
    rhythm, steady = 2.0 * (np.arange(30_000) // 100 % 2)[:, None], np.ones((30_000, 1))
    network = to_network(driven(300))
    both = read_batch(network, np.concatenate([rhythm, steady]), None)
    assert excerpt(network, both).steps == 60_000
    coverage = Coverage(network)
    first, shifted, other = (
        coverage.profile(read_batch(network, own, None)) for own in (rhythm, 2 - rhythm, steady)
    )
    coverage.add(first, 1000, ample=True)
    assert coverage.covers(shifted, 1000)
    assert not coverage.covers(other, 1000)


def test_a_poisson_rhythm_that_ends_is_a_change():
    graph, rates = alone(1.0), [*[40, 0] * 100, 20]
    graph.add_node("drive", model="poisson", rate_hz=rates, rate_times=20 * np.arange(201))
    graph.add_edge("drive", "n")
    network = to_network(graph)
    steps = [excerpt(network, read_batch(network, None, own)).steps for own in (4000, 9000)]
    assert steps == [affordable_steps(network), 9000]


def on_the_edge():
    """The chip's rounded decay leaves it silent at a current of 1.03, where float fires."""
    graph = layer(np.ones((300, 1)), kind="current", tau_mem=630)
    return graph, nc.compile(graph)


def test_a_small_rise_past_a_threshold_is_a_change():
    (graph, program), inputs = on_the_edge(), np.repeat([[0.9], [1.03]], 10_000, axis=0)
    assert nc.simulate(graph, inputs).counts.spikes > 1000
    assert not program.run(inputs, overflow="count").counts.spikes
    with pytest.raises(nc.RangeError, match="fires 0 times"):
        program.run(inputs)


def test_a_silent_run_does_not_vouch_for_a_slightly_stronger_one():
    _, program = on_the_edge()
    assert not program.run(np.full((15_000, 1), 0.9)).counts.spikes
    with pytest.raises(nc.RangeError, match="fires 0 times"):
        program.run(np.full((15_000, 1), 1.03))


def test_a_run_does_not_vouch_for_like_inputs_that_give_unlike_rates():
    program = nc.compile(layer(np.ones((300, 1)), kind="current", tau_mem=300))
    assert program.run(np.full((15_000, 1), 1.24)).counts.spikes
    with pytest.raises(nc.RangeError, match="fires 0 times"):
        program.run(np.full((15_000, 1), 1.0002))
