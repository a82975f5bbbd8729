"""Reads a file of inputs or labels for a given network."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from neurocomp.base.archive import open_zip, read_member
from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import FileError, choices
from neurocomp.base.files import PathLike, parsing, reading
from neurocomp.data.events import CAMERA_SUFFIXES, bin_events, read_events
from neurocomp.data.tables import table_as_array, table_as_events
from neurocomp.formats.spreadsheet import read_table
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.runtime.inputs import Form, input_nodes

_TABLES = (".csv", ".tsv", ".txt")


@runtime_checkable
class HasCircuit(Protocol):
    """A compiled program, whose class lies in a layer above this one."""

    @property
    def circuit(self) -> Circuit: ...


def load_inputs(
    path: PathLike,
    model: Graph | HasCircuit | Form,
    steps: int | None = None,
    key: str | None = None,
    any_width: bool = False,
    **binning: Any,
) -> Array | dict[Hashable, Array]:
    """What `run` takes, for `model`: a graph or a program. A `.npy` file is mapped, not read.

    `key` picks an array of an `.npz`. `binning` goes to `bin_events`; a step lasts the model's dt.
    With `any_width`, a table need not have a column for each input, as it is yet to be encoded.
    """
    path, form = Path(path), form_of(model)
    steps = None if steps is None else whole_number(steps, "steps", 1)
    nodes, suffix = input_nodes(form), path.suffix.lower()
    shape = next(iter(nodes.values())).shape if len(nodes) == 1 else (len(nodes),)
    loaded: Any = read_events(path) if suffix in CAMERA_SUFFIXES else None
    with reading(path):
        if not nodes:
            raise FileError("the network has no input node to take it")
        if suffix == ".npy":
            loaded = _mapped(path)
        elif suffix == ".npz":
            with open_zip(path) as file:
                names = [name.removesuffix(".npy") for name in file.namelist()]
                if key is None and all(str(name) in names for name in nodes):
                    return {name: read_member(file, f"{name}.npy") for name in nodes}
                loaded = read_member(
                    file, _pick(names, key, ("input", "inputs", "spikes", "events"))
                )
        elif suffix in _TABLES:
            events = table_as_events(table := read_table(path))
            loaded = (
                table_as_array(table, shape, form.dt, steps, any_width)
                if events is None
                else events
            )
        elif loaded is None:
            raise FileError(
                f"inputs are read from .npy, .npz, {', '.join(_TABLES + CAMERA_SUFFIXES)}"
            )
        if loaded.dtype.names:
            return bin_events(
                loaded, shape, **{"step_us": 1000 * form.dt, "steps": steps, **binning}
            )
        if binning:
            raise FileError(f"it holds no camera events, so {', '.join(binning)} cannot apply")
        return np.asarray(loaded)


def load_labels(path: PathLike) -> Array:
    """One class per sample, from `.npy`, `.npz` ("labels") or a table (its "label" column)."""
    path = Path(path)
    with reading(path):
        if path.suffix.lower() == ".npy":
            return np.array(_mapped(path))
        if path.suffix.lower() == ".npz":
            with open_zip(path) as file:
                names = [name.removesuffix(".npy") for name in file.namelist()]
                return read_member(file, _pick(names, None, ("labels", "label", "y")))
        table = read_table(path)
        # With a column left empty, "7," passes for one column that holds the number 7.
        if len(table.header) == 1 and "," in table.header[0].strip(","):
            raise FileError(f"its header, {table.header[0]!r}, names more columns than are filled")
        found = [0] if len(table.rows[0]) == 1 else table.find(["label", "labels", "class"])
        if len(found) != 1:
            raise FileError("labels need a table with one column, or with one named label")
        return np.array(table.numbers(found[0]))


def form_of(model: Graph | HasCircuit | Form) -> Form:
    if isinstance(model, Circuit | Network):
        return model
    return model.circuit if isinstance(model, HasCircuit) else to_network(model)


def _mapped(path: Path) -> Array:
    with parsing():
        return np.lib.format.open_memmap(path, "r")


def _pick(names: Sequence[str], key: str | None, usual: Sequence[str]) -> str:
    found = [
        name
        for name in names
        if name == key or (key is None and (len(names) == 1 or name in usual))
    ]
    if len(found) != 1:
        wanted = f"no array {key!r}" if key else f"no single array named like {usual[0]!r}"
        raise FileError(f"it has {wanted}; {choices(key, names)} (with key=, or --key)")
    return f"{found[0]}.npy"
