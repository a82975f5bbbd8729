"""The work that spikes cause on each core, and how long it takes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neurocomp.arrays import Array
from neurocomp.chips.schema import Timing
from neurocomp.mapping.traffic import STORAGES, Traffic


def unit_times_ps(timing: Timing) -> Array:
    """The time of each kind of work in `runtime.tally.CRITICAL`.

    Whole picoseconds make sums exact, and so the same on every backend.
    """
    neurons = timing.neuron_ns, timing.spike_ns, timing.send_ns
    synapses = timing.dense_synapse_ns, timing.sparse_synapse_ns, timing.kernel_synapse_ns
    links = timing.east_west_hop_ns, timing.north_south_hop_ns
    times = [*neurons, *synapses, timing.receive_ns, *links]
    return np.array([round(1000 * time) for time in times], np.int64)


def barrier_ns(timing: Timing, tiles: int) -> float:
    return max((time for least, time in timing.barrier_ns if tiles >= least), default=0.0)


class CoreLoads(NamedTuple):
    """Per core; `synapses` has a column for each kind of storage. `carried` is per channel."""

    spikes: Array
    sent: Array
    synapses: Array
    received: Array
    carried: Array

    @classmethod
    def of(cls, traffic: Traffic, core: Array, spikes: Array) -> CoreLoads:
        cores, kinds = int(core.max()) + 1, len(STORAGES)
        events, messages = traffic.carried(spikes)
        by_kind = np.bincount(traffic.target * kinds + traffic.storage, events, cores * kinds)
        firing = np.flatnonzero(spikes != 0)
        return cls(
            spikes=np.bincount(core[firing] + 1, spikes[firing], cores + 1)[1:],
            sent=np.bincount(traffic.source + 1, messages, cores + 1)[1:],
            synapses=by_kind.reshape(cores, kinds),
            received=np.bincount(traffic.target, messages, cores),
            carried=messages,
        )

    def work(self, passes: Array) -> tuple[Array, Array]:
        """Per core, what its neuron pipeline does and what its synapse pipeline does."""
        neurons = np.column_stack([passes, self.spikes, self.sent])
        return neurons, np.column_stack([self.synapses, self.received])

    def busy_ns(self, timing: Timing, passes: Array) -> Array:
        """The two pipelines run side by side, so a core takes as long as the slower."""
        times, (neurons, synapses) = unit_times_ps(timing) / 1000, self.work(passes)
        return np.asarray(np.maximum(neurons @ times[:3], synapses @ times[3:7]))
