"""Addresses within a tile's memory and its history of spikes."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import record_at
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r

run_at, tile_at, link_at = map(record_at, (r.RUN, r.TILE, r.LINK))


@helper
def row_at(tile: Any, row: int) -> int:
    return int(tile.memory + 8 * r.HEADER + 4 * row * tile.stride)


@helper
def state_at(tile: Any, state: int) -> int:
    return row_at(tile, r.STATES + state)


@helper
def first_port_row(tile: Any) -> int:
    return int(r.STATES + tile.states)


@helper
def port_at(tile: Any, row: int, step: int) -> int:
    """Where the port of this row takes a step's input."""
    return row_at(tile, row + (step & (tile.ring - 1)) * tile.ports)


@helper
def slot_at(tile: Any, step: int) -> int:
    return int(tile.history + (step & (tile.depth - 1)) * tile.slot_bytes)


@helper
def values_at(tile: Any, slot: int) -> int:
    return int(slot + (tile.slot_bytes >> 1))


@helper
def all_blocks(tile: Any) -> int:
    return int((2 << ((tile.size - 1) >> r.BLOCK_BITS)) - 1)
