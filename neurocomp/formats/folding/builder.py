"""Assembles a graph from nodes, and from the folded chain that drives each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.formats.folding.affine import CLOCK, FIRST_STEP, Affine, Shape
from neurocomp.formats.folding.cells import Cells
from neurocomp.formats.folding.weights import as_conv, listed
from neurocomp.formats.node_link import plainest
from neurocomp.frontend.graph import Graph
from neurocomp.ir.weights import Kernel, Weights

_TIMERS = {FIRST_STEP: {"v_init": 2.0}, CLOCK: {"bias": 2.0}}


class Builder:
    """Inputs must be added before what they feed, since a current is weighted unlike a spike."""

    def __init__(self, step_ms: float) -> None:
        self.step_ms = step_ms
        self.graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph(dt=step_ms)
        self._folded: list[str] = []

    def add_node(self, name: str, shape: Shape, attributes: Mapping[str, Any]) -> None:
        self.graph.add_node(name, size=shape, **{k: _plain(v) for k, v in attributes.items()})

    def add_input(self, name: str, shape: Shape, kind: str) -> None:
        self.add_node(name, shape, {"model": "input", "kind": kind})

    def add_cells(self, name: str, shape: Shape, cells: Cells, drive: Affine) -> None:
        attributes, spike_gain, steady_gain = cells.converted(self.step_ms)
        self.add_node(name, shape, attributes | {"i_bias": drive.bias * steady_gain})
        self.connect(name, drive, spike_gain, steady_gain)

    def connect(
        self,
        name: str,
        drive: Affine,
        spike_gain: Array | float = 1.0,
        steady_gain: Array | float = 1.0,
        **attributes: str,
    ) -> None:
        """An edge for each path of `drive`. Its bias is left to the caller."""
        for path in drive.paths:
            if timer := _TIMERS.get(path.source):
                own = {"model": "if", "tau_mem": self.step_ms, "output": False, **timer}
                self.add_node(path.source, (1,), own)
            elif not (path.is_layer and path.gain.all()):
                self._folded.append(name)
            steady = self.graph.nodes.get(path.source, {}).get("kind") == "current"
            gain = collapse(path.gain * (steady_gain if steady else spike_gain))
            weight = self._edge_weight(path._replace(gain=gain).resolved(drive.size), name)
            delay = path.delay * self.step_ms
            self.graph.add_edge(path.source, name, weight=weight, delay=delay, **attributes)

    def _edge_weight(self, weights: Weights, target: str) -> Any:
        if isinstance(weights, Kernel):
            channels, height, width = made = weights.target_shape
            shapes = made, (channels, height * width), weights.shape[:1]
            if self.graph.nodes[target]["size"] in shapes and (conv := as_conv(weights)):
                return conv
        return listed(weights)

    def first_fold(self) -> dict[str, str]:
        """The graph's attribute that names a node with an edge that is no layer of the model."""
        kept = [name for name in self._folded if name in self.graph]
        return {"folded_at": kept[0]} if kept else {}

    def finish(self, outputs: Iterable[str], **attributes: str) -> Graph:
        """The graph, with the outputs last and in this order, which is that of a result's."""
        outputs = list(outputs)
        ordered: nx.MultiDiGraph[Any] = nx.MultiDiGraph(**attributes)
        ordered.add_nodes_from(name for name in self.graph if name not in outputs)
        ordered.add_nodes_from(outputs, output=True)
        return plainest(nx.compose(ordered, self.graph))


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return value
    values = collapse(value)
    return float(values[0]) if values.size == 1 else values
