"""From the shared options to graphs, programs and inputs."""

from __future__ import annotations

import ast
import contextlib
import json
import math
import multiprocessing
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import neurocomp as nc
from neurocomp.base.errors import (
    FileError,
    GraphError,
    InputError,
    NeurocompError,
    choices,
    printable,
)
from neurocomp.base.units import run_size
from neurocomp.cli.options import COMPILING, READING, Shared
from neurocomp.cli.output import progress
from neurocomp.data.files import form_of, options_of
from neurocomp.fidelity.contract import has_real_neurons
from neurocomp.fidelity.excerpts import excerpt, telling_samples
from neurocomp.formats import GRAPH_SUFFIXES
from neurocomp.formats.table_files import suffix_of
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.runtime.inputs import input_nodes, read_batch

_DEFAULT_CODE_STEPS = 32
_CALIBRATION_SAMPLES = 128
_TABLE_OPTIONS = "header|rows|source|weight|signs?|ignore|delay|port|time_unit|undirected"
_FILE_OPTIONS: tuple[str, ...] = (
    "crop",
    "downsample",
    "sensor",
    "time_unit",
    "header",
    "columns",
    "samples",
)
_FILE_OPTIONS += ("first_neuron", "first_sample")


def is_program(path: Path) -> bool:
    """A program is saved under any name, so anything that is no kind of graph may be one."""
    return suffix_of(path) not in (*GRAPH_SUFFIXES, ".gz")


def load_graph(path: Path, shared: Shared) -> Graph:
    if path.suffix.lower() == ".ncp":
        raise FileError(
            f"{path}: it is a compiled program, but this needs the graph that it came from"
        )
    options = {name: shared[name] for name in READING if name in shared}
    for entry in options.pop("load_option", []):
        name, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"--load-option is {entry!r}; write it as NAME=VALUE")
        options[name] = _value_of(value)
    with _spelt_for_the_shell("--load-option {name}=...", _TABLE_OPTIONS):
        return nc.load(path, **options)


@contextlib.contextmanager
def _spelt_for_the_shell(form: str, names: str) -> Iterator[None]:
    """Where advice names one of these Python arguments, says how to give it here."""
    try:
        yield
    except FileError as error:
        if not (found := re.search(rf"\b({names})=", error.problems[-1])):
            raise
        option = form.format(name=found[1], flag=found[1].replace("_", "-"))
        advised = f"{error.problems[-1]} (here, write {option})"
        raise FileError(*error.problems[:-1], advised) from error


def _value_of(text: str) -> Any:
    """JSON, or Python as our messages spell it; anything else is text."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    if text in ("True", "False") or text.startswith(("{", "[", "(", "'")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return ast.literal_eval(text)
    return text


@contextlib.contextmanager
def blaming(path: Path | None, kind: type[NeurocompError] = GraphError) -> Iterator[None]:
    """Puts a file's name before the problems of what was read from it."""
    try:
        yield
    except kind as error:
        raise type(error)(
            *(f"{path}: {problem}" if path else problem for problem in error.problems)
        ) from error


def compile_options(graph: Graph, shared: Shared, steps: int | None, inputs: Any) -> dict[str, Any]:
    options = {name: shared[name] for name in (*COMPILING, "seed") if name in shared}
    if text := options.pop("tolerance", None):
        unbounded = text.lower() == "none"
        options["tolerance"] = None if unbounded else numbers_in(text, "--tolerance", float, 1)[0]
    return options | {"calibration": calibration(graph, shared, steps, inputs)}


def calibration(graph: Graph, shared: Shared, steps: int | None, inputs: Any) -> Any:
    """That which was given; or else a part of the inputs, unless the graph needs none."""
    if "calibration" in shared or inputs is None:
        return load_inputs(graph, shared, steps, "calibration")
    network = to_network(graph)
    if not has_real_neurons(network) or any(p.ranges for p in network.populations):
        return None
    batch = read_batch(network, inputs, steps, seed=shared.get("seed", 0))
    part = excerpt(network, batch.chosen(telling_samples(batch, _CALIBRATION_SAMPLES)))
    size = run_size(part.samples, part.steps)
    print(printable(f"note: calibrating on {size} of {shared['input']}"), file=sys.stderr)
    return part


def load_with_inputs(path: Path, shared: Shared, steps: int | None) -> tuple[nc.Program, Any]:
    if is_program(path):
        program = _saved_program(path, shared)
        return program, load_inputs(program, shared, steps)
    graph = load_graph(path, shared)
    with blaming(path):
        inputs = load_inputs(graph, shared, steps)
        options = compile_options(graph, shared, steps, inputs)
        with progress("compiling") as update:
            return nc.compile(graph, **options, on_stage=update), inputs


