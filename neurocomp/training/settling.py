"""Moves trained weights to their rounded values, so that the float graph is what was trained."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Sparse
from neurocomp.targets.quantising import Quantised

# Scales follow from the weights, so the whole way may lead to other integers.
_WAYS = ((1, False), (1, True), (63 / 64, True), (7 / 8, True), (1 / 2, True))


def settled(network: Network, quantise: Callable[[Network], Quantised]) -> Network:
    """Each population's weights, as near to the rounded ones as still gives the same integers."""
    trained = quantise(network)
    for at in trained.populations:
        edges = [edge for edge, own in enumerate(network.projections) if own.target == at]
        for share, but_peaks in _WAYS:
            projections = list(network.projections)
            for edge in edges:
                projections[edge] = _moved(trained, edge, share, but_peaks)
            moved = replace(network, projections=tuple(projections))
            if _same_integers(quantise(moved), trained):
                network = moved
                break
    return network


def in_pattern(edge: Projection, parts: Sequence[Projection]) -> Array:
    """The sum of an edge's parts, each times its power of two, laid out as its own values."""
    own, total = edge.weights, np.zeros(edge.weights.values.shape)
    for part in parts:
        values: Array = part.weights.values
        if isinstance(own, Sparse) and values.shape != total.shape:
            targets = own.targets.copy()  # SciPy refuses a read-only index that was unpickled.
            values = np.ravel(part.weights.to_sparse().matrix().tocsr()[targets, own.sources])
        total += values * (2.0**part.format.exponent if part.format else 1.0)
    return total


def _moved(trained: Quantised, edge: int, share: float, but_peaks: bool) -> Projection:
    projection = trained.network.projections[edge]
    weights, rounded = projection.weights, in_pattern(projection, trained.as_rounded(edge))
    values = rounded + (1 - share) * (weights.values - rounded)
    for side in (weights.values, -weights.values) * but_peaks:
        peaks = (side > 0) & (side == weights.spread(weights.row_max(side)))
        values = np.where(peaks, weights.values, values)
    return replace(projection, weights=weights.with_values(values))


def _same_integers(a: Quantised, b: Quantised) -> bool:
    """Sums count, and not how a weight is split; but a negative exponent floors its own part."""

    def arrays(own: Quantised) -> list[Array]:
        found = []
        for edge, projection in enumerate(own.network.projections):
            parts = own.integers(edge)
            found.append(in_pattern(projection, parts))
            found += [
                in_pattern(projection, [p]) for p in parts if p.format and p.format.exponent < 0
            ]
        for neurons in own.circuit.on_chip.values():
            found += [*neurons.registers.values(), *neurons.initial.values()]
            found += [
                np.asarray(view.unit)
                for view in neurons.views.values()
                if neurons.step.spike is None
            ]
        return found

    def outline(own: Quantised) -> list[object]:
        floors = [p.format for p in own.circuit.synaptic if p.format and p.format.exponent < 0]
        return [*floors, *(neurons.step for neurons in own.circuit.on_chip.values())]

    return outline(a) == outline(b) and all(map(np.array_equal, arrays(a), arrays(b)))
