"""Counts each of the chip's steps, and finds its slowest part: neurons, synapses or a link."""

from __future__ import annotations

from typing import Any

from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.intrinsics import add_load, int32s, int64s, no_load, prefetch, with_spike
from neurocomp_emulator.memory import slot_at, values_at

# A core's loads are by kind of work. Its updates never vary, so that place marks it as listed.
_LISTED, _FIELDS = r.UPDATING, 8
_LOAD_BYTES, _ENTRY_BYTES = 16 * r.BUNDLE, r.ENTRY.itemsize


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
def _load_link(loads: Any, link: int, messages: int, busiest: Any) -> None:
    loads[link] += messages
    vertical = link >> 1 & 1
    busiest[vertical] = max(busiest[vertical], loads[link])


@helper
def _load_cores(run: Any, channels: Any, count: int, totals: Any) -> int:
    """Moves the channels' loads to cores and links; returns how many cores have any."""
    cores, links = int64s(run.core_loads), int64s(run.link_loads + 16)
    busy, listed = int32s(run.busy), 0
    for at in range(count * r.BUNDLE):
        bundle, lane = int32s(run.touched)[at >> 3], at & 7
        loads = int64s(run.loads + _LOAD_BYTES * bundle + 8 * lane)
        events, messages = loads[0], loads[r.BUNDLE]
        int32s(run.listed)[bundle] = 0
        if not events | messages:
            continue
        loads[0] = loads[r.BUNDLE] = 0
        channel = channels[bundle * r.BUNDLE + lane]
        core = _FIELDS * channel.target
        busy[listed] = channel.target
        listed += 1 - cores[core + _LISTED]
        cores[core + _LISTED] = 1
        if channel.kind == r.FIRING:
            cores[core + r.FIRING_WORK] += events
            totals[r.SPIKES] += events
            continue
        cores[core + r.SYNAPSE_WORK + channel.kind] += events
        cores[core + r.RECEIVING] += messages
        totals[r.SYNAPTIC_OPS] += events
        totals[r.MESSAGES] += messages
        totals[r.HOPS] += messages * (channel.hops_x + channel.hops_y)
        if channel.source >= 0:
            cores[_FIELDS * channel.source + r.SENDING] += messages
        link = channel.first_link
        for _ in range(channel.hops_x):
            _load_link(links, link + (channel.step_x < 0), messages, int64s(run.link_loads))
            link += channel.step_x
        for _ in range(channel.hops_y):
            _load_link(links, link + 2 + (channel.step_y < 0), messages, int64s(run.link_loads))
            link += channel.step_y
    return listed


@helper
def account(
    run: Any, tiles: Any, channels: Any, chip_step: int, steps: int, totals: int, total: int
) -> None:
    """Adds the step's counts to `totals`, and the work of its slowest part to `total`.

    Ties go to neurons, then to the lowest core.
    """
    count = 0
    for tile in tiles:
        if 0 <= chip_step - tile.lag < steps:
            count = _load_bundles(run, tile, slot_at(run, tile, chip_step - tile.lag), count)
    listed = _load_cores(run, channels, count, int64s(totals))
    cores, busy, updates, times = (
        int64s(run.core_loads),
        int32s(run.busy),
        int64s(run.updates),
        int64s(run.times),
    )
    neuron_core, synapse_core = run.busiest_when_idle, 0
    neuron_time, synapse_time = updates[neuron_core] * times[r.UPDATING], 0
    for at in range(listed):
        core, own = busy[at], int64s(run.core_loads + 8 * _FIELDS * busy[at])
        time = (
            updates[core] * times[r.UPDATING]
            + own[r.FIRING_WORK] * times[r.FIRING_WORK]
            + own[r.SENDING] * times[r.SENDING]
        )
        if time > neuron_time or (time == neuron_time and core < neuron_core):
            neuron_core, neuron_time = core, time
        time = 0
        for kind in range(r.SYNAPSE_WORK, r.HOPPING):
            time += own[kind] * times[kind]
        if time > synapse_time or (time == synapse_time and core < synapse_core):
            synapse_core, synapse_time = core, time

    busiest, critical = int64s(run.link_loads), int64s(total)
    vertical = int(busiest[1] * times[r.HOPPING + 1] > busiest[0] * times[r.HOPPING])
    if busiest[vertical] * times[r.HOPPING + vertical] > max(neuron_time, synapse_time):
        critical[r.HOPPING + vertical] += busiest[vertical]
    elif synapse_time > neuron_time:
        for kind in range(r.SYNAPSE_WORK, r.HOPPING):
            critical[kind] += cores[_FIELDS * synapse_core + kind]
    else:
        critical[r.UPDATING] += updates[neuron_core]
        for kind in range(r.FIRING_WORK, r.SYNAPSE_WORK):
            critical[kind] += cores[_FIELDS * neuron_core + kind]

    for at in range(listed):
        for kind in range(_FIELDS):
            cores[_FIELDS * busy[at] + kind] = 0
    if busiest[0] or busiest[1]:
        busiest[0] = busiest[1] = 0
        for link in range(run.mesh_links):
            int64s(run.link_loads + 16)[link] = 0
