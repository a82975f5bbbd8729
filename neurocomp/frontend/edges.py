"""Reads one edge: its weights in one of the three forms, its delays in steps, its format."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, nearest, numbers
from neurocomp.base.errors import GraphError, choices
from neurocomp.base.limits import MAX_DELAY_STEPS, MAX_SYNAPSES
from neurocomp.frontend.conv import Conv2d
from neurocomp.frontend.nodes import NodeSpec
from neurocomp.frontend.plastic import RULE_ATTRIBUTES, learns, read_plastic, third_factor_ports
from neurocomp.frontend.repeats import Entries, has_repeats, layers, paired_delays
from neurocomp.frontend.sparse_tensors import for_scipy
from neurocomp.frontend.spelling import EDGE_ATTRIBUTES, edge_mistake
from neurocomp.ir.model import Encoding, IntegerDynamics
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.plasticity import Plasticity
from neurocomp.ir.projection import WeightFormat, compact_delay
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights


class Edge(NamedTuple):
    port: str
    weights: Weights
    delay: int | Array
    format: WeightFormat | None
    plasticity: Plasticity | None = None


@dataclass
class EdgeReader:
    """Reads edges one by one, keeping totals of what was ignored, rounded and dropped."""

    dt: float
    ignored: set[str]
    synapses: int = 0
    rounded_delays: int = 0
    truncated: list[str] = field(default_factory=list)

    def read(
        self, name: str, given: Mapping[Any, Any], source: NodeSpec, target: NodeSpec
    ) -> list[Edge]:
        """One edge; or several, where a pair of neurons has synapses that cannot be summed."""
        encoding = encoding_of(source, target)
        known = (*EDGE_ATTRIBUTES, *(encoding.attributes if encoding else ()))
        for key in given:
            if key not in known and not (key in RULE_ATTRIBUTES and encoding and learns(given)):
                if mistake := edge_mistake(str(key)):
                    raise GraphError(mistake)
                self.ignored.add(str(key))
        matrices = {key: for_scipy(given[key], key) for key in ("weight", "delay") if key in given}
        given = {**given, **matrices}
        # In a connectome this is a label, such as "chemical"; in PyNN it is the synapse itself.
        kind = given.get("synapse_type")
        if not (kind is None or np.isscalar(kind)) or re.search(
            "stdp|tsodyks|plastic", str(kind).lower()
        ):
            raise GraphError("synapse_type is only a label here: give weight, delay and learning")
        port = _port(given.get("port"), target)
        inhibitory = str(given.get("type")).lower() == "inhibitory"
        if inhibitory and not target.model.conducts and not _has_negative(given.get("weight")):
            raise GraphError("its type is inhibitory, but no weight is negative")
        conductance = target.model.conducts and port in target.model.ports
        if conductance and not is_current(source) and _has_negative(given.get("weight")):
            raise GraphError("a conductance cannot be negative; inhibit through port='inh'")
        connect = given.get("connect")
        if connect is not None and str(connect) not in ("all", "one_to_one"):
            raise GraphError(f"connect is {connect!r}; {choices(connect, ('all', 'one_to_one'))}")
        weight, delay = given.get("weight", 1), given.get("delay", self.dt)
        weights = self._weights(weight, connect, source, target)
        if max(-float(weights.values.min(initial=0)), weights.values.max(initial=0)) > LARGEST:
            raise GraphError(f"a weight exceeds {LARGEST:g}")
        if learns(given):
            return [self._plastic(name, given, port, weights, source, target)]
        # Repeated pairs are summed, as in SciPy, unless each has a delay or the sum is too large.
        crowded = (
            encoding
            and isinstance(weights, Sparse)
            and np.abs(weights.values).max(initial=0) > encoding.largest
        )
        if has_repeats(delay) or ((crowded or sparse.issparse(delay)) and has_repeats(weight)):
            return self._apart(name, given, port, weights, encoding)
        weight_format = None
        if encoding:
            kept, weight_format = self._encoded(name, encoding, weights.values, given)
            weights = weights.with_values(kept)
        else:
            weights = weights.with_values(weights.values.astype(np.float64))
        if isinstance(weights, Sparse):
            weights = weights.select(weights.values != 0)
        weights, steps = self._delays(delay, weights)
        return [Edge(port, weights, steps, weight_format)]

    def _plastic(
        self,
        name: str,
        given: Mapping[Any, Any],
        port: str,
        weights: Weights,
        source: NodeSpec,
        target: NodeSpec,
    ) -> Edge:
        delay = given.get("delay", self.dt)
        if is_current(source):
            raise GraphError("a current has no spikes to learn from; encode it with nc.coding")
        if has_repeats(given.get("weight")):
            raise GraphError("an edge that learns cannot list a pair of neurons twice")
        weights, stored, plasticity, loss = read_plastic(
            given, weights, encoding_of(source, target), self.dt
        )
        if not isinstance(steps := self._delays(delay, weights)[1], int) or not steps:
            raise GraphError("an edge that learns takes one delay, of at least one step")
        if target.model.conducts and plasticity.limits[0] < 0:
            raise GraphError("a conductance cannot be negative, so w_min must be at least 0")
        self.truncated += [f"edge {name}: {loss}"] * bool(loss)
        return Edge(port, weights, steps, stored, plasticity)

    def _apart(
        self,
        name: str,
        given: Mapping[Any, Any],
        port: str,
        summed: Weights,
        encoding: Encoding | None,
    ) -> list[Edge]:
        """Keeps each entry of a sparse weight as a synapse of its own."""
        weight, delay, shape = given.get("weight"), given.get("delay", self.dt), summed.shape
        if sparse.issparse(delay):
            _require_shape("delay", delay.shape, shape)
            steps = self.steps_of(paired_delays(weight, delay))
        entries, weight_format = Entries.of(weight, "weight").in_order(), None
        if not sparse.issparse(delay):
            _, repeated = np.unique(entries.pairs, return_inverse=True)
            per_pair = self._delays(delay, summed)[1]
            steps = np.broadcast_to(per_pair, summed.values.shape)[repeated]
        if np.abs(entries.values).max() > LARGEST:
            raise GraphError(f"a weight exceeds {LARGEST:g}")
        if encoding:
            kept, weight_format = self._encoded(name, encoding, entries.values, given)
            entries = entries._replace(values=kept)
        floored = weight_format is not None and weight_format.exponent < 0
        return [
            Edge(port, weights, compact_delay(own), weight_format)
            for weights, own in layers(entries, steps, shape, floored)
        ]

    def _reserve(self, synapses: int) -> None:
        if self.synapses + synapses > MAX_SYNAPSES:
            raise GraphError(
                f"its {synapses:,} synapses take the graph past the limit of {MAX_SYNAPSES:,}; "
                "use a sparse matrix or a convolution"
            )
        self.synapses += synapses

    def _weights(self, weight: Any, connect: Any, source: NodeSpec, target: NodeSpec) -> Weights:
        shape = (target.size, source.size)
        if isinstance(weight, Conv2d):
            kernel = weight.on(source.shape)
            made = kernel.target_shape
            if target.shape not in (made, (math.prod(made),), (made[0], made[1] * made[2])):
                raise GraphError(
                    f"the convolution gives {made}, but the target's size is {target.shape}"
                )
            self._reserve(kernel.shape[0] * math.prod(kernel.values.shape[2:]))
            return kernel
        if sparse.issparse(weight):
            _require_shape("weight", weight.shape, shape)
            self._reserve(weight.nnz)
            if weight.dtype != np.float64 and has_repeats(weight):  # A narrow sum would wrap.
                listed = sparse.coo_array(weight)
                wide = numbers(listed.data, "weight").astype(np.float64)
                weight = sparse.coo_array((wide, (listed.row, listed.col)), shape)
            columns = Sparse.of(sparse.csc_array(weight, copy=True))
            numbers(columns.values, "weight")
            return columns
        if isinstance(weight, np.ndarray) and weight.size > MAX_SYNAPSES:
            self._reserve(weight.size)
        values = numbers(weight, "weight")
        if connect == "one_to_one":
            if source.size != target.size or (values.ndim and values.size != source.size):
                raise GraphError(
                    f"connect='one_to_one' needs two populations of one size (they have "
                    f"{source.size} and {target.size}), and one weight or one per neuron"
                )
            index = np.arange(source.size)
            return Sparse.from_sorted(np.resize(values, source.size), index, index, shape)
        if values.ndim == 0 and connect is None and source.size == target.size > 1:
            raise GraphError(
                f"one weight between two populations of {source.size} is ambiguous; "
                "add connect='all' or connect='one_to_one'"
            )
        if values.ndim == 1 and 1 in shape and values.size == max(shape):
            values = values.reshape(shape)
        if values.ndim:
            _require_shape("weight", values.shape, shape)
        self._reserve(math.prod(shape))
        return Dense(np.broadcast_to(values, shape))

    def _encoded(
        self, name: str, encoding: Encoding, weights: Array, given: Mapping[Any, Any]
    ) -> tuple[Array, WeightFormat]:
        mantissas, weight_format, loss = encoding.encode(weights, given)
        if loss:
            self.truncated.append(f"edge {name}: {loss}")
        return mantissas, weight_format

    def steps_of(self, delay: Array) -> Array:
        exact = delay / self.dt
        steps = nearest(exact)
        if exact.min(initial=0) < 0:
            raise GraphError(f"delay is {delay.min():g} ms; it cannot be negative")
        if (vanishing := (steps == 0) & (exact > 0)).any():
            raise GraphError(
                f"delay is {delay[vanishing].flat[0]:g} ms, under half of dt = {self.dt:g} ms; "
                "times are in ms, and delay=0 means the same step"
            )
        if steps.max(initial=0) > MAX_DELAY_STEPS:
            raise GraphError(f"delay is {steps.max():g} steps; the limit is {MAX_DELAY_STEPS:,}")
        self.rounded_delays += int(np.count_nonzero(np.abs(steps - exact) > 1e-4))
        return steps

    def _delays(self, delay: Any, weights: Weights) -> tuple[Weights, int | Array]:
        if not sparse.issparse(delay):
            delay = numbers(delay, "delay")
            if delay.ndim == 0:
                return weights, int(self.steps_of(delay))
        if isinstance(weights, Kernel):
            raise GraphError("a convolution takes one delay for all its synapses")
        listed = weights.to_sparse()
        diagonal = listed.shape[0] == listed.shape[1] and (listed.targets == listed.sources).all()
        if delay.shape == (max(listed.shape),) and (diagonal or 1 in listed.shape):
            own = delay[np.maximum(listed.targets, listed.sources)]
        else:
            _require_shape("delay", delay.shape, weights.shape)
            if not listed.values.size:
                return weights, 1
            own = numbers(_at_synapses(delay, listed), "delay").ravel()
        steps = compact_delay(self.steps_of(own))
        return weights if isinstance(steps, int) else listed, steps


def _at_synapses(table: Any, listed: Sparse) -> Any:
    if sparse.issparse(table):
        table = sparse.csc_matrix(table)
        if np.array_equal(table.indptr, listed.starts) and np.array_equal(
            table.indices, listed.targets
        ):
            return table.data
        _require_lined_up(table, listed)
    return table[listed.targets, listed.sources]


def _require_lined_up(delay: Any, listed: Sparse) -> None:
    """A missing entry may be a delay of 0, and a spare one a lost weight's. Both mean a mix-up."""
    stored = sparse.csc_matrix((np.ones(delay.nnz, bool), delay.indices, delay.indptr), delay.shape)
    found = np.ravel(stored[listed.targets, listed.sources])
    if not found.all() and delay.nnz > np.count_nonzero(found):
        at = found.argmin()
        raise GraphError(
            f"the sparse delay has entries where weight has none, but none for the synapse at "
            f"({listed.targets[at]}, {listed.sources[at]}); build both as (target, source) from "
            "the same index arrays, or give delay as a dense matrix"
        )


