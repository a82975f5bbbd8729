"""Cuts populations into tiles: the units of cache use and of work for a thread.

Tiles have nothing to do with the chip's cores, so results cannot depend on the mapping.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.timing import same_step_depths
from neurocomp.ir.weights import Kernel
from neurocomp_emulator.records import TARGET_BITS

_LONGEST_STRIDE = 16
_LEAST_SHARED = 512  # Neurons that are worth a thread.
# A tile's accumulators about fit the nearest cache, and a bit for each block fits a word. One that
# stays in the next cache for many steps may be larger, so that a spike reaches fewer tiles.
_USUAL_TILE, _LASTING_TILE = 1 << TARGET_BITS, 24_576


@dataclass(frozen=True, eq=False)
class Tiling:
    """One population's tiles, numbered from `first_tile`.

    The targets of a convolution are stored with their `channels` innermost, so that one tap
    adds a vector.
    """

    size: int
    tile_size: int
    channels: int
    stage: int
    first_tile: int

    @property
    def count(self) -> int:
        return math.ceil(self.size / self.tile_size)

    @property
    def tiles(self) -> slice:
        return slice(self.first_tile, self.first_tile + self.count)

    def span(self, tile: int) -> slice:
        return slice(tile * self.tile_size, min((tile + 1) * self.tile_size, self.size))

    @cached_property
    def order(self) -> Array:
        """The user's index of each stored neuron."""
        return np.arange(self.size, dtype=np.int32).reshape(self.channels, -1).T.ravel()

    @cached_property
    def place(self) -> Array:
        """Where each of the user's neurons is stored."""
        return np.arange(self.size, dtype=np.int32).reshape(-1, self.channels).T.ravel()


def steps_at_a_time(circuit: Circuit) -> int:
    """How far a tile can run on while it is in the cache, before it needs the others' spikes."""
    delays = (p.shortest_delay for p in circuit.synaptic if p.source in circuit.on_chip)
    repeats = (group.repeats[1] for group in circuit.populations if group.repeats)
    return 1 if circuit.plastic else max(min([_LONGEST_STRIDE, *delays, *repeats]), 1)


def cut_tiles(circuit: Circuit, team: int) -> dict[int, Tiling]:
    """Tilings in order of update. A large population gets a multiple of `team` tiles."""
    edges = ((p.source, p.target, p.shortest_delay == 0) for p in circuit.synaptic)
    stages = same_step_depths(len(circuit.populations), edges)
    if steps_at_a_time(circuit) > 1:  # The host's spikes come first.
        stages = [int(at in circuit.on_chip) for at in range(len(stages))]
    kernels = {
        p.target: p.weights for p in reversed(circuit.synaptic) if isinstance(p.weights, Kernel)
    }
    delayed = {p.target for p in circuit.synaptic if p.shortest_delay < p.longest_delay}
    tilings, first, lasting = {}, 0, steps_at_a_time(circuit) > _LONGEST_STRIDE // 2
    for at in sorted(range(len(stages)), key=stages.__getitem__):
        group = circuit.populations[at]
        if group.role == "current":
            continue
        original = circuit.populations[group.repeats[0]] if group.repeats else group
        channels = len(kernels[at].values) if at in kernels else 1
        channels = channels if channels <= _USUAL_TILE else 1
        largest = _LASTING_TILE if lasting and group.neurons and at not in delayed else _USUAL_TILE
        grain = channels if channels > 1 else 64
        parts = math.ceil(group.size / (largest // grain * grain))
        if group.neurons and group.neurons.in_order:
            channels, grain, parts = 1, 64, 1
        elif (group.neurons or original.trains) and group.size >= _LEAST_SHARED * team:
            parts = math.ceil(parts / team) * team
        tile_size = math.ceil(group.size / parts / grain) * grain
        tilings[at] = Tiling(group.size, tile_size, channels, stages[at], first)
        first += tilings[at].count
    return tilings
