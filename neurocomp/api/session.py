"""A run that is stepped, read, fed and reset by its caller."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.api.executable import Executable
from neurocomp.api.result import Result
from neurocomp.api.rows import InputRow, OutputRow
from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import BackendError, InputError, choices
from neurocomp.base.limits import MAX_STEPS
from neurocomp.cost.counts import Counts, Ledger
from neurocomp.cost.estimate import Cost, price
from neurocomp.cost.frames import FrameLog
from neurocomp.fidelity.guard import Overflow, raises
from neurocomp.fidelity.logbook import Logbook
from neurocomp.frontend.graph import Graph
from neurocomp.runs.weights import EdgeWeights, learnt_graph
from neurocomp.runtime.annealing import noise_level, noisy_populations
from neurocomp.runtime.backend import CLOSED, NOTABLE, Burst, Setup, Terms, find_backend
from neurocomp.runtime.changes import Change, Clear, ScaleNoise, SetWeights
from neurocomp.runtime.inputs import Batch, Inputs, SparseArray, by_its_labels, read_batch
from neurocomp.runtime.recording import Record, plan_recording
from neurocomp.runtime.tally import Tally


class Session:
    """One sample whose state lasts from call to call.

    Stepping in pieces gives exactly what one `run` gives. A copy or a pickle goes on as the
    original would, and apart from it. An interrupt leaves it at a whole step, which `steps` gives.
    """

    def __init__(
        self,
        program: Executable,
        record: Record | None,
        backend: str,
        seed: int,
        overflow: Overflow,
        options: Mapping[str, object],
    ) -> None:
        self.program, self._seed = program, whole_number(seed, "seed", 0)
        self._plan, strict = plan_recording(program.circuit, record), raises(overflow)
        setup = Setup(program.mapping, self._plan, self._seed, strict, options)
        if not hasattr(found := find_backend(backend), "start"):
            raise BackendError(f"the backend {backend!r} has no start(), so it runs no sessions")
        self._stepper = found.start(setup)
        judged = strict and program.findings.populations
        self._logbook = Logbook.opened(program.guard, self._plan, self._seed) if judged else None
        self._warned, self._frames, self._clears = False, FrameLog(), 0
        self._burst: Burst | None = None
        self._options = {"backend": backend, "overflow": overflow, "session": True}

    def __getstate__(self) -> dict[str, Any]:
        self._end_burst()
        return {name: value for name, value in vars(self).items() if name != "_rows"}

    def __copy__(self) -> Session:
        self._end_burst()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _stepper=copy.copy(self._stepper))
        twin._logbook = self._logbook and self._logbook.copy()
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Session:
        return copy.copy(self)  # A program never changes, so twins share it.

    @property
    def steps(self) -> int:
        """The steps taken since the last reset."""
        return self._stepper.steps

    def reset(self) -> None:
        """Returns to the initial state and weights, with nothing in flight or counted."""
        self._burst = None
        self._warned, self._frames, self._clears = False, FrameLog(), 0
        self._logbook = self._logbook and self._logbook.anew()
        self._stepper.reset()

    def clear(self) -> None:
        """Returns neurons and traces to their initial state, and drops the spikes in flight.

        Weights and tags stay, and the counts go on. Call it between samples while learning.
        """
        self._change(Clear(self.steps))
        self._clears += 1

    def weights(self, source: Hashable, target: Hashable, key: Hashable = None) -> Array:
        """The present (target, source) weights of an edge that learns, in the graph's units."""
        edge = self.program.circuit.nodes.plastic_edge(source, target, key)
        self._check_weights()
        listed = self._stepper.learnt(edge.number, "weights")
        return EdgeWeights(self.program.circuit, edge).read(listed)

    def set_weights(
        self,
        source: Hashable,
        target: Hashable,
        weights: ArrayLike | SparseArray,
        key: Hashable = None,
    ) -> None:
        """Overwrites them, from the next step on. Real numbers go to the chip's nearest weight."""
        edge = self.program.circuit.nodes.plastic_edge(source, target, key)
        own = EdgeWeights(self.program.circuit, edge)
        self._change(SetWeights(self.steps, edge.number, own.synapses, own.checked(weights)))

    def to_graph(self, graph: Graph, learning: bool = True) -> Graph:
        """A copy of the graph that was compiled, with the present weights and tags.

        With `learning=False` they stay as they are from then on.
        """
        self._check_all_steps()
        return learnt_graph(graph, self.program.circuit, self._stepper.learnt, learning)

    def _check_weights(self) -> None:
        if self._logbook and self.program.guard.watches_sinking:
            self._end_burst()
            self._logbook.before_reading_weights(self._stepper)

    def _check_all_steps(self) -> None:
        if self._logbook:
            self._end_burst()
            self._logbook.before_giving_totals(self._stepper)

    def scale_noise(self, factor: float, node: Hashable = None) -> None:
        """From the next step on, the noise of a node, or of all, is `factor` times the graph's."""
        noisy, chip = noisy_populations(self.program.circuit, node), self.program.chip
        self._change(ScaleNoise(self.steps, noisy, noise_level(factor, chip)))

    def _change(self, change: Change) -> None:
        self._end_burst()
        self._stepper.change(change)
        if self._logbook:
            self._logbook.page.note(change)

    def run(self, inputs: Inputs | None = None, steps: int | None = None) -> Result:
        """Runs on from where it stands. The result holds these steps' recordings, and the
        counts and cost of everything since the last reset.
        """
        batch = read_batch(self.program.circuit, inputs, steps)
        if batch.batched:
            raise InputError("a session runs one sample: pass inputs of shape (steps, *shape)")
        return self._advance(batch, with_totals=True)

    def _advance(self, batch: Batch, with_totals: bool = False) -> Result:
        self._end_burst()
        if self.steps + batch.steps > MAX_STEPS:
            raise InputError(f"a session runs at most {MAX_STEPS:,} steps between resets")
        self._plan.require_room(self.program.circuit, 1, batch.steps)
        if self._logbook:
            self.program.guard.require_within_caps(batch)
            self._logbook.before(batch, self._stepper)
        self._frames = self._frames.then(batch, self.steps)
        recording, tally = self._stepper.advance(batch)
        if self._logbook:
            self._logbook.after(self._stepper, tally, batch.steps, with_totals)
        return Result(
            self.program,
            replace(batch, seed=self._seed),
            self._plan,
            recording,
            self._ledger(tally),
            self._options,
        )

    def step(self, inputs: Inputs | None = None) -> Array:
        """Runs one step, on inputs without a time axis, and returns that step's output."""
        if not self._gives_output:  # Said first, as a step that raises must not have been taken.
            raise InputError(
                "step() returns the output, but this session records none, or only part of it; "
                "start it with the outputs in record=, or use run(inputs, steps=1)"
            )
        reader, writer = self._rows
        if (row := reader.read(inputs)) is not None:
            out = writer.blank()
            outcome = self._burst.step(row, out) if self._burst else CLOSED
            if outcome == CLOSED and (burst := self._begin_burst()):
                outcome = burst.step(row, out)
            if outcome == NOTABLE:
                self._check_burst()
            if outcome <= NOTABLE:
                return writer.read(out)
        if isinstance(inputs := by_its_labels(inputs, reader.names), Mapping):
            inputs = {name: reader.as_a_run(value, [name]) for name, value in inputs.items()}
        elif inputs is not None:
            inputs = reader.as_a_run(inputs, reader.names)
        batch = read_batch(self.program.circuit, inputs, 1)
        if batch.batched:
            raise InputError("step() takes one step's inputs; pass several steps to run()")
        return np.array(self._advance(batch).output[0])

    @cached_property
    def _rows(self) -> tuple[InputRow, OutputRow]:
        return InputRow(self.program.circuit), OutputRow(self.program.circuit)

    def _begin_burst(self) -> Burst | None:
        """It goes on for as long as nothing is to be checked or warned of."""
        self._end_burst()
        unbounded, circuit = np.full(1, np.inf), self.program.circuit
        terms = Terms(MAX_STEPS - self.steps, -unbounded, unbounded, set(), (), (), 0)
        terms = self._logbook.terms(terms, self.steps) if self._logbook else terms
        terms = terms if self._warned else terms._replace(overflows=circuit.on_chip.keys())
        if terms.steps and hasattr(self._stepper, "burst"):
            self._burst = self._stepper.burst(terms)
        return self._burst

    def _end_burst(self) -> None:
        """Enters its inputs in the logs. After an interrupt, doing so again does no harm."""
        if (burst := self._burst) and (steps := len(rows := burst.inputs)):
            if self._logbook:
                self._logbook.page.enter(rows, burst.first_step)
            piece = Batch({"all": rows[None]} if rows.size else {}, steps, np.array([steps]), False)
            self._frames = self._frames.then(piece, burst.first_step)
        self._burst = None

    def _check_burst(self) -> None:
        self._end_burst()
        tally = self._stepper.tally()
        if self._logbook:
            self._logbook.after(self._stepper, tally, 1)
        self._ledger(tally)

    @cached_property
    def _gives_output(self) -> bool:
        circuit = self.program.circuit
        return bool(circuit.nodes.outputs) and self._plan.covers(plan_recording(circuit, None))

    def read(self, name: Hashable, variable: str) -> Array:
        """A variable's present value, whether or not it is recorded."""
        circuit, node = self.program.circuit, self.program.circuit.nodes[name]
        views = circuit.on_chip[node.population].views if node.population in circuit.on_chip else {}
        if variable not in views:
            raise InputError(f"node {name!r} has no state {variable!r}; {choices(variable, views)}")
        stored = self._stepper.read(node.population, views[variable].state)
        return views[variable].read(stored[node.span], node.span).reshape(node.shape)

    @property
    def counts(self) -> Counts:
        """The operations since the last reset. Those steps are checked first, as for `cost`."""
        self._check_all_steps()
        return self._ledger(self._stepper.tally()).counts

    @property
    def cost(self) -> Cost:
        """The estimated energy and latency since the last reset."""
        self._check_all_steps()
        return price(self._ledger(self._stepper.tally()), self.program.layers, self.program.chip)

    def _ledger(self, tally: Tally) -> Ledger:
        self._end_burst()
        if not self._warned and tally.overflows.any():
            self._warned = True
            self.program.guard.warn_of_own_integers(tally)
        frames = self._frames.count(self.steps)
        return Ledger(self.program.circuit, self.program.mapping, tally, None, frames, self._clears)
