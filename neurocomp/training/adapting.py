"""Turns a graph's neurons into those that a chip has, before it is trained for that chip."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurocomp.chips import Chip
from neurocomp.frontend.graph import Graph, mark_as_trained, to_network
from neurocomp.ir.network import Network
from neurocomp.ir.weights import Dense, Kernel
from neurocomp.targets import target_of
from neurocomp.targets.quantising import quantise
from neurocomp.targets.target import OwnCores
from neurocomp.training.synapses import Synapses


def adapted(graph: Graph, chip: Chip) -> Graph:
    """A copy in which each spike drives the chip's neuron as it drove the graph's."""
    graph, target = copy.deepcopy(graph), target_of(chip)
    if not isinstance(target, OwnCores):
        return graph
    before = quantise(replace(to_network(graph), trained_for=chip.name), chip)
    for name, node in before.network.nodes.places.items():
        if node.population in before.populations:
            own = target.native(before.network, node.population, chip).items()
            graph.nodes[name].update(
                {k: np.ravel(v)[0].item() if np.size(v) == 1 else v for k, v in own}
            )
    after = quantise(replace(to_network(graph), trained_for=chip.name), chip)
    projections = []
    for edge in after.network.projections:
        old, new = (own.populations[edge.target].formulas for own in (before, after))
        factor = (
            old.feeds(edge.port, False)[0].gain / new.feeds(edge.port, False)[0].gain
            if old and new
            else np.ones(1)
        )
        values = edge.weights.values * edge.weights.spread(factor)
        projections.append(replace(edge, weights=edge.weights.with_values(values)))
    put_weights(graph, replace(after.network, projections=tuple(projections)))
    mark_as_trained(graph, chip.name)
    return graph


def put_delays(graph: Graph, edges: Sequence[Synapses], dt: float) -> None:
    """Writes the delays that were learnt, in ms. It follows `put_weights`."""
    for (*_, edge), own in zip(graph.edges(data=True), edges, strict=True):
        if own.learns_delays:
            projection = own.current()
            listed = projection.weights.to_sparse()
            edge["delay"] = listed.matrix(np.resize(projection.delay, len(listed.values)) * dt)
            if len(listed.values) == np.prod(listed.shape):
                edge.update({name: edge[name].toarray() for name in ("weight", "delay")})


def put_weights(graph: Graph, network: Network) -> None:
    """Writes the weights of a network with one projection for each of the graph's edges."""
    for (*_, edge), projection in zip(graph.edges(data=True), network.projections, strict=True):
        weights = projection.weights
        edge.pop("connect", None)
        if isinstance(weights, Kernel):
            edge["weight"] = replace(edge["weight"], kernel=weights.values.copy())
        else:
            edge["weight"] = (
                weights.values if isinstance(weights, Dense) else weights.matrix()
            ).copy()
