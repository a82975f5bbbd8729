"""Lists the cores that each element's spike visits, in one pass over the synapses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from neurocomp.base.arrays import Array, stable_order
from neurocomp.base.intrinsics import address, int16s, int32s, record
from neurocomp.base.jit import helper, kernel
from neurocomp.ir.weights import Sparse

Storage: TypeAlias = Literal["dense", "sparse", "kernel"]
STORAGES: tuple[Storage, ...] = get_args(Storage)
_KINDS, _KERNEL = len(STORAGES), STORAGES.index("kernel")
_OUTLET = record("kind has_events counted starts targets values cores")


class Outlet(NamedTuple):
    """A projection, and the `cores` of its targets.

    If it is `counted`, a target stands for a group of neurons, and a value for their synapses.
    """

    source: int
    kind: int
    has_events: bool
    counted: bool
    listed: Sparse
    cores: Array


class Visits(NamedTuple):
    """An element's visits are `starts[e]:starts[e + 1]`. A column stands for a core and a kind.

    `destinations` counts each element's messages, and `axons` those not for a shared kernel alone.
    """

    starts: Array
    columns: Array
    events: Array
    messages: Array
    destinations: Array
    axons: Array


def list_visits(
    outlets: Sequence[Outlet], firsts: Array, senders: Sequence[bool], core: Array
) -> Visits:
    """`firsts` says where each population begins, and `senders` whether it sends messages."""
    outlets = sorted(outlets, key=lambda own: own[:2])  # The lowest kind carries the message.
    table, kept, most = np.zeros(len(outlets), _OUTLET), [], 1
    n_cores = int(core.max()) + 1
    for at, (_, kind, has_events, counted, listed, cores) in enumerate(outlets):
        values = listed.values.astype(np.int32 if counted else np.int16, copy=False)
        arrays = [np.ascontiguousarray(x) for x in (listed.starts, listed.targets, values)]
        arrays.append(np.ascontiguousarray(cores, np.int32))
        kept += arrays
        table[at] = kind, has_events, counted, *map(address, arrays)
        most += min(len(values), listed.shape[1] * n_cores)
    by_source = np.searchsorted([own.source for own in outlets], np.arange(len(firsts)))
    populations = np.column_stack([firsts, by_source, [*senders, 0]]).astype(np.int64)
    lists = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, np.int8)
    starts, totals = np.zeros(len(core) + 1, np.int32), np.zeros((2, len(core)), np.int64)
    _visit(table, populations, np.zeros((2, n_cores * _KINDS), np.int64), starts, *lists, *totals)
    for filled in lists:
        filled.resize(starts[-1], refcheck=False)
    return Visits(starts, *lists, *totals)


def number_channels(visits: Visits, core: Array) -> tuple[Array, Array]:
    """Each visit's channel; and for each of those, its source core, target core and kind."""
    columns = (int(core.max()) + 1) * _KINDS
    channels = np.empty((min(len(visits.columns), columns * (columns + 1)), 3), np.int32)
    by_core, numbers = stable_order(core + 1).astype(np.int64), visits.columns.copy()
    marks = np.full((2, columns), -2, np.int64)
    found = _number_channels(
        by_core, core.astype(np.int32), visits.starts, numbers, marks, channels
    )
    return numbers, channels[:found]


@helper
def _sum_by_column(own: Any, source: int, sums: Any, columns: Any, count: int) -> int:
    """Columns that are new are appended to `columns`."""
    targets, cores = int32s(own.targets), int32s(own.cores)
    values, counted, kind = own.values, own.counted, own.kind
    unit = 2 * own.has_events  # The lowest bit keeps a visit that has no events.
    for at in range(int32s(own.starts)[source], int32s(own.starts)[source + 1]):
        column = np.uint32(cores[targets[at]] * _KINDS + kind)
        synapses = int32s(values)[at] if counted else int(int16s(values)[at] != 0)
        columns[np.uint32(count)], before = column, sums[column]
        count += (before == 0) & (synapses != 0)
        sums[column] = (before + synapses * unit) | (synapses != 0)
    return count


@kernel
def _visit(
    outlets: Array,
    populations: Array,
    marks: Array,
    starts: Array,
    columns: Array,
    events: Array,
    messages: Array,
    destinations: Array,
    axons: Array,
) -> None:
    sums, last_sender, count = marks[0], marks[1], 0
    for at in range(len(populations) - 1):
        first, sends = populations[at, 0], populations[at, 2]
        for element in range(first, populations[at + 1, 0]):
            for outlet in range(populations[at, 1], populations[at + 1, 1]):
                count = _sum_by_column(outlets[outlet], element - first, sums, columns, count)
            for visit in range(starts[element], count):
                column = np.uint32(columns[visit])
                core, kind = divmod(column, np.uint32(_KINDS))
                events[visit], sums[column] = sums[column] >> 1, 0
                messages[visit] = sends & (last_sender[core] != element + 1)
                last_sender[core] = element + 1
                destinations[element] += messages[visit]
                axons[element] += messages[visit] & (kind != _KERNEL)
            starts[element + 1] = count


@kernel
def _number_channels(
    by_core: Array,
    core: Array,
    starts: Array,
    columns: Array,
    marks: Array,
    channels: Array,
) -> int:
    """Puts each visit's channel in the place of its column, and returns how many there are."""
    last_source, numbers, count = marks[0], marks[1], 0
    for element in by_core:
        for visit in range(starts[element], starts[element + 1]):
            column = columns[visit]
            if last_source[column] != core[element]:
                last_source[column], numbers[column] = core[element], count
                channels[count, 0] = core[element]
                channels[count, 1], channels[count, 2] = divmod(column, _KINDS)
                count += 1
            columns[visit] = numbers[column]
    return count
