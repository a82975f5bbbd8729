"""The time loop. It runs in the graph's own time; only the accounting follows the chip's.

A team of threads shares one sample: each owns some tiles, and all meet after every stage.
"""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import call, int32s, int64s, load_acquire, prefetch, record_at
from neurocomp.base.jit import callback, helper
from neurocomp.runtime.draws import step_key
from neurocomp_emulator import records as r
from neurocomp_emulator.accounting import account
from neurocomp_emulator.delays import drop_in_flight
from neurocomp_emulator.delivery import FEW
from neurocomp_emulator.fetching import fetch_rows
from neurocomp_emulator.memory import row_at, run_at, slot_at, tile_at, values_at
from neurocomp_emulator.neurons import catch_up, restore, update
from neurocomp_emulator.sources import send
from neurocomp_emulator.team import arrive, wait_for_team

_probe_at = record_at(r.PROBE)


@helper
def _fetch_notes(run: Any, tile: Any, slot: int) -> None:
    ids = int32s(slot + 4 * r.IDS)
    for spike in range(min(int32s(slot)[r.COUNT], FEW)):
        prefetch(run.sent + 8 * (tile.first + ids[spike]))
        prefetch(tile.neurons + 4 * ids[spike])


@helper
def _note_spikes(run: Any, tile: Any, slot: int, row: int) -> None:
    count, weighted = int32s(slot)[r.COUNT], int32s(slot)[r.WEIGHTED]
    ids, values = int32s(slot + 4 * r.IDS), int32s(values_at(tile, slot))
    sent = int64s(run.sent + 8 * tile.first)
    if tile.on_host and weighted:
        for spike in range(count):
            sent[ids[spike]] += values[spike]
    else:
        for spike in range(count):
            sent[ids[spike]] += 1
    if tile.events and count:
        held = int64s(tile.memory)[r.EVENTS]
        cells, neurons = int32s(tile.events + 4 * held), int32s(tile.neurons)
        for spike in range(count):
            cells[spike] = row * tile.population_size + neurons[ids[spike]]
        for spike in range(count if tile.event_values else 0):
            int32s(tile.event_values)[held + spike] = values[spike] if weighted else 1
        int64s(tile.memory)[r.EVENTS] = held + count


@helper
def _trace(tile: Any, probe: Any, row: int) -> None:
    state, out = int32s(row_at(tile, probe.row)), int32s(probe.out + 4 * row * probe.width)
    neurons, columns = int32s(probe.neurons), int32s(probe.columns)
    for at in range(probe.count):
        out[columns[at]] = state[neurons[at]]


@helper
def _set_noise_key(tile: Any, sample: int, step: int) -> None:
    key, header = int64s(tile.noise_keys + 16 * sample), int64s(tile.memory)
    header[r.NOISE_KEY], header[r.NOISE_KEY + 1] = step_key(step, key[0], key[1])


@helper
def _begin(tile: Any) -> None:
    restore(tile)
    drop_in_flight(tile)
    for block in range(64):
        int64s(tile.memory)[r.UPDATED_AT + block] = 0


@helper
def _finish(run: Any, tile: Any, steps: int, totals: int) -> None:
    header = int64s(tile.memory)
    catch_up(tile, steps)
    int64s(totals)[r.SAMPLE_OVERFLOWS] += header[r.OVERFLOWS]
    int64s(totals)[r.SAMPLE_SATURATIONS] += header[r.SATURATIONS]
    int64s(run.overflows)[tile.population] += header[r.OVERFLOWS]
    int64s(run.saturations)[tile.population] += header[r.SATURATIONS]
    header[r.OVERFLOWS] = header[r.SATURATIONS] = 0


@helper
def _take_steps(run: Any, sample: int, start: int, stop: int) -> None:
    """Each tile takes all of these steps in one go."""
    fed, recorded, stage = sample * run.window - run.start, run.first_row + sample * run.steps, 0
    for number in range(run.tile_count):
        tile = tile_at(run.tiles, number)
        if tile.stage != stage:
            stage = tile.stage
            arrive(run)
        if tile.worker != run.worker:
            continue
        if load_acquire(run.halt):
            return
        listed = 0
        for step in range(start, stop):
            if tile.looks_ahead:
                listed = fetch_rows(run, tile, step, start, stop, listed)
            if tile.on_host:
                send(run, tile, sample, step, fed + step)
            else:
                if tile.noise_keys:
                    _set_noise_key(tile, sample, step)
                update(run, tile, step, fed + step)
            if tile.looks_ahead:
                _fetch_notes(run, tile, slot_at(tile, step))
            for probe in range(tile.first_probe, tile.last_probe):
                _trace(tile, _probe_at(run.probes, probe), recorded + step)
        for step in range(start, stop):
            _note_spikes(run, tile, slot_at(tile, step), fed + step)
    if run.learn:
        call(run.learn, (run.address, start, run.draws_used + fed + start, recorded + start))
    arrive(run)


@callback
def advance(address: int) -> int:
    """Runs steps `start` to `stop` of each sample, as one worker of a team."""
    run = run_at(address, 0)
    for sample in range(run.samples):
        steps = min(run.stop, int64s(run.lengths)[sample])
        totals = run.per_sample + 16 * r.SAMPLE_COUNTS * sample
        for number in range(run.tile_count if run.start == 0 else 0):
            tile = tile_at(run.tiles, number)
            if tile.worker == run.worker and not tile.on_host:
                _begin(tile)
        # Workers take turns over whole past steps, all at once, so their loads need no merging.
        turn = run.start
        for step in range(run.start, steps, run.stride):
            _take_steps(run, sample, step, min(step + run.stride, steps))
            if load_acquire(run.halt):
                return 0
            while turn + run.team <= step:
                account(run, sample, turn + run.worker, steps, totals, run.critical)
                turn += run.team
        wait_for_team(run)
        if load_acquire(run.halt):
            return 0
        for step in range(turn + run.worker, steps, run.team):
            account(run, sample, step, steps, totals, run.critical)
        if run.finish and steps:
            # These steps are not over if the run goes on, so their counts are kept apart.
            apart = totals + 8 * r.SAMPLE_COUNTS, run.critical + 8 * r.KINDS_OF_WORK
            for step in range(steps + run.worker, steps + run.lag, run.team):
                account(run, sample, step, steps, *apart)
            for number in range(run.tile_count):
                tile = tile_at(run.tiles, number)
                if tile.worker == run.worker and not tile.on_host:
                    _finish(run, tile, steps, totals)
    return 0