def encoding_of(source: NodeSpec, target: NodeSpec) -> Encoding | None:
    """How an edge's whole weights are read; None for real ones, such as a current's."""
    whole = issubclass(target.model, IntegerDynamics) and not is_current(source)
    return getattr(target.model, "encoding", None) if whole else None


def is_current(node: NodeSpec) -> bool:
    return node.model.name == "input" and str(node.given.get("kind")) == "current"


def _has_negative(weight: Any) -> bool:
    values = weight.kernel if isinstance(weight, Conv2d) else weight
    if sparse.issparse(values):
        values = sparse.coo_array(values).data
    return values is not None and bool(numbers(values, "weight").min(initial=0) < 0)


def _port(port: Any, target: NodeSpec) -> str:
    ports = target.model.ports_in_use(target.given)
    if not ports:
        raise GraphError(f"a node of model {target.model.name!r} takes no input")
    if port is not None and str(port) not in (*ports, *third_factor_ports(target)):
        raise GraphError(
            f"model {target.model.name!r} has no port {port!r}; {choices(port, ports)}"
        )
    return str(port or ports[0])


def _require_shape(what: str, given: tuple[int, ...], wanted: tuple[int, int]) -> None:
    if tuple(given) != wanted:
        hint = "; transpose it" if tuple(given) == wanted[::-1] else ""
        raise GraphError(f"{what} has shape {given}, but (target, source) is {wanted}{hint}")
