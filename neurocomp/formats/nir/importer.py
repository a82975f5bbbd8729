"""From NIR's flattened nodes to an ordinary graph."""

from __future__ import annotations

import math
from dataclasses import replace

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.base.errors import GraphError, failing_at
from neurocomp.base.limits import MAX_DELAY_STEPS, MAX_NEURONS
from neurocomp.formats.folding.affine import Affine, Shape
from neurocomp.formats.folding.builder import Builder
from neurocomp.formats.folding.cells import Cells
from neurocomp.formats.folding.read_outs import read_out_of
from neurocomp.formats.hdf5 import sizes_in
from neurocomp.formats.nir import structure
from neurocomp.formats.nir.linear import Linear, linear_node, per_element, real
from neurocomp.formats.nir.neurons import Stepping
from neurocomp.frontend.graph import Graph

_MOST_PATHS = 4096
_READ_OUTS = ("I", "LI", "CubaLI")


class Importer:
    def __init__(
        self, nir: nx.DiGraph[str], stepping: Stepping, step_ms: float, readout: bool
    ) -> None:
        self.nir, self.stepping, self.readout = nir, stepping, readout
        self.kinds: dict[str, str] = dict(nir.nodes(data="kind"))
        self.closing = structure.closing_edges(nir, structure.of_kind(nir, "Input"))
        self.order = list(
            nx.lexicographical_topological_sort(nx.restricted_view(nir, [], self.closing))
        )
        self.linear: dict[str, Linear] = {}
        self.sent: dict[str, Affine] = {}
        self.shown: dict[str, str] = {}  # By Output, the node that it is.
        self.builder = Builder(step_ms)

    def graph(self, input_kind: str, note: str) -> Graph:
        for stage in (lambda name: self._shape(name, input_kind), self._add_node):
            for name in self.order:
                with failing_at(f"node {name!r}", GraphError):
                    stage(name)
        outputs = [self.shown[name] for name in sorted(self.shown)]
        # A read-out may have become part of a Threshold, or of a sum.
        unused = [n for n in self.order if self.kinds[n] in _READ_OUTS and n not in outputs]
        self.builder.graph.remove_nodes_from(n for n in unused if self.nir.out_degree(n))
        return self.builder.finish(outputs, note=note, **self.builder.first_fold())

    def _shape(self, name: str, input_kind: str) -> None:
        kind, fields = self.kinds[name], self.nir.nodes[name]["fields"]
        if kind == "Input":
            self.linear[name] = Linear(None, None, self._input_shape(name))
            self.builder.add_input(name, self.linear[name].shape, input_kind)
        else:
            feeders = self.nir.predecessors(name)
            first = next(feeder for feeder in feeders if (feeder, name) not in self.closing)
            self.linear[name] = linear_node(kind, fields, self.linear[first].shape)

    def _input_shape(self, name: str) -> Shape:
        """Without the batch and time axes of length 1 that some exporters leave in."""
        shape = sizes_in(self.nir.nodes[name]["fields"], "shape")
        if math.prod(shape) > MAX_NEURONS:
            raise GraphError(f"its shape is {shape}; the limit is {MAX_NEURONS:,} elements")
        fed = {self.kinds[node] for node in self.nir.successors(name)}
        flat = math.prod(shape) == shape[-1] and "Conv2d" not in fed
        rank = 2 if "Conv1d" in fed else 1 if flat else 3
        while len(shape) > rank and shape[0] == 1:
            shape = shape[1:]
        return shape

    def _arriving(self, name: str) -> Affine:
        node, parts = self.linear[name], []
        size = node.weights.shape[1] if node.weights else math.prod(node.shape)
        for feeder in self.nir.predecessors(name):
            if math.prod(self.linear[feeder].shape) != size:
                raise GraphError(
                    f"{feeder!r} sends {self.linear[feeder].shape} to {name!r}, which takes {size}"
                )
            parts.append(self._sent(feeder).shifted((feeder, name) in self.closing))
        return Affine.total(parts)

    def _sent(self, name: str) -> Affine:
        kind, node = self.kinds[name], self.linear[name]
        if kind in (*structure.NEURONS, "Input"):
            return Affine.of(name, math.prod(node.shape))
        if name not in self.sent:
            sent = self._arriving(name)
            if kind == "Scale" and node.weights:
                sent = sent.times(node.weights.values)
            elif node.weights:
                sent = sent.through(node.weights, is_layer="Pool" not in kind).plus(
                    0.0 if node.bias is None else node.bias
                )
            self.sent[name] = self._delayed(name, sent) if kind == "Delay" else sent
            if len(self.sent[name].paths) > _MOST_PATHS:
                raise GraphError(f"more than {_MOST_PATHS:,} paths lead to {name!r}")
        return self.sent[name]

    def _field(self, name: str, field: str) -> Array:
        values = real(self.nir.nodes[name]["fields"], field)
        return collapse(per_element(values, self.linear[name].shape, field))

    def _delayed(self, name: str, sent: Affine) -> Affine:
        steps = nearest(self._field(name, "delay") / self.stepping.dt)
        if steps.min() < 0 or steps.max() > MAX_DELAY_STEPS:
            raise GraphError(
                f"{name!r} delays by {steps.min():g} to {steps.max():g} steps; the limit is "
                f"{MAX_DELAY_STEPS}"
            )
        return Affine.total(
            sent.times((steps == value) * 1.0).delayed(int(value)) for value in np.unique(steps)
        )

    def _add_node(self, name: str) -> None:
        if (kind := self.kinds[name]) == "Output":
            self._add_output(name, self._arriving(name))
        elif kind == "Threshold":
            cells, drive = self._level(self._arriving(name))
            reset = "none" if np.any(cells.keep_v) else "value"
            self._add(name, replace(cells, v_th=self._field(name, "threshold"), reset=reset), drive)
        elif kind in structure.NEURONS:
            self._add(name, self._cells(name), self._arriving(name))

    def _cells(self, name: str) -> Cells:
        kind, followers = self.kinds[name], nx.descendants(self.nir, name)
        recurrent = not {name, *followers}.isdisjoint(self.nir.predecessors(name))
        last = not any(self.kinds[node] in structure.NEURONS for node in followers)
        fires = kind not in _READ_OUTS and not (self.readout and last)
        fields, shape = self.nir.nodes[name]["fields"], self.linear[name].shape
        return self.stepping.cells(kind, fields, shape, fires, recurrent)

    def _add_output(self, name: str, drive: Affine) -> None:
        source, weights, delay, gain, _ = drive.paths[0]
        as_it_is = len(drive.paths) == 1 and not (weights or delay or drive.bias.any())
        if as_it_is and (gain == 1).all() and self.kinds[source] != "Input":
            self.shown[name] = source
        else:
            self.shown[name] = name
            self._add(name, *self._level(drive))

    def _level(self, drive: Affine) -> tuple[Cells, Affine]:
        """A read-out whose voltage is `drive`, and what that read-out must be fed."""
        names = [name for name in self.order if name in drive.sources]
        read_outs = {
            name: (cells, self._arriving(name))
            for name in names
            if self.kinds[name] not in ("Input", "Threshold")
            and (cells := self._cells(name)).v_th is None
        }
        return read_out_of(drive, read_outs)

    def _add(self, name: str, cells: Cells, drive: Affine) -> None:
        for source in drive.sources:
            if (kind := self.kinds.get(source)) in _READ_OUTS:
                raise GraphError(f"it is fed by {source!r}, a {kind}, but a chip sends only spikes")
        self.builder.add_cells(name, self.linear[name].shape, cells, drive)
