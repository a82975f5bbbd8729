"""The work that spikes cause on each core, and how long it takes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Timing
from neurocomp.mapping.traffic import Traffic
from neurocomp.mapping.visits import STORAGES

# The kinds of work that take time, by the part of the chip that does them side by side.
PARTS = {
    "neurons": ("neuron", "spike", "send"),
    "synapses": (*(f"{storage}_synapse" for storage in STORAGES), "receive"),
    "links": ("east_west_hop", "north_south_hop"),
}
WORK = tuple(kind for kinds in PARTS.values() for kind in kinds)


def work_of(part: str) -> slice:
    """Where one part's kinds of work lie in `WORK`."""
    return slice(WORK.index(PARTS[part][0]), WORK.index(PARTS[part][-1]) + 1)


def unit_times_ps(timing: Timing) -> Array:
    """The time of each kind of `WORK`.

    Whole picoseconds make sums exact, and so the same on every backend.
    """
    return np.array([round(1000 * getattr(timing, f"{kind}_ns")) for kind in WORK], np.int64)


def barrier_ns(timing: Timing, tiles: int) -> float:
    return max((time for least, time in timing.barrier_ns if tiles >= least), default=0.0)


class CoreLoads(NamedTuple):
    """Per core; `synapses` has a column for each kind of storage.

    `carried` is per channel, and 0 but in those that are `used`.
    """

    spikes: Array
    sent: Array
    synapses: Array
    received: Array
    carried: Array
    used: Array | slice

    @classmethod
    def of(cls, traffic: Traffic, core: Array, spikes: Array) -> CoreLoads:
        cores, kinds = int(core.max()) + 1, len(STORAGES)
        events, carried = traffic.carried(spikes)
        busy = (events != 0) | (carried != 0)
        used = np.flatnonzero(busy) if 2 * np.count_nonzero(busy) < len(busy) else slice(None)
        target, messages = traffic.target[used], carried[used].astype(float)
        by_kind = np.bincount(target * kinds + traffic.storage[used], events[used], cores * kinds)
        firing = np.flatnonzero(spikes != 0)
        return cls(
            spikes=np.bincount(core[firing] + 1, spikes[firing], cores + 1)[1:],
            sent=np.bincount(traffic.source[used] + 1, messages, cores + 1)[1:],
            synapses=by_kind.reshape(cores, kinds),
            received=np.bincount(target, messages, cores),
            carried=carried,
            used=used,
        )

    def work(self, updates: Array) -> dict[str, Array]:
        """For a core's two parts, a row per core and a column for each of its kinds of work."""
        return {
            "neurons": np.column_stack([updates, self.spikes, self.sent]),
            "synapses": np.column_stack([self.synapses, self.received]),
        }

    def busy_ns(self, timing: Timing, updates: Array) -> Array:
        """The two parts run side by side, so a core takes as long as the slower."""
        times = unit_times_ps(timing) / 1000
        busy = (work @ times[work_of(part)] for part, work in self.work(updates).items())
        return np.asarray(np.maximum(*busy))
