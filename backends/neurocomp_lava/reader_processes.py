"""Finds the Processes of a Lava network, looking inside those that are made of others."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from neurocomp.base.errors import GraphError

FIXED, FLOATING = TAGS = ("fixed_pt", "floating_pt")
LIF, LIF_RESET, LIF_REFRACTORY = (f"lif.process.LIF{end}" for end in ("", "Reset", "Refractory"))
SIGMA, DELTA, SIGMA_DELTA = (f"sdn.process.{name}" for name in ("Sigma", "Delta", "SigmaDelta"))
CONV, SOURCE, SINK = "conv.process.Conv", "io.source.RingBuffer", "io.sink.RingBuffer"
TERNARY, ATRLIF = "lif.process.TernaryLIF", "atrlif.process.ATRLIF"
RF, RF_IZ = RESONATORS = "rf.process.RF", "rf_iz.process.RF_IZ"
LEARNING_LIF, LEARNING_DENSE = "lif.process.LearningLIF", "dense.process.LearningDense"
LIFS = (LIF, LIF_RESET, LIF_REFRACTORY, LEARNING_LIF)
NEURONS = (*LIFS, TERNARY, ATRLIF, *RESONATORS, SIGMA, DELTA, SIGMA_DELTA)
SYNAPSES = (
    *("dense.process.Dense", "dense.process.DelayDense", LEARNING_DENSE),
    *("sparse.process.Sparse", "sparse.process.DelaySparse", CONV),
)
STOCK = (*NEURONS, *SYNAPSES, SOURCE, SINK, "io.sink.Read", "monitor.process.Monitor")


def kind_of(process: Any) -> str:
    return f"{type(process).__module__}.{type(process).__name__}".removeprefix("lava.proc.")


@dataclass
class Processes:
    """`leaves` are not made of others. `models` has the sub-process model of each that is."""

    leaves: list[Any] = field(default_factory=list)
    models: dict[Any, Any] = field(default_factory=dict)
    holders: dict[Any, tuple[Any, str]] = field(default_factory=dict)

    def lineage(self, process: Any) -> Iterator[Any]:
        """The Process, and each that it lies within."""
        yield process
        if process in self.holders:
            yield from self.lineage(self.holders[process][0])

    def name(self, process: Any) -> str:
        """Its own; within another, `holder.attribute`, since Lava renames those as it compiles."""
        if process not in self.holders:
            return str(process.name)
        holder, attribute = self.holders[process]
        return f"{self.name(holder)}.{attribute}"


@contextmanager
def opened(start: Any, tag: str | None) -> Iterator[Processes]:
    """Everything connected to `start`.

    A sub-process model wires itself to its Process. That is undone on leaving, or Lava would later
    run the inner Processes twice.
    """
    found, seen, waiting = Processes(), {start}, [start]
    with ExitStack() as undo:
        while waiting:
            process = waiting.pop()
            inner = _expand(process, tag, found, undo.callback)
            if inner is None:
                found.leaves.append(process)
            for attribute, member in inner or ():
                if member not in found.lineage(process):
                    found.holders.setdefault(member, (process, attribute))
            for other in (*_neighbours(process), *(member for _, member in inner or ())):
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)
        found.leaves.sort(key=lambda process: process.id)
        yield found


def _ports(process: Any) -> list[Any]:
    kinds = process.in_ports, process.out_ports, process.ref_ports, process.var_ports
    return [port for kind in kinds for port in kind.members]


def _neighbours(process: Any) -> Iterator[Any]:
    waiting = _ports(process)
    seen = set(waiting)
    while waiting:
        port = waiting.pop()
        for other in {*port.in_connections, *port.out_connections} - seen:
            seen.add(other)
            if type(other).__name__ in ("ReshapePort", "TransposePort", "ConcatPort"):
                waiting.append(other)
            elif other.process is not None:
                yield other.process


def _members(holder: Any) -> Iterator[tuple[str, Any]]:
    """The Processes that an object holds, alone or in lists, by attribute."""
    base = sys.modules["lava.magma.core.process.process"].AbstractProcess
    for name, value in vars(holder).items():
        if isinstance(value, list | tuple):
            yield from ((f"{name}.{k}", p) for k, p in enumerate(value) if isinstance(p, base))
        elif isinstance(value, base) and name != "parent_proc" and not name.startswith("_"):
            yield name, value


def _expand(
    process: Any, tag: str | None, found: Processes, later: Callable[..., object]
) -> list[tuple[str, Any]] | None:
    """The Processes within one, once wired; None if it has no sub-process model."""
    if kind_of(process) in STOCK:
        return None
    if process.model_class:  # Lava has run it.
        if not hasattr(process.model_class, "find_sub_procs"):
            return None
        found.models[process] = process.model_class
        inner = zip(process.procs.member_names, process.procs.members, strict=True)
        return [*inner, *_members(process)]
    if (model := _model_of(process, tag)) is None:
        return None
    for own in (process, *(member for _, member in _members(process))):
        for part in (own, own.proc_params, *own.vars.members, *_ports(own)):
            later(_restore, part, {name: _copy(value) for name, value in vars(part).items()})
    found.models[process] = model
    return [*_members(model(process)), *_members(process)]


def _copy(value: Any) -> Any:
    return value.copy() if type(value) in (list, dict) else value


def _restore(part: Any, state: dict[str, Any]) -> None:
    vars(part).clear()
    vars(part).update(state)


def _subclasses(base: Any) -> Iterable[Any]:
    for child in base.__subclasses__():
        yield child
        yield from _subclasses(child)


def _model_of(process: Any, tag: str | None) -> Any:
    """Lava would run every file beside the Process's to find this. We import only `models`."""
    package = type(process).__module__.rpartition(".")[0]
    if package and importlib.util.find_spec(f"{package}.models"):
        importlib.import_module(f"{package}.models")
    defined = _subclasses(
        importlib.import_module("lava.magma.core.model.model").AbstractProcessModel
    )
    # Of two with one name, the later replaced the earlier, as in a notebook.
    models = [*{m.__name__: m for m in defined if m.implements_process is type(process)}.values()]
    if not any(hasattr(model, "find_sub_procs") for model in models):
        return None
    fitting = [model for model in models if tag in model.tags] or [
        model for model in models if tag is None or not set(model.tags) & set(TAGS)
    ]
    if len(fitting) != 1:
        listed = ", ".join(f"{model.__name__} (tags {model.tags})" for model in models)
        raise GraphError(
            f"{process.name}: tag={tag!r} does not pick one of its models: {listed}; "
            "run a step in Lava first, and its choice is read"
        )
    return fitting[0] if hasattr(fitting[0], "find_sub_procs") else None
