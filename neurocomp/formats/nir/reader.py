"""From a NIR file to an ordinary graph."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest, positive_number
from neurocomp.base.errors import FileError, Problems, choices
from neurocomp.base.limits import MAX_DELAY_STEPS, MAX_NEURONS
from neurocomp.formats.hdf5 import read_hdf5, sizes_in
from neurocomp.formats.nir import structure
from neurocomp.formats.nir.linear import (
    Linear,
    Shape,
    as_conv,
    compose,
    diagonal,
    linear_node,
    listed,
    per_element,
    real,
)
from neurocomp.formats.nir.neurons import Converted, Stepping
from neurocomp.formats.nir.rules import EXPORTERS, PLAIN
from neurocomp.formats.node_link import plainest
from neurocomp.frontend.graph import Graph
from neurocomp.ir.weights import Dense, Kernel, Weights

_CLOCK = "bias clock"
_MOST_PATHS = 4096


def read_nir(
    path: Path,
    dt: float | None = None,
    exporter: str | None = None,
    reset: str | None = None,
    step_ms: float = 1.0,
    readout: bool = False,
    reset_delay: bool = True,
    input_kind: str = "spikes",
) -> Graph:
    """`readout` makes the last layer never fire. `reset_delay` is as in snnTorch."""
    if exporter is not None and str(exporter).lower() not in EXPORTERS:
        raise FileError(f"exporter is {exporter!r}; {choices(exporter, EXPORTERS)}")
    rule = PLAIN if exporter is None else EXPORTERS[exporter.lower()]
    if (step := rule.usual_dt if dt is None else dt) is None:
        raise FileError(
            "NIR does not record the time step, and a wrong one gives chance accuracy; pass "
            f"exporter= ({', '.join(EXPORTERS)}) or dt=, the step in the file's unit of time"
        )
    if (reset := reset or rule.usual_reset) not in ("value", "subtract"):
        raise FileError(f"reset is {reset!r}; {choices(reset, ('value', 'subtract'))}")
    step, step_ms = positive_number(step, "dt"), positive_number(step_ms, "step_ms")
    stored = read_hdf5(path).get("node")
    if not isinstance(stored, dict) or "nodes" not in stored or "edges" not in stored:
        raise FileError("it holds no NIR graph")
    stepping = Stepping(rule, rule.file_step(step), step_ms, reset, reset_delay)
    graph = _Importer(structure.flatten(stored), stepping, readout, input_kind).graph()
    graph.graph["note"] = (
        f"read from NIR by the {exporter or 'plain'} rule, with dt = {step:g} and reset "
        f"= {reset!r}; "
        f"a step stands for {step_ms:g} ms"
    )
    return plainest(graph)


class _Path(NamedTuple):
    """What reaches a node from one source along one chain of linear nodes. No source: a bias."""

    source: str | None
    weights: Weights | None
    delay: int


class _Importer:
    def __init__(
        self, nir: nx.DiGraph[str], stepping: Stepping, readout: bool, input_kind: str
    ) -> None:
        self.nir, self.stepping, self.readout, self.input_kind = nir, stepping, readout, input_kind
        self.kinds: dict[str, str] = dict(nir.nodes(data="kind"))
        self.closing = structure.closing_edges(nir, structure.of_kind(nir, "Input"))
        self.order = list(
            nx.lexicographical_topological_sort(nx.restricted_view(nir, [], self.closing))
        )
        self.linear: dict[str, Linear] = {}
        self.sent: dict[str, list[_Path]] = {}
        self.shown_as: dict[str, str] = {}
        self.built: nx.MultiDiGraph[Any] = nx.MultiDiGraph(dt=stepping.step_ms)

    def graph(self) -> nx.MultiDiGraph[Any]:
        problems = Problems(FileError)
        for stage in (self._shape, self._add_node):
            for name in self.order:
                with problems.at(f"node {name!r}"):
                    stage(name)
                problems.raise_any()
        # Outputs follow the order of the nodes, and must follow the names of the file's Outputs.
        ordered: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
        ordered.add_nodes_from(sorted(self.built, key=lambda name: self.shown_as.get(name, "")))
        return nx.compose(ordered, self.built)

    def _shape(self, name: str) -> None:
        kind, fields = self.kinds[name], self.nir.nodes[name]["fields"]
        if kind == "Input":
            self.linear[name] = Linear(None, None, self._input_shape(name))
        else:
            first = next(
                feeder
                for feeder in self.nir.predecessors(name)
                if (feeder, name) not in self.closing
            )
            self.linear[name] = linear_node(kind, fields, self.linear[first].shape)

    def _input_shape(self, name: str) -> Shape:
        """Without the batch and time axes of length 1 that some exporters leave in."""
        shape = sizes_in(self.nir.nodes[name]["fields"], "shape")
        if math.prod(shape) > MAX_NEURONS:
            raise FileError(f"its shape is {shape}; the limit is {MAX_NEURONS:,} elements")
        fed = {self.kinds[node] for node in self.nir.successors(name)}
        rank = (
            2
            if "Conv1d" in fed
            else 1
            if math.prod(shape) == shape[-1] and "Conv2d" not in fed
            else 3
        )
        while len(shape) > rank and shape[0] == 1:
            shape = shape[1:]
        return shape

    def _arriving(self, name: str) -> Iterator[_Path]:
        node = self.linear[name]
        size = node.weights.shape[1] if node.weights else math.prod(node.shape)
        for feeder in self.nir.predecessors(name):
            if math.prod(self.linear[feeder].shape) != size:
                raise FileError(
                    f"{feeder!r} sends {self.linear[feeder].shape} to {name!r}, which takes {size}"
                )
            for path in self._sent(feeder):
                late = (feeder, name) in self.closing and path.source is not None
                yield path._replace(delay=path.delay + late)

    def _sent(self, name: str) -> list[_Path]:
        kind, node = self.kinds[name], self.linear[name]
        if kind in (*structure.NEURONS, "Input"):
            return [_Path(name, None, 0)]
        if name not in self.sent:
            paths = [
                path._replace(weights=compose(node.weights, path.weights))
                for path in self._arriving(name)
            ]
            if node.bias is not None and node.bias.any():
                paths.append(_Path(None, Dense(node.bias[:, None]), 0))
            self.sent[name] = list(self._delayed(name, paths)) if kind == "Delay" else paths
            if len(self.sent[name]) > _MOST_PATHS:
                raise FileError(f"more than {_MOST_PATHS:,} paths lead to {name!r}")
        return self.sent[name]

    def _delayed(self, name: str, paths: list[_Path]) -> Iterator[_Path]:
        delay = per_element(
            real(self.nir.nodes[name]["fields"], "delay"), self.linear[name].shape, "delay"
        )
        steps = nearest(delay / self.stepping.dt)
        if steps.min() < 0 or steps.max() > MAX_DELAY_STEPS:
            raise FileError(
                f"{name!r} delays by {steps.min():g} to {steps.max():g} steps; the limit is "
                f"{MAX_DELAY_STEPS}"
            )
        for value in np.unique(steps):
            chosen = None if (steps == value).all() else diagonal(steps == value)
            for source, weights, before in paths:
                yield _Path(source, compose(chosen, weights), before + int(value))

    def _add_node(self, name: str) -> None:
        kind, shape = self.kinds[name], self.linear[name].shape
        if kind == "Input":
            self.built.add_node(name, model="input", size=shape, kind=self.input_kind)
        elif kind in structure.NEURONS:
            followers = nx.descendants(self.nir, name)
            recurrent = any(
                feeder == name or feeder in followers for feeder in self.nir.predecessors(name)
            )
            last = not any(self.kinds[node] in structure.NEURONS for node in followers)
            fires = kind.endswith("F") and not (self.readout and last)
            self._add_neurons(
                name,
                self.stepping.convert(
                    kind, self.nir.nodes[name]["fields"], shape, fires, recurrent
                ),
            )
        elif kind == "Output":
            paths = list(self._arriving(name))
            source, weights, delay = paths[0]
            if (
                len(paths) == 1
                and weights is None
                and not delay
                and source
                and self.kinds[source] != "Input"
            ):
                self.built.nodes[source]["output"] = True
                self.shown_as[source] = name
            else:  # A read-out without memory shows the weighted spikes.
                self.shown_as[name] = name
                attributes = {
                    "model": "li",
                    "size": shape,
                    "tau_mem": self.stepping.step_ms,
                    "output": True,
                }
                self._add_neurons(name, Converted(attributes, np.ones(1), np.ones(1)))

    def _add_neurons(self, name: str, neurons: Converted) -> None:
        size, bias = math.prod(self.linear[name].shape), np.zeros(1)
        self.built.add_node(name, **neurons.attributes)
        for source, weights, delay in self._arriving(name):
            if source is None and weights is not None and not delay:
                bias = bias + listed(weights)[:, 0]
                continue
            if (
                source is None
            ):  # A delayed bias starts late, so a neuron that always fires sends it.
                source = _CLOCK
                self.built.add_node(
                    _CLOCK, model="if", tau_mem=self.stepping.step_ms, bias=2.0, output=False
                )
            elif self.kinds[source] != "Input" and not self.kinds[source].endswith("F"):
                raise FileError(
                    f"it is fed by {source!r}, a {self.kinds[source]}, but a chip sends only spikes"
                )
            steady = self.kinds.get(source) == "Input" and self.input_kind == "current"
            scaled = compose(
                diagonal(np.resize(neurons.steady_gain if steady else neurons.spike_gain, size)),
                weights,
            )
            assert scaled is not None
            fits = isinstance(scaled, Kernel) and self.linear[name].shape in (
                scaled.target_shape,
                scaled.target_shape[::2],
                (size,),
            )
            weight = as_conv(scaled) if fits and isinstance(scaled, Kernel) else None
            self.built.add_edge(
                source, name, weight=weight or listed(scaled), delay=delay * self.stepping.step_ms
            )
        attributes = self.built.nodes[name]
        attributes["i_bias"] = bias * neurons.steady_gain
        attributes.update(
            {
                key: _plain(value)
                for key, value in attributes.items()
                if isinstance(value, np.ndarray)
            }
        )


def _plain(values: Array) -> Array | float:
    values = collapse(values)
    return float(values[0]) if values.size == 1 else values
