"""One sample whose state lasts between calls; `neurocomp.api.session` is its public face."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.intrinsics import aligned
from neurocomp.base.shield import Shield
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.backend import Setup, Terms, require_options
from neurocomp.runtime.changes import Change
from neurocomp.runtime.host import Held, Injector, given_by_host
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.tally import Tally
from neurocomp_emulator.burst import Burst, Layout
from neurocomp_emulator.machine import Machine, MachineState
from neurocomp_emulator.records import SAMPLE_COUNTS
from neurocomp_emulator.runner import rows_at_once, team_size, thread_count
from neurocomp_emulator.tables import tables_for

_MOST_FOR_ONE_THREAD = 2**18  # Neurons.
_WORK_AT_ONCE = 2**30  # Synapses and neurons, times steps: what an interrupt may have to wait for.


class _State(NamedTuple):
    team: int
    steps: int
    counts: Array
    held: Held
    machine: MachineState


class Stepper:
    """Advances one sample on request. It can be copied, pickled, and interrupted at any time.

    If `strict`, it refuses a current that would wrap the accumulator, before anything changes.
    """

    _machine: Machine
    _injector: Injector
    _layout: Layout | None
    _burst: Burst | None

    def __init__(
        self, mapping: Mapping, plan: RecordPlan, seed: int, threads: int | None, strict: bool
    ) -> None:
        self.bits = mapping.chip.arithmetic.accumulator_bits if strict else 32
        # Waking a team costs more than a step of a small network.
        shared = threads is not None or mapping.core.size > 2**16
        self._build(mapping, plan, seed, team_size(mapping, thread_count(threads)) if shared else 1)

    def _build(self, mapping: Mapping, plan: RecordPlan, seed: int, team: int) -> None:
        self.mapping, self.plan, self.seed, self.team = mapping, plan, seed, team
        self.tables, self._shield = tables_for(mapping, team), Shield()
        work = self.tables.synapses + 8 * mapping.core.size + 2**10
        self._width = max(1, min(rows_at_once(self.tables, plan), _WORK_AT_ONCE // work))
        self._burst = None
        self._reset()

    def __getstate__(self) -> tuple[Mapping, RecordPlan, int, int, _State]:
        return self.mapping, self.plan, self.seed, self.bits, self._shield.do(self._state)

    def __setstate__(self, saved: tuple[Mapping, RecordPlan, int, int, _State]) -> None:
        mapping, plan, seed, self.bits, state = saved
        self._build(mapping, plan, seed, state.team)
        self._steps, self._counts = state.steps, state.counts
        self._injector.take_on(state.held)
        self._machine.restore(state.machine)

    @property
    def steps(self) -> int:
        """The steps taken since the last reset."""
        self._shield.settle()
        return self._taken()

    def _taken(self) -> int:
        burst = self._burst
        return burst.first_step + len(burst.inputs) if burst else self._steps

    def reset(self) -> None:
        """Returns to the initial state."""
        self._shield.do(self._reset)

    def advance(self, batch: Batch) -> tuple[Recording, Tally]:
        """Runs on, and gives these steps' recording with the tally of all steps so far.

        This thread hands over one window at a time, so an interrupt ends the run after a window.
        """
        circuit, width = self.mapping.circuit, self._width
        starts = range(0, batch.steps, width)
        fed = max((array.shape[1] for array in batch.arrays.values()), default=0)
        # Bad input must leave the state as it was. A lone window is checked as it is run.
        for start in range(0, min(fed, batch.steps), width) if len(starts) > 1 else ():
            self._injector.check(batch.window(circuit, start, min(start + width, batch.steps)))
        recording = Recording.empty(self.plan, 1, batch.steps, np.int32, self.mapping.circuit)

        def window(given: dict[int, Array], rows: range) -> Tally | None:
            self._advance(given, rows, recording, batch.steps)
            if rows.stop < batch.steps:
                return None
            self._machine.store_weights(recording, 0, batch.steps)
            return self._tally()

        tally = None
        for start in starts:
            stop = min(start + width, batch.steps)
            # After an interrupt, the caller may reuse its arrays while the window still runs.
            given = {at: x.copy() for at, x in batch.window(circuit, start, stop).items()}
            tally = self._shield.do(partial(window, given, range(start, stop)))
        assert tally is not None
        return recording, tally

    def burst(self, terms: Terms) -> Burst | None:
        """None where a team takes the steps so much faster that the bookkeeping does not show."""

        def begin() -> Burst:
            self._catch_up()
            self._layout = self._layout or Layout(self._machine, self._injector)
            self._burst = Burst(self._layout, self._steps, terms)
            return self._burst

        alone = self.team == 1 or self.mapping.core.size <= _MOST_FOR_ONE_THREAD
        return self._shield.do(begin) if alone else None

    def read(self, population: int, state: str) -> Array:
        """The present integers of one state variable."""
        return self._shield.do(partial(self._read, population, state))

    def learnt(self, number: int, variable: str) -> Array:
        """The present weights or tags of a plastic projection."""
        return self._shield.do(lambda: self._machine.learners[number].read(variable))

    def change(self, change: Change) -> None:
        """Does it before the next step."""

        def apply() -> None:
            self._catch_up()
            self._injector.change(change)
            self._machine.change(change)

        self._shield.do(apply)

    def tally(self) -> Tally:
        """What was counted since the last reset."""
        return self._shield.do(self._tally)

    def _reset(self) -> None:
        if self._burst:
            self._burst.close()
        self._burst = None
        self._layout = None
        machine = Machine(self.tables, self.plan, self.team, aligned(1, np.int64))
        machine.begin(self.seed, range(1))
        self._machine, self._injector = machine, Injector(self.mapping.circuit.injected, self.bits)
        self._steps, self._counts = 0, np.zeros((1, 2, SAMPLE_COUNTS), np.int64)

    def _require_whole(self) -> None:
        if self._machine.halt[0]:
            raise InputError("the session failed in the middle of a run; reset() it")

    def _catch_up(self) -> None:
        """Closes any burst, and finishes its counts as after a run."""
        self._require_whole()
        if not (burst := self._burst):
            return
        burst.close()
        self._counts += burst.counts.reshape(2, -1)
        self._steps += len(burst.inputs)
        self._burst = None
        if len(burst.inputs):
            nothing = Recording.empty(self.plan, 1, 0, np.int32)
            self._run({}, range(self._steps, self._steps), (nothing, 0, 0))

    def _advance(
        self, given: dict[int, Array], rows: range, recording: Recording, total: int
    ) -> None:
        self._catch_up()
        self._injector.check(given)
        steps = range(self._steps, self._steps + len(rows))
        sent = given_by_host(self.mapping.circuit, given, (1, len(rows)))
        self._run(sent, steps, (recording, rows.start - steps.start, total))

    def _run(self, sent: dict[int, Array], steps: range, into: tuple[Recording, int, int]) -> None:
        machine = self._machine
        try:
            injected = self._injector.window(sent) if steps else {}
            machine.reopen()
            self._counts[:, 1] = 0
            with ThreadPoolExecutor(self.team - 1) if self.team > 1 else nullcontext() as pool:
                length = np.array([steps.stop])
                self._counts += machine.advance(sent, injected, length, steps, into, pool)
        except BaseException:
            machine.halt[0] = 1
            raise
        self._steps = steps.stop

    def _read(self, population: int, state: str) -> Array:
        self._require_whole()
        if self._taken() > self._machine.cleared:
            return self._machine.read(population, state)
        circuit = self.mapping.circuit
        initial = circuit.on_chip[population].initial[state]
        return np.resize(initial, circuit.populations[population].size)

    def _tally(self) -> Tally:
        self._catch_up()
        shared = self._machine.tally(np.array([self._steps], np.int64), self._counts.sum(axis=1))
        return replace(shared, sent=shared.sent.copy(), active=shared.active.copy())

    def _state(self) -> _State:
        self._catch_up()
        machine = self._machine.state()
        return _State(self.team, self._steps, self._counts.copy(), self._injector.held(), machine)


def start(setup: Setup) -> Stepper:
    """Begins a session."""
    require_options(setup.options, "threads")
    threads = setup.options.get("threads")
    return Stepper(setup.mapping, setup.plan, setup.seed, threads, setup.strict)
