"""Records what each layer of neurons is given, and what it sends, step by step."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, failing_at
from neurocomp.formats.folding.affine import Shape
from neurocomp.formats.folding.cells import Cells
from neurocomp.pytorch.frameworks.base import Neurons
from neurocomp.pytorch.layouts import WrongLayout
from neurocomp.pytorch.tracing.borrowing import Forward
from neurocomp.pytorch.tracing.labels import (
    ELEMENTS,
    Traced,
    grid,
    sample_of,
    step_of,
    trailing_shape,
)
from neurocomp.pytorch.tracing.signals import Inexpressible, MixesSamples, Operand, Place, Signal
from neurocomp.pytorch.tracing.tracer import Tracer, numbers_of, tensors_in

PROVED_SAMPLES = 16
_UNREACHABLE = 1e4  # A threshold this high is how frameworks write a read-out.
VOLTAGE = "'s voltage"  # After a layer's name, as the name of a source.


class InnerState(Inexpressible):
    """A neuron's state other than its voltage."""


class Names:
    """Gives each node a name of its own."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(count := count + 1)}"
        self._taken.add(name)
        return name


@dataclass(eq=False)
class Layer:
    """`sent` has the first samples of each step, as (samples, elements)."""

    name: str
    place: Place
    neurons: Neurons
    shape: Shape
    cells: Cells
    spike_size: Array
    spikes: Signal
    voltage: Signal
    feedback: Operand | None = None
    drives: list[Operand] = field(default_factory=list)
    sent: list[Array] = field(default_factory=list)

    @property
    def never_resets(self) -> bool:
        v_th = self.cells.v_th
        return v_th is None or self.cells.reset == "none" or bool(np.min(v_th) >= _UNREACHABLE)


class Recorder:
    """A module that is called for two layers is two layers: its state tells them apart."""

    def __init__(self, tracer: Tracer, names: Names, samples: int) -> None:
        self.tracer, self.names, self.samples = tracer, names, samples
        self.layers: list[Layer] = []

    def recording(self, name: str, neurons: Neurons) -> Forward:
        forward, place = neurons.module.forward, Place(name, type(neurons.module).__name__)
        signature = inspect.signature(forward)

        def recorded(*args: Any, **kwargs: Any) -> Any:
            if not self.tracer.watching:
                return forward(*args, **kwargs)
            arguments = signature.bind(*args, **kwargs).arguments
            x = neurons.weighted(tensors_in(arguments)[0])
            with self.tracer.watch(False):
                drive = self._by_sample(place, neurons, self.tracer.traced(x))
                layer = self._continued(place, neurons.voltage_given(arguments))
                layer = layer or self._new_layer(place, neurons, x)
                self._take(layer, drive)
                result = forward(*args, **kwargs)
                self._label(layer, result, len(drive.labels))
                return result

        return recorded

    def _by_sample(self, place: Place, neurons: Neurons, x: Traced) -> Traced:
        """As (steps, samples, elements)."""
        if obstacle := self.tracer.obstacle_in(x.labels):
            in_doubt = isinstance(obstacle.cause, MixesSamples) and not self.layers
            advice = "" if self.layers else "; do that before the module is called"
            raise (WrongLayout if in_doubt else GraphError)(f"{obstacle}{advice}")
        x = Traced(*map(neurons.by_step, x))
        if x.labels[0].size % self.samples == 0:
            x = Traced(*(array.reshape(len(array), self.samples, -1) for array in x))
            expected = np.arange(self.samples)[:, None]
            if (sample_of(x.labels) == expected).all(where=x.labels > 0):
                return x
        raise WrongLayout(f"{place} does not get one row for each sample")

    def _continued(self, place: Place, voltage: Any) -> Layer | None:
        if not isinstance(voltage, torch.Tensor):
            return None
        if not (labels := self.tracer.traced(voltage).labels).any():
            return None
        for layer in self.layers:
            if layer.place == place and layer.voltage.start == labels.flat[0] & ELEMENTS:
                expected = self._labels(layer.voltage, len(layer.drives), 1)
                if np.array_equal(expected.ravel(), labels.ravel()):
                    return layer
        raise GraphError(f"{place} is given another voltage than the one that it left")

    def _new_layer(self, place: Place, neurons: Neurons, x: torch.Tensor) -> Layer:
        whole = neurons.by_step(np.broadcast_to(0, x.shape)).shape[1:]
        size = math.prod(whole) // self.samples
        shape = trailing_shape(whole, size)

        def flat(value: Any) -> Any:
            if not isinstance(value, torch.Tensor | np.ndarray):
                return value
            values = numbers_of(torch.as_tensor(value)).astype(np.float64)
            return np.broadcast_to(values, whole).ravel()[:size].copy()

        with failing_at(place, GraphError):
            cells = neurons.cells()
        cells = replace(cells, **{f.name: flat(getattr(cells, f.name)) for f in fields(cells)})
        name, signals = self.names.new(place.name or "neurons"), self.tracer.signals
        spike_size = np.asarray(flat(neurons.spike_size))
        voltage = signals.source(name + VOLTAGE, shape)
        spikes = voltage if cells.v_th is None else signals.source(name, shape, spike_size)
        layer = Layer(name, place, neurons, shape, cells, spike_size, spikes, voltage)
        layer.feedback = self._feedback(layer, x.new_zeros(whole))
        self.layers.append(layer)
        return layer

    def _feedback(self, layer: Layer, spikes: torch.Tensor) -> Operand | None:
        self.tracer.labels(spikes)[...] = self._labels(layer.spikes, 1, 1).reshape(spikes.shape)
        known = len(self.tracer.signals.listed)
        with self.tracer.watch():
            if (fed := layer.neurons.feedback(spikes)) is None:
                return None
        for signal in self.tracer.signals.listed[known:]:
            signal.uses = np.inf  # We trace it once, but the neurons apply it in each step.
        x = self._by_sample(layer.place, Neurons(None), self.tracer.traced(fed))
        return Operand.at(1, x.taken(0, 0).taken(0, 0))

    def _take(self, layer: Layer, drive: Traced) -> None:
        for values, labels in zip(*drive, strict=True):
            step = len(layer.drives) + 1
            if step_of(labels).max() > step:
                raise WrongLayout(
                    f"{layer.place} starts afresh, or runs, after what feeds it has taken more "
                    "steps; each layer must keep its state, and keep step with the input"
                )
            own = Operand.at(step, Traced(values[0], labels[0]))
            same = layer.drives and layer.drives[-1].equals(own)
            layer.drives.append(layer.drives[-1] if same else own)

    def _labels(self, signal: Signal, last: int, steps: int) -> Array:
        """As (steps, samples, elements), up to the step `last`."""
        counted = np.arange(last - steps, last) + 1
        return grid(self.samples, counted, signal.elements).swapaxes(0, 1)

    def _label(self, layer: Layer, result: Any, steps: int) -> None:
        if not (made := tensors_in(result)):
            raise GraphError(f"{layer.place} returns no spikes")
        neurons, now = layer.neurons, len(layer.drives)
        inner = InnerState("has state that is used, but a chip sends only spikes")
        for state in made[1:]:
            self.tracer.labels(state)[...] = self.tracer.obstacle(inner, place=layer.place)
        last, each = neurons.voltages(result)
        if last is not None:
            self.tracer.labels(last)[...] = self._labels(layer.voltage, now, 1).reshape(last.shape)
        for tensor, signal in ((each, layer.voltage), (made[0], layer.spikes)):
            if tensor is not None:
                labels = neurons.by_step(self.tracer.labels(tensor))
                labels[...] = self._labels(signal, now, steps).reshape(labels.shape)
        sent = neurons.by_step(numbers_of(made[0])).reshape(steps, self.samples, -1)
        layer.sent += list(sent[:, :PROVED_SAMPLES].copy())
