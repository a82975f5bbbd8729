"""The mutable state of one sample at a time, and the calls into the engine that advance it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.intrinsics import address, aligned, barely_used
from neurocomp.base.limits import MAX_STEPS
from neurocomp.ir.interpreter import FULL_NOISE
from neurocomp.ir.learner import STRAINS, SharedDraws
from neurocomp.runtime.changes import Change, ScaleNoise, SetWeights
from neurocomp.runtime.host import Port, sample_keys
from neurocomp.runtime.recording import Events, Recording, RecordPlan
from neurocomp.runtime.tally import SampleCounts, Tally
from neurocomp.runtime.trains import draw
from neurocomp_emulator import records as r
from neurocomp_emulator.crew import Crew
from neurocomp_emulator.digests import SUMS
from neurocomp_emulator.fetching import FETCHED_WORDS
from neurocomp_emulator.learners import Learner
from neurocomp_emulator.learning import learn
from neurocomp_emulator.slowest import CORE_ROWS
from neurocomp_emulator.tables import Tables
from neurocomp_emulator.team import ways_to_wait


class MachineState(NamedTuple):
    """What a machine has come to hold, without its addresses, so that another can take it on."""

    arrays: list[Array]
    peaks: dict[int, float]
    steps_counted: int
    cleared: int
    draws: list[SharedDraws]


class Machine:
    """`halt` is a flag that stops the engine within a step, leaving the state unusable."""

    def __init__(self, tables: Tables, plan: RecordPlan, team: int, halt: Array) -> None:
        self.tables, self.plan, self.team, self.halt = tables, plan, team, halt
        self.circuit, self.tiles = tables.circuit, tables.tiles.copy()
        self._arrays: list[Array] = []
        self.peaks = {
            at: 1.0
            for at, group in enumerate(self.circuit.populations)
            if not (group.neurons or group.trains or group.repeats)
        }
        self._kernels: Array | None = None
        self._event_rows = self._steps_counted = 0
        self._allocate_state()
        self.probes, self._probed = self._make_probes()
        self.runs = self._make_runs()
        self._crew = Crew(tables, self.tiles, self.runs, halt)
        self.learners = self._make_learners()
        self._set_noise_level(self.circuit.on_chip, FULL_NOISE)

    def state(self) -> MachineState:
        """A copy of all that lasts from one call of `advance` to the next."""
        arrays = [array.copy() for array in self._arrays]
        draws = copy.deepcopy([learner.draws for learner in self.learners])
        return MachineState(arrays, dict(self.peaks), self._steps_counted, self.cleared, draws)

    def restore(self, state: MachineState) -> None:
        """Takes on the state of a machine with the same program, plan and team."""
        if [array.shape for array in state.arrays] != [array.shape for array in self._arrays]:
            raise InputError("the session's state does not suit this version of the emulator")
        for own, given in zip(self._arrays, state.arrays, strict=True):
            own[:] = given
        self.peaks, self._steps_counted = dict(state.peaks), state.steps_counted
        self.runs["cleared"] = state.cleared
        for learner, draws in zip(self.learners, copy.deepcopy(state.draws), strict=True):
            learner.draws = draws

    @property
    def cleared(self) -> int:
        """The step before which the neurons were last cleared, or began."""
        return int(self.runs["cleared"][0])

    def begin(self, seed: int, samples: range) -> None:
        """Says which samples come next. Where anything learns, they come one at a time."""
        self.runs["cleared"], self._noise_keys = 0, []
        for at in self.tables.drawing:
            self._noise_keys.append(sample_keys(seed, samples, at))
            self.tiles["noise_keys"][self.tables.tilings[at].tiles] = address(self._noise_keys[-1])
        for learner in self.learners:
            learner.begin()

    def change(self, change: Change) -> None:
        """Does what the host asks for, before the next step."""
        if isinstance(change, SetWeights):
            self.learners[change.number].set(change)
        elif isinstance(change, ScaleNoise):
            self._set_noise_level(change.populations, change.level)
        else:
            self.runs["cleared"] = change.step
            for learner in self.learners:
                learner.clear()

    def _set_noise_level(self, populations: Iterable[int], level: int) -> None:
        for at in populations:
            self.memory[self._headers[self.tables.tilings[at].tiles] + r.NOISE_LEVEL] = level

    def _make_learners(self) -> list[Learner]:
        if not self.tables.learners:
            return []
        runs, self._learning = self.runs, np.zeros(len(self.tables.learners), r.LEARNER)
        runs["learn"] = learn()
        runs["learners"], runs["learner_count"] = address(self._learning), len(self._learning)
        pairs = zip(self.tables.learners, self._learning, strict=True)
        return [Learner(tables, record, self._keep) for tables, record in pairs]

    def store_weights(self, recording: Recording, sample: int, steps: int) -> None:
        """Gives the recording what has been learnt, and the tags that the rule leaves alone."""
        for (number, name), learnt in recording.learnt.items():
            learnt[sample] = self.learners[number].read(name)
        for (number, name), rows in recording.learning.items():
            if name in (own := self.learners[number]).own.start and name not in own.names:
                rows[sample, :steps] = own.read(name)

    def _keep(self, count: int, dtype: Any = np.int64) -> Array:
        self._arrays.append(aligned(count, dtype))
        return self._arrays[-1]

    def _allocate_state(self) -> None:
        tiles = self.tiles
        rows = r.STATES + tiles["states"] + tiles["ring"] * tiles["ports"] + tiles["spare_rows"]
        rows *= 1 - tiles["on_host"]
        words = r.HEADER + rows * tiles["stride"] // 2
        self._headers = np.cumsum(words) - words
        self.memory = self._keep(int(words.sum()))
        tiles["memory"] = address(self.memory) + 8 * self._headers
        # A slot must outlive its last delivery and its accounting, while others run a stride ahead.
        # Accounting comes a stride late, and may still be at it when the next one is over.
        stride, links = int(self.tables.run["stride"][0]), self.tables.links
        needed = np.full(len(tiles), self.circuit.lag + self.team + (stride - 1) * (self.team > 1))
        np.maximum.at(needed, links["source"], links["delay"])
        np.maximum.at(needed, tiles["repeats"], tiles["repeated_after"])
        for p in self.circuit.plastic:
            own = self.tables.tilings[p.source].tiles
            needed[own] = needed[own].clip(min=p.longest_delay)
        tiles["depth"] = 2 ** np.ceil(np.log2(needed + 3 * stride))
        sizes = tiles["slot_bytes"] * tiles["depth"]
        self._arrays.append(history := barely_used(int(sizes.sum()) // 8, np.int64))
        tiles["history"] = address(history) + np.cumsum(sizes) - sizes

    def _make_probes(self) -> tuple[Array, list[tuple[int, str]]]:
        found = []
        for (population, variable), kept in self.plan.traces.items():
            neurons, tiling = self.circuit.on_chip[population], self.tables.tilings[population]
            row = r.state_row(neurons.step, neurons.views[variable].state)
            tiles, places = np.divmod(tiling.place[kept], tiling.tile_size)
            for tile in np.unique(tiles):
                columns = np.flatnonzero(tiles == tile).astype(np.int32)
                self._arrays += [own := places[columns].astype(np.int32), columns]
                probe = (row, len(own), address(own), address(columns), 0, len(kept))
                found.append((tiling.first_tile + tile, probe, (population, variable)))
        found.sort(key=lambda entry: entry[0])
        owners, numbers = [tile for tile, _, _ in found], np.arange(len(self.tiles))
        self.tiles["first_probe"] = np.searchsorted(owners, numbers, "left")
        self.tiles["last_probe"] = np.searchsorted(owners, numbers, "right")
        return np.array([probe for _, probe, _ in found], r.PROBE), [key for _, _, key in found]

    def _make_runs(self) -> Array:
        runs = np.repeat(self.tables.run, self.team)
        self._sent, self._active = (
            self._keep(len(self.tables.order)),
            self._keep(len(self.tables.order)),
        )
        runs["worker"], runs["team"] = np.arange(self.team), self.team
        runs["address"] = address(runs) + runs.itemsize * runs["worker"]
        runs["tiles"], runs["probes"] = address(self.tiles), address(self.probes)
        runs["draw"] = draw() if self.tiles["trains"].any() else 0
        runs["sent"], runs["halt"] = address(self._sent), address(self.halt)
        runs["arrivals"] = address(self._keep(32 * self.team))
        for name, value in ways_to_wait().items():
            runs[name] = value
        populations = len(self.circuit.populations)
        # The second half of `critical` is for a sample's last steps, which `reopen` takes back.
        sizes = {
            "overflows": populations,
            "saturations": populations,
            "critical": 2 * r.KINDS_OF_WORK,
        }
        self._counters = {name: [self._keep(size) for _ in runs] for name, size in sizes.items()}
        for name, arrays in self._counters.items():
            runs[name] = [address(array) for array in arrays]
        bundles, cores = len(self.tables.channels) // r.BUNDLE + 1, runs["cores"][0] + 1
        scratch = {"loads": 2 * r.BUNDLE * bundles, "listed": bundles, "touched": bundles}
        scratch |= {"core_loads": CORE_ROWS * cores, "fetched": FETCHED_WORDS, "digest_sums": SUMS}
        scratch["drawn_again"] = (
            self.tiles["slot_bytes"][self.tiles["trains"] != 0].max(initial=0) // 8
        )
        scratch["link_loads"] = runs["mesh_links"][0] + runs["mesh_row"][0]
        self._scratch = {
            name: [barely_used(int(size), np.int64) for _ in runs] for name, size in scratch.items()
        }
        for name, arrays in self._scratch.items():
            runs[name] = [address(array) for array in arrays]
        return runs

    def advance(
        self,
        sent: Mapping[int, Array],
        injected: Mapping[Port, Array],
        lengths: Array,
        steps: range,
        into: tuple[Recording, int, int],
        pool: Executor | None,
    ) -> Array:
        """Runs `steps` of each sample, and returns (samples, 2, counts): those of
        the steps that are over, and those of the last steps of a sample that ends here.

        `into` holds the recording, its row for the first sample's step 0, and its rows per sample.
        """
        if steps.start == 0:
            if self._steps_counted + lengths.sum() > MAX_STEPS:
                self._empty_activity()
            self._steps_counted += lengths.sum()
        fed = self._feed(sent, injected)
        recording, first_row, rows = into
        self._make_room_for_events(max(len(lengths) * len(steps), 1))
        self.probes["out"] = [address(recording.traces[key]) for key in self._probed]
        for number, learner in enumerate(self.learners):
            own = {name: out for (at, name), out in recording.learning.items() if at == number}
            learner.prepare(len(steps), own)
        lengths, runs = np.ascontiguousarray(lengths, np.int64), self.runs
        per_sample = np.zeros((self.team, len(lengths), 2, r.SAMPLE_COUNTS), np.int64)
        runs["samples"], runs["lengths"], runs["finish"] = (
            len(lengths),
            address(lengths),
            steps.stop >= lengths.max(),
        )
        runs["start"], runs["stop"], runs["window"] = steps.start, steps.stop, len(steps)
        runs["first_row"], runs["steps"] = first_row, rows
        runs["per_sample"] = [address(own) for own in per_sample]
        self._crew.advance(pool)
        del fed  # The engine has read it through raw addresses.
        self._collect_events(recording, first_row + steps.start)
        return np.asarray(per_sample.sum(axis=0))

    def _feed(self, sent: Mapping[int, Array], injected: Mapping[Port, Array]) -> list[Array]:
        fed, tilings = [], self.tables.tilings
        for at, values in sent.items():
            peak = max(
                1.0 if values.dtype == bool else float(values.max()),
                -float(values.min()) if at not in tilings else 0,
                self.peaks[at],
            )
            self.peaks[at] = 2.0 ** math.ceil(math.log2(peak))
            if at in tilings:
                fed.append(np.ascontiguousarray(values))
                own = self.tiles[tilings[at].tiles]
                own["feed"], own["feed_bytes"] = address(fed[-1]), values.itemsize
                own["feed_peak"] = self.peaks[at]
        for at in {target for target, _ in injected}:
            names, tiling = self.circuit.on_chip[at].step.ports, tilings[at]
            ports = [number for number, name in enumerate(names) if (at, name) in injected]
            stacked = np.stack([injected[at, names[port]] for port in ports], axis=2)
            fed.append(stacked.take(tiling.order, axis=3) if tiling.channels > 1 else stacked)
            own = self.tiles[tiling.tiles]
            own["feed"], own["fed_ports"] = address(fed[-1]), sum(1 << port for port in ports)
        if (kernels := self.tables.kernels(self.peaks)) is not self._kernels:
            self.tiles["kernel"] = self._kernels = kernels
        return fed

    def _make_room_for_events(self, rows: int) -> None:
        """Room for every neuron to fire in every step. Only what is written takes memory."""
        if rows <= self._event_rows:
            return
        tiles, self._event_rows = self.tiles, rows
        sizes = np.isin(tiles["population"], list(self.plan.spikes)) * tiles["size"] * rows
        self._valued = (tiles["on_host"] | tiles["graded"]) * (sizes > 0)
        self._event_starts = np.cumsum(sizes) - sizes
        self._cells = barely_used(int(sizes.sum()), np.int32)
        self._values = barely_used(int(sizes.sum() * self._valued.any()), np.int32)
        tiles["events"] = (address(self._cells) + 4 * self._event_starts) * (sizes > 0)
        tiles["event_values"] = (address(self._values) + 4 * self._event_starts) * self._valued

    def _collect_events(self, recording: Recording, first_row: int) -> None:
        """The engine counts cells from its window's start, so several samples must fill theirs."""
        counts = self.memory[self._headers + r.EVENTS]
        self.memory[self._headers + r.EVENTS] = 0
        for tile in np.flatnonzero(counts).tolist():
            own = slice(self._event_starts[tile], self._event_starts[tile] + counts[tile])
            values = self._values[own].copy() if self._valued[tile] else None
            population, size = self.tiles[["population", "population_size"]][tile].item()
            recording.add(population, Events(self._cells[own].copy(), values, first_row * size))

    def _row(self, tile: int, row: int) -> Array:
        start = 2 * (self._headers[tile] + r.HEADER) + row * self.tiles["stride"][tile]
        return self.memory.view(np.int32)[start : start + self.tiles["size"][tile]]

    def read(self, population: int, state: str) -> Array:
        step, tiling = self.circuit.on_chip[population].step, self.tables.tilings[population]
        row, tiles = r.state_row(step, state), range(len(self.tiles))
        return np.asarray(
            np.concatenate([self._row(tile, row) for tile in tiles[tiling.tiles]])[tiling.place]
        )

    def _empty_activity(self) -> None:
        """Moves the engine's 32-bit counters into wider ones."""
        for tile in np.flatnonzero(self.tiles["on_host"] == 0).tolist():
            counted, first = self._row(tile, r.ACTIVE), self.tiles["first"][tile]
            self._active[first : first + len(counted)] += counted
            counted[:] = 0
        self._steps_counted = 0

    def reopen(self) -> None:
        """Takes back the time booked for a sample's last steps, as the sample is to go on."""
        for critical in self._counters["critical"]:
            critical[r.KINDS_OF_WORK :] = 0

    def strain(self) -> Array:
        """That of each learner, in the present sample."""
        return np.array([learner.strain for learner in self.learners], np.int64).reshape(
            -1, len(STRAINS)
        )

    def tally(self, lengths: Array, per_sample: Array) -> Tally:
        """It may share its arrays with the machine."""
        self._empty_activity()
        sent, active = self._sent, self._active
        if any(tiling.channels > 1 for tiling in self.tables.tilings.values()):
            sent, active = sent.copy(), active.copy()
        for population, tiling in self.tables.tilings.items():
            for counts in (sent, active) if tiling.channels > 1 else ():
                counts[self.circuit.span(population)] = counts[self.circuit.span(population)][
                    tiling.place
                ]
        overflows, saturations, critical = (np.sum(own, axis=0) for own in self._counters.values())
        of_samples, critical = SampleCounts(*per_sample.T), critical.reshape(2, -1).sum(axis=0)
        learnt = tuple(learner.updates.copy() for learner in self.learners)
        totals = sent, active, overflows, saturations, critical
        return Tally(lengths, of_samples, *totals, learnt, self.strain()[None])
