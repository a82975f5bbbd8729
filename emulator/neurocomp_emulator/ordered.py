"""What depends on the order of neurons: input that saturates after each source, and aliases."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.intrinsics import int32s, int64s
from neurocomp.base.jit import helper
from neurocomp.ir.neurons import MOST_WITH_ALIASES
from neurocomp_emulator import records as r
from neurocomp_emulator.memory import row_at
from neurocomp_emulator.vectors import add_saturating, largest_sum

_HIGHEST = 2**15 - 1


@helper
def may_saturate(tile: Any, link: Any, slot: int, values_at: int, into: int) -> bool:
    """Whether these spikes could take any neuron's state to an end, in any order."""
    count = spikes = np.int64(int32s(slot)[r.COUNT])
    if int32s(slot)[r.WEIGHTED]:
        spikes = np.int64(0)
        for spike in range(count):
            spikes += int32s(values_at)[spike]
    held = 0
    for first in range(0, 4 * tile.size, 4 * r.DENSE_LANES):
        state, port = row_at(tile, link.state_row) + first, into + first
        held = max(held, largest_sum(state, port))
    return bool(held + spikes * link.peak * link.gain > _HIGHEST)


@helper
def deliver_in_order(tile: Any, link: Any, slot: int, values_at: int, into: int) -> None:
    """For a dense link. The port is left with the change of the state."""
    ids, values = int32s(slot + 4 * r.IDS), int32s(values_at)
    weighted, saturations = int32s(slot)[r.WEIGHTED], 0
    for spike in range(int32s(slot)[r.COUNT]):
        gain = link.gain * values[spike] if weighted else link.gain
        words = link.words + 2 * link.width * ids[spike]
        for first in range(0, link.width, r.DENSE_LANES):
            state, port = (
                row_at(tile, link.state_row) + 4 * first,
                into + 4 * first,
            )
            saturations += add_saturating(state, port, words + 2 * first, gain)
    int64s(tile.memory)[r.SATURATIONS] += saturations


@helper
def pass_to_aliases(tile: Any, ids: Any, values: Any, count: int) -> int:
    """Lists the spikes anew, with those of aliases. Returns how many neurons now send any.

    The step fired as if no alias had come; a neuron gets back what it then had no room to fire.
    """
    own, received = int32s(row_at(tile, r.PAYLOAD)), int32s(row_at(tile, r.SCRATCH))
    targets, thresholds = int32s(tile.aliases), int32s(tile.thresholds)
    voltages = int32s(row_at(tile, tile.voltage_row))
    for neuron in range(tile.size):
        own[neuron] = 0
    for spike in range(count):
        own[ids[spike]] = values[spike]
    for neuron in range(tile.size):
        sent = min(received[neuron] + own[neuron], MOST_WITH_ALIASES)
        voltages[neuron] += (received[neuron] + own[neuron] - sent) * thresholds[neuron]
        received[neuron] = sent
        if targets[neuron] >= 0:
            received[targets[neuron]] = min(received[targets[neuron]] + sent, MOST_WITH_ALIASES)
    count = 0
    for neuron in range(tile.size):
        ids[count], values[count] = neuron, received[neuron]
        count += received[neuron] != 0
        received[neuron] = 0
    return count
