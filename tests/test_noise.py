"""Noise in neurons, and Poisson rates that change."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import neurocomp as nc
from neurocomp.models import Equations, State, register
from tests.circuits import assert_same_run

WHITE = {"model": "loihi_lif", "du": 4095, "dv": 4096, "vth": 100_000, "noise_exp": 10}
RECORD = {"n": "v"}


def alone(size=200, **neuron):
    graph = nx.DiGraph()
    graph.add_node("n", size=size, **neuron)
    return graph


@register
class Drifting(Equations):
    name = "drifting"
    parameters = {}  # noqa: RUF012

    def state(self, p):
        return {"v": State(0, 20)}

    def update(self, s, p, x, dt):
        return {"v": 0.8 * s.v + 0.3 * x.noise() + 0.4 * x.noise()}, None


def test_it_has_loihis_distribution_and_no_pattern():
    v = nc.compile(alone(**WHITE)).run(steps=500, lengths=[500] * 2, record=RECORD).trace("n", "v")
    values, counts = np.unique(v, return_counts=True)
    np.testing.assert_array_equal(values, 8 * np.arange(-127, 128))
    assert stats.chisquare(counts).pvalue > 0.001
    for axis in range(3):
        assert abs(np.corrcoef(v.ravel(), np.roll(v, 1, axis).ravel())[0, 1]) < 0.01


def test_only_seed_sample_neuron_and_step_matter():
    graph, options = alone(3000, **WHITE), {"record": RECORD, "lengths": [20] * 3, "seed": 4}
    program = nc.compile(graph, "loihi1")
    wanted = program.run(**options, threads=1).trace("n", "v")
    for result in (
        program.run(**options, threads=2),
        nc.compile(graph, "loihi2", objective="cores").run(**options),
        nc.simulate(graph, **options),
    ):
        np.testing.assert_array_equal(result.trace("n", "v"), wanted)
    session = program.start(RECORD, seed=4)
    pieces = [session.run(steps=steps).trace("n", "v") for steps in (1, 7, 12)]
    np.testing.assert_array_equal(np.concatenate(pieces), wanted[0])
    assert (program.run(**options | {"seed": 5}).trace("n", "v") != wanted).mean() > 0.9


@pytest.mark.lava
def test_lava_draws_the_same():
    graph = alone(30, noise=0.4, bias=0.7)
    graph.add_node("own", **WHITE | {"vth": 10, "noise_into": "u", "noise_offset": -1})
    program, options = (
        nc.compile(graph, "loihi2"),
        {"lengths": [40, 25], "record": "all", "seed": 3},
    )
    assert_same_run(program.run(**options), program.run(**options, backend="lava"))


@pytest.mark.parametrize("chip", ["loihi1", "loihi2"])
@pytest.mark.parametrize(
    "neuron", [{"tau_mem": 5}, {"tau_mem": 40, "integration": "exact"}, {"model": "alif"}]
)
def test_noise_is_the_deviation_of_the_free_membrane(chip, neuron):
    graph = alone(noise=0.13, **neuron)
    for result in (
        nc.simulate(graph, steps=2000, record=RECORD),
        nc.compile(graph, chip).run(steps=2000, record=RECORD),
    ):
        assert result.trace("n", "v")[200:].std() == pytest.approx(0.13, rel=0.03)


def test_a_users_equations_can_draw():
    graph = alone(model="drifting")
    real, fixed = nc.simulate(graph, steps=500), nc.compile(graph, "loihi2").run(steps=500)
    assert real.output[50:].std() == pytest.approx(0.5 / 0.6, rel=0.02)
    np.testing.assert_allclose(fixed.output, real.output, atol=0.01)


@pytest.mark.parametrize(("chip", "factor"), [("loihi1", 0.25), ("loihi2", 0.3), ("loihi2", 0)])
def test_a_session_anneals(chip, factor):
    session = nc.compile(alone(noise=0.2, tau_mem=4), chip).start(RECORD)
    assert session.run(steps=300).trace("n", "v")[50:].std() == pytest.approx(0.2, rel=0.03)
    session.scale_noise(factor)
    assert session.run(steps=300).trace("n", "v")[50:].std() == pytest.approx(
        0.2 * factor, abs=0.003
    )
    session.reset()
    assert session.run(steps=300).trace("n", "v")[50:].std() == pytest.approx(0.2, rel=0.03)


def test_noise_that_cannot_be_had_is_refused():
    with pytest.raises(nc.InputError, match="powers of two"):
        nc.compile(alone(noise=0.2), "loihi1").start().scale_noise(0.3)
    with pytest.raises(nc.InputError, match="no node has noise"):
        nc.compile(alone()).start().scale_noise(0.5)
    for chip in ("xylo", "truenorth"):
        with pytest.raises(nc.FitError, match="noise"):
            nc.compile(alone(noise=0.2), chip)


@pytest.mark.parametrize(
    "rates",
    [
        {"rate_hz": [0, 800, 100], "rate_times": [0, 10, 30]},
        {"rate_hz": [800, 100], "rate_times": [10, 30]},
        {"rate_hz": np.repeat([0, 800, 100], [10, 20, 1])[:, None]},
    ],
)
def test_a_poisson_rate_can_vary_in_time(rates, tmp_path):
    graph = alone(2000, model="poisson", **rates)
    graph.add_edge("n", "cell", weight=np.full((1, 2000), 1e-4))
    nc.compile(graph).save(tmp_path / "p.ncp")
    program, record = nc.Program.load(tmp_path / "p.ncp"), {"n": "spikes"}
    spikes = program.run(steps=50, record=record).spikes("n")
    np.testing.assert_allclose(
        spikes.mean(axis=1), np.repeat([0, 0.8, 0.1], [10, 20, 20]), atol=0.035
    )
    np.testing.assert_array_equal(nc.simulate(graph, steps=50, record=record).spikes("n"), spikes)
    session = program.start(record)
    pieces = [session.run(steps=steps).spikes("n") for steps in (13, 37)]
    np.testing.assert_array_equal(np.concatenate(pieces), spikes)
