"""Brings a network that starts silent or saturated to where gradients can flow."""

from __future__ import annotations

import math
from collections.abc import Hashable

import networkx as nx
import torch

from neurocomp.runtime.inputs import Batch
from neurocomp.training.module import SpikingModule
from neurocomp.training.synapses import Synapses

_ALIVE, _WANTED = (0.002, 0.5), (0.02, 0.2)  # Spikes per neuron and step.
_TRIES = 24


@torch.no_grad()
def balance(module: SpikingModule, batch: Batch, generator: torch.Generator) -> None:
    """Layer by layer from the inputs. One that fires at a workable rate keeps its weights."""
    network = module.network
    graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in network.projections)
    graph.add_nodes_from(range(len(network.populations)))
    hosts = {
        at for at, population in enumerate(network.populations) if population.role != "neurons"
    }
    depths = nx.multi_source_dijkstra_path_length(graph, hosts) if hosts else {}
    names = {node.population: name for name, node in network.nodes.places.items()}
    for at in sorted(
        module.neuron_map.keys() - module.fixed, key=lambda at: depths.get(at, math.inf)
    ):
        incoming = [
            own for own in module.synapse_list if own.projection.target == at and own.weight.numel()
        ]
        for synapses in incoming:
            if _is_blank(synapses):
                _redraw(module, synapses, generator)
        if incoming and module.neuron_map[at].model.fires:
            _rescale(module, at, names[at], incoming, batch, generator)


def _is_blank(synapses: Synapses) -> bool:
    """Equal weights to all from all would leave their neurons equal for good."""
    weight = synapses.weight
    return not weight.any() or (
        weight.ndim > 1 and len(weight) > 1 and bool(weight.min() == weight.max())
    )


def _redraw(module: SpikingModule, synapses: Synapses, generator: torch.Generator) -> None:
    weight, (target, source) = (
        synapses.weight,
        (synapses.projection.target, synapses.projection.source),
    )
    fan_in = (
        weight[0].numel()
        if weight.ndim > 1
        else weight.numel() / synapses.projection.weights.shape[0]
    )
    size = module.neuron_map[target].model.unit.mean() / math.sqrt(max(fan_in, 1))
    drawn = torch.randn(weight.shape, generator=generator, dtype=weight.dtype)
    weight.copy_(drawn * size * (0.2 if source == target else 1))


def _rescale(
    module: SpikingModule,
    at: int,
    name: Hashable,
    incoming: list[Synapses],
    batch: Batch,
    generator: torch.Generator,
) -> None:
    factor, rising, model = 4.0, None, module.neuron_map[at].model
    levels = model.p.max_spikes if (model.coefficients.leak == 1).all() else 1  # As in a ReLU.
    for attempt in range(_TRIES):
        next(module.windows(batch, batch.steps))
        rate, (low, high) = (
            float(module.spikes(name).mean()) / levels,
            _WANTED if attempt else _ALIVE,
        )
        if low <= rate <= high:
            return
        factor = math.sqrt(factor) if rising not in (None, rate < low) else factor
        rising = rate < low
        if not attempt:  # Weights of one sign would make every neuron do the same.
            for weight in (synapses.weight for synapses in incoming if synapses.weight.ndim > 1):
                weight.sub_(
                    weight.mean()
                    * bool(weight.min() * weight.max() >= 0 and weight.min() < weight.max())
                )
        if attempt == _TRIES // 2 and not _ALIVE[0] <= rate <= _ALIVE[1]:  # Scale is not the cause.
            module.neuron_map[at].bias.zero_()
            for synapses in incoming:
                _redraw(module, synapses, generator)
            factor, rising = 2.0, None
            continue
        for synapses in incoming:
            # Only what comes from outside is raised, and only as far as the chip can follow.
            room = synapses.weight.abs().max() < 8 * module.neuron_map[at].model.unit.max()
            if not rising or (room and synapses.projection.source != at):
                synapses.weight.mul_(factor if rising else 1 / factor)
