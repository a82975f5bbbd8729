"""Reads a network of stock Lava Processes into a graph. It needs no Lava of its own."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Protocol

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, first_fraction, numbers
from neurocomp.base.errors import GraphError, InputError, NeurocompWarning, Problems, choices
from neurocomp.base.limits import MAX_SPIKE_COUNT
from neurocomp.frontend.conv import Conv2d
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.targets.loihi.exact_weights import exact_parts
from neurocomp_lava.reader_learning import (
    learning_attributes,
    needs_targets_spikes,
    third_factor_ports,
)
from neurocomp_lava.reader_neurons import Node, fixed_node, floating_node
from neurocomp_lava.reader_processes import (
    CONV,
    DELTA,
    FIXED,
    LEARNING_DENSE,
    NEURONS,
    RESONATORS,
    SIGMA,
    SIGMA_DELTA,
    SINK,
    SOURCE,
    STOCK,
    SYNAPSES,
    TAGS,
    TERNARY,
    Processes,
    kind_of,
    opened,
)
from neurocomp_lava.reader_tag import infer_tag

_STARTING_AT_ZERO = (
    *("a_buff", "a_buf", "real", "imag", "sigma", "act", "residue", "error"),
    *("tx", "ty", "x1", "x2", "y1", "y2", "y3"),
)


class LavaProcess(Protocol):
    """A Process of Lava, which need not be installed."""

    @property
    def in_ports(self) -> object: ...


def from_lava(process: LavaProcess, tag: Literal["fixed_pt", "floating_pt"] | None = None) -> Graph:
    """The graph of everything connected to `process`, with each Process's name as its node's.

    `tag` is the `select_tag` that the network is run with. It is required where the parameters
    could be either. A RingBuffer becomes an input node, and its data goes to
    `graph.graph["inputs"]`. Nodes at a Conv have their channels first.
    """
    if not hasattr(process, "in_ports"):
        raise GraphError(f"expected a Lava Process, not {type(process).__name__}")
    if tag is not None and tag not in TAGS:
        raise InputError(f"tag is {tag!r}; {choices(tag, TAGS)}")
    with opened(process, tag) as found:
        _require_stock(found)
        graph = _Reader(found, fixed=(tag or infer_tag(found)) == FIXED).read()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NeurocompWarning)  # Compiling gives them.
        to_network(graph)
    return graph


def _require_stock(found: Processes) -> None:
    problems, names = Problems(GraphError), [found.name(process) for process in found.leaves]
    for process, name in zip(found.leaves, names, strict=True):
        problems.require(
            kind_of(process) in STOCK,
            f"{name} is a {type(process).__name__}; only Lava's LIFs, ATRLIF, RF, RF_IZ, "
            "Sigma, Delta, SigmaDelta, Dense, Sparse, their delay forms, LearningDense, Conv and "
            "RingBuffer can be read, and Processes made of them whose sub-process model is "
            "imported",
        )
        for state in _STARTING_AT_ZERO if kind_of(process) in (*NEURONS, *SYNAPSES) else ():
            problems.require(
                not np.any(getattr(getattr(process, state, None), "init", 0)),
                f"{name}: its {state} starts away from 0, which cannot be read",
            )
        problems.require(names.count(name) == 1, f"two Processes are named {name}")
    problems.raise_any()


def _feeders(port: Any) -> Iterator[tuple[Any, Array]]:
    """Each Process that feeds a port, and which of its outputs arrives at each position."""
    for before in port.in_connections:
        kind = type(before).__name__
        if kind == "OutPort" and kind_of(before.process) in STOCK:
            if before.name not in ("s_out", "a_out"):
                raise GraphError(
                    f"it is fed from the port {before.name}, on which Lava's stock neurons never "
                    "send; use s_out for spikes, and a source or a Dense for a third factor"
                )
            yield before.process, np.arange(math.prod(before.shape)).reshape(before.shape)
        elif kind == "TransposePort":
            yield from ((p, index.transpose(before.axes)) for p, index in _feeders(before))
        elif kind in ("ReshapePort", "InPort", "OutPort"):  # The last two: of a hierarchical one.
            yield from ((p, index.reshape(before.shape)) for p, index in _feeders(before))
        else:
            raise GraphError(f"it is fed through a {kind}, which cannot be read")


class _Reader:
    def __init__(self, found: Processes, fixed: bool) -> None:
        self.processes, self.name, self.fixed = found.leaves, found.name, fixed
        self.graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph(inputs={})
        self.channels_first: set[Any] = set()
        self.nodes: dict[Any, Node] = {}

    def read(self) -> Graph:
        problems = Problems(GraphError)
        for step in (self._note_conv_ends, self._add_neurons, self._add_edges, self._check_sink):
            for process in self.processes:
                with problems.at(self.name(process)):
                    step(process)
            problems.raise_any()
        return self.graph

    def _note_conv_ends(self, process: Any) -> None:
        if kind_of(process) == CONV:
            ports = (*process.s_in.get_src_ports(), *process.a_out.get_dst_ports())
            self.channels_first |= {process, *(p.process for p in ports if len(p.shape) == 3)}

    def _arrange(self, process: Any, values: Array) -> Array:
        """Lava's (..., x, y, channel) as the node stores it."""
        return np.moveaxis(values, -1, -3) if process in self.channels_first else values

    def _size(self, process: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._arrange(process, np.empty(shape, bool)).shape

    def _places(self, process: Any, shape: tuple[int, ...]) -> Array:
        """Where the node keeps each of Lava's elements."""
        elements = np.arange(math.prod(shape)).reshape(shape)
        return np.argsort(self._arrange(process, elements).ravel())

    def _add_neurons(self, process: Any) -> None:
        if kind_of(process) not in NEURONS:
            return
        shape = process.s_out.shape

        def variable(name: str) -> Any:
            value = numbers(getattr(process, name).init, name)
            if value.size == 1:
                return value.item()
            try:
                return self._arrange(process, np.broadcast_to(value, shape))
            except ValueError:
                raise GraphError(f"{name} has shape {value.shape}, not {shape}") from None

        node = self.nodes[process] = (fixed_node if self.fixed else floating_node)(
            process, variable
        )
        own = {
            name: value if np.ndim(value) else np.asarray(value).item()
            for name, value in node.attributes.items()
        }
        if any(kind_of(port.process) == SINK for port in process.s_out.get_dst_ports()):
            own["output"] = True
        self.graph.add_node(self.name(process), size=self._size(process, shape), **own)

    def _check_sink(self, process: Any) -> None:
        """Without this, other nodes would pass for the output that the sink asks for."""
        if kind_of(process) == SINK and not nx.get_node_attributes(self.graph, "output"):
            for feeder, _ in _feeders(process.a_in):
                if kind_of(feeder) in SYNAPSES:
                    raise GraphError(f"it records {self.name(feeder)}; only neurons are outputs")

    def _sender(self, process: Any, target: Any, synapses: Any = None) -> str:
        """The node that feeds `target`, through `synapses` or directly."""
        name, kind = self.name(process), kind_of(process)
        binary = synapses is not None and not np.any(synapses.num_message_bits.init)
        if kind == SOURCE:
            return self._source(process, target, binary, direct=synapses is None)
        if kind not in NEURONS:
            raise GraphError(
                f"it is fed by {name}, a {type(process).__name__}, with no neurons between"
            )
        if kind == SIGMA:
            raise GraphError(f"it is fed by {name}, but a Sigma can be read only as an output")
        if binary and kind in (DELTA, SIGMA_DELTA, TERNARY):
            raise GraphError(
                f"{self.name(synapses)} counts each graded spike of {name} as 1, which cannot be "
                "read; give it num_message_bits"
            )
        if self._takes_only_currents(target):
            raise GraphError(
                f"it is fed by {name}, but in floating point a Delta reads only inputs"
            )
        return name

    def _takes_only_currents(self, target: Any) -> bool:
        """Our `sigma_delta` sums all spikes over time, and no currents."""
        return not self.fixed and kind_of(target) == DELTA

    def _source(self, process: Any, target: Any, binary: bool, direct: bool) -> str:
        """A RingBuffer's node, which is made on first use."""
        name = self.name(process)
        data = numbers(process.data.init, f"the data of {name}")
        data = self._arrange(
            process, np.moveaxis(data.astype(np.int32 if self.fixed else float), -1, 0)
        )
        data = (data != 0).astype(np.uint8) if binary else data
        counts = first_fraction(data) is None and 0 <= data.min() <= data.max() <= MAX_SPIKE_COUNT
        spikes = counts and not direct and not self._takes_only_currents(target)
        if not (spikes or self.fixed) and kind_of(target) == SIGMA_DELTA:
            name, data = f"{name}.sum", np.cumsum(data, axis=0)
        kind, inputs = "spikes" if spikes else "current", self.graph.graph["inputs"]
        if name in inputs and (
            self.graph.nodes[name]["kind"] != kind or (inputs[name] != data).any()
        ):
            raise GraphError(
                f"{name} is read in two ways (binary, graded or as a current); use one "
                "source for each"
            )
        inputs[name] = data
        self.graph.add_node(name, model="input", kind=kind, size=data.shape[1:])
        if spikes or direct or not self.fixed:
            return name
        # An input node cannot send these values through Lava's integer weights; a neuron can.
        if (relay := f"{name}.spikes") not in self.graph:
            self.graph.add_node(
                relay, model="loihi_sigma_delta", stage="relay", size=data.shape[1:]
            )
            self.graph.add_edge(name, relay, weight=1, connect="one_to_one", delay=0)
        return relay

    def _add_edges(self, target: Any) -> None:
        if kind_of(target) not in NEURONS:
            return
        if kind_of(target) in RESONATORS:
            inlets = {"real": target.a_real_in, "imag": target.a_imag_in}
        else:
            inlets = {"": target.a_in}
        feeders = (feeder for inlet in inlets.values() for feeder, _ in _feeders(inlet))
        inlets |= third_factor_ports([own for own in feeders if kind_of(own) == LEARNING_DENSE])
        for name, inlet in inlets.items():
            self._add_inlet(target, inlet, {"port": name} if name else {})

    def _add_inlet(self, target: Any, inlet: Any, port: dict[str, str]) -> None:
        rows = self._places(target, target.s_out.shape)
        for feeder, arriving in _feeders(inlet):
            if kind_of(feeder) in SYNAPSES:
                self._add_synapses(feeder, target, rows[np.argsort(arriving.ravel())], port)
                continue
            source = self._sender(feeder, target)
            columns = self._places(feeder, feeder.s_out.shape)[arriving.ravel()]
            wires = sparse.csr_array((np.ones(len(rows), np.int64), (rows, columns)))
            self._add_edge(source, target, wires, delay=0, **port)

    def _add_edge(self, source: str, target: Any, weight: Any, **edge: Any) -> None:
        if not self.fixed:
            node, current = self.nodes[target], self.graph.nodes[source].get("kind") == "current"
            weight = _scaled(weight, np.ravel(node.current_gain if current else node.spike_gain))
        self.graph.add_edge(source, self.name(target), weight=weight, **edge)

    def _source_of(self, synapses: Any, target: Any) -> tuple[str, Array]:
        """The node that feeds the synapses, and where it keeps each of their inputs."""
        name, feeders = self.name(synapses), list(_feeders(synapses.s_in))
        if len(feeders) > 1:
            raise GraphError(f"{name} is fed by several Processes; give each its own synapses")
        if feeders:
            feeder, arriving = feeders[0]
            places = self._places(feeder, feeder.s_out.shape)
            return self._sender(feeder, target, synapses), places[arriving.ravel()]
        kind = "current" if self._takes_only_currents(target) else "spikes"
        shape = synapses.s_in.shape
        self.graph.add_node(name, model="input", kind=kind, size=self._size(synapses, shape))
        return name, self._places(synapses, shape)

    def _require_feedback(self, synapses: Any, target: Any, rows: Array) -> None:
        """Our rules learn from the neurons that the synapses lead to. Lava's take any wire."""
        in_order = np.array_equal(rows, self._places(target, target.s_out.shape))
        feeders = [(own, order.ravel().tolist()) for own, order in _feeders(synapses.s_in_bap)]
        if not in_order or feeders != [(target, [*range(len(rows))])]:
            raise GraphError(
                f"the s_in_bap of {self.name(synapses)} must be fed by the s_out of "
                f"{self.name(target)} alone, and neither way may be transposed"
            )

    def _add_synapses(self, synapses: Any, target: Any, rows: Array, port: dict[str, str]) -> None:
        """`rows` and `columns` say where the nodes keep each output and input of the synapses."""
        source, columns = self._source_of(synapses, target)

        def placed(matrix: Any) -> Any:
            matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
            return matrix[np.argsort(rows)][:, np.argsort(columns)]

        if kind_of(synapses) == CONV:
            for conv, stored in _convolutions(synapses, self.fixed):
                kernel = conv.on(conv.input_shape or ())
                ends = (rows, kernel.target_shape), (columns, kernel.source_shape)
                inner = [
                    np.arange(len(places)).reshape(shape[0], -1).T.ravel() for places, shape in ends
                ]
                aligned = np.array_equal(rows, inner[0]) and np.array_equal(columns, inner[1])
                weight = (
                    conv if aligned else placed(kernel.to_sparse().matrix()[inner[0]][:, inner[1]])
                )
                self._add_edge(source, target, weight, **stored, **port)
            return
        formats = ("weight_exp", "num_weight_bits", "sign_mode") if self.fixed else ()
        given = {name: synapses.proc_params.get(name) for name in formats}
        edge = {
            name: getattr(value, "name", value)
            for name, value in given.items()
            if value is not None
        }
        if kind_of(synapses) == LEARNING_DENSE:
            if not self.fixed:
                raise GraphError(
                    f"{self.name(synapses)} can be read only with tag='fixed_pt', as Lava's float "
                    "rules compute otherwise; nc.STDP learns in real numbers"
                )
            edge |= learning_attributes(synapses, placed)
            if needs_targets_spikes(synapses, edge["learning"], self.name(synapses)):
                self._require_feedback(synapses, target, rows)
        if hasattr(synapses, "delays"):
            delays = synapses.delays.init
            if np.max(delays) > synapses.proc_params["max_delay"]:
                raise GraphError(
                    f"{self.name(synapses)} has delays above its max_delay, which Lava drops "
                    "silently"
                )
            edge["delay"] = (
                delays + 1
                if isinstance(delays, int)
                else _one_step_more(placed(delays), placed(synapses.weights.init))
            )
        self._add_edge(source, target, placed(synapses.weights.init), **edge, **port)


def _one_step_more(delays: Any, weights: Any) -> Any:
    return delays + (weights != 0).astype(np.int64) if sparse.issparse(delays) else delays + 1


def _scaled(weight: Any, gains: Array) -> Any:
    """Weights times one gain, or one for each target."""
    if isinstance(weight, Conv2d):
        if (gains == gains[0]).all():
            return replace(weight, kernel=np.asarray(weight.kernel) * float(gains[0]))
        weight = weight.on(weight.input_shape or ()).to_sparse().matrix()
    per_row = np.broadcast_to(gains, weight.shape[0])[:, None].astype(np.float64)
    return (
        sparse.csr_array(weight.multiply(per_row)) if sparse.issparse(weight) else weight * per_row
    )


def _convolutions(conv: Any, fixed: bool) -> Iterator[tuple[Conv2d, dict[str, int]]]:
    """Lava's Conv neither clips nor truncates, so an integer kernel may need several edges."""
    kernel = np.asarray(conv.weight.init)[:, ::-1, ::-1].transpose(0, 3, 1, 2)
    settings = {
        name: getattr(conv, name).init for name in ("stride", "padding", "dilation", "groups")
    }
    x, y, channels = conv.input_shape
    for values, exponent in exact_parts(kernel) if fixed else [(kernel, 0)]:
        stored = {"weight_exp": exponent} if fixed else {}
        yield Conv2d(values, **settings, input_shape=(channels, x, y)), stored
