"""A graph as a `torch.nn.Module` whose forward pass is the chip's, bit for bit."""

from __future__ import annotations

import copy
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import GraphError, InputError, Problems, RangeError, choices
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.rehearsal import rehearsed
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.ir.ranges import value_ranges
from neurocomp.ir.weights import Dense, Kernel
from neurocomp.models.lif import Lif
from neurocomp.runtime.host import Injector
from neurocomp.runtime.inputs import Batch, Inputs, read_batch
from neurocomp.targets import target_of
from neurocomp.targets.quantising import Quantised, quantise
from neurocomp.targets.target import Trainable
from neurocomp.training.energy import Prices
from neurocomp.training.neurons import TorchStep
from neurocomp.training.settling import settled
from neurocomp.training.surrogates import Surrogate, straight_through
from neurocomp.training.synapses import Synapses
from neurocomp.training.unrolling import Activity, Layer, Path, Unrolling

_TRAINABLE = ("weights", "biases", "time_constants")
_WIDENINGS = 8


class Neurons(nn.Module):
    """A bias for each neuron, and one factor on each time constant: cores hold few profiles."""

    def __init__(self, model: Lif, size: int, slowest_steps: float) -> None:
        super().__init__()
        self.model, self.size, self.slowest_steps = model, size, slowest_steps
        self.bias = nn.Parameter(torch.tensor(np.resize(model.p.bias, size)))
        self.timed = ["tau_mem"] * model.leaks + ["tau_syn"] * bool(model.filtered.any())
        self.log_stretch = nn.Parameter(self.bias.new_zeros(len(self.timed)))

    def values(self) -> dict[str, Tensor]:
        values, dt = {"bias": self.bias + 0}, self.model.dt
        for name, log_stretch in zip(self.timed, self.log_stretch, strict=True):
            tau = self.bias.new_tensor(getattr(self.model.p, name))
            values[name] = (tau * log_stretch.exp()).clamp(
                tau.clamp(max=dt), tau.clamp(min=self.slowest_steps * dt)
            )
        return values

    def parameters_as_tensors(self) -> SimpleNamespace:
        """All of the model's parameters, with a gradient in those that are trained."""
        arrays = {k: v for k, v in vars(self.model.p).items() if isinstance(v, np.ndarray)}
        tensors = {name: self.bias.new_tensor(values) for name, values in arrays.items()}
        return SimpleNamespace(**vars(self.model.p) | tensors | self.values())

    def attributes(self) -> dict[str, Array]:
        return {name: value.detach().cpu().numpy() for name, value in self.values().items()}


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
        self.network = to_network(graph).on(self.chip.name)
        self.graph = copy.deepcopy(graph)
        self.surrogate = Surrogate(surrogate) if isinstance(surrogate, str) else surrogate
        if weight_bits is not None:
            self.graph.graph["weight_bits"] = whole_number(
                weight_bits, "weight_bits", 2, MAX_WEIGHT_BITS
            )
        train = [train] if isinstance(train, str) else train
        for name in set(train) - set(_TRAINABLE):
            raise InputError(f"train holds {name!r}; {choices(name, _TRAINABLE)}")
        _require_trainable(self.network, graph)
        self.synapse_list = [Synapses(projection) for projection in self.network.projections]
        self.neuron_map = {
            at: Neurons(p.model, p.size, target_of(self.chip).slowest_decay_steps)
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
        self.ranges = [population.ranges for population in self.network.populations]
        self._given = [parameter.detach().clone() for parameter in self.parameters()], self.ranges
        self._prices: Prices | None = None
        self._last: tuple[Batch, Activity, list[Tensor]] | None = None

    def to_graph(self) -> Graph:
        """The graph with the present parameters. It compiles to the integers that this runs.

        In `mode="chip"` its weights lie on or near the rounded ones, which are what was trained.
        """
        graph, network = copy.deepcopy(self.graph), self._present_network()
        if self.mode == "chip" and not self._is_as_given:
            network = settled(network, self._quantised)
            graph.graph["trained_for"] = self.chip.name
        elif not self._is_as_given:
            graph.graph.pop("trained_for", None)
        for name, node in network.nodes.places.items():
            if node.population in self.neuron_map:
                graph.nodes[name].update(self.neuron_map[node.population].attributes())
            if ranges := self.ranges[node.population]:
                graph.nodes[name]["trained_ranges"] = ranges.to_attribute()
        for (*_, edge), projection in zip(graph.edges(data=True), network.projections, strict=True):
            weights = projection.weights
            edge.pop("connect", None)
            if isinstance(weights, Kernel):
                edge["weight"] = replace(edge["weight"], kernel=weights.values.copy())
            else:
                edge["weight"] = (
                    weights.values if isinstance(weights, Dense) else weights.matrix()
                ).copy()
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
        for start in range(0, batch.steps, length):
            integers = [
                synapses.in_pattern(quantised.integers(edge))
                for edge, synapses in enumerate(self.synapse_list)
            ]
            layers = {at: self._layer(at, quantised, integers, peaks) for at in self.neuron_map}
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

    def _layer(
        self, at: int, quantised: Quantised, integers: list[Tensor], peaks: dict[int, float]
    ) -> Layer:
        own, population, exact = self.neuron_map[at], quantised.populations[at], self.mode == "chip"
        lowering, neurons, factors = population.formulas, population.neurons, population.factors
        if not isinstance(lowering, Trainable):
            raise InputError(
                f"{self.chip.name} cannot be trained for: its target has no Trainable formulas"
            )
        tensor = own.bias.new_tensor
        # The lowering's own formulas, unrounded: on the chip they only lend their gradient.
        p = own.parameters_as_tensors()
        coefficients = own.model.coefficients_of(p, torch)
        quantities = lowering.quantities(p, coefficients)

        def stored(name: str, values: Array) -> Tensor:
            if name not in quantities or name not in factors:
                return tensor(values)
            smooth: Tensor = quantities[name] * tensor(factors[name])
            return straight_through(smooth, tensor(values)) if exact else smooth

        paths = []
        for edge, synapses in enumerate(self.synapse_list):
            if (projection := synapses.projection).target != at:
                continue
            current = self.network.populations[projection.source].role == "current"
            parts = quantised.integers(edge)
            floors = exact and any(part.format and part.format.exponent < 0 for part in parts)
            floored = [
                dict(synapses.by_delay(synapses.in_pattern([part]))) for part in parts if floors
            ]
            port = neurons.step.ports.index(lowering.feeds(projection.port, current)[0].port)
            for later, gain in enumerate(lowering.gains(p, coefficients, projection.port, current)):
                values = synapses.scaled(gain * tensor(population.scale))
                values = (
                    straight_through(values, integers[edge]) if exact and not current else values
                )
                paths += [
                    Path(
                        projection.source,
                        port,
                        delay + later,
                        weigh,
                        [part[delay] for part in floored],
                    )
                    for delay, weigh in synapses.by_delay(values)
                ]
        registers = {name: stored(name, values) for name, values in neurons.registers.items()}
        ranges = value_ranges(neurons, quantised.circuit.port_ranges(at, peaks)) if exact else None
        step = TorchStep(neurons.step, registers, ranges, tensor(factors["v"]), self.surrogate, {})
        initial = [stored(name, neurons.initial[name]) for name in neurons.step.states]
        return Layer(
            step,
            initial,
            paths,
            (tensor(neurons.views["v"].unit), tensor(neurons.views["v"].origin)),
        )


def _require_trainable(network: Network, graph: Graph) -> None:
    problems = Problems(GraphError)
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
        trainable = population.role != "neurons" or isinstance(population.model, Lif)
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
