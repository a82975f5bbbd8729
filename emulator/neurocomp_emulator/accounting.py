"""Counts each of the chip's steps, and finds its slowest part: neurons, synapses or a link.

A tile's spikes are counted in bundles where they are many. Where they are few, they are counted by
their digests if those suffice, or else visit by visit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.intrinsics import int32s, int64s, prefetch, record_at
from neurocomp.base.jit import helper
from neurocomp_emulator import digests as d
from neurocomp_emulator import records as r
from neurocomp_emulator.memory import slot_at, tile_at, values_at
from neurocomp_emulator.slowest import (
    add_neurons,
    add_slowest,
    empty_loads,
    loads_of,
    time_neurons,
    time_synapses,
)
from neurocomp_emulator.sources import draw_into
from neurocomp_emulator.vectors import add_load, no_load, with_spike

_LOAD_BYTES, _ENTRY_BYTES = 16 * r.BUNDLE, r.ENTRY.itemsize
_channel_at = record_at(r.CHANNEL)


@helper
def _flush(run: Any, bundle: int, load: Any, times: int, count: int) -> int:
    add_load(run.loads + _LOAD_BYTES * bundle, load, times)
    int32s(run.touched)[count] = bundle
    count += int(1 - int32s(run.listed)[bundle])
    int32s(run.listed)[bundle] = 1
    return count


@helper
def _entries(run: Any, tile: Any, neuron: int) -> tuple[int, int]:
    """The addresses of a neuron's first entry and of the one after its last."""
    starts = int32s(run.entry_starts + 4 * tile.first)
    if tile.one_entry_each:
        first = run.entries + _ENTRY_BYTES * (starts[0] + neuron)
        return first, first + _ENTRY_BYTES
    return run.entries + _ENTRY_BYTES * starts[neuron], run.entries + _ENTRY_BYTES * starts[
        neuron + 1
    ]


@helper
def _load_bundles(run: Any, tile: Any, slot: int, count: int) -> int:
    """Sums in registers for as long as spikes use the same bundle, as neighbours mostly do."""
    ids, spikes = int32s(slot + 4 * r.IDS), int32s(slot)[r.COUNT]
    bundle, load = -1, no_load()
    if tile.on_host and int32s(slot)[r.WEIGHTED]:
        for spike in range(spikes):
            first, last = _entries(run, tile, ids[spike])
            times = int32s(values_at(tile, slot))[spike]
            for entry in range(first, last, _ENTRY_BYTES):
                count = _flush(run, int32s(entry)[0], with_spike(load, entry + 4), times, count)
        return count
    if tile.one_bundle and spikes:
        first = _entries(run, tile, 0)[0]
        for spike in range(spikes):
            load = with_spike(load, first + 4 + _ENTRY_BYTES * ids[spike])
        return _flush(run, int32s(first)[0], load, 1, count)
    for spike in range(spikes):
        prefetch(_entries(run, tile, ids[min(spike + 24, spikes - 1)])[0] + 8)
        entry, last = _entries(run, tile, ids[spike])
        while entry < last:
            if int32s(entry)[0] != bundle:
                count = _flush(run, bundle, load, 1, count) if bundle >= 0 else count
                bundle, load = int32s(entry)[0], no_load()
            load, entry = with_spike(load, entry + 4), entry + _ENTRY_BYTES
    return _flush(run, bundle, load, 1, count) if bundle >= 0 else count


@helper
def _route(links: Any, site: Any, x: int, y: int, messages: int) -> int:
    """Marks where a route's first leg ends, and its second begins and ends. Returns 1 for west.

    A mark is a difference between neighbouring links, which `add_slowest` sums.
    """
    column, row = site[0], site[1]
    west, vertical = int(column < x), 2 + (row < y)
    links[y + column + west] -= messages
    links[y + column + vertical] += messages
    links[row + column + vertical] -= messages
    return west


