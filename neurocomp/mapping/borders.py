"""Anneals the borders between blocks of neurons, so that spikes reach fewer blocks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import prefetch
from neurocomp.base.jit import helper, inlined_helper, kernel
from neurocomp.mapping.chance import random_below, random_state, tolerance

# An axon pays for each block this power of its targets there. With 0 that would be its messages,
# which most moves leave as they are; a little more shows the way.
_POWER = 0.2
_HEAT, _PRESSURE, _MOST_SWEEPS = 0.07, 1.5, 400
_AHEAD = 4  # Moves, whose axons are fetched early.
_HIGHEST_RATE = 2**24  # Rates are integers, to lie beside an axon's blocks in memory.
_USUAL_BLOCKS = 3  # Of an axon. So many are always looked at, which spares a branch.
# An axon's head has the first two fields, and each of its blocks the other two, in their place.
_ENTRY = np.dtype(
    {
        "names": ["blocks", "rate", "block", "targets"],
        "formats": [np.int32] * 4,
        "offsets": [0, 4, 0, 4],
    }
)


def lists_of(pattern: Any) -> tuple[Array, Array]:
    """Where each list of a compressed matrix starts, and their entries, as kernels take them."""
    return pattern.indptr.astype(np.int32, copy=False), pattern.indices.astype(np.int32, copy=False)


def targets_of(pins: Any) -> Array:
    """How many each axon has. `bincount` would first copy all pins to 64 bits."""
    targets = np.zeros(pins.shape[0], np.int32)
    np.add.at(targets, pins.indices, np.int32(1))
    return targets


def annealed(
    block: Array,
    blocks: int,
    pins: Any,
    rates: Array,
    sizes: Array,
    limit: float,
    effort: int,
    seed: int,
) -> Array:
    """`pins` is the (axon, neuron) pattern, by neuron. It goes over `effort` of them."""
    targets = targets_of(pins)
    rates = np.ceil(rates * (_HIGHEST_RATE / rates.max(initial=1e-30)))
    usual = len(rates) * (1 + _USUAL_BLOCKS)
    further = (targets.clip(max=blocks) - _USUAL_BLOCKS).clip(0)
    entries = np.empty(usual + further.sum(), _ENTRY)
    entries[:usual].view(np.int64).fill(0)
    entries["rate"][: usual : 1 + _USUAL_BLOCKS] = rates
    reached = entries, (usual + np.cumsum(further) - further - _USUAL_BLOCKS - 1).astype(np.int32)
    joining = np.diff(np.arange(targets.max(initial=0) + 2) ** _POWER)
    heat = _HEAT * math.sqrt((targets * rates**2).sum() / len(block))
    block, loads = block.copy(), np.bincount(block, sizes, blocks)
    neurons = *lists_of(pins), sizes
    sweeps = min(effort // (pins.nnz + len(block)) + 1, _MOST_SWEEPS)
    scratch = random_state(seed), np.empty((len(block), 2), np.int32)
    _anneal(neurons, reached, joining, block, loads, float(limit), heat, sweeps, *scratch)
    return block


@inlined_helper
def _entry(reached: Any, axon: int, place: int) -> Any:
    """One of the blocks that an axon has `reached`, from 1 on, with its number of targets there.

    Place 0 is its head. The usual places of all axons lie together, and the `further` ones behind.
    """
    entries, further = reached
    first = axon * (1 + _USUAL_BLOCKS) if place <= _USUAL_BLOCKS else further[axon]
    return entries[np.uint32(first + place)]


@inlined_helper
def _count(reached: Any, axon: int, block: int, change: int) -> None:
    head = _entry(reached, axon, 0)
    for place in range(1, head.blocks + 1):
        entry = _entry(reached, axon, place)
        if entry.block == block:
            entry.targets += change
            if not entry.targets:
                last = _entry(reached, axon, head.blocks)
                entry.block, entry.targets = last.block, last.targets
                head.blocks, last.targets = head.blocks - 1, 0
            return
    head.blocks += 1
    entry = _entry(reached, axon, head.blocks)
    entry.block, entry.targets = block, 1


@inlined_helper
def _gain(reached: Any, axons: Array, joining: Array, own: int, other: int) -> float:
    gain = 0.0
    for axon in axons:
        head, here, there = _entry(reached, axon, 0), 0, 0
        for place in range(1, 1 + _USUAL_BLOCKS):  # Spare places hold no targets.
            entry = _entry(reached, axon, place)
            here += entry.targets * (entry.block == own)
            there += entry.targets * (entry.block == other)
        for place in range(1 + _USUAL_BLOCKS, 1 + head.blocks):
            entry = _entry(reached, axon, place)
            here += entry.targets * (entry.block == own)
            there += entry.targets * (entry.block == other)
        gain += head.rate * (joining[np.uint32(here - 1)] - joining[np.uint32(there)])
    return gain


@helper
def _propose(
    neurons: Any,
    reached: Any,
    block: Array,
    loads: Array,
    limit: float,
    late: bool,
    state: Array,
    moves: Array,
) -> int:
    """Lists `moves`, each of a neuron to a block that one of its axons reaches, and counts them.

    From a block past the `limit`, one may go anywhere, if it has no axons or if it is `late`.
    """
    (starts, axons, _), count = neurons, 0
    for neuron in range(len(block)):
        own = other = block[neuron]
        inputs = starts[neuron + 1] - starts[neuron]
        if inputs:
            axon = axons[starts[neuron] + random_below(state, inputs)]
            place = 1 + random_below(state, _entry(reached, axon, 0).blocks)
            other = _entry(reached, axon, place).block
        if (late or not inputs) and loads[own] > limit and other == own:
            other = random_below(state, len(loads))
        moves[count, 0], moves[count, 1] = neuron, other
        count += other != own  # A branch here could not be foreseen.
    return count


@kernel
def _anneal(
    neurons: Any,
    reached: Any,
    joining: Array,
    block: Array,
    loads: Array,
    limit: float,
    heat: float,
    sweeps: int,
    state: Array,
    moves: Array,
) -> None:
    """Large blocks press on small ones, and the price of passing the `limit` rises with time."""
    (starts, axons, sizes), total, cut = neurons, 0.0, 1e-9
    for neuron in range(len(block)):
        total += sizes[neuron]
        for axon in axons[starts[neuron] : starts[neuron + 1]]:
            _count(reached, axon, block[neuron], 1)
    for axon in range(len(reached[1])):
        head = _entry(reached, axon, 0)
        cut += head.rate * max(head.blocks - 1, 0)
    force = cut / total  # What a border gains, about, for each unit of size.
    pressure = _PRESSURE * force * len(loads) / total
    for sweep in range(sweeps):
        done = (sweep + 1) / sweeps
        now, price = heat * max(1 - 1.15 * done, 0), force * 1000 ** (done * done)
        count = _propose(neurons, reached, block, loads, limit, done > 0.9, state, moves)
        for at in range(count):
            ahead = moves[min(at + _AHEAD, count - 1), 0]
            prefetch(axons[starts[ahead] :].ctypes.data)
            neuron, other = moves[at, 0], moves[at, 1]
            own_axons, size = axons[starts[neuron] : starts[neuron + 1]], sizes[neuron]
            own = block[neuron]
            after, before = loads[other] + size, loads[own]
            excess = min(max(after - limit, 0), size) - min(max(before - limit, 0), size)
            loss = price * excess + pressure * size * (after - before)
            loss -= _gain(reached, own_axons, joining, own, other)
            if loss <= 0 or loss < now * tolerance(state):
                block[neuron], loads[own], loads[other] = other, before - size, after
                for axon in own_axons:
                    _count(reached, axon, own, -1)
                    _count(reached, axon, other, 1)
