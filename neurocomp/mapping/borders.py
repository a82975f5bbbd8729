"""Anneals the borders between blocks of neurons, so that spikes reach fewer blocks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.jit import helper, kernel
from neurocomp.mapping.chance import random_below, random_state, tolerance

# An axon pays for each block this power of its targets there. With 0 that would be its messages,
# which most moves leave as they are; a little more shows the way.
_POWER = 0.2
_HEAT, _PRESSURE, _MOST_SWEEPS = 0.07, 1.5, 400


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
    """`pins` is the (axon, neuron) pattern. It goes over as many of them as `effort` says."""
    block, rates, by_neuron = block.copy(), rates.astype(float), pins.tocsc()
    targets = np.diff(pins.indptr)
    joining = np.diff(np.arange(targets.max(initial=0) + 2) ** _POWER)
    heat = _HEAT * math.sqrt((targets * rates**2).sum() / len(block))
    _anneal(
        (by_neuron.indptr.astype(np.int32), by_neuron.indices.astype(np.int32), sizes),
        (
            pins.indptr.astype(np.int32),
            np.zeros(len(rates), np.int32),
            np.empty((pins.nnz, 2), np.int32),
        ),
        *(rates, joining, block, np.bincount(block, sizes, blocks), float(limit), heat),
        *(min(effort // (pins.nnz + len(block)) + 1, _MOST_SWEEPS), random_state(seed)),
    )
    return block


@helper
def _count(reached: Any, axon: int, block: int, change: int) -> None:
    """Each axon lists the blocks that it has `reached`, each with its number of targets there."""
    firsts, lengths, entries = reached
    last = firsts[axon] + lengths[axon] - 1
    for at in range(firsts[axon], last + 1):
        if entries[at, 0] == block:
            entries[at, 1] += change
            if not entries[at, 1]:
                entries[at, 0], entries[at, 1] = entries[last, 0], entries[last, 1]
                lengths[axon] -= 1
            return
    entries[last + 1, 0], entries[last + 1, 1] = block, 1
    lengths[axon] += 1


@helper
def _gain(reached: Any, axons: Array, rates: Array, joining: Array, own: int, other: int) -> float:
    (firsts, lengths, entries), gain = reached, 0.0
    for axon in axons:
        here = there = 0
        for at in range(firsts[axon], firsts[axon] + lengths[axon]):
            here += entries[at, 1] * (entries[at, 0] == own)
            there += entries[at, 1] * (entries[at, 0] == other)
        gain += rates[axon] * (joining[here - 1] - joining[there])
    return gain


@kernel
def _anneal(
    neurons: Any,
    reached: Any,
    rates: Array,
    joining: Array,
    block: Array,
    loads: Array,
    limit: float,
    heat: float,
    sweeps: int,
    state: Array,
) -> None:
    """A neuron may go to a block that one of its axons reaches. Large blocks press on small ones,
    and the price of passing the `limit` rises from sweep to sweep."""
    (starts, axons, sizes), (firsts, lengths, entries) = neurons, reached
    total, cut = 0.0, 1e-9
    for neuron in range(len(block)):
        total += sizes[neuron]
        for axon in axons[starts[neuron] : starts[neuron + 1]]:
            _count(reached, axon, block[neuron], 1)
    for axon in range(len(rates)):
        cut += rates[axon] * max(lengths[axon] - 1, 0)
    force = cut / total  # What a border gains, about, for each unit of size.
    pressure = _PRESSURE * force * len(loads) / total
    for sweep in range(sweeps):
        done = (sweep + 1) / sweeps
        now, price = heat * max(1 - 1.15 * done, 0), force * 1000 ** (done * done)
        for neuron in range(len(block)):
            own_axons, size = axons[starts[neuron] : starts[neuron + 1]], sizes[neuron]
            own = other = block[neuron]
            if len(own_axons):
                axon = own_axons[random_below(state, len(own_axons))]
                if lengths[axon] > 1:
                    other = entries[firsts[axon] + random_below(state, lengths[axon]), 0]
            if other == own and loads[own] > limit and (done > 0.9 or not len(own_axons)):
                other = random_below(state, len(loads))
            if other == own:
                continue
            after, before = loads[other] + size, loads[own]
            excess = min(max(after - limit, 0), size) - min(max(before - limit, 0), size)
            loss = price * excess + pressure * size * (after - before)
            loss -= _gain(reached, own_axons, rates, joining, own, other)
            if loss <= 0 or loss < now * tolerance(state):
                block[neuron], loads[own], loads[other] = other, before - size, after
                for axon in own_axons:
                    _count(reached, axon, own, -1)
                    _count(reached, axon, other, 1)
