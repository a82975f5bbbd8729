"""The cost model against a case worked by hand, and against SANA-FE."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.chips import builtin_chips
from tests.circuits import random_circuit, small_chip

ALWAYS = {"model": "loihi_lif", "du": 4095, "dv": 4095, "vth": 0, "bias_mant": 1}


def two_cores(chip=None):
    """Ten neurons that always fire, each reaching ten idle ones on the next tile."""
    graph = nx.DiGraph()
    graph.add_node("a", size=10, **ALWAYS)
    graph.add_node("b", size=10, **ALWAYS | {"bias_mant": 0, "vth": 100})
    graph.add_edge("a", "b", weight=1, connect="all", weight_exp=-8)
    return nc.compile(
        graph, chip or small_chip(compartments=10, mesh={"cores_per_tile": 1}), objective="in_order"
    ).run(steps=100)


def test_every_term_by_hand():
    cost = two_cores().cost
    step_ns = 100 * 3.8 + 10 * 16 + 1000
    assert cost.latency_s == pytest.approx(100 * step_ns * 1e-9)
    expected_pj = {
        "neurons": 10 * (72.8 + 69.3) + 10 * 51.2,
        "synapses": 100 * 35.5,
        "routing": 10 * (111 + 3),
        "static": 2 * 0.8 * step_ns,
    }
    assert cost.breakdown_j == pytest.approx(
        {term: 100 * pj * 1e-12 for term, pj in expected_pj.items()}, rel=1e-9, abs=0
    )
    assert cost.energy_j == pytest.approx(cost.dynamic_j + cost.static_j, rel=1e-9, abs=0)
    assert cost.per_spike_model_j == pytest.approx(100 * 100 * 23.6e-12, rel=1e-9, abs=0)
    assert cost.energy_range_j[0] < cost.energy_j <= cost.energy_range_j[1]
    assert cost.bottleneck == "barrier"
    assert "1 sample × 100 steps" in str(cost)


def test_a_slow_link_becomes_the_bottleneck():
    chip = small_chip(compartments=10, mesh={"cores_per_tile": 1})
    cost = two_cores(
        chip.model_copy(
            update={"timing": chip.timing.model_copy(update={"east_west_hop_ns": 500.0})}
        )
    ).cost
    assert cost.bottleneck == "links"
    assert cost.latency_s == pytest.approx(100 * (10 * 500 + 1000) * 1e-9)


def test_pricing_again():
    result = two_cores()
    assert result.price(realtime=True).latency_s == pytest.approx(0.1)
    assert result.price(realtime=True).dynamic_j == pytest.approx(
        result.cost.dynamic_j, rel=1e-9, abs=0
    )
    assert result.price(static="chips").static_j / result.cost.static_j == pytest.approx(32 / 2)
    assert result.price("loihi2").latency_s < result.cost.latency_s


@pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
def test_the_splits_sum_to_the_whole():
    graph, inputs = random_circuit(5)
    cost = nc.compile(graph, small_chip(compartments=4)).run(inputs).cost
    for term, joules in cost.breakdown_j.items():
        assert cost.per_core_j[term].sum() == pytest.approx(joules, rel=1e-9, abs=0)
        assert sum(terms[term] for terms in cost.per_population_j.values()) == pytest.approx(
            joules, rel=1e-9, abs=0
        )


def test_what_is_not_public_is_unknown():
    graph = nx.DiGraph()
    graph.add_node("n", size=300, bias=2.0)
    graph.add_edge("n", "n", weight=0.1, connect="one_to_one")
    truenorth, lava = (nc.compile(graph, chip).run(steps=50) for chip in ("truenorth", "lava"))
    assert truenorth.cost.energy_j is lava.cost.energy_j is lava.cost.latency_s is None
    assert truenorth.cost.latency_s == pytest.approx(0.05)
    assert "65 mW: 3.25 mJ" in truenorth.cost.caveats[-1]
    assert "unknown" in str(truenorth.cost)
    with pytest.raises(nc.InputError, match="compile for it"):
        truenorth.price("loihi1")


def test_every_built_in_number_has_a_source():
    for chip in builtin_chips():
        for table in ("core", "mesh", "timing"):
            stated = getattr(chip, table).model_fields_set if getattr(chip, table) else ()
            assert all(chip.provenance[f"{table}.{key}"].source in chip.sources for key in stated)
        assert all(
            f"energy.{name}.{key}" in chip.provenance
            for name, own in chip.energy.items()
            for key, _ in own
        )


def test_at_the_break_even_rate_the_energies_are_equal():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=1500)
    graph.add_node("out", model="li", size=60)
    graph.add_edge("in", "out", weight=0.01)
    program = nc.compile(graph)
    ann = program.run(np.arange(1500)[None] < 150).cost.ann
    assert ann.macs == 90_000
    at_that_rate = program.run(np.arange(1500)[None] < round(1500 * ann.break_even_rate_float)).cost
    assert at_that_rate.energy_j == pytest.approx(ann.float_j, rel=0.02, abs=0)


def listening(chip="loihi1", dt=1.0):
    """Two samples of 50 steps, each with 150 input spikes, into ten neurons that stay at rest."""
    graph = nx.DiGraph(dt=dt)
    graph.add_node("in", model="input", size=3)
    graph.add_node("idle", size=10, **ALWAYS | {"bias_mant": 0, "vth": 100})
    graph.add_edge("in", "idle", weight=1, weight_exp=-8, delay=dt)
    return nc.compile(graph, chip).run(np.ones((2, 50, 3)))


def test_the_three_figures_by_hand():
    cost = (result := listening()).cost
    feeding = 150 * 3563e-9 + 10 * 241e-9
    seconds = cost.latency_s + feeding
    assert cost.system_latency_s == pytest.approx(seconds)
    assert cost.system_j == pytest.approx(
        cost.dynamic_j + (0.8e-3 + 18.13e-3) * seconds + 6e-3 * feeding, rel=1e-9, abs=0
    )
    assert cost.realtime_j == pytest.approx(cost.dynamic_j + 0.8e-3 * 0.05, rel=1e-9, abs=0)
    assert cost.realtime_power_w == pytest.approx(cost.realtime_j / 0.05)
    assert cost.largest_terms == {"cores": "synapses", "system": "processor", "real time": "static"}
    assert (cost.busiest_core, cost.on_busiest_core) == (0, {"idle": 10})
    live = result.price(realtime=True)
    assert live.energy_j == pytest.approx(cost.realtime_j, rel=1e-9, abs=0) == live.realtime_j
    assert live.system_j / 0.05 == pytest.approx(cost.realtime_system_power_w)
    assert live.latency_range_s == pytest.approx((0.05, 0.05))


def test_the_input_can_keep_a_chip_from_real_time():
    """The cores need under 1 µs a step, and the three spikes 11 more."""
    assert listening(dt=0.02).cost.keeps_up
    assert not listening(dt=0.01).cost.keeps_up
    assert "does not keep up" in str(listening(dt=0.01).cost)


def test_currents_are_injected_when_they_change():
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=2, kind="current")
    graph.add_node("out", model="li", size=7, reset_interval=10)
    graph.add_edge("in", "out", weight=0.1)
    inputs = np.repeat([[0.5, 1], [1, 0.5], [1, 1]], 10, axis=0)
    times = nc.compile(graph).run(inputs).cost.system_latency_breakdown_s
    assert (times["input"], times["clearing"]) == pytest.approx((3 * 7 * 3563e-9, 0))


def test_loihi_2_is_unvalidated_and_its_system_is_the_whole_chip():
    cost = listening("loihi2").cost
    assert cost.energy_range_j[1] / cost.energy_range_j[0] >= 25
    assert "unvalidated" in str(cost)
    assert cost.realtime_system_power_w == pytest.approx(0.232, rel=0.01)
