"""Advances one tile by one step."""

from __future__ import annotations

from typing import Any

from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.delivery import deliver
from neurocomp_emulator.intrinsics import (
    call,
    count_bits,
    int32s,
    int64s,
    lowest_bit,
    nonzero_bytes,
    uint8s,
)
from neurocomp_emulator.memory import all_blocks, row_at, slot_at, state_at, values_at
from neurocomp_emulator.ordered import deliver_in_order, may_saturate, pass_to_aliases
from neurocomp_emulator.team import wait_for_team


@helper
def _list_bits(word: int, first: int, ids: Any, count: int) -> int:
    """Appends the positions of set bits. Writing four at a time avoids most wrong branches."""
    total = count + count_bits(word)
    while count < total:
        for lane in range(4):
            ids[count + lane] = first + lowest_bit(word)
            word &= word - 1
        count += 4
    return int(total)


@helper
def read_input(tile: Any, slot: int, row: int) -> None:
    header, ids, values = int32s(slot), int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    given = tile.feed + (row * tile.population_size + tile.offset) * tile.feed_bytes
    count = seen = 0
    if tile.feed_bytes == 1:
        whole, counts = tile.size & -64, uint8s(given)
        for first in range(0, whole, 64):
            count = _list_bits(nonzero_bytes(given + first), first, ids, count)
        if whole and tile.size > whole:
            rest = tile.size - whole
            word = nonzero_bytes(given + tile.size - 64) >> (64 - rest) & ((1 << rest) - 1)
            count = _list_bits(word, whole, ids, count)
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
def _catch_up(tile: Any, block: int, step: int) -> None:
    """A sleeping neuron that holds any state is one that the chip would have kept updating."""
    updated_at = int64s(tile.memory + 8 * r.UPDATED_AT)
    slept, first = step - updated_at[block], block * r.BLOCK
    updated_at[block] = step
    if not slept:
        return
    count = min(r.BLOCK, tile.size - first)
    held, active = int32s(row_at(tile, r.PAYLOAD)), int32s(row_at(tile, r.ACTIVE) + 4 * first)
    for neuron in range(count):
        held[neuron] = 0
    for state in range(tile.states):
        values = int32s(state_at(tile, state) + 4 * first)
        for neuron in range(count):
            held[neuron] |= values[neuron]
    for neuron in range(count):
        active[neuron] += slept if held[neuron] else 0
    for neuron in range(count if tile.side_state >= 0 else 0):
        active[neuron] += slept if int32s(state_at(tile, tile.side_state))[first + neuron] else 0


@helper
def catch_up(tile: Any, step: int) -> None:
    for block in range((tile.size + r.BLOCK - 1) >> r.BLOCK_BITS):
        _catch_up(tile, block, step)


@helper
def restore(tile: Any) -> None:
    """Sets the initial state, and wakes every block."""
    states, initial = int32s(state_at(tile, 0)), int32s(tile.initial)
    if tile.initial:
        for at in range(tile.states * tile.stride):
            states[at] = initial[at]
    else:
        for at in range(tile.states * tile.stride):
            states[at] = 0
    int64s(tile.memory)[r.AWAKE] = all_blocks(tile)


@helper
def _floor(tile: Any, link: Any, blocks: int) -> None:
    shift = link.floor_shift
    while blocks:
        first = lowest_bit(blocks) * r.BLOCK
        blocks &= blocks - 1
        sums = int32s(row_at(tile, r.SCRATCH) + 4 * first)
        port = int32s(row_at(tile, link.floor_into) + 4 * first)
        for neuron in range(min(r.BLOCK, tile.size - first)):
            port[neuron] += sums[neuron] >> shift
            sums[neuron] = 0


@helper
def _gather(run: Any, tiles: Any, links: Any, tile: Any, step: int, row: int) -> int:
    """Fills the ports; returns the blocks that got any input."""
    touched = pending = 0
    for at in range(tile.first_link, tile.last_link):
        link = links[at]
        source = tiles[link.source]
        if source.worker != run.worker:
            wait_for_team(run)
        slot = slot_at(run, source, step - link.delay)
        if step - link.delay < run.cleared or not int32s(slot)[r.COUNT]:
            pass
        elif link.peak and may_saturate(tile, link, slot, values_at(source, slot)):
            deliver_in_order(tile, link, slot, values_at(source, slot))
            touched = -1
        else:
            blocks = deliver(link, slot, values_at(source, slot), row_at(tile, link.row))
            touched |= blocks
            pending |= blocks if link.row == r.SCRATCH else 0
        if link.floor_shift:
            _floor(tile, link, pending & all_blocks(tile))
            pending = 0
    ports = tile.fed_ports
    given = tile.feed + 4 * (row * count_bits(ports) * tile.population_size + tile.offset)
    while ports:
        sums, injected = int32s(row_at(tile, r.PORTS + lowest_bit(ports))), int32s(given)
        for neuron in range(tile.size):
            sums[neuron] += injected[neuron]
        ports, given, touched = ports & (ports - 1), given + 4 * tile.population_size, -1
    return touched & all_blocks(tile)


@helper
def update(run: Any, tiles: Any, links: Any, tile: Any, step: int, row: int) -> None:
    """A block that an update left unchanged, without input, sleeps until input arrives."""
    header, slot = int64s(tile.memory), slot_at(run, tile, step)
    ids, values = int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    scheduled = (
        tile.clear_interval and (step - run.cleared) % tile.clear_interval == tile.clear_first
    )
    if scheduled or 0 < step == run.cleared:
        catch_up(tile, step)
        restore(tile)
    touched = _gather(run, tiles, links, tile, step, row)
    due = header[r.AWAKE] | touched
    awake = count = 0
    while due:
        block = lowest_bit(due)
        due &= due - 1
        first = block * r.BLOCK
        size = min(r.BLOCK, tile.size - first)
        if header[r.UPDATED_AT + block] != step:
            _catch_up(tile, block, step)
        header[r.UPDATED_AT + block] = step + 1
        rows, registers = row_at(tile, 0) + 4 * first, tile.registers + 4 * first
        arguments = tile.memory, rows, registers, tile.uniform, 4 * tile.stride, size
        if not call(tile.kernel, (*arguments, touched >> block & 1)):
            continue
        awake |= 1 << block
        before = count
        for word in range((size + 63) >> 6):
            count = _list_bits(header[r.FIRED + word], first + 64 * word, ids, count)
            header[r.FIRED + word] = 0
        for spike in range(before, count * tile.graded):
            values[spike] = int32s(row_at(tile, r.PAYLOAD))[ids[spike]]
    header[r.AWAKE] = awake
    if tile.aliases and count:
        count = pass_to_aliases(tile, ids, values, count)
    weighted = 0
    for spike in range(count * tile.graded):
        weighted |= values[spike] ^ 1
    int32s(slot)[r.COUNT], int32s(slot)[r.WEIGHTED] = count, weighted != 0
