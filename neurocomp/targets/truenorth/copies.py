"""Fills cores. A neuron reaches one axon, so it needs a copy for each axon that it is to reach.

A *line* is what one axon carries: the spikes of one source, in one projection and at one delay.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, occurrences
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.projection import Projection, compact_delay
from neurocomp.ir.weights import Kernel, Sparse

_ROUNDS, _MOST_CORES = 200, 2**16


class _Lines(NamedTuple):
    """`weights` is (element, line). The others have an entry for each line."""

    weights: Any
    source: Array
    projection: Array
    delay: Array

    @classmethod
    def of(cls, circuit: Circuit) -> _Lines:
        synapses, lines, count = [np.zeros((3, 0), np.int64)], [np.zeros((3, 0), np.int64)], 0
        for number, p in enumerate(circuit.projections):
            for delay, weights in p.by_delay():
                listed = weights.to_sparse()
                listed = listed.select(listed.values != 0)
                sources, line = np.unique(listed.sources, return_inverse=True)
                synapses.append(
                    np.stack(
                        [listed.values, listed.targets + circuit.starts[p.target], line + count]
                    )
                )
                lines.append(
                    np.stack(np.broadcast_arrays(sources + circuit.starts[p.source], number, delay))
                )
                count += len(sources)
        values, *places = np.concatenate(synapses, axis=1)
        weights = sparse.csr_array(
            (values.astype(np.int16), places), (circuit.starts[-1], max(count, 1))
        )
        return cls(weights, *np.concatenate(lines, axis=1))


class _Core(NamedTuple):
    neurons: list[int]  # An element for each copy.
    lines: set[int]


def with_copies(circuit: Circuit, chip: Chip, max_cores: float) -> tuple[Circuit, Array]:
    """From the outputs back, since a layer's cores decide how many copies its sources need."""
    lines, cores = _Lines.of(circuit), list[_Core]()
    graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in circuit.projections)
    graph.add_nodes_from(circuit.on_chip)
    loops = nx.condensation(graph.subgraph(circuit.on_chip))
    leaving = np.zeros(circuit.starts[-1], np.int64)
    for node in (circuit.nodes[name] for name in circuit.nodes.outputs):
        leaving[circuit.span(node.population)][node.span] = 1
    reached, orders = leaving.copy(), _orders(circuit)  # The axons that each element must reach.
    for loop in reversed(list(nx.topological_sort(loops))):
        members = sorted(loops.nodes[loop]["members"])
        order = np.concatenate([orders[at] for at in members])
        if cores:  # The last core is filled further, and so is counted again.
            reached -= _axons(cores[-1:], lines)
        copies = np.maximum(reached + _axons(cores[-1:], lines), 1)
        for rounds_left in range(_ROUNDS, -1, -1):
            filled = list(_filled(order, copies, lines, chip, cores[-1:]))
            needed = reached + _axons(filled, lines)
            _require_room(len(cores[:-1]) + len(filled), chip, max_cores)
            if (needed[order] <= copies[order]).all():
                break
            if not rounds_left or len(filled) > 16 * len(order):
                raise FitError(
                    f"node {circuit.populations[members[0]].name!r}: each core of its loop needs "
                    "more copies of its neurons than it can hold; make the loop smaller or sparser"
                )
            copies = np.maximum(copies, needed)
        cores[-1:], reached = filled, needed
    return _wired(circuit, lines, cores, leaving)


def _require_room(cores: int, chip: Chip, max_cores: float) -> None:
    if cores > (most := min(max_cores, _MOST_CORES)):
        raise FitError(
            f"the network needs at least {cores:,} cores of {chip.name}, with the copies of its "
            f"neurons, but only {most:,.0f} are allowed; allow more, or use fewer synapses or "
            "weight bits"
        )


def _orders(circuit: Circuit) -> dict[int, Array]:
    """Each population's elements. A convolution's go patch by patch, as those share sources."""
    orders = {at: np.arange(circuit.populations[at].size) for at in circuit.on_chip}
    for p in (p for p in circuit.projections if isinstance(p.weights, Kernel)):
        assert isinstance(p.weights, Kernel)
        channel, *place = np.indices(p.weights.target_shape).reshape(3, -1)
        interleaved = [side >> bit & 1 for bit in range(16) for side in place]
        orders[p.target] = np.lexsort([channel, *interleaved])
    return {at: order + circuit.starts[at] for at, order in orders.items()}


