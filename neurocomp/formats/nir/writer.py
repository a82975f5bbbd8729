"""From a graph to a NIR file that the plain rule reads back, with dt in seconds."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, Problems
from neurocomp.base.files import writing
from neurocomp.formats.folding.weights import as_conv, listed
from neurocomp.formats.nir.structure import closing_edges
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import SUMMED
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.weights import Dense, Kernel, Weights
from neurocomp.models.lif import Lif

_LARGEST_MATRIX = 2**27


def write_nir(graph: Graph, path: Path) -> None:
    import nir

    if (network := to_network(graph)).plastic:
        raise GraphError(
            f"edge {network.plastic[0].name} learns, which NIR cannot say; save "
            "result.to_graph(graph, learning=False), or use .npz"
        )
    if network.nodes.binary or network.nodes.answer_by not in SUMMED:
        lost = "binary=True" if network.nodes.binary else f"answer_by={network.nodes.answer_by!r}"
        raise GraphError(
            f"NIR cannot say {lost}, so the file would answer otherwise; use .npz, or delete that "
            "from graph.graph and read the outputs yourself"
        )
    nodes, edges = _Exporter(network, nir).build()
    with writing(path) as draft:
        nir.write(draft, nir.NIRGraph(nodes, edges))


def _unsayable(model: Lif) -> Iterator[str]:
    p = model.p
    features = {
        **model.extras,
        "adaptation": model.adapts,
        "integration='exact'": model.exact,
        "a v_init other than 0": p.v_init.any(),
        "scheduled clears": model.clears is not None,
        "tau_syn without a leak": model.filtered.any() and not model.leaks,
    }
    if model.fires:
        features |= {
            "a refractory period": model.pause.any(),
            f"reset={p.reset!r}": p.reset != "value",
            "max_spikes": p.max_spikes > 1,
            "v_min": (p.v_min > -LARGEST).any(),
        }
    return (feature for feature, used in features.items() if used)


class _Exporter:
    def __init__(self, network: Network, nir: Any) -> None:
        self.network, self.nir, self.dt = network, nir, network.dt / 1000
        self.problems = Problems(GraphError)
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []
        own = {node.population: node.shape for node in network.nodes.places.values()}
        self.shapes = [
            own[at] if np.prod(own[at]) == p.size else (p.size,)
            for at, p in enumerate(network.populations)
        ]
        self.names: list[str] = []

    def _add(self, name: str, node: Any, after: str | None = None) -> str:
        name = name.replace("/", "_") or "node"
        while name in self.nodes or name == ".":
            name += "_"
        self.nodes[name] = node
        self.edges += [] if after is None else [(after, name)]
        return name

    def build(self) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        network = self.network
        for at, population in enumerate(network.populations):
            with self.problems.at(f"node {population.name!r}"):
                self.names.append(self._add(population.name, self._population(at)))
        self.problems.raise_any()
        paths = [(p, *part) for p in network.projections for part in p.by_delay()]
        walk: nx.DiGraph[Any] = nx.DiGraph()
        walk.add_nodes_from(self.names)
        for number, (projection, _, _) in enumerate(paths):
            nx.add_path(
                walk, [self.names[projection.source], number, self.names[projection.target]]
            )
        inputs = [name for name in self.names if isinstance(self.nodes[name], self.nir.Input)]
        for name in set(self.names) - {*inputs}.union(
            *(nx.descendants(walk, name) for name in inputs)
        ):
            self.problems.add(f"node {name!r}: no input reaches it, which NIR requires")
        closing, biased = closing_edges(walk, inputs), set[int]()
        for number, (projection, delay, weights) in enumerate(paths):
            with self.problems.at(f"edge {projection.name}"):
                delay -= (number, self.names[projection.target]) in closing
                if delay < 0 or projection.port != "input":
                    raise GraphError(
                        "NIR has no delay=0 that closes a loop, and no port but the input"
                    )
                self._path(
                    projection.source,
                    projection.target,
                    weights,
                    delay,
                    projection.target not in biased,
                )
                biased.add(projection.target)
        self._outputs()
        for name in set(self.names) - {source for source, _ in self.edges}:
            self.problems.add(f"node {name!r} feeds nothing, so NIR would make it an output")
        self.problems.raise_any()
        return self.nodes, self.edges

    def _population(self, at: int) -> Any:
        model, shape, nir = self.network.populations[at].model, self.shapes[at], self.nir
        if model.name == "input":
            return nir.Input(np.array(shape))
        if not isinstance(model, Lif):
            raise GraphError(
                f"NIR has no model like {model.name!r}; it can hold lif, if, li and integrator"
            )
        if features := list(_unsayable(model)):
            raise GraphError(f"NIR cannot say {' or '.join(features)}")
        p = model.p
        rate, fields = self.network.dt / p.tau_mem, dict[str, Any]()
        if not model.leaks:
            kind, fields["r"] = "I", 1 / self.dt
        elif model.filtered.any():
            kind, fields = (
                "CubaLI",
                {"tau_mem": p.tau_mem / 1000, "tau_syn": self.dt / (1 - model.coefficients.keep_i)},
            )
            fields |= {
                "w_in": 1 / (1 - model.coefficients.keep_i),
                "r": np.where(model.filtered, 1, 1 / rate),
            }
        else:
            kind, fields = "LI", {"tau": p.tau_mem / 1000, "r": 1 / rate}
        if model.leaks:
            fields["v_leak"] = p.v_rest + p.bias
        if model.fires:  # NIR fires above the threshold only, so a tie needs the float just below.
            fields |= {
                "v_threshold": p.v_th if p.strict else p.v_th - 1e-12 * np.abs(p.v_th),
                "v_reset": p.v_reset,
            }
        return getattr(nir, kind + "F" * model.fires)(
            **{k: np.resize(v, shape).astype(float) for k, v in fields.items()}
        )

    def _path(
        self, source: int, target: int, weights: Weights, delay: int, carries_bias: bool
    ) -> None:
        model, nir, last = self.network.populations[target].model, self.nir, self.names[source]
        assert isinstance(model, Lif)
        steady: Array = np.where(
            model.filtered, 1 - model.coefficients.keep_i, self.network.dt / model.p.tau_mem
        )
        bias = np.resize(
            (model.p.i_bias + model.p.bias * (not model.leaks)) * steady * carries_bias,
            weights.shape[0],
        )
        gain = steady if self.network.populations[source].role == "current" else np.ones(1)
        label = f"{last} to {self.names[target]}"
        if delay:
            last = self._add(
                f"{label} delay", nir.Delay(np.full(self.shapes[source], delay * self.dt)), last
            )
        ends = self.shapes[source], self.shapes[target]
        conv = as_conv(weights) if isinstance(weights, Kernel) else None
        if (
            conv
            and isinstance(weights, Kernel)
            and weights.groups == 1
            and weights.shares(bias)
            and weights.shares(gain)
            and ends == (weights.source_shape, weights.target_shape)
        ):
            if len(set(weights.values.shape[2:])) > 1:
                raise GraphError("the nir package takes only kernels that are as wide as high")
            options = (
                conv.stride,
                conv.padding,
                conv.dilation,
                conv.groups,
                weights.spread(bias).ravel(),
            )
            node = nir.Conv2d(
                weights.source_shape[1:], weights.values * weights.spread(gain), *options
            )
        else:
            if np.prod(weights.shape, dtype=float) > _LARGEST_MATRIX or len(ends[1]) > 1:
                raise GraphError(
                    "NIR needs it as one dense matrix onto a flat node, which it is too large "
                    "or shaped for"
                )
            if len(ends[0]) > 1:
                last = self._add(
                    f"{label} flat", nir.Flatten({"input": np.array(ends[0])}, 0), last
                )
            matrix = (
                weights.values if isinstance(weights, Dense) else listed(weights).toarray()
            ) * gain[:, None]
            node = nir.Affine(matrix, bias) if bias.any() else nir.Linear(matrix)
        self.edges.append((self._add(label, node, last), self.names[target]))

    def _outputs(self) -> None:
        nodes, sizes = self.network.nodes, dict[int, int]()
        for name in nodes.outputs:
            sizes[nodes[name].population] = sizes.get(nodes[name].population, 0) + nodes[name].size
        for at, size in sizes.items():
            whole = size == self.network.populations[at].size
            self.problems.require(
                whole,
                f"only some of the single neurons {self.names[at]} are outputs; NIR "
                "needs all or none",
            )
            self._add("output", self.nir.Output(np.array(self.shapes[at])), self.names[at])
