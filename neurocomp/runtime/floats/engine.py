"""The time loop of the float reference. A spike adds its weights to the step in which it is due."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import (
    call,
    float64s,
    int32s,
    int64s,
    list_bits,
    nonzero_float64s,
    record,
    record_at,
)
from neurocomp.base.jit import helper, inlined_helper, kernel
from neurocomp.runtime.draws import random_bits, step_key
from neurocomp.runtime.floats.code import ROW
from neurocomp.runtime.floats.spreading import move_sums, spread, spread_later, synapses_at
from neurocomp.runtime.stdp_learner import LEARNER

RUN = record(
    "groups group_count samples first_sample first_step steps lengths cleared",
    "draw ids counts values scratch totals",
    "learn plastic",
)
GROUP = record(
    "size stride code rows uniform states initial state_count interval first_clear",
    "keys streams noise trains most",
    "sent fires graded links link_count probes probe_count copy rewarded rewarded_count",
    "sent_counts fan_out peak cells cell_values held",
    "queue_depth queued_counts queued_ids queued_values",
)
LINK = record("synapses ring queued delay shift via_scratch")
PROBE = record("state kept count out")
PLASTIC = record(
    "learners sources targets synapses sent fired travelling delay ring",
    "rewards reward_spikes reward_current weights traced",
)
_run_at, _group_at, _link_at, _probe_at, _row_at = map(record_at, (RUN, GROUP, LINK, PROBE, ROW))
_plastic_at, _LEARNER_BYTES = record_at(PLASTIC), LEARNER.itemsize


@helper
def _now(row_address: int, sample: int, step: int) -> int:
    row = _row_at(row_address, 0)
    return int(row.base + sample * row.per_sample + (step & row.mask) * row.per_step)


@helper
def _update(run: Any, group: Any, sample: int, step: int) -> None:
    cells = group.state_count * group.stride
    if group.interval and (step - run.cleared) % group.interval == group.first_clear:
        for at in range(cells):
            float64s(group.states)[sample * cells + at] = float64s(group.initial)[at]
    for stream in range(group.streams):
        keys, draws = (
            int64s(group.keys + 16 * sample),
            float64s(group.noise + 8 * stream * group.stride),
        )
        key = step_key(step, keys[0], keys[1])
        for neuron in range(group.size):
            draws[neuron] = random_bits(neuron, key, stream)
    call(group.code, (group.rows, group.uniform, sample, step, group.size))


@helper
def _list_sent(run: Any, group: Any, sample: int, step: int) -> int:
    ids, values, count = int32s(run.ids), float64s(run.values), 0
    if group.trains:
        when = group.keys + 16 * sample, step, run.cleared
        count = call(
            run.draw, (group.trains, *when, 0, group.size, group.most, run.ids, run.counts)
        )
        for spike in range(count):
            values[spike] = int32s(run.counts)[spike]
    elif group.sent:
        row = _now(group.sent, sample, step)
        for first in range(0, group.size, 64):
            word, left = nonzero_float64s(row + 8 * first), group.size - first
            count = list_bits(word if left >= 64 else word & ((1 << left) - 1), first, ids, count)
        for spike in range(count):
            values[spike] = float64s(row)[ids[spike]]
    return count


@helper
def _note(run: Any, group: Any, sample: int, row: int, count: int) -> None:
    ids, values, peak = int32s(run.ids), float64s(run.values), float64s(group.peak)[0]
    sent, fan_out, spikes, events = int64s(group.sent_counts), int64s(group.fan_out), 0, 0
    graded = group.graded
    for spike in range(count):
        messages = 1 if graded else int(values[spike])
        sent[ids[spike]] += messages
        spikes, events = spikes + messages, events + messages * fan_out[ids[spike]]
        if abs(values[spike]) > peak:
            float64s(group.peak)[0] = peak = abs(values[spike])
    totals = int64s(run.totals + 16 * (run.first_sample + sample))
    totals[0] += spikes * group.fires
    totals[1] += events
    for spike in range(count if group.cells else 0):
        int64s(group.cells)[group.held + spike] = row * group.size + ids[spike]
        float64s(group.cell_values)[group.held + spike] = values[spike]
    group.held += count
    if group.copy:
        copy = float64s(group.copy + 8 * sample * group.size)
        for neuron in range(group.size):
            copy[neuron] = 0
        for spike in range(count):
            copy[ids[spike]] = values[spike]


@helper
def _queued(group: Any, sample: int, step: int) -> tuple[Any, Any, Any]:
    """Where the sources that sent in a step lie, their values, and their number."""
    slot = sample * group.queue_depth + (step & (group.queue_depth - 1))
    return (
        int32s(group.queued_ids + 4 * slot * group.size),
        float64s(group.queued_values + 8 * slot * group.size),
        int64s(group.queued_counts + 8 * slot),
    )


@helper
def _deliver(run: Any, link: Any, spikes: Any, sample: int, step: int) -> None:
    synapses, ring = synapses_at(link.synapses, 0), _row_at(link.ring, 0)
    into = _now(link.ring, sample, step + link.delay)
    if synapses.delays:
        place = ring.base + sample * ring.per_sample, ring.mask, ring.per_step
        spread_later(synapses, spikes[0], spikes[1], spikes[2], place, step)
    else:
        spread(synapses, spikes[0], spikes[1], spikes[2], run.scratch if link.via_scratch else into)
    if link.via_scratch:
        move_sums(synapses, float64s(run.scratch), float64s(into), link.shift)


@helper
def _recorded_row(run: Any, sample: int, step: int) -> int:
    return int((run.first_sample + sample) * run.steps + step - run.first_step)


@helper
def _send(run: Any, group: Any, sample: int, step: int) -> None:
    row = _recorded_row(run, sample, step)
    for number in range(group.probe_count):
        probe = _probe_at(group.probes, number)
        state = float64s(
            group.states + 8 * group.stride * (sample * group.state_count + probe.state)
        )
        for at in range(probe.count):
            float64s(probe.out)[row * probe.count + at] = state[int64s(probe.kept)[at]]
    count = _list_sent(run, group, sample, step)
    _note(run, group, sample, row, count)
    if group.queue_depth:
        ids, values, number_sent = _queued(group, sample, step)
        number_sent[0] = count
        for spike in range(count):
            ids[spike], values[spike] = int32s(run.ids)[spike], float64s(run.values)[spike]
    for number in range(group.link_count if count or group.queue_depth else 0):
        link, spikes = _link_at(group.links, number), (int32s(run.ids), float64s(run.values), count)
        if link.queued:
            ids, values, number_sent = _queued(group, sample, step - link.queued)
            spikes = ids, values, number_sent[0]
        if spikes[2]:
            _deliver(run, link, spikes, sample, step)


@helper
def _copy(source: int, target: int, count: int) -> None:
    for at in range(count):
        float64s(target)[at] = float64s(source)[at]


@helper
def _take_rewards(edge: Any, sample: int, step: int) -> None:
    """Before the target's update, which empties its ports."""
    rewards = float64s(edge.rewards + 8 * sample * edge.targets)
    for neuron in range(edge.targets):
        rewards[neuron] = 0
    for row in (edge.reward_spikes, edge.reward_current):
        if row:
            given = float64s(_now(row, sample, step))
            for neuron in range(edge.targets):
                rewards[neuron] += given[neuron]