def _axons(cores: list[_Core], lines: _Lines) -> Array:
    """Per element, the axons of these cores that carry its spikes."""
    carried = np.fromiter((line for core in cores for line in core.lines), np.int64)
    return np.bincount(lines.source[carried], minlength=lines.weights.shape[0])


def _filled(
    order: Array, copies: Array, lines: _Lines, chip: Chip, begun: list[_Core]
) -> Iterator[_Core]:
    places, axons = chip.core.compartments or 256, chip.core.input_axons or 256
    core = _Core(list(begun[0].neurons), set(begun[0].lines)) if begun else _Core([], set())
    starts, indices = lines.weights.indptr, lines.weights.indices
    for element, left in zip(order.tolist(), copies[order].tolist(), strict=True):
        own = set(indices[starts[element] : starts[element + 1]].tolist())
        while left:
            full = len(core.neurons) == places or len(core.lines) + len(own - core.lines) > axons
            if full and core.neurons:
                yield core
                core = _Core([], set())
            taken = min(left, places - len(core.neurons))
            core.neurons.extend([element] * taken)
            core.lines.update(own)
            left -= taken
    yield core


def _wired(
    circuit: Circuit, lines: _Lines, cores: list[_Core], leaving: Array
) -> tuple[Circuit, Array]:
    """The first copy of a neuron stays in its population; the others make up a new one."""
    held = np.fromiter((element for core in cores for element in core.neurons), np.int64)
    home = np.repeat(np.arange(len(cores)), [len(core.neurons) for core in cores])
    order = np.argsort(held, kind="stable")
    held, home = held[order], home[order]
    first = np.searchsorted(held, np.arange(circuit.starts[-1]))
    further = np.arange(len(held)) > first[held]
    groups, population = list(circuit.populations), _populations(circuit.starts, held)
    for at in np.unique(population[further]).tolist():
        group, members = groups[at], held[further & (population == at)] - circuit.starts[at]
        assert group.neurons is not None
        name, neurons = f"copies of {group.name}", group.neurons.taken(members)
        groups.append(replace(group, name=name, size=len(members), neurons=neurons))
    starts = np.cumsum([0, *(group.size for group in groups)], dtype=np.int64)
    element = np.where(further, circuit.starts[-1] + np.cumsum(further) - 1, held)
    core = np.full(starts[-1], -1, np.int32)
    core[element] = home

    # Each axon, as line * cores + core, takes the next free copy of its source.
    synapses = lines.weights[held].tocoo()
    axons, axon = np.unique(
        synapses.col.astype(np.int64) * len(cores) + home[synapses.row], return_inverse=True
    )
    senders = lines.source[axons // max(len(cores), 1)]
    rank = occurrences(senders)
    on_chip = circuit.is_neuron[senders]
    senders[on_chip] = element[(first[senders] + leaving[senders] + rank)[on_chip]]
    ends = element[synapses.row], senders[axon]
    projections = _projections(circuit, lines, starts, synapses.data, synapses.col, *ends)
    return replace(circuit, populations=tuple(groups), projections=tuple(projections)), core


def _populations(starts: Array, elements: Array) -> Array:
    return np.asarray(np.searchsorted(starts, elements, "right") - 1)


def _projections(
    circuit: Circuit,
    lines: _Lines,
    starts: Array,
    values: Array,
    line: Array,
    targets: Array,
    sources: Array,
) -> Iterator[Projection]:
    keys = np.stack(
        [lines.projection[line], _populations(starts, targets), _populations(starts, sources)]
    )
    order = np.lexsort([targets, sources, *keys])
    cuts = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
    for own in np.split(order, cuts) if len(order) else ():
        number, target, source = keys[:, own[0]].tolist()
        shape = int(starts[target + 1] - starts[target]), int(starts[source + 1] - starts[source])
        weights = Sparse.from_sorted(
            values[own], targets[own] - starts[target], sources[own] - starts[source], shape
        )
        delay = compact_delay(lines.delay[line[own]])
        yield replace(
            circuit.projections[number], source=source, target=target, weights=weights, delay=delay
        )
