"""Lays out synapses for delivery. A *link* joins a source tile to a target tile at one delay."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights
from neurocomp_emulator import records
from neurocomp_emulator.records import address, aligned
from neurocomp_emulator.rows import sparse_rows
from neurocomp_emulator.tiles import Tiling

_INT16_MAX = 2**15 - 1


class _Bundle(NamedTuple):
    source: int
    target: int
    port: int
    delay: int
    exponent: int
    weights: Weights


_Piece = tuple[int, int, dict[str, Any]]  # Source tile, target tile, and the link's own fields.


@dataclass
class Links:
    """Each target tile's links, and the arrays that they point into."""

    into: dict[int, list[dict[str, int]]] = field(default_factory=lambda: defaultdict(list))
    arrays: list[Array] = field(default_factory=list)

    @classmethod
    def of(cls, circuit: Circuit, tilings: Mapping[int, Tiling]) -> Links:
        links = cls()
        for bundle in _bundles(circuit):
            neurons = circuit.on_chip[bundle.target]
            links._add(
                bundle,
                tilings[bundle.source],
                tilings[bundle.target],
                _state_row(neurons, bundle.port),
            )
        return links

    def _add(self, bundle: _Bundle, source: Tiling, target: Tiling, state_row: int) -> None:
        row, floors = records.PORTS + bundle.port, bundle.exponent < 0
        shared = {"delay": bundle.delay, "gain": 1 << max(bundle.exponent, 0)}
        shared["row"] = records.SCRATCH if floors else row
        weights, reached = bundle.weights, set()
        if state_row:
            shared |= {"state_row": state_row, "peak": _peak(weights)}
            pieces = list(_dense_pieces(weights.to_sparse().matrix().toarray(), source, target))
        elif isinstance(weights, Sparse) and 0 < bundle.exponent < 8 and _peak(weights) <= 255:
            weights, shared["gain"] = weights.with_values(weights.values << bundle.exponent), 1
        if not state_row:  # A tile's own spikes come first: its thread need not wait for those.
            pieces = sorted(_pieces(weights, source, target), key=lambda own: own[0] != own[1])
        for source_tile, target_tile, fields in pieces:
            self.arrays += [value for value in fields.values() if isinstance(value, np.ndarray)]
            own = {k: address(v) if isinstance(v, np.ndarray) else v for k, v in fields.items()}
            own["gain"] = shared["gain"] * fields.get("gain", 1)
            reached.add(tile := target.first_tile + target_tile)
            self.into[tile].append({**shared, **own, "source": source.first_tile + source_tile})
        # The sum is floored once, after the last source tile has added to it.
        for tile in reached if floors else ():
            self.into[tile][-1] |= {"floor_into": row, "floor_shift": -bundle.exponent}


def _state_row(neurons: Neurons, port: int) -> int:
    """The row that a port's synapses add to in order; 0 where only their sum matters."""
    if not neurons.in_order:
        return 0
    return (
        records.PORTS + len(neurons.step.ports) + neurons.step.states.index(neurons.in_order[port])
    )


def _bundles(circuit: Circuit) -> Iterator[_Bundle]:
    """Projections by delay. Those that can be added exactly, such as split signs, are."""
    merged: dict[tuple[int, ...], _Bundle] = {}
    for projection in (own for own in circuit.synaptic if not own.plasticity):
        assert projection.format is not None
        port = circuit.on_chip[projection.target].step.ports.index(projection.port)
        for delay, weights in projection.by_delay():
            key = (projection.source, projection.target, port, delay)
            bundle = _Bundle(*key, projection.format.exponent, weights)
            if bundle.exponent < 0 or isinstance(weights, Kernel):
                yield bundle
            elif key not in merged:
                merged[key] = bundle
            elif both := _added(merged[key], bundle):
                merged[key] = both
            else:
                yield bundle
    yield from merged.values()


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
    cells = math.prod(weights.shape)
    # A vector adds 16 weights in the time that a scattered one takes, but zeros cost memory.
    if not isinstance(weights, Kernel) and weights.synapses > cells / (
        12 if cells < 2**21 else 2.5
    ):
        matrix = weights.values if isinstance(weights, Dense) else weights.matrix().toarray()
        return _dense_pieces(matrix, source, target)
    listed = weights.to_sparse()
    if max(source.channels, target.channels) > 1:
        listed = Sparse.of(listed.matrix()[target.order][:, source.order])
    return _sparse_pieces(listed, source, target)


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


def _sparse_pieces(listed: Sparse, source: Tiling, target: Tiling) -> Iterator[_Piece]:
    """A synapse is one word: its target within the tile, and its weight."""
    for source_tile in range(source.count):
        span = source.span(source_tile)
        starts = listed.starts[span.start : span.stop + 1]
        own = slice(starts[0], starts[-1])
        tiles, targets = np.divmod(listed.targets[own], np.int32(target.tile_size))
        order = np.argsort(tiles.astype(np.uint16), kind="stable")
        sources = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))[order]
        words = np.column_stack([targets.astype(np.int16)[order], listed.values[own][order]])
        cuts = np.searchsorted(tiles[order], np.arange(target.count + 1, dtype=np.int32))
        for target_tile in np.flatnonzero(np.diff(cuts)).tolist():
            part = slice(cuts[target_tile], cuts[target_tile + 1])
            yield source_tile, target_tile, sparse_rows(words[part], sources[part])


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
