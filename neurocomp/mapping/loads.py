"""The work that spikes cause on each core, and how long it takes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.jit import kernel
from neurocomp.chips.schema import Timing
from neurocomp.mapping.visits import STORAGES, Visits

# The kinds of work that take time, by the part of the chip that does them side by side.
PARTS = {
    "neurons": ("neuron", "spike", "send"),
    "synapses": (*(f"{storage}_synapse" for storage in STORAGES), "receive"),
    "links": ("east_west_hop", "north_south_hop"),
}
WORK = tuple(kind for kinds in PARTS.values() for kind in kinds)
_KINDS = len(STORAGES)
_RECEIVED, _SPIKES, _SENT, _ROUTED = range(_KINDS, _KINDS + 4)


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


@kernel
def _add_visits(spikes: Array, core: Array, places: Array, visits: Any, out: Array) -> None:
    starts, columns, events, messages = visits
    for element in range(len(spikes)):
        if not spikes[element]:
            continue
        times, source, sent = spikes[element], core[element], 0
        x, y, routed = places[source, 0], places[source, 1], times * (source >= 0)
        for visit in range(np.uint64(starts[element]), np.uint64(starts[element + 1])):
            to, kind = divmod(np.uint32(columns[visit]), np.uint32(_KINDS))
            out[to, kind] += events[visit] * times
            if messages[visit]:
                out[to, _RECEIVED] += times
                out[to, _ROUTED] += routed
                out[to, _ROUTED + 1] += routed * abs(places[to, 0] - x)
                out[to, _ROUTED + 2] += routed * abs(places[to, 1] - y)
                sent += 1
        out[source, _SPIKES] += times
        out[source, _SENT] += sent * times


class CoreLoads(NamedTuple):
    """Per core. `synapses` has a column for each kind of storage.

    `routed` has three: the messages that came from cores, and their hops along x and along y.
    """

    spikes: Array
    sent: Array
    synapses: Array
    received: Array
    routed: Array

    @classmethod
    def of(
        cls, visits: Visits, core: Array, spikes: Array, sites: Array | None = None
    ) -> CoreLoads:
        """Without the cores' `sites`, no hops are counted."""
        rows = int(core.max()) + 2  # The last is the host's, whose core is -1.
        out, places = np.zeros((rows, _ROUTED + 3)), np.zeros((rows, 2), np.int64)
        places[:-1] = 0 if sites is None else sites[:, :2]
        _add_visits(spikes.astype(float), core.astype(np.int32), places, tuple(visits[:4]), out)
        out = out[:-1]
        return cls(
            out[:, _SPIKES], out[:, _SENT], out[:, :_RECEIVED], out[:, _RECEIVED], out[:, _ROUTED:]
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
