"""Brings a network that starts silent or saturated to where gradients can flow."""

from __future__ import annotations

import math
from collections.abc import Hashable

import networkx as nx
import numpy as np
import torch

from neurocomp.models.equations import Equations
from neurocomp.models.lif import Lif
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
    learning = {own.projection.target for own in module.synapse_list} - module.fixed
    for at in sorted(learning, key=lambda at: (depths.get(at, math.inf), at)):
        incoming = [
            own for own in module.synapse_list if own.projection.target == at and own.weight.numel()
        ]
        for synapses in incoming:
            if synapses.was_blank:
                _redraw(module, synapses, generator)
        model = network.populations[at].model
        if incoming and "spikes" in model.recordable and getattr(model, "spike_unit", 1) == 1:
            _rescale(module, at, names[at], incoming, batch, generator)


@torch.no_grad()
def spread_delays(module: SpikingModule, generator: torch.Generator) -> None:
    """Equal delays are drawn anew, over all that they can learn."""
    for own in module.synapse_list:
        if own.learns_delays and own.delay.min() == own.delay.max():
            drawn = torch.rand(
                own.delay.shape, generator=generator, dtype=own.delay.dtype, device="cpu"
            )
            own.delay.copy_(0.5 + drawn * own.delays[-1])


def usual_weight(module: SpikingModule, at: int) -> float:
    """One that takes a neuron a good part of the way to a spike."""
    model = module.network.populations[at].model
    if isinstance(model, Lif):
        return float(model.unit.mean())
    return (
        float(np.mean(model.input_limit(model.ports[0]))) / 64
        if isinstance(model, Equations)
        else 1.0
    )


def _input_size(module: SpikingModule, synapses: Synapses, batch: Batch) -> float:
    """1 for spikes. A current's peak can be far less, and then needs weights as much larger."""
    network, source = module.network, synapses.projection.source
    if network.populations[source].role != "current":
        return 1.0
    peak = float(np.abs(batch.window(network, 0, batch.steps).get(source, 0)).max())
    return min(peak / 8, 1.0) or 1.0


def _redraw(module: SpikingModule, synapses: Synapses, generator: torch.Generator) -> None:
    weight, p = synapses.weight, synapses.projection
    fan_in = weight[0].numel() if weight.ndim > 1 else weight.numel() / p.weights.shape[0]
    size = usual_weight(module, p.target) / math.sqrt(max(fan_in, 1))
    drawn = torch.randn(weight.shape, generator=generator, dtype=weight.dtype, device="cpu")
    signed = not synapses.conducts
    weight.copy_((drawn if signed else drawn.abs()) * size * (0.2 if p.source == p.target else 1))


def _rescale(
    module: SpikingModule,
    at: int,
    name: Hashable,
    incoming: list[Synapses],
    batch: Batch,
    generator: torch.Generator,
) -> None:
    factor, rising, model = 4.0, None, module.network.populations[at].model
    is_relu = isinstance(model, Lif) and (model.coefficients.leak == 1).all()
    levels = model.p.max_spikes if is_relu else 1
    input_sizes = [_input_size(module, synapses, batch) for synapses in incoming]
    for attempt in range(_TRIES):
        next(module.windows(batch, batch.steps))
        rate, (low, high) = (
            float(module.spikes(name).sum())
            / batch.lengths.sum()
            / module.network.populations[at].size
            / levels,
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
            if at in module.neuron_map:
                module.neuron_map[at].bias.zero_()
            for synapses in incoming:
                _redraw(module, synapses, generator)
            factor, rising = 2.0, None
            continue
        for synapses, input_size in zip(incoming, input_sizes, strict=True):
            # Only what comes from outside is raised, and only as far as the chip can follow.
            room = synapses.weight.abs().max() * input_size < 8 * usual_weight(module, at)
            if not rising or (room and synapses.projection.source != at):
                synapses.weight.mul_(factor if rising else 1 / factor)
