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
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights
from neurocomp.mapping.visits import STORAGES, Outlet, Storage, Visits, list_visits, number_channels


def _counted(weights: Dense | Kernel, group: Array) -> Sparse:
    """How many synapses each source has onto each group of targets."""
    order, sizes = stable_order(group), np.bincount(group)
    firsts, groups = np.cumsum(sizes) - sizes, np.arange(len(sizes), dtype=np.int32)
    if isinstance(weights, Kernel):
        sources, synapses = zip(
            *map(weights.fan_out_onto, np.split(order, firsts[1:])), strict=True
        )
        places = np.repeat(groups, [len(own) for own in sources]), np.concatenate(sources)
        listed = np.concatenate(synapses).astype(np.int32), places
        return Sparse.of(sparse.coo_array(listed, (len(groups), weights.shape[1])))
    real = weights.values[order] != 0
    counts = (real if len(sizes) == len(real) else np.add.reduceat(real, firsts, dtype=np.int32)).T
    starts = np.arange(0, counts.size + 1, len(groups), dtype=np.int32)
    return Sparse(counts.ravel(), np.tile(groups, len(counts)), starts, len(groups))


class VisitLister:
    """It counts a kernel's synapses again only when its targets are grouped anew."""

    def __init__(self, circuit: Circuit, storage: Sequence[Storage]) -> None:
        self.circuit, self.storage = circuit, storage
        self._latest: dict[int, tuple[Array, Sparse]] = {}

    def on(self, core: Array) -> Visits:
        circuit = self.circuit
        outlets = [
            Outlet(
                p.source,
                STORAGES.index(kind),
                not circuit.is_line(p.target),
                *self._listed(at, p.weights, core[circuit.span(p.target)]),
            )
            for at, (p, kind) in enumerate(zip(circuit.synaptic, self.storage, strict=True))
        ]
        senders = [not circuit.is_line(at) for at in range(len(circuit.populations))]
        return list_visits(outlets, circuit.starts, senders, core)

    def _listed(self, at: int, weights: Weights, core: Array) -> tuple[bool, Sparse, Array]:
        if isinstance(weights, Sparse):
            return False, weights, core
        used = np.bincount(core) > 0
        group = (np.cumsum(used, dtype=np.int32) - 1)[core]
        known = at in self._latest and np.array_equal(self._latest[at][0], group)
        listed = self._latest[at][1] if known else _counted(weights, group)
        if isinstance(weights, Kernel):  # Dense ones are quick to count, and large to keep.
            self._latest[at] = group, listed
        return True, listed, np.flatnonzero(used)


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
        return cls.from_visits(VisitLister(circuit, storage).on(core), core)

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
