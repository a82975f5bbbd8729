"""Counts what each core of a mapping holds, for `check.py`. It shares no code with the mapper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, distinct
from neurocomp.base.errors import VerificationError
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel, Sparse
from neurocomp.mapping.layout import Mapping

_SYNAPSES_AT_ONCE = 2**16
_CORE_BITS = 28
_CORE = 2**_CORE_BITS - 1


class _Matrix(NamedTuple):
    """A projection that is no shared kernel.

    By core: the targets `held` there, the bits of an `entry`, and whether it is `reached`.
    """

    projection: Projection
    dense: bool
    listed: Sparse
    travel: Array
    cores: Array
    held: Array
    entry: Array
    reached: Array


class _SharedAxons:
    """Names each axon of one population by its synapses. On a core, equal names share an axon."""

    def __init__(self, cores: int) -> None:
        self.cores, self.names = cores, dict[int, int]()
        self.by_length = defaultdict[int, list[Array]](list)

    def _short(self, values: Array) -> Array:
        """Small numbers that are equal where the values are, in this call and in others."""
        present, which = np.unique(values, return_inverse=True)
        names = [self.names.setdefault(value, len(self.names)) for value in present.tolist()]
        return np.array(names, np.int64)[which]

    def add(self, by_projection: Sequence[tuple[Array, Array]]) -> None:
        """All synapses of some sources: each one's axon, and a kind of 30 bits."""
        axons = np.concatenate([own for own, _ in by_projection])
        kinds = np.concatenate([own | at << 30 for at, (_, own) in enumerate(by_projection)])
        order = np.argsort(axons, kind="stable")
        axons, kinds = axons[order], kinds[order]
        firsts = np.flatnonzero(np.diff(axons, prepend=-1))
        lengths = np.diff(firsts, append=len(axons))
        names = kinds[firsts]
        for length in range(1, lengths.max(initial=0) + 1):
            named = lengths == length
            keys = names[named] * self.cores + (axons[firsts[named]] & _CORE)
            self.by_length[length].append(distinct(keys))
            firsts, lengths = firsts[~named], lengths[~named]
            earlier, latest = names[~named], kinds[firsts + length]
            if len(by_projection) > 2:  # To 31 bits.
                earlier, latest = self._short(earlier), self._short(latest)
            names = self._short(earlier << 32 | latest)

    def count(self) -> Array:
        """By core, the axons and their synapses."""
        total = np.zeros((2, self.cores))
        for length, keys in self.by_length.items():
            owners = distinct(np.concatenate(keys)) % self.cores
            total += np.outer([1, length], np.bincount(owners, minlength=self.cores))
        return total


