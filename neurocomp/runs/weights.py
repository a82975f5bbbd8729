"""The weights of an edge that learns, between a projection's list and the user's matrix."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, first_fraction, numbers
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_RECORDING_BYTES
from neurocomp.frontend.graph import Graph, require_directed
from neurocomp.frontend.plastic import RULE_ATTRIBUTES, learns
from neurocomp.ir.nodes import PlasticEdge
from neurocomp.ir.rule import SOURCE_TRACES, TRACES, Rule
from neurocomp.ir.stdp import STDP
from neurocomp.runtime.inputs import Form


class EdgeWeights:
    """`synapses` are the edge's places in its projection, which it may share with others."""

    def __init__(self, form: Form, edge: PlasticEdge) -> None:
        self.edge, self.projection = edge, form.plastic[edge.number]
        self.nodes = source, target = form.nodes[edge.source], form.nodes[edge.target]
        pattern, self.shape = self.projection.pattern, (target.size, source.size)
        starts = pattern.starts[source.start : source.start + source.size + 1]
        targets = pattern.targets[starts[0] : starts[-1]] - target.start
        own = np.flatnonzero((targets >= 0) & (targets < target.size))
        self.synapses, self.targets = own + starts[0], targets[own]
        self.sources = np.repeat(np.arange(source.size), np.diff(starts))[own]

    def values(self, listed: Array) -> Array:
        """From a projection's (..., synapses), the edge's own in the user's units."""
        own, unit = listed[..., self.synapses], self.projection.learning.unit
        if unit:
            return np.asarray(own * unit)
        return own.astype(np.int64 if self.projection.format else np.float64)

    def read(self, listed: Array, variable: str = "weights") -> Array:
        """(..., target, source), with 0 where there is no synapse; of a trace, (..., *shape)."""
        leading = listed.shape[:-1]
        if variable in TRACES:
            node = self.nodes[variable not in SOURCE_TRACES]
            return listed[..., node.span].astype(np.int64).reshape(*leading, *node.shape)
        if 8 * np.prod([*leading, *self.shape], dtype=float) > MAX_RECORDING_BYTES:
            raise InputError(
                f"an array of {(*leading, *self.shape)} weights is too large; to_graph(graph) "
                "keeps a sparse matrix sparse"
            )
        own = self.values(listed)
        matrix = np.zeros((*leading, *self.shape), own.dtype)
        matrix[..., self.targets, self.sources] = own
        return matrix

    def checked(self, weights: Any) -> Array:
        """A value for each synapse, from one for all or from a (target, source) matrix."""
        given = (
            sparse.csr_matrix(weights) if sparse.issparse(weights) else numbers(weights, "weights")
        )
        if given.ndim == 1 and 1 in self.shape and given.size == max(self.shape):
            given = given.reshape(self.shape)
        if given.shape not in ((), self.shape):
            raise InputError(
                f"weights has shape {given.shape}, but (target, source) is {self.shape}"
            )
        values = np.ravel(given[self.targets, self.sources] if given.ndim else given)
        values = np.resize(numbers(values, "weights").astype(np.float64), len(self.synapses))
        if given.ndim and (given != 0).sum() > np.count_nonzero(values):
            raise InputError("weights has entries where the edge has no synapse")
        own = self.projection.learning
        if not own.unit and first_fraction(values) is not None:
            raise InputError("the weights of an edge into a loihi_* model must be whole numbers")
        # The chip's limits lie within a level of the user's.
        low, high = (np.add(own.limits, (-1, 1)) * own.unit) if own.unit else own.limits
        low, high = (
            (max(low, 0) if own.limits[0] >= 0 else low),
            (min(high, 0) if own.limits[1] <= 0 else high),
        )
        if values.min() < low or values.max() > high:
            ends = np.multiply(own.limits, own.unit or 1)
            raise InputError(
                f"weights runs from {values.min():g} to {values.max():g}, but the edge holds "
                f"{ends[0]:.4g} to {ends[1]:.4g}"
            )
        return values

    def attribute(self, listed: Array, is_sparse: bool) -> Any:
        """As a graph's edge takes it. A sparse matrix keeps the synapses that are 0."""
        if not is_sparse:
            return self.read(listed)
        return sparse.csr_array((self.values(listed), (self.targets, self.sources)), self.shape)


def learnt_graph(
    graph: Graph, form: Form, learnt: Callable[[int, str], Array], learning: bool
) -> Graph:
    """A copy of the graph. `learnt` reads a variable of a plastic projection, by its number."""
    require_directed(graph)
    graph = copy.deepcopy(graph)
    edges: Any = (
        graph.edges(keys=True, data=True)
        if isinstance(graph, nx.MultiDiGraph)
        else ((source, target, None, own) for source, target, own in graph.edges(data=True))
    )
    plastic: dict[Hashable, Any] = {(s, t, key): own for s, t, key, own in edges if learns(own)}
    if plastic.keys() != {edge[:3] for edge in form.nodes.plastic}:
        raise InputError("this is not the graph that was run: other edges learn in it")
    variables = [
        {name: learnt(number, name) for name in p.learning.variables}
        for number, p in enumerate(form.plastic)
    ]
    for edge in form.nodes.plastic:
        attributes, own = plastic[edge[:3]], EdgeWeights(form, edge)
        is_sparse = len(own.synapses) < math.prod(own.shape) or sparse.issparse(
            attributes.get("weight")
        )
        attributes.pop("connect", None)
        for name, listed in variables[edge.number].items():
            attributes["weight" if name == "weights" else name] = own.attribute(listed, is_sparse)
        _settle(attributes, own, learning)
    return graph


def _settle(attributes: dict[str, Any], own: EdgeWeights, learning: bool) -> None:
    """Makes the edge compile to just these weights."""
    rule, weight = attributes["learning"], attributes["weight"]
    values = weight.data if sparse.issparse(weight) else weight
    fixed = None
    if isinstance(rule, STDP):
        np.clip(values, rule.w_min, rule.w_max, out=values)
    elif stored := own.projection.format:
        odd = stored.sign_mode == "mixed" and bool((values % 2).any())
        attributes |= {"sign_mode": stored.sign_mode, "num_weight_bits": stored.bits + odd}
        # Fixed weights of both signs are even, so odd ones stay on an edge whose rule is empty.
        fixed = Rule() if odd else None
    if not learning:
        for name in ("learning", *RULE_ATTRIBUTES):
            attributes.pop(name, None)
        attributes |= {"learning": fixed} if fixed else {}
