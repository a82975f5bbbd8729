"""Lays out synapses for delivery.

A *link* joins a source tile to a target tile at one delay, or at those of a span of steps.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, aligned
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights
from neurocomp_emulator import records
from neurocomp_emulator.rows import delayed_rows, sparse_rows
from neurocomp_emulator.tiles import Tiling

_INT16_MAX = 2**15 - 1
_FEW_DELAYS = 3


class _Bundle(NamedTuple):
    """With `later`, each synapse acts that many steps after `delay`."""

    source: int
    target: int
    port: str
    delay: int
    exponent: int
    weights: Weights
    later: Array | None = None


_Piece = tuple[int, int, dict[str, Any]]  # Source tile, target tile, and the link's own fields.


@dataclass
class Links:
    """Each target tile's links and the steps of its ring, and the arrays that they point into.

    `floored` has the tiles whose delayed sums are floored.
    """

    into: dict[int, list[dict[str, int]]] = field(default_factory=lambda: defaultdict(list))
    rings: dict[int, int] = field(default_factory=lambda: defaultdict(lambda: 1))
    floored: set[int] = field(default_factory=set)
    arrays: list[Array] = field(default_factory=list)

    @classmethod
    def of(cls, circuit: Circuit, tilings: Mapping[int, Tiling]) -> Links:
        links = cls()
        for bundle in _bundles(circuit):
            neurons = circuit.on_chip[bundle.target]
            links._add(bundle, tilings[bundle.source], tilings[bundle.target], neurons)
        return links

    def _add(self, bundle: _Bundle, source: Tiling, target: Tiling, neurons: Neurons) -> None:
        row, floors = records.port_row(neurons.step, bundle.port), bundle.exponent < 0
        shared = {"delay": bundle.delay, "gain": 1 << max(bundle.exponent, 0)}
        shared["row"] = records.SCRATCH if floors else row
        weights, reached = bundle.weights, Counter[int]()
        if neurons.in_order:
            state = neurons.in_order[neurons.step.ports.index(bundle.port)]
            shared |= {"state_row": records.state_row(neurons.step, state), "peak": _peak(weights)}
            pieces = _dense_pieces(weights.to_sparse().matrix().toarray(), source, target)
        elif bundle.later is not None:
            pieces = _sparse_pieces(weights.to_sparse(), source, target, bundle.later)
            for tile in range(target.first_tile, target.tiles.stop):
                self.rings[tile] = max(self.rings[tile], 1 << int(bundle.later.max()).bit_length())
                self.floored |= {tile} if floors else set()
        else:
            if isinstance(weights, Sparse) and 0 < bundle.exponent < 8 and _peak(weights) <= 255:
                weights, shared["gain"] = weights.with_values(weights.values << bundle.exponent), 1
            # A tile's own spikes come first: its thread need not wait for those.
            pieces = iter(sorted(_pieces(weights, source, target), key=lambda p: p[0] != p[1]))
        for source_tile, target_tile, fields in pieces:
            self.arrays += [value for value in fields.values() if isinstance(value, np.ndarray)]
            own = {k: address(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}
            own["gain"] = shared["gain"] * fields.get("gain", 1)
            reached[tile := target.first_tile + target_tile] += 1
            self.into[tile].append({**shared, **own, "source": source.first_tile + source_tile})
        # The sum is floored once, after the last source tile has added to it.
        for tile, count in reached.items() if floors else ():
            floor = {"floor_into": row, "floor_shift": -bundle.exponent, "floor_from": count - 1}
            self.into[tile][-1] |= floor


def _bundles(circuit: Circuit) -> Iterator[_Bundle]:
    """Projections by delay. Those that can be added exactly, such as split signs, are."""
    merged: dict[tuple[int, int, str, int], _Bundle] = {}
    for projection in (own for own in circuit.synaptic if not own.plasticity):
        assert projection.format is not None
        ends, exponent = (
            (projection.source, projection.target, projection.port),
            projection.format.exponent,
        )
        if _suits_a_ring(projection) and not circuit.on_chip[projection.target].in_order:
            for delay, weights, later in _spans_of_delays(projection):
                yield _Bundle(*ends, delay, exponent, weights, later)
            continue
        for delay, weights in projection.by_delay():
            bundle = _Bundle(*(key := (*ends, delay)), exponent, weights)
            if bundle.exponent < 0 or isinstance(weights, Kernel):
                yield bundle
            elif key not in merged:
                merged[key] = bundle
            elif both := _added(merged[key], bundle):
                merged[key] = both
            else:
                yield bundle
    yield from merged.values()


def _suits_a_ring(projection: Projection) -> bool:
    """A few delays, or so few that each has a dense matrix, are better off with links apiece."""
    if isinstance(projection.delay, int):
        return False
    weights, distinct = projection.weights, np.count_nonzero(np.bincount(projection.delay))
    fits = _peak(weights) < 1 << (31 - records.WEIGHT_SHIFT)
    return bool(fits and distinct > _FEW_DELAYS and not _is_dense(weights, int(distinct)))


def _spans_of_delays(projection: Projection) -> Iterator[tuple[int, Weights, Array]]:
    """Parts whose delays each fit a ring: the shortest, the weights, and how much later each is."""
    shortest = projection.shortest_delay
    span = (np.asarray(projection.delay) - shortest) // records.LONGEST_RING
    for number in np.flatnonzero(np.bincount(span)).tolist():
        part, first = projection.select(span == number), shortest + number * records.LONGEST_RING
        yield first, part.weights, np.broadcast_to(part.delay - first, part.weights.values.shape)


def _is_dense(weights: Weights, parts: int = 1) -> bool:
    """A vector adds 16 weights in the time that a scattered one takes, but zeros cost memory."""
    cells = math.prod(weights.shape)
    return weights.synapses / parts > cells / (12 if cells < 2**21 else 2.5)


def _peak(weights: Weights) -> int:
    return int(np.abs(weights.values).max(initial=0))


def _added(a: _Bundle, b: _Bundle) -> _Bundle | None:
    exponent = min(a.exponent, b.exponent)
    gains = [1 << (each.exponent - exponent) for each in (a, b)]
    peaks = [_peak(each.weights) for each in (a, b)]
    if np.dot(gains, peaks) > _INT16_MAX or max(gains) > _INT16_MAX:
        return None
    if isinstance(a.weights, Dense) and isinstance(b.weights, Dense):
        weights: Weights = Dense(
            a.weights.values * np.int16(gains[0]) + b.weights.values * np.int16(gains[1])
        )
    else:
        first, second = (each.weights.to_sparse().matrix() for each in (a, b))
        weights = Sparse.of((first * gains[0] + second * gains[1]).astype(np.int16))
    return a._replace(exponent=exponent, weights=weights)


def _pieces(weights: Weights, source: Tiling, target: Tiling) -> Iterator[_Piece]:
    if isinstance(weights, Kernel) and len(weights.values) == target.channels:
        return _kernel_pieces(weights, source, target)
    if not isinstance(weights, Kernel) and _is_dense(weights):
        matrix = weights.values if isinstance(weights, Dense) else weights.matrix().toarray()
        return _dense_pieces(matrix, source, target)
    return _sparse_pieces(weights.to_sparse(), source, target)


def _padded(rows: Array, lanes: int) -> Array:
    width = math.ceil(rows.shape[1] / lanes) * lanes
    padded = aligned(len(rows) * width, np.int16).reshape(len(rows), width)
    padded[:, : rows.shape[1]] = rows
    return padded


def _dense_pieces(matrix: Array, source: Tiling, target: Tiling) -> Iterator[_Piece]:
    for target_tile in range(target.count):
        rows = matrix[target.order[target.span(target_tile)]]
        for source_tile in range(source.count):
            words = _padded(rows[:, source.order[source.span(source_tile)]].T, records.DENSE_LANES)
            batch = _INT16_MAX // max(int(np.abs(words).max()), 1)
            fields = {
                "kind": records.DENSE,
                "words": words,
                "width": words.shape[1],
                "batch": batch,
            }
            yield source_tile, target_tile, fields


def _sparse_pieces(
    listed: Sparse, source: Tiling, target: Tiling, later: Array | None = None
) -> Iterator[_Piece]:
    """A synapse is one word: its target within the tile, and its weight."""
    if max(source.channels, target.channels) > 1:
        numbered = listed.matrix(np.arange(len(listed.values), dtype=np.int32))
        moved = Sparse.of(numbered[target.order][:, source.order])
        listed = moved.with_values(listed.values[moved.values])
        later = None if later is None else later[moved.values]
    for source_tile in range(source.count):
        span = source.span(source_tile)
        starts = listed.starts[span.start : span.stop + 1]
        own = slice(starts[0], starts[-1])
        sources = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
        targets, values = listed.targets[own], listed.values[own]
        for target_tile, part in _by_tile(targets, target):
            within = (targets[part] - target.span(target_tile).start).astype(np.int16)
            rows = np.column_stack([within, values[part]]), sources[part]
            fields = sparse_rows(*rows) if later is None else delayed_rows(*rows, later[own][part])
            yield source_tile, target_tile, fields


def _by_tile(targets: Array, tiling: Tiling) -> Iterator[tuple[int, Array | slice]]:
    """Each tile that has any of these targets, and where they are among them."""
    if tiling.count == 1:
        yield from [(0, slice(None))] * bool(len(targets))
        return
    tiles = (targets // np.int32(tiling.tile_size)).astype(np.uint16)
    order = np.argsort(tiles, kind="stable")
    cuts = np.searchsorted(tiles[order], np.arange(tiling.count + 1, dtype=np.uint16))
    for tile in np.flatnonzero(np.diff(cuts)).tolist():
        yield tile, order[cuts[tile] : cuts[tile + 1]]


def _kernel_pieces(kernel: Kernel, source: Tiling, target: Tiling) -> Iterator[_Piece]:
    """Each source has a run of taps, shared by its position, and its channel's weights."""
    channels, area = target.channels, math.prod(kernel.source_shape[1:])
    words = _padded(kernel.ungrouped().transpose(1, 2, 3, 0).reshape(-1, channels), 8)
    tap_bytes, listed = 2 * words.shape[1], list(kernel.taps())
    reads = np.concatenate([sources for *_, sources in listed])
    writes = np.concatenate([targets for *_, targets, _ in listed]) * channels
    taps = np.repeat(np.arange(len(listed)), [len(sources) for *_, sources in listed])
    order = np.lexsort((writes, reads))
    reads, writes, taps = reads[order], writes[order], taps[order]
    for target_tile in range(target.count):
        here = writes // target.tile_size == target_tile
        table = np.column_stack(
            [4 * (writes[here] % target.tile_size), taps[here] * tap_bytes]
        ).astype(np.int32)
        starts = np.searchsorted(reads[here], np.arange(area + 1))
        for source_tile in range(source.count):
            channel, position = np.divmod(source.order[source.span(source_tile)], area)
            runs = np.column_stack(
                [starts[position], starts[position + 1], channel * len(listed) * tap_bytes]
            )
            if (runs[:, 1] > runs[:, 0]).any():
                fields = {
                    "kind": records.KERNEL,
                    "words": words,
                    "width": words.shape[1],
                    "batch": channels,
                }
                yield (
                    source_tile,
                    target_tile,
                    {**fields, "taps": table, "starts": runs.astype(np.int32)},
                )
