"""The chip does what the float network does, or the user is told why it cannot."""

import contextlib
import copy
import os
import re

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.stats import binom

import neurocomp as nc
from neurocomp.frontend.graph import mark_as_trained
from tests.plausible import outcomes, plausible

CHIPS = ["loihi1", "loihi2"]
MOST_REFUSED = {"loihi1": {True: 0.12, False: 0.2}, "loihi2": {True: 0.05, False: 0.1}}


def layer(weights, dt=1.0, kind="spikes", **neuron):
    weights = weights if sparse.issparse(weights) else np.atleast_2d(weights)
    graph = nx.DiGraph(dt=dt)
    graph.add_node("in", model="input", size=weights.shape[1], kind=kind)
    graph.add_node("out", size=weights.shape[0], **neuron)
    graph.add_edge("in", "out", weight=weights)
    return graph


def alone(dt, **neuron):
    graph = nx.DiGraph(dt=dt)
    graph.add_node("n", **neuron)
    return graph


def trace_error(graph, program, inputs):
    real = nc.simulate(graph, inputs).output
    return np.linalg.norm(program.run(inputs).output - real) / np.linalg.norm(real)


@pytest.mark.parametrize("chip", CHIPS)
def test_no_plausible_network_is_wrong_and_few_are_refused(chip):
    found = []

    @given(st.integers(0, 2**32))
    @settings(max_examples=int(os.environ.get("NEUROCOMP_PLAUSIBLE_EXAMPLES", 15)))
    def none_is_wrong(seed):
        found.append(outcomes(seed, chip))
        assert all(outcome.kind != "wrong" for outcome in found[-1].values())

    none_is_wrong()
    refused = {}
    for calibrated in (True, False):
        own = [outcome[calibrated] for outcome in found]
        refused[calibrated] = np.mean([outcome.kind == "refused" for outcome in own])
        easy = [outcome.kind == "refused" for outcome in own if outcome.resolved]
        error = np.quantile([outcome.error for outcome in own if outcome.kind == "right"], 0.9)
        print(
            f"{chip}, calibrated={calibrated}: refused {refused[calibrated]:.1%} of {len(own)}, "
            f"{sum(easy)} of the {len(easy)} within reach; nine in ten errors are under {error:.1%}"
        )
    for calibrated, most in MOST_REFUSED[chip].items():
        assert refused[calibrated] <= binom.ppf(0.99, len(found), most) / len(found)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("tau_mem", "tau_syn"), [(25, 8), (50, 10), (40, 40)])
def test_a_current_through_a_slow_synapse_fires_at_the_closed_forms_rate(chip, tau_mem, tau_syn):
    graph = layer(1.0, 0.1, "current", tau_mem=tau_mem, tau_syn=tau_syn)
    steps = nc.compile(graph, chip).run(np.full((12_000, 1), 1.8)).spike_list("out").step
    assert np.diff(steps)[-1] * 0.1 == pytest.approx(tau_mem * np.log(1.8 / 0.8), rel=0.03)


@pytest.mark.parametrize(
    "neuron", [{"tau_mem": 900.0}, {"model": "alif", "tau_adapt": 1500.0, "tau_syn": 700.0}]
)
def test_slow_decays_get_a_programmable_step_on_loihi2(neuron):
    graph, inputs = layer(3.0, 0.1, "current", **neuron), np.ones((20_000, 1))
    program = nc.compile(graph, "loihi2")
    real, fixed = (
        run.spike_list("out").step for run in (nc.simulate(graph, inputs), program.run(inputs))
    )
    assert program.summary()["populations"][1]["lava"] == "CPU-only"
    assert len(real) > 3
    np.testing.assert_allclose(fixed, real, rtol=0.002)


@pytest.mark.lava
def test_lava_gives_the_programmable_steps_bits():
    graph = layer([[900.0, -70.0]], 0.1, model="alif", tau_mem=900.0, tau_syn=2.0, refractory=0.5)
    inputs = np.random.default_rng(0).random((120, 2)) < 0.1
    program = nc.compile(graph, "loihi2")
    ours, theirs = (program.run(inputs, record="all", backend=b) for b in ("emulator", "lava"))
    assert "programmable_neurons" in program.circuit.populations[1].neurons.needs
    assert ours.counts == theirs.counts
    assert ours.counts.spikes
    for variable in ("v", "i", "a"):
        np.testing.assert_array_equal(ours.trace("out", variable), theirs.trace("out", variable))


