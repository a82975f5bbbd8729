"""What each neuron of a circuit asks of a core, in the arrays that the capacity model reads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.chips import Chip
from neurocomp.chips.schema import Timing
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel, Sparse, Volume, events_into
from neurocomp.mapping import fill
from neurocomp.mapping.layout import update_costs
from neurocomp.mapping.resources import RESOURCES
from neurocomp.mapping.visits import Storage
from neurocomp.targets import target_of


class Demand:
    """`rates` are spikes per step and element. `volumes` are the shapes of the populations that
    share a kernel, which are cut into boxes; all others are `loose`.
    """

    def __init__(self, circuit: Circuit, chip: Chip, rates: Array) -> None:
        self.circuit, self.chip, self.rates = circuit, chip, rates
        target = target_of(chip)
        self.layout, self.update_costs = target.layout, update_costs(circuit, target)
        self.volumes: dict[int, Volume] = {}
        self.storage = tuple(self._storage(projection) for projection in circuit.synaptic)
        stored = list(zip(circuit.synaptic, self.storage, strict=True))
        self.kernels = [p for p, storage in stored if storage == "kernel"]
        self.matrices = sorted((e for e in stored if e[1] != "kernel"), key=lambda e: e[0].target)
        self.loose = self.elements([at for at in circuit.on_chip if at not in self.volumes])
        self.neurons = self._neurons()
        self._populations, self._projections = self._population_table(), self._projection_table()
        self._rows, self.inputs = self._row_table()

    def elements(self, populations: Sequence[int]) -> Array:
        starts = self.circuit.starts
        ranges = (np.arange(starts[at], starts[at + 1]) for at in populations)
        return np.concatenate([np.zeros(0, np.int64), *ranges])

    def population_of(self, element: int) -> int:
        return int(self.neurons["population"][element])

    def entry_bits(self, projection: Projection) -> int:
        """A synapse's weight, tags and delay, without its index."""
        assert projection.format is not None
        return (
            projection.format.bits
            + (projection.plasticity.extra_bits if projection.plasticity else 0)
            + int(np.max(self.circuit.chip_delay(projection)) - 1).bit_length()
        )

    def fill(self, order: Array, breaks: Array, limits: Array) -> tuple[Array, Array]:
        """A core for each entry of `order`, and each core's use."""
        self._populations["core"] = self._rows["core"] = -1
        marks = np.full((6, max(len(self.neurons), len(self._projections))), -1, np.int32)
        assigned, usage = np.empty(len(order), np.int32), np.empty((len(order), RESOURCES))
        cores = fill.fill_cores(
            *(order.astype(np.int64), breaks.astype(bool), limits.astype(float)),
            *(self.neurons, self._populations, self._projections, self._rows),
            *(
                self.inputs.indptr.astype(np.int64),
                self.inputs.indices.astype(np.int32, copy=False),
            ),
            *(marks, np.empty(len(self._rows) + 2, np.int32), np.empty(RESOURCES), assigned, usage),
            self.layout.rows,
        )
        return assigned, usage[:cores].copy()

    @cached_property
    def row_sources(self) -> Array:
        """The element behind each column of `inputs`."""
        return self._rows["source"].copy()

    def _storage(self, projection: Projection) -> Storage:
        weights = projection.weights
        if isinstance(weights, Kernel):
            ends = [(projection.target, weights.target_shape)]
            if projection.source in self.circuit.on_chip:
                ends.append((projection.source, weights.source_shape))
            volumes = dict(ends) | self.volumes
            if self.chip.core.kernel_sharing == "none" or any(volumes[at] != v for at, v in ends):
                return "sparse"
            self.volumes = volumes
            return "kernel"
        entry, (targets, sources) = self.entry_bits(projection), weights.shape
        indexed = entry + fill.index_bits(min(targets, self.layout.usual_neurons), self.layout.rows)
        return "dense" if weights.synapses * indexed >= targets * sources * entry else "sparse"

    def _neurons(self) -> Array:
        circuit, timing = self.circuit, self.chip.timing or Timing()
        table = np.zeros(circuit.starts[-1], fill.NEURON)
        table["population"] = np.repeat(
            np.arange(len(circuit.populations)), np.diff(circuit.starts)
        )
        table["delay_slots"] = least = self.layout.least_delay_slots
        profiles: dict[Hashable, int] = {}
        thresholds: dict[Hashable, int] = {}
        noises: dict[Hashable, int] = {}
        epochs: dict[int, int] = {}
        table["epoch"] = -1
        for p in circuit.plastic:
            epoch = epochs.setdefault(p.learning.integer_rule.t_epoch, len(epochs))
            table["epoch"][circuit.span(p.target)] = epoch
        for at, neurons in circuit.on_chip.items():
            own = table[circuit.span(at)]
            # The host scales each population's noise by itself, so two never share a setting.
            own["noise"] = _setting_numbers(neurons, neurons.noise, noises, owner=at)
            if neurons.noise:
                own["noise"] = np.where(neurons.registers[neurons.noise[0]], own["noise"], -1)
            own["profile"] = _setting_numbers(neurons, neurons.profile, profiles)
            own["threshold"] = _setting_numbers(neurons, neurons.threshold, thresholds)
            firing = self.rates[circuit.span(at)] * (timing.spike_ns + timing.send_ns)
            own["neuron_time"] = self.update_costs[circuit.span(at)] * timing.neuron_ns + firing
        for projection, storage in zip(circuit.synaptic, self.storage, strict=True):
            own, weights = table[circuit.span(projection.target)], projection.weights
            events = events_into(weights, self.rates[circuit.span(projection.source)])
            own["synapse_time"] += events * getattr(timing, f"{storage}_synapse_ns")
            travel = circuit.chip_delay(projection)
            if isinstance(travel, int):
                longest = (
                    (events_into(weights, np.ones(weights.shape[1])) > 0) * travel
                    if travel >= least
                    else 1
                )
            else:
                longest = weights.row_max(travel)
            own["delay_slots"] = np.maximum(
                own["delay_slots"], _delay_slots(np.asarray(longest), least)
            )
        return table

    def _population_table(self) -> Array:
        table = np.zeros(len(self.circuit.populations), fill.POPULATION)
        targets = [projection.target for projection, _ in self.matrices]
        table["first"] = np.searchsorted(targets, np.arange(len(table)), "left")
        table["last"] = np.searchsorted(targets, np.arange(len(table)), "right")
        for at, neurons in self.circuit.on_chip.items():
            shared = neurons.shared_registers
            own = sum(len(v) > 1 for name, v in neurons.registers.items() if name not in shared)
            table["compartments"][at] = neurons.compartments
            table["state_bits"][at] = self.layout.state_bits * (len(neurons.step.states) + own)
            table["table_bits"][at] = self.layout.table_entry_bits * sum(
                map(len, neurons.tables.values())
            )
        return table

    def _projection_table(self) -> Array:
        table = np.zeros(len(self.matrices), fill.PROJECTION)
        table["end"] = np.cumsum([p.weights.shape[1] for p, _ in self.matrices])
        formats: dict[Hashable, int] = {}
        for entry, (projection, storage) in zip(table, self.matrices, strict=True):
            entry["entry_bits"], entry["dense"] = self.entry_bits(projection), storage == "dense"
            entry["format"] = formats.setdefault(projection.format, len(formats))
            entry["more_axons"] = (self.chip.learning.axon_slots - 1) * bool(projection.plasticity)
        return table

    def _row_table(self) -> tuple[Array, Any]:
        """The rows, and a sparse (element, row) pattern of the synapses in them."""
        starts, sources = self.circuit.starts, [p.source for p, _ in self.matrices]
        rows = np.zeros(sum(p.weights.shape[1] for p, _ in self.matrices), fill.ROW)
        rows["source"] = self.elements(sources)
        rows["projection"] = np.repeat(np.arange(len(sources)), np.diff(starts)[sources])
        targets, lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int32)]
        for projection, _ in self.matrices:
            listed: Sparse = projection.weights.to_sparse()
            listed = listed.select(listed.values != 0)
            targets.append(listed.targets + np.int32(starts[projection.target]))
            lengths.append(np.diff(listed.starts))
        indices, pointers = (
            np.concatenate(targets),
            np.cumsum(np.concatenate(lengths), dtype=np.int32),
        )
        pattern = (np.ones(len(indices), bool), indices, pointers)
        return rows, sparse.csc_array(pattern, (starts[-1], len(rows))).tocsr()


def _delay_slots(travel: Array, least: int) -> Array:
    """Accumulators per compartment: a power of two, which holds delays up to one less."""
    return np.asarray(2 ** np.ceil(np.log2(np.maximum(travel + 1, least))))


def _setting_numbers(
    neurons: Neurons, names: Sequence[str], known: dict[Hashable, int], owner: int = -1
) -> Array:
    """A number per neuron that is equal where these registers are; -1 if there are none."""
    if not names:
        return np.array([-1])
    columns = np.stack(np.broadcast_arrays(*(neurons.registers[name] for name in names)), axis=1)
    settings, which = np.unique(columns, axis=0, return_inverse=True)
    numbers = [
        known.setdefault((owner, *names, *setting), len(known)) for setting in settings.tolist()
    ]
    return np.asarray(np.array(numbers)[which.ravel()])
