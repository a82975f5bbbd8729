"""One step's inputs and outputs as flat rows, in the order of their nodes."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from operator import attrgetter, countOf, iadd, itemgetter
from typing import Any, TypeAlias

import numpy as np

from neurocomp.base.arrays import NUMBER_TYPES, Array, for_numpy, numbers
from neurocomp.base.errors import InputError
from neurocomp.ir.circuit import Circuit
from neurocomp.runtime.inputs import input_nodes
from neurocomp.runtime.recording import default_variable

_LISTS = {list, tuple}
_UNUSUAL = (
    KeyError,
    TypeError,
    ValueError,
    OverflowError,
    RuntimeError,
    struct.error,
)
_shape_of = attrgetter("shape")


class _Group:
    """Nodes whose values come in one form and with equally many axes, and so are read together.

    Each form's method gives None for values of another form or shape.
    """

    def __init__(self, form: _Form, shapes: dict[Hashable, tuple[int, ...]], places: Array) -> None:
        self.form, self.shapes, self.places = form, list(shapes.values()), places
        self.values_of, self.single = itemgetter(*shapes), len(places) == len(shapes)
        self.pack = struct.Struct(f"{len(places)}d").pack
        # Those of all lists at each depth of nesting.
        self.lengths = [
            [shape[axis] for shape in self.shapes for _ in range(math.prod(shape[:axis]))]
            for axis in range(len(self.shapes[0]))
        ]

    def read(self, inputs: dict[Any, Any]) -> Array | None:
        values = self.values_of(inputs)
        return self.form(self, values if len(self.shapes) > 1 else (values,))

    def numbers(self, values: Sequence[Any]) -> Array | None:
        usual = len(values) == len(self.places) and NUMBER_TYPES.issuperset(map(type, values))
        return np.frombuffer(self.pack(*values)) if usual else None

    def lists(self, values: Sequence[Any]) -> Array | None:
        for lengths in self.lengths:
            if not _LISTS.issuperset(map(type, values)):
                return None
            if self.single:
                values = [only for (only,) in values]
            elif list(map(len, values)) == lengths:
                values = reduce(iadd, values, [])
            else:
                return None
        return self.numbers(values)

    def arrays(self, values: Sequence[Any]) -> Array | None:
        if countOf(map(type, values), np.ndarray) < len(values):
            return None
        if self.single:
            items = tuple(map(np.ndarray.item, values))
            real = type(sum(items)) in (int, float)  # Quicker than asking each.
            return np.frombuffer(self.pack(*items)) if real else None
        if list(map(_shape_of, values)) != self.shapes:
            return None
        joined = np.concatenate(values, 0 if len(self.lengths) == 1 else None)
        return joined if joined.dtype.kind in "biuf" else None

    def others(self, values: Sequence[Any]) -> Array | None:
        if any(_form_of(value) is not _Group.others for value in values):
            return None
        arrays = [np.asarray(for_numpy(value)) for value in values]
        return self.arrays(arrays) if all(own.dtype.kind in "biuf" for own in arrays) else None


_Form: TypeAlias = Callable[[_Group, Sequence[Any]], Array | None]


def _form_of(value: Any) -> _Form:
    if type(value) in NUMBER_TYPES:
        return _Group.numbers
    if type(value) in _LISTS and {_Group.numbers, _Group.lists}.issuperset(map(_form_of, value)):
        return _Group.lists
    plain = type(value) is np.ndarray and value.dtype.kind in "biuf"
    return _Group.arrays if plain else _Group.others


class InputRow:
    """Reads the usual forms of input quickly. It leaves the others to `run`."""

    def __init__(self, circuit: Circuit) -> None:
        nodes = input_nodes(circuit)
        self.names, self.sizes = tuple(nodes), [node.size for node in nodes.values()]
        self.shapes, self.width = tuple(node.shape for node in nodes.values()), sum(self.sizes)
        single = self.width == len(nodes)
        self.whole_shapes = set[tuple[int, ...]]([(self.width,)] * (single or len(nodes) == 1))
        self.whole_shapes |= {self.shapes[0], *[()] * single} if len(nodes) == 1 else set()
        self.groups: list[_Group] = []

    def read(self, inputs: Any) -> Array | None:
        if not self.names:
            return np.zeros(0) if inputs is None else None
        try:
            if type(inputs) is dict:
                return self._by_name(inputs)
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
        row = self._from_groups(inputs)
        if row is None:
            self.groups = self._grouped(inputs)
            row = self._from_groups(inputs)
        return row

    def _grouped(self, inputs: dict[Any, Any]) -> list[_Group]:
        """A loop hands each node the same form step after step, so this is seldom redone."""
        kinds: dict[tuple[_Form, int], tuple[dict[Hashable, tuple[int, ...]], list[int]]] = {}
        start = 0
        for name, shape, size in zip(self.names, self.shapes, self.sizes, strict=True):
            given = shape if np.ndim(for_numpy(inputs[name])) > 1 else (size,)
            shapes, places = kinds.setdefault((_form_of(inputs[name]), len(given)), ({}, []))
            shapes[name] = given
            places += range(start, start + size)
            start += size
        return [
            _Group(form, shapes, np.array(places)) for (form, _), (shapes, places) in kinds.items()
        ]

    def _from_groups(self, inputs: dict[Any, Any]) -> Array | None:
        row = np.empty(self.width)
        for group in self.groups:
            if (values := group.read(inputs)) is None:
                return None
            row[group.places] = values
        return row if self.groups else None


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
