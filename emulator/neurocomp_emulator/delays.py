"""Synapses with delays of their own. A spike adds each weight to the step in which it is due.

So the work is that of the events, however many delays there are.
"""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import int32s, int64s
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.delivery import blocks_between, spikes_with_rows
from neurocomp_emulator.memory import first_port_row, row_at, values_at

_TARGET = (1 << r.TARGET_BITS) - 1


@helper
def _unfloored(tile: Any) -> Any:
    return int32s(row_at(tile, first_port_row(tile) + tile.ring * tile.ports))


@helper
def deliver_delayed(tile: Any, link: Any, source: Any, slot: int, step: int) -> None:
    ids, starts = int32s(slot + 4 * r.IDS), int32s(link.starts - 4 * link.first)
    low, high = spikes_with_rows(link, ids, int32s(slot)[r.COUNT])
    sums, width = int32s(row_at(tile, link.row)), tile.ports * tile.stride
    if link.row == r.SCRATCH:
        sums, width = _unfloored(tile), tile.stride
    words, last_slot, touched = int32s(link.words), tile.ring - 1, 0
    for spike in range(low, high):
        start, stop, gain = starts[ids[spike]], starts[ids[spike] + 1], link.gain
        if int32s(slot)[r.WEIGHTED]:
            gain *= int32s(values_at(source, slot))[spike]
        for at in range(start, stop):
            word = words[at]
            due = (step + (word >> r.TARGET_BITS)) & last_slot
            sums[due * width + (word & _TARGET)] += (word >> r.WEIGHT_SHIFT) * gain
        if stop > start:
            touched |= blocks_between(words[start] & _TARGET, words[stop - 1] & _TARGET)
    pending = int64s(tile.memory + 8 * r.PENDING)
    for due in range(last_slot + 1 if touched else 0):
        pending[due] |= touched


@helper
def floor_delayed(tile: Any, link: Any, slot: int, step: int, row: int, shift: int) -> None:
    """Goes over the same synapses again, and moves each sum that it meets to the port, floored."""
    ids, starts = int32s(slot + 4 * r.IDS), int32s(link.starts - 4 * link.first)
    low, high = spikes_with_rows(link, ids, int32s(slot)[r.COUNT])
    sums, ports, words = _unfloored(tile), int32s(row_at(tile, row)), int32s(link.words)
    for spike in range(low, high):
        for at in range(starts[ids[spike]], starts[ids[spike] + 1]):
            due, target = (
                (step + (words[at] >> r.TARGET_BITS)) & (tile.ring - 1),
                words[at] & _TARGET,
            )
            ports[due * tile.ports * tile.stride + target] += (
                sums[due * tile.stride + target] >> shift
            )
            sums[due * tile.stride + target] = 0


@helper
def drop_in_flight(tile: Any) -> None:
    pending = int64s(tile.memory + 8 * r.PENDING)
    for due in range(tile.ring):
        ports = int32s(row_at(tile, first_port_row(tile) + due * tile.ports))
        for at in range(tile.ports * tile.stride if pending[due] else 0):
            ports[at] = 0
        pending[due] = 0