def test_a_refusal_names_the_population_the_cause_and_ways_out_that_work():
    def kicked(dt):
        graph = alone(dt, model="li", tau_mem=600.0, v_init=1.0)
        return nx.relabel_nodes(graph, {"n": "memory"})

    with pytest.raises(nc.FitError, match=r"'memory'.*tau_mem of 600 ms becomes 102") as refusal:
        nc.compile(kicked(0.025))
    assert "chip='loihi2'" in str(refusal.value)
    step = float(re.search(r"larger dt \(about (\S+) ms", str(refusal.value))[1])
    for dt, chip in ((0.025, "loihi2"), (step, "loihi1")):
        v = nc.compile(kicked(dt), chip).run(steps=round(600 / dt)).output
        assert v[-1, 0] == pytest.approx(np.exp(-1), rel=0.03)
    assert nc.compile(kicked(0.025), tolerance=None).run(steps=24_000).output[-1, 0] < 0.3


def test_doubtful_integers_are_rehearsed_and_training_starts_from_the_same():
    graph, _, inputs = plausible(190)
    program = nc.compile(graph)
    assert any("invented inputs" in note for note in program.summary()["notes"])
    assert not program.summary()["calibrated"]
    spikes = program.run(inputs).output
    assert spikes.sum() == pytest.approx(nc.simulate(graph, inputs).output.sum(), rel=0.1, abs=3)
    pytest.importorskip("torch")
    np.testing.assert_array_equal(nc.training.SpikingModule(graph)(inputs).detach(), spikes)


def test_a_hopeless_network_is_refused_before_its_inputs_are_known():
    graph = layer(1.0, 0.05, model="alif", tau_adapt=900.0)
    with pytest.raises(nc.FitError, match=r"tau_adapt of 900 ms becomes 204.8.*estimated"):
        nc.compile(graph)
    assert nc.compile(graph, weight_bits=4).summary()["tolerance"] is None


@pytest.mark.parametrize("tolerance", [0, -1, 10, "tight", np.nan])
def test_a_tolerance_is_a_share(tolerance):
    with pytest.raises(nc.InputError, match="tolerance"):
        nc.compile(layer(1.0), tolerance=tolerance)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("size", [1e-5, 1e5])
def test_currents_out_of_range_are_refused_with_advice_that_works(size, saved, tmp_path):
    rng = np.random.default_rng(0)
    graph = layer(rng.normal(0, 0.3, (4, 10)), kind="current", model="li")
    inputs, program = rng.normal(0, size, (200, 10)), nc.compile(graph)
    if saved:
        program.save(tmp_path / "p.ncp")
        program = nc.Program.load(tmp_path / "p.ncp")
    assert trace_error(graph, program, inputs / size) < 0.01
    for run in (program.run, program.start().run):
        with pytest.raises(nc.RangeError, match="calibration="):
            run(inputs)
    counted = program.run(inputs, overflow="count")
    assert (counted.output == program.start(overflow="count").run(inputs).output).all()
    assert bool(counted.counts.overflows) == (size > 1)
    assert trace_error(graph, nc.compile(graph, calibration=inputs), inputs) < 0.01


@pytest.mark.parametrize("delay", [1, 30, np.array([[2, 35, 9]])])
def test_a_current_that_calibration_never_saw_arrive_is_refused_with_advice_that_works(delay):
    graph, inputs = layer(np.ones(3), kind="current", model="li"), np.zeros((30, 3))
    graph.edges["in", "out"]["delay"] = delay
    inputs[-1] = 50, 20, 30
    with pytest.raises(nc.RangeError, match=f"with {np.max(delay)} steps? after them"):
        nc.compile(graph, calibration=inputs).run(inputs)
    longer = np.pad(inputs, [(0, np.max(delay)), (0, 0)])
    assert trace_error(graph, nc.compile(graph, calibration=longer), longer) < 0.01


