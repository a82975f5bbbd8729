"""Reads a dict of numbers, lists and arrays into one row, in machine code.

In Python, hundreds of small nodes take longer to read than the step takes to run. It calls
Python's stable C interface, and reads the public fields of NumPy's arrays.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import NUMBER_TYPES, Array
from neurocomp.base.intrinsics import (
    address,
    call,
    call_for_float,
    float32s,
    float64s,
    int8s,
    int16s,
    int32s,
    int64s,
    record,
    record_at,
    uint8s,
    uint16s,
)
from neurocomp.base.jit import atomic_kernel, helper

_FUNCTIONS = (
    "PyDict_GetItem PyList_Size PyList_GetItem PyTuple_Size PyTuple_GetItem "
    "PyFloat_AsDouble PyErr_Occurred PyErr_Clear"
)
_READER = record(_FUNCTIONS, "list tuple ndarray numbers number_count elements nodes node_count")
_NODE = record("name first size rank shape")
_ARRAY = record("data rank shape strides base dtype")  # After the header, as is a dtype's type.
_HEADER = object.__basicsize__  # It ends with the object's type.
_BYTE_ORDER, _SWAPPED = _HEADER + 10, ord(np.dtype(float).newbyteorder().byteorder)
_ELEMENTS = ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1", "?")
_ELEMENT_COUNT = len(_ELEMENTS)
_reader_at, _node_at, _array_at = map(record_at, (_READER, _NODE, _ARRAY))


class NodeValues:
    """It holds addresses, so it cannot be pickled."""

    def __init__(self, shapes: Mapping[Hashable, tuple[int, ...]]) -> None:
        self._kept: list[Any] = [names := tuple(shapes)]
        sizes = [math.prod(shape) for shape in shapes.values()]
        self.starts = np.cumsum([0, *sizes]).tolist()
        nodes = [
            (id(name), first, size, len(shapes[name]), self._keep(shapes[name]))
            for name, first, size in zip(names, self.starts, sizes, strict=False)
        ]
        numbers = [float, int, *NUMBER_TYPES - {float, int}]
        reader = (
            *(_address_of(name) for name in _FUNCTIONS.split()),
            *map(id, (list, tuple, np.ndarray)),
            *(self._keep([*map(id, numbers)]), len(numbers)),
            self._keep([id(np.dtype(own).type) for own in _ELEMENTS]),
            *(self._keep(nodes), len(nodes)),
        )
        self._reader = self._keep(reader)

    def _keep(self, values: Any) -> int:
        self._kept.append(array := np.array(values, np.int64))
        return address(array)

    def read(self, inputs: dict[Any, Any], row: Array, first: int) -> int:
        """From the node `first` on. It stops at one whose value is of another kind or shape, or
        is missing, and gives its number.
        """
        return _read(self._reader, id(inputs), row, first)


def _address_of(function: str) -> int | None:
    return ctypes.cast(ctypes.pythonapi[function], ctypes.c_void_p).value


@helper
def _place_among(wanted: int, types: int, count: int) -> int:
    place = 0
    while place < count and int64s(types)[place] != wanted:
        place += 1
    return place


@helper
def _type_of(value: int) -> int:
    return int(int64s(value + _HEADER - 8)[0])


@helper
def _number(reader: Any, value: int) -> float:
    """NaN for anything else, which the caller then reads in its own way."""
    if _place_among(_type_of(value), reader.numbers, reader.number_count) == reader.number_count:
        return math.nan
    number = call_for_float(reader.PyFloat_AsDouble, (value,))
    if number == -1 and call(reader.PyErr_Occurred, ()):
        call(reader.PyErr_Clear, ())
        return math.nan
    return float(number)


@helper
def _item(reader: Any, value: int, place: int, length: int) -> int:
    """0 unless it is a list or tuple of that length."""
    if _type_of(value) == reader.list and call(reader.PyList_Size, (value,)) == length:
        return int(call(reader.PyList_GetItem, (value, place)))
    if _type_of(value) == reader.tuple and call(reader.PyTuple_Size, (value,)) == length:
        return int(call(reader.PyTuple_GetItem, (value, place)))
    return 0


@helper
def _listed(reader: Any, value: int, shape: Any, rank: int, size: int, place: int) -> float:
    for axis in range(rank):
        size //= shape[axis]
        value = _item(reader, value, place // size, shape[axis])
        place %= size
        if not value:
            return math.nan
    return _number(reader, value)


@helper
def _from_list(reader: Any, value: int, node: Any, place: int) -> float:
    """Flat, or nested as the node's shape is."""
    flat = _item(reader, value, place, node.size)
    number = _number(reader, flat) if flat else math.nan
    if math.isnan(number):
        return _listed(reader, value, int64s(node.shape), node.rank, node.size, place)
    return number


@helper
def _element(kind: int, at: int) -> float:
    """`kind` is a place in `_ELEMENTS`."""
    if kind < 2:
        return float(float32s(at)[0] if kind else float64s(at)[0])
    if kind < 4:
        return float(int32s(at)[0] if kind == 3 else int64s(at)[0])
    if kind < 6:
        return float(int8s(at)[0] if kind == 5 else int16s(at)[0])
    if kind < 8:
        return float(uint8s(at)[0] if kind == 7 else uint16s(at)[0])
    return 1.0 if uint8s(at)[0] else 0.0


@helper
def _from_array(reader: Any, array: Any, node: Any, row: Array) -> bool:
    rank, shape, strides = array.rank & 0xFFFFFFFF, int64s(array.shape), int64s(array.strides)
    kind = _place_among(int64s(array.dtype + _HEADER)[0], reader.elements, _ELEMENT_COUNT)
    fits = rank == node.rank
    for axis in range(rank * fits):
        fits &= shape[axis] == int64s(node.shape)[axis]
    fits |= rank < 2 and node.size == (shape[0] if rank else 1)
    if not fits or kind == _ELEMENT_COUNT or uint8s(array.dtype)[_BYTE_ORDER] == _SWAPPED:
        return False
    for place in range(node.size):
        at, left = array.data, place
        for axis in range(rank - 1, 0, -1):
            at += left % shape[axis] * strides[axis]
            left //= shape[axis]
        row[node.first + place] = _element(kind, at + left * strides[0] if rank else at)
    return True


@atomic_kernel
def _read(address: int, inputs: int, row: Array, first: int) -> int:
    reader = _reader_at(address, 0)
    for at in range(first, reader.node_count):
        node = _node_at(reader.nodes, at)
        value = call(reader.PyDict_GetItem, (inputs, node.name))
        if not value:
            return at
        if _type_of(value) == reader.ndarray:
            if not _from_array(reader, _array_at(value + _HEADER, 0), node, row):
                return at
            continue
        for place in range(node.size):
            number = _number(reader, value) if node.size == 1 else math.nan
            if math.isnan(number):
                number = _from_list(reader, value, node, place)
            if math.isnan(number):
                return at
            row[node.first + place] = number
    return int(reader.node_count)
