"""Poisson trains against the binomial distribution, and from one backend to another."""

import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from llvmlite import binding
from scipy import stats

import neurocomp as nc
from neurocomp.frontend.graph import to_network
from neurocomp.runtime.host import Sources

SIZE, STEPS = 5000, 200
HALVES = np.arange(SIZE) % 2
# One rate or several; spikes that are rare, common or certain; and counts too large for one draw.
CASES = [
    (rate * scale, sources)
    for rate, sources in [
        (2, 1),
        (0.001, 3000),
        (30, 1),
        (0.8, 200),
        (700, 9),
        (1000, 4),
        (90, 8000),
    ]
    for scale in (1, 1 - 0.6 * HALVES)
] + [(1.0, 5 * HALVES), (50.0, 1 + 20 * HALVES)]


def trains(size=SIZE, **parameters):
    graph = nx.DiGraph()
    graph.add_node("trains", model="poisson", size=size, **parameters)
    return graph


@pytest.mark.parametrize(("rate", "sources"), CASES)
def test_counts_are_binomial_and_independent(rate, sources):
    steps = STEPS // (10 if np.max(rate * sources) > 1e5 else 1)
    counts = nc.simulate(trains(rate_hz=rate, sources=sources), steps=steps).output
    for half in (0, 1):
        n, chance = (np.broadcast_to(x, SIZE)[half] for x in (sources, np.divide(rate, 1000)))
        own, wanted = counts[:, half::2], stats.binom(n, chance)
        levels = np.arange(own.max() + 1)
        below = np.bincount(own.ravel()).cumsum() / own.size
        error = np.sqrt(wanted.cdf(levels) * wanted.sf(levels) / own.size)
        assert (np.abs(below - wanted.cdf(levels)) <= 4.5 * error + 3 / own.size).all()
        if wanted.var():
            centred = (own - wanted.mean()) / wanted.std()
            for a, b in ((centred[1:], centred[:-1]), (centred[:, 1:], centred[:, :-1])):
                assert abs(np.mean(a * b)) < 5 / np.sqrt(a.size)
            for axis in (0, 1):  # Neither steps nor elements have rates of their own.
                sums = centred.sum(axis=axis) / np.sqrt(own.shape[axis])
                assert abs(sums.var() - 1) < 7 / np.sqrt(len(sums)) + 0.1


@pytest.mark.parametrize(("rate", "sources"), CASES[:8])
@pytest.mark.parametrize("threads", [1, 3])
def test_all_backends_draw_the_same(rate, sources, threads):
    graph = trains(
        rate_hz=np.outer([1, 0, 0.1], np.resize(rate, np.size(rate))),
        rate_times=[0, 9, 14],
        sources=sources,
    )
    graph.add_node("cells", model="loihi_lif", size=SIZE, du=100, dv=100, vth=20)
    graph.add_edge("trains", "cells", weight=8, connect="one_to_one", delay=70)  # By a relay.
    program, options = nc.compile(graph, "lava"), {"steps": 90, "record": "all", "seed": 3}
    ours, real = program.run(threads=threads, **options), nc.simulate(graph, **options)
    exported = Sources(program.circuit, range(1), 3).window({}, 90)[0][0]
    assert ours.spikes("trains")[14:].any()
    assert not ours.spikes("trains")[9:14].any()
    np.testing.assert_array_equal(ours.spikes("trains"), exported)
    for name, variable in (("trains", "spikes"), ("cells", "u")):
        np.testing.assert_array_equal(ours.trace(name, variable), real.trace(name, variable))


def test_samples_seeds_and_nodes_have_trains_of_their_own():
    graph = trains(size=300, rate_hz=500)
    graph.add_node("twin", **graph.nodes["trains"])
    runs = [nc.simulate(graph, lengths=[50, 50], seed=seed).output for seed in (0, 1)]
    rasters = np.array(runs).reshape(4, 50, 2, 300).swapaxes(1, 2).reshape(8, -1)
    assert np.abs(np.corrcoef(rasters) - np.eye(8)).max() < 0.04


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_a_processor_without_wide_vectors_draws_the_same(features, tmp_path):
    if features and not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    code = (
        "import sys; from tests.test_trains import drawn_by_the_host as drawn; "
        "sys.stdout.buffer.write(drawn().tobytes())"
    )
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NEUROCOMP_CACHE": str(tmp_path),
    }
    found = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | plain, cwd=Path(__file__).parents[1]
    )
    assert found == drawn_by_the_host().tobytes()


def drawn_by_the_host():
    network = to_network(trains(size=300, rate_hz=8, sources=90))
    return Sources(network, range(2), 0).window({}, 20)[0]
