"""Stepping for a backend that can only run from the start."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import BackendError
from neurocomp.runtime.backend import Job, Setup
from neurocomp.runtime.changes import Change
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.recording import Events, Recording
from neurocomp.runtime.tally import Tally


class _Past(NamedTuple):
    batch: Batch
    recording: Recording
    tally: Tally


@dataclass
class RestartingStepper:
    """Keeps the inputs, and runs all of them again at each call. That is exact, and slow.

    Its state is one value that is replaced whole, so copies and interrupts are safe.
    """

    run: Callable[[Job], tuple[Recording, Tally]]
    setup: Setup
    _past: _Past | None = None

    @property
    def steps(self) -> int:
        return self._past.batch.steps if self._past else 0

    def reset(self) -> None:
        self._past = None

    def advance(self, batch: Batch) -> tuple[Recording, Tally]:
        circuit, plan, first = self.setup.mapping.circuit, self.setup.plan, self.steps
        whole, arrays = first + batch.steps, {}
        given = batch.window(circuit, 0, batch.steps)
        for name, node in input_nodes(circuit).items():
            rows = arrays[name] = np.zeros((1, whole, node.size))
            rows[:, :first] = self._past.batch.arrays[name] if self._past else 0
            rows[:, first:] = given[node.population][..., node.span] if name in batch.arrays else 0
        states = {
            (at, name): np.arange(circuit.populations[at].size)
            for at, neurons in circuit.on_chip.items()
            for name in neurons.views
        }
        longer = Batch(arrays, whole, np.array([whole]), batched=False, seed=self.setup.seed)
        job = Job(self.setup.mapping, longer, replace(plan, traces=states), self.setup.options)
        past = self._past = _Past(longer, *self.run(job))

        latest = Recording.empty(replace(plan, traces={}), 1, batch.steps, np.int32)
        latest.learnt = past.recording.learnt
        latest.learning = {key: x[:, first:] for key, x in past.recording.learning.items()}
        latest.traces = {
            key: past.recording.traces[key][:, first:, kept] for key, kept in plan.traces.items()
        }
        for at, chunks in past.recording.spikes.items():
            for chunk in chunks:
                cells = chunk.cells - first * circuit.populations[at].size
                values = None if chunk.values is None else chunk.values[cells >= 0]
                latest.add(at, Events(cells[cells >= 0], values))
        return latest, past.tally

    def read(self, population: int, state: str) -> Array:
        circuit = self.setup.mapping.circuit
        neurons = circuit.on_chip[population]
        if self._past is None:
            return np.resize(neurons.initial[state], circuit.populations[population].size)
        name = next(name for name, view in neurons.views.items() if view.state == state)
        return np.asarray(self._past.recording.traces[population, name][0, -1])

    def learnt(self, number: int, variable: str) -> Array:
        if self._past:
            return np.asarray(self._past.recording.learnt[number, variable][0])
        start = self.setup.mapping.circuit.plastic[number].learning.start
        return start.get(variable, 0 * start["weights"])

    def change(self, change: Change) -> None:
        raise BackendError(
            "this backend runs a session again from its start at each call, and so cannot change "
            "it on the way; use the emulator"
        )

    def tally(self) -> Tally:
        sizes = [group.size for group in self.setup.mapping.circuit.populations]
        return self._past.tally if self._past else Tally.zeros(np.zeros(1, np.int64), sizes)
