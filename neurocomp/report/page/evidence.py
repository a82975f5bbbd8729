"""All that a page tells of. It is gathered beforehand, as a report runs nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array
from neurocomp.cost.advice import Advice
from neurocomp.cost.estimate import Cost
from neurocomp.fidelity.behaviour import bursting, totalled
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run
from neurocomp.runs.verdicts import Confusion
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.scoring import starting_values


class Closeup(NamedTuple):
    """The first `steps` of one sample, which comes first in each recording."""

    sample: int
    steps: int
    plan: RecordPlan
    chip: Recording
    real: Recording | None


class Snapshots(NamedTuple):
    """The weights of each plastic projection, as (snapshots, synapses), after these `steps`."""

    sample: int
    steps: Array
    weights: Sequence[Array]


class Score(NamedTuple):
    """`by_sample` has the labels and the answers, unless each step has a label."""

    accuracy: float
    confusion: Confusion
    by_sample: tuple[Array, Array] | None

    @classmethod
    def of(cls, run: Run, labels: ArrayLike, classes: int | None) -> Score:
        return cls(
            run.accuracy(labels, classes),
            run.confusion(labels, classes),
            run.labelled_answers(labels, classes),
        )

    @property
    def wrong(self) -> Array:
        """The samples that were not answered with their label."""
        return np.flatnonzero(np.not_equal(*self.by_sample) if self.by_sample else [])


@dataclass(frozen=True, eq=False)
class Evidence:
    """`real` is the same run in float; without it, `why_no_float` says why."""

    run: Run
    program: Compiled
    cost: Cost
    advice: Advice
    score: Score | None
    real: Run | None
    real_score: Score | None
    why_no_float: str
    closeups: Sequence[Closeup]
    snapshots: Snapshots | None
    activity_note: str

    @property
    def spikes(self) -> Array:
        """What each population sent."""
        return self.run.ledger.sent_by_population

    @cached_property
    def energies(self) -> list[dict[str, float]]:
        """Each population's terms of the cores' energy; none where that is unknown."""
        if self.cost.energy_j is None:
            return [{} for _ in self.program.circuit.populations]
        return [terms for _, terms in self.cost.by_group_j()]

    @cached_property
    def totalled(self) -> set[int]:
        """The read-outs whose running total is judged in place of their trace."""
        return totalled(self.program.circuit)

    @cached_property
    def read_out_errors(self) -> dict[int, float]:
        """Of the traces that are shown: their rms error, over float's rms distance from rest."""
        circuit, sums = self.program.circuit, dict[int, Array]()
        for own in self.closeups:
            for (at, variable), neurons in own.plan.traces.items():
                if own.real and "spikes" not in circuit.populations[at].variables:
                    stored = own.chip.traces[at, variable][0, : own.steps]
                    chip = circuit.on_chip[at].views[variable].read(stored, neurons)
                    real = own.real.traces[at, variable][0, : own.steps]
                    rest = starting_values(circuit, at, variable)[neurons]
                    gaps = np.array([chip - real, real - rest, chip - rest])
                    gaps = gaps.cumsum(axis=1) if at in self.totalled else gaps
                    sums[at] = sums.get(at, 0) + np.square(gaps).sum(axis=(1, 2))
        return {
            at: float(np.sqrt(off / (real or chip or 1))) for at, (off, real, chip) in sums.items()
        }

    @cached_property
    def float_spikes(self) -> dict[int, int]:
        """Those of the user's populations that lie on the chip, and fire one spike at a time."""
        if self.real is None:
            return {}
        circuit, totals = self.program.circuit, self.real.ledger.sent_by_population
        return {
            at: int(total)
            for at, total in enumerate(totals)
            if at in circuit.on_chip
            and "spikes" in circuit.populations[at].variables
            and at not in self.bursts
        }

    @cached_property
    def bursts(self) -> dict[int, tuple[int, int]]:
        """The spikes of the others, on the chip and in float. Only a recording has their sizes."""
        pairs = [(own.chip, own.real) for own in self.closeups if own.real]
        return {
            at: (_fired([chip for chip, _ in pairs], at), _fired([real for _, real in pairs], at))
            for at in bursting(self.program.circuit)
            if pairs and at in pairs[0][1].spikes
        }


def _fired(recordings: Sequence[Recording], population: int) -> int:
    chunks = (events for own in recordings for events in own.spikes[population])
    return sum(len(x.offsets) if x.values is None else int(x.values.sum()) for x in chunks)
