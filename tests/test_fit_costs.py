"""`nc.fit_costs`, on a board whose true costs the test knows."""

from functools import cache

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.chips.editing import scaled

TRUTH = {
    "energy.silicon_fit.dense_synapse_pj": 3,
    "energy.silicon_fit.idle_neuron_pj": 0.7,
    "energy.silicon_fit.active_neuron_pj": 0.7,
    "timing.neuron_ns": 2,
    "timing.barrier_ns": 1.5,
    "processor.input_spike_ns": 0.25,
}


@cache
def runs(chip="loihi1"):
    found = []
    for seed in range(10):
        rng, graph = np.random.default_rng(seed), nx.DiGraph()
        size, rate = int(rng.integers(10, 120)), 10 ** rng.uniform(-2.5, -0.1)
        graph.add_node("in", model="input", size=16)
        graph.add_node("a", size=size)
        graph.add_node("b", size=4)
        graph.add_edge("in", "a", weight=rng.uniform(0.05, 0.1, (size, 16)))
        graph.add_edge("a", "b", weight=rng.uniform(0.01, 0.02, (4, size)))
        inputs = rng.random((2, 20 + 10 * seed, 16)) < rate
        found.append(nc.compile(graph, chip, tolerance=None).run(inputs, overflow="count"))
    return found


def on_board(run, board, figures=("energy_j", "latency_s", "system_j", "system_latency_s")):
    return nc.Measurement(run, **{name: getattr(run.price(board), name) for name in figures})


@pytest.mark.parametrize(
    ("chip", "truth"),
    [
        ("loihi1", TRUTH),
        ("xylo", {"prices.idle_uw": 0.5, "prices.busy_uw": 0.6, "prices.hidden_neuron_cycles": 3}),
    ],
)
def test_runs_that_it_never_saw_are_predicted(chip, truth):
    board = scaled(nc.load_chip(chip), truth)
    fitted = nc.fit_costs([on_board(run, board) for run in runs(chip)[:8]], chip)
    for run in runs(chip)[8:]:
        ours, true = run.price(fitted), run.price(board)
        for figure in ("energy_j", "latency_s", "system_j"):
            assert getattr(ours, figure) == pytest.approx(getattr(true, figure), rel=0.04, abs=0)
        assert ours.energy_range_j[0] < true.energy_j < ours.energy_range_j[1] < 1.3 * true.energy_j
        assert "realtime_j" not in ours.validated


def test_a_check_is_what_a_fit_without_that_workload_gives():
    rng, board = np.random.default_rng(0), scaled(nc.load_chip("loihi1"), TRUTH)
    given = [
        nc.Measurement(
            run, run.price(board).energy_j * rng.uniform(0.8, 1.2), workload=f"w{k // 2}"
        )
        for k, run in enumerate(runs())
    ]
    fitted, without = nc.fit_costs(given, "loihi1"), nc.fit_costs(given[2:], "loihi1")
    for check, run in zip(fitted.checks[:2], runs(), strict=False):
        assert check.left_out == pytest.approx(run.price(without).energy_j, rel=2e-3, abs=0)
        assert check.fitted == pytest.approx(run.price(fitted).energy_j, rel=2e-3, abs=0)
    assert fitted.timing == nc.load_chip("loihi1").timing
    assert "error, left out" in str(fitted)


def test_one_run_scales_every_cost_alike_and_validates_nothing():
    run = runs()[0]
    fitted = nc.fit_costs([(run, 2 * run.cost.energy_j)] * 5, "loihi1")
    assert fitted.energy["silicon_fit"].kernel_synapse_pj == pytest.approx(48, rel=2e-3)
    assert {check.left_out for check in fitted.checks} == {None}
    assert run.price(fitted).validated == ()
    assert "unvalidated" in str(run.price(fitted))


@pytest.mark.parametrize("chip", ["loihi1", "xylo"])
def test_the_fit_survives_a_chip_file_and_a_program(chip, tmp_path):
    given = [(run, 1.5 * run.cost.energy_j, 2 * run.cost.latency_s) for run in runs(chip)]
    (fitted := nc.fit_costs(given, chip)).save(path := tmp_path / "board.toml")
    assert nc.load_chip(path).model_dump() == fitted.model_dump() | {"name": "board"}
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2)
    graph.add_node("a", size=3)
    graph.add_edge("in", "a", weight=0.5)
    (program := nc.compile(graph, fitted, tolerance=None)).save(tmp_path / "p.ncp")
    costs = [
        own.run(np.ones((9, 2))).cost for own in (program, nc.Program.load(tmp_path / "p.ncp"))
    ]
    assert costs[0] == costs[1]
    assert costs[0].validated == ("energy_j", "latency_s")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda run: [], "no measurements"),
        (lambda run: [(run,)], "no measured figure"),
        (lambda run: [(run, 0.4)], "must be in joules"),
        (lambda run: [(run, None, 50)], "must be in seconds"),
        (lambda run: [(run, float("nan"))], "energy_j"),
        (lambda run: [(run, -1e-6)], "energy_j"),
        (lambda run: [(run.program, 1e-6)], "result of program.run"),
        (lambda run: [{"run": run, "joules": 1e-6}], "energy_j, latency_s"),
        (lambda run: [{"run": run, "energy_j": 2e-6, "system_j": 1e-6}], "of which it is a part"),
        (lambda run: [(runs("xylo")[0], 1e-6)], "computes otherwise"),
    ],
)
def test_bad_measurements_are_refused(given, message):
    with pytest.raises(nc.InputError, match=message):
        nc.fit_costs(given(runs()[0]), "loihi1")


def test_a_chip_file_that_changes_costs_is_no_longer_validated(tmp_path):
    (path := tmp_path / "own.toml").write_text('extends = "loihi1"\n[core]\ncompartments = 512')
    assert runs()[0].price(path).validated
    path.write_text(
        'extends = "loihi1"\n[energy.davies]\nidle_neuron_pj = 1e9\nactive_neuron_pj = 1e9'
    )
    cost = runs()[9].price(path)
    assert not cost.validated
    assert cost.energy_range_j[1] > 100 * cost.energy_j


def test_a_leaner_processor_leaves_the_cores_power_alone():
    board = scaled(nc.load_chip("loihi1"), {"processor.idle_mw": 0.3, "processor.busy_mw": 0.3})
    fitted = nc.fit_costs([on_board(run, board, ["system_j"]) for run in runs()], "loihi1")
    ours, true = runs()[0].price(fitted), runs()[0].price(board)
    assert (ours.system_j, ours.realtime_j) == pytest.approx(
        (true.system_j, true.realtime_j), rel=0.03
    )


@pytest.mark.parametrize("slip", [10, 0.1])
@pytest.mark.parametrize("slipped", [{0}, {4}, {9}, {2, 6}])
def test_a_slip_among_many_is_refused_and_named(slip, slipped):
    given = [
        (run, run.cost.energy_j * (slip if k in slipped else 1)) for k, run in enumerate(runs())
    ]
    with pytest.raises(
        nc.InputError, match=f"measurement ({'|'.join(map(str, slipped))}): energy_j"
    ):
        nc.fit_costs(given, "loihi1")
