"""Finds what is slowest in each of the chip's steps: a core's neurons, its synapses, or a link."""

from __future__ import annotations

from typing import Any

from neurocomp.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.intrinsics import int32s, int64s, prefetch, uint32s
from neurocomp_emulator.memory import slot_at, values_at

# A core's loads, in the order of `tally.CRITICAL`. The first marks it as listed in `busy`.
_LISTED, _SPIKES, _SENT, _SYNAPSES, _RECEIVED, _FIELDS = 0, 1, 2, 3, 6, 8
_LINKS = 7


@helper
def _load_channels(run: Any, tiles: Any, chip_step: int, steps: int) -> int:
    starts, entries = int64s(run.entry_starts), uint32s(run.entries)
    loads, touched, count = int64s(run.loads), int32s(run.touched), 0
    for tile in tiles:
        if not 0 <= chip_step - tile.lag < steps:
            continue
        slot = slot_at(run, tile, chip_step - tile.lag)
        ids, values, elements = (
            int32s(slot + 4 * r.IDS),
            int32s(values_at(tile, slot)),
            int32s(tile.elements),
        )
        spikes, weighted = int32s(slot)[r.COUNT], tile.on_host and int32s(slot)[r.WEIGHTED]
        for spike in range(spikes):
            if spike + 16 < spikes:
                prefetch(run.entry_starts + 8 * elements[ids[spike + 16]])
                prefetch(run.entries + 8 * starts[elements[ids[spike + 8]]])
            element, times = elements[ids[spike]], values[spike] if weighted else 1
            for entry in range(starts[element], starts[element + 1]):
                channel, amounts = entries[2 * entry], entries[2 * entry + 1]
                before = loads[channel]
                touched[count] = channel
                count += before == 0
                loads[channel] = before + times * (
                    (amounts >> 1) + ((amounts & 1) << r.MESSAGE_SHIFT)
                )
    return count


@helper
def _load_link(loads: Any, link: int, messages: int, busiest: Any) -> None:
    loads[link] += messages
    vertical = link >> 1 & 1
    busiest[vertical] = max(busiest[vertical], loads[link])


@helper
def _load_cores(run: Any, channels: Any, count: int) -> int:
    """Moves the channels' loads to cores and links; returns how many cores have any."""
    loads, touched, cores = int64s(run.loads), int32s(run.touched), int64s(run.core_loads)
    links, busy, listed = int64s(run.link_loads + 16), int32s(run.busy), 0
    for at in range(count):
        channel, load = channels[touched[at]], loads[touched[at]]
        loads[touched[at]] = 0
        messages, events = load >> r.MESSAGE_SHIFT, load & ((1 << r.MESSAGE_SHIFT) - 1)
        core = _FIELDS * channel.target
        busy[listed] = channel.target
        listed += 1 - cores[core + _LISTED]
        cores[core + _LISTED] = 1
        cores[core + (_SPIKES if channel.kind == r.FIRING else _SYNAPSES + channel.kind)] += events
        cores[core + _RECEIVED] += messages
        if channel.source >= 0:
            cores[_FIELDS * channel.source + _SENT] += messages
        link = channel.first_link
        for _ in range(channel.hops_x):
            _load_link(links, link + (channel.step_x < 0), messages, int64s(run.link_loads))
            link += channel.step_x
        for _ in range(channel.hops_y):
            _load_link(links, link + 2 + (channel.step_y < 0), messages, int64s(run.link_loads))
            link += channel.step_y
    return listed


@helper
def _clear_links(run: Any, channels: Any, count: int) -> None:
    links, touched = int64s(run.link_loads + 16), int32s(run.touched)
    if run.mesh_links < 8 * count:
        for link in range(run.mesh_links):
            links[link] = 0
        return
    for at in range(count):
        channel = channels[touched[at]]
        link = channel.first_link
        for _ in range(channel.hops_x):
            links[link + (channel.step_x < 0)] = 0
            link += channel.step_x
        for _ in range(channel.hops_y):
            links[link + 2 + (channel.step_y < 0)] = 0
            link += channel.step_y


@helper
def account(run: Any, tiles: Any, channels: Any, chip_step: int, steps: int, total: int) -> None:
    """Adds the slowest part's work to `total`. Ties go to neurons, then to the lowest core."""
    count = _load_channels(run, tiles, chip_step, steps)
    listed = _load_cores(run, channels, count)
    cores, busy, passes, times = (
        int64s(run.core_loads),
        int32s(run.busy),
        int64s(run.passes),
        int64s(run.times),
    )
    neuron_core, synapse_core = run.busiest_when_idle, 0
    neuron_time, synapse_time = passes[neuron_core] * times[0], 0
    for at in range(listed):
        core, own = busy[at], int64s(run.core_loads + 8 * _FIELDS * busy[at])
        time = passes[core] * times[0] + own[_SPIKES] * times[_SPIKES] + own[_SENT] * times[_SENT]
        if time > neuron_time or (time == neuron_time and core < neuron_core):
            neuron_core, neuron_time = core, time
        time = 0
        for kind in range(_SYNAPSES, _LINKS):
            time += own[kind] * times[kind]
        if time > synapse_time or (time == synapse_time and core < synapse_core):
            synapse_core, synapse_time = core, time

    busiest, critical = int64s(run.link_loads), int64s(total)
    vertical = int(busiest[1] * times[_LINKS + 1] > busiest[0] * times[_LINKS])
    if busiest[vertical] * times[_LINKS + vertical] > max(neuron_time, synapse_time):
        critical[_LINKS + vertical] += busiest[vertical]
    elif synapse_time > neuron_time:
        for kind in range(_SYNAPSES, _LINKS):
            critical[kind] += cores[_FIELDS * synapse_core + kind]
    else:
        critical[0] += passes[neuron_core]
        for kind in range(_SPIKES, _SYNAPSES):
            critical[kind] += cores[_FIELDS * neuron_core + kind]

    for at in range(listed):
        for kind in range(_FIELDS):
            cores[_FIELDS * busy[at] + kind] = 0
    if busiest[0] or busiest[1]:
        busiest[0] = busiest[1] = 0
        _clear_links(run, channels, count)
