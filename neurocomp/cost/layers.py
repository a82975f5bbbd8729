"""The layers of the user's model, free of the relays and split weights that a chip needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights


class Layer(NamedTuple):
    """`fan_out` has each source's non-zero weights; `dense_ops` counts the zeros too.

    Of the weights that are `stored`, a kernel's once, `present` are not zero.
    """

    source: int
    fan_out: Array
    dense_ops: int
    stored: int
    present: int
    is_convolution: bool


def layers_of(circuit: Circuit, network: Network | None) -> tuple[Layer, ...]:
    """Parallel edges of one delay, such as the signs or the bits of a weight, are one layer."""
    parallel: dict[tuple[int, int, str], list[Projection]] = defaultdict(list)
    for p in network.projections if network else _without_relays(circuit):
        parallel[p.source, p.target, p.port].append(p)
    return tuple(layer for edges in parallel.values() for layer in _merged(edges))


def _without_relays(circuit: Circuit) -> Iterator[Projection]:
    """For a stored program that has no float form."""
    named = circuit.nodes.populations
    feeding = {p.target: p for p in circuit.projections if p.target not in named}
    for p in (p for p in circuit.projections if p.target in named):
        while p.source not in named:
            if repeats := circuit.populations[p.source].repeats:
                p = replace(p, source=repeats[0], delay=p.delay + repeats[1])
            else:
                p = _through(feeding[p.source], p)
        yield p


def _through(wires: Projection, onward: Projection) -> Projection:
    """A relay's members are in the order of their sources, so the synapses keep theirs."""
    weights, members = onward.weights, wires.weights.to_sparse().sources
    if weights.shape[1] != wires.weights.shape[1]:
        listed, shape = weights.to_sparse(), (weights.shape[0], wires.weights.shape[1])
        weights = Sparse.from_sorted(listed.values, listed.targets, members[listed.sources], shape)
    return replace(onward, source=wires.source, weights=weights, delay=onward.delay + wires.delay)


def _merged(edges: Sequence[Projection]) -> Iterator[Layer]:
    alike: dict[object, list[Weights]] = defaultdict(list)
    for p in edges:
        if isinstance(p.weights, Kernel):
            shape = p.weights.values.shape, p.weights.stride, p.weights.padding, p.weights.dilation
            alike[p.delay, shape].append(p.weights)
    matrices = [p for p in edges if not isinstance(p.weights, Kernel)]
    if len(matrices) > 1 and not all(isinstance(p.weights, Dense) for p in matrices):
        yield _listed(matrices)
    else:
        for p in matrices:
            alike[p.shortest_delay].append(p.weights)
    for first, *others in alike.values():
        used = np.logical_or.reduce([own.values != 0 for own in (first, *others)])
        is_kernel = isinstance(first, Kernel)
        full = first.with_values(np.ones(used.shape)).synapses if is_kernel else _cells(first)
        yield Layer(
            edges[0].source,
            first.with_values(used.astype(np.int16)).fan_out(),
            full,
            used.size if is_kernel else full,
            int(used.sum()),
            is_kernel,
        )


def _listed(edges: Sequence[Projection]) -> Layer:
    """It is as many matrices deep as the most delays that one pair of neurons has."""
    (targets, sources), rows = edges[0].weights.shape, []
    for p in edges:
        listed = p.weights.to_sparse()
        pairs = listed.sources.astype(np.int64) * targets + listed.targets
        rows.append(np.stack(np.broadcast_arrays(pairs, p.delay))[:, listed.values != 0])
    table = np.concatenate(rows, axis=1)
    table = table[:, np.lexsort(table[::-1])]
    pairs = table[0, np.diff(table, prepend=-1).any(axis=0)]
    cells = int(np.unique(pairs, return_counts=True)[1].max(initial=1)) * targets * sources
    fan_out = np.bincount(pairs // targets, minlength=sources)
    return Layer(edges[0].source, fan_out, cells, cells, len(pairs), False)


def _cells(weights: Weights) -> int:
    return weights.shape[0] * weights.shape[1]
