"""A chip rounds each step's product of eligibility and reward down, so rewarded weights sink."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.inputs import Batch, input_nodes

NEGLIGIBLE_LEVELS = 1
CAUSE = (
    "the chip rounds down in each step that has a reward, so the weights sink; give the reward "
    "as fewer and larger pulses, with exactly 0 between them"
)


def loss_in_a_step(mapping: Mapping, number: int) -> float:
    """The weight levels that an edge loses to a reward: half of the product's lowest bit."""
    own = mapping.circuit.plastic[number].learning
    rewarded = own.unit and own.third_factors
    return 2.0 ** own.integer_rule.terms["w"][0].exponent / 2 if rewarded else 0


def reward_inputs(network: Network) -> list[Hashable]:
    """The input nodes that feed a reward to an edge which learns in the user's units."""
    edges = (p for p in network.plastic if not p.format)
    ports = {(p.target, port) for p in edges for port in p.learning.third_factors}
    sources = {p.source for p in network.projections if (p.target, p.port) in ports}
    return [name for name, node in input_nodes(network).items() if node.population in sources]


def most_levels_lost(mapping: Mapping, rewards: list[Hashable], batch: Batch) -> Array:
    """For each sample, if every reward met an eligibility."""
    rewarded = np.zeros((batch.samples, batch.steps), bool)
    for name in batch.arrays.keys() & rewards:
        given = batch.arrays[name][:, : batch.steps]
        rewarded[:, : given.shape[1]] |= given.any(axis=tuple(range(2, given.ndim)))
    loss = max(loss_in_a_step(mapping, at) for at in range(len(mapping.circuit.plastic)))
    return np.asarray(loss * (rewarded & batch.running).sum(axis=1))
