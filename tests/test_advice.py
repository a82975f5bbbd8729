"""Each change that is advised is made for real, and must give the gain that was promised."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp import demo


def wide(dt=1.0):
    rng, graph = np.random.default_rng(0), nx.DiGraph(dt=dt, answer_by="total")
    graph.add_node("in", model="input", size=16)
    graph.add_node("hidden", size=120, tau_mem=8 * dt)
    graph.add_node("out", model="li", size=4, tau_mem=8 * dt)
    graph.add_edge("in", "hidden", weight=rng.normal(0.1, 0.1, (120, 16)))
    graph.add_edge("hidden", "out", weight=rng.normal(0.02, 0.02, (4, 120)))
    return graph, rng.random((4, 60, 16)) < 0.2


def by_kind(advice):
    return {change.kind: change for change in advice.changes}


def test_a_listener_is_told_to_take_fewer_cores_or_another_chip_and_not_to_prune():
    graph, inputs = wide(dt=10.0)
    result = nc.compile(graph, calibration=inputs, objective="latency").run(inputs)
    changes = by_kind(advice := result.advice("realtime_j"))
    assert changes.keys() == {"another chip", "fewer cores"}
    assert "sparsity" in advice.notes[-1]
    for kind, options in (
        ("fewer cores", {"objective": "cores"}),
        ("another chip", {"chip": "xylo_imu"}),
    ):
        changed = nc.compile(graph, calibration=inputs, **options).run(inputs).cost.realtime_j
        assert changes[kind].saving == pytest.approx(1 - changed / result.cost.realtime_j, abs=1e-3)
    assert "unvalidated" in str(advice)


def test_a_slow_mapping_is_told_another_objective():
    graph, inputs = wide()
    result, faster = (
        nc.compile(graph, calibration=inputs, objective=objective).run(inputs)
        for objective in ("cores", "latency")
    )
    change = by_kind(result.advice("latency_s"))["another objective"]
    assert change.after["latency_s"] == pytest.approx(
        faster.cost.latency_s / result.cost.latency_s, rel=0.1
    )


def test_half_the_spikes_cost_what_half_the_spikes_cost():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=400)
    graph.add_node("out", model="li", size=20)
    graph.add_edge("in", "out", weight=0.001)
    program = nc.compile(graph)
    result, half = (program.run(np.tile(np.arange(400) < n, (9, 1))) for n in (400, 200))
    for figure, share in by_kind(result.advice())["sparsity"].after.items():
        true = getattr(half.cost, figure) / getattr(result.cost, figure)
        assert share == pytest.approx(true, rel=0.02)


def test_fewer_steps_keep_the_answers():
    spikes = np.tile(demo.test_set()[0][:32], (1, 4, 1))
    result = (program := nc.compile(demo.classifier())).run(spikes)
    change = by_kind(result.advice())["fewer steps"]
    short = program.run(spikes, steps=int(change.what.split()[0]))
    np.testing.assert_array_equal(short.answers, result.answers)
    assert change.saving == pytest.approx(1 - short.cost.energy_j / result.cost.energy_j)


def test_advice_is_about_the_inputs_as_they_were():
    graph, inputs = wide()
    result = (program := nc.compile(graph, calibration=inputs)).run(inputs)
    assert "session" in program.start().run(inputs[0]).advice().notes[0]
    before, inputs[:] = result.advice("latency_s"), False
    assert result.advice("latency_s") == before
    with pytest.raises(nc.InputError, match="realtime_j"):
        result.advice("realtime")


def test_no_change_is_advised_that_loses_real_time():
    graph, inputs = wide(dt=0.0145)
    result, slow = (
        nc.compile(graph, calibration=inputs, objective=objective).run(inputs)
        for objective in ("latency", "cores")
    )
    assert (result.cost.keeps_up, slow.cost.keeps_up) == (True, False)
    assert slow.cost.realtime_j < 0.9 * result.cost.realtime_j
    assert "fewer cores" not in by_kind(result.advice("realtime_j"))


def test_another_chip_must_win_as_a_whole():
    graph, inputs = wide(dt=10.0)
    result = nc.compile(graph, "xylo", inputs).run(inputs)
    assert "'xylo_imu'" in by_kind(result.advice("realtime_j"))["another chip"].what
    result = nc.compile(graph, "loihi1", inputs).run(inputs)
    assert result.price("loihi2").energy_j < 0.95 * result.cost.energy_j
    assert "loihi2" not in str(result.advice())


def test_a_chip_that_is_too_slow_is_told_how_to_keep_up():
    graph, inputs = wide(dt=0.01483)
    result = nc.compile(graph, calibration=inputs, objective="cores").run(inputs)
    change = result.advice("realtime_j").changes
    assert not result.cost.keeps_up
    assert any(own.catches_up and "'latency'" in own.what for own in change)
    assert nc.compile(graph, calibration=inputs, objective="latency").run(inputs).cost.keeps_up
