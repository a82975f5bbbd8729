"""Neuron models against closed forms, SciPy's solver, and their own float reference."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import neurocomp as nc
from neurocomp.models import Equations, State, minimum, register, table, where
from neurocomp.models.izhikevich import PRESETS
from tests.own_model import Resonator


def single(dt=1.0, **attributes):
    graph = nx.DiGraph(dt=dt)
    graph.add_node("n", **attributes)
    return graph


def both(graph, *inputs, chip="loihi2", **options):
    return nc.simulate(graph, *inputs, **options), nc.compile(graph, chip).run(*inputs, **options)


@given(st.integers(0, 2**32), st.sampled_from([0.0, 4.0]), st.sampled_from(["value", "subtract"]))
@settings(max_examples=15)
def test_the_reference_follows_the_documented_equations(seed, tau_syn, reset):
    rng, dt = np.random.default_rng(seed), 0.5
    spikes, current, weights = (
        rng.integers(0, 3, (80, 3)),
        rng.normal(20, 30, (80, 1)),
        rng.normal(3, 4, 3),
    )
    graph = single(
        dt,
        tau_mem=8.0,
        tau_syn=tau_syn,
        v_rest=-65.0,
        v_reset=-70.0,
        v_th=-50.0,
        bias=2.0,
        refractory=1.5,
        reset=reset,
    )
    graph.add_node("spikes", model="input", size=3)
    graph.add_node("current", model="input", kind="current")
    graph.add_edge("spikes", "n", weight=weights[None], delay=0)
    graph.add_edge("current", "n", delay=0)
    v, i, wait, expected = -65.0, 0.0, 0, []
    for x, drive in zip(spikes @ weights, current[:, 0], strict=True):
        beta = np.exp(-dt / tau_syn) if tau_syn else 0
        i = beta * i + (1 - beta) * drive + x * bool(tau_syn)
        if wait:
            wait -= 1
        elif (v := v + dt / 8 * (-65 - v + 2 + i) + x * (not tau_syn)) >= -50:
            v, wait = -70 if reset == "value" else v - 20, 3
        expected.append(v)
    result = nc.simulate(graph, {"spikes": spikes, "current": current}, record="all")
    np.testing.assert_allclose(result.trace("n", "v")[:, 0], expected)


@pytest.mark.parametrize("chip", [None, "loihi1"])
def test_the_lif_f_i_curve_follows_the_closed_form(chip):
    currents = np.array([0.5, 0.99, 1.02, 1.2, 2, 5, 20])
    with np.errstate(invalid="ignore"):
        expected = np.nan_to_num(1000 / (2 + 10 * np.log(currents / (currents - 1))))
    rates = nc.analysis.f_i_curve(currents, chip, dt=0.05, tau_mem=10.0, refractory=2.0)
    assert not rates[:2].any()
    np.testing.assert_allclose(rates, expected, rtol=0.03, atol=1)


@pytest.mark.parametrize(("dt", "spikes"), [(0.1, 0), (1.0, 68)])
def test_the_classroom_case(dt, spikes):
    graph = single(dt, tau_mem=2.0)
    graph.add_node("in", model="input", kind="current")
    graph.add_edge("in", "n")
    for result in both(
        graph, np.where(np.arange(500) % 30 < 8, 1.5, 0.05), chip="loihi1", record="all"
    ):
        assert result.counts.spikes == spikes
        assert spikes or result.trace("n", "v").max() == pytest.approx(0.67, abs=0.005)


def izhikevich_by_scipy(a, b, c, d, current):
    def slope(t, y):
        return 0.04 * y[0] ** 2 + 5 * y[0] + 140 - y[1] + current, a * (b * y[0] - y[1])

    def peak(t, y):
        return y[0] - 30

    peak.terminal = True
    time, state, spikes = 0, (-65, -65 * b), 0
    while (run := solve_ivp(slope, (time, 1000), state, events=peak, rtol=1e-7, atol=1e-8)).status:
        time, state, spikes = run.t[-1], (c, run.y[1, -1] + d), spikes + 1
    return spikes


def hodgkin_huxley_by_scipy(current):
    def rates(v):
        opening = (
            0.1 * (v + 40) / (1 - np.exp(-(v + 40) / 10)),
            0.07 * np.exp(-(v + 65) / 20),
            0.01 * (v + 55) / (1 - np.exp(-(v + 55) / 10)),
        )
        closing = (
            4 * np.exp(-(v + 65) / 18),
            1 / (1 + np.exp(-(v + 35) / 10)),
            0.125 * np.exp(-(v + 65) / 80),
        )
        return np.array(opening), np.array(closing)

    def slope(t, y):
        (v, m, h, n), (opening, closing) = y, rates(y[0])
        ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.387)
        return current - ionic, *(opening * (1 - y[1:]) - closing * y[1:])

    def crossing(t, y):
        return y[0]

    crossing.direction = 1
    start = (-65, *(rates(-65)[0] / sum(rates(-65))))
    return len(
        solve_ivp(slope, (0, 1000), start, "LSODA", events=crossing, rtol=1e-6, atol=1e-8).t_events[
            0
        ]
    )


def assert_rates_agree(graph, solved):
    real, fixed = (result.output.sum(axis=0) for result in both(graph, steps=20_000))
    print(f"chip {fixed}, float {real}, SciPy {solved}")
    assert fixed.max() > 30
    assert (np.abs(fixed - real) <= np.maximum(0.03 * real, 1)).all()
    assert (np.abs(fixed - solved) <= np.maximum(0.08 * np.array(solved), 1)).all()


@pytest.mark.parametrize("preset", ["regular", "fast", "chattering", "bursting"])
def test_izhikevich(preset):
    currents = [2, 5, 10, 15, 25]
    solved = [izhikevich_by_scipy(*PRESETS[preset], current) for current in currents]
    assert_rates_agree(
        single(0.05, model="izhikevich", size=5, preset=preset, bias=currents), solved
    )


def test_hodgkin_huxley():
    currents = [1, 4, 7, 10, 20, 50]
    solved = [hodgkin_huxley_by_scipy(current) for current in currents]
    assert_rates_agree(single(0.05, model="hodgkin_huxley", size=6, bias=currents), solved)


def test_a_steady_conductance_settles_where_it_must():
    graph = single(0.1, model="conductance_lif", v_th=0.0, tau_exc=5.0, tau_inh=10.0)
    graph.add_node("in", model="input")
    graph = nx.MultiDiGraph(graph)
    graph.add_edge("in", "n", weight=0.04, port="exc")
    graph.add_edge("in", "n", weight=0.01, port="inh")
    g_exc, g_inh = 0.04 / -np.expm1(-0.1 / 5), 0.01 / -np.expm1(-0.1 / 10)
    for result in both(graph, np.ones(2000), record="all"):
        assert result.trace("n", "v")[-1, 0] == pytest.approx(
            (-60 - 80 * g_inh) / (1 + g_exc + g_inh), abs=0.1
        )
    graph.add_edge("in", "n", weight=-1, port="inh")
    with pytest.raises(nc.GraphError, match="cannot be negative"):
        nc.simulate(graph, steps=1)


def test_adaptation_slows_firing():
    real, fixed = both(single(model="alif", bias=2.0), chip="loihi1", steps=600)
    gaps = nc.analysis.intervals(fixed.output, 1.0)[0]
    assert gaps[-1] > 2 * gaps[0]
    assert abs(real.counts.spikes - fixed.counts.spikes) <= 1


def test_sigma_delta_layers_track_a_relu_network_and_rest_when_it_does():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(6, 3)), rng.normal(size=(2, 6))
    graph = nx.DiGraph()
    graph.add_node("in", model="input", kind="current", size=3)
    graph.add_node("hidden", model="sigma_delta", size=6, v_th=0.01)
    graph.add_node("out", model="sigma_delta", size=2, v_th=0.01, activation="identity")
    graph.add_edge("in", "hidden", weight=first, delay=0)
    graph.add_edge("hidden", "out", weight=second, delay=0)
    signal = np.sin(np.minimum(np.arange(400), 300)[:, None] / [10, 17, 29])
    for result in both(graph, signal):
        np.testing.assert_allclose(
            result.output.cumsum(axis=0), np.maximum(signal @ first.T, 0) @ second.T, atol=0.08
        )
        assert not result.output[301:].any()


@pytest.mark.parametrize(
    "attributes",
    [{"model": name} for name in ("izhikevich", "hodgkin_huxley", "conductance_lif", "sigma_delta")]
    + [{"reset": "subtract"}],
)
def test_loihi1_refuses_by_name_and_points_to_loihi2(attributes):
    with pytest.raises(
        nc.FitError, match=f"'{attributes.get('model', 'lif')}'.*loihi1 lacks; use chip='loihi2'"
    ):
        nc.compile(single(0.1, **attributes))


def test_state_and_tables_count_against_memory_and_operations_against_energy():
    lif, squid = (
        nc.compile(single(0.05, model=model, size=8192), "loihi2")
        for model in ("lif", "hodgkin_huxley")
    )
    assert squid.usage["total_memory_bits"].sum() > 2 * lif.usage["total_memory_bits"].sum()
    assert squid.run(steps=5).cost.dynamic_j > 10 * lif.run(steps=5).cost.dynamic_j
    assert "estimate" in " ".join(squid.run(steps=5).cost.caveats)


def test_a_users_model_compiles_saves_and_runs_on_lava(tmp_path):
    graph = single(0.5, model=Resonator.name, size=3, frequency_hz=[25, 40, 60])
    graph.add_node("in", model="input")
    graph.add_edge("in", "n", weight=0.3)
    beats = np.arange(300) % 50 == 0
    real, fixed = both(graph, beats, record="all")
    assert fixed.output.sum(axis=0).argmax() == 1
    np.testing.assert_allclose(fixed.trace("n", "v"), real.trace("n", "v"), atol=0.01)
    fixed.program.save(tmp_path / "own.ncp")
    on_lava = nc.Program.load(tmp_path / "own.ncp").run(beats, record="all", backend="lava")
    np.testing.assert_array_equal(on_lava.trace("n", "v"), fixed.trace("n", "v"))


def exponential(name, rise):
    """The exponential integrate-and-fire neuron, with `rise` for its exponential term."""

    def update(self, s, p, x, dt):
        v = s.v + dt / 10 * (-45 - s.v + rise(s.v))
        return {"v": where(v >= -40, -65, v)}, v >= -40

    members = {"name": name, "parameters": {}, "update": update}
    register(type(name, (Equations,), {**members, "state": lambda *_: {"v": State(-65, 100)}}))
    return single(0.1, model=name)


def upswing(v):
    return 2 * np.exp((v + 50) / 2)


def test_a_bounded_exponential_runs_in_integers():
    graph = exponential("bounded", lambda v: table(upswing, minimum(v, -40)))
    real, fixed = both(graph, steps=3000)
    assert fixed.counts.spikes == real.counts.spikes > 10


@pytest.mark.parametrize(
    ("name", "rise", "cause"),
    [
        ("unbounded", lambda v: table(upswing, v), "narrow what they are given"),
        ("ufunc", upswing, r"needs table\(\)"),
        ("noisy", lambda v: np.random.default_rng().normal(), "random numbers"),
        ("equal", lambda v: where(v == -65, 1, 0), "rounding on the chip would decide"),
        ("unequal", lambda v: where(v != -65, 1, 0), "rounding on the chip would decide"),
        ("flag_sum", lambda v: (v > -60) + (v > -50), "sum of two comparisons"),
        ("bits", lambda v: where(v > -60, 3, 0) & (v > -50), "take comparisons"),
        ("method", lambda v: v.clip(0, 1), "does not run in integers"),
        ("function", lambda v: np.clip(v, 0, 1), "np.clip does not take a variable"),
    ],
)
def test_equations_that_integers_cannot_follow_are_refused(name, rise, cause):
    with pytest.raises(nc.NeurocompError, match=cause):
        nc.compile(exponential(name, rise), "loihi2")


def halved_in_place(v):
    own = same = v + 0
    for value in (own, v * 1):
        value *= 0.5
    return same


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (halved_in_place, -32.5),
        (lambda v: 1.0 * (v < 0) + (v < -1), 2),
        (lambda v: 3 * (np.array([True]) & (v < 0) & 1 | np.array([False])), 3),
        (lambda v: 4 * ~where(v < 0, v > 0, True), 4),
        (lambda v: where(np.array([0.3]), v, 0), -65),
    ],
)
def test_the_chip_reads_equations_as_numpy_does(term, expected):
    for result in both(exponential("reading", term), steps=1, record="all"):
        assert result.trace("n", "v").item() == pytest.approx(-65 + (20 + expected) / 100, abs=1e-4)


def test_an_update_that_leaves_out_the_spike_is_refused():
    members = {"state": lambda *_: {"v": State(0, 1)}, "update": lambda _, s, *rest: {"v": s.v}}
    register(type("Short", (Equations,), {"name": "short", "parameters": {}, **members}))
    with pytest.raises(nc.GraphError, match="must return"):
        nc.simulate(single(model="short"), steps=1)


def test_a_threshold_finer_than_the_payload_is_refused():
    with pytest.raises(nc.FitError, match="lower v_max"):
        nc.compile(single(1, model="sigma_delta", v_th=5e-5), "loihi2")


def test_a_max_node_refuses_an_edge_that_it_would_pass_over():
    graph = nx.MultiDiGraph()
    graph.add_node("in", model="input", kind="current")
    graph.add_node("largest", model="max")
    for number in range(3):
        graph.add_edge("in", "largest", weight=number + 1.0, port=f"in{number}", delay=0)
    with pytest.raises(nc.GraphError, match="no port 'in2'"):
        nc.simulate(graph, np.ones((1, 1)))
    graph.nodes["largest"]["candidates"] = 3
    assert nc.simulate(graph, np.ones((1, 1)), record="all").trace("largest", "v").item() == 3
