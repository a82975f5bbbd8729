"""The `.net` files of lava-dl's SLAYER. Their integers pass through unchanged."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, first_fraction, positive_number, whole_number
from neurocomp.base.errors import FileError
from neurocomp.formats.hdf5 import numbers_in, read_hdf5
from neurocomp.formats.node_link import plainest
from neurocomp.formats.slayer.layers import Layer, Sender, Signal, at_layer, read_layers, signals
from neurocomp.formats.slayer.neurons import IMAGINARY, NeuronReader
from neurocomp.formats.slayer.synapses import (
    DENSE,
    Shape,
    Synapses,
    as_matrix,
    dense_matrix,
    from_sources,
    read_synapses,
    scaled,
    values_of,
    with_values,
)
from neurocomp.frontend.graph import Graph
from neurocomp.targets.loihi.exact_weights import exact_parts
from neurocomp.targets.loihi.integer_lif import RELAY

Port: TypeAlias = dict[str, str]  # An edge's attribute, unless it leads to the first port.
_GRADED_RELAY = {"model": "loihi_sigma_delta", "stage": "relay"}


def read_slayer(
    path: Path,
    reset_interval: int = 0,
    reset_offset: int = 1,
    strict: bool = True,
    input_shape: tuple[int, ...] | None = None,
    step_ms: float = 1.0,
    weight_exp_bits: int = 3,
) -> Graph:
    """The nodes are "input", and "layer0", "layer1" and so on for each layer of neurons.

    With `reset_interval`, layer k is cleared as by LIFReset with `reset_offset + k`.
    `strict=False` fires at the threshold, as SLAYER did until July 2022.
    `weight_exp_bits` is WgtScaleBatchNorm's, which the file does not record.
    """
    layers = read_layers(read_hdf5(path, empty_groups=True).get("layer"))
    if input_shape is not None:
        input_shape = tuple(whole_number(n, "input_shape", 1) for n in np.ravel(input_shape))
    builder = _Builder(
        nx.MultiDiGraph(dt=positive_number(step_ms, "step_ms")),
        layers,
        whole_number(reset_interval, "reset_interval", 0),
        whole_number(reset_offset, "reset_offset", -(2**31)),
        strict,
        whole_number(weight_exp_bits, "weight_exp_bits", 0, 8),
    )
    *received, given = signals(layers, builder.add_input(input_shape))
    with_nodes = [layer for layer in layers if layer.node]
    for depth, layer in enumerate(with_nodes):
        with at_layer(layer.number):
            builder.add_layer(layer, received[layer.number], depth)
    builder.add_output(given)
    builder.require_spiking_senders()
    return plainest(builder.graph)


@dataclass(frozen=True)
class _Builder:
    graph: nx.MultiDiGraph[Any]
    layers: Sequence[Layer]
    reset_interval: int
    reset_offset: int
    strict: bool
    weight_exp_bits: int

    def add_input(self, input_shape: Shape | None) -> Signal:
        first = next(layer for layer in self.layers if layer.node)
        with at_layer(first.number):
            shape = self._input_shape(first, input_shape)
        sender, signed = "input", first.is_sdnn and first.kind != "input"
        current = {"kind": "current"} if signed or first.kind == "input" else {}
        self.graph.add_node("input", model="input", size=shape, **current)
        if signed:  # An input's spikes cannot be negative, and its currents use no synapses.
            sender = "changes"
            self.graph.add_node(sender, size=shape, **_GRADED_RELAY)
            self.graph.add_edge("input", sender, weight=1, connect="one_to_one", delay=0)
        self.graph.add_nodes_from(layer.node for layer in self.layers if layer.node)
        return Signal((Sender(sender, math.prod(shape), np.zeros(1)),), shape)

    def _input_shape(self, first: Layer, given: Shape | None) -> Shape:
        if given:
            return given
        if self.layers[0].kind == "input":
            return self.layers[0].shape
        joined = any(layer.kind == "concat" for layer in self.layers[: first.number])
        if first.kind in DENSE and not joined:
            return (max(numbers_in(first.fields, "weight").size // first.shape[0], 1),)
        raise FileError(
            "the file does not record the size of its input; pass input_shape=(C, H, W)"
        )

    def add_layer(self, layer: Layer, source: Signal, depth: int) -> None:
        if layer.kind == "average":
            self._add_average(layer, source)
            return
        inflows = list(self._inflows(layer, source))

        def stay_whole(exponents: Array) -> bool:
            weights = (values_of(scaled(synapses, exponents)) for _, synapses, *_ in inflows)
            return all(first_fraction(values) is None for values in weights)

        is_input = layer.kind == "input"
        reader = NeuronReader(layer.fields, layer.shape, is_input, self.weight_exp_bits, stay_whole)
        own, exponents = reader.read(self._is_graded(source))
        if own["model"] == "loihi_lif" and own.get("fires", True):
            own["strict"] = self.strict
        if self.reset_interval and layer.is_sdnn:
            raise FileError("SDNN neurons cannot be cleared; leave reset_interval out")
        if self.reset_interval:
            offset = (self.reset_offset + depth) % self.reset_interval
            own |= {"reset_interval": self.reset_interval, "reset_offset": offset}
        self.graph.add_node(layer.node, size=layer.shape, **own)
        if is_input:
            self.graph.add_edge("input", layer.node, weight=1, connect="one_to_one", delay=0)
        for node, synapses, steps, port in inflows:
            self._connect(node, str(layer.node), scaled(synapses, exponents), steps, port)

    def _inflows(self, layer: Layer, source: Signal) -> Iterator[tuple[str, Synapses, Array, Port]]:
        """Each node that feeds the layer, with its synapses, their steps and their port."""
        if layer.kind == "input":
            return
        parts: list[tuple[Mapping[str, Any], Port]] = [(layer.fields, {})]
        if IMAGINARY in layer.fields:
            parts.append(({**layer.fields, "weight": layer.fields[IMAGINARY]}, {"port": "imag"}))
        delay = layer.synaptic_delay
        for fields, port in parts:
            synapses = read_synapses(layer.kind, fields, source.shape, layer.shape)
            for sender, start, stop in _spans(source):
                own = delay[:, start:stop] if delay.ndim == 2 else delay
                yield sender.node, from_sources(synapses, start, stop), 1 + sender.delay + own, port
        if layer.kind == "dense_rec" or "weight_rec" in layer.fields:
            # SLAYER feeds a layer's spikes back before its axons delay them.
            loop = dense_matrix(layer.fields, "weight_rec", layer.shape, layer.shape)
            yield str(layer.node), loop, np.ones(1), {}

    def _connect(
        self, source: str, target: str, synapses: Synapses, steps: Array, port: Port
    ) -> None:
        synapses, delay = self._delayed(synapses, steps)
        if not (values := values_of(synapses)).size:
            self.graph.add_edge(source, target, weight=synapses, **port)
            return
        for part, exponent in exact_parts(values):
            weight = with_values(synapses, part)
            self.graph.add_edge(
                source, target, weight=weight, weight_exp=exponent, delay=delay, **port
            )

    def _delayed(self, synapses: Synapses, steps: Array) -> tuple[Synapses, Any]:
        """An edge's weight and delay, from steps for all, for each source or for each synapse."""
        if (steps == steps.flat[0]).all():
            return synapses, float(steps.flat[0]) * self.graph.graph["dt"]
        matrix = as_matrix(synapses)
        delay = np.broadcast_to(steps * self.graph.graph["dt"], matrix.shape)
        if not sparse.issparse(matrix):
            return matrix, delay
        matrix = sparse.csc_array(matrix)
        listed = matrix.tocoo()
        return matrix, with_values(matrix, delay[listed.row, listed.col])

    def _is_graded(self, signal: Signal) -> bool:
        graded = {"changes", *(layer.node for layer in self.layers if layer.is_sdnn)}
        kinds = {sender.node in graded for sender in signal.senders}
        if len(kinds) > 1:
            raise FileError("a concat of graded spikes and spikes of 1 cannot be read")
        return kinds.pop()

    def _add_average(self, layer: Layer, source: Signal) -> None:
        """A mean is no whole number, so this read-out alone is in real units."""
        (outputs,), size = layer.shape, math.prod(source.shape)
        if size % outputs:
            raise FileError(f"{size} neurons cannot be averaged in {outputs} equal groups")
        if self._is_graded(source):
            raise FileError("an average of graded spikes cannot be read")
        self.graph.add_node(layer.node, model="li", size=outputs, tau_mem=self.graph.graph["dt"])
        self._gather(source, str(layer.node), size // outputs)

    def _gather(self, source: Signal, target: str, group: int = 1) -> None:
        """Gives each neuron of `target` the mean of a group of sources, as their axons arrive."""
        size = math.prod(source.shape)
        places = np.arange(size)
        matrix = sparse.csc_array((np.full(size, 1 / group), (places // group, places)))
        for sender, start, stop in _spans(source):
            weight, delay = self._delayed(matrix[:, start:stop], sender.delay)
            self.graph.add_edge(sender.node, target, weight=weight, delay=delay)

    def add_output(self, given: Signal) -> None:
        last, *others = given.senders
        if others or last.delay.any():  # These need somewhere to arrive.
            relay = _GRADED_RELAY if self._is_graded(given) else {"model": "loihi_lif", **RELAY}
            self.graph.add_node("output", size=given.shape, **relay)
            self._gather(given, "output")
        self.graph.nodes["output" if "output" in self.graph else last.node]["output"] = True

    def require_spiking_senders(self) -> None:
        for layer in self.layers:
            own = self.graph.nodes[layer.node] if layer.node else {}
            silent = own.get("stage") in ("sigma", "readout") or not own.get("fires", True)
            if (silent or layer.kind == "average") and self.graph.out_degree(layer.node):
                raise FileError(
                    f"layer/{layer.number}: an Affine, average or sigma output sends no spikes, "
                    "so it can be read only as the last layer, with no delay"
                )


def _spans(signal: Signal) -> Iterator[tuple[Sender, int, int]]:
    start = 0
    for sender in signal.senders:
        yield sender, start, start + sender.size
        start += sender.size
