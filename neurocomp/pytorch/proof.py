"""Holds the graph to the module, layer by layer.

Each layer of the graph is fed the spikes that the module's layers sent, so that a difference shows
where it arises and goes no further.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from neurocomp.api.result import Result
from neurocomp.api.simulation import simulate
from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.frontend.graph import Graph
from neurocomp.pytorch.heads import TIED_TO_LENGTH, Head
from neurocomp.pytorch.layers import PROVED_SAMPLES, Layer
from neurocomp.pytorch.tracing.results import tabulated
from neurocomp.pytorch.trial import Trial

_NEAR = 1e-4  # In thresholds: what float32 may have added to a voltage, or taken from it.
_MOST_TIES = 0.05  # The share of spike trains that may hang on that.
_READ_OUT_ERROR = 1e-3


def prove(graph: Graph, outputs: Mapping[str, Head], trial: Trial, where: str) -> set[str]:
    """Gives the layers that never fired, since those have shown little."""
    layers = [layer for layer in trial.layers if "v_th" in graph.nodes.get(layer.name, {})]
    sent = {layer.name: _spikes(layer) for layer in layers}
    result = _forced(graph, trial, sent)
    nudged: list[Result] = []
    for layer in layers:
        ours, theirs = _flat(result.spikes(layer.name)), sent[layer.name]
        if (ours != theirs).any():
            nudged = nudged or [_forced(graph, trial, sent, nudge) for nudge in (-_NEAR, _NEAR)]
            others = [_flat(own.spikes(layer.name)) for own in nudged]
            _require_ties(layer, ours, theirs, others, where)
    for name, head in outputs.items():
        ours = sent[name] if name in sent else _flat(result.trace(name, "v"))
        _require_same_result(name, head, ours, trial, where)
    return {name for name, spikes in sent.items() if not spikes.any()}


def _flat(values: Array) -> Array:
    return values.reshape(*values.shape[:2], -1)


def _spikes(layer: Layer) -> Array:
    counts = np.stack(layer.sent, axis=1) / np.where(layer.spike_size == 0, 1, layer.spike_size)
    if not np.allclose(counts, np.abs(whole := counts.round()), 0, 1e-3):
        raise GraphError(f"{layer.place} sends values that are not counts of spikes")
    return np.asarray(whole, np.int32)


def _forced(graph: Graph, trial: Trial, sent: Mapping[str, Array], nudge: float = 0.0) -> Result:
    forced: nx.MultiDiGraph[Any] = nx.MultiDiGraph(**graph.graph)
    forced.add_nodes_from(graph.nodes(data=True))
    inputs: dict[Any, Array] = dict(trial.inputs)
    for name, spikes in sent.items():
        node = forced.nodes[name]
        node.update(output=True, v_th=node["v_th"] + nudge * (node["v_th"] - node["v_reset"]))
        forced.add_node((name, "as sent"), model="input", size=node["size"])
        inputs[name, "as sent"] = spikes
    for source, target, attributes in graph.edges(data=True):
        forced.add_edge((source, "as sent") if source in sent else source, target, **attributes)
    return simulate(forced, inputs)


def _require_ties(
    layer: Layer, ours: Array, theirs: Array, others: list[Array], where: str
) -> None:
    """A train may differ once its voltage has come so near the threshold that rounding decides."""
    tied = np.logical_or.accumulate(np.any([own != ours for own in others], axis=0), axis=1)
    if (wrong := np.argwhere(((ours != theirs) & ~tied).swapaxes(0, 1))).size:
        step, sample, neuron = wrong[0]
        raise GraphError(
            f"{layer.place} differs from its graph {where}: in step {step} of sample {sample}, "
            f"neuron {neuron} fires {theirs[sample, step, neuron]} time(s) in the module and "
            f"{ours[sample, step, neuron]} in the graph. It may start from another state than "
            "rest, or be changed by a subclass, a hook or chance"
        )
    differing = (ours != theirs).any(axis=1)
    if differing.sum() > max(2, _MOST_TIES * differing.size):
        raise GraphError(
            f"{layer.place} differs from its graph {where}: in {differing.mean():.0%} of its "
            "spike trains the voltage meets the threshold so exactly that rounding decides; move "
            "the threshold by 0.1%"
        )


def _require_same_result(name: str, head: Head, ours: Array, trial: Trial, where: str) -> None:
    table = tabulated(trial.returned[head.index].traced)
    theirs = table.values[:PROVED_SAMPLES]
    if head.total:
        ours = ours.sum(axis=1, keepdims=True) / (trial.steps if head.total == "mean" else 1)
    else:
        ours = ours[:, table.steps - 1]
    if ours.shape != theirs.shape:
        raise GraphError(f"the module's result has another shape {where}")
    if not (error := np.abs(ours - theirs).max()) <= _READ_OUT_ERROR * np.abs(theirs).max() + 1e-6:
        problem = f"the module's result differs from the graph's {name!r} {where}, by {error:.3g}"
        longer = trial.steps != head.table.steps[-1]
        raise GraphError(f"{problem}: it {TIED_TO_LENGTH}" if longer else problem)
