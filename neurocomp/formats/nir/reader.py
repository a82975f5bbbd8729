"""`nc.from_nir`, and the reader of NIR files, which takes the same options."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from neurocomp.base.arrays import numbers, positive_number, tensor_as_array, whole_number
from neurocomp.base.errors import FileError, GraphError, InputError, NeurocompError, choices
from neurocomp.formats.hdf5 import read_hdf5
from neurocomp.formats.nir import structure
from neurocomp.formats.nir.importer import Importer
from neurocomp.formats.nir.neurons import Stepping
from neurocomp.formats.nir.rules import EXPORTERS, PLAIN
from neurocomp.frontend.graph import Graph
from neurocomp.ir.parameters import Option


class NirGraph(Protocol):
    """A `nir.NIRGraph`."""

    @property
    def edges(self) -> object: ...

    def to_dict(self) -> Mapping[str, object]: ...


def from_nir(nir_graph: NirGraph, **options: Any) -> Graph:
    """The graph of a `nir.NIRGraph`. It takes the options that `nc.load` takes for a NIR file."""
    if not (hasattr(nir_graph, "edges") and hasattr(nir_graph, "to_dict")):
        raise GraphError(
            f"expected a nir.NIRGraph, not {type(nir_graph).__name__}; nc.load reads a file, "
            "and nc.from_torch a PyTorch module"
        )
    known = list(inspect.signature(read_nir).parameters)[1:]
    for name in options.keys() - set(known):
        raise InputError(f"from_nir takes no option {name!r}; {choices(name, known)}")
    try:
        fields = nir_graph.to_dict()
    except (RuntimeError, TypeError) as error:  # It copies each node, which some tensors refuse.
        raise GraphError(
            f"NIR cannot list this graph's values ({str(error)[:200]}); give them as NumPy arrays"
        ) from error
    try:
        return read_nir(_as_stored(fields), **options)
    except NeurocompError as error:
        raise GraphError(*error.problems) from error


def _as_stored(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dicts of arrays, as a file gives them. Exporters leave tensors and None in nodes."""
    return {
        str(name): _as_stored(value)
        if isinstance(value, Mapping)
        else np.array(tensor_as_array(value) if hasattr(value, "detach") else value)
        for name, value in fields.items()
        if value is not None and name != "metadata"
    }


def read_nir(
    source: Path | dict[str, Any],
    dt: float | None = None,
    exporter: str | None = None,
    reset: str | None = None,
    step_ms: float = 1.0,
    readout: bool = False,
    reset_delay: bool = True,
    max_spikes: int | None = None,
    v_min: float | None = None,
    input_kind: str = "spikes",
) -> Graph:
    """docs/importing.md explains the options."""
    if exporter is not None and (exporter := str(exporter).lower()) not in EXPORTERS:
        raise FileError(f"exporter is {exporter!r}; {choices(exporter, EXPORTERS)}")
    rule = PLAIN if exporter is None else EXPORTERS[exporter]
    if (step := rule.usual_dt if dt is None else dt) is None:
        raise FileError(
            "NIR does not record the time step, and a wrong one gives chance accuracy; pass "
            f"exporter= ({', '.join(EXPORTERS)}) or dt=, the step in the file's unit of time"
        )
    if reset is not None:
        Option(("value", "subtract")).read("reset", reset, ())
    for name, flag in {"readout": readout, "reset_delay": reset_delay}.items():
        Option((False, True)).read(name, flag, ())
    if v_min is not None and numbers(v_min, "v_min").ndim:
        raise InputError("v_min must be one number")
    stepping = Stepping(
        exporter,
        positive_number(step, "dt"),
        reset or rule.usual_reset,
        reset_delay,
        None if max_spikes is None else whole_number(max_spikes, "max_spikes", 1),
        v_min,
    )
    step_ms = positive_number(step_ms, "step_ms")
    stored = read_hdf5(source).get("node") if isinstance(source, Path) else source
    if not isinstance(stored, dict) or "nodes" not in stored or "edges" not in stored:
        raise FileError("it holds no NIR graph")
    note = (
        f"read from NIR by the {exporter or 'plain'} rule, with dt = {stepping.step:g} and reset "
        f"= {stepping.reset!r}; a step stands for {step_ms:g} ms"
    )
    if rule.leaves_out:
        note += f"; this exporter drops {rule.leaves_out}, so the model must have had none"
    flat = structure.flatten(stored, rule.sums)
    return Importer(flat, stepping, step_ms, readout).graph(input_kind, note)
