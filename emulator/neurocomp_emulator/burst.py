"""Prepares a machine for single steps in which Python has no part, and takes it back after them."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address, aligned
from neurocomp.base.limits import MAX_SPIKE_COUNT, MAX_STEPS
from neurocomp.ir.learner import CLIPPED, CLIPPED_FACTORS
from neurocomp.runtime.backend import Terms
from neurocomp.runtime.floats.spreading import lay_out
from neurocomp.runtime.host import CARRY_BITS, Held, Injector, Port
from neurocomp.runtime.inputs import input_nodes, paired_sources
from neurocomp.runtime.recording import default_variable
from neurocomp_emulator import records as r
from neurocomp_emulator.burst_step import BURST, LINE, OUTPUT, PORT, take_step
from neurocomp_emulator.engine import advance
from neurocomp_emulator.machine import Machine

_LOGGED_CELLS, _MOST_STEPS, _MOST_WHILE_LEARNING = 2**20, 4096, 512


class Layout:
    """What all bursts on one machine share: its tiles for one thread, and a step's buffers."""

    def __init__(self, machine: Machine, injector: Injector) -> None:
        self.machine, self.injector, self.circuit = machine, injector, machine.circuit
        self._kept: list[Array] = []
        self.record, self.tiles = np.zeros(1, BURST), machine.tiles.copy()
        self.tiles[["worker", "events", "first_probe", "last_probe"]] = 0
        self._inputs()
        self._currents()
        self.record["outputs"] = self._keep(outputs := np.array(list(self._outputs()), OUTPUT))
        self.record["output_count"], self.record["engine"] = len(outputs), advance()

    def _keep(self, array: Array) -> int:
        self._kept.append(array)
        return address(array)

    def _inputs(self) -> None:
        circuit, nodes = self.circuit, input_nodes(self.circuit).values()
        spots = [circuit.starts[n.population] + np.arange(n.start, n.start + n.size) for n in nodes]
        self.owners = np.repeat([n.population for n in nodes], [n.size for n in nodes]).astype(
            np.int64
        )
        self.whole = np.array([group.role != "current" for group in circuit.populations])[
            self.owners
        ]
        self.record["spots"] = self._keep(np.concatenate([[], *spots]).astype(np.int32))
        self.record["whole"], elements = address(self.whole), circuit.starts[-1]
        for name in ("counts", "reals", "ids", "values", "scratch"):
            self.record[name] = self._keep(np.zeros(elements + 1))
        hosts = self.tiles["on_host"] == 1
        self.tiles["feed_bytes"][hosts] = 4
        self.tiles["feed"][hosts] = (
            self.record["counts"] + 4 * circuit.starts[self.tiles["population"][hosts]]
        )

    def _currents(self) -> None:
        circuit, tilings, by_port = self.circuit, self.machine.tables.tilings, defaultdict(list)
        for number, (p, *_) in enumerate(self.injector.lines):
            by_port[p.target, p.port].append(number)
        self.carried: dict[Port, Array] = {}
        self.pending: dict[int, Array] = {}
        lines, ports = list[tuple[int, ...]](), []
        for at in sorted({target for target, _ in by_port}):
            names, size = circuit.on_chip[at].step.ports, circuit.populations[at].size
            fed = [name for name in names if (at, name) in by_port]
            feed, own = (
                self._keep(np.zeros((len(fed), size), np.int32)),
                self.tiles[tilings[at].tiles],
            )
            own["feed"], own["fed_ports"] = feed, sum(1 << names.index(name) for name in fed)
            for row, name in enumerate(fed):
                first, self.carried[at, name] = len(lines), np.zeros(size, np.int64)
                lines += map(self._line, by_port[at, name])
                places = address(self.carried[at, name]), self._keep(tilings[at].place)
                ports.append((first, len(lines), size, *places, feed + 4 * row * size))
        self.record["lines"], self.record["line_count"] = (
            self._keep(np.array(lines, LINE)),
            len(lines),
        )
        self.record["ports"], self.record["port_count"] = (
            self._keep(np.array(ports, PORT)),
            len(ports),
        )
        self.record["largest"] = self.injector.largest

    def _line(self, number: int) -> tuple[int, ...]:
        p, weights, line = self.injector.lines[number]
        self._kept += (arrays := lay_out(weights))
        (targets, sources), first = weights.shape, int(self.circuit.starts[p.source])
        self.pending[number] = np.zeros((line.steps + 1, targets), np.int64)
        buffers = self._keep(np.zeros(targets)), address(self.pending[number])
        return address(arrays[0]), first, sources, line.steps, *buffers

    def _outputs(self) -> Iterator[tuple[int, int, int]]:
        circuit, nodes = self.circuit, [self.circuit.nodes[n] for n in self.circuit.nodes.outputs]
        total, first, places = sum(node.size for node in nodes), 0, {}
        for node in nodes:
            if node.population not in places:
                places[node.population] = np.full(circuit.populations[node.population].size, total)
            places[node.population][node.span] = np.arange(first, first := first + node.size)
        for at, own in places.items():
            tiling, variable, row = (
                self.machine.tables.tilings[at],
                default_variable(circuit.populations[at].variables),
                0,
            )
            if variable != "spikes":
                row = r.state_row(
                    circuit.on_chip[at].step, circuit.on_chip[at].views[variable].state
                )
            for tile in range(tiling.count):
                stored = own[tiling.order[tiling.span(tile)]].astype(np.int32)
                yield tiling.first_tile + tile, row, self._keep(stored)


