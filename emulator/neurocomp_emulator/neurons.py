"""Advances one tile by one step."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import (
    call,
    count_bits,
    int32s,
    int64s,
    list_bits,
    lowest_bit,
    nonzero_words,
)
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.delays import deliver_delayed, drop_in_flight, floor_delayed
from neurocomp_emulator.delivery import blocks_between, deliver
from neurocomp_emulator.memory import (
    all_blocks,
    first_port_row,
    link_at,
    port_at,
    row_at,
    slot_at,
    state_at,
    tile_at,
    values_at,
)
from neurocomp_emulator.ordered import deliver_in_order, may_saturate, pass_to_aliases
from neurocomp_emulator.team import wait_for_team


@helper
def _catch_up(tile: Any, block: int, step: int) -> None:
    """A sleeping neuron that holds any state is one that the chip would have kept updating."""
    updated_at = int64s(tile.memory + 8 * r.UPDATED_AT)
    slept, first = step - updated_at[block], block * r.BLOCK
    updated_at[block] = step
    if not slept:
        return
    count = min(r.BLOCK, tile.size - first)
    # Only this block's payloads are free: those of the others may hold this step's spikes.
    held = int32s(row_at(tile, r.PAYLOAD) + 4 * first)
    active = int32s(row_at(tile, r.ACTIVE) + 4 * first)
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
def _floor(tile: Any, link: Any, step: int, blocks: int) -> None:
    shift = link.floor_shift
    while blocks:
        first = lowest_bit(blocks) * r.BLOCK
        blocks &= blocks - 1
        sums = int32s(row_at(tile, r.SCRATCH) + 4 * first)
        port = int32s(port_at(tile, link.floor_into, step) + 4 * first)
        for neuron in range(min(r.BLOCK, tile.size - first)):
            port[neuron] += sums[neuron] >> shift
            sums[neuron] = 0


@helper
def _due(run: Any, link: Any, step: int) -> int:
    """The slot of the spikes that a link is to deliver now, or 0 if there are none."""
    source = tile_at(run.tiles, link.source)
    if source.worker != run.worker:
        wait_for_team(run)
    slot = slot_at(source, step - link.delay)
    return slot if step - link.delay >= run.cleared and int32s(slot)[r.COUNT] else 0


@helper
def _floor_by_delay(run: Any, tile: Any, last: int, step: int) -> None:
    closing = link_at(run.links, last)
    for at in range(last - closing.floor_from, last + 1):
        slot = _due(run, link_at(run.links, at), step)
        if slot:
            into = closing.floor_into, closing.floor_shift
            floor_delayed(tile, link_at(run.links, at), slot, step, *into)


@helper
def _gather(run: Any, tile: Any, step: int, row: int) -> int:
    """Fills the ports; returns the blocks that got any input."""
    touched = unfloored = 0
    for at in range(tile.first_link, tile.last_link):
        link = link_at(run.links, at)
        slot, source = _due(run, link, step), tile_at(run.tiles, link.source)
        if not slot:
            pass
        elif link.kind == r.DELAYED:
            deliver_delayed(tile, link, source, slot, step)
        elif link.row == r.SCRATCH:
            unfloored |= deliver(link, slot, values_at(source, slot), row_at(tile, r.SCRATCH))
        else:
            values, into = values_at(source, slot), port_at(tile, link.row, step)
            if link.peak and may_saturate(tile, link, slot, values, into):
                deliver_in_order(tile, link, slot, values, into)
                touched = -1
            else:
                touched |= deliver(link, slot, values, into)
        if link.floor_shift and link.kind == r.DELAYED:
            _floor_by_delay(run, tile, at, step)
        elif link.floor_shift:
            _floor(tile, link, step, unfloored & all_blocks(tile))
            touched, unfloored = touched | unfloored, 0
    pending = int64s(tile.memory + 8 * (r.PENDING + (step & (tile.ring - 1))))
    touched, pending[0] = touched | pending[0], 0
    ports = tile.fed_ports
    given = tile.feed + 4 * (row * count_bits(ports) * tile.population_size + tile.offset)
    while ports:
        sums = int32s(port_at(tile, first_port_row(tile) + lowest_bit(ports), step))
        injected = int32s(given)
        for neuron in range(tile.size):
            sums[neuron] += injected[neuron]
        ports, given, touched = ports & (ports - 1), given + 4 * tile.population_size, -1
    return touched & all_blocks(tile)


@helper
def _list_fired(tile: Any, blocks: int, ids: Any) -> int:
    count = 0
    while blocks:
        first, blocks = lowest_bit(blocks) * r.BLOCK, blocks & (blocks - 1)
        bitmap = row_at(tile, r.FIRED) + (first >> 3)
        words = nonzero_words(bitmap)  # A block has eight.
        while words:
            word, words = lowest_bit(words), words & (words - 1)
            count = list_bits(int64s(bitmap)[word], first + 64 * word, ids, count)
    return count


@helper
def update(run: Any, tile: Any, step: int, row: int) -> None:
    """A block that an update left unchanged, without input, sleeps until input arrives."""
    header, slot = int64s(tile.memory), slot_at(tile, step)
    ids, values = int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    scheduled = (
        tile.clear_interval and (step - run.cleared) % tile.clear_interval == tile.clear_first
    )
    if scheduled or 0 < step == run.cleared:
        catch_up(tile, step)
        restore(tile)
    if 0 < step == run.cleared:
        drop_in_flight(tile)
    touched = _gather(run, tile, step, row)
    ports = port_at(tile, first_port_row(tile), step)
    due = header[r.AWAKE] | touched
    awake = 0
    while due:
        block = lowest_bit(due)
        fed = touched >> block & 1
        # Blocks in a row that all have input take one call.
        blocks = min(lowest_bit(~(touched >> block)), 64 - block) if fed else 1
        first = block * r.BLOCK
        taken = blocks_between(first, first + blocks * r.BLOCK - 1)
        due, size = due & ~taken, min(blocks * r.BLOCK, tile.size - first)
        for own in range(block, block + blocks):
            if header[r.UPDATED_AT + own] != step:
                _catch_up(tile, own, step)
            header[r.UPDATED_AT + own] = step + 1
        rows, registers = row_at(tile, 0) + 4 * first, tile.registers + 4 * first
        arguments = tile.memory, rows, registers, tile.uniform, 4 * tile.stride, size
        places = ports + 4 * first, row_at(tile, r.FIRED) + (first >> 3)
        awake |= taken * call(tile.kernel, (*arguments, *places, fed))
    count = _list_fired(tile, awake, ids)
    for spike in range(count * tile.graded):
        values[spike] = int32s(row_at(tile, r.PAYLOAD))[ids[spike]]
    header[r.AWAKE] = awake
    if tile.aliases and count:
        count = pass_to_aliases(tile, ids, values, count)
    weighted = 0
    for spike in range(count * tile.graded):
        weighted |= values[spike] ^ 1
    if count or int32s(slot)[r.COUNT]:  # A slot that stays empty stays in the others' caches.
        int32s(slot)[r.COUNT], int32s(slot)[r.WEIGHTED] = count, weighted != 0
