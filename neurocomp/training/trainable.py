"""Which graphs can be trained."""

from __future__ import annotations

from neurocomp.base.errors import GraphError, Problems
from neurocomp.frontend.graph import Graph
from neurocomp.ir.network import Network
from neurocomp.ir.weights import Kernel
from neurocomp.models.largest import Largest
from neurocomp.models.lif import Lif


def require_trainable(network: Network, graph: Graph) -> None:
    problems = Problems(GraphError)
    for projection in network.plastic:
        problems.add(f"edge {projection.name} learns on the chip; to train it, remove its learning")
    for population in network.populations:
        extras = getattr(population.model, "extras", {})
        for name in (name for name in extras if extras[name]):
            problems.add(f"node {population.name!r}: a neuron with {name} cannot be trained")
    problems.raise_any()
    if len(network.populations) == len(graph) and len(network.projections) > len(graph.edges):
        raise GraphError(
            "an edge lists a pair of neurons more than once; to train it, give those synapses as "
            "parallel edges"
        )
    problems.require(
        len(network.populations) == len(graph)
        and [p.name for p in network.projections] == [f"{s} → {t}" for s, t in graph.edges()],
        "training needs populations, not one node per neuron",
    )
    problems.require(
        any(p.role == "neurons" for p in network.populations), "the graph has no neurons to train"
    )
    for population in network.populations:
        pools = isinstance(population.model, Largest) and population.model.p.counts
        trainable = population.role != "neurons" or isinstance(population.model, Lif) or pools
        problems.require(
            trainable,
            f"node {population.name!r}: {population.model.name!r} cannot be trained; if, lif, "
            "li and alif can",
        )
    problems.raise_any()
    for projection in network.projections:
        model, weights = network.populations[projection.target].model, projection.weights
        if isinstance(weights, Kernel) and isinstance(model, Lif):
            shared = all(
                weights.shares(values) for values in (model.unit, model.p.tau_mem, model.p.tau_syn)
            )
            problems.require(
                shared,
                f"edge {projection.name}: neurons that share a kernel need one threshold and "
                "time constant",
            )
    problems.raise_any()
