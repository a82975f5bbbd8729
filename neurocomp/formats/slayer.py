"""The `.net` files of lava-dl's SLAYER. Their integers pass through unchanged."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, positive_number, whole_number
from neurocomp.base.errors import FileError, Problems
from neurocomp.base.limits import MAX_NEURONS
from neurocomp.formats.hdf5 import group_in, numbers_in, read_hdf5, sizes_in, text_in
from neurocomp.formats.node_link import plainest
from neurocomp.frontend.conv import Conv2d
from neurocomp.frontend.graph import Graph
from neurocomp.targets.loihi.exact_weights import exact_parts
from neurocomp.targets.loihi.integer_lif import RELAY

_BIAS_EXPONENT = 6
_UNREADABLE = ("weight_rec", "bias_rec", "weight_scale")
_CONV_OPTIONS = ("stride", "padding", "dilation", "groups")


def read_slayer(
    path: Path,
    reset_interval: int = 0,
    reset_offset: int = 1,
    strict: bool = True,
    input_shape: tuple[int, ...] | None = None,
    step_ms: float = 1.0,
) -> Graph:
    """The nodes are "input", and "layer0", "layer1" and so on for each layer of neurons.

    With `reset_interval`, layer k is cleared as by LIFReset with `reset_offset + k`.
    `strict=False` fires at the threshold, as SLAYER does in training, where Lava fires above it.
    """
    layers = read_hdf5(path).get("layer")
    if not isinstance(layers, dict) or set(layers) != set(map(str, range(len(layers)))):
        raise FileError("it is not a lava-dl network, which has groups layer/0, layer/1 and so on")
    step_ms = positive_number(step_ms, "step_ms")
    reset_interval = whole_number(reset_interval, "reset_interval", 0)
    reset_offset = whole_number(reset_offset, "reset_offset", -(2**31))
    if input_shape is not None:
        input_shape = tuple(whole_number(n, "input_shape", 1) for n in np.ravel(input_shape))
    builder = _Builder(
        nx.MultiDiGraph(dt=step_ms), reset_interval, reset_offset, strict, input_shape
    )
    problems = Problems(FileError)
    for number in range(len(layers)):
        with problems.at(f"layer/{number}"):
            builder.add(group_in(layers, str(number)))
        problems.raise_any()
    return builder.finish()


@dataclass
class _Builder:
    graph: nx.MultiDiGraph[Any]
    reset_interval: int
    reset_offset: int
    strict: bool
    input_shape: tuple[int, ...] | None
    layers: int = 0
    last: str = "input"
    axon_delay: Array = field(default_factory=lambda: np.zeros(1))

    def add(self, layer: dict[str, Any]) -> None:
        kind = text_in(layer, "type")
        if kind == "flatten":
            return
        if kind not in ("input", "dense", "conv") or (kind == "input" and self.layers):
            raise FileError(
                f"a layer of type {kind!r} cannot be read here; dense, conv, flatten and input can"
            )
        for name in layer.keys() & _UNREADABLE:
            raise FileError(f"its {name!r} cannot be read")
        shape = sizes_in(layer, "shape")
        shape = (math.prod(shape),) if kind == "dense" else shape
        if kind != "input":
            _require_weights(kind, numbers_in(layer, "weight"), shape)
        name = f"layer{self.layers}"
        if not self.layers:
            current = {"kind": "current"} if kind == "input" else {}
            self.graph.add_node(
                "input", model="input", size=self._input_size(kind, layer, shape), **current
            )
        self.graph.add_node(name, size=shape, **self._neurons(kind, layer, shape))
        delay = numbers_in(layer, "delay", 0)
        synaptic = kind == "dense" and delay.ndim == 2 and delay.shape == layer["weight"].shape
        if synaptic and len(delay) != shape[0]:
            raise FileError(f"its weight has shape {delay.shape}, but it has {shape[0]} neurons")
        if kind == "input":
            self.graph.add_edge("input", name, weight=1, connect="one_to_one", delay=0)
        else:
            self._connect(name, kind, layer, delay if synaptic else np.zeros(1))
        self.axon_delay = np.zeros(1) if synaptic else _per_neuron(np.floor(delay), shape, "delay")
        self.last, self.layers = name, self.layers + 1

    def _input_size(
        self, kind: str, layer: dict[str, Any], shape: tuple[int, ...]
    ) -> tuple[int, ...]:
        if kind == "conv" and self.input_shape is None:
            raise FileError(
                "the file does not record the size of its input; pass input_shape=(C, H, W)"
            )
        flat = (layer["weight"].size // shape[0],) if kind == "dense" else shape
        return tuple(self.input_shape or flat)

    def _neurons(self, kind: str, layer: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
        neuron = group_in(layer, "neuron")
        model, number = text_in(neuron, "type"), partial(numbers_in, neuron)
        # An input layer's own weight and bias describe how to scale an image, not the neurons.
        bias = (
            _per_neuron(numbers_in(layer, "bias"), shape, "bias")
            if "bias" in layer and kind != "input"
            else 0
        )
        if model == "SDNN":
            stage = (
                "delta"
                if kind == "input"
                else "sigma"
                if number("sigma_output", 0).any()
                else "both"
            )
            own: dict[str, Any] = {
                "stage": stage,
                "activation": text_in(neuron, "activation", "relu"),
            }
            return {
                "model": "loihi_sigma_delta",
                "vth": number("vThMant"),
                "bias_mant": bias,
                **own,
            }
        if model not in ("CUBA", "LOIHI"):
            raise FileError(f"neurons of type {model!r} cannot be read; CUBA, LOIHI and SDNN can")
        if number("gradedSpike", 0).any() or number("refDelay", 1).max() > 1:
            raise FileError("CUBA neurons with graded spikes or a refractory delay cannot be read")
        own = {
            "du": number("iDecay") - 1.0,
            "dv": number("vDecay"),
            "vth": number("vThMant"),
            "strict": self.strict,
        }
        if self.reset_interval:
            own |= {
                "reset_interval": self.reset_interval,
                "reset_offset": self.reset_offset + self.layers,
            }
        return {"model": "loihi_lif", "bias_mant": bias, "bias_exp": _BIAS_EXPONENT, **own}

    def _connect(self, name: str, kind: str, layer: dict[str, Any], synaptic_delay: Array) -> None:
        source, weights = self.graph.nodes[self.last]["size"], layer["weight"]
        shape = (
            (math.prod(self.graph.nodes[name]["size"]), -1)
            if kind == "dense"
            else weights.shape[:4]
        )
        exponent_name = "wgtExp" if "wgtExp" in layer["neuron"] else "weight_exp"
        shift = numbers_in(layer["neuron"], exponent_name, 0)
        if kind == "dense" and weights.size != shape[0] * math.prod(source):
            raise FileError(f"its weight has shape {weights.shape}, but its input has {source}")
        steps = 1 + self.axon_delay + synaptic_delay
        steps = steps.flat[0] if (steps == steps.flat[0]).all() else steps
        parts = exact_parts(weights.reshape(shape))
        if np.any(shift < 0) and len(parts) > 1:
            raise FileError(
                "its weights need more than 8 bits, which a negative exponent cannot be split over"
            )
        for values, exponent in parts:
            weight: Any = values
            if kind == "conv":
                options: dict[str, Any] = {key: numbers_in(layer, key) for key in _CONV_OPTIONS}
                weight = Conv2d(values, **options)
                weight = weight.on(source).to_sparse().matrix() if np.ndim(steps) else weight
            delay = np.broadcast_to(
                steps * self.graph.graph["dt"], weight.shape if np.ndim(steps) else ()
            )
            if sparse.issparse(weight):
                delay = sparse.csr_array((delay[weight.nonzero()], weight.nonzero()), weight.shape)
            self.graph.add_edge(
                self.last,
                name,
                weight=weight,
                weight_exp=exponent + whole_number(shift.flat[0], exponent_name, -64, 64),
                delay=delay,
            )

    def finish(self) -> Graph:
        if not self.layers:
            raise FileError("it has no layer of neurons")
        if self.axon_delay.any():  # The last layer's delay needs somewhere to arrive.
            if self.graph.nodes[self.last]["model"] != "loihi_lif":
                raise FileError("a delay after a last layer of graded spikes cannot be read")
            size, delay = (
                self.graph.nodes[self.last]["size"],
                self.axon_delay * self.graph.graph["dt"],
            )
            self.graph.add_node("output", model="loihi_lif", size=size, **RELAY)
            self.graph.add_edge(self.last, "output", connect="one_to_one", delay=delay.squeeze())
        return plainest(self.graph)


def _require_weights(kind: str, weights: Array, shape: tuple[int, ...]) -> None:
    # SLAYER keeps a last axis for time, of length 1.
    kernel = weights.ndim >= 4 and weights.size == math.prod(weights.shape[:4])
    if not (kernel if kind == "conv" else weights.size % shape[0] == 0):
        raise FileError(f"its weight has shape {weights.shape}, which no {kind} layer {shape} has")


def _per_neuron(values: Array, shape: tuple[int, ...], what: str) -> Array:
    """From one value, one per channel, or one per neuron."""
    flat, size = np.ravel(values), math.prod(shape)
    if flat.size not in (1, shape[0], size) or size > MAX_NEURONS:
        raise FileError(f"it has {flat.size} values of {what} for neurons of shape {shape}")
    return flat if flat.size == 1 else np.repeat(flat, size // flat.size)