@helper
def _learn(run: Any, edge: Any, sample: int, step: int) -> None:
    """A spike reaches the synapse a step before it acts."""
    width, of_targets = 8 * edge.sources, 8 * sample * edge.targets
    line = edge.travelling + width * sample * edge.delay
    _copy(edge.sent + width * sample, line + width * (step % edge.delay), edge.sources)
    arrived, totals = line + width * ((step + 1) % edge.delay), _now(edge.ring, sample, step + 1)
    rows = arrived, edge.fired + of_targets, edge.rewards + of_targets, totals
    call(run.learn, (edge.learners + _LEARNER_BYTES * sample, *rows))
    if edge.traced:
        row, size = _recorded_row(run, sample, step), 8 * edge.synapses
        _copy(edge.weights + size * sample, edge.traced + size * row, edge.synapses)


@inlined_helper
def _phase(run: Any, phase: int, sample: int, step: int) -> None:
    if phase >= 2 * run.group_count:
        _learn(run, _plastic_at(int64s(run.plastic)[phase - 2 * run.group_count], 0), sample, step)
        return
    group = _group_at(run.groups, phase >> 1)
    if phase & 1:
        _send(run, group, sample, step)
        return
    for number in range(group.rewarded_count):
        _take_rewards(_plastic_at(int64s(group.rewarded)[number], 0), sample, step)
    if group.code:
        _update(run, group, sample, step)


@kernel
def advance(address: int, first_phase: int, last_phase: int, start: int, stop: int) -> None:
    """Each population in turn has two phases in a step: it is updated, and it sends.

    Then each edge that learns by STDP has one.
    """
    run = _run_at(address, 0)
    for step in range(start, stop):
        for phase in range(first_phase, last_phase):
            for sample in range(run.samples):
                if step < int64s(run.lengths)[sample]:
                    _phase(run, phase, sample, step)
