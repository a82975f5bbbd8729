"""Shares a run among threads, and feeds it to them in windows of bounded size."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.intrinsics import aligned
from neurocomp.ir.learner import DRAWS, STRAINS
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.backend import Job, require_options
from neurocomp.runtime.changes import windows_between
from neurocomp.runtime.host import Injector, given_by_host
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.tally import SampleCounts, Tally
from neurocomp_emulator.machine import Machine
from neurocomp_emulator.records import SAMPLE_COUNTS
from neurocomp_emulator.tables import Tables, tables_for

_INPUT_BYTES = 2**23
_RECORDED_CELLS = 2**26
_NEURONS_PER_TEAMMATE = 1500
_TOO_SHORT_FOR_THREADS = 2**23  # Neurons and synapses, times steps.


def thread_count(asked: object) -> int:
    """How many threads to use: those asked for, or one for each core at hand."""
    if asked is not None:
        return whole_number(asked, "threads", 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def team_size(mapping: Mapping, threads: int) -> int:
    """How many of these threads one sample can keep busy. One that learns takes a single one."""
    if mapping.circuit.plastic:
        return 1
    neurons = sum(mapping.circuit.populations[at].size for at in mapping.circuit.on_chip)
    return max(1, min(threads, neurons // _NEURONS_PER_TEAMMATE))


def rows_at_once(tables: Tables, plan: RecordPlan) -> int:
    """How many sample-steps one call of the engine may cover."""
    circuit = tables.circuit
    sizes = {"spikes": 1, "poisson": 0, "current": 8, "neurons": 0}
    fed = sum(group.size * sizes[group.role] for group in circuit.populations)
    fed += 8 * DRAWS * len(circuit.plastic)
    fed += 8 * sum({(p.target, p.port): p.weights.shape[0] for p in circuit.injected}.values())
    recorded = sum(circuit.populations[at].size for at in plan.spikes)
    return max(
        1,
        min(
            _INPUT_BYTES // (fed + 1),
            _RECORDED_CELLS // (recorded + 1),
            2**32 // (tables.synapses + 2**16) + 256,  # So that a busy machine is soon noticed.
        ),
    )


def _supervise(
    tasks: Sequence[Callable[[Executor | None], None]],
    team: int,
    halt: Array,
    tick: Callable[[], None],
) -> None:
    """Keeps the calling thread free for progress and for Ctrl-C."""
    with ThreadPoolExecutor(len(tasks) * team) as pool:
        try:
            pending = {pool.submit(task, pool) for task in tasks}
            while pending:
                done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        except BaseException:
            halt[0] = 1
            raise


def run(job: Job) -> tuple[Recording, Tally]:
    require_options(job.options, "threads")
    mapping, batch, threads = job.mapping, job.batch, thread_count(job.options.get("threads"))
    team = team_size(mapping, threads) if batch.samples < max(2, threads // 2) else 1
    tables, halt = tables_for(mapping, team), aligned(1, np.int64)
    total = int(batch.lengths.sum())
    brief = (
        team == 1 and total * (tables.synapses + mapping.core.size + 2**8) < _TOO_SHORT_FOR_THREADS
    )
    workers = 1 if brief or team > 1 else min(threads, batch.samples)
    rows = rows_at_once(tables, job.plan)
    group = (
        1
        if team > 1 or tables.learners or batch.changes
        else max(
            1,
            min(
                rows // batch.steps, math.ceil(batch.samples / (3 * workers if workers > 1 else 1))
            ),
        )
    )
    recording = Recording.empty(job.plan, batch.samples, batch.steps, np.int32, mapping.circuit)
    per_sample = np.zeros((batch.samples, SAMPLE_COUNTS), np.int64)
    strain = np.zeros((batch.samples, len(tables.learners), len(STRAINS)), np.int64)
    firsts, tallies, done = iter(range(0, batch.samples, group)), list[Tally](), [0]

    def work(pool: Executor | None) -> None:
        machine = Machine(tables, job.plan, team, halt)
        for first in firsts:
            part, into = (
                batch.part(first, first + group),
                (recording, first * batch.steps, batch.steps),
            )
            length = batch.steps if part.samples > 1 else int(part.lengths[0])
            samples = range(part.first_sample, part.first_sample + part.samples)
            injector = Injector(mapping.circuit.injected)
            machine.begin(part.seed, samples)
            for changes, steps in windows_between(part.changes, length, rows):
                if halt[0]:
                    return
                for change in changes:
                    injector.change(change)
                    machine.change(change)
                given = part.window(mapping.circuit, steps.start, steps.stop)
                sent = given_by_host(mapping.circuit, given, (part.samples, len(steps)))
                injected = injector.window(sent)
                counts = machine.advance(sent, injected, part.lengths, steps, into, pool)
                per_sample[first : first + group] += counts.sum(axis=1)
                done[0] += len(steps) * part.samples
            if tables.learners:
                machine.store_weights(recording, first, length)
                strain[first] = machine.strain()
        tallies.append(machine.tally(batch.lengths, per_sample))

    if brief:
        work(None)
    else:
        _supervise(
            [work] * workers, team, halt, lambda: job.progress(min(done[0] / max(total, 1), 1))
        )
    tally = tallies[0] if len(tallies) == 1 else Tally.joined(tallies)
    of_samples = SampleCounts(*per_sample.T)
    return recording, replace(tally, lengths=batch.lengths, per_sample=of_samples, strain=strain)
