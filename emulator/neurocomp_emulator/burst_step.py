"""One step of a session, from its inputs to its outputs, in one call that nothing can split."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import call, float64s, int32s, int64s, record, record_at, uint8s
from neurocomp.base.jit import atomic_kernel, helper
from neurocomp.runtime.backend import CLOSED, DECLINED, NOTABLE, TAKEN
from neurocomp.runtime.floats.spreading import move_sums, spread, synapses_at
from neurocomp.runtime.host import CARRY_BITS, in_fine_units
from neurocomp_emulator import records as r
from neurocomp_emulator.memory import row_at, run_at, slot_at, tile_at, values_at

BURST = record(
    "closed taken most first_step engine run",
    "low high whole spots counts reals log",
    "lines line_count ports port_count largest ids values scratch",
    "outputs output_count watched watched_count",
)
LINE = record("synapses first size delay weighted pending")  # A current's edge at one delay.
PORT = record("first_line last_line size carried places out")
OUTPUT = record("tile row places")  # A row of 0 stands for the spikes.
_burst_at, _line_at, _port_at, _output_at = map(record_at, (BURST, LINE, PORT, OUTPUT))


@helper
def _read(burst: Any, row: Array) -> bool:
    low, high, spots = float64s(burst.low), float64s(burst.high), int32s(burst.spots)
    whole, log = uint8s(burst.whole), float64s(burst.log + 8 * burst.taken * len(row))
    for at in range(len(row)):
        value = row[at]
        if not low[at] <= value <= high[at] or (whole[at] and value != np.floor(value)):
            return False
        log[at] = float64s(burst.reals)[spots[at]] = value
        int32s(burst.counts)[spots[at]] = value * whole[at]
    return True


@helper
def _weigh(burst: Any, line: Any) -> bool:
    """Whether the accumulator holds it."""
    synapses, ids, values = synapses_at(line.synapses, 0), int32s(burst.ids), float64s(burst.values)
    given, weighted, count = float64s(burst.reals + 8 * line.first), float64s(line.weighted), 0
    for source in range(line.size):
        ids[count], values[count] = source, given[source]
        count += given[source] != 0
    for target in range(synapses.size):
        weighted[target] = 0
    spread(synapses, ids, values, count, burst.scratch)
    move_sums(synapses, float64s(burst.scratch), weighted, 0)
    largest, beyond = burst.largest, 0
    for target in range(synapses.size):
        beyond += abs(weighted[target]) > largest
    return beyond == 0


@helper
def _inject(burst: Any, port: Any) -> None:
    """As `Injector.window`. A line's pending rows are a ring, one longer than its delay."""
    carried, size = int64s(port.carried), port.size
    for number in range(port.first_line, port.last_line):
        line = _line_at(burst.lines, number)
        sent = int64s(line.pending + 8 * size * ((burst.taken + line.delay) % (line.delay + 1)))
        due, weighted = (
            int64s(line.pending + 8 * size * (burst.taken % (line.delay + 1))),
            float64s(line.weighted),
        )
        for target in range(size):
            sent[target] = in_fine_units(weighted[target])
        for target in range(size):
            carried[target] += due[target]
    places, out = int32s(port.places), int32s(port.out)
    for target in range(size):
        out[places[target]] = carried[target] >> CARRY_BITS
        carried[target] &= 2**CARRY_BITS - 1


@helper
def _write(run: Any, output: Any, step: int, out: Array) -> None:
    tile, places = tile_at(run.tiles, output.tile), int32s(output.places)
    slot, state = slot_at(tile, step), int32s(row_at(tile, output.row))
    for neuron in range(tile.size if output.row else 0):
        out[places[neuron]] = state[neuron]
    for spike in range(0 if output.row else int32s(slot)[r.COUNT]):
        value = int32s(values_at(tile, slot))[spike] if int32s(slot)[r.WEIGHTED] else 1
        out[places[int32s(slot)[r.IDS + spike]]] = value


@atomic_kernel
def take_step(address: int, row: Array, out: Array) -> int:
    """`out` starts as zeros, and its last place takes the neurons that are no outputs."""
    burst = _burst_at(address, 0)
    if burst.closed:
        return CLOSED
    if not _read(burst, row):
        return DECLINED
    for number in range(burst.line_count):
        if not _weigh(burst, _line_at(burst.lines, number)):
            return DECLINED
    for number in range(burst.port_count):
        _inject(burst, _port_at(burst.ports, number))
    run, step = run_at(burst.run, 0), burst.first_step + burst.taken
    run.start, run.stop, run.draws_used = step, step + 1, burst.taken
    call(burst.engine, (burst.run,))
    for number in range(burst.output_count):
        _write(run, _output_at(burst.outputs, number), step, out)
    burst.taken += 1
    burst.closed, watched = burst.taken == burst.most, int64s(burst.watched)
    for number in range(burst.watched_count):
        burst.closed |= int64s(watched[2 * number])[0] > watched[2 * number + 1]
    return NOTABLE if burst.closed else TAKEN
