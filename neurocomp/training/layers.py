"""A population as training holds it: its learnt parameters, and its step for one batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.ir.ranges import value_ranges
from neurocomp.models.lif import Lif
from neurocomp.targets.quantising import Quantised
from neurocomp.targets.target import Trainable
from neurocomp.training.neurons import TorchStep
from neurocomp.training.surrogates import Surrogate, straight_through
from neurocomp.training.synapses import Synapses
from neurocomp.training.unrolling import Layer, Path


class Neurons(nn.Module):
    """A bias for each neuron, and one factor on each time constant: cores hold few profiles.

    With `channels`, the biases of each channel move together.
    """

    def __init__(self, model: Lif, size: int, slowest_steps: float, channels: int | None) -> None:
        super().__init__()
        self.model, self.size, self.slowest_steps = model, size, slowest_steps
        self.channels = channels
        self.bias = nn.Parameter(torch.tensor(np.resize(model.p.bias, size)))
        self.timed = ["tau_mem"] * model.leaks + ["tau_syn"] * bool(model.filtered.any())
        self.log_stretch = nn.Parameter(self.bias.new_zeros(len(self.timed)))

    def values(self) -> dict[str, Tensor]:
        values, dt = {"bias": self.bias + 0}, self.model.dt
        if self.channels:
            start = self.bias.new_tensor(np.resize(self.model.p.bias, self.size))
            moved = (self.bias - start).view(self.channels, -1).mean(dim=1)
            values["bias"] = start + moved.repeat_interleave(self.size // self.channels)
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


@dataclass
class Layers:
    """`integers` holds each edge's rounded weights, and `peaks` each input's largest value.

    Unless `exact`, nothing is rounded.
    """

    quantised: Quantised
    synapses: Sequence[Synapses]
    integers: Sequence[Tensor]
    peaks: Mapping[int, float]
    surrogate: Surrogate
    exact: bool

    def learning(self, at: int, own: Neurons) -> Layer:
        population, exact = self.quantised.populations[at], self.exact
        lowering, factors, tensor = population.formulas, population.factors, own.bias.new_tensor
        if not isinstance(lowering, Trainable):
            raise InputError("the chip cannot be trained for: its target has no Trainable formulas")
        # The lowering's own formulas, unrounded: on the chip they only lend their gradient.
        p = own.parameters_as_tensors()
        coefficients = own.model.coefficients_of(p, torch)
        quantities = lowering.quantities(p, coefficients)
        smooth = {
            name: quantities[name] * tensor(factors[name]) for name in factors.keys() & quantities
        }
        ports, paths = self.quantised.circuit.on_chip[at].step.ports, []
        for edge, synapses in self._into(at).items():
            projection = synapses.projection
            current = self.quantised.network.populations[projection.source].role == "current"
            parts = self.quantised.integers(edge)
            floors = exact and any(part.format and part.format.exponent < 0 for part in parts)
            floored = [
                dict(synapses.by_delay(synapses.in_pattern([part]))) for part in parts if floors
            ]
            port = ports.index(lowering.feeds(projection.port, current)[0].port)
            for later, gain in enumerate(lowering.gains(p, coefficients, projection.port, current)):
                values = synapses.scaled(gain * tensor(population.scale))
                if exact and not current:
                    values = straight_through(values, self.integers[edge])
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
        return self._layer(at, paths, smooth, tensor(factors["v"]))

    def fixed(self, at: int) -> Layer:
        """For a population that has nothing to learn, but passes gradients on."""
        ports = self.quantised.circuit.on_chip[at].step.ports
        paths = [
            Path(own.projection.source, ports.index(own.projection.port), delay, weigh, [])
            for edge, own in self._into(at).items()
            for delay, weigh in own.by_delay(self.integers[edge])
        ]
        return self._layer(at, paths, {}, self.integers[0].new_ones(1))

    def _into(self, at: int) -> dict[int, Synapses]:
        return {edge: own for edge, own in enumerate(self.synapses) if own.projection.target == at}

    def _layer(
        self, at: int, paths: list[Path], smooth: Mapping[str, Tensor], unit: Tensor
    ) -> Layer:
        circuit, tensor = self.quantised.circuit, unit.new_tensor
        neurons = circuit.on_chip[at]

        def stored(name: str, values: Array) -> Tensor:
            if name not in smooth:
                return tensor(values)
            return straight_through(smooth[name], tensor(values)) if self.exact else smooth[name]

        registers = {name: stored(name, values) for name, values in neurons.registers.items()}
        ranges = value_ranges(neurons, circuit.port_ranges(at, self.peaks)) if self.exact else None
        step = TorchStep(neurons.step, registers, ranges, unit, self.surrogate, {})
        initial = [stored(name, neurons.initial[name]) for name in neurons.step.states]
        view = neurons.views["v"]
        sizes = [
            Path(own.projection.source, 0, delay, weigh, [])
            for edge, own in (self._into(at) if neurons.in_order else {}).items()
            for delay, weigh in own.by_delay(self.integers[edge].abs())
        ]
        return Layer(
            step, initial, paths, (tensor(view.unit), tensor(view.origin)), neurons.in_order, sizes
        )
