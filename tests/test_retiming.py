"""Loops with same-step edges: their lags, and that a chip runs them as the graph does."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.ir.timing import TightLoopError, lags
from neurocomp.passes.relays import relay_fan_out


def by_relaxing(count, edges):
    late = [0] * count
    for _ in range(count + 1):
        before = list(late)
        for source, target, delay in edges:
            late[target] = max(late[target], late[source] + 1 - delay)
    return late if late == before else None


def test_lags_are_the_smallest_or_the_loop_is_tight():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(500):
        ring = [(at, (at + 1) % 7, int(rng.integers(4) * (at > 0))) for at in range(7)]
        edges = ring + rng.integers(0, (7, 7, 4), (4, 3)).tolist()
        outcomes.add((wanted := by_relaxing(7, edges)) is None)
        if wanted:
            assert lags(7, edges) == wanted
            continue
        with pytest.raises(TightLoopError) as raised:
            lags(7, edges)
        loop = raised.value.vertices
        steps = sum(
            min(d for *ends, d in edges if tuple(ends) == hop) for hop in pairwise(loop + loop[:1])
        )
        assert raised.value.steps == steps < len(loop)
    assert outcomes == {True, False}


def test_no_delay_is_shortened_where_no_loop_needs_it():
    assert lags(3, [(0, 1, 0), (1, 2, 5), (2, 2, 1)]) == [0, 1, 1]


def test_a_long_loop_in_the_worst_order():
    count = 50_000
    chain = [(at + 1, at, at % 2) for at in range(count - 1)]
    assert max(lags(count, [*chain, (0, count - 1, count)])) == count // 2
    with pytest.raises(TightLoopError):
        lags(count, [*chain, (0, count - 1, 1)])


def looped(seed, size, far):
    """A ring of integer neurons with same-step edges, whose slack lies in one edge."""
    rng, graph = np.random.default_rng(seed), nx.MultiDiGraph()
    graph.add_node("in", model="input", size=3)
    for at in range(4):
        bias = rng.integers(0, 1500, size)
        graph.add_node(at, model="loihi_lif", size=size, du=2000, dv=300, vth=90, bias_mant=bias)
    delays = rng.permutation([0, 0, rng.integers(2), far])
    edges = [("in", 0, 0), *((at, (at + 1) % 4, delays[at]) for at in range(4))]
    for source, target, delay in [*edges, (*rng.integers(4, size=2).tolist(), 4)]:
        shape = (size, graph.nodes[source]["size"])
        weight = 2 * rng.integers(-30, 40, shape) * (rng.random(shape) < 5 / shape[1])
        graph.add_edge(source, target, weight=weight, delay=delay)
    return graph, rng.random((2, far + 25, 3)) < 0.3


def require_equal(result, wanted):
    for at in range(4):
        assert wanted.spikes(at).any()
        for variable in ("spikes", "v"):
            np.testing.assert_array_equal(result.trace(at, variable), wanted.trace(at, variable))


@pytest.mark.parametrize(
    ("seed", "size", "far"), [*((s, 6, f) for s in range(4) for f in (4, 65, 130)), (0, 800, 4)]
)
def test_the_emulator_runs_a_retimed_loop(seed, size, far):
    graph, inputs = looped(seed, size, far)
    program, wanted = nc.compile(graph), nc.simulate(graph, inputs[0], record="all")
    result = program.run(inputs[0], record="all", threads=2)
    require_equal(result, wanted)
    assert all(1 <= program.circuit.chip_delay(p) <= 63 for p in program.circuit.synaptic)
    if len(program.circuit.populations) == len(graph):
        assert result.counts.spikes == wanted.counts.spikes
        assert result.counts.synaptic_ops == wanted.counts.synaptic_ops


@pytest.mark.lava
@pytest.mark.parametrize(("seed", "far"), [(0, 4), (1, 70)])
def test_lava_runs_a_retimed_loop(seed, far):
    graph, inputs = looped(seed, 6, far)
    program = nc.compile(graph)
    result, emulated = program.run(inputs, record="all", backend="lava"), program.run(inputs)
    require_equal(result, nc.simulate(graph, inputs, record="all"))
    assert (result.counts, result.cost) == (emulated.counts, emulated.cost)


def test_a_loop_with_more_lag_than_a_synapse_reaches():
    graph = nx.DiGraph()
    graph.add_nodes_from(range(70), model="loihi_lif", du=4095, dv=0, vth=50, bias_mant=100)
    nx.add_path(graph, range(70), weight=30, delay=0)
    graph.add_edge(69, 0, weight=40, delay=150)
    result, wanted = nc.compile(graph).run(steps=400), nc.simulate(graph, steps=400)
    np.testing.assert_array_equal(result.output, wanted.output)


def test_a_relay_takes_no_step_that_retiming_needs():
    graph = nx.DiGraph([("a", "b", {"delay": 0}), ("b", "a", {"delay": 2})])
    program = nc.compile(graph)
    assert relay_fan_out(program.circuit, program.chip, 1, 2) is None


def test_single_neurons_are_retimed_and_a_tight_loop_of_them_is_named():
    graph = nx.DiGraph()
    graph.add_nodes_from(range(40), model="loihi_lif", du=4095, dv=0, vth=50, bias_mant=400)
    graph.add_edges_from(
        (at, (at + 1) % 40, {"weight": 20, "delay": 2 * (at % 2)}) for at in range(40)
    )
    program = nc.compile(graph)
    assert (len(program.circuit.populations), program.circuit.lag) == (2, 1)
    np.testing.assert_array_equal(program.run(steps=40).output, nc.simulate(graph, steps=40).output)
    graph.add_edge(31, 30, delay=1)
    nc.simulate(graph, steps=2)
    with pytest.raises(nc.FitError, match=r"loop '3.' → '3.' → '3.' has 2 hops but 1 step"):
        nc.compile(graph)
