"""Reads a fixed-point network of stock Lava Processes into a graph. It imports no Lava."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from typing import Any, Protocol

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, NeurocompWarning, Problems
from neurocomp.frontend.conv import Conv2d
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.targets.loihi.exact_weights import exact_parts

_NEURONS = ("lif.process.LIF", "lif.process.LIFReset")
_CONV, _SOURCE, _SINK = "conv.process.Conv", "io.source.RingBuffer", "io.sink.RingBuffer"
_SYNAPSES = (
    *("dense.process.Dense", "dense.process.DelayDense"),
    *("sparse.process.Sparse", "sparse.process.DelaySparse", _CONV),
)
_ONLOOKERS = (_SINK, "io.sink.Read", "monitor.process.Monitor")


class LavaProcess(Protocol):
    """A Process of Lava, which need not be installed."""

    @property
    def in_ports(self) -> object: ...


def from_lava(process: LavaProcess) -> Graph:
    """The graph of everything connected to `process`, with each Process's name as its node's.

    A RingBuffer becomes an input node, and its data goes to `graph.graph["inputs"]`. Nodes at a
    Conv have their channels first.
    """
    if not hasattr(process, "in_ports"):
        raise GraphError(f"expected a Lava Process, not {type(process).__name__}")
    graph = _Reader(_connected(process)).read()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NeurocompWarning)  # Compiling gives them.
        to_network(graph)
    return graph


def _kind(process: Any) -> str:
    return f"{type(process).__module__}.{type(process).__name__}".removeprefix("lava.proc.")


def _connected(start: Any) -> list[Any]:
    found, waiting = {id(start): start}, [start]
    while waiting:
        process = waiting.pop()
        for port in (*process.in_ports, *process.out_ports, *process.ref_ports, *process.var_ports):
            for other in (*port.get_src_ports(), *port.get_dst_ports()):
                if other.process is not None and id(other.process) not in found:
                    found[id(other.process)] = other.process
                    waiting.append(other.process)
    return sorted(found.values(), key=lambda process: process.id)


def _feeders(port: Any) -> Iterator[tuple[Any, Array]]:
    """Each Process that feeds a port, and which of its outputs arrives at each position."""
    for before in port.in_connections:
        kind = type(before).__name__
        if kind == "OutPort":
            yield before.process, np.arange(math.prod(before.shape)).reshape(before.shape)
        elif kind in ("ReshapePort", "TransposePort"):
            for process, index in _feeders(before):
                yield (
                    process,
                    index.reshape(before.shape)
                    if kind == "ReshapePort"
                    else index.transpose(before.axes),
                )
        else:
            raise GraphError(f"it is fed through a {kind}, which cannot be read")


class _Reader:
    def __init__(self, processes: list[Any]) -> None:
        self.processes, self.problems = processes, Problems(GraphError)
        self.graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph(inputs={})
        self.channels_first: set[str] = set()

    def read(self) -> Graph:
        names = [process.name for process in self.processes]
        for process in self.processes:
            self.problems.require(
                _kind(process) in (*_NEURONS, *_SYNAPSES, _SOURCE, *_ONLOOKERS),
                f"{process.name} is a {type(process).__name__}; only LIF, LIFReset, Dense, Sparse, "
                "their delay forms, Conv and RingBuffer can be read",
            )
            self.problems.require(
                names.count(process.name) == 1, f"two Processes are named {process.name}"
            )
        self.problems.raise_any()
        for step in (self._note_conv_ends, self._add_neurons, self._add_edges):
            for process in self.processes:
                with self.problems.at(process.name):
                    step(process)
            self.problems.raise_any()
        return self.graph

    def _note_conv_ends(self, process: Any) -> None:
        if _kind(process) == _CONV:
            ends = [
                (port.process, port)
                for port in (*process.s_in.get_src_ports(), *process.a_out.get_dst_ports())
            ]
            self.channels_first |= {end.name for end, port in ends if len(port.shape) == 3}

    def _arrange(self, name: str, values: Array) -> Array:
        """Lava's (..., x, y, channel) as the node stores it."""
        return np.moveaxis(values, -1, -3) if name in self.channels_first else values

    def _places(self, name: str, shape: tuple[int, ...]) -> Array:
        """Where the node keeps each of Lava's elements."""
        return np.argsort(self._arrange(name, np.arange(math.prod(shape)).reshape(shape)).ravel())

    def _add_neurons(self, process: Any) -> None:
        if _kind(process) not in _NEURONS:
            return
        shape, settings = process.s_out.shape, {}
        for name in ("du", "dv", "vth", "bias_mant", "bias_exp", "u", "v"):
            value = np.asarray(getattr(process, name).init)
            value = (
                value.item()
                if value.size == 1
                else self._arrange(process.name, np.broadcast_to(value, shape))
            )
            settings[f"{name}_init" if name in "uv" else name] = value
        if _kind(process).endswith("Reset"):
            settings |= {
                name: process.proc_params[name] for name in ("reset_interval", "reset_offset")
            }
            if np.any(settings["u_init"]) or np.any(settings["v_init"]):
                raise GraphError("a LIFReset that starts away from 0 cannot be read")
        if any(_kind(port.process) == _SINK for port in process.s_out.get_dst_ports()):
            settings["output"] = True
        size = self._arrange(process.name, np.empty(shape, bool)).shape
        self.graph.add_node(process.name, model="loihi_lif", size=size, **settings)

    def _sender(self, process: Any, kind: str, binary: bool) -> str:
        """The node for a Process that sends; a RingBuffer's is made on first use."""
        name: str = process.name
        if _kind(process) in _NEURONS:
            return name
        if _kind(process) != _SOURCE:
            raise GraphError(
                f"it is fed by {name}, a {type(process).__name__}, with no neurons between"
            )
        data = self._arrange(
            name, np.moveaxis(np.asarray(process.data.init).astype(np.int32), -1, 0)
        )
        data = (data != 0).astype(np.uint8) if binary else data
        if kind == "spikes" and data.min() < 0:
            raise GraphError(f"{name} sends negative graded spikes, which an input node cannot")
        inputs = self.graph.graph["inputs"]
        if name in inputs and (
            self.graph.nodes[name]["kind"] != kind or (inputs[name] != data).any()
        ):
            raise GraphError(
                f"{name} is read in two ways (binary, graded or as a current); use one "
                "source for each"
            )
        inputs[name] = data
        self.graph.add_node(name, model="input", kind=kind, size=data.shape[1:])
        return name

    def _add_edges(self, target: Any) -> None:
        if _kind(target) not in _NEURONS:
            return
        rows = self._places(target.name, target.a_in.shape)
        for feeder, arriving in _feeders(target.a_in):
            if _kind(feeder) in _SYNAPSES:
                self._add_synapses(feeder, target.name, rows[np.argsort(arriving.ravel())])
                continue
            source = self._sender(feeder, "current", binary=False)
            columns = self._places(source, feeder.s_out.shape)[arriving.ravel()]
            wires = sparse.csr_array((np.ones(len(rows), int), (rows, columns)))
            self.graph.add_edge(source, target.name, weight=wires, delay=0)

    def _add_synapses(self, synapses: Any, target: str, rows: Array) -> None:
        """`rows` and `columns` say where the nodes keep each output and input of the synapses."""
        feeders, binary = list(_feeders(synapses.s_in)), not np.any(synapses.num_message_bits.init)
        if len(feeders) > 1:
            raise GraphError(
                f"{synapses.name} is fed by several Processes; give each its own synapses"
            )
        if feeders:
            source = self._sender(feeders[0][0], "spikes", binary)
            columns = self._places(source, feeders[0][0].s_out.shape)[feeders[0][1].ravel()]
        else:
            source, shape = synapses.name, synapses.s_in.shape
            self.channels_first |= {source} if _kind(synapses) == _CONV else set()
            self.graph.add_node(
                source, model="input", size=self._arrange(source, np.empty(shape, bool)).shape
            )
            columns = self._places(source, shape)

        def placed(matrix: Any) -> Any:
            matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
            return matrix[np.argsort(rows)][:, np.argsort(columns)]

        if _kind(synapses) == _CONV:
            for conv, exponent in _convolutions(synapses):
                kernel = conv.on(conv.input_shape or ())
                ends = (rows, kernel.target_shape), (columns, kernel.source_shape)
                inner = [
                    np.arange(len(places)).reshape(shape[0], -1).T.ravel() for places, shape in ends
                ]
                aligned = np.array_equal(rows, inner[0]) and np.array_equal(columns, inner[1])
                weight = (
                    conv if aligned else placed(kernel.to_sparse().matrix()[inner[0]][:, inner[1]])
                )
                self.graph.add_edge(source, target, weight=weight, weight_exp=exponent)
            return
        given = {
            name: synapses.proc_params.get(name)
            for name in ("weight_exp", "num_weight_bits", "sign_mode")
        }
        edge = {
            name: getattr(value, "name", value)
            for name, value in given.items()
            if value is not None
        }
        if hasattr(synapses, "delays"):
            delays = synapses.delays.init
            if np.max(delays) > synapses.proc_params["max_delay"]:
                raise GraphError(
                    f"{synapses.name} has delays above its max_delay, which Lava drops silently"
                )
            edge["delay"] = (
                delays + 1
                if isinstance(delays, int)
                else _one_step_more(placed(delays), placed(synapses.weights.init))
            )
        self.graph.add_edge(source, target, weight=placed(synapses.weights.init), **edge)


def _one_step_more(delays: Any, weights: Any) -> Any:
    return delays + (weights != 0).astype(int) if sparse.issparse(delays) else delays + 1


def _convolutions(conv: Any) -> Iterator[tuple[Conv2d, int]]:
    """Lava's Conv neither clips nor truncates, so its kernel may need several edges."""
    kernel = np.asarray(conv.weight.init)[:, ::-1, ::-1].transpose(0, 3, 1, 2)
    settings = {
        name: getattr(conv, name).init for name in ("stride", "padding", "dilation", "groups")
    }
    x, y, channels = conv.input_shape
    for values, exponent in exact_parts(kernel):
        yield Conv2d(values, **settings, input_shape=(channels, x, y)), exponent