def _saved_program(path: Path, shared: Shared) -> nc.Program:
    program = nc.Program.load(path)
    same_chip = "chip" in shared and nc.load_chip(shared["chip"]).name == program.chip.name
    settled = {*READING, *COMPILING, "calibration"} - ({"chip"} if same_chip else set())
    for name in shared.keys() & settled:
        raise InputError(
            f"{path} is compiled already, so --{name.replace('_', '-')} cannot apply; "
            "give its graph"
        )
    return program


def numbers_in(text: str, option: str, kind: Any, count: int | None = None) -> list[Any]:
    with contextlib.suppress(ValueError):
        if len(values := [kind(part) for part in text.split(",")]) == (count or len(values)):
            return values
    raise InputError(
        f"{option} is {text!r}; it must be {count or 'some'} numbers with commas between"
    )


def load_inputs(model: Any, shared: Shared, steps: int | None, option: str = "input") -> Any:
    if (path := shared.get(option)) is None:
        return None
    form, encoding = form_of(model), "encode" in shared
    other = shared.get("calibration" if option == "input" else "input")
    options = _file_options(shared, path, other)
    with _spelt_for_the_shell("--{flag} ...", "|".join(_FILE_OPTIONS)):
        inputs = nc.data.load_inputs(path, form, steps, shared.get("key"), encoding, **options)
    with blaming(path, InputError):
        if encoding:
            inputs = _encoded(inputs, form, shared, steps or _DEFAULT_CODE_STEPS)
        read_batch(form, inputs, steps)
    return inputs


def load_labels(path: Path | None, shared: Shared) -> Any:
    return None if path is None else nc.data.load_labels(path, _samples(shared))


def _samples(shared: Shared) -> slice | None:
    if "samples" not in shared:
        return None
    if not (ends := re.fullmatch(r"(\d{0,18}):(\d{0,18})", shared["samples"])):
        raise InputError(f"--samples is {shared['samples']!r}; write it like 0:500")
    return slice(*(int(end) if end else None for end in ends.groups()))


def _file_options(shared: Shared, path: Path, other: Path | None) -> dict[str, Any]:
    """The options for this file, less those that are plainly meant for the other one."""
    options = {name: shared[name] for name in _FILE_OPTIONS if name in shared}
    for name, count in (("crop", 4), ("sensor", 2)):
        if name in options:
            options[name] = numbers_in(options[name], f"--{name}", int, count)
    if "header" in options:
        options["header"] = _value_of(options["header"])
    if "samples" in options:
        options["samples"] = _samples(shared)
    if other is None or not options:
        return options
    theirs = set(options_of(other)) - set(options_of(path))
    return {name: value for name, value in options.items() if name not in theirs}


def _encoded(values: Any, form: Any, shared: Shared, steps: int) -> Any:
    """One row of values for each sample; for a delta code, one for each step."""
    nodes = input_nodes(form)
    if len(nodes) != 1:
        raise InputError("--encode needs a network with one input node")
    ((name, node),) = nodes.items()
    values = values[name] if isinstance(values, dict) else values
    low, high = numbers_in(
        shared.get("value_range", "0,255" if values.dtype == np.uint8 else "0,1"),
        "--value-range",
        float,
        2,
    )
    *tuned, kind = shared["encode"].split("+")
    codes = {
        "rate": nc.coding.Rate,
        "poisson": nc.coding.Poisson,
        "latency": nc.coding.Latency,
        "phase": nc.coding.Phase,
    }
    if kind == "delta" and not tuned:
        if "threshold" not in shared:
            raise InputError("--encode delta needs --threshold")
        if node.size % 2 or values.size % (node.size // 2):
            raise InputError(
                "--encode delta needs two input neurons (up, down) for each column; the network "
                f"has {node.size}"
            )
        batched = values.ndim > 2
        spikes = nc.coding.Delta(shared["threshold"]).encode(values, batched)
        return spikes.reshape(*values.shape[: 1 + batched], -1)
    if kind not in codes or tuned not in ([], ["population"]):
        raise InputError(
            f"--encode is {shared['encode']!r}; "
            f"{choices(kind, [*codes, 'delta', 'population+rate'])}"
        )
    single = values.ndim < 2 or (not tuned and values.size == node.size)
    rows = values.reshape(1 if single else len(values), math.prod(values.shape[not single :]))
    if not rows.size or (node.size % rows.shape[1] if tuned else node.size != rows.shape[1]):
        raise InputError(
            f"each sample has {rows.shape[1]:,} values, which do not suit an input of {node.size:,}"
        )
    code = (
        nc.coding.Population(node.size // rows.shape[1], low, high).then(codes[kind](steps))
        if tuned
        else codes[kind](steps, low, high)
    )
    return code.encode(rows, True, shared.get("seed", 0)).reshape(len(rows), steps, *node.shape)


def executor_of(workers: int | None) -> Any:
    if workers is None:
        return contextlib.nullcontext()
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
