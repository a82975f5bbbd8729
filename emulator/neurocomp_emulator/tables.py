"""Everything about a program that the engine only reads, shared by all threads and runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from neurocomp.arrays import Array
from neurocomp.ir.neurons import Neurons
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import unit_times_ps
from neurocomp_emulator import records
from neurocomp_emulator.links import Links
from neurocomp_emulator.neuron_kernel import kernel_address, uniform_layout
from neurocomp_emulator.records import address, aligned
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
        self.synapses = int(mapping.traffic.fan_out.sum())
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
        tile["first_element"] = self.circuit.starts[population]
        tile["elements"] = self._keep(neurons + self.circuit.starts[population], np.int32)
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
        tile["registers"] = rows([neurons.registers[name] for name in varying])
        if any(values.any() for values in neurons.initial.values()):
            tile["initial"] = rows([neurons.initial[name] for name in step.states])
        shared = [neurons.registers[name] for name in uniform] + [
            neurons.tables[n] for n in step.tables
        ]
        tile["uniform"] = self._keep(np.concatenate([*shared, [0]]), np.int32)
        if neurons.clears:
            tile["clear_interval"], tile["clear_first"] = (
                neurons.clears.interval,
                neurons.clears.first,
            )

    def _accounting(self, mapping: CoreMapping) -> Array:
        """What each element's spike costs: in total, and entry by entry for the step's time."""
        run, traffic, routes = self.run[0], mapping.traffic, mapping.routes
        on_chip, timing = mapping.core >= 0, mapping.chip.timing
        totals = on_chip, traffic.fan_out, traffic.destinations, traffic.messages @ routes.hops
        run["per_spike"] = self._keep(np.column_stack(totals), np.int32)
        run["lag"], run["cores"], run["mesh_links"] = (
            self.circuit.lag,
            mapping.n_cores,
            routes.n_links,
        )
        if timing is None or not mapping.n_cores:
            return np.zeros(0, records.CHANNEL)
        run["timed"], run["times"] = 1, self._keep(unit_times_ps(timing), np.int64)
        run["passes"], run["busiest_when_idle"] = (
            self._keep(mapping.passes, np.int64),
            mapping.passes.argmax(),
        )

        # Each neuron's entries end with one for the firing itself.
        ends = traffic.synapses.indptr[1:][on_chip]
        channel = np.insert(
            traffic.synapses.indices, ends, len(traffic.source) + mapping.core[on_chip]
        )
        amounts = np.insert(2 * traffic.synapses.data + traffic.messages.data, ends, 2)
        run["entries"] = self._keep(np.column_stack([channel, amounts]), np.uint32)
        run["entry_starts"] = self._keep(
            traffic.synapses.indptr + np.cumsum([0, *on_chip.tolist()]), np.int64
        )

        channels = np.zeros(len(traffic.source) + mapping.n_cores, records.CHANNEL)
        routed, firing = channels[: len(traffic.source)], channels[len(traffic.source) :]
        firing["source"], firing["target"], firing["kind"] = (
            -1,
            np.arange(mapping.n_cores),
            records.FIRING,
        )
        routed["source"], routed["target"], routed["kind"] = (
            traffic.source,
            traffic.target,
            traffic.storage,
        )
        (x, y), (dx, dy) = mapping.sites[traffic.source, :2].T, routes.offsets.T
        routed["first_link"] = 4 * (y * routes.width + x)
        routed["step_x"], routed["hops_x"] = 4 * np.sign(dx), np.abs(dx)
        routed["step_y"], routed["hops_y"] = 4 * routes.width * np.sign(dy), np.abs(dy)
        return channels
