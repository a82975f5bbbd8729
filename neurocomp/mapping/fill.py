"""The capacity model: walks neurons in a given order, starting a new core at each limit."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import prefetch
from neurocomp.base.jit import helper, inlined_helper, kernel
from neurocomp.mapping import resources as r
from neurocomp.targets import RowFormat

_AHEAD, _ROWS_AHEAD = 4, 32  # Neurons, and rows of the next one, which are fetched early.
NEURON = np.dtype(
    [(name, np.int32) for name in ("population", "delay_slots", "profile", "threshold")]
    + [(name, np.int32) for name in ("noise", "epoch")]
    + [(name, np.float64) for name in ("output_axons", "neuron_time", "synapse_time")]
)
# Fields from `core` on describe the core being filled, and hold only while `core` is its number.
POPULATION = np.dtype(
    [(name, np.int64) for name in ("compartments", "state_bits", "table_bits", "first", "last")]
    + [(name, np.int64) for name in ("core", "neurons")]
)
PROJECTION = np.dtype(
    [(name, np.int64) for name in ("entry_bits", "dense", "format", "more_axons", "end")]
    + [(name, np.int64) for name in ("rows", "bits")]
)
# A row is the synapses that one source has, in one projection, on one core.
ROW = np.dtype([(name, np.int32) for name in ("source", "projection", "core", "synapses")])


def row_bits(synapses: Any, entry_bits: Any, form: RowFormat) -> Any:
    """Full blocks and a last one, each with its header and in whole words."""
    blocks, rest = synapses >> form.block_shift, synapses & ((1 << form.block_shift) - 1)
    padding = form.header_bits + (1 << form.word_shift) - 1
    full = ((entry_bits << form.block_shift) + padding) >> form.word_shift
    last = (rest > 0) * ((rest * entry_bits + padding) >> form.word_shift)
    return (blocks * full + last) << form.word_shift


def index_bits(neurons: int, form: RowFormat) -> int:
    """What it takes to name one of these neurons."""
    bits = form.least_index_bits if neurons > 1 else 0
    while neurons > 1 << bits:
        bits += 1
    return bits


_row_bits, _index_bits = helper(row_bits), helper(index_bits)


@helper
def _is_new(seen: Any, item: int, core: int) -> bool:
    """Marks an item as present on the core. Negative items stand for none."""
    new: bool = item >= 0 and seen[item] != core
    if new:
        seen[item] = core
    return new


@inlined_helper
def _join_rows(
    projection: Any,
    entry_bits: int,
    rows: Any,
    own: Any,
    touched: Any,
    seen: Any,
    core: int,
    form: RowFormat,
) -> int:
    """Adds a synapse to each of these rows of one projection, and returns the new input axons."""
    axons, words, listed = 0, 0, touched[0]
    padding = form.header_bits + (1 << form.word_shift) - 1
    for at in own:  # Whether a row is new cannot be foreseen, so nothing here branches on it.
        row = rows[np.uint32(at)]
        new, source = int(row.core != core), np.uint32(row.source)
        before = row.synapses & (new - 1)
        touched[np.uint32(listed + 1)], listed = at, listed + new
        axons += seen[source] != core
        row.core, row.synapses, seen[source] = core, before + 1, core
        rest = before & ((1 << form.block_shift) - 1)
        bits = rest * entry_bits + padding
        words += (bits + entry_bits >> form.word_shift) - (rest > 0) * (bits >> form.word_shift)
    begun, touched[0] = listed - touched[0], listed
    projection.rows += begun
    projection.bits += words << form.word_shift
    return int(axons + projection.more_axons * begun)


@inlined_helper
def _synapse_bits(
    population: Any,
    projections: Any,
    rows: Any,
    own: Any,
    touched: Any,
    marks: Any,
    use: Any,
    form: RowFormat,
) -> None:
    """Adds one neuron's synapses. `touched[0]` counts the core's rows, which follow it."""
    core, width = population.core, _index_bits(population.neurons, form)
    widened = population.neurons > 1 and width != _index_bits(population.neurons - 1, form)
    for at in range(population.first, population.last):
        projection = projections[at]
        if population.neurons == 1:
            projection.rows = projection.bits = 0
        use[r.SYNAPSE_BITS] -= projection.bits
        if widened:
            projection.bits = 0
    for at in range(1, 1 + touched[0] * widened):
        row = rows[touched[at]]
        if population.first <= row.projection < population.last:
            projection = projections[row.projection]
            projection.bits += _row_bits(row.synapses, projection.entry_bits + width, form)
    place = 0
    for at in range(population.first, population.last):
        projection, first = projections[at], place
        while place < len(own) and own[place] < projection.end:
            place += 1
        entry = projection.entry_bits + width
        use[r.INPUT_AXONS] += _join_rows(
            projection, entry, rows, own[first:place], touched, marks[0], core, form
        )
        if projection.dense:
            projection.bits = projection.rows * _row_bits(
                population.neurons, projection.entry_bits, form
            )
        use[r.SYNAPSE_BITS] += projection.bits
        if projection.rows:
            use[r.FORMATS] += _is_new(marks[3], projection.format, core)


@kernel
def fill_cores(
    order: Array,
    breaks: Array,
    limits: Array,
    neurons: Array,
    populations: Array,
    projections: Array,
    rows: Array,
    starts: Array,
    rows_of: Array,
    marks: Array,
    touched: Array,
    use: Array,
    assigned: Array,
    usage: Array,
    form: RowFormat,
) -> int:
    """Fills `assigned` and `usage`, and returns the number of cores.

    A neuron's rows are `rows_of[starts[n]:starts[n + 1]]`, rising, and a projection's lie before
    its `end`. A neuron that is too large for any core gets one of its own. `marks` says on which
    core each source, profile, threshold, format, noise and epoch was last seen.
    """
    core, position, held, slots, state_bits, full = -1, 0, 0, 0, 0, True
    while position < len(order):
        if full or (breaks[position] and held):
            core, held, slots, state_bits, touched[0] = core + 1, 0, 0, 0, 0
            for resource in range(r.RESOURCES):
                use[resource] = 0
        element, ahead = order[position], order[min(position + _AHEAD, len(order) - 1)]
        prefetch(neurons[ahead:].ctypes.data)
        prefetch(rows_of[starts[ahead] :].ctypes.data)
        following = order[min(position + 1, len(order) - 1)]
        for at in rows_of[starts[following] : starts[following + 1]][:_ROWS_AHEAD]:
            prefetch(rows.ctypes.data + np.uint64(at) * np.uint64(rows.itemsize))
        neuron = neurons[element]
        population = populations[neuron.population]
        if population.core != core:
            population.core, population.neurons = core, 0
            state_bits += population.table_bits
        population.neurons += 1
        own = rows_of[starts[element] : starts[element + 1]]
        _synapse_bits(population, projections, rows, own, touched, marks, use, form)
        slots, state_bits = max(slots, neuron.delay_slots), state_bits + population.state_bits
        use[r.COMPARTMENTS] += population.compartments
        use[r.ACCUMULATORS] = use[r.COMPARTMENTS] * slots
        use[r.TOTAL_BITS] = use[r.SYNAPSE_BITS] + state_bits
        use[r.PROFILES] += _is_new(marks[1], neuron.profile, core)
        use[r.THRESHOLDS] += _is_new(marks[2], neuron.threshold, core)
        use[r.NOISES] += _is_new(marks[4], neuron.noise, core)
        use[r.EPOCHS] += _is_new(marks[5], neuron.epoch, core)
        use[r.OUTPUT_AXONS] += neuron.output_axons
        use[r.NEURON_TIME] += neuron.neuron_time
        use[r.SYNAPSE_TIME] += neuron.synapse_time
        full = False
        for resource in range(r.RESOURCES):
            full |= use[resource] > limits[resource]
        if not (full and held):
            for resource in range(r.RESOURCES):
                usage[core, resource] = use[resource]
            assigned[position] = core
            position, held = position + 1, held + 1
    return core + 1