def test_a_wrap_raises_and_a_session_stays_refused_until_it_is_reset():
    rng = np.random.default_rng(0)
    graph, counts = layer(rng.random((5, 50)) * 0.1), rng.poisson(300, (30, 50))
    program = nc.compile(graph)
    with pytest.raises(nc.RangeError, match=r"'out'.*wrapped"):
        program.run(counts)
    session = program.start()
    with pytest.raises(nc.RangeError, match="wrapped"):
        session.step(counts[0]), session.step(counts[1])
    with pytest.raises(nc.RangeError, match="reset"):
        copy.copy(session).step(counts[0] * 0)
    session.reset()
    assert not session.step(counts[0] * 0).any()
    assert nc.compile(graph, calibration=counts).run(counts).counts.spikes == 5 * 29
    with pytest.raises(nc.InputError, match="overflow is 'ignore'"):
        program.run(counts, overflow="ignore")


@pytest.mark.parametrize("tolerance", [0.1, None])
def test_an_integrator_that_outgrows_its_range_is_refused(tolerance):
    graph, ones = layer([[0.3, 0.7]], model="integrator"), np.ones((40_000, 2), bool)
    program = nc.compile(graph, calibration=ones[:20], tolerance=tolerance)
    with pytest.raises(nc.RangeError, match="end of the chip's range"):
        program.run(ones)
    session = program.start()
    with pytest.raises(nc.RangeError, match="end of the chip's range"):
        [session.run(piece) for piece in np.split(ones, 400)]
    assert session.steps < 2 * session.read("out", "v")[0]


def test_inhibition_to_the_floor_counts_only_where_it_changes_the_spikes():
    graph = layer([[0.5, -4.0]], model="if")
    held, released = np.tile([0, 1], (60_000, 1)), np.tile([1, 0], (60_000, 1))
    program = nc.compile(graph)
    harmless = program.run(np.vstack([released[:100], held]))
    assert harmless.counts.saturations
    assert harmless.counts.spikes == 50
    with pytest.raises(nc.RangeError, match="end of the chip's range"):
        program.run(np.vstack([held[:20_000], released]))


def test_a_huge_weight_is_held_while_it_is_idle_and_refused_once_that_matters():
    rng = np.random.default_rng(1)
    weights, inputs = rng.random((30, 150)) * 0.08, rng.random((600, 150)) < 0.02
    weights[:, 0], inputs[:, 0] = -50_000, False
    graph = layer(weights)
    program = nc.compile(graph)
    real = nc.simulate(graph, inputs).counts.spikes
    assert program.run(inputs).counts.spikes == pytest.approx(real, rel=0.03)
    inputs[::200, 0] = True
    with pytest.raises(nc.RangeError):
        program.run(inputs)


def test_winner_take_all_keeps_its_small_weights():
    rng = np.random.default_rng(0)
    graph, inputs = (
        layer(rng.random((10, 200)) * 0.02, tau_mem=100, v_min=0),
        rng.random((4000, 200)) < 0.02,
    )
    graph.add_edge("out", "out", weight=-100 * (1 - np.eye(10)))
    real = nc.simulate(graph, inputs).counts.spikes
    assert nc.compile(graph).run(inputs).counts.spikes == pytest.approx(real, rel=0.1)


@pytest.mark.parametrize("calibration", [None, 200])
def test_heavy_tailed_synapse_counts_all_survive(calibration):
    rng = np.random.default_rng(3)
    counts = sparse.csr_array(
        (rng.random((800, 800)) < 0.05) * np.floor(rng.pareto(1.9, (800, 800)) * 2.8 + 1)
    )
    graph = alone(
        0.1, size=800, tau_mem=20.0, tau_syn=5.0, v_th=7.0, bias=20.0 * (np.arange(800) < 20)
    )
    graph.add_edge("n", "n", weight=counts * np.where(np.arange(800) % 3, 0.275, -0.275), delay=1.8)
    assert nc.compile(graph, "loihi2", calibration).summary()["synapses"] == counts.nnz


