"""Everything about a program that the engine only reads, shared by all threads and runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Timing
from neurocomp.ir.neurons import Neurons
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import unit_times_ps
from neurocomp_emulator import records
from neurocomp_emulator.learners import LearnerTables
from neurocomp_emulator.links import Links
from neurocomp_emulator.neuron_kernel import kernel_address, uniform_layout
from neurocomp_emulator.records import address, aligned
from neurocomp_emulator.spike_costs import spike_costs
from neurocomp_emulator.tiles import Tiling, cut_tiles

_KEPT: WeakKeyDictionary[CoreMapping, dict[Any, Tables]] = WeakKeyDictionary()


def tables_for(mapping: CoreMapping, team: int) -> Tables:
    tilings = cut_tiles(mapping.circuit, team)
    kept, key = _KEPT.setdefault(mapping, {}), tuple(t.tile_size for t in tilings.values())
    if key not in kept:
        kept[key] = Tables(mapping, tilings)
    return kept[key]


class Tables:
    def __init__(self, mapping: CoreMapping, tilings: Mapping[int, Tiling]) -> None:
        self.circuit, self.tilings = mapping.circuit, tilings
        links = Links.of(self.circuit, tilings)
        self._arrays = links.arrays
        self._kernels: dict[Any, dict[int, int]] = {}
        self.tiles = np.zeros(sum(tiling.count for tiling in tilings.values()), records.TILE)
        for population, tiling in tilings.items():
            for number in range(tiling.count):
                self._describe(population, tiling, number)
        counts = [len(links.into[tile]) for tile in range(len(self.tiles))]
        self.tiles["last_link"] = np.cumsum(counts)
        self.tiles["first_link"] = self.tiles["last_link"] - counts
        names = records.LINK.names or ()
        listed = (link for tile in range(len(self.tiles)) for link in links.into[tile])
        self.links = np.array(
            [tuple(link.get(name, 0) for name in names) for link in listed], records.LINK
        )
        self.synapses = mapping.traffic.n_synapses
        self.order = np.arange(
            self.circuit.starts[-1]
        )  # The element at each of the engine's places.
        for population, tiling in tilings.items():
            self.order[self.circuit.span(population)] = (
                self.circuit.starts[population] + tiling.order
            )
        self.learners = [LearnerTables(p, self.circuit, tilings) for p in self.circuit.plastic]
        self.run = np.zeros(1, records.RUN)
        self.channels = self._accounting(mapping)

    @property
    def nbytes(self) -> int:
        return sum({address(array): array.nbytes for array in self._arrays}.values())

    def kernels(self, peaks: Mapping[int, float]) -> dict[int, int]:
        """Each population's kernel, for hosts that send no more than these peaks."""
        key = tuple(peaks.items())
        if key not in self._kernels:
            self._kernels[key] = {
                at: kernel_address(neurons, self.circuit.port_ranges(at, peaks))
                for at, neurons in self.circuit.on_chip.items()
            }
        return self._kernels[key]

    def _keep(self, array: Array, dtype: Any) -> int:
        kept = aligned(array.size, dtype)
        kept[:] = array.ravel()
        self._arrays.append(kept)
        return address(kept)

    def _describe(self, population: int, tiling: Tiling, number: int) -> None:
        group, tile = self.circuit.populations[population], self.tiles[tiling.first_tile + number]
        neurons = tiling.order[tiling.span(number)]
        # Room for vectors that run past the end, and so that rows fall into different cache sets.
        tile["size"], tile["stride"] = len(neurons), math.ceil(len(neurons) / 64) * 64 + 80
        tile["stage"], tile["lag"], tile["offset"] = (
            tiling.stage,
            group.lag,
            tiling.span(number).start,
        )
        tile["population"], tile["population_size"] = population, group.size
        tile["first"] = self.circuit.starts[population] + tile["offset"]
        tile["neurons"] = self._keep(neurons, np.int32)
        tile["on_host"], tile["graded"] = group.neurons is None, group.graded
        tile["slot_bytes"] = 8 * tile["stride"]
        if group.neurons:
            self._describe_neurons(
                tile, group.neurons, np.pad(neurons, (0, tile["stride"] - len(neurons)), "edge")
            )

    def _describe_neurons(self, tile: Any, neurons: Neurons, padded: Array) -> None:
        def rows(values: list[Array]) -> int:
            return self._keep(np.array([row.take(padded, mode="clip") for row in values]), np.int32)

        step, (uniform, varying) = neurons.step, uniform_layout(neurons)
        tile["ports"], tile["states"] = len(step.ports), len(step.states)
        tile["side_state"] = step.states.index(neurons.side_state) if neurons.side_state else -1
        identities = [np.arange(tile["population_size"])] if step.streams else []
        tile["registers"] = rows([*(neurons.registers[name] for name in varying), *identities])
        if any(values.any() for values in neurons.initial.values()):
            tile["initial"] = rows([neurons.initial[name] for name in step.states])
        shared = [neurons.registers[name] for name in uniform] + [
            neurons.tables[n] for n in step.tables
        ]
        tile["uniform"] = self._keep(np.concatenate([*shared, [0]]), np.int32)
        if neurons.aliases is not None:
            tile["aliases"], tile["thresholds"] = (
                rows([values]) for values in (neurons.aliases, neurons.registers["threshold"])
            )
            tile["voltage_row"] = records.PORTS + len(step.ports) + step.states.index("v")
        if neurons.clears:
            tile["clear_interval"], tile["clear_first"] = (
                neurons.clears.interval,
                neurons.clears.first,
            )

    def _accounting(self, mapping: CoreMapping) -> Array:
        run = self.run[0]
        channels, starts, entries = spike_costs(mapping, self.order)
        run["entry_starts"], run["entries"] = (
            self._keep(starts, np.int32),
            self._keep(entries.view(np.int32), np.int32),
        )
        for tile in self.tiles:
            own = starts[tile["first"] : tile["first"] + tile["size"] + 1]
            tile["one_entry_each"] = (np.diff(own) == 1).all()
            tile["one_bundle"] = tile["one_entry_each"] and not np.ptp(
                entries["bundle"][own[0] : own[-1]]
            )
        run["lag"], run["cores"], run["mesh_links"] = (
            self.circuit.lag,
            mapping.n_cores,
            mapping.routes.n_links,
        )
        updates = np.append(mapping.updates, 0)
        run["updates"], run["busiest_when_idle"] = self._keep(updates, np.int64), updates.argmax()
        run["times"] = self._keep(unit_times_ps(mapping.chip.timing or Timing()), np.int64)
        return channels