@helper
def _empty_bundles(run: Any, count: int) -> None:
    """Moves the channels' loads to cores and links."""
    links = int64s(run.link_loads)
    for at in range(count * r.BUNDLE):
        bundle, lane = int32s(run.touched)[at >> 3], at & 7
        loads = int64s(run.loads + _LOAD_BYTES * bundle + 8 * lane)
        events, messages = loads[0], loads[r.BUNDLE]
        int32s(run.listed)[bundle] = 0
        if not events | messages:
            continue
        loads[0] = loads[r.BUNDLE] = 0
        channel = _channel_at(run.channels, bundle * r.BUNDLE + lane)
        if channel.kind == r.FIRING:
            loads_of(run, r.FIRING_WORK)[channel.target] += events
            continue
        loads_of(run, r.SYNAPSE_WORK + channel.kind)[channel.target] += events
        loads_of(run, r.RECEIVING)[channel.target] += messages
        if channel.source >= 0:
            loads_of(run, r.SENDING)[channel.source] += messages
            x, y = int32s(run.sites)[2 * channel.source], int32s(run.sites)[2 * channel.source + 1]
            west = _route(links, int32s(run.sites + 8 * channel.target), x, y, messages)
            links[y + x + west] += messages


@helper
def _visit_from_host(run: Any, tile: Any, slot: int) -> None:
    ids, values = int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    spans, visits = int32s(run.visit_spans + 12 * tile.first), int64s(run.visits)
    events, received = loads_of(run, r.SYNAPSE_WORK), loads_of(run, r.RECEIVING)
    weighted, cores = int32s(slot)[r.WEIGHTED], run.cores
    if tile.one_visit_each and weighted:
        visits = int64s(run.visits + 8 * spans[0])
        events = loads_of(run, r.SYNAPSE_WORK + (visits[0] >> r.KIND_SHIFT & 3))
        for spike in range(int32s(slot)[r.COUNT]):
            visit, times = visits[ids[spike]], values[spike]
            events[visit & r.CORE_MASK] += (visit >> r.EVENTS_SHIFT) * times
            received[visit & r.CORE_MASK] += times
        return
    for spike in range(int32s(slot)[r.COUNT]):
        times, at, stop = (
            values[spike] if weighted else 1,
            spans[3 * ids[spike]],
            spans[3 * ids[spike] + 1],
        )
        while at < stop:
            visit, at = visits[at], at + 1
            core = visit & r.CORE_MASK
            events[(visit >> r.KIND_SHIFT & 3) * cores + core] += (visit >> r.EVENTS_SHIFT) * times
            received[core] += (visit >> r.MESSAGE_SHIFT & 1) * times


@helper
def _visit(run: Any, tile: Any, slot: int) -> None:
    ids, count, visits = int32s(slot + 4 * r.IDS), int32s(slot)[r.COUNT], int64s(run.visits)
    events, received = loads_of(run, r.SYNAPSE_WORK), loads_of(run, r.RECEIVING)
    links, sites, cores = int64s(run.link_loads), run.sites, run.cores
    for spike in range(count):
        span = int32s(run.visit_spans + 12 * (tile.first + ids[spike]))
        at, stop, source, sent, westward = np.int64(span[0]), span[1], span[2], 0, 0
        x, y = int32s(sites)[2 * source], int32s(sites)[2 * source + 1]
        while at < stop:
            visit, at = visits[at], at + 1
            core, message = visit & r.CORE_MASK, visit >> r.MESSAGE_SHIFT & 1
            events[(visit >> r.KIND_SHIFT & 3) * cores + core] += visit >> r.EVENTS_SHIFT
            received[core] += message
            westward += message & _route(links, int32s(sites + 8 * core), x, y, message)
            sent += message
        links[y + x] += sent - westward
        links[y + x + 1] += westward
        loads_of(run, r.SENDING)[source] += sent
        loads_of(run, r.FIRING_WORK)[source] += tile.fires


@helper
def _few(tile: Any, chip_step: int, steps: int) -> int:
    """The slot of a tile on the chip whose spikes are too few for bundles; or 0."""
    slot, due = slot_at(tile, chip_step - tile.lag), 0 <= chip_step - tile.lag < steps
    return slot if due and not tile.on_host and 0 < int32s(slot)[r.COUNT] < tile.bundled_from else 0


