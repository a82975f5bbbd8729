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
from neurocomp.ir.weights import Dense, Kernel, Weights

Storage: TypeAlias = Literal["dense", "sparse", "kernel"]
STORAGES: tuple[Storage, ...] = get_args(Storage)
_MARK_BITS = 24


def synapses_per_core(weights: Weights, core_of_target: Array, n_cores: int) -> Any:
    """A sparse (source, core) matrix of how many non-zero synapses lead there."""
    if isinstance(weights, Kernel):
        cores = np.unique(core_of_target)
        reached = (weights.fan_out(core_of_target == core)[None] for core in cores)
        counts = sparse.vstack([sparse.csr_array(row.astype(np.int32)) for row in reached]).T
        return sparse.csr_array(counts @ _one_hot(cores, n_cores))
    if isinstance(weights, Dense):
        order = np.argsort(core_of_target, kind="stable")
        cores, firsts = np.unique(core_of_target[order], return_index=True)
        counts = np.add.reduceat(weights.values[order] != 0, firsts, dtype=np.int32)
        return sparse.csr_array(counts.T) @ _one_hot(cores, n_cores)
    pattern = weights.matrix((weights.values != 0).astype(np.int32))
    return sparse.csr_array(pattern.T @ _one_hot(core_of_target, n_cores))


def _one_hot(columns: Array, width: int) -> Any:
    starts = np.arange(len(columns) + 1, dtype=np.int32)
    ones = np.ones(len(columns), np.int32)
    return sparse.csr_array((ones, columns.astype(np.int32), starts), (len(columns), width))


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

    @classmethod
    def of(cls, circuit: Circuit, storage: Sequence[Storage], core: Array) -> Traffic:
        n_cores, kinds = int(core.max()) + 1, len(STORAGES)
        parts = [np.zeros((3, 0), np.int64)]
        for projection, stored in zip(circuit.synaptic, storage, strict=True):
            cores = core[circuit.span(projection.target)]
            counts = synapses_per_core(projection.weights, cores, n_cores).tocoo()
            elements = counts.row + circuit.starts[projection.source]
            # The lowest bits keep an entry that has no events.
            events = counts.data.astype(np.int64) << _MARK_BITS
            marked = events * (not circuit.is_line(projection.target)) + (events > 0)
            parts.append(np.stack([elements, counts.col * kinds + STORAGES.index(stored), marked]))
        elements, columns, counts = np.concatenate(parts, axis=1)
        width = max(n_cores, 1) * kinds
        table = sparse.csr_array((counts, (elements, columns)), (len(core), width))
        table.eliminate_zeros()
        table.sort_indices()
        elements = np.repeat(np.arange(len(core)), np.diff(table.indptr))
        first = np.diff(elements * n_cores + table.indices // kinds, prepend=-1) != 0
        first &= circuit.is_neuron[elements] | (core[elements] < 0)
        keys, channel = np.unique(
            (core[elements] + np.int64(1)) * width + table.indices, return_inverse=True
        )
        synapses, messages = (
            sparse.csr_array((data, channel, table.indptr), (len(core), max(len(keys), 1)))[
                :, : len(keys)
            ]
            for data in (table.data >> _MARK_BITS, first.astype(np.int64))
        )
        return cls(keys // width - 1, keys % width // kinds, keys % kinds, synapses, messages)

    def carried(self, sent: Array) -> tuple[Array, Array]:
        """Per channel, the synaptic events and the messages of these spikes per element."""
        rows = np.flatnonzero(sent != 0)
        if 2 * len(rows) > len(sent):
            return sent @ self.synapses, sent @ self.messages
        return sent[rows] @ self.synapses[rows], sent[rows] @ self.messages[rows]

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