class Burst:
    """Until it is closed, nothing else may change the machine or the injector."""

    def __init__(self, layout: Layout, first_step: int, terms: Terms) -> None:
        self.layout, self.first_step, machine = layout, first_step, layout.machine
        self.record, width = layout.record.copy(), len(layout.owners)
        longest = _MOST_WHILE_LEARNING if machine.learners else _MOST_STEPS
        most = min(terms.steps, longest, _LOGGED_CELLS // (width + 1) + 1)
        self._log, self.counts = np.empty((most, width)), aligned(2 * r.SAMPLE_COUNTS, np.int64)
        self._arrays = {"log": self._log, **self._bounds(terms), "run": self._run()}
        self._arrays["watched"] = np.array(list(self._watched(terms)), np.int64)
        for name, array in self._arrays.items():
            self.record[name] = address(array)
        self.record[["most", "first_step", "watched_count"]] = (
            most,
            first_step,
            len(self._arrays["watched"]),
        )
        layout.tiles["kernel"] = machine.tables.kernels(machine.peaks)
        self._draws = copy.deepcopy([learner.draws for learner in machine.learners])
        for learner in machine.learners:
            learner.prepare(most, {})
        held = layout.injector.held()
        for port, carried in layout.carried.items():
            carried[:] = np.ravel(held.carried.get(port, 1 << (CARRY_BITS - 1)))
        for number, ring in layout.pending.items():
            ring[:-1] = 0 if (pending := held.pending[number]) is None else pending[0]
        self.step = partial(take_step, address(self.record))

    def _bounds(self, terms: Terms) -> dict[str, Array]:
        """What is beyond them needs other kernels, is cut, or is an error."""
        layout, circuit = self.layout, self.layout.circuit
        peaks, paired = np.zeros(len(circuit.populations)), paired_sources(circuit)
        for at, peak in layout.machine.peaks.items():
            group = circuit.populations[at]
            most = 1 if at in paired else group.cap or MAX_SPIKE_COUNT
            peaks[at] = peak if group.role == "current" else min(peak, most)
        own = peaks[layout.owners]
        return {
            "low": np.maximum(terms.low, -own * ~layout.whole),
            "high": np.minimum(terms.high, own),
        }

    def _run(self) -> Array:
        run, self._length = self.layout.machine.runs[:1].copy(), np.array([MAX_STEPS], np.int64)
        run[["team", "samples", "window", "finish"]] = 1, 1, 1, 0
        run[["address", "tiles"]] = address(run), address(self.layout.tiles)
        run[["lengths", "per_sample"]] = address(self._length), address(self.counts)
        return run

    def _watched(self, terms: Terms) -> Iterator[tuple[int, int]]:
        """The address of each counter, and the most that it may come to."""
        machine = self.layout.machine
        for field, populations in (
            (r.OVERFLOWS, terms.overflows),
            (r.SATURATIONS, terms.saturations),
        ):
            for at in populations:
                for memory in machine.tiles["memory"][machine.tables.tilings[at].tiles].tolist():
                    yield memory + 8 * field, 0
        for strain in (machine.learners[number].strain for number in terms.learners):
            yield address(strain[CLIPPED:]), strain[CLIPPED] + terms.clips
            yield address(strain[CLIPPED_FACTORS:]), strain[CLIPPED_FACTORS]

    @property
    def inputs(self) -> Array:
        """A row for each step that was taken."""
        return self._log[: self.record["taken"][0]]

    def close(self) -> None:
        """Gives the injector and the learners the state that these steps have led to."""
        self.record["closed"] = 1
        layout, taken = self.layout, len(self.inputs)
        for learner, draws in zip(layout.machine.learners, self._draws, strict=True):
            learner.draws = draws
            draws.take(taken)
        rings = (layout.pending[number] for number in range(len(layout.pending)))
        pending: list[Array | None] = [np.roll(ring, -taken, axis=0)[None, :-1] for ring in rings]
        carried = {port: own[None, None].copy() for port, own in layout.carried.items()}
        layout.injector.take_on(Held(pending, carried))
