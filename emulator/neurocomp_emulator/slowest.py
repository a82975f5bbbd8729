"""Finds the slowest part of one of the chip's steps, from the loads of its cores and links."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import int64s
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r

# The loads have a row for each kind of a core's work. That of its updates, which never vary, and
# the one after the last are for the times of its two parts.
_NEURON_TIME, _SYNAPSE_TIME = r.UPDATING, r.HOPPING
CORE_ROWS = _SYNAPSE_TIME + 1


@helper
def loads_of(run: Any, kind: int) -> Any:
    return int64s(run.core_loads + 8 * kind * run.cores)


@helper
def time_neurons(run: Any) -> tuple[int, int]:
    """The longest time, and the spikes."""
    fired, sent, times = loads_of(run, r.FIRING_WORK), loads_of(run, r.SENDING), int64s(run.times)
    update, spike, send = times[r.UPDATING], times[r.FIRING_WORK], times[r.SENDING]
    updates, out, longest, spikes = int64s(run.updates), loads_of(run, _NEURON_TIME), 0, 0
    for core in range(run.cores):
        out[core] = time = updates[core] * update + fired[core] * spike + sent[core] * send
        longest, spikes = max(longest, time), spikes + fired[core]
    return longest, spikes


@helper
def time_synapses(run: Any) -> tuple[int, int, int]:
    """The longest time, the synaptic events, and the messages."""
    first, times = r.SYNAPSE_WORK, int64s(run.times)
    a, b, c = loads_of(run, first), loads_of(run, first + 1), loads_of(run, first + 2)
    each = times[first], times[first + 1], times[first + 2], times[r.RECEIVING]
    received, out = loads_of(run, r.RECEIVING), loads_of(run, _SYNAPSE_TIME)
    longest = events = messages = 0
    for core in range(run.cores):
        time = a[core] * each[0] + b[core] * each[1] + c[core] * each[2] + received[core] * each[3]
        events, messages = events + a[core] + b[core] + c[core], messages + received[core]
        out[core], longest = time, max(longest, time)
    return longest, events, messages


@helper
def _first_with(times: Any, cores: int, time: int) -> int:
    first = cores
    for core in range(cores):  # Without a branch, so that it runs in vectors.
        first = min(first, core if times[core] == time else cores)
    return first


@helper
def _busiest_links(run: Any, totals: Any) -> tuple[int, int]:
    """Sums the marks along rows and columns, and empties them. One way's loads are negative."""
    links, row = int64s(run.link_loads), run.mesh_row
    east = west = across = along = hops = 0
    for at in range(0, run.mesh_links, 4):
        east, west, up, down = east + links[at], west - links[at + 1], links[at + 2], links[at + 3]
        links[at + row + 2] += up
        links[at + row + 3] += down
        links[at] = links[at + 1] = links[at + 2] = links[at + 3] = 0
        across, along = max(across, east, west), max(along, up, -down)
        hops += east + west + up - down
    totals[r.HOPS] += hops
    return across, along


@helper
def add_neurons(run: Any, time: int, critical: Any) -> None:
    """The work of the first core whose neurons take this time."""
    core = _first_with(loads_of(run, _NEURON_TIME), run.cores, time)
    critical[r.UPDATING] += int64s(run.updates)[core]
    for kind in range(r.FIRING_WORK, r.SYNAPSE_WORK):
        critical[kind] += loads_of(run, kind)[core]


@helper
def empty_loads(run: Any, up_to: int) -> None:
    """Those of the cores, up to a kind of work."""
    loads = loads_of(run, r.FIRING_WORK)
    for at in range((up_to - r.FIRING_WORK) * run.cores):
        loads[at] = 0


@helper
def add_slowest(run: Any, totals: Any, critical: Any) -> None:
    """Ties go to neurons, then to the lowest core. It leaves the loads empty."""
    (neuron_time, spikes), (synapse_time, events, messages) = time_neurons(run), time_synapses(run)
    totals[r.SPIKES] += spikes
    totals[r.SYNAPTIC_OPS] += events
    totals[r.MESSAGES] += messages
    busiest, times = _busiest_links(run, totals), int64s(run.times)
    vertical = int(busiest[1] * times[r.HOPPING + 1] > busiest[0] * times[r.HOPPING])
    if busiest[vertical] * times[r.HOPPING + vertical] > max(neuron_time, synapse_time):
        critical[r.HOPPING + vertical] += busiest[vertical]
    elif synapse_time > neuron_time:
        core = _first_with(loads_of(run, _SYNAPSE_TIME), run.cores, synapse_time)
        for kind in range(r.SYNAPSE_WORK, r.HOPPING):
            critical[kind] += loads_of(run, kind)[core]
    elif run.cores:
        add_neurons(run, neuron_time, critical)
    empty_loads(run, r.HOPPING)
