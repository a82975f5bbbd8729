"""Everything about a program that the engine only reads, shared by all threads and runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, aligned
from neurocomp.chips.schema import Timing
from neurocomp.ir.circuit import Group
from neurocomp.ir.neurons import Neurons
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import unit_times_ps
from neurocomp.runtime.trains import table_of
from neurocomp_emulator import records
from neurocomp_emulator.digests import digests_of
from neurocomp_emulator.learners import LearnerTables
from neurocomp_emulator.links import Links
from neurocomp_emulator.neuron_kernel import kernel_address, uniform_layout
from neurocomp_emulator.spike_costs import spike_costs, visits, worth_bundling_from
from neurocomp_emulator.tiles import Tiling, cut_tiles, steps_at_a_time

_MOST_FIRING = 1 / 8  # The share of a tile's spikes in a step that is worth preparing for.
_IN_THE_CACHE = 2**19  # Synapses.
_MANY_VISITS = 8  # Of a spike. Then its digest takes no more memory than they do.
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
        self._kernels: dict[Any, Array] = {}
        self.drawing = [
            at
            for at, group in enumerate(self.circuit.populations)
            if group.trains or (group.neurons and group.neurons.step.streams)
        ]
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
        self.tiles["ring"] = [links.rings[tile] for tile in range(len(self.tiles))]
        self.tiles["spare_rows"][list(links.floored)] = self.tiles["ring"][list(links.floored)]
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
        self.times = unit_times_ps(mapping.chip.timing or Timing())
        self.channels = self._lay_out_spike_costs(mapping)
        self._lay_out_chip(mapping)
        self.run["links"], self.run["channels"] = address(self.links), address(self.channels)
        self.run["tile_count"], self.run["stride"] = len(self.tiles), steps_at_a_time(self.circuit)
        self.links["fetched"] = self.synapses > _IN_THE_CACHE
        self.tiles["looks_ahead"] = (self.tiles["on_host"] == 0) * (self.synapses > _IN_THE_CACHE)

    @property
    def nbytes(self) -> int:
        return sum({address(array): array.nbytes for array in self._arrays}.values())

    def kernels(self, peaks: Mapping[int, float]) -> Array:
        """Each tile's kernel, for inputs that send no more than these peaks."""
        if (key := tuple(peaks.items())) not in self._kernels:
            groups, kernels = enumerate(self.circuit.populations), np.zeros_like(self.tiles["size"])
            again = {at: g.repeats[0] for at, g in groups if g.repeats and g.repeats[0] in peaks}
            peaks = {**peaks, **{at: peaks[original] for at, original in again.items()}}
            for at, neurons in self.circuit.on_chip.items():
                ranges = self.circuit.port_ranges(at, peaks)
                kernels[self.tilings[at].tiles] = kernel_address(neurons, ranges)
            self._kernels[key] = kernels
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
        else:
            self._describe_source(tile, group, number)

    def _describe_neurons(self, tile: Any, neurons: Neurons, padded: Array) -> None:
        def rows(values: list[Array]) -> int:
            return self._keep(np.array([row.take(padded, mode="clip") for row in values]), np.int32)

        step, (uniform, varying) = neurons.step, uniform_layout(neurons)
        tile["ports"], tile["states"] = len(step.ports), len(step.states)
        tile["fires"] = neurons.compartments > 0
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
            tile["voltage_row"] = records.state_row(step, "v")
        if neurons.clears:
            tile["clear_interval"], tile["clear_first"] = (
                neurons.clears.interval,
                neurons.clears.first,
            )

    def _describe_source(self, tile: Any, group: Group, number: int) -> None:
        if group.trains:
            tile["trains"] = table_of(group.trains)
            tile["most"] = min(group.trains.peak, group.cap or group.trains.peak)
        elif group.repeats:
            tile["repeats"] = self.tilings[group.repeats[0]].first_tile + number
            tile["repeated_after"] = group.repeats[1]

    def _lay_out_spike_costs(self, mapping: CoreMapping) -> Array:
        """Returns the channels."""
        run, bundled = self.run[0], np.zeros(len(self.order), bool)
        places = [slice(tile["first"], tile["first"] + tile["size"]) for tile in self.tiles]
        for tile, own in zip(self.tiles, places, strict=True):
            least = worth_bundling_from(mapping, self.order[own])
            bundled[own] = ever = least < _MOST_FIRING * tile["size"]
            tile["bundled_from"] = least if ever else tile["size"] + 1
        channels, starts, entries = spike_costs(mapping, self.order, bundled)
        for tile, own in zip(self.tiles, places, strict=True):
            tile["one_entry_each"] = (np.diff(starts[own.start : own.stop + 1]) == 1).all()
            bundles = entries["bundle"][starts[own.start] : starts[own.stop]]
            tile["one_bundle"] = tile["one_entry_each"] and not np.ptp(bundles)
        run["entry_starts"] = self._keep(starts, np.int32)
        run["entries"] = self._keep(entries.view(np.int32), np.int32)
        ends, words = mapping.traffic.synapses.indptr, visits(mapping.traffic)
        spans = np.column_stack([ends[:-1], ends[1:], mapping.core])[self.order]
        for tile, own in zip(self.tiles, places, strict=True):
            kinds = words[spans[own.start, 0] : spans[own.stop - 1, 1]] >> records.KIND_SHIFT & 3
            single = tile["on_host"] and (spans[own, 1] - spans[own, 0] == 1).all()
            tile["one_visit_each"] = single and not np.ptp(kinds)
        run["visit_spans"], run["visits"] = self._keep(spans, np.int32), self._keep(words, np.int64)
        if mapping.n_cores > records.MANY_CORES and len(words) > _MANY_VISITS * len(spans):
            digests = digests_of(spans, words, mapping.sites, self.times)
            run["digests"] = 0 if digests is None else self._keep(digests, np.uint8)
        return channels

    def _lay_out_chip(self, mapping: CoreMapping) -> None:
        run, routes, updates = self.run[0], mapping.routes, np.append(mapping.updates, 0)
        run["lag"], run["cores"] = self.circuit.lag, mapping.n_cores
        run["mesh_links"], run["mesh_row"] = routes.n_links, 4 * routes.width
        run["sites"] = self._keep(mapping.sites[:, :2] * (4, 4 * routes.width), np.int32)
        run["updates"], run["busiest_when_idle"] = self._keep(updates, np.int64), updates.argmax()
        run["times"] = self._keep(self.times, np.int64)
