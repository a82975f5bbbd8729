"""One step's inputs and outputs as flat rows, in the order of their nodes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from neurocomp.api.node_values import NodeValues
from neurocomp.base.arrays import Array, for_numpy, numbers
from neurocomp.base.errors import InputError
from neurocomp.ir.circuit import Circuit
from neurocomp.runtime.inputs import by_its_labels, input_nodes
from neurocomp.runtime.recording import default_variable

_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError, RuntimeError)


class InputRow:
    """Reads the usual forms of input quickly. It leaves the others to `run`."""

    def __init__(self, circuit: Circuit) -> None:
        nodes = input_nodes(circuit)
        self.names, self.sizes = tuple(nodes), [node.size for node in nodes.values()]
        self.shapes, self.width = tuple(node.shape for node in nodes.values()), sum(self.sizes)
        single = self.width == len(nodes)
        self.whole_shapes = set[tuple[int, ...]]([(self.width,)] * (single or len(nodes) == 1))
        self.whole_shapes |= {self.shapes[0], *[()] * single} if len(nodes) == 1 else set()
        self.values = NodeValues(dict(zip(self.names, self.shapes, strict=True)))

    def read(self, inputs: Any) -> Array | None:
        if not self.names:
            return np.zeros(0) if inputs is None else None
        try:
            if type(inputs) is dict:
                return self._by_name(inputs)
            inputs = by_its_labels(inputs, self.names)
            # As a plain dict, since a defaultdict would make up what is missing.
            return (
                self._by_name(dict(inputs)) if isinstance(inputs, Mapping) else self._whole(inputs)
            )
        except _UNUSUAL:
            return None

    def as_a_run(self, given: Any, names: Sequence[Hashable]) -> Array:
        """What is meant for these nodes, with an axis of one step first."""
        what = f"the input of {names[0]!r}" if len(names) == 1 else "the input"
        array = numbers(given, what)
        if len(names) == 1 and names[0] in self.names:
            shape = self.shapes[self.names.index(names[0])]
            if array.shape[-len(shape) :] != shape and (array.shape or (1,)) != (math.prod(shape),):
                raise InputError(f"{what} has shape {array.shape}, but one step's is {shape}")
        return array[None]

    def _whole(self, inputs: Any) -> Array | None:
        array = np.asarray(for_numpy(inputs))
        usual = array.shape in self.whole_shapes and array.dtype.kind in "biuf"
        return array.astype(np.float64, "C").ravel() if usual else None

    def _by_name(self, inputs: dict[Any, Any]) -> Array | None:
        if len(inputs) != len(self.names):
            return None
        if len(inputs) == 1:
            return self._whole(inputs[self.names[0]])
        row, values, at = np.empty(self.width), self.values, 0
        while (at := values.read(inputs, row, at)) < len(self.names):
            array, size = np.asarray(for_numpy(inputs[self.names[at]])), self.sizes[at]
            fits = array.shape == self.shapes[at] or (array.shape or (1,)) == (size,)
            if not (fits and array.dtype.kind in "biuf"):
                return None
            row[values.starts[at] : values.starts[at + 1]] = array.ravel()
            at += 1
        return row


class OutputRow:
    """Gives the outputs' integers the units, type and shape of a row of `result.output`."""

    def __init__(self, circuit: Circuit) -> None:
        nodes = [circuit.nodes[name] for name in circuit.nodes.outputs]
        self.width = sum(node.size for node in nodes)
        self.shape = nodes[0].shape if len(nodes) == 1 else (self.width,)
        units, origins, kinds = [], [], []
        for node in nodes:
            group = circuit.populations[node.population]
            unit: Any = group.neurons.spike_unit if group.neurons else 1
            origin: Any = 0.0
            kinds.append(np.dtype(np.int32 if unit == 1 else np.float64))
            if (variable := default_variable(group.variables)) != "spikes":
                view = circuit.on_chip[node.population].views[variable]
                unit, origin = (1, 0.0) if view.unit is None else (view.unit, view.origin)
                kinds[-1] = np.dtype(np.int64 if view.unit is None else np.float64)
            units.append(np.broadcast_to(unit, group.size)[node.span])
            origins.append(np.broadcast_to(origin, group.size)[node.span])
        self.unit, self.origin = np.concatenate(units), np.concatenate(origins)
        self.kind = np.result_type(*set(kinds))

    def blank(self) -> Array:
        return np.zeros(self.width + 1, np.int32)

    def read(self, stored: Array) -> Array:
        if self.kind.kind == "f":
            return np.asarray(stored[:-1] * self.unit + self.origin).reshape(self.shape)
        return stored[:-1].astype(self.kind, copy=False).reshape(self.shape)
