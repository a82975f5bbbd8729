"""Lays a network out for the float engine, and feeds it samples, window by window."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import RangeError
from neurocomp.base.intrinsics import address, barely_used
from neurocomp.ir.model import Dynamics, IntegerDynamics, Variables
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel
from neurocomp.runtime.changes import Change, ScaleNoise, SetWeights
from neurocomp.runtime.floats.cells import Cells, Watch, padded, row_of
from neurocomp.runtime.floats.code import ROW
from neurocomp.runtime.floats.currents import joined_currents
from neurocomp.runtime.floats.engine import GROUP, LINK, PROBE, RUN, advance
from neurocomp.runtime.floats.plastic import PlasticEdges
from neurocomp.runtime.floats.spreading import lay_out
from neurocomp.runtime.floats.waiting import is_current, plan_waiting
from neurocomp.runtime.host import DelayLine, Held, Injector, Port, given_by_host, sample_keys
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.learning import Learnt, Memory
from neurocomp.runtime.recording import Events, Recording, RecordPlan
from neurocomp.runtime.trains import SPARE, draw, table_of


class Paused(NamedTuple):
    """All that one sample carries from a step to the next. It holds no address."""

    steps: int
    cleared: int
    arrays: list[Array]
    numpy_states: list[Variables]
    injected: Held
    delayed: list[DelayLine]
    learning: list[Memory]


class Simulation:
    """It takes up to `samples` at a time, for up to `width` steps. Counts go on over a batch.

    `totals` has each sample's spikes and synaptic events, and `peaks` the most that each
    population sent.
    """

    def __init__(
        self, network: Network, plan: RecordPlan, shape: tuple[int, int], watch: Watch | None
    ) -> None:
        self.network, self.plan, (self.samples, self.width) = network, plan, shape
        sizes = [population.size for population in network.populations]
        self.sent, self.peaks = np.zeros(sum(sizes), np.int64), np.zeros(len(sizes))
        self._kept: list[Array] = []
        self.order, self._waiting = network.update_order(), plan_waiting(network)
        self._queued_counts: list[Array] = []
        self._queued: list[Array] = []
        self._table, self._sent_rows = np.zeros(len(sizes), GROUP), np.zeros(len(sizes), ROW)
        self.groups = dict(zip(self.order, self._table, strict=True))
        self.cells = dict(self._cells(watch))
        self._plastic = PlasticEdges(network, self.cells, self.samples)
        self._events = {
            at: [np.empty(shape[0] * shape[1] * sizes[at], kind) for kind in (np.int64, np.float64)]
            for at in plan.spikes
        }
        leaving: list[list[Projection]] = [[] for _ in sizes]
        for projection in network.projections:
            leaving[projection.source].append(projection)
        for at, projections in enumerate(leaving):
            self._describe(at, projections)
        currents = [p for p in network.projections if is_current(network, p)]
        self._whole = [p for p in currents if self._takes_integers(p)]
        self._currents = [*joined_currents(p for p in currents if not self._takes_integers(p))]
        self._run = np.zeros(1, RUN)
        self._run["groups"], self._run["group_count"] = address(self._table), len(sizes)
        self._run["draw"] = self._table["trains"].any() and draw()
        for name in ("ids", "counts", "values", "scratch"):
            self._run[name] = self._keep(np.zeros(max(sizes) + SPARE))
        self._plastic.describe(self._run, self.groups)

    def _takes_integers(self, p: Projection) -> bool:
        return isinstance(self.cells[p.target].model, IntegerDynamics)

    def _keep(self, array: Array) -> int:
        self._kept.append(array)
        return address(array)

    def _cells(self, watch: Watch | None) -> Iterator[tuple[int, Cells]]:
        network, depths, fed = (
            self.network,
            defaultdict[int, dict[str, int]](dict),
            defaultdict(set),
        )
        for (at, port), depth in self._waiting.rings.items():
            depths[at][port] = depth
        for p in (p for p in network.projections if is_current(network, p)):
            fed[p.target].add(p.port)
        for at, own in enumerate(network.populations):
            if isinstance(own.model, Dynamics):
                yield at, Cells(own.model, own.size, self.samples, depths[at], fed[at], watch)

    def _describe(self, at: int, leaving: Sequence[Projection]) -> None:
        population, group = self.network.populations[at], self.groups[at]
        group["size"], group["peak"] = population.size, address(self.peaks[at:])
        group["sent_counts"] = address(self.sent[self.network.starts[at] :])
        if at in self.cells:
            _describe_cells(group, self.cells[at])
            self._sent_rows[at] = row_of(self.cells[at].sent)
        if "spikes" not in population.variables:
            return
        group["sent"] = address(self._sent_rows[at:])
        if population.trains:
            group["trains"], group["most"] = table_of(population.trains), population.trains.peak
        if at in self._plastic.copies:
            group["copy"] = address(self._plastic.copies[at])
        if at in self._events:
            group["cells"], group["cell_values"] = map(address, self._events[at])
        if depth := self._waiting.queues.get(at):
            self._queued_counts.append(counts := np.zeros(self.samples * depth, np.int64))
            group["queue_depth"], group["queued_counts"] = depth, address(counts)
            for name, kind in (("queued_ids", np.int32), ("queued_values", np.float64)):
                self._queued.append(queue := barely_used(len(counts) * population.size, kind))
                group[name] = address(queue)
        fan_out = sum((p.weights.fan_out() for p in leaving), np.zeros(population.size, np.int64))
        links = [link for p in leaving if not p.plasticity for link in self._links(p)]
        group["links"], group["link_count"] = self._keep(np.array(links, LINK)), len(links)
        group["fan_out"] = self._keep(fan_out)

    def _links(self, p: Projection) -> Iterator[tuple[int, ...]]:
        ring = self._keep(np.array([self.cells[p.target].ring_of(p.port)], ROW))
        exponent = p.format.exponent if p.format else 0
        queued = self._waiting.steps_queued(p)
        if exponent > 0:
            p = p.scaled(2.0**exponent)
        # A negative exponent floors the sum of each delay by itself.
        for delay, weights in p.by_delay() if exponent < 0 else [(p.delay, p.weights)]:
            one = isinstance(delay, int)
            self._kept += (arrays := lay_out(weights, None if one else np.asarray(delay)))
            via_scratch = exponent < 0 or isinstance(weights, Kernel)
            in_ring = int(delay) - queued if one else 0
            yield address(arrays[0]), ring, queued, in_ring, max(-exponent, 0), via_scratch

    def open(self, batch: Batch) -> None:
        """Makes room for what it records and counts."""
        shape = batch.samples, batch.steps
        self.recording = Recording.empty(self.plan, *shape, np.float64, self.network)
        self.totals, self.sent[:], self.peaks[:] = np.zeros((batch.samples, 2), np.int64), 0, 0
        self._run["steps"], self._run["totals"] = batch.steps, address(self.totals)
        self._traced = {key: kept.astype(np.int64) for key, kept in self.plan.traces.items()}
        probes = defaultdict(list)
        for (at, name), kept in self._traced.items():
            out = address(self.recording.traces[at, name])
            probes[at].append((self.cells[at].names.index(name), address(kept), len(kept), out))
        self._probes = {at: np.array(own, PROBE) for at, own in probes.items()}
        for at, own in self._probes.items():
            self.groups[at]["probes"], self.groups[at]["probe_count"] = address(own), len(own)

    def begin(self, part: Batch, first: int) -> None:
        """Starts the samples of the batch from `first` on."""
        self.part, self._lengths, self._keys = part, np.array(part.lengths, np.int64), {}
        self._plastic.begin(self._lengths, self.recording, first)
        self._run["samples"], self._run["first_sample"] = part.samples, first
        self._run["lengths"], self._run["first_step"] = address(self._lengths), 0
        samples = range(part.first_sample, part.first_sample + part.samples)
        for at, population in enumerate(self.network.populations):
            if population.trains or (at in self.cells and self.cells[at].model.streams):
                self._keys[at] = sample_keys(part.seed, samples, at)
                self.groups[at]["keys"] = address(self._keys[at])
        for cells in self.cells.values():
            cells.set_noise_level()
        self._clear(0)

    def _clear(self, step: int) -> None:
        self._run["cleared"] = step
        for cells in self.cells.values():
            cells.clear()
        for counts in self._queued_counts:
            counts[:] = 0
        self._plastic.clear()
        self._injector = Injector(self._whole)
        self._lines = [DelayLine(own.delay) for own in self._currents]

    @property
    def _first_step(self) -> int:
        return int(self._run["first_step"][0])

    def _changing_arrays(self) -> list[Array]:
        of_cells = ((x.states, x.noise, *x.rings.values()) for x in self.cells.values())
        return [*chain(self._queued_counts, self._queued, self._plastic.changing_arrays, *of_cells)]

    def add_to(self, learnt: Learnt) -> None:
        self._plastic.add_to(learnt)

    def paused(self) -> Paused:
        """After its last window."""
        return Paused(
            int(self._lengths[0]),
            int(self._run["cleared"][0]),
            self._changing_arrays(),
            [cells.numpy_state for cells in self.cells.values()],
            self._injector.held(),
            self._lines,
            self._plastic.memories(),
        )

    def resume(self, paused: Paused) -> None:
        """Makes the sample just begun follow on from that one, which stays as it is."""
        self._run["first_step"], self._run["cleared"] = paused.steps, paused.cleared
        self._lengths += paused.steps
        for array, values in zip(self._changing_arrays(), paused.arrays, strict=True):
            array[...] = values
        own = copy.deepcopy(paused._replace(arrays=[]))
        for cells, state in zip(self.cells.values(), own.numpy_states, strict=True):
            cells.numpy_state = state
        self._injector.take_on(own.injected)
        self._lines = own.delayed
        self._plastic.take_on(own.learning)

    def change(self, change: Change) -> None:
        if isinstance(change, SetWeights):
            self._plastic.set(change)
        elif isinstance(change, ScaleNoise):
            for at in self.cells.keys() & change.populations:
                self.cells[at].set_noise_level(change.level)
        else:
            self._clear(self._first_step + change.step)

    def window(self, steps: range) -> None:
        """Runs these steps of the samples at hand."""
        given = self.part.window(self.network, steps.start, steps.stop)
        steps = range(self._first_step + steps.start, self._first_step + steps.stop)
        fed = self._feed(given, steps)
        if len(stages := self._stages()) == 1:
            advance(address(self._run), 0, self._phases, steps.start, steps.stop)
        else:
            for step in steps:
                for stage in stages:
                    stage(step)
        del fed
        for at, (cells, values) in self._events.items():
            held, self.groups[at]["held"] = self.groups[at]["held"], 0
            self.recording.add(at, Events(cells[:held].copy(), values[:held].copy()))
        for at, own in self.cells.items():
            if not np.isfinite(own.states[..., : own.size]).all():
                raise RangeError(
                    f"node {self.network.populations[at].name!r}: by step {steps.stop:,} its state "
                    "is infinite or NaN, even in float; use a smaller dt, or weaker input"
                )

    def _feed(self, given: Mapping[int, Array], steps: range) -> Array | None:
        """Gives what must be kept for as long as these steps run."""
        network = self.network
        sent = given_by_host(network, given, (self.part.samples, len(steps)))
        currents: dict[Port, Any] = self._injector.window(sent)
        for own, line in zip(self._currents, self._lines, strict=True):
            due = line.pass_through(own.given(sent))
            total = own.weights.apply(due.reshape(-1, due.shape[2])).reshape(*due.shape[:2], -1)
            currents[own.port] = currents[own.port] + total if own.port in currents else total
        for (at, port), window in currents.items():
            self.cells[at].feed(port, window, steps.start)
            self._plastic.feed(at, port, window, steps.start)
        spikes = {at: x for at, x in sent.items() if network.populations[at].role != "current"}
        for at in sent.keys() - spikes.keys():
            self.peaks[at] = max(self.peaks[at], float(sent[at].max()), -float(sent[at].min()))
        return self._feed_spikes(spikes, steps.start) if spikes else None

    def _feed_spikes(self, spikes: Mapping[int, Array], start: int) -> Array:
        """In one array, as there may be hundreds of small inputs."""
        fed, inputs = padded(*spikes.values()), list(spikes)
        self._sent_rows[inputs] = row_of(fed, start)
        before = np.cumsum([0, *(own.shape[2] for own in spikes.values())], dtype=np.int64)
        self._sent_rows["base"][inputs] += fed.itemsize * before[:-1]
        return fed

    @property
    def _phases(self) -> int:
        return 2 * len(self.order) + len(self._plastic.in_engine)

    def _stages(self) -> list[Callable[[int], None]]:
        """What a step consists of: runs of the engine's phases, and NumPy's work between them."""
        stages, done, run = list[Callable[[int], None]](), 0, address(self._run)

        def up_to(phase: int) -> None:
            nonlocal done
            first, done = done, phase
            stages.append(lambda step: advance(run, first, phase, step, step + 1))

        for place, at in enumerate(self.order):
            if at in self.cells and not self.cells[at].code:
                up_to(2 * place + 1)
                stages += (*self._plastic.stages_before(at), partial(self._step_in_numpy, at))
        up_to(self._phases)
        return stages + self._plastic.last_stages()

    def _step_in_numpy(self, at: int, step: int) -> None:
        keys, cleared = self._keys.get(at, self._lengths), int(self._run["cleared"][0])
        self.cells[at].step_in_numpy(step, cleared, keys, step < self._lengths)


def _describe_cells(group: Any, cells: Cells) -> None:
    model = cells.model
    group["stride"], group["state_count"] = cells.stride, len(cells.names)
    group["states"], group["initial"] = address(cells.states), address(cells.initial)
    group["fires"], group["graded"] = True, model.graded
    if cells.code:
        group["code"], group["rows"], group["uniform"] = (
            cells.code,
            address(cells.rows),
            address(cells.uniform),
        )
        group["streams"], group["noise"] = model.streams, address(cells.noise)
    if model.clears:
        group["interval"], group["first_clear"] = model.clears.interval, model.clears.first
