"""What one spike of each element sets off: messages to cores, and synaptic events there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, stable_order
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.weights import Kernel, Sparse, Weights
from neurocomp.mapping.visits import STORAGES, Outlet, Storage, Visits, list_visits, number_channels


def _listed(weights: Weights, core_of_target: Array, n_cores: int) -> tuple[Sparse, Array | None]:
    """The synapses with their targets' cores; or their numbers by core, with None."""
    if isinstance(weights, Sparse):
        return weights, core_of_target
    order = stable_order(core_of_target)
    cores, firsts = np.unique(core_of_target[order], return_index=True)
    if isinstance(weights, Kernel):
        sources, synapses = zip(
            *map(weights.fan_out_onto, np.split(order, firsts[1:])), strict=True
        )
        places = np.repeat(cores, [len(own) for own in sources]), np.concatenate(sources)
        listed = np.concatenate(synapses).astype(np.int32), places
        return Sparse.of(sparse.coo_array(listed, (n_cores, weights.shape[1]))), None
    real = weights.values[order] != 0
    counts = (real if len(cores) == len(real) else np.add.reduceat(real, firsts, dtype=np.int32)).T
    starts = np.arange(0, counts.size + 1, len(cores), dtype=np.int32)
    return Sparse(counts.ravel(), np.tile(cores, len(counts)), starts, n_cores), None


def visits_of(circuit: Circuit, storage: Sequence[Storage], core: Array) -> Visits:
    outlets = [
        Outlet(
            p.source,
            STORAGES.index(kind),
            not circuit.is_line(p.target),
            *_listed(p.weights, core[circuit.span(p.target)], int(core.max()) + 1),
        )
        for p, kind in zip(circuit.synaptic, storage, strict=True)
    ]
    senders = [not circuit.is_line(at) for at in range(len(circuit.populations))]
    return list_visits(outlets, circuit.starts, senders, core)


@dataclass(frozen=True, eq=False)
class Traffic:
    """A *channel* joins a source core (-1: the host) to one kind of synapse on a target core.

    `synapses` and `messages` are (element, channel) matrices with the same pattern. A spike is
    one message to a core, however many channels it uses there. What reaches a line is a message
    and no event, and what leaves one is the reverse.
    """

    source: Array
    target: Array
    storage: Array
    synapses: Any
    messages: Any
    n_cores: int
    visits: Visits

    @classmethod
    def of(cls, circuit: Circuit, storage: Sequence[Storage], core: Array) -> Traffic:
        return cls.from_visits(visits_of(circuit, storage, core), core)

    @classmethod
    def from_visits(cls, visits: Visits, core: Array) -> Traffic:
        channel_of, channels = number_channels(visits, core)
        synapses, messages = (
            sparse.csr_array((data, channel_of, visits.starts), (len(core), len(channels)))
            for data in (visits.events, visits.messages)
        )
        source, target, kinds = channels.T.astype(np.int64, order="C")
        return cls(source, target, kinds, synapses, messages, int(core.max()) + 1, visits)

    def carried(self, sent: Array) -> tuple[Array, Array]:
        """Per channel, the synaptic events and the messages of these spikes per element."""
        rows = np.flatnonzero(sent != 0)
        if 2 * len(rows) > len(sent):
            return sent @ self.synapses, sent @ self.messages
        return sent[rows] @ self.synapses[rows], sent[rows] @ self.messages[rows]

    @cached_property
    def channels_from(self) -> Array:
        """Per core, how many channels start there."""
        return np.bincount(self.source + 1, minlength=self.n_cores + 1)[1:]

    @cached_property
    def n_synapses(self) -> int:
        return int(self.synapses.data.sum(dtype=np.int64))

    @cached_property
    def fan_out(self) -> Array:
        """Per element, the synaptic events of one spike."""
        return np.asarray(self.synapses @ np.ones(len(self.source), np.int64))

    @property
    def destinations(self) -> Array:
        """Per element, the messages of one spike."""
        return self.visits.destinations
