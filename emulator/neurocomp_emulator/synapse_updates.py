"""Gives a rule's kernel the synapses that are due at the end of an epoch, and their operands.

A dense projection is updated in place, row by row, and then column by column. A sparse one's
synapses are gathered into a list.
"""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import call, int16s, int32s, int64s, record_at
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.traces import side_at

operand_at = record_at(r.OPERAND)
LISTED_AT_ONCE = 1024


@helper
def _run(
    learner: Any, kernel: int, variables: int, stride: int, count: int, first: int, key: Any
) -> None:
    call(kernel, (learner.addresses, variables, stride, count, first, key[0], key[1]))


@helper
def _row(learner: Any, operand: Any, moment: int) -> int:
    """The address of an operand's trace after this step of the epoch."""
    return int(operand.history + 4 * moment * side_at(learner.sides, operand.side).stride)


@helper
def _point_along(learner: Any, fixed: int, element: int) -> None:
    """Sets the operands for the synapses of one element of the side `fixed`.

    Those of that side are single values, but for its traces at the other side's spikes.
    """
    addresses, other = int64s(learner.addresses + 16), side_at(learner.sides, 1 - fixed)
    moment = int32s(side_at(learner.sides, fixed).fired_at)[element]
    for at in range(learner.operand_count):
        operand = operand_at(learner.operands, at)
        own = 4 * element * (operand.side == fixed)
        if operand.flags:
            addresses[at] = operand.flags + own
        elif operand.when == r.PERIODIC:
            addresses[at] = _row(learner, operand, learner.epoch) + own
        elif operand.when == operand.side:
            addresses[at] = operand.own + own
        elif operand.when == fixed:
            addresses[at] = _row(learner, operand, moment)
        else:  # Wherever the other side has not fired, the term is off, and any value will do.
            addresses[at] = operand.scratch
            for spike in range(int64s(other.count)[0]):
                partner = int32s(other.fired)[spike]
                history = int32s(_row(learner, operand, int32s(other.fired_at)[partner]))
                int32s(operand.scratch)[partner] = history[element]


@helper
def _update_column(learner: Any, target: int, key: Any) -> None:
    sources, width = side_at(learner.sides, 0), learner.width
    size, fired = sources.size, int32s(sources.fired)
    for at in range(learner.variable_count):
        column = int16s(learner.variables + at * learner.variable_bytes + 2 * target)
        copy = int16s(learner.scratch + at * learner.scratch_bytes)
        for source in range(size):
            copy[source] = column[source * width]
    _point_along(learner, 1, target)
    _run(learner, learner.column_kernel, learner.scratch, learner.scratch_bytes, size, target, key)
    for at in range(learner.variable_count):
        column = int16s(learner.variables + at * learner.variable_bytes + 2 * target)
        copy = int16s(learner.scratch + at * learner.scratch_bytes)
        for spike in range(int64s(sources.count)[0] * learner.by_source):  # Their rows are done.
            copy[fired[spike]] = column[fired[spike] * width]
        for source in range(size):
            column[source * width] = copy[source]


@helper
def update_dense(learner: Any, everything: bool, key: Any) -> None:
    sources, targets = side_at(learner.sides, 0), side_at(learner.sides, 1)
    rows = int64s(sources.count)[0] * learner.by_source
    int64s(learner.addresses)[0] = learner.identities
    for row in range(sources.size if everything else rows):
        source = row if everything else int32s(sources.fired)[row]
        _point_along(learner, 0, source)
        own = learner.variables + 2 * source * learner.width
        _run(
            learner,
            learner.row_kernel,
            own,
            learner.variable_bytes,
            targets.size,
            source * targets.size,
            key,
        )
    int64s(learner.addresses)[0] = learner.column_identities
    for spike in range(0 if everything else int64s(targets.count)[0] * learner.by_target):
        _update_column(learner, int32s(targets.fired)[spike], key)
    updates, flags = int64s(learner.updates), int32s(targets.flags)
    periodic, by_target, size = int32s(learner.periodic)[0], learner.by_target, sources.size
    for target in range(targets.size if periodic or rows or int64s(targets.count)[0] else 0):
        due = size if periodic | flags[target] & by_target else rows
        updates[target] += due


@helper
def _update_listed(learner: Any, count: int, key: Any) -> None:
    """`identities` holds the synapses, and `listed` their sources."""
    synapses, sources, targets = (
        int32s(learner.identities),
        int32s(learner.listed),
        int32s(learner.targets),
    )
    for at in range(learner.operand_count):
        operand = operand_at(learner.operands, at)
        if operand.side == r.PERIODIC:
            continue
        gathered = int32s(operand.scratch)
        moments = int32s(side_at(learner.sides, operand.when & 1).fired_at)
        for place in range(count):
            ends = sources[place], targets[synapses[place]]
            moment = (
                learner.epoch if operand.when == r.PERIODIC else moments[ends[operand.when & 1]]
            )
            gathered[place] = int32s(operand.flags or _row(learner, operand, moment))[
                ends[operand.side]
            ]
    for back in (False, True):
        for at in range(learner.variable_count):
            values = int16s(learner.variables + at * learner.variable_bytes)
            copy = int16s(learner.scratch + at * learner.scratch_bytes)
            for place in range(count):
                if back:
                    values[synapses[place]] = copy[place]
                else:
                    copy[place] = values[synapses[place]]
        if not back:
            _run(learner, learner.row_kernel, learner.scratch, learner.scratch_bytes, count, 0, key)


@helper
def _list(learner: Any, synapse: int, source: int, count: int, key: Any) -> int:
    int32s(learner.identities)[count], int32s(learner.listed)[count] = synapse, source
    if count + 1 < LISTED_AT_ONCE:
        return count + 1
    _update_listed(learner, LISTED_AT_ONCE, key)
    return 0


@helper
def update_sparse(learner: Any, everything: bool, key: Any) -> None:
    sources, targets, count = side_at(learner.sides, 0), side_at(learner.sides, 1), 0
    starts, updates, periodic = (
        int32s(learner.starts),
        int64s(learner.updates),
        int32s(learner.periodic)[0],
    )
    for row in range(sources.size if everything else int64s(sources.count)[0] * learner.by_source):
        source = row if everything else int32s(sources.fired)[row]
        due = periodic | int32s(sources.flags)[source] & learner.by_source
        for synapse in range(starts[source], starts[source + 1]):
            target = int32s(learner.targets)[synapse]
            updates[target] += due | int32s(targets.flags)[target] & learner.by_target
            count = _list(learner, synapse, source, count, key)
    starts = int32s(learner.column_starts)
    for spike in range(0 if everything else int64s(targets.count)[0] * learner.by_target):
        target = int32s(targets.fired)[spike]
        for place in range(starts[target], starts[target + 1]):
            source = int32s(learner.column_sources)[place]
            if not int32s(sources.flags)[source] & learner.by_source:
                updates[target] += 1
                count = _list(learner, int32s(learner.column_synapses)[place], source, count, key)
    if count:
        _update_listed(learner, count, key)
