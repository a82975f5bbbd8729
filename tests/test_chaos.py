"""A loop excuses as much as the float network strays from itself, and the user hears of it."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.frontend.graph import mark_as_trained
from tests.test_fidelity import alone, layer

SPIKES = {"a": ["spikes"], "b": ["spikes"]}


def looped(seed):
    """A small network with strong loops, driven near its threshold, with inputs and a chip."""
    rng = np.random.default_rng(seed)
    size, width = int(rng.choice([1, 2, 3, 5, 12, 30, 80])), int(rng.choice([3, 10, 40]))
    steps, rate = rng.choice([100, 300, 1000]), rng.choice([0.02, 0.05, 0.2])
    tau, model = rng.choice([5, 10, 20, 60]), str(rng.choice(["lif", "lif", "alif"]))
    tau_syn, refractory, few = rng.choice([0, 2, 5]), rng.choice([0, 0, 2]), max(size // 3, 1)
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=width)
    graph.add_node("a", model=model, size=size, tau_mem=tau, tau_syn=tau_syn, refractory=refractory)
    graph.add_node("b", model="lif", size=few, tau_mem=10)
    drive = rng.uniform(0.6, 1.6) / (width * rate * tau)
    graph.add_edge("in", "a", weight=rng.uniform(0, 2 * drive, (size, width)))
    if rng.random() < 0.12:
        graph.edges["in", "a"]["learning"] = nc.STDP(*[0.03 * drive] * 2, 20, 20, 0, 2 * drive)
    spread = rng.choice([0.3, 1, 2, 3]) / np.sqrt(size)
    mean = rng.choice([-0.3, 0, 0.1]) * spread
    graph.add_edge("a", "a", weight=rng.normal(mean, spread, (size, size)))
    graph.add_edge("a", "b", weight=rng.normal(1.5 / size, 1 / np.sqrt(size), (few, size)))
    if rng.random() < 0.5:
        graph.add_edge("b", "a", weight=-rng.uniform(0, 1 / few, (size, few)))
    inputs = rng.random((steps, width)) < rate
    return graph, inputs, str(rng.choice(["loihi1", "loihi1", "loihi2"]))


def counts(result):
    return np.array([result.spikes(name).sum() for name in SPIKES])


def is_within_floats_range(found, graph, inputs):
    """That of 64 float runs with the weights changed by 0.1%, drawn apart from the checks' own."""
    rng, runs = np.random.default_rng(99), []
    for _ in range(64):
        nudged = graph.copy()
        for *_, edge in nudged.edges(data=True):
            edge["weight"] = edge["weight"] * rng.normal(1, 2**-10, edge["weight"].shape)
        runs.append(counts(nc.simulate(nudged, inputs, record=SPIKES)))
    return ((np.min(runs, axis=0) <= found) & (found <= np.max(runs, axis=0))).all()


def test_a_loop_that_changes_nothing_excuses_no_count():
    graph, inputs = layer(np.tile([1.0, -0.9985], (20, 1)), model="if"), np.ones((1500, 2))
    graph.add_weighted_edges_from([("ring", "ring", 0.5), ("ring", "out", 1.0)])
    with pytest.raises(nc.RangeError, match="fires 0 times on the chip for 40"):
        nc.compile(graph).run(inputs)


def test_chaos_is_not_taken_for_error():
    rng = np.random.default_rng(0)
    graph = alone(1.0, size=60, bias=1.3, tau_syn=3.0, v_init=rng.random(60))
    graph.add_node("sum", model="li", size=3, tau_mem=2.0)
    graph.add_edge("n", "n", weight=rng.normal(0, 1.5, (60, 60)))
    graph.add_edge("n", "sum", weight=rng.normal(0, 1, (3, 60)))
    real, program = nc.simulate(graph, steps=1000), nc.compile(graph)
    with pytest.warns(nc.NeurocompWarning, match="'sum'.*within chance"):
        fixed = program.run(steps=1000)
    assert np.linalg.norm(real.output - fixed.output) > 0.2 * np.linalg.norm(real.output)
    assert fixed.counts.spikes == pytest.approx(real.counts.spikes, rel=0.1)


