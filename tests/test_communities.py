"""Groups of neurons that are wired mostly among themselves, in an order that hides them."""

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.mapping.partition import Partitioner
from tests.circuits import small_chip
from tests.test_mapping import NEURON, pattern


def planted(sizes, inputs, seed):
    """The (source, target) pattern, of which 1% is at random, and each neuron's community."""
    rng, total = np.random.default_rng(seed), sum(sizes)
    community, hidden = np.repeat(range(len(sizes)), sizes), rng.permutation(total)
    targets, starts = np.repeat(range(total), inputs), np.cumsum([0, *sizes])
    own = rng.integers(starts[community[targets]], starts[community[targets] + 1])
    sources = np.where(rng.random(len(own)) < 0.01, rng.integers(total, size=len(own)), own)
    return pattern(hidden[sources], hidden[targets], (total, total)), community[hidden.argsort()]


def mixed_blocks(block, community):
    shares = (np.bincount(community[block == at]).max() / np.sum(block == at) for at in set(block))
    return sum(share < 0.9 for share in shares)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("spare", "blocks"), [(0, 14), (0.05, 14), (0.3, 16)])
def test_communities_get_blocks_of_their_own_if_there_are_enough_to_spare(spare, blocks, seed):
    pins, community = planted([900, 650, 1150, 900], 40, seed)
    ones = np.ones(3600)
    block = Partitioner(pins, ones, ones, 14, seed).cut(ones, 14, 260, spare=spare)
    assert len(set(block)) == blocks
    assert np.bincount(block).max() <= 260
    assert bool(mixed_blocks(block, community)) == (blocks == 14)


@pytest.mark.parametrize("seed", range(3))
def test_communities_that_fill_the_axons_take_the_cores_that_each_would_alone(seed):
    pins, _ = planted([620] * 8, 40, seed)
    graph = nx.DiGraph([("cells", "cells", {"weight": -2 * pins.T})])
    graph.nodes["cells"].update(size=8 * 620, **NEURON)
    chip = small_chip(compartments=200, input_axons=760, output_axons=800)
    assert nc.compile(graph, chip, seed=seed).mapping.n_cores == 8 * 4
