"""Counts a step without following its spikes to their cores, where a bound shows that no core's
synapses and no link can have taken longer than the slowest core's neurons. The counts stay exact.

A neuron's digest has the totals of one spike, and bounds: for each of a few groups of cores and of
columns, the most time that the spike takes of any one core or link in it. Along its own row, no
link carries more than all that it sends east, or west.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import int32s, int64s, record_at, uint16s
from neurocomp.base.jit import helper, kernel
from neurocomp_emulator import records as r
from neurocomp_emulator.slowest import loads_of

_CORE_GROUPS, _COLUMN_GROUPS, _ROW_GROUPS = 8, 8, 32
_BOUNDS = _CORE_GROUPS + _COLUMN_GROUPS
_TOTALS = ("core", "events", "messages", "hops", "row", "east", "west", "spare")
_DIGEST = np.dtype([("bounds", np.uint16, _BOUNDS), *((name, np.int32) for name in _TOTALS)])
# The sums of a step's digests: the bounds, each row's messages either way, and then these.
_ROWS_END = _BOUNDS + 2 * _ROW_GROUPS
EVENTS, MESSAGES, HOPS, SUMS = range(_ROWS_END, _ROWS_END + 4)
_BYTES = _DIGEST.itemsize  # One cache line.
_UNIT_BITS = 10  # A bound is in units of 1,024 ps, rounded up.
_digest_at = record_at(_DIGEST)


@helper
def _raise(bounds: Any, group: int, time: int) -> int:
    units = (time + (1 << _UNIT_BITS) - 1) >> _UNIT_BITS
    bounds[group] = max(bounds[group], min(units, 2**16 - 1))
    return units


@kernel
def _fill(
    digests: Array, spans: Array, visits: Array, places: Array, times: Array, loads: Array
) -> int:
    """It gives the largest bound. `loads` is room for each core's, then each column's two ways."""
    cores, largest = len(places), 0
    for element in range(len(spans)):
        first, stop, source = spans[element, 0], spans[element, 1], spans[element, 2]
        digest, x, y, east, west = digests[element], places[source, 0], places[source, 1], 0, 0
        digest.core = source
        for at in range(first, stop if source >= 0 else first):
            core, message = visits[at] & r.CORE_MASK, visits[at] >> r.MESSAGE_SHIFT & 1
            events, kind = visits[at] >> r.EVENTS_SHIFT, visits[at] >> r.KIND_SHIFT & 3
            across, along = places[core, 0] - x, places[core, 1] - y
            digest.events, digest.messages = digest.events + events, digest.messages + message
            digest.hops += message * (abs(across) + abs(along))
            east, west = east + message * (across > 0), west + message * (across < 0)
            column = cores + 2 * places[core, 0] + (along < 0)
            loads[core] += events * times[r.SYNAPSE_WORK + kind] + message * times[r.RECEIVING]
            loads[column] += message * (along != 0) * times[r.HOPPING + 1]
            of_core = _raise(digest.bounds, core * _CORE_GROUPS // cores, loads[core])
            group = _CORE_GROUPS + places[core, 0] % _COLUMN_GROUPS
            largest = max(largest, of_core, _raise(digest.bounds, group, loads[column]))
        for at in range(first, stop):
            core = visits[at] & r.CORE_MASK
            column = cores + 2 * places[core, 0]
            loads[core] = loads[column] = loads[column + 1] = 0
        digest.row, digest.east, digest.west = _BOUNDS + 2 * (y % _ROW_GROUPS), east, west
    return largest


def digests_of(spans: Array, visits: Array, sites: Array, times: Array) -> Array | None:
    """None if a spike takes longer than a bound can say."""
    digests, places = np.zeros(len(spans), _DIGEST), sites[:, :2].astype(np.int64, order="C")
    loads = np.zeros(len(sites) + 2 * (places[:, 0].max() + 1), np.int64)
    largest = _fill(digests, spans.astype(np.int32, order="C"), visits, places, times, loads)
    return digests.view(np.uint8) if largest < 2**16 else None


@helper
def digest_address(run: Any, tile: Any, neuron: int) -> int:
    return int(run.digests + _BYTES * (tile.first + neuron))


@helper
def add_digests(run: Any, tile: Any, slot: int) -> None:
    """To the step's sums, and to the loads of the sending cores."""
    sums, ids = int64s(run.digest_sums), int32s(slot + 4 * r.IDS)
    for spike in range(int32s(slot)[r.COUNT]):
        address = digest_address(run, tile, ids[spike])
        digest, bounds = _digest_at(address, 0), uint16s(address)
        for at in range(_BOUNDS):
            sums[at] += bounds[at]
        sums[digest.row] += digest.east
        sums[digest.row + 1] += digest.west
        sums[EVENTS] += digest.events
        sums[MESSAGES] += digest.messages
        sums[HOPS] += digest.hops
        loads_of(run, r.SENDING)[digest.core] += digest.messages
        loads_of(run, r.FIRING_WORK)[digest.core] += tile.fires


@helper
def longest_ps(run: Any, on_a_core: int) -> int:
    """The most that any core's synapses or any link can take, if others add so much to a core."""
    sums, core, column, row = int64s(run.digest_sums), 0, 0, 0
    for at in range(_CORE_GROUPS):
        core = max(core, sums[at])
    for at in range(_CORE_GROUPS, _BOUNDS):
        column = max(column, sums[at])
    for at in range(_BOUNDS, _ROWS_END):
        row = max(row, sums[at])
    along_a_row = row * int64s(run.times)[r.HOPPING]
    return int(max((core << _UNIT_BITS) + on_a_core, column << _UNIT_BITS, along_a_row))
