"""The end of a step, for projections that learn: they weigh its spikes, and then change.

A weight acts as it was when its spike came, so the next step's input is summed here, early.
"""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import float64s, int16s, int32s, int64s, record_at
from neurocomp.base.jit import callback, helper
from neurocomp.ir.learner import (
    ADD_AND_WRAP,
    CLIPPED,
    CLIPPED_FACTORS,
    DRAWS,
    HIGHEST_TAG,
    HIGHEST_TRACE,
    REWARDED_STEPS,
    ROUNDING,
)
from neurocomp.runtime.draws import step_key
from neurocomp_emulator import records as r
from neurocomp_emulator.memory import port_at, run_at, slot_at, tile_at, values_at
from neurocomp_emulator.synapse_updates import update_dense, update_sparse
from neurocomp_emulator.traces import (
    forget_epoch,
    note_spike,
    replay,
    side_at,
    take_payload,
    trace_at,
    wrap_left_over,
)

learner_at, copy_at = map(record_at, (r.LEARNER, r.COPY))


@helper
def _weigh(learner: Any, source: int, payload: int) -> None:
    sums = int32s(learner.sums)
    if learner.dense:
        weights = int16s(learner.variables + 2 * source * learner.width)
        for target in range(learner.width):
            sums[target] += weights[target] * payload
    else:
        starts, weights, targets = (
            int32s(learner.starts),
            int16s(learner.variables),
            int32s(learner.targets),
        )
        for synapse in range(starts[source], starts[source + 1]):
            sums[targets[synapse]] += weights[synapse] * payload


@helper
def _hand_over(run: Any, learner: Any, target: int, step: int) -> None:
    """Moves a target's sum to its port for this step, and wakes it."""
    total = int32s(learner.sums)[target]
    if total:
        number, place = int32s(learner.places)[2 * target], int32s(learner.places)[2 * target + 1]
        tile, exponent = tile_at(run.tiles, number), learner.exponent
        scaled = total << exponent if exponent > 0 else total >> -exponent
        int32s(port_at(tile, learner.port_row, step))[place] += scaled
        int64s(tile.memory)[r.PENDING + (step & (tile.ring - 1))] |= 1 << (place >> r.BLOCK_BITS)
        int32s(learner.sums)[target] = 0


@helper
def _take_sources(run: Any, learner: Any, step: int, clock: int, draws: int) -> None:
    side, sent_at, spikes = side_at(learner.sides, 0), step + 1 - learner.delay, 0
    if sent_at < run.cleared:
        return
    for number in range(side.first_tile, side.last_tile):
        tile = tile_at(run.tiles, number)
        slot = slot_at(tile, sent_at)
        spikes += int32s(slot)[r.COUNT]
        for spike in range(int32s(slot)[r.COUNT]):
            source = int32s(tile.neurons)[int32s(slot)[r.IDS + spike]]
            payload = int32s(values_at(tile, slot))[spike] if int32s(slot)[r.WEIGHTED] else 1
            _weigh(learner, source, payload)
            if not learner.graded or take_payload(learner, source, payload):
                note_spike(learner, 0, source, clock, draws)
    for target in range(side_at(learner.sides, 1).size if learner.dense and spikes else 0):
        _hand_over(run, learner, target, step + 1)
    for number in range(side.first_tile, side.first_tile if learner.dense else side.last_tile):
        tile = tile_at(run.tiles, number)
        slot, starts = slot_at(tile, sent_at), int32s(learner.starts)
        for spike in range(int32s(slot)[r.COUNT]):
            source = int32s(tile.neurons)[int32s(slot)[r.IDS + spike]]
            for synapse in range(starts[source], starts[source + 1]):
                _hand_over(run, learner, int32s(learner.targets)[synapse], step + 1)


@helper
def _take_targets(run: Any, learner: Any, step: int, clock: int, draws: int) -> None:
    side, factors = side_at(learner.sides, 1), 0
    for number in range(side.first_tile, side.last_tile):
        tile = tile_at(run.tiles, number)
        slot, neurons = slot_at(tile, step), int32s(tile.neurons)
        for spike in range(int32s(slot)[r.COUNT]):
            note_spike(learner, 1, neurons[int32s(slot)[r.IDS + spike]], clock, draws)
        for at in range(side.trace_count):
            trace = trace_at(side.traces, at)
            for place in range(tile.size if trace.port_row else 0):
                given = int32s(port_at(tile, trace.port_row, step))[place]
                int32s(trace.values)[neurons[place]] = given
                int64s(learner.strain)[CLIPPED_FACTORS] += abs(given) > HIGHEST_TRACE
                int32s(side.live)[neurons[place] // r.TRACE_BLOCK] = 1
                factors |= given
    int64s(learner.strain)[REWARDED_STEPS] += factors != 0


@helper
def _end_epoch(learner: Any, step: int, draws: int) -> None:
    number = (step + 1) // learner.epoch
    periodic = learner.period != 0 and number % learner.period == 0
    int32s(learner.periodic)[0], int32s(learner.draw)[0] = periodic, float64s(draws)[ROUNDING]
    for which in range(2):
        replay(learner, which, step, draws)
    everything = periodic or (number == 1 and learner.clips != 0)
    key = step_key(step, learner.key, learner.second_key)
    if learner.dense:
        update_dense(learner, everything, key)
    else:
        update_sparse(learner, everything, key)
    tags, full = int16s(learner.variables + learner.variable_bytes), 0
    for synapse in range(learner.variable_bytes // 2 if periodic and learner.has_tag else 0):
        full += abs(tags[synapse]) >= HIGHEST_TAG
    int64s(learner.strain)[CLIPPED] += full
    for which in range(2):
        forget_epoch(side_at(learner.sides, which))


@helper
def _empty_third_factors(run: Any, side: Any, step: int) -> None:
    for at in range(side.trace_count):
        row = trace_at(side.traces, at).port_row
        for number in range(side.first_tile, side.last_tile if row else 0):
            tile = tile_at(run.tiles, number)
            for place in range(tile.size):
                int32s(port_at(tile, row, step))[place] = 0


@callback
def learn(address: int, step: int, fed: int, recorded: int) -> int:
    """`fed` is this step's row among the draws, and `recorded` its row in the recording."""
    run = run_at(address, 0)
    for at in range(run.learner_count):
        learner = learner_at(run.learners, at)
        draws, clock = learner.draws + 8 * DRAWS * fed, learner.clock + fed
        if learner.graded == ADD_AND_WRAP:
            wrap_left_over(learner, True)
        _take_sources(run, learner, step, clock, draws)
        if learner.graded == ADD_AND_WRAP:
            wrap_left_over(learner, False)
        _take_targets(run, learner, step, clock, draws)
        if (clock + 1) % learner.epoch == 0:
            _end_epoch(learner, clock, draws)
        for number in range(learner.probe_count):
            probe = copy_at(learner.probes, number)
            out = int32s(probe.out + 4 * recorded * probe.rows * probe.count)
            for row in range(probe.rows):
                start = probe.start + row * probe.row_bytes
                for place in range(probe.count):
                    value = int16s(start)[place] if probe.narrow else int32s(start)[place]
                    out[row * probe.count + place] = value
    for at in range(run.learner_count):
        _empty_third_factors(run, side_at(learner_at(run.learners, at).sides, 1), step)
    return 0
