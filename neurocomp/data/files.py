"""Reads a file of inputs or labels for a given network."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from neurocomp.base.archive import open_zip, read_member
from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import FileError, choices
from neurocomp.base.files import PathLike, parsing, reading
from neurocomp.data.binning import Sensor, bin_events
from neurocomp.data.clocks import clocks_of
from neurocomp.data.event_tables import table_as_events
from neurocomp.data.events import CAMERA_SUFFIXES, read_recording
from neurocomp.data.heidelberg import (
    HEIDELBERG_SUFFIXES,
    checked_samples,
    heidelberg_inputs,
    heidelberg_labels,
)
from neurocomp.data.tables import (
    LABELS,
    SAMPLE,
    Wanted,
    holds_events,
    require_numbered_in_order,
    table_as_array,
)
from neurocomp.formats.spreadsheet import Header
from neurocomp.formats.table import Names, Table, is_number, names_in
from neurocomp.formats.table_files import TABLE_SUFFIXES, read_table, suffix_of
from neurocomp.formats.time_units import unit_named
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.runtime.inputs import Form, input_nodes

_ARRAYS = (".npy", ".npz")
_BINNING = ("step_us", "crop", "downsample", "start_us", "sensor")
_FIRSTS = ("first_neuron", "first_sample")
_OPTIONS = {
    **dict.fromkeys(_ARRAYS, (*_BINNING, "time_unit")),
    **dict.fromkeys(TABLE_SUFFIXES, (*_BINNING, "time_unit", "header", "columns", *_FIRSTS)),
    **dict.fromkeys(CAMERA_SUFFIXES, _BINNING),
    **dict.fromkeys(HEIDELBERG_SUFFIXES, (*_BINNING, "samples")),
}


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
    *,
    time_unit: str | None = None,
    header: Header = None,
    columns: Names | None = None,
    samples: slice | None = None,
    first_neuron: int | None = None,
    first_sample: int | None = None,
    **binning: Any,
) -> Array | dict[Hashable, Array]:
    """What `run` takes, for `model`: a graph or a program. A `.npy` file is mapped, not read.

    `key` picks an array of an `.npz`, `columns` those of a table, and `samples` a part of a
    Heidelberg set. `binning` goes to `bin_events`; a step lasts the model's dt. With `any_width`,
    a table need not have a column for each input, as it is yet to be encoded. docs/files.md says
    when the other options are needed.
    """
    path, form = Path(path), form_of(model)
    steps = None if steps is None else whole_number(steps, "steps", 1)
    nodes, suffix, time_unit = input_nodes(form), _kind_of(path), unit_named(time_unit)
    given = {"time_unit": time_unit, "header": header, "columns": columns, "samples": samples}
    firsts: dict[str, Any] = {
        name: whole_number(first, name, 0)
        for name, first in zip(_FIRSTS, (first_neuron, first_sample), strict=True)
        if first is not None
    }
    given |= firsts
    with reading(path):
        if not nodes:
            raise FileError("the network has no input node to take it")
        _require_options(suffix, [*binning, *(name for name in given if given[name] is not None)])
        wanted, sensor = replace(_wanted(form, any_width), **firsts), None
        timing: dict[str, Any] = {"step_us": 1000 * form.dt, "steps": steps}
        if suffix in HEIDELBERG_SUFFIXES:
            return heidelberg_inputs(path, wanted.shape, samples, **timing | binning)
        if suffix in CAMERA_SUFFIXES:
            loaded, sensor = read_recording(path)
        elif suffix == ".npy":
            loaded = _mapped(path)
        elif suffix == ".npz":
            with open_zip(path) as file:
                names = [name.removesuffix(".npy") for name in file.namelist()]
                if key is None and all(str(name) in names for name in nodes):
                    return {name: read_member(file, f"{name}.npy") for name in nodes}
                loaded = read_member(
                    file, _pick(names, key, ("input", "inputs", "spikes", "events"))
                )
        else:
            loaded, sensor = _from_table(path, wanted, steps, time_unit, header, columns)
            time_unit = "us" if loaded.dtype.names else None
        if loaded.dtype.names:
            known: dict[str, Any] = {"sensor": sensor, "time_unit": time_unit}
            return bin_events(loaded, wanted.shape, **timing | known | binning)
        if unused := [*binning, *["time_unit"] * bool(time_unit)]:
            raise FileError(f"it holds no camera events, so {', '.join(unused)} cannot apply")
        return np.asarray(loaded)


def options_of(path: Path) -> Sequence[str]:
    """The options of `load_inputs` that this file may have a use for."""
    if suffix_of(path) == ".npy":
        with reading(path):
            if not _mapped(path).dtype.names:
                return ()
    return _OPTIONS.get(_kind_of(path), ())


def _kind_of(path: Path) -> str:
    """NEST's recordings are tables, but have the suffix of a camera's."""
    if suffix_of(path) != ".dat":
        return suffix_of(path)
    with reading(path), path.open("rb") as file:
        return ".txt" if file.read(6) == b"# NEST" else ".dat"


def _require_options(suffix: str, names: Sequence[str]) -> None:
    if suffix not in _OPTIONS:
        raise FileError(
            f"inputs are read from {', '.join(_OPTIONS)}; only a table of text may be gzipped"
        )
    for name in names:
        if name not in _OPTIONS[suffix]:
            raise FileError(
                f"a {suffix} file takes no option {name!r}; {choices(name, _OPTIONS[suffix])}"
            )


def _wanted(form: Form, any_width: bool) -> Wanted:
    nodes = input_nodes(form)
    names = [str(name) for name in nodes] if len(nodes) > 1 else []
    shape = (len(names),) if names else next(iter(nodes.values())).shape
    roles = {form.populations[node.population].role for node in nodes.values()}
    return Wanted(names, shape, form.dt, "current" in roles, any_width)


def _from_table(
    path: Path,
    wanted: Wanted,
    steps: int | None,
    time_unit: str | None,
    header: Header,
    columns: Names | None,
) -> tuple[Array, Sensor | None]:
    table = read_table(path, wanted.is_title, header)
    if columns is not None:
        picked = [table.column(name) for name in names_in(columns, "columns")]
        times = [*table.find([""]), *clocks_of(table)]
        table = table.only([*(at for at in times if at not in picked), *picked])
    elif table.header and not wanted.names:
        require_numbered_in_order(table)
    wanted = replace(wanted, picked=columns is not None)
    if holds_events(table, wanted):
        return table_as_events(table, time_unit)
    return table_as_array(table, wanted, steps, time_unit, header), None


def load_labels(path: PathLike, samples: slice | None = None, header: Header = None) -> Array:
    """One class per sample: from `.npy`, `.npz` ("labels"), a table or a Heidelberg set."""
    path, part = Path(path), checked_samples(samples)
    with reading(path):
        if (suffix := suffix_of(path)) in HEIDELBERG_SUFFIXES:
            return heidelberg_labels(path, samples)
        if suffix == ".npy":
            labels = np.array(_mapped(path))
        elif suffix == ".npz":
            with open_zip(path) as file:
                names = [name.removesuffix(".npy") for name in file.namelist()]
                labels = read_member(file, _pick(names, None, ("labels", "label", "y")))
        else:
            labels = _labels_in(read_table(path, lambda cell: cell.lower() in LABELS, header))
        return labels if samples is None else np.atleast_1d(labels)[part]


def _labels_in(table: Table) -> Array:
    named = [at for at in range(len(table.columns)) if at not in table.find([""])]
    found = named if len(named) == 1 else table.find(LABELS)
    if len(found) != 1:
        raise FileError("labels need a table with one column, or with a header that names a label")
    if len(table.columns) == 1:
        table.require_no_gaps()
        if table.header and any(map(is_number, table.header[0].split()[1:])):
            raise FileError(f"its first row, {table.header[0]!r}, may be a label or a title")
    labels = table.numbers(found[0])
    for at in filter(table.is_numeric, table.find([*SAMPLE, "id", "index", "row", ""])):
        numbered = table.numbers(at)
        # Other ids may be anything, unless they number just these rows.
        places = at in table.find(SAMPLE) or np.ptp(numbered) == len(set(numbered)) - 1
        if at not in found and places and (np.diff(numbered) <= 0).any():
            raise FileError(
                f"{table.title(at)} is out of order; sort the rows by it, or delete it if they "
                "are in the order of the inputs"
            )
    return labels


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
