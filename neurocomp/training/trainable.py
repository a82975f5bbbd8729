"""Which graphs can be trained, and what of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import positive_number
from neurocomp.base.errors import GraphError, InputError, Problems
from neurocomp.chips import Chip
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.frontend.sparse_tensors import for_scipy
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.weights import Kernel, Sparse
from neurocomp.models.largest import Largest
from neurocomp.models.lif import Lif
from neurocomp.targets import target_of
from neurocomp.targets.quantising import quantise
from neurocomp.targets.target import OwnCores
from neurocomp.training.knobs import Knobs

_USUAL_DELAY_STEPS = 15  # The most for which a Loihi neuron takes 16 accumulators.


def require_trainable(network: Network, graph: Graph) -> None:
    problems = Problems(GraphError)
    for projection in network.plastic:
        problems.add(f"edge {projection.name} learns on the chip; to train it, remove its learning")
    for population in network.populations:
        if getattr(population.model, "has_two_currents", False):
            problems.add(
                f"node {population.name!r}: with tau_syn_inh, a weight that changed its sign would "
                "change its current, so it cannot be trained"
            )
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
        problems.require(
            not isinstance(population.model, IntegerDynamics),
            f"node {population.name!r}: {population.model.name!r} is in a chip's own integers; "
            "train a model in your own units, such as 'lif'",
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


def with_dormant_synapses(graph: Graph, keep_zeros: bool) -> Network:
    """Reading a graph drops the delays of weights that are zero. Those that may grow need them."""
    network, filled, dormant = to_network(graph), graph.copy(), set()
    for at, ((*_, edge), p) in enumerate(
        zip(filled.edges(data=True), network.projections, strict=True)
    ):
        delay, weight = edge.get("delay"), for_scipy(edge.get("weight"), "weight")
        has_pattern = sparse.issparse(weight) or edge.get("connect") == "one_to_one"
        may_grow = not (has_pattern or (keep_zeros and p.weights.values.any()))
        if may_grow and (sparse.issparse(delay) or np.ndim(delay)):
            edge["weight"] = np.ones(p.weights.shape)
            dormant.add(at)
    if not dormant:
        return network
    projections, complete = list(network.projections), to_network(filled).projections
    for at in dormant:
        full, given = (
            complete[at],
            projections[at].weights.to_sparse().matrix().toarray(),
        )
        listed = full.weights
        values = given[listed.targets, listed.sources] if isinstance(listed, Sparse) else given
        projections[at] = replace(full, weights=listed.with_values(values))
    return replace(network, projections=tuple(projections))


def knobs_of(network: Network, chip: Chip, train: Collection[str]) -> dict[int, Knobs]:
    """For each population of the LIF family. Only those named in `train` take a gradient."""
    target, found = target_of(chip), {}
    if "time_constants" in train and not target.slowest_decay_steps:
        raise InputError(f"{chip.name} has too few time constants for them to be learnt")
    if "thresholds" in train and isinstance(target, OwnCores):
        raise InputError(f"thresholds cannot be learnt for {chip.name}; its weights and biases can")
    kernels = (p for p in network.projections if isinstance(p.weights, Kernel))
    channels = {p.target: len(p.weights.values) for p in kernels}
    for at, p in enumerate(network.populations):
        if isinstance(p.model, Lif):
            shared = ("threshold", *["bias"] * target.one_bias_a_channel) if at in channels else ()
            own = found[at] = Knobs(
                p.model,
                p.size,
                target.slowest_decay_steps,
                dict.fromkeys(shared, channels.get(at, 0)),
            )
            own.bias.requires_grad_("biases" in train)
            own.log_stretch.requires_grad_("time_constants" in train)
            own.log_threshold.requires_grad_("thresholds" in train)
    return found


def learnable_delays(
    network: Network, chip: Chip, train: Collection[str], longest: float | None
) -> list[int]:
    """For each edge, the steps up to which it learns its delays, or 0. `longest` is in ms."""
    if "delays" not in train:
        if longest is not None:
            raise InputError("longest_delay is for learnt delays; add 'delays' to train=")
        return [0] * len(network.projections)
    if isinstance(target_of(chip), OwnCores):
        raise InputError(f"a synapse of {chip.name} has no delay of its own to learn")
    limit = chip.core.longest_delay_steps
    steps = (
        min(_USUAL_DELAY_STEPS, limit)
        if longest is None
        else round(positive_number(longest, "longest_delay") / network.dt)
    )
    if not 2 <= steps <= limit:
        raise InputError(
            f"longest_delay is {steps} steps of {network.dt:g} ms; {chip.name} holds 2 to {limit}"
        )
    found = [
        max(steps, p.longest_delay)
        * (1 <= p.shortest_delay <= p.longest_delay <= limit)
        * (not isinstance(p.weights, Kernel) and network.populations[p.source].role != "current")
        for p in network.projections
    ]
    for p, most in zip(network.projections, found, strict=True):
        if longest is not None and most > steps:
            raise InputError(
                f"edge {p.name} starts with a delay of {most * network.dt:g} ms, past "
                f"longest_delay ({steps * network.dt:g} ms); shorten the one, or lengthen the other"
            )
    return found


def fixed_populations(network: Network, chip: Chip | None) -> set[int]:
    """Those that only encode inputs, or pool, and so have nothing to learn."""
    populations = enumerate(network.populations)
    fixed = {at for at, p in populations if isinstance(p.model, Largest)}
    if chip and isinstance(target_of(chip), OwnCores):
        circuit = quantise(network, chip).circuit
        fixed |= set(filter(circuit.is_line, circuit.on_chip))
    return fixed