def test_rounding_errors_do_not_add_up_along_a_row():
    """Behind a slow synapse, each of these weights is a third to a half of a unit."""
    rng = np.random.default_rng(0)
    weights = np.repeat(rng.uniform(5e-4, 7e-4, (8, 1)), 300, axis=1)
    graph, inputs = layer(weights, tau_mem=128.0, tau_syn=64.0), rng.random((3000, 300)) < 0.2
    program, real = nc.compile(graph), nc.simulate(graph, inputs).output.sum(axis=0)
    assert program.summary()["projections"][0]["rms_error"] > 0.5
    assert real.min() > 20
    np.testing.assert_allclose(program.run(inputs).output.sum(axis=0), real, atol=2)


def test_a_lone_drive_weight_is_resolved_beside_large_recurrent_ones():
    graph = alone(0.1, size=50, tau_syn=0.5, v_th=15.0, refractory=2.0)
    graph.add_node("drive", model="poisson", size=50, rate_hz=8.0, sources=1000)
    graph.add_edge("drive", "n", weight=3.2, connect="one_to_one")
    graph.add_edge("n", "n", weight=np.random.default_rng(0).normal(-10, 40, (50, 50)))
    assert nc.compile(graph).summary()["projections"][1]["rms_error"] < 0.005


def test_calibration_raises_the_limits_of_equations():
    graph = layer(np.full((1, 40), 17.0), 0.5, model="conductance_lif")
    graph.edges["in", "out"]["port"] = "inh"
    volley = np.arange(20)[:, None] == np.zeros(40)
    with pytest.raises(nc.RangeError, match="calibration="):
        nc.compile(graph, "loihi2").run(volley, record="all")
    result = nc.compile(graph, "loihi2", volley).run(volley, record="all")
    assert result.trace("out", "g_inh").max() == pytest.approx(680, rel=0.01)


def test_the_summary_gives_the_error_and_the_inputs_that_it_holds_for():
    rng = np.random.default_rng(0)
    graph, inputs = layer(rng.normal(0, 1, (3, 8)), model="li"), rng.poisson(2, (4, 50, 8))
    program = nc.compile(graph, calibration=inputs)
    error = program.summary()["error"]
    assert (error["node"], error["samples"], error["steps"]) == ("out", 4, 50)
    assert error["share"] == pytest.approx(trace_error(graph, program, inputs))
    assert f"Populations, for input counts up to {inputs.max()}" in str(program)
    assert re.search(
        r"in the worst node, 'out', estimated.*\n.*counts up to 1, as assumed",
        str(nc.compile(graph)),
    )


def test_a_network_without_input_calibrates_itself():
    summary = nc.compile(alone(1.0, bias=2.0)).summary()
    assert summary["calibrated"]
    assert summary["error"]["steps"] == 1000


@given(st.integers(0, 2**32))
@settings(max_examples=15)
def test_calibration_never_makes_it_worse(seed):
    rng = np.random.default_rng(seed)
    times = {"tau_mem": rng.uniform(5, 200), "tau_syn": rng.uniform(1, 100)}
    graph = layer(
        rng.lognormal(0, 2, (4, 30)) * rng.choice([-1, 1], (4, 30)), 0.1, model="li", **times
    )
    inputs = rng.random((1500, 30)) < rng.uniform(0.001, 0.3)
    real = nc.simulate(graph, inputs).output
    plain, calibrated = (
        np.linalg.norm(
            nc.compile(graph, calibration=c, tolerance=None).run(inputs, overflow="count").output
            - real
        )
        for c in (None, inputs)
    )
    assert calibrated <= max(plain, 0.02 * np.linalg.norm(real))


def test_inputs_of_the_same_mean_are_each_checked():
    graph, steps = layer(1.0, kind="current", model="li", tau_mem=500), np.arange(2000)[:, None]
    program = nc.compile(graph)
    assert trace_error(graph, program, 0.1 * np.sin(steps / 300)) < 0.03
    with pytest.raises(nc.RangeError, match="off from float"):
        program.run(0.1 * np.sin(steps * 2.0))


@pytest.mark.parametrize("loop", [False, True])
def test_no_single_sample_leaves_a_read_out_wrong(loop):
    rng = np.random.default_rng(0)
    graph = layer(rng.normal(0, 0.05, (50, 200)), tau_mem=20)
    graph.add_node("level", model="li", size=10)
    graph.add_edge("out", "level", weight=rng.normal(0, 0.3, (10, 50)))
    if loop:
        graph.add_edge("out", "out", weight=1e-6 * np.eye(50))
    program, inputs = nc.compile(graph), rng.random((12, 100, 200)) < 0.1
    errors = []
    for sample in inputs:
        with contextlib.suppress(nc.RangeError):
            errors.append(trace_error(graph, program, sample))
    assert len(errors) >= 3
    assert max(errors) <= 0.1