@pytest.mark.parametrize("seed", [3523, 3547, 4463])
def test_a_count_that_float_never_comes_near_is_refused(seed):
    graph, inputs, chip = looped(seed)
    program = nc.compile(graph, chip)
    found = counts(program.run(inputs, record=SPIKES, overflow="count"))
    assert not is_within_floats_range(found, graph, inputs)
    with pytest.raises(nc.RangeError, match="times on the chip"):
        program.run(inputs)


@pytest.mark.parametrize("seed", [2261, 5720, 5897])
def test_a_count_that_float_reaches_too_passes_with_one_warning(seed):
    graph, inputs, chip = looped(seed)
    program, wanted = nc.compile(graph, chip), counts(nc.simulate(graph, inputs, record=SPIKES))
    with pytest.warns(nc.NeurocompWarning, match="within chance") as heard:
        found = counts(program.run(inputs, record=SPIKES))
    program.run(inputs)  # A second warning would be an error.
    assert np.abs(found / wanted - 1).max() > 0.3
    assert is_within_floats_range(found, graph, inputs)
    (warning,), worst = heard, np.abs(found / wanted - 1).argmax()
    assert f"fires {found[worst]} times on the chip for {wanted[worst]}" in str(warning.message)


def test_the_warning_comes_with_the_inputs_of_the_calibration_too():
    graph, inputs, chip = looped(11502)
    program = nc.compile(graph, chip, calibration=inputs)
    with pytest.warns(nc.NeurocompWarning, match="within chance"):
        program.run(inputs)


def test_the_totals_of_a_session_bring_the_warning():
    graph, inputs, chip = looped(5897)
    with pytest.warns(nc.NeurocompWarning, match="within chance"):
        nc.compile(graph, chip).start().run(inputs)


def test_the_compiler_looks_for_better_integers_until_float_strays_as_far():
    graph, inputs, chip = looped(7394)
    found = counts(nc.compile(graph, chip, calibration=inputs).run(inputs, record=SPIKES))
    assert found == pytest.approx(counts(nc.simulate(graph, inputs, record=SPIKES)), rel=0.1)


def test_what_was_trained_as_integers_gets_no_warning():
    graph, inputs, chip = looped(2261)
    mark_as_trained(graph, chip)
    found = counts(nc.compile(graph, chip).run(inputs, record=SPIKES))
    assert found != pytest.approx(counts(nc.simulate(graph, inputs, record=SPIKES)), rel=0.1)


def rivals(seed):
    """Two populations that are nearly alike, and inhibit each other."""
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    graph.add_node("in", model="input", size=20)
    graph.add_nodes_from("ab", model="lif", size=20, tau_mem=20, tau_syn=5, refractory=2)
    for own, other in ("ab", "ba"):
        for source, weight in (("in", 0.15), (own, 0.05), (other, -0.15)):
            graph.add_edge(source, own, weight=weight * rng.normal(1, 0.002, (20, 20)))
    return graph, rng.random((500, 20)) < 0.1


@pytest.mark.parametrize("seed", [31, 32, 64])
def test_a_winner_that_a_nudge_can_unseat_passes_and_both_rivals_are_named(seed):
    graph, inputs = rivals(seed)
    with pytest.warns(nc.NeurocompWarning, match="(?=.*node 'a')(?=.*node 'b').*within chance"):
        found = counts(nc.compile(graph, "loihi2").run(inputs, record=SPIKES))
    assert is_within_floats_range(found, graph, inputs)


def test_a_warning_that_is_made_an_error_is_raised_every_time():
    graph, inputs, chip = looped(2261)
    program = nc.compile(graph, chip)
    for _ in range(2):
        with pytest.raises(nc.NeurocompWarning, match="within chance"):
            program.run(inputs)
