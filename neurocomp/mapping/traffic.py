"""What one spike of each element sets off: messages to cores, and synaptic events there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.weights import Kernel, Sparse, Weights
from neurocomp.mapping.visits import Outlet, list_visits

Storage: TypeAlias = Literal["dense", "sparse", "kernel"]
STORAGES: tuple[Storage, ...] = get_args(Storage)


def _listed(weights: Weights, core_of_target: Array, n_cores: int) -> tuple[Sparse, Array | None]:
    """The synapses with their targets' cores; or their numbers by core, with None."""
    if isinstance(weights, Sparse):
        return weights, core_of_target
    if isinstance(weights, Kernel):
        cores = np.unique(core_of_target)
        reached = (weights.fan_out(core_of_target == core)[None] for core in cores)
        counts = sparse.vstack([sparse.csr_array(row.astype(np.int32)) for row in reached])
    else:
        order = np.argsort(core_of_target, kind="stable")
        cores, firsts = np.unique(core_of_target[order], return_index=True)
        counts = np.add.reduceat(weights.values[order] != 0, firsts, dtype=np.int32)
    listed = Sparse.of(counts)
    return Sparse(listed.values, cores[listed.targets], listed.starts, n_cores), None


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

    @classmethod
    def of(cls, circuit: Circuit, storage: Sequence[Storage], core: Array) -> Traffic:
        n_cores, stored = int(core.max()) + 1, zip(circuit.synaptic, storage, strict=True)
        outlets = [
            Outlet(
                p.source,
                STORAGES.index(kind),
                not circuit.is_line(p.target),
                *_listed(p.weights, core[circuit.span(p.target)], n_cores),
            )
            for p, kind in stored
        ]
        senders = [not circuit.is_line(at) for at in range(len(circuit.populations))]
        found = list_visits(outlets, circuit.starts, senders, core, len(STORAGES))
        shape = len(core), len(found.channels)
        synapses, messages = (
            sparse.csr_array((data, found.channel_of, found.starts), shape)
            for data in (found.events, found.messages)
        )
        source, target, kinds = found.channels.T.copy()
        return cls(source, target, kinds, synapses, messages, n_cores)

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
        return int(self.synapses.data.sum())

    @cached_property
    def fan_out(self) -> Array:
        """Per element, the synaptic events of one spike."""
        return np.asarray(self.synapses @ np.ones(len(self.source), np.int64))

    @cached_property
    def destinations(self) -> Array:
        """Per element, the messages of one spike."""
        return np.asarray(self.messages @ np.ones(len(self.source), np.int64))
