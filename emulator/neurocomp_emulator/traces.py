"""A learner's spikes and traces, as `ir/learner.py` defines them."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.intrinsics import float64s, int32s, int64s, record_at
from neurocomp.base.jit import helper
from neurocomp.ir import learner as rules
from neurocomp.ir.interpreter import RANDOM_BITS
from neurocomp.runtime.draws import random_bits, step_key
from neurocomp_emulator import records as r

side_at, trace_at = record_at(r.SIDE), record_at(r.TRACE)
_decayed, _kicked = helper(rules.decayed), helper(rules.kicked)
_BLOCK_BITS = r.TRACE_BLOCK.bit_length() - 1


@helper
def _kick(
    learner: Any, trace: Any, value: int, element: int, step: int, stream: int, draw: float
) -> int:
    """`stream` is 1 for a spike's own kick, and 2 for an earlier spike's."""
    if learner.own_draws and trace.fraction:
        key = step_key(step, learner.key, learner.second_key)
        draw = random_bits(element, key, trace.stream + stream) >> (RANDOM_BITS - 7)
    return int(_kicked(value, trace.whole, trace.fraction, draw))


@helper
def take_payload(learner: Any, source: int, payload: int) -> bool:
    """Puts it into x1, and says whether the source counts as having fired."""
    side = side_at(learner.sides, 0)
    values, half = int32s(trace_at(side.traces, 0).values), int(np.rint(payload / 2)) & 255
    total = (values[source] + half) & 255
    int32s(side.live)[source >> _BLOCK_BITS] = 1
    if learner.graded == rules.OVERWRITE:
        values[source] = half
    elif learner.graded == rules.ADD:
        values[source] = min(total, rules.HIGHEST_TRACE)
    else:
        values[source] = total - rules.HIGHEST_TRACE * (total > rules.HIGHEST_TRACE)
    return bool(learner.graded != rules.ADD_AND_WRAP or total > rules.HIGHEST_TRACE)


@helper
def wrap_left_over(learner: Any, before_payloads: bool) -> None:
    """A wrap can leave x1 at 128, which wraps again in the next step even if no payload comes.

    So such a trace is marked above its 8 bits, and a payload overwrites the mark.
    """
    side = side_at(learner.sides, 0)
    values = int32s(trace_at(side.traces, 0).values)
    for source in range(side.size):
        if before_payloads and values[source] > rules.HIGHEST_TRACE:
            values[source] += 256
        elif values[source] > 255:
            values[source] -= 256 + rules.HIGHEST_TRACE


@helper
def note_spike(learner: Any, which: int, element: int, step: int, draws: int) -> None:
    side = side_at(learner.sides, which)
    if int32s(side.flags)[element]:
        for at in range(1 if learner.graded and not which else 0, side.trace_count):
            trace = trace_at(side.traces, at)
            values, draw = int32s(trace.values), float64s(draws)[rules.EARLY_KICK + which]
            values[element] = _kick(learner, trace, values[element], element, step, 2, draw)
    else:
        int32s(side.fired)[int64s(side.count)[0]] = element
        int64s(side.count)[0] += 1
    int32s(side.flags)[element] = int32s(side.live)[element >> _BLOCK_BITS] = 1
    int32s(side.fired_at)[element] = step % learner.epoch + 1


@helper
def _decay(
    learner: Any, trace: Any, old: int, new: int, first: int, step: int, shared: float
) -> None:
    before, after, keep = int32s(old + 4 * first), int32s(new + 4 * first), trace.keep
    if learner.own_draws:
        key, stream = step_key(step, learner.key, learner.second_key), trace.stream
        for at in range(r.TRACE_BLOCK):
            draw = np.int32(random_bits(first + at, key, stream)) * 2.0**-RANDOM_BITS
            after[at] = _decayed(before[at], keep, draw)
    else:
        for at in range(r.TRACE_BLOCK):
            after[at] = _decayed(before[at], keep, shared)


@helper
def replay(learner: Any, which: int, last: int, draws: int) -> None:
    """Fills the histories of the epoch that ends with step `last`, where any trace is not 0."""
    side, epoch = side_at(learner.sides, which), learner.epoch
    live, fired, row_bytes = int32s(side.live), int32s(side.fired), 4 * side.stride
    decay, kick = float64s(draws)[rules.DECAY + which], float64s(draws)[rules.KICK + which]
    for at in range(side.trace_count):
        trace = trace_at(side.traces, at)
        for moment in range(1, epoch + 1):
            step, row = last - epoch + moment, trace.history + moment * row_bytes
            before = trace.values if moment == 1 else row - row_bytes
            for first in range(0, side.size, r.TRACE_BLOCK):
                if live[first >> _BLOCK_BITS]:
                    _decay(learner, trace, before, row, first, step, decay)
            values = int32s(row)
            for spike in range(int64s(side.count)[0]):
                element = fired[spike]
                if int32s(side.fired_at)[element] == moment:
                    if trace.kicked:
                        strain = int64s(learner.strain)
                        strain[rules.CLIPPED] += values[element] + trace.whole > rules.HIGHEST_TRACE
                        strain[rules.KICKS] += 1
                        values[element] = _kick(
                            learner, trace, values[element], element, step, 1, kick
                        )
                    int32s(trace.own)[element] = values[element]
    for first in range(0, side.size, r.TRACE_BLOCK):
        if live[first >> _BLOCK_BITS]:
            live[first >> _BLOCK_BITS] = _store(side, first, epoch)


@helper
def _store(side: Any, first: int, epoch: int) -> bool:
    """Keeps a block's traces, and says whether any of its histories holds anything."""
    held = 0
    for at in range(side.trace_count):
        trace = trace_at(side.traces, at)
        values = int32s(trace.values + 4 * first)
        latest = int32s(trace.history + 4 * (epoch * side.stride + first))
        for element in range(r.TRACE_BLOCK):
            held |= values[element]
        for element in range(0 if trace.port_row else r.TRACE_BLOCK):
            values[element] = latest[element]
    flags = int32s(side.flags + 4 * first)
    for element in range(r.TRACE_BLOCK):
        held |= flags[element]
    return held != 0


@helper
def forget_epoch(side: Any) -> None:
    for spike in range(int64s(side.count)[0]):
        element = int32s(side.fired)[spike]
        int32s(side.flags)[element] = int32s(side.fired_at)[element] = 0
    int64s(side.count)[0] = 0
