"""The mapper under every limit, judged by the independent checker and by hand-worked cases."""

from dataclasses import replace
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import neurocomp as nc
from neurocomp.base.errors import VerificationError
from neurocomp.frontend.graph import to_network
from neurocomp.mapping import placement
from neurocomp.mapping.borders import lists_of
from neurocomp.mapping.candidates import Candidate, Prices, winner
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.clusters import Level, coarsened
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.mapper import _smallest, map_circuit
from neurocomp.mapping.mesh import Routes
from neurocomp.mapping.neighbours import by_shared_sources
from neurocomp.mapping.packing import Packer, Proposal
from neurocomp.mapping.partition import Partitioner
from neurocomp.mapping.proposals import Structure
from neurocomp.mapping.search import Search
from neurocomp.mapping.traffic import VisitLister
from tests.circuits import random_circuit, small_chip

pytestmark = pytest.mark.filterwarnings("ignore::neurocomp.NeurocompWarning")
NEURON = {"model": "loihi_lif", "du": 2000, "dv": 300, "vth": 50}


def with_convolutions(graph, rng):
    channels, side = int(rng.choice([2, 4])), int(rng.integers(4, 9))
    graph.add_node(
        "image", size=(2, side, side), bias_mant=rng.integers(0, 2000, (2, side, side)), **NEURON
    )
    graph.add_node("maps", size=(channels, side, side), **NEURON)
    kernel = 2 * rng.integers(-20, 30, (channels, int(rng.integers(1, 3)), 3, 3))
    graph.add_edge(
        "image",
        "maps",
        weight=nc.Conv2d(kernel, padding=1, groups=2 // kernel.shape[1]),
        delay=int(rng.choice([1, 9])),
    )
    for source, target in (("a", "maps"), ("maps", "a")):
        shape = [np.prod(graph.nodes[name]["size"]) for name in (target, source)]
        graph.add_edge(
            source, target, weight=sparse.csr_array(20 * (rng.random(shape) < 0.02)), delay=5
        )
    return graph


@given(st.integers(0, 2**32), st.sampled_from(["energy", "latency", "cores", "in_order"]))
def test_any_network_on_any_small_chip_is_legal_and_fires_the_same(seed, objective):
    rng = np.random.default_rng(seed)
    graph, inputs = random_circuit(seed, largest=40, samples=1)
    graph = with_convolutions(graph, rng) if seed % 2 else graph
    chip = small_chip(
        mesh={"width_tiles": 3, "height_tiles": 2, "cores_per_tile": int(rng.integers(1, 4))},
        compartments=int(rng.integers(3, 70)),
        input_axons=int(rng.integers(130, 200)),
        output_axons=int(rng.integers(130, 400)),
        synapse_memory_bits=int(rng.integers(16_000, 30_000)),
        delay_accumulators=int(rng.integers(64, 600)),
        longest_delay_steps=int(rng.choice([7, 63])),
        neuron_profiles=int(rng.integers(2, 12)),
        thresholds=int(rng.integers(1, 5)),
        kernel_sharing=str(rng.choice(["rows", "whole", "none"])),
    )
    program = nc.compile(graph, chip, objective=objective)
    check_mapping(program.mapping)
    ours, expected = program.run(inputs, record="all"), nc.compile(graph).run(inputs, record="all")
    for name in list(graph)[1:]:
        np.testing.assert_array_equal(ours.trace(name, "v"), expected.trace(name, "v"))


def fed(size, weight, delay=1, **neuron):
    graph = nx.DiGraph()
    graph.add_node("in", model="input", size=weight.shape[1])
    graph.add_node("out", size=size, **NEURON | neuron)
    graph.add_edge("in", "out", weight=weight, delay=delay)
    return graph


@pytest.mark.parametrize(
    ("graph", "cores"),
    [
        (fed(2049, np.ones((2049, 1))), 3),
        (fed(1024, np.ones((1024, 1)), delay=7), 1),
        (fed(1024, np.ones((1024, 1)), delay=8), 2),
        (fed(1024, np.ones((1024, 1)), delay=63), 8),
        (fed(64, np.ones((64, 1820))), 1),  # 1,820 blocks of 576 bits are the most that fit.
        (fed(64, np.ones((64, 1821))), 2),
        (fed(20, sparse.kron(sparse.identity(20), np.ones((1, 2048)))), 10),
        (fed(90, np.ones((90, 1)), vth=np.arange(90) % 9), 2),
        (fed(66, np.ones((66, 1)), dv=np.arange(66)), 3),
    ],
)
def test_each_limit_of_loihi1_binds_where_it_should(graph, cores):
    assert nc.compile(graph, objective="cores").mapping.n_cores == cores


def test_the_checker_notices_an_overfull_core_and_a_shared_site():
    mapping = nc.compile(fed(1100, np.ones((1100, 1)))).mapping
    with pytest.raises(VerificationError, match="1,100 compartments"):
        check_mapping(replace(mapping, core=np.minimum(mapping.core, 0), sites=mapping.sites[:1]))
    with pytest.raises(VerificationError, match="site of its own"):
        check_mapping(replace(mapping, sites=mapping.sites * 0))


def test_small_populations_share_a_core():
    graph = nx.DiGraph()
    graph.add_nodes_from(range(6), size=20)
    graph.add_edges_from(
        ((k, k + 1) for k in range(5)), weight=np.random.default_rng(0).normal(size=(20, 20))
    )
    assert nc.compile(graph).mapping.n_cores == 1


def test_it_takes_as_many_chips_as_it_needs_unless_capped():
    graph = nx.DiGraph()
    graph.add_node("many", size=140_000)
    assert nc.compile(graph).mapping.n_chips == 2
    with pytest.raises(nc.FitError, match=r"137 cores.*only 128.*compartments"):
        nc.compile(graph, max_chips=1)


def test_fan_in_beyond_the_axons_shares_them():
    weight = np.random.default_rng(0).integers(1, 4, (2, 10_000))
    program, inputs = nc.compile(fed(2, weight, du=4095)), np.ones((2, 10_000))
    assert program.usage["input_axons"].tolist() == [3, 3]
    np.testing.assert_array_equal(
        program.run(inputs, record="all").trace("out", "u")[1], 64 * weight.sum(axis=1)
    )
    with pytest.raises(nc.FitError, match=r"'out': one neuron alone needs 3 input axons"):
        nc.compile(fed(2, weight), small_chip(input_axons=2))


@pytest.mark.parametrize("at_once", [1000, 2**16])
@pytest.mark.parametrize("edges", [1, 2, 3, 5])
def test_sources_share_an_axon_only_if_all_their_synapses_are_equal(edges, at_once, monkeypatch):
    monkeypatch.setattr("neurocomp.mapping.census._SYNAPSES_AT_ONCE", at_once)
    weights = np.random.default_rng(0).integers(0, 3, (edges, 5, 7000))
    graph = nx.MultiDiGraph(fed(5, weights[0]))
    for delay, weight in enumerate(weights[1:], 2):
        graph.add_edge("in", "out", weight=weight, delay=delay)
    graph.add_node("more", model="input", size=10)
    graph.add_edge("more", "out", weight=np.ones((5, 10)))
    kinds = [{*map(tuple, weights[:, neuron].T)} - {(0,) * edges} for neuron in range(5)]
    program = nc.compile(graph)
    assert [*map(len, kinds)] == [3**edges - 1] * 5
    assert program.usage["input_axons"].tolist() == [3**edges] * 5
    synapses = np.count_nonzero([*kinds[0]]) + 1
    bits = program.mapping.target.layout.lone_synapse_bits
    assert program.usage["synapse_memory_bits"].tolist() == [bits * synapses] * 5


def test_fan_out_beyond_the_axons_is_relayed_where_there_is_time():
    graph = nx.DiGraph()
    graph.add_node("hub", bias=3.0)
    graph.add_node("crowd", size=60)
    graph.add_edge("hub", "crowd", delay=2)
    chip = small_chip(compartments=2, output_axons=8)
    np.testing.assert_array_equal(
        nc.compile(graph, chip).run(steps=30).output, nc.simulate(graph, steps=30).output
    )
    graph.edges["hub", "crowd"]["delay"] = 1
    with pytest.raises(nc.FitError, match=r"'hub'.*8 output axons"):
        nc.compile(graph, chip)


def hub_and_crowd(size, **edge):
    graph = nx.DiGraph()
    graph.add_node("hub", bias=3.0)
    graph.add_node("crowd", size=size, bias=1.2)
    graph.add_edge("hub", "crowd", weight=np.full((size, 1), 0.5), **edge)
    return graph


@pytest.mark.parametrize(("size", "late", "delay"), [(30, False, 2), (16, True, 3), (60, False, 3)])
def test_the_delay_that_a_refused_fan_out_advises_is_enough(size, late, delay):
    graph = hub_and_crowd(size, delay=delay - 1)
    if late:
        graph.add_node("first", bias=3.0)
        graph.add_edge("first", "hub", weight=0.5, delay=0)
        graph.add_edge("hub", "first", weight=0.5, delay=4)
    chip = small_chip(compartments=2, output_axons=5)
    with pytest.raises(nc.FitError, match=f"^node 'hub'.* at least {delay} steps on hub → crowd "):
        nc.compile(graph, chip)
    graph.edges["hub", "crowd"]["delay"] = delay
    np.testing.assert_array_equal(
        nc.compile(graph, chip).run(steps=30).output, nc.simulate(graph, steps=30).output
    )


def test_an_edge_with_fewer_targets_than_relays_keeps_its_synapses_delays():
    graph = hub_and_crowd(60, delay=2)
    graph.add_node("pair", size=2)
    graph.add_edge("hub", "pair", weight=1.5, delay=np.array([[2], [4]]))
    ours = nc.compile(graph, small_chip(compartments=2, output_axons=8)).run(steps=30, record="all")
    real = nc.simulate(graph, steps=30, record="all").spikes("pair")
    assert real.any()
    np.testing.assert_array_equal(ours.spikes("pair"), real)


def test_any_number_of_hubs_is_relayed():
    graph = nx.union_all([hub_and_crowd(30, delay=2)] * 20, [f"{at} " for at in range(20)])
    program = nc.compile(graph, small_chip(compartments=2, output_axons=8))
    ours, real = program.run(steps=30, record="all"), nc.simulate(graph, steps=30, record="all")
    for name in graph:
        np.testing.assert_array_equal(ours.spikes(name), real.spikes(name))


def test_a_refusal_names_the_hub_behind_relays_for_both_delay_and_fan_out():
    graph = hub_and_crowd(64, delay=5)
    graph.add_node("far", size=64)
    graph.add_edge("hub", "far", weight=0.5, delay=127)
    with pytest.raises(nc.FitError, match=r"^node 'hub'.* 128 steps on hub → far "):
        nc.compile(graph, small_chip(compartments=4, output_axons=8))


@pytest.mark.parametrize("delay", [3, 100, 200])
def test_a_refused_kernel_names_its_source_and_no_relay(delay):
    graph = nx.DiGraph()
    graph.add_node("image", size=(1, 6, 6), **NEURON)
    graph.add_node("edges", size=(4, 6, 6), **NEURON)
    kernel = nc.Conv2d(np.full((4, 1, 3, 3), 2), padding=1)
    graph.add_edge("image", "edges", weight=kernel, delay=delay)
    with pytest.raises(nc.FitError, match=r"^node 'image'.* 18 output axons"):
        nc.compile(graph, small_chip(compartments=4, output_axons=8))


def test_a_fan_out_that_learns_is_not_told_to_wait():
    graph = hub_and_crowd(30, delay=5, learning=nc.STDP(0.004, 0.005, 20, 20, 0, 1))
    with pytest.raises(nc.FitError, match="hub → crowd learns and cannot be relayed"):
        nc.compile(graph, small_chip(compartments=2, output_axons=5))


@pytest.mark.parametrize("objective", ["energy", "latency", "cores"])
def test_an_order_that_fails_late_leaves_the_others_their_chance(objective):
    """In index order, a hub reaches too many cores only once those are split for their axons."""
    graph, hub_of = nx.DiGraph(), np.random.default_rng(0).permutation(1200) % 30
    for name, size in (("hubs", 30), ("crowd", 1200)):
        graph.add_node(name, size=size, **NEURON)
    graph.add_edge("hubs", "crowd", weight=2 * pattern(np.arange(1200), hub_of, (1200, 30)))
    graph.add_edge("crowd", "crowd", weight=2 * sparse.identity(1200))
    chip = small_chip(compartments=100, output_axons=20)
    with pytest.raises(nc.FitError, match="output axons"):
        nc.compile(graph, chip, objective="in_order")
    assert nc.compile(graph, chip, objective=objective).usage["output_axons"].max() <= 20


@pytest.mark.parametrize("objective", ["energy", "latency", "cores"])
@pytest.mark.parametrize("delay", [1, 2])
def test_a_fan_out_that_another_order_gathers_needs_no_relays(objective, delay):
    """In index order, each hub reaches all 20 cores. Its own targets would fill one."""
    graph, hub_of = nx.DiGraph(), np.arange(1000) % 20
    for name, size in (("hubs", 20), ("crowd", 1000)):
        graph.add_node(name, size=size, **NEURON)
    weight = 2 * pattern(np.arange(1000), hub_of, (1000, 20))
    graph.add_edge("hubs", "crowd", weight=weight, delay=delay)
    program = nc.compile(graph, small_chip(compartments=50, output_axons=8), objective=objective)
    assert program.usage["compartments"].sum() == 1020


def test_a_long_delay_from_the_host_is_exact():
    graph = fed(2, np.full((2, 1), 200), delay=np.array([[3], [200]]), du=4095)
    assert np.argwhere(nc.compile(graph).run([[1]], steps=300).output).tolist() == [
        [3, 0],
        [200, 1],
    ]


def shuffled_sheet(side):
    order = np.random.default_rng(0).permutation(side * side)
    graph = nx.DiGraph()
    graph.add_node("sheet", size=side * side, bias_mant=3000, **NEURON)
    graph.add_edge(
        "sheet",
        "sheet",
        weight=nc.connect.neighbourhood((side, side), 2.9, 2, periodic=True)[order][:, order],
    )
    return graph


def test_partitioning_finds_hidden_geometry_and_repeats_for_a_seed():
    graph = shuffled_sheet(128)
    program = nc.compile(graph, seed=4)
    counts = program.run(steps=10, record={}).counts
    assert program.mapping.n_cores <= 18
    assert counts.messages / counts.spikes <= 1.40
    np.testing.assert_array_equal(nc.compile(graph, seed=4).mapping.core, program.mapping.core)


def pattern(axons, neurons, shape):
    return sparse.csr_array((np.ones(len(axons), bool), (axons, neurons)), shape)


def partition(pins, rates, sizes, blocks, largest, seed):
    return Partitioner(pins, rates, sizes, blocks, seed).cut(sizes, blocks, largest)


@pytest.mark.parametrize("seed", range(3))
def test_a_partition_finds_planted_groups(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(3000).reshape(12, -1)
    axons = np.repeat(np.arange(2400), 8)
    pins = pattern(axons, groups[axons % 12, rng.integers(0, 250, len(axons))], (2400, 3000))
    block = partition(pins, np.ones(2400), np.ones(3000), 12, 255, seed)
    assert np.bincount(block).max() <= 255
    assert np.mean([np.bincount(block[group]).max() for group in groups]) > 0.98 * 250


def test_a_partition_keeps_together_the_targets_of_axons_that_fire():
    grid = np.arange(400).reshape(20, 20)
    pins = pattern(np.repeat(np.arange(40), 20), np.append(grid, grid.T), (40, 400))
    for busy, lines in ((np.arange(40) < 20, grid), (np.arange(40) >= 20, grid.T)):
        block = partition(pins, 0.01 + busy, np.ones(400), 4, 104, 0)
        assert not np.ptp(block[lines], axis=1).any()


@given(st.integers(0, 2**30))
def test_a_partition_of_anything_stays_within_its_limit(seed):
    rng = np.random.default_rng(seed)
    neurons, axons, count = rng.integers(60, 400), rng.integers(1, 200), rng.choice([1, 30, 2000])
    ends = ((rng.random(count) ** 3 * end).astype(int) for end in (axons, neurons))
    sizes, blocks = rng.choice([1.0, 2.0], neurons), int(rng.integers(2, 7))
    largest = sizes.sum() / blocks + 3
    pins = pattern(*ends, (axons, neurons))
    block = partition(pins, rng.uniform(0.01, 1, axons), sizes, blocks, largest, seed)
    assert block.max() < blocks
    assert np.bincount(block, sizes).max() <= largest


@pytest.mark.parametrize("shape", ["few have inputs", "leaves of one hub"])
def test_clusters_keep_merging_where_neurons_have_no_partner_with_room(shape):
    neurons, axons = np.arange(1, 4000), np.arange(3999)
    if shape == "few have inputs":
        pins = pattern(axons[:500] // 5, neurons[:500], (4000, 4000))
    else:
        pins = pattern(np.tile(axons, 2), np.append(neurons, 0 * neurons), (4000, 4000))
    finest = Level.of_neurons(pins.tocsc(), np.ones(4000), np.ones(4000), 0)
    sizes = coarsened(finest, 50)[-1][1].sizes
    assert len(sizes) <= 75
    assert (sizes.sum(), sizes.max() <= 2 * 4000 / 50) == (4000, True)


@given(st.integers(0, 2**30))
def test_merged_links_are_the_sums_of_those_between_clusters(seed):
    rng = np.random.default_rng(seed)
    fine = rng.integers(1, 9, (30, 30)) * (rng.random((30, 30)) < rng.random())
    cluster = np.unique(rng.integers(0, 8, 30), return_inverse=True)[1].astype(np.int32)
    links, places = sparse.csr_array(fine.astype(np.float32)), rng.random((30, 4), np.float32)
    coarse = Level(*lists_of(links), links.data, np.ones(30), places).merged(cluster)
    member = np.eye(cluster.max() + 1)[cluster]
    wanted = member.T @ fine @ member
    np.fill_diagonal(wanted, 0)
    found = sparse.csr_array((coarse.weights, coarse.partners, coarse.starts), wanted.shape)
    np.testing.assert_array_equal(found.toarray(), wanted)
    np.testing.assert_allclose(coarse.places, (member / member.sum(axis=0)).T @ places, 1e-5)


def test_clusters_gather_the_hidden_neighbours_on_a_ring():
    rng, size, reach = np.random.default_rng(0), 6000, 300
    targets = np.repeat(np.arange(size), 30)
    sources = (targets + rng.normal(0, reach, len(targets)).astype(int)) % size
    hidden = rng.permutation(size)
    pins, ones = pattern(hidden[sources], hidden[targets], (size, size)).tocsc(), np.ones(size)
    cluster = hidden
    for merging, _ in coarsened(Level.of_neurons(pins, ones, ones, 0), 100):
        cluster = merging[cluster]
    turns = np.exp(2j * np.pi * np.arange(size) / size)
    middles = np.bincount(cluster, turns.real) + 1j * np.bincount(cluster, turns.imag)
    astray = np.angle(turns / middles[cluster]) * size / (2 * np.pi)
    assert astray.std() < reach / 2  # Two targets of one axon lie 1.4 times the reach apart.


@pytest.mark.parametrize("enough_flows", [placement._ENOUGH_FLOWS, 300])
def test_placement_beats_chance_on_the_same_sites(enough_flows, monkeypatch):
    monkeypatch.setattr(placement, "_ENOUGH_FLOWS", enough_flows)
    mapping = nc.compile(shuffled_sheet(40), small_chip(compartments=30), objective="cores").mapping
    traffic, rng = mapping.traffic, np.random.default_rng(0)
    flows = traffic.carried(np.ones(len(mapping.core)))[1]
    chance = np.mean(
        [
            flows @ Routes(rng.permutation(mapping.sites), traffic.source, traffic.target).hops
            for _ in range(20)
        ]
    )
    assert flows @ mapping.routes.hops < 0.5 * chance


def test_routes_go_along_x_first():
    routes = Routes(np.array([[0, 0, 0], [2, 1, 0]]), np.array([0, 1]), np.array([1, 0]))
    east, west, north, south = range(4)
    walked = [
        [(link // 4 % 3, link // 12, link % 4) for link in routes.links[[row]].indices]
        for row in (0, 1)
    ]
    assert sorted(walked[0]) == [(0, 0, east), (1, 0, east), (2, 0, north)]
    assert sorted(walked[1]) == [(0, 1, south), (1, 1, west), (2, 1, west)]


@given(st.integers(0, 2**32))
def test_the_loads_of_links_are_those_of_walking_every_route(seed):
    rng = np.random.default_rng(seed)
    sites = rng.integers(0, rng.integers(1, 7, 3), (12, 3))
    routes = Routes(sites, rng.integers(-1, 12, 40), rng.integers(0, 12, 40))
    carried = rng.integers(0, 100, 40)
    np.testing.assert_array_equal(routes.loads(carried), carried @ routes.links)


def test_neurons_that_share_sources_gather_on_fewer_cores(monkeypatch):
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=8000)
    graph.add_node("cells", size=2000, **NEURON)
    graph.add_edge("in", "cells", weight=2 * sparse.csr_array(rng.random((2000, 8000)) < 0.05))
    gathered = nc.compile(graph, "loihi1", objective="cores").mapping.n_cores
    monkeypatch.setattr("neurocomp.mapping.search.by_shared_sources", lambda *_: None)
    assert gathered < nc.compile(graph, "loihi1", objective="cores").mapping.n_cores


def test_each_core_takes_the_waiting_neuron_with_the_fewest_new_sources():
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    graph.add_node("in", model="input", size=300)
    graph.add_node("cells", size=600, **NEURON)
    reads = rng.random((600, 300)) < rng.uniform(0, 0.05, (600, 1))
    graph.add_edge("in", "cells", weight=2 * sparse.csr_array(reads))
    program = nc.compile(graph, small_chip(input_axons=60), objective="in_order")
    demand = Demand(program.circuit, program.chip, np.ones(900))
    found = by_shared_sources(demand, [*Packer(demand).rounds(Proposal.of(demand.loose))][-1])

    order, held = list(range(600)), np.zeros(300, bool)
    for placed in range(600):
        waiting = reads[order[placed : placed + 256]]
        full = (waiting | held).sum(axis=1).min() > 60
        held &= not full
        share = (waiting & ~held).sum(axis=1) / waiting.sum(axis=1).clip(1)
        best = placed + np.where((waiting | held).sum(axis=1) <= 60, share, np.inf).argmin()
        order[placed], order[best] = order[best], order[placed]
        held |= reads[order[placed]]
        assert (found.order[placed], found.breaks[placed]) == (demand.loose[order[placed]], full)


@given(st.integers(0, 2**32))
def test_a_kernels_fan_out_onto_some_targets_is_that_of_its_matrix(seed):
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    stride, padding, dilation, groups = rng.integers([1, 0, 1, 1], 3).tolist()
    values = 2 * rng.integers(-1, 2, (4, 2 // groups, 2, 3))
    units = torch.eye(2 * 6 * 7).reshape(-1, 2, 6, 7)
    maps = torch.conv2d(
        units, torch.tensor(values).float(), None, stride, padding, dilation, groups
    )
    graph.add_node("image", size=(2, 6, 7), **NEURON)
    graph.add_node("maps", size=tuple(maps.shape[1:]), **NEURON)
    graph.add_edge("image", "maps", weight=nc.Conv2d(values, stride, padding, dilation, groups))
    kernel = to_network(graph).projections[0].weights
    targets = np.flatnonzero(rng.random(kernel.shape[0]) < 0.3)
    wanted = np.count_nonzero(maps.flatten(1).numpy()[:, targets], axis=1)
    sources, counts = kernel.fan_out_onto(targets)
    np.testing.assert_array_equal(sources, np.flatnonzero(wanted))
    np.testing.assert_array_equal(counts, wanted[sources])


def ring(size, fan_out, shuffled=True):
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    sources = np.repeat(np.arange(size), fan_out)
    hidden = rng.permutation(size) if shuffled else np.arange(size)
    targets = (sources + rng.integers(-40, 41, len(sources))) % size
    graph.add_node("cells", size=size, **NEURON)
    graph.add_edge(
        "cells", "cells", weight=2 * pattern(hidden[targets], hidden[sources], (size, size))
    )
    return graph


@pytest.mark.parametrize("seed", range(3))
def test_an_order_is_tried_where_a_partitions_blocks_had_to_be_split(seed):
    """The neurons alone fill 40 cores, and all but the spikes at a border need one axon."""
    rng, graph, size = np.random.default_rng(0), nx.DiGraph(), 20_000
    hidden, targets = rng.permutation(size), np.repeat(np.arange(size), 4)
    sources = (targets + rng.integers(-5, 6, len(targets))) % size
    graph.add_node("cells", size=size, **NEURON)
    weight = 2 * pattern(hidden[targets], hidden[sources], (size, size))
    graph.add_edge("cells", "cells", weight=weight)
    chip = small_chip(compartments=512, output_axons=522)
    assert nc.compile(graph, chip, seed=seed).mapping.n_cores <= 41


def convolution():
    graph = nx.DiGraph()
    graph.add_node("image", size=(2, 24, 24), **NEURON)
    graph.add_node("maps", size=(4, 24, 24), **NEURON)
    graph.add_edge("image", "maps", weight=nc.Conv2d(np.full((4, 2, 3, 3), 2), padding=1))
    return graph


@pytest.mark.parametrize("objective", ["energy", "latency", "cores"])
@pytest.mark.parametrize(("graph", "least"), [(ring(8100, 26), 8), (convolution(), 4)])
def test_whether_a_network_fits_does_not_depend_on_the_objective(graph, least, objective):
    """Both need that many cores for their neurons alone."""
    assert nc.compile(graph, objective=objective, max_cores=least).mapping.n_cores == least
    with pytest.raises(nc.FitError, match=f"needs at least {least} cores"):
        nc.compile(graph, objective=objective, max_cores=least - 1)


def test_a_refusal_in_order_names_the_objective_that_may_fit():
    with pytest.raises(nc.FitError, match='objective="cores"'):
        nc.compile(ring(8100, 26), objective="in_order", max_cores=8)


def test_blocks_that_just_overflow_do_not_multiply_the_cores():
    """Cut in two by index, each half of a block would need all of its axons."""
    mapping = nc.compile(ring(54_000, 14), "loihi2").mapping
    assert mapping.n_cores < 2 * 54_000 / mapping.chip.core.output_axons


def counting_partitions():
    return patch.object(Partitioner, "cut", autospec=True, side_effect=Partitioner.cut)


def wide_ring(size, spread):
    rng, graph, targets = np.random.default_rng(0), nx.DiGraph(), np.arange(100 * size) // 100
    hidden, steps = rng.permutation(size), rng.normal(0, spread, len(targets)).astype(int)
    weight = -2 * pattern(hidden[targets], hidden[(targets + steps) % size], (size, size))
    graph.add_node("cells", size=size, **NEURON)
    graph.add_edge("cells", "cells", weight=weight)
    return graph


def test_the_rows_of_axons_that_reach_several_cores_are_foreseen():
    with counting_partitions() as counted:
        program = nc.compile(wide_ring(10_000, 200))
    bits = check_mapping(program.mapping)["synapse_memory_bits"]
    assert counted.call_count == 1
    assert bits.mean() > 0.9 * program.chip.core.synapse_memory_bits


def test_a_sheet_that_fills_the_synapse_memory_is_partitioned_once():
    with counting_partitions() as counted:
        program = nc.compile(shuffled_sheet(150), "loihi2")
    bits = check_mapping(program.mapping)["synapse_memory_bits"]
    assert counted.call_count == 1
    assert bits.mean() > 0.8 * program.chip.core.synapse_memory_bits


@pytest.mark.parametrize("failing_first", [False, True])
def test_a_packing_that_leads_but_never_fits_does_not_win(failing_first):
    program = nc.compile(ring(600, 30), small_chip(compartments=100, output_axons=300))
    demand = Demand(program.circuit, program.chip, np.ones(600))
    plain = Proposal.of(demand.loose)
    rough, *_, finished = Packer(demand).rounds(plain)

    def failing():
        yield rough
        raise nc.FitError("too many axons")

    found = [Candidate(plain, own, Prices(demand)) for own in (iter([finished]), failing())]
    order = found[::-1] if failing_first else found
    assert winner(order, lambda own: own.packing.n_cores).packing is finished
    with pytest.raises(nc.FitError, match="too many axons"):
        winner(found[1:], lambda own: own.packing.n_cores)


def test_a_kernels_messages_follow_its_targets_to_other_cores():
    circuit, rng = nc.compile(convolution()).circuit, np.random.default_rng(0)
    reads = circuit.synaptic[0].weights.to_sparse().matrix().toarray() != 0
    lister, first, second = VisitLister(circuit, ["kernel"]), *rng.integers(0, 90, (2, 6 * 24**2))
    for core in (first, first + 3, second, first):
        targets = core[circuit.span(1)]
        wanted = [len(set(targets[column])) for column in reads.T]
        np.testing.assert_array_equal(lister.on(core).destinations[circuit.span(0)], wanted)


@pytest.mark.parametrize("shuffled", [True, False])
def test_a_large_network_is_reordered_only_if_its_order_is_poor(shuffled, monkeypatch):
    monkeypatch.setattr("neurocomp.mapping.search._ALWAYS_REORDERED", 0)
    mapping = nc.compile(ring(3000, 30, shuffled), small_chip(compartments=100)).mapping
    assert mapping.traffic.destinations.mean() < 2.5
    assert (np.diff(mapping.core) >= 0).all() != shuffled


def test_objectives_trade_cores_for_time():
    graph, inputs = fed(500, np.full((500, 100), 2)), np.ones((20, 100))
    few, fast = (
        nc.compile(graph, calibration=inputs, objective=o, max_cores=10).run(inputs)
        for o in ("cores", "latency")
    )
    assert few.program.mapping.n_cores == 1 < fast.program.mapping.n_cores <= 10
    assert fast.cost.latency_s < 0.2 * few.cost.latency_s


@pytest.mark.parametrize("even", [True, False])
def test_work_is_spread_only_where_cores_wait_for_one_another(even):
    graph = ring(12_000, 100) if even else fed(1100, np.full((1100, 100), 2))
    with patch.object(Search, "_is_even_enough", return_value=False):
        wanted = nc.compile(graph).mapping
    with patch.object(Search, "_spread", autospec=True, side_effect=Search._spread) as spread:
        found = nc.compile(graph).mapping
    assert spread.called != even
    np.testing.assert_array_equal(found.core, wanted.core)


def test_the_plain_order_keeps_its_traffic_if_it_beats_a_partition():
    def at_random(self, sizes, blocks, *_):
        return np.random.default_rng(0).permutation(len(sizes)) % blocks

    graph = ring(3000, 30, shuffled=False)
    with (
        patch.object(Partitioner, "cut", autospec=True, side_effect=at_random) as cut,
        patch.object(Structure, "by_bandwidth", return_value=None),
    ):
        mapping = nc.compile(graph, small_chip(compartments=100)).mapping
    assert cut.called
    assert (np.diff(mapping.core) >= 0).all()
    assert mapping.traffic.n_synapses == graph.edges["cells", "cells"]["weight"].nnz


def test_a_busy_neighbourhood_is_cut_finer_for_latency_and_not_scattered():
    graph, size = ring(6000, 30), 6000
    hidden = np.random.default_rng(0).permutation(size)  # The one that `ring` draws.
    circuit = nc.compile(graph).circuit
    rates = np.full(size, 0.02)
    rates[hidden[: size // 10]] = 0.5
    with patch.object(Search, "_spread", lambda _, start: start):  # It would cut across blocks.
        mapping = map_circuit(circuit, nc.load_chip("loihi1"), rates, "latency", 14, 0)
    busy, quiet = (np.bincount(mapping.core)[mapping.core[rates == own]] for own in (0.5, 0.02))
    assert np.median(busy) < np.median(quiet) / 2
    assert mapping.traffic.destinations.mean() < 2  # Scattered, it would be over 10.


def test_of_mappings_with_as_few_cores_the_one_with_least_energy_is_kept():
    graph, chip = ring(2990, 30), small_chip(compartments=100)
    packer = Packer(Demand(nc.compile(graph, chip).circuit, chip, np.full(2990, 0.05)))
    plain, searched = (Search(packer, own, np.inf, 0).best() for own in ("in_order", "cores"))
    assert plain.packing.n_cores == searched.packing.n_cores
    for order in (["in_order", "cores"], ["cores", "in_order"]):
        np.testing.assert_array_equal(_smallest(packer, order, 0).core, searched.packing.core)
