"""A file's layers, and what each passes to the next."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError, failing_at
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.formats.hdf5 import group_in, numbers_in, sizes_in, text_in
from neurocomp.formats.slayer.neurons import IMAGINARY, per_neuron
from neurocomp.formats.slayer.synapses import DENSE, SPATIAL, Shape

_KINDS = ("input", *DENSE, *SPATIAL, "flatten", "concat", "average")
_UNREADABLE = ("bias_rec", "weight_scale")


class Sender(NamedTuple):
    """A node, and the steps by which its axons delay it: one number, or one per neuron."""

    node: str
    size: int
    delay: Array


class Signal(NamedTuple):
    """The spikes of some nodes, one after the other."""

    senders: tuple[Sender, ...]
    shape: Shape


@dataclass(frozen=True)
class Layer:
    """`node` is None for a layer that only rearranges spikes."""

    number: int
    kind: str
    fields: Mapping[str, Any]
    shape: Shape
    node: str | None
    axon_delay: Array
    synaptic_delay: Array

    @property
    def own_signal(self) -> Signal:
        return Signal((Sender(str(self.node), math.prod(self.shape), self.axon_delay),), self.shape)

    @property
    def is_sdnn(self) -> bool:
        neuron = self.fields.get("neuron")
        return isinstance(neuron, dict) and text_in(neuron, "type", "CUBA") == "SDNN"


def at_layer(number: int) -> AbstractContextManager[None]:
    return failing_at(f"layer/{number}", FileError)


def read_layers(groups: object) -> list[Layer]:
    if not isinstance(groups, dict) or set(groups) != set(map(str, range(len(groups)))):
        raise FileError("it is not a lava-dl network, which has groups layer/0, layer/1 and so on")
    layers: list[Layer] = []
    for number in range(len(groups)):
        with at_layer(number):
            node = f"layer{sum(layer.node is not None for layer in layers)}"
            layers.append(_layer(number, group_in(groups, str(number)), node))
    if not any(layer.node for layer in layers):
        raise FileError("it has no layer of neurons")
    return layers


def _layer(number: int, fields: Mapping[str, Any], node: str) -> Layer:
    if not fields:
        raise FileError("it is empty: SLAYER writes nothing for a KWTA block")
    kind, none = text_in(fields, "type"), np.zeros(1)
    if kind not in _KINDS:
        raise FileError(f"a layer of type {kind!r} cannot be read; {', '.join(_KINDS)} can")
    if kind == "input" and number:
        raise FileError("only the first layer can be an input")
    for name in fields.keys() & _UNREADABLE:
        raise FileError(f"its {name!r} cannot be read")
    if isinstance(fields.get("weight"), dict):
        if kind == "dense_rec" or "weight_rec" in fields:
            raise FileError("a recurrent layer with complex weights cannot be read")
        real, imag = (numbers_in(fields["weight"], part) for part in ("real", "imag"))
        fields = {**fields, "weight": real, IMAGINARY: imag}
    shape = () if kind == "flatten" else sizes_in(fields, "shape")
    if math.prod(shape) > MAX_NEURONS:
        raise FileError(f"its shape is {shape}; the limit is {MAX_NEURONS:,} neurons")
    if kind in ("flatten", "concat") or (kind == "input" and "neuron" not in fields):
        return Layer(number, kind, fields, shape, None, none, none)
    shape = (math.prod(shape),) if kind in (*DENSE, "average") else shape
    delay = np.floor(numbers_in(fields, "delay", 0).astype(np.float64))
    if delay.min() < 0:
        raise FileError(f"its delay is {delay.min():g}; it cannot be negative")
    if kind in DENSE and (weights := numbers_in(fields, "weight")).ndim == 2:
        # SLAYER writes one for each neuron. Lava also reads one for each synapse, or each input.
        per_input = delay.shape == weights.shape[1:] and delay.size not in (1, len(weights))
        if per_input or delay.shape == weights.shape:
            return Layer(number, kind, fields, shape, node, none, np.atleast_2d(delay))
    return Layer(number, kind, fields, shape, node, per_neuron(delay, shape, "delay"), none)


def signals(layers: Sequence[Layer], given: Signal) -> list[Signal]:
    """What each layer receives, and last what the network gives."""
    found = [given]
    for layer in layers:
        if layer.node:
            found.append(layer.own_signal)
        elif layer.kind == "concat":
            with at_layer(layer.number):
                found.append(_concatenation(layer, layers, found))
        elif layer.kind == "flatten":
            found.append(Signal(found[-1].senders, (math.prod(found[-1].shape),)))
        else:
            found.append(given)
    return found


def _concatenation(layer: Layer, layers: Sequence[Layer], found: Sequence[Signal]) -> Signal:
    """The layer before, unless it is listed, and then those listed. A later one closes a loop."""
    numbers = sizes_in(layer.fields, "layers", low=0)
    parts = [] if layer.number - 1 in numbers else [found[-1]]
    for number in numbers:
        if number < layer.number:
            parts.append(found[number + 1])
        elif number < len(layers) and layers[number].node:
            parts.append(layers[number].own_signal)
        else:
            raise FileError(f"it takes layer {number}, which is no earlier layer and no neurons")
    shapes, image = [part.shape for part in parts], layer.shape[1:]
    if sum(map(math.prod, shapes)) != math.prod(layer.shape) or (
        math.prod(image) > 1 and any(shape[1:] != image for shape in shapes)
    ):
        raise FileError(f"joining the channels of {shapes} does not give its shape {layer.shape}")
    return Signal(tuple(sender for part in parts for sender in part.senders), layer.shape)
