"""Lists the spikes of a tile that stands for the host: given, drawn, or sent again."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import call, int32s, list_bits, nonzero_bytes, uint8s
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.memory import slot_at, tile_at, values_at
from neurocomp_emulator.team import wait_for_team


@helper
def _read(tile: Any, slot: int, row: int) -> None:
    header, ids, values = int32s(slot), int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    given = tile.feed + (row * tile.population_size + tile.offset) * tile.feed_bytes
    count = seen = 0
    if tile.feed_bytes == 1:
        whole, counts = tile.size & -64, uint8s(given)
        for first in range(0, whole, 64):
            count = list_bits(nonzero_bytes(given + first), first, ids, count)
        if whole and tile.size > whole:
            rest = tile.size - whole
            word = nonzero_bytes(given + tile.size - 64) >> (64 - rest) & ((1 << rest) - 1)
            count = list_bits(word, whole, ids, count)
        for neuron in range(0 if whole else tile.size):
            ids[count] = neuron
            count += counts[neuron] != 0
        for spike in range(count if tile.feed_peak > 1 else 0):
            values[spike] = counts[ids[spike]]
            seen |= counts[ids[spike]]
    else:
        for neuron in range(tile.size):
            ids[count], values[count] = neuron, int32s(given)[neuron]
            seen |= values[count]
            count += values[count] != 0
    header[r.COUNT], header[r.WEIGHTED] = count, seen > 1


@helper
def _repeat(run: Any, tile: Any, slot: int, step: int) -> None:
    original, header = tile_at(run.tiles, tile.repeats), int32s(slot)
    wait_for_team(run)
    earlier = slot_at(original, step - tile.repeated_after)
    header[r.COUNT] = int32s(earlier)[r.COUNT] * (step - tile.repeated_after >= run.cleared)
    header[r.WEIGHTED] = int32s(earlier)[r.WEIGHTED]
    for spike in range(header[r.COUNT]):
        header[r.IDS + spike] = int32s(earlier)[r.IDS + spike]
        int32s(values_at(tile, slot))[spike] = int32s(values_at(original, earlier))[spike]


@helper
def draw_into(slot: int, run: Any, tile: Any, sample: int, step: int) -> None:
    when = tile.noise_keys + 16 * sample, step, run.cleared
    lists = slot + 4 * r.IDS, values_at(tile, slot)
    count = call(run.draw, (tile.trains, *when, tile.offset, tile.size, tile.most, *lists))
    int32s(slot)[r.COUNT], int32s(slot)[r.WEIGHTED] = count, tile.most > 1


@helper
def send(run: Any, tile: Any, sample: int, step: int, row: int) -> None:
    slot = slot_at(tile, step)
    if tile.trains:
        draw_into(slot, run, tile, sample, step)
    elif tile.repeated_after:
        _repeat(run, tile, slot, step)
    else:
        _read(tile, slot, row)