@pytest.mark.parametrize(("level", "calibration"), [(1e-6, None), (200, 2)])
def test_a_short_session_is_checked(level, calibration):
    graph, inputs = layer(1.0, kind="current", model="li"), np.full((80, 1), level)
    program = nc.compile(graph, calibration=calibration and np.full((80, 1), calibration))
    session = program.start()
    with pytest.raises(nc.RangeError):
        [session.step(row) for row in inputs]
    with pytest.raises(nc.RangeError):
        program.start().run(inputs)


@pytest.mark.parametrize("seed", [79, 135])
def test_a_read_out_that_needs_a_bias_is_refused_in_silence_for_that_reason(seed):
    graph, calibration, inputs = plausible(seed)
    program, (*_, rest) = nc.compile(graph, "loihi1", calibration), graph.nodes(data="v_rest")
    swing = np.abs(program.run(inputs).output - rest[1]).mean()
    assert np.abs(program.run(0 * inputs, overflow="count").output - rest[1]).max() > 0.05 * swing
    session = program.start()
    with pytest.raises(nc.RangeError, match=r"wholly off.* holds it off rest"):
        [session.step(row) for row in 0 * inputs]


@pytest.mark.parametrize("tau_mem", [200, 250, 300])
def test_a_read_out_that_is_near_enough_gets_no_bias_and_so_may_wait_in_silence(tau_mem):
    rng = np.random.default_rng(0)
    graph = layer(rng.uniform(0, 0.02, (4, 100)), model="li", tau_mem=tau_mem)
    inputs = (rng.random((3000, 100)) < 0.1) * (np.arange(3000)[:, None] >= 300)
    session = nc.compile(graph, "loihi1", calibration=inputs).start()
    found, wanted = (
        np.array([session.step(row) for row in inputs]),
        nc.simulate(graph, inputs).output,
    )
    assert not found[:300].any()
    assert np.linalg.norm(found - wanted) < 0.05 * np.linalg.norm(wanted)


def test_inputs_that_start_late_are_checked_too(monkeypatch):
    monkeypatch.setattr("neurocomp.fidelity.excerpts._SECONDS_FOR_STEPS", 0.02)
    graph, inputs = layer(0.3, kind="current", model="li"), np.zeros((10_000, 1))
    inputs[-300:] = 1e-5
    with pytest.raises(nc.RangeError):
        nc.compile(graph).run(inputs, record={})


@pytest.mark.parametrize(
    ("model", "tau_mem", "tau_syn"),
    [("li", 10, 2), ("li", 4, 4), ("li", 3, 0), ("integrator", 5, 3)],
)
def test_exact_integration_follows_the_differential_equations(model, tau_mem, tau_syn):
    rng = np.random.default_rng(0)
    graph = layer(
        0.7, model=model, tau_mem=tau_mem, tau_syn=tau_syn, bias=0.2, i_bias=0.3, v_rest=-1
    )
    graph.graph["integration"] = "exact"
    graph.add_node("level", model="input", kind="current")
    graph.add_edge("level", "out", weight=1.0, delay=0)
    graph.edges["in", "out"]["delay"] = 0
    inputs = {"in": rng.random((40, 1)) < 0.3, "level": rng.normal(size=(40, 1))}
    v, i, expected = -1.0, 0.0, []
    for spike, level in zip(inputs["in"][:, 0], inputs["level"][:, 0] + 0.3, strict=True):

        def slopes(_, y, level=level):
            pull = (-1 - y[0]) * (model == "li") + 0.2 + (y[1] if tau_syn else level)
            return pull / tau_mem, (level - y[1]) / tau_syn if tau_syn else 0

        v, i = solve_ivp(slopes, (0, 1), (v, i + 0.7 * spike), rtol=1e-11, atol=1e-12).y[:, -1]
        v += 0.7 * spike * (not tau_syn)
        expected.append(v)
    np.testing.assert_allclose(nc.simulate(graph, inputs).output[:, 0], expected, atol=1e-8)
    for chip in CHIPS:
        on_chip = nc.compile(graph, chip, inputs).run(inputs).output[:, 0]
        np.testing.assert_allclose(on_chip, expected, atol=0.005)


