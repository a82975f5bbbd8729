"""Writes a folder that runs a program with lava-nc alone. Names and numbers stay data."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError, InputError
from neurocomp.base.limits import MAX_RECORDING_BYTES
from neurocomp.ir import interpreter, learner
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.host import Injector, Port, Sources
from neurocomp.runtime.inputs import Batch, input_nodes, read_batch
from neurocomp_lava.lowering import Layout, Lowering, lower

STANDALONE = Path(__file__).parent / "standalone"
_COPIED = (
    "lava_compat.py",
    "network.py",
    "processes/__init__.py",
    "processes/derived.py",
    "processes/plastic.py",
)
# All that `export_lava` puts into its folder.
PROJECT_FILES = (
    *_COPIED,
    *("arithmetic/interpreter.py", "arithmetic/learner.py"),
    *("run.py", "network.json", "arrays.npz", "feeds.npz", "cores.csv"),
)
_FOLDERS = ("processes", "arithmetic")  # Lava runs each file of the first by itself.
_DEFAULT_STEPS = 100


class HostData(NamedTuple):
    sent: dict[int, Array]
    injected: dict[Port, Array]


def write_export(
    mapping: Mapping,
    folder: Path,
    inputs: Any,
    steps: int | None,
    layout: Layout,
    seed: int,
    overwrite: bool,
) -> Path:
    """The work of `nc.export_lava`."""
    circuit = mapping.circuit
    if inputs is None:
        nodes = input_nodes(circuit)
        inputs = {
            name: np.zeros((1, *node.shape), np.uint8) for name, node in nodes.items()
        } or None
        steps = _DEFAULT_STEPS if steps is None else steps
    batch, lowering = read_batch(circuit, inputs, steps, seed=seed), lower(mapping, layout)
    try:
        if folder.exists() and any(folder.iterdir()) and not overwrite:
            raise FileError(
                f"{folder}: it is not empty; choose another folder, or overwrite (--force)"
            )
        with tempfile.TemporaryDirectory() as draft:
            write_project(Path(draft), lowering, batch)
            shutil.copy(STANDALONE / "run.py", draft)
            _write_core_map(Path(draft), lowering)
            for name in _FOLDERS:
                (folder / name).mkdir(parents=True, exist_ok=True)
            for name in PROJECT_FILES:
                shutil.copy(Path(draft, name), folder / name)
    except OSError as error:
        raise FileError(f"{folder}: cannot write it ({error.strerror or error})") from error
    return folder


def write_project(folder: Path, lowering: Lowering, batch: Batch) -> HostData:
    circuit = lowering.circuit
    words = sum(
        g.size * (1 + (len(g.neurons.initial) if g.neurons else 0)) for g in circuit.populations
    )
    if (size := 4 * words * batch.samples * batch.steps) > MAX_RECORDING_BYTES:
        raise InputError(
            f"Lava's inputs and traces would take {size / 2**30:,.0f} GiB, past the limit of "
            f"{MAX_RECORDING_BYTES >> 30}; run fewer samples or steps at a time"
        )
    for name in _FOLDERS:
        (folder / name).mkdir()
    for name in _COPIED:
        shutil.copy(STANDALONE / name, folder / name)
    for module in (interpreter, learner):
        shutil.copy(str(module.__file__), folder / "arithmetic")

    sources = Sources(
        circuit, range(batch.first_sample, batch.first_sample + batch.samples), batch.seed
    )
    sent = sources.window(batch.window(circuit, 0, batch.steps), batch.steps)
    injected = Injector(circuit.injected, lowering.mapping.chip.arithmetic.accumulator_bits).window(
        sent
    )
    fed = [(sent[at], parts) for at, parts in lowering.parts.items() if at in sent]
    fed += [(injected[port], parts) for port, parts in lowering.injectors.items()]
    feeds: Any = {
        str(part.process): values[..., part.neurons] for values, parts in fed for part in parts
    }
    np.savez_compressed(folder / "feeds.npz", **feeds)

    outputs = [
        _output(lowering, name)
        for name in circuit.nodes.outputs
        if circuit.nodes[name].population in circuit.on_chip
    ]
    description = {
        "samples": batch.samples,
        "steps": batch.steps,
        "lag": circuit.lag,
        "cycle": lowering.cycle,
        "poisson": any(group.trains for group in circuit.populations),
        "seed": batch.seed,
        "first_sample": batch.first_sample,
        "learners": [
            {"name": p.name, "process": process, "unit": p.learning.unit or 1}
            | {"sources": p.pattern.sources, "targets": p.pattern.targets}
            for p, process in zip(circuit.plastic, lowering.learners, strict=True)
        ],
        "input": _input(lowering),
        "outputs": outputs,
        "processes": lowering.processes,
        "wires": lowering.wires,
    }
    _write_description(folder, description)
    return HostData(sent, injected)


def _write_description(folder: Path, description: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def stored(value: Any) -> Any:
        if sparse.issparse(value):
            value.sort_indices()
            return {"csr": [value.data, value.indices, value.indptr], "shape": value.shape}
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}

    (folder / "network.json").write_text(json.dumps(description, default=stored, indent=1), "utf-8")
    np.savez_compressed(folder / "arrays.npz", **arrays)


def _input(lowering: Lowering) -> dict[str, Any] | None:
    """How the script takes new spikes, where they are all that the host sends."""
    circuit = lowering.circuit
    hosts = [at for at, group in enumerate(circuit.populations) if not group.neurons]
    if (
        len(hosts) != 1
        or circuit.populations[hosts[0]].role != "spikes"
        or hosts[0] not in lowering.parts
    ):
        return None
    nodes, (part,) = list(input_nodes(circuit).values()), lowering.parts[hosts[0]]
    shape = nodes[0].shape if len(nodes) == 1 else (len(nodes),)
    return {"process": part.process, "shape": shape, "order": part.neurons}


def _output(lowering: Lowering, name: Hashable) -> dict[str, Any]:
    """Describes an output node, and marks its Processes for reading."""
    node = lowering.circuit.nodes[name]
    parts, neurons = lowering.parts[node.population], lowering.circuit.on_chip[node.population]
    order = np.argsort(np.concatenate([part.neurons for part in parts]))[node.span]
    output = {"node": str(name), "processes": [part.process for part in parts], "order": order}
    marks: dict[str, Any] = {"output": "spikes"}
    if neurons.step.spike is None:
        view = next(iter(neurons.views.values()))
        origin = view.read(np.zeros(node.size), node.span)
        output |= {"unit": view.read(np.ones(node.size), node.span) - origin, "origin": origin}
        marks = {"output": "v"}
        if lowering.processes[parts[0].process]["class"] == "Derived":
            marks["state"] = neurons.step.states.index(view.state)
    for part in parts:
        lowering.processes[part.process] |= marks
    return output


def _write_core_map(folder: Path, lowering: Lowering) -> None:
    mapping, rows = lowering.mapping, [np.zeros((0, 5), np.int64)]
    for at in lowering.circuit.on_chip:
        for process, neurons in lowering.parts[at]:
            cores = mapping.core[lowering.circuit.span(at)][neurons]
            numbers = np.full(len(cores), process), np.arange(len(cores))
            rows.append(np.column_stack([*numbers, cores, mapping.sites[cores, :2]]))
    np.savetxt(
        folder / "cores.csv",
        np.concatenate(rows),
        "%d",
        ",",
        header="process,neuron,core,x,y",
        comments="",
    )