@helper
def _fetch(run: Any, chip_step: int, steps: int, digests: bool) -> None:
    """The digests or the visits of few spikes."""
    for number in range(run.tile_count):
        tile = tile_at(run.tiles, number)
        slot = _few(tile, chip_step, steps)
        for spike in range(min(int32s(slot)[r.COUNT], 64) if slot else 0):
            neuron = int32s(slot)[r.IDS + spike]
            if digests:
                prefetch(d.digest_address(run, tile, neuron))
                continue
            span = int32s(run.visit_spans + 12 * (tile.first + neuron))
            for line in range(span[0], min(span[1], span[0] + 96) + 7, 8):
                prefetch(run.visits + 8 * line)


@helper
def _by_digests(
    run: Any, chip_step: int, steps: int, fed: bool, totals: Any, critical: Any
) -> bool:
    """Gives whether they sufficed. The loads so far are the host's, if it `fed` any."""
    sums = int64s(run.digest_sums)
    for at in range(d.SUMS):
        sums[at] = 0
    for number in range(run.tile_count):
        tile = tile_at(run.tiles, number)
        slot = _few(tile, chip_step, steps)
        if slot:
            d.add_digests(run, tile, slot)
    neuron_time, spikes = time_neurons(run)
    fed_time = events = messages = 0
    if fed:
        fed_time, events, messages = time_synapses(run)
    suffice = d.longest_ps(run, fed_time) <= neuron_time
    if suffice:
        totals[r.SPIKES] += spikes
        totals[r.SYNAPTIC_OPS] += events + sums[d.EVENTS]
        totals[r.MESSAGES] += messages + sums[d.MESSAGES]
        totals[r.HOPS] += sums[d.HOPS]
        add_neurons(run, neuron_time, critical)
    empty_loads(run, r.HOPPING if suffice and fed else r.SYNAPSE_WORK)
    return suffice


@helper
def account(run: Any, sample: int, chip_step: int, steps: int, totals: int, critical: int) -> None:
    """Adds the step's counts to `totals`, and the work of its slowest part to `critical`."""
    bundles, few, many, fed = 0, False, False, False
    if run.cores > r.MANY_CORES:
        for number in range(run.tile_count if run.team > 1 else 0):
            tile = tile_at(run.tiles, number)
            prefetch(slot_at(tile, chip_step + 2 * run.team - tile.lag))
        _fetch(run, chip_step, steps, run.digests != 0)
    for number in range(run.tile_count):
        tile = tile_at(run.tiles, number)
        slot = slot_at(tile, chip_step - tile.lag)
        if not 0 <= chip_step - tile.lag < steps:
            continue
        if tile.trains and tile.worker != run.worker:  # Quicker than another core's cache.
            slot = run.drawn_again
            draw_into(slot, run, tile, sample, chip_step)
        if not int32s(slot)[r.COUNT]:
            continue
        fed |= tile.on_host != 0
        singly = tile.on_host and tile.one_entry_each and int32s(slot)[r.WEIGHTED]
        if int32s(slot)[r.COUNT] >= tile.bundled_from and not singly:
            bundles, many = _load_bundles(run, tile, slot, bundles), many or not tile.on_host
        elif tile.on_host:
            _visit_from_host(run, tile, slot)
        else:
            few = True
    if not (few or many or fed):
        int64s(critical)[r.UPDATING] += int64s(run.updates)[run.busiest_when_idle]
        return
    _empty_bundles(run, bundles)
    if run.digests:
        if not many and _by_digests(run, chip_step, steps, fed, int64s(totals), int64s(critical)):
            return
        _fetch(run, chip_step, steps, False)
    for number in range(run.tile_count if few else 0):
        tile = tile_at(run.tiles, number)
        slot = _few(tile, chip_step, steps)
        if slot:
            _visit(run, tile, slot)
    add_slowest(run, int64s(totals), int64s(critical))
