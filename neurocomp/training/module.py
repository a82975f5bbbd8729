"""A graph as a `torch.nn.Module` whose forward pass is the chip's, bit for bit."""

from __future__ import annotations

import copy
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from neurocomp.base.arrays import whole_number
from neurocomp.base.errors import GraphError, InputError, RangeError, choices
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.input_ranges import counts_past_cap
from neurocomp.fidelity.rehearsal import rehearsed
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.frontend.graph import Graph, mark_as_trained, to_network
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.ir.weights import Kernel
from neurocomp.models.lif import Lif
from neurocomp.runtime.host import Injector
from neurocomp.runtime.inputs import Batch, Inputs, read_batch
from neurocomp.targets import target_of
from neurocomp.targets.quantising import Quantised, quantise
from neurocomp.targets.target import OwnCores
from neurocomp.training.adapting import adapted, put_weights
from neurocomp.training.energy import Prices
from neurocomp.training.layers import Layers, Neurons
from neurocomp.training.settling import settled
from neurocomp.training.surrogates import Surrogate
from neurocomp.training.synapses import Synapses
from neurocomp.training.trainable import require_trainable
from neurocomp.training.unrolling import Activity, Unrolling

_TRAINABLE = ("weights", "biases", "time_constants")
_WIDENINGS = 8