def test_exact_integration_gives_a_papers_potential():
    """Potjans and Diesmann's 87.81 pA through 40 MOhm are a potential of 0.15 mV."""
    graph = layer(87.81 * 0.04, 0.1, model="li", tau_syn=0.5)
    graph.graph["integration"] = "exact"
    kick = np.arange(200) == 0
    for result in (nc.simulate(graph, kick), nc.compile(graph).run(kick)):
        assert result.output.max() == pytest.approx(0.15, rel=0.005)


def test_exact_adaptation_does_not_depend_on_the_step():
    def spikes(dt, chip=None):
        graph = alone(dt, model="alif", bias=3.0, tau_adapt=20.0, adapt_step=1.0, tau_mem=30.0)
        graph.graph["integration"] = "exact"
        steps = round(1000 / dt)
        return (
            nc.compile(graph, chip).run(steps=steps) if chip else nc.simulate(graph, steps=steps)
        ).counts.spikes

    assert spikes(0.02) == pytest.approx(spikes(0.25), abs=1) == spikes(0.25, "loihi1")


def test_an_unknown_integration_is_refused():
    for attributes in ({"integration": "rk4"}, {"integation": "exact"}):
        graph = layer(1.0)
        graph.graph.update(attributes)
        with pytest.raises(nc.GraphError, match="exact"):
            nc.simulate(graph, [1])


def test_sizes_past_a_limit_are_refused_before_they_are_built():
    shape, graph = (96, 100, 100), nx.DiGraph()
    graph.add_node("in", model="input", size=shape)
    graph.add_node("out", size=shape, v_th=np.linspace(1, 2, 960_000))
    graph.add_edge("in", "out", weight=nc.Conv2d(np.full((96, 96, 3, 3), 0.01), padding=1))
    with pytest.raises(nc.FitError, match="past the limit of 500,000,000"):
        nc.compile(graph)
    with pytest.raises(nc.FitError, match="at least 938 cores"):
        nc.compile(graph, max_cores=128)


def linear_head():
    rng = np.random.default_rng(0)
    graph = layer(rng.normal(0.02, 0.1, (40, 30)), tau_mem=70.0)
    graph.add_node("head", model="li", tau_mem=1.0, size=3)
    graph.add_edge("out", "head", weight=rng.normal(0.2, 0.5, (3, 40)))
    return graph, rng.random((4, 400, 30)) < 0.25


def test_a_linear_head_is_held_to_its_total_only_where_the_graph_says_so():
    graph, inputs = linear_head()
    with pytest.raises(nc.FitError, match=r"'head'.*answer_by='total'"):
        nc.compile(graph, "loihi1", inputs)
    graph.graph["answer_by"] = "total"
    real = nc.simulate(graph, inputs).output
    fixed = nc.compile(graph, "loihi1", inputs).run(inputs).output
    assert np.linalg.norm(fixed - real) > 0.1 * np.linalg.norm(real)
    np.testing.assert_allclose(fixed.sum(axis=1), real.sum(axis=1), rtol=0.1)


def test_only_training_for_the_chip_at_hand_excuses_a_read_outs_moved_spikes(tmp_path):
    graph, inputs = linear_head()
    graph.nodes["in"]["trained_ranges"] = {"peak": 1.0, "swing": 0.0}
    mark_as_trained(graph, "loihi2")
    with pytest.raises(nc.RangeError, match="'head'"):
        nc.compile(graph, "loihi1").run(inputs)
    mark_as_trained(graph, "loihi1")
    nc.compile(graph, "loihi1").save(tmp_path / "trained.ncp")
    assert nc.Program.load(tmp_path / "trained.ncp").run(inputs).output.any()
    graph.nodes["out"]["tau_mem"] = 70.5
    with pytest.raises(nc.RangeError, match="'head'"):
        nc.compile(graph, "loihi1").run(inputs)
