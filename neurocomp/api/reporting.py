"""Gathers what a report shows, by running the inputs again: in float, and with more recorded."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.api.floats import run_in_float
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_RASTER_CELLS
from neurocomp.base.units import counted
from neurocomp.cost.advice import Advice
from neurocomp.cost.estimate import Cost
from neurocomp.ir.network import Network
from neurocomp.report.page.evidence import Closeup, Evidence, Score, Snapshots
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run
from neurocomp.runtime.backend import Job, Setup, find_backend
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING, Recording, RecordPlan
from neurocomp.runtime.reference import run_reference
from neurocomp.runtime.tally import Tally

_MOST_SAMPLES, _MOST_SNAPSHOTS = 12, 40
# In neuron updates and synaptic operations: some tens of seconds, and about one.
_MOST_WORK_IN_FLOAT, _MOST_WORK_FOR_SAMPLES = 2e10, 1e9
_MOST_SPIKES, _MOST_INPUT_SPIKES = 3e7, 3e5
_MOST_TRACED_VALUES, _MOST_SNAPSHOT_VALUES = 150_000, 2**25
_IN_INTEGERS = "The network is given in the chip's own integers, so it has no float form."
_NO_FLOAT_FORM = "The program was saved without its float form."
_CHANGED = "The inputs have changed since the run"
_GOES_ON = "This result goes on from a session's earlier state"


class Gathering:
    def __init__(self, run: Run, program: Compiled) -> None:
        self.run, self.program, self.circuit = run, program, program.circuit
        self.work = max(run.counts.neuron_updates + run.counts.synaptic_ops, 1)
        is_copied = run.excerpt is not None and run.excerpt.samples == run.samples
        self.batch = run.excerpt if run.excerpt and is_copied else run.batch
        self.obstacle = "" if is_copied else self._why_not_repeatable()

    def evidence(
        self, cost: Cost, advice: Advice, labels: ArrayLike | None, classes: int | None
    ) -> Evidence:
        run, score, real_score = self.run, None, None
        if labels is not None:
            score = Score.of(run, labels, classes)
        real, why_no_float = self._in_float(with_outputs=score is not None)
        if real and labels is not None:
            real_score = Score.of(real, labels, classes)
        if self.obstacle:
            steps = int(run.batch.lengths[0])
            closeups = [Closeup(0, steps, run.plan, run.recording, None)]
            note = (
                f"{self.obstacle}, so this is only what was recorded in {counted(steps, 'step')}."
            )
        else:
            samples = self._samples_to_show(score)
            closeups = [self._closeup(at, len(samples), real is not None) for at in samples]
            note = ""
        return Evidence(
            run=run,
            program=self.program,
            cost=cost,
            advice=advice,
            score=score,
            real=real,
            real_score=real_score,
            why_no_float=why_no_float,
            closeups=closeups,
            snapshots=self._snapshots() if self.circuit.plastic else None,
            activity_note=note,
        )

    def _on_chip(self, batch: Batch, plan: RecordPlan) -> tuple[Recording, Tally]:
        return find_backend("emulator").run(Job(self.program.mapping, batch, plan))

    def _why_not_repeatable(self) -> str:
        """A result holds the caller's own arrays, and a copy of only some samples."""
        run, tally = self.run, self.run.ledger.tally
        obstacle = _GOES_ON if run.options.get("session") else _CHANGED
        if run.ledger.clears or not np.array_equal(tally.lengths, run.batch.lengths):
            return obstacle
        if (kept := run.excerpt) and (now := run.batch.excerpt(kept.samples)):
            pairs = zip(kept.arrays.values(), now.arrays.values(), strict=True)
            if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
                return obstacle
        samples = run.samples if self.work <= _MOST_WORK_IN_FLOAT else 1
        try:
            again = self._on_chip(run.batch.part(0, samples), NOTHING)[1]
        except InputError:
            return obstacle
        same = np.array_equal(again.per_sample, np.array(tally.per_sample)[:, :samples])
        return "" if same else obstacle

    @cached_property
    def _network(self) -> Network | None:
        return self.program.network if self.program.findings.populations else None

    def _in_float(self, with_outputs: bool) -> tuple[Run | None, str]:
        if self._network is None:
            return None, _NO_FLOAT_FORM if self.program.findings.populations else _IN_INTEGERS
        if self.obstacle:
            return None, f"{self.obstacle}, so it was not run again in float."
        if self.work > _MOST_WORK_IN_FLOAT:
            return None, "The run is too long to repeat in float; nc.compare takes a part of it."
        try:
            return run_in_float(self._network, self.batch, None if with_outputs else {}), ""
        except InputError as error:
            return None, f"It does not run in float: {error}."

    def _samples_to_show(self, score: Score | None) -> list[int]:
        """Wrong ones first, and always some others to set beside them."""
        most = int(np.clip(_MOST_WORK_FOR_SAMPLES * self.run.samples / self.work, 1, _MOST_SAMPLES))
        running = np.flatnonzero(self.batch.lengths)
        wrong = np.intersect1d(score.wrong if score else running[:0], running)
        shown = wrong[: max(most * 3 // 4, 1)]
        order = [*shown, *np.setdiff1d(running, wrong)[:most], *wrong[len(shown) : most]]
        return [int(sample) for sample in order[:most]] or [0]

    @cached_property
    def _spiking(self) -> frozenset[int]:
        """The populations whose spikes are recorded."""
        sent = self.run.ledger.sent_by_population / self.run.samples
        return frozenset(
            at
            for at, group in enumerate(self.circuit.populations)
            if "spikes" in group.variables and (group.neurons or sent[at] <= _MOST_INPUT_SPIKES)
        )

    def _closeup(self, sample: int, among: int, in_float: bool) -> Closeup:
        circuit, tally = self.circuit, self.run.ledger.tally
        length = int(self.batch.lengths[sample])
        affordable = length * _MOST_SPIKES / max(int(tally.per_sample.spikes[sample]), 1)
        steps = int(min(length, affordable, MAX_RASTER_CELLS / circuit.starts[-1]))
        batch = replace(
            self.batch.part(sample, sample + 1), steps=max(steps, 1), lengths=np.array([steps])
        )
        plan = self._plan(_MOST_TRACED_VALUES // (among * batch.steps))
        real = None
        if in_float and self._network:
            own = len(self._network.populations)
            shared = replace(plan, spikes=frozenset(at for at in plan.spikes if at < own))
            real = run_reference(self._network, batch, shared).recording
        return Closeup(sample, steps, plan, self._on_chip(batch, plan)[0], real)

    def _plan(self, neurons: int) -> RecordPlan:
        """It traces the busiest neurons of each of the user's populations."""
        traced = sorted(self.circuit.nodes.populations & self.circuit.on_chip.keys())
        traces, each = {}, max(neurons // max(len(traced), 1), 1)
        for at in traced:
            states = [name for name in self.circuit.populations[at].variables if name != "spikes"]
            sent = self.run.ledger.tally.sent[self.circuit.span(at)]
            for state in ["v"] if "v" in states else states[:1]:
                traces[at, state] = np.sort(np.argsort(-sent, kind="stable")[:each])
        return RecordPlan(self._spiking, traces)

    def _snapshots(self) -> Snapshots:
        """A session repeats only the first sample's random draws, so others have just their end."""
        run, numbers = self.run, range(len(self.circuit.plastic))
        sample = int(np.argmax(run.ledger.tally.lengths > 0))
        length = int(run.ledger.tally.lengths[sample])
        if self.obstacle or sample:
            ends = [run.recording.learnt[number, "weights"][[sample]] for number in numbers]
            return Snapshots(sample, np.array([length]), ends)
        synapses = sum(p.weights.values.size for p in self.circuit.plastic)
        count = int(np.clip(_MOST_SNAPSHOT_VALUES // max(synapses, 1), 1, _MOST_SNAPSHOTS))
        steps = np.unique(np.linspace(0, length, count + 1).astype(np.int64))
        setup = Setup(self.program.mapping, NOTHING, self.batch.seed, strict=False)
        stepper = find_backend("emulator").start(setup)
        taken = [[stepper.learnt(number, "weights").copy() for number in numbers]]
        for start, stop in pairwise(steps.tolist()):
            arrays = {name: array[:1, start:stop] for name, array in self.batch.arrays.items()}
            stepper.advance(Batch(arrays, stop - start, np.array([stop - start]), batched=False))
            taken.append([stepper.learnt(number, "weights").copy() for number in numbers])
        return Snapshots(0, steps, [np.array(own) for own in zip(*taken, strict=True)])