class SpikingModule(nn.Module):
    """A graph as a PyTorch module, for a training loop of your own.

    Each call quantises the present parameters exactly as `nc.compile` would, and runs that.

    `mode="float"` runs them unrounded instead. It takes inputs as `run` does, and returns
    `Result.output`; `spikes(name)` and `energy()` are about the last call. It never trains
    through an overflow: it widens its ranges instead, and `to_graph` keeps them.
    """

    def __init__(
        self,
        graph: Graph,
        chip: ChipLike = DEFAULT_CHIP,
        *,
        surrogate: Surrogate | str = "arctan",
        train: Collection[str] = ("weights", "biases"),
        mode: Literal["chip", "float"] = "chip",
        weight_bits: int | None = None,
    ) -> None:
        super().__init__()
        self.chip, self.mode = load_chip(chip), mode
        require_trainable(to_network(graph), graph)
        self.graph = adapted(graph, self.chip) if mode == "chip" else copy.deepcopy(graph)
        self.network, target = to_network(self.graph).on(self.chip.name), target_of(self.chip)
        self.surrogate = Surrogate(surrogate) if isinstance(surrogate, str) else surrogate
        if weight_bits is not None:
            self.graph.graph["weight_bits"] = whole_number(
                weight_bits, "weight_bits", 2, MAX_WEIGHT_BITS
            )
        train = [train] if isinstance(train, str) else train
        for name in set(train) - set(_TRAINABLE):
            raise InputError(f"train holds {name!r}; {choices(name, _TRAINABLE)}")
        if "time_constants" in train and not target.slowest_decay_steps:
            raise InputError(f"{self.chip.name} has too few time constants for them to be learnt")
        self.synapse_list = [Synapses(projection) for projection in self.network.projections]
        kernels = (p for p in self.network.projections if isinstance(p.weights, Kernel))
        channels = {p.target: len(p.weights.values) for p in kernels if target.one_bias_a_channel}
        self.neuron_map = {
            at: Neurons(p.model, p.size, target.slowest_decay_steps, channels.get(at))
            for at, p in enumerate(self.network.populations)
            if isinstance(p.model, Lif)
        }
        self.synapses, self.neurons = (
            nn.ModuleList(self.synapse_list),
            nn.ModuleList(self.neuron_map.values()),
        )
        self.synapses.requires_grad_("weights" in train)
        for neurons in self.neuron_map.values():
            neurons.bias.requires_grad_("biases" in train)
            neurons.log_stretch.requires_grad_("time_constants" in train)
        self.fixed = self._fixed_populations()
        for at in self.fixed & self.neuron_map.keys():
            self.neuron_map[at].requires_grad_(False)
        for synapses in (own for own in self.synapse_list if own.projection.target in self.fixed):
            synapses.requires_grad_(False)
        self.ranges = [population.ranges for population in self.network.populations]
        self._given = [parameter.detach().clone() for parameter in self.parameters()], self.ranges
        self._prices: Prices | None = None
        self._last: tuple[Batch, Activity, list[Tensor]] | None = None

    def _fixed_populations(self) -> set[int]:
        """Those that only encode inputs, or pool."""
        populations, fixed = enumerate(self.network.populations), set[int]()
        if self.mode == "chip" and isinstance(target_of(self.chip), OwnCores):
            circuit = quantise(self.network, self.chip).circuit
            fixed = set(filter(circuit.is_line, circuit.on_chip))
        for at, own in populations:
            if own.role == "neurons" and at not in {*fixed, *self.neuron_map}:
                raise GraphError(f"node {own.name!r}: max pooling is trained only on chip='akida'")
        return fixed

    def to_graph(self) -> Graph:
        """The graph with the present parameters. It compiles to the integers that this runs.

        In `mode="chip"` its weights lie on or near the rounded ones, which are what was trained.
        """
        graph, network = copy.deepcopy(self.graph), self._present_network()
        if trained := self.mode == "chip" and bool(network.trained_for or not self._is_as_given):
            network = settled(network, self._quantised)
        for name, node in network.nodes.places.items():
            if node.population in self.neuron_map:
                graph.nodes[name].update(self.neuron_map[node.population].attributes())
            if ranges := self.ranges[node.population]:
                graph.nodes[name]["trained_ranges"] = ranges.to_attribute()
        put_weights(graph, network)
        if not self._is_as_given:
            graph.graph.pop("conversion", None)  # Its error was that before training.
        if trained:
            mark_as_trained(graph, self.chip.name)
        return graph

    def forward(
        self,
        inputs: Inputs | None = None,
        steps: int | None = None,
        *,
        time_major: bool = False,
        seed: int = 0,
    ) -> Tensor:
        """Runs the inputs as the chip would, and gives the output with a gradient."""
        batch = read_batch(self.network, inputs, steps, time_major, seed=seed)
        return self._shaped(next(self.windows(batch, batch.steps)))

    def calibrate(self, batch: Batch, widen: float | None = None) -> None:
        """Takes its ranges from a float run; with `widen`, only adds that many times its input."""
        observed = calibrate(self._present_network(), batch)
        if widen:
            wider = (own.with_more_inflow(widen) for own in observed)
            observed = [new.join(old or new) for new, old in zip(wider, self.ranges, strict=True)]
        self.ranges = [Observed.from_attribute(own.to_attribute()) for own in observed]

    def windows(self, batch: Batch, length: int) -> Iterator[Tensor]:
        """The output, (steps, samples, *shape), in windows that each have their own gradient.

        They end early if a later one overflows, as the earlier ones cannot be taken back.
        """
        for attempt in range(_WIDENINGS):
            begun = False
            try:
                for output in self._windows(batch, length):
                    begun = True
                    yield output
                return
            except RangeError:
                self.calibrate(batch, widen=2.0**attempt)
                if begun:
                    return
        raise RangeError("the network overflows the chip at any scale; lower the learning rate")

    def _windows(self, batch: Batch, length: int) -> Iterator[Tensor]:
        if self.mode not in ("chip", "float"):
            raise InputError(f"mode is {self.mode!r}; {choices(self.mode, ('chip', 'float'))}")
        like, exact = next(self.neurons.parameters()), self.mode == "chip"
        if any(parameter.dtype != torch.float64 for parameter in self.parameters()):
            raise InputError(
                "the module must stay in float64, which alone holds the chip's products"
            )
        network, injector = self._present_network(), None
        if exact:
            quantised = self._quantised(network)
            injector = Injector(quantised.circuit.injected, self.chip.arithmetic.accumulator_bits)
        else:
            chip, effort = target_of(self.chip).unlimited(self.chip)
            quantised = quantise(network, chip, efforts=dict.fromkeys(self.neuron_map, effort))
        unrolling, nodes = (
            Unrolling(network, batch, injector, like),
            [network.nodes[name] for name in network.nodes.outputs],
        )
        read_outs = [
            node.population
            for node in nodes
            if "spikes" not in network.populations[node.population].variables
        ]
        peaks = {
            network.nodes[name].population: max(float(np.abs(array).max()), 1.0)
            for name, array in batch.arrays.items()
        }
        if exact and (problems := [*counts_past_cap(batch, network, self.chip)]):
            raise InputError(*problems)
        for start in range(0, batch.steps, length):
            integers = [
                synapses.in_pattern(quantised.integers(edge))
                for edge, synapses in enumerate(self.synapse_list)
            ]
            maker = Layers(quantised, self.synapse_list, integers, peaks, self.surrogate, exact)
            layers = {at: maker.learning(at, own) for at, own in self.neuron_map.items()}
            layers |= {at: maker.fixed(at) for at in self.fixed - layers.keys()}
            activity = unrolling.advance(
                layers, range(start, min(start + length, batch.steps)), read_outs
            )
            if any(layer.step.left_range for layer in layers.values()):
                raise RangeError("the batch left the range of the present scales")
            self._last = batch, activity, integers
            parts = [(activity.spikes | activity.voltages)[node.population] for node in nodes]
            yield (
                torch.unflatten(parts[0], 2, nodes[0].shape)
                if len(parts) == 1
                else torch.cat(parts, dim=2)
            )

    def spikes(self, name: Hashable) -> Tensor:
        """A node's spikes in the latest run, with a gradient."""
        node, activity = self.network.nodes[name], self._latest()[1]
        if node.population not in activity.spikes:
            raise InputError(f"node {name!r} is a read-out, which sends no spikes")
        return self._shaped(torch.unflatten(activity.spikes[node.population], 2, node.shape))

    def energy(self) -> Tensor:
        """The estimated joules per sample that depend on spikes and synapses, with a gradient."""
        self._prices = self._prices or Prices.of(self.to_graph(), self.chip)
        _, activity, integers = self._latest()
        return self._prices.energy(activity.spikes, self.synapse_list, integers)

    def _latest(self) -> tuple[Batch, Activity, list[Tensor]]:
        if self._last is None:
            raise InputError("call the module on some inputs first")
        return self._last

    def _shaped(self, values: Tensor) -> Tensor:
        batch = self._latest()[0]
        return (
            values[:, 0]
            if not batch.batched
            else values
            if batch.time_major
            else values.swapaxes(0, 1)
        )

    @property
    def _is_as_given(self) -> bool:
        values, ranges = self._given
        pairs = zip(self.parameters(), values, strict=True)
        unpruned = not any(synapses.dead_zone for synapses in self.synapse_list)
        same = self.ranges is ranges and unpruned
        return same and all(torch.equal(now, then.to(now.device)) for now, then in pairs)

    def _quantised(self, network: Network) -> Quantised:
        """Compiling rehearses only a graph that was not trained."""
        bits = self.graph.graph.get("weight_bits")
        quantised = quantise(network, self.chip, None, bits)
        if self._is_as_given:
            return rehearsed(quantised, self.chip, bits, DEFAULT_TOLERANCE)[0]
        return quantised

    def _present_network(self) -> Network:
        populations = list(self.network.populations)
        for at, neurons in self.neuron_map.items():
            model = type(neurons.model)(
                vars(neurons.model.p) | neurons.attributes(), (neurons.size,), self.network.dt
            )
            populations[at] = replace(populations[at], model=model)
        if not all(synapses.weight.isfinite().all() for synapses in self.synapse_list):
            raise InputError("a weight has become NaN or infinite; lower the learning rate")
        populations = [
            replace(p, ranges=own) for p, own in zip(populations, self.ranges, strict=True)
        ]
        projections = tuple(synapses.current() for synapses in self.synapse_list)
        return replace(self.network, populations=tuple(populations), projections=projections)