class Census:
    def __init__(self, mapping: Mapping) -> None:
        self.mapping, self.circuit, self.cores = mapping, mapping.circuit, mapping.n_cores
        self.layout = mapping.target.layout
        self.more_slots = mapping.chip.learning.axon_slots - 1
        self.totals: dict[str, Array] = defaultdict(lambda: np.zeros(self.cores))
        self.longest = np.ones(self.cores)
        self.settings: dict[str, set[tuple[int, Hashable]]] = defaultdict(set)
        self.shares = np.isin(np.arange(self.cores), mapping.sharing)

    def count(self) -> dict[str, Array]:
        for population in self.circuit.on_chip:
            self._neurons(population)
        by_source, totals = defaultdict(list), self.totals
        for projection, storage in zip(self.circuit.synaptic, self.mapping.storage, strict=True):
            if storage == "kernel":
                self._kernel(projection)
            else:
                by_source[projection.source].append((projection, storage == "dense"))
        for name in ("synapse_memory_bits", "input_axons", "output_axons"):
            self._add(name, np.zeros(0, np.int64))
        shared = [
            self._axons(at, [self._as_matrix(*own) for own in stored])
            for at, stored in by_source.items()
        ]
        if self.mapping.sharing:
            axons, synapses = np.sum([np.zeros((2, self.cores)), *shared], axis=0)[:, self.shares]
            totals["input_axons"][self.shares] = axons
            totals["synapse_memory_bits"][self.shares] = self.layout.lone_synapse_bits * synapses
        sizes = self.layout.least_delay_slots << np.arange(16)
        slots = sizes[np.searchsorted(sizes - 1, self.longest)]
        totals["delay_accumulators"] = totals["compartments"] * slots
        totals["total_memory_bits"] += totals["synapse_memory_bits"]
        rare = [name for name in ("noise_settings", "learning_epochs") if self.settings[name]]
        for name in ("neuron_profiles", "thresholds", "synapse_formats", *rare):
            self._add(name, np.array([core for core, _ in self.settings[name]], np.int64))
        return {name: used.astype(np.int64) for name, used in totals.items()}

    def _stored_bits(self, synapses: Any, bits_each: Any) -> Any:
        form = self.layout.rows
        word, full = 2**form.word_shift, 2**form.block_shift

        def block(n: Any) -> Any:
            return np.ceil((n * bits_each + form.header_bits) / word) * word * (n > 0)

        blocks, rest = np.divmod(synapses, full)
        return blocks * block(full) + block(rest)

    def _index_width(self, neurons: Any) -> Any:
        needed = np.ceil(np.log2(np.maximum(neurons, 1)))
        return np.where(neurons > 1, np.maximum(needed, self.layout.rows.least_index_bits), 0)

    def _add(self, name: str, cores: Array, amounts: Any = 1) -> None:
        if np.ndim(amounts):
            self.totals[name] += np.bincount(cores, amounts, self.cores)
        else:
            self.totals[name] += np.bincount(cores, minlength=self.cores) * amounts

    def _cores_of(self, population: int) -> Array:
        return self.mapping.core[self.circuit.span(population)]

    def _neurons(self, population: int) -> None:
        neurons, cores = self.circuit.on_chip[population], self._cores_of(population)
        self._add("compartments", cores, neurons.compartments)
        varying = {name for name, values in neurons.registers.items() if values.size > 1}
        words = len(neurons.initial) + len(varying - neurons.shared_registers)
        self._add("total_memory_bits", cores, self.layout.state_bits * words)
        self._add(
            "total_memory_bits",
            np.unique(cores),
            sum(self.layout.table_entry_bits * t.size for t in neurons.tables.values()),
        )
        for limit, names in (
            ("neuron_profiles", neurons.profile),
            ("thresholds", neurons.threshold),
            ("noise_settings", neurons.noise),
        ):
            held = cores if varying & set(names) else np.unique(cores)
            rows = np.column_stack(
                np.broadcast_arrays(held, *(neurons.registers[n] for n in names))
            )
            distinct = np.unique(rows, axis=0).tolist() if names else []
            kind: Hashable = names
            if limit == "noise_settings":  # Noise is off where it is 0, and scaled by population.
                distinct, kind = [row for row in distinct if row[1]], population
            self.settings[limit] |= {(core, (kind, *values)) for core, *values in distinct}

    def _entry(self, projection: Projection) -> int:
        longest = np.max(self.circuit.chip_delay(projection))
        learnt = projection.plasticity.extra_bits if projection.plasticity else 0
        weight = projection.format.bits if projection.format else 0
        return weight + learnt + int(np.ceil(np.log2(longest)))

    def _as_matrix(self, projection: Projection, dense: bool) -> _Matrix:
        listed, cores = projection.weights.to_sparse(), self._cores_of(projection.target)
        travel = np.broadcast_to(self.circuit.chip_delay(projection), listed.values.shape)
        held = np.bincount(cores, minlength=self.cores)
        entry = self._entry(projection) + (0 * held if dense else self._index_width(held))
        return _Matrix(
            projection, dense, listed, travel, cores, held, entry, np.zeros(self.cores, bool)
        )

    def _axons(self, source: int, matrices: list[_Matrix]) -> Array:
        """Counts those of one population, a few sources at a time.

        For each core that shares axons, it gives how many they come to, and their synapses.
        """
        senders, shared = self._cores_of(source), _SharedAxons(self.cores)
        starts = np.array([own.listed.starts for own in matrices], np.int64).sum(axis=0)
        cuts = np.searchsorted(starts, np.arange(0, starts[-1], _SYNAPSES_AT_ONCE))
        for low, high in pairwise(np.unique([*cuts, len(senders)])):
            rows, lone = zip(*(self._rows(own, low, high) for own in matrices), strict=True)
            axons = distinct(np.concatenate(rows), "stable") if len(rows) > 1 else rows[0]
            self._add("input_axons", axons & _CORE)
            if source in self.circuit.on_chip:
                self._add("output_axons", senders[axons >> _CORE_BITS])
            if self.mapping.sharing:
                shared.add(lone)
        for own in matrices:
            reached = np.flatnonzero(own.reached).tolist()
            self.settings["synapse_formats"] |= {(core, own.projection.format) for core in reached}
            if plasticity := own.projection.plasticity:
                epoch = plasticity.integer_rule.t_epoch
                self.settings["learning_epochs"] |= {(core, epoch) for core in reached}
                if self.shares[reached].any():
                    raise VerificationError("synapses that learn cannot share an axon")
        return shared.count()

    def _rows(self, matrix: _Matrix, low: int, high: int) -> tuple[Array, tuple[Array, Array]]:
        """The axons that these sources use, each a source above a core. Also each synapse on a
        core that shares axons: its axon, and its delay above its weight."""
        listed = matrix.listed
        part = slice(listed.starts[low], listed.starts[high])
        real = slice(None) if listed.values[part].all() else listed.values[part] != 0
        keys = np.arange(high - low, dtype=np.int64) * self.cores
        if (high - low) * self.cores < 2**31:  # These sort twice as fast.
            keys = keys.astype(np.int32)
        targets, delays = matrix.cores[listed.targets[part][real]], matrix.travel[part][real]
        keys = np.repeat(keys, np.diff(listed.starts[low : high + 1]))[real] + targets

        def axons(own: Array) -> Array:
            sources, cores = np.divmod(own, self.cores)
            return np.asarray((sources.astype(np.int64) + low) << _CORE_BITS | cores)

        used, synapses = np.unique(keys, return_counts=True)
        at = (rows := axons(used)) & _CORE
        matrix.reached[at] = True
        if matrix.dense:
            by_core = np.bincount(at, minlength=self.cores)
            self.totals["synapse_memory_bits"] += by_core * self._stored_bits(
                matrix.held, matrix.entry
            )
        else:
            self._add("synapse_memory_bits", at, self._stored_bits(synapses, matrix.entry[at]))
        if matrix.projection.plasticity:
            self._add("input_axons", at, self.more_slots)
        long = delays >= self.layout.least_delay_slots
        np.maximum.at(self.longest, targets[long], delays[long])
        alone = np.flatnonzero(self.shares[targets] if self.mapping.sharing else [])
        weights = listed.values[part][real][alone].astype(np.int64) + 2**15
        return rows, (axons(keys[alone]), delays[alone].astype(np.int64) << 16 | weights)

    def _kernel(self, projection: Projection) -> None:
        """One axon serves all channels of a source position; axons with equal taps share rows."""
        kernel = projection.weights
        assert isinstance(kernel, Kernel)
        cores = self._cores_of(projection.target).reshape(len(kernel.values), -1)
        senders = self._cores_of(projection.source).reshape(kernel.source_shape[0], -1)
        taps = list(kernel.taps())
        for core in np.unique(cores).tolist():
            here = cores == core
            channels, positions = here.any(axis=1), here.any(axis=0)
            if here.sum() != channels.sum() * positions.sum():
                raise VerificationError(
                    f"core {core} holds different channels at different positions"
                )
            used = np.zeros((senders.shape[1], len(taps)), bool)
            for tap, (_, _, targets, sources) in enumerate(taps):
                used[sources[positions[targets]], tap] = True
            read = np.flatnonzero(used.any(axis=1))
            per_group = channels.reshape(kernel.groups, -1).sum(axis=1)
            if self.mapping.chip.core.kernel_sharing == "whole":
                bits = self._stored_bits(per_group * len(taps), self._entry(projection))
            else:
                lengths = np.outer(np.unique(used[read], axis=0).sum(axis=1), per_group)
                bits = self._stored_bits(
                    lengths, self._entry(projection) + self._index_width(here.sum())
                )
            self.totals["synapse_memory_bits"][core] += kernel.values.shape[1] * bits.sum()
            self.totals["input_axons"][core] += len(read)
            self.settings["synapse_formats"].add((core, projection.format))
            if projection.source in self.circuit.on_chip:
                self._add(
                    "output_axons",
                    np.unique(senders[:, read] + read * self.cores) % self.cores,
                    self.layout.slots_of_a_shared_axon,
                )
        fed = kernel.with_values(np.abs(kernel.values)).apply(np.ones((1, kernel.shape[1])))[0] > 0
        np.maximum.at(
            self.longest, np.unique(cores.ravel()[fed]), self.circuit.chip_delay(projection)
        )
