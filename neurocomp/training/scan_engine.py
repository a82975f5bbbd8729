"""Takes the populations of one loop through all steps, forward or backward, in machine code.

Going backward it runs a few samples forward again, so a batch keeps no states.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.intrinsics import call, float32s, float64s, int32s, int64s, record, record_at
from neurocomp.base.jit import callback, helper, reordering_helper
from neurocomp.runtime.draws import step_key
from neurocomp.training import step_kernels as k
from neurocomp.training.row_sums import add_rows, set_to_zero

TOGETHER = 4  # Samples that go backward side by side, and so share each load of a weight.
# Arrays are addresses. `sums` is (samples, steps, ports, size), `spikes` (samples, memory + steps,
# size), `traces` (samples, steps, traced, size), and `start` and `end` (samples, states, size).
# `shares` is (parts, registers + states, size), for the gradient of the `constants`.
# Each part of the samples has its own members, which differ in the last line of fields: room for
# the `words` of `add_rows` and for a `spare` row, among others.
MEMBER = record(
    "forward backward size ports states registers item memory first_path last_path",
    "traced traced_rows constants tables widths start keys clear_interval clear_first",
    "sums spikes traces end d_sums d_spikes d_traces shares",
    "arguments words spare history d_state d_constants",
)
# `parts` lists the matrices whose sums are each rounded down, if any. `matrix` is their total.
PATH = record("source port delay matrix parts part_count")
# One for each part: its samples, and whether a value of theirs `left` its range.
JOB = record("members count paths together first_step steps lengths first_sample last_sample left")
_member_at, _path_at, _job_at = map(record_at, (MEMBER, PATH, JOB))


@helper
def _row(member: Any, base: int, sample: int, step: int, steps: int) -> int:
    """In the layout of `spikes`. The step may lie in the memory before this window."""
    return int(
        base + member.item * member.size * (sample * (member.memory + steps) + member.memory + step)
    )


@helper
def _ports(member: Any, base: int, sample: int, step: int, steps: int) -> int:
    return int(base + member.item * member.size * member.ports * (sample * steps + step))


@helper
def _starts_afresh(member: Any, step: int) -> bool:
    return bool(
        step == 0 or (member.clear_interval and step % member.clear_interval == member.clear_first)
    )


@helper
def _begin(job: Any) -> None:
    """Sets the arguments that are the same in each step."""
    for number in range(job.count):
        member = _member_at(job.members, number)
        given = int64s(member.arguments)
        given[k.SIZE], given[k.CONSTANTS] = member.size, member.constants
        given[k.TABLES], given[k.WIDTHS] = member.tables, member.widths
        given[k.D_CONSTANTS] = member.d_constants
        if member.d_constants:
            set_to_zero(member.d_constants, member.size * (member.registers + member.states))


@helper
def _point(member: Any, sample: int, step: int, window: Any, before: int) -> None:
    """Sets the arguments that both kernels take. `window` is (first step, steps)."""
    given, state_bytes = int64s(member.arguments), 4 * member.size * member.states
    if _starts_afresh(member, window[0] + step):
        before = member.constants + 4 * member.size * member.registers
    elif step == 0:
        before = member.start + sample * state_bytes
    given[k.BEFORE], given[k.SUMS] = before, _ports(member, member.sums, sample, step, window[1])
    if member.keys:
        keys = int64s(member.keys + 16 * sample)
        given[k.KEY], given[k.SECOND_KEY] = step_key(window[0] + step, keys[0], keys[1])


@helper
def _call(address: int, member: Any) -> int:
    return int(call(address, (member.arguments, 0, 0, 0, 0, 0, 0)))


@helper
def _receive(source: Any, member: Any, path: Any, sample: int, step: int, steps: int) -> None:
    size = member.size
    row = _row(source, source.spikes, sample, step - path.delay, steps)
    total = _ports(member, member.sums, sample, step, steps) + 4 * size * path.port
    if not path.part_count:
        add_rows(total, path.matrix, size, row, source.size, 4, member.words)
    for part in range(path.part_count):
        own, sums = float32s(member.spare), float32s(total)
        set_to_zero(member.spare, size)
        add_rows(member.spare, int64s(path.parts)[part], size, row, source.size, 4, member.words)
        for target in range(size):
            sums[target] += np.floor(own[target])


@helper
def _step_on(member: Any, sample: int, step: int, window: Any) -> int:
    given, size, steps = int64s(member.arguments), member.size, window[1]
    state = member.end + 4 * size * member.states * sample
    _point(member, sample, step, window, state)
    given[k.AFTER], given[k.SPIKES] = state, _row(member, member.spikes, sample, step, steps)
    left = _call(member.forward, member)
    for number in range(member.traced):
        values = int32s(state + 4 * size * int64s(member.traced_rows)[number])
        place = (sample * steps + step) * member.traced + number
        trace = float64s(member.traces + 8 * size * place)
        for neuron in range(size):
            trace[neuron] = values[neuron]
    return left


@callback
def forward(first_part: int, last_part: int, jobs: int) -> int:
    for part in range(first_part, last_part):
        job, left = _job_at(jobs, part), 0
        _begin(job)
        for sample in range(job.first_sample, job.last_sample):
            length = int64s(job.lengths)[sample] - job.first_step if job.lengths else job.steps
            for step in range(job.steps):
                for number in range(job.count):
                    member = _member_at(job.members, number)
                    for at in range(member.first_path, member.last_path):
                        path = _path_at(job.paths, at)
                        source = _member_at(job.members, path.source)
                        _receive(source, member, path, sample, step, job.steps)
                    left |= _step_on(member, sample, step, (job.first_step, job.steps)) * (
                        step < length
                    )
        job.left = left
    return 0


@helper
def _remembered(member: Any, place: int, step: int, steps: int) -> int:
    return int(member.history + 4 * member.size * member.states * (place * steps + step))


@helper
def _replay(member: Any, sample: int, place: int, window: Any) -> None:
    given, steps = int64s(member.arguments), window[1]
    for step in range(steps - 1):
        _point(member, sample, step, window, _remembered(member, place, step - 1, steps))
        given[k.AFTER], given[k.SPIKES] = _remembered(member, place, step, steps), member.spare
        _call(member.forward, member)
    cells = member.size * member.states
    set_to_zero(member.d_state + 4 * cells * place, cells)


@helper
def _step_back(member: Any, sample: int, place: int, step: int, window: Any) -> None:
    given, size, steps = int64s(member.arguments), member.size, window[1]
    state = member.d_state + 4 * size * member.states * place
    for number in range(member.traced if member.d_traces else 0):
        gradient = float32s(state + 4 * size * int64s(member.traced_rows)[number])
        trace = float64s(
            member.d_traces + 8 * size * ((sample * steps + step) * member.traced + number)
        )
        for neuron in range(size):
            gradient[neuron] += trace[neuron]
    _point(member, sample, step, window, _remembered(member, place, step - 1, steps))
    given[k.D_STATE], given[k.D_SUMS] = state, _ports(member, member.d_sums, sample, step, steps)
    given[k.D_SPIKES] = _row(member, member.d_spikes, sample, step, steps)
    _call(member.backward, member)
    if _starts_afresh(member, window[0] + step):
        gradient, initial = (
            float32s(state),
            float32s(member.d_constants + 4 * size * member.registers),
        )
        for at in range(size * member.states):
            initial[at] += gradient[at]
            gradient[at] = 0


@reordering_helper
def _dots(first: int, second: int, rows: Any, size: int) -> Any:
    """Of two rows of a matrix, each with four rows of gradients."""
    u, v = float32s(first), float32s(second)
    p, q, r, s = float32s(rows[0]), float32s(rows[1]), float32s(rows[2]), float32s(rows[3])
    a = b = c = d = e = f = g = h = np.float32(0)
    for at in range(size):
        a, b, c, d = a + u[at] * p[at], b + u[at] * q[at], c + u[at] * r[at], d + u[at] * s[at]
        e, f, g, h = e + v[at] * p[at], f + v[at] * q[at], g + v[at] * r[at], h + v[at] * s[at]
    return (a, b, c, d), (e, f, g, h)


@helper
def _send_back(
    source: Any, member: Any, path: Any, first: int, count: int, step: int, steps: int
) -> None:
    size, last = member.size, first + count - 1
    base = _ports(member, member.d_sums, 0, step, steps) + 4 * size * path.port
    apart = 4 * size * member.ports * steps
    rows = (
        base + apart * first,
        base + apart * min(first + 1, last),
        base + apart * min(first + 2, last),
        base + apart * last,
    )
    for neuron in range(0, source.size, 2):
        other = min(neuron + 1, source.size - 1)
        own, others = _dots(
            path.matrix + 4 * size * neuron, path.matrix + 4 * size * other, rows, size
        )
        for place in range(count):
            gradient = float32s(
                _row(source, source.d_spikes, first + place, step - path.delay, steps)
            )
            gradient[neuron] += own[place]
            gradient[other] += others[place] if other > neuron else 0


@helper
def _back_together(job: Any, first: int, count: int) -> None:
    window = job.first_step, job.steps
    for number in range(job.count):
        for place in range(count):
            _replay(_member_at(job.members, number), first + place, place, window)
    for step in range(job.steps - 1, -1, -1):
        for number in range(job.count - 1, -1, -1):
            member = _member_at(job.members, number)
            for place in range(count):
                _step_back(member, first + place, place, step, window)
            for at in range(member.first_path, member.last_path):
                path = _path_at(job.paths, at)
                if path.delay <= step:
                    source = _member_at(job.members, path.source)
                    _send_back(source, member, path, first, count, step, job.steps)


@callback
def backward(first_part: int, last_part: int, jobs: int) -> int:
    """Fills `d_sums`, and each part's share of the gradients of the constants."""
    for part in range(first_part, last_part):
        job = _job_at(jobs, part)
        _begin(job)
        for first in range(job.first_sample, job.last_sample, job.together):
            _back_together(job, first, min(job.together, job.last_sample - first))
        for number in range(job.count):
            member = _member_at(job.members, number)
            cells = member.size * (member.registers + member.states)
            for at in range(cells):
                float64s(member.shares)[part * cells + at] = float32s(member.d_constants)[at]
    return 0
