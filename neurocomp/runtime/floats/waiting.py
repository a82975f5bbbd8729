"""Where spikes wait out their delays: as sums in their target's ring, or in their source's queue.

A ring has a value for each neuron and step, and soon leaves the cache. Of a queue, only as much is
touched as there are spikes.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.runtime.host import Port


class Waiting(NamedTuple):
    """The steps that each ring and queue holds, a power of two; and the `values` of them all."""

    rings: dict[Port, int]
    queues: dict[int, int]
    values: int

    def steps_queued(self, projection: Projection) -> int:
        return _queueable_steps(projection) if projection.source in self.queues else 0


def is_current(network: Network, projection: Projection) -> bool:
    return network.populations[projection.source].role == "current"


def plan_waiting(network: Network) -> Waiting:
    """With queues, unless they could come to hold much more than rings alone."""
    plain, queued = (_waiting(network, with_queues) for with_queues in (False, True))
    return queued if queued.values <= 1.25 * plain.values else plain


def _queueable_steps(projection: Projection) -> int:
    """All but the last of a delay that the edge's synapses have in common."""
    delay = projection.delay
    return max(delay - 1, 0) if isinstance(delay, int) and not projection.plasticity else 0


def _waiting(network: Network, with_queues: bool) -> Waiting:
    rings, queues = defaultdict[Port, int](int), defaultdict[int, int](int)
    for p in (p for p in network.projections if not is_current(network, p)):
        if queued := _queueable_steps(p) * with_queues:
            queues[p.source] = max(queues[p.source], 1 << queued.bit_length())
        needed = 1 if p.plasticity else 1 << (p.longest_delay - queued).bit_length()
        rings[p.target, p.port] = max(rings[p.target, p.port], needed)
    depths = [*((at, depth) for (at, _), depth in rings.items()), *queues.items()]
    values = sum(network.populations[at].size * depth for at, depth in depths)
    return Waiting(dict(rings), dict(queues), values)
