"""What happens late in a long run is held to float too."""

import numpy as np
import pytest

import neurocomp as nc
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
