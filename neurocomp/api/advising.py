"""Tries changes to a design, and prices each again to see which would help most."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from neurocomp.api.executable import Executable
from neurocomp.base.errors import FitError, InputError, NeurocompWarning, choices
from neurocomp.base.units import counted, run_size
from neurocomp.chips import builtin_chips
from neurocomp.cost import advice
from neurocomp.cost.advice import Change, with_half_the_spikes
from neurocomp.cost.estimate import Cost, price
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.mapper import map_circuit
from neurocomp.mapping.search import Objective
from neurocomp.passes.pipeline import Compilation
from neurocomp.runs.run import Run
from neurocomp.runtime.recording import Record
from neurocomp.targets.target import OwnCores

Figure: TypeAlias = Literal[
    "energy_j", "system_j", "realtime_j", "realtime_system_power_w", "latency_s"
]
FIGURES: tuple[Figure, ...] = get_args(Figure)
# Chips differ in what their cores leave out, so another must also win as a whole.
_WHOLE = {"energy_j": "system_j", "realtime_j": "realtime_system_power_w"}
_MOST_CHANGES, _LEAST_SAVING = 3, 0.02
_SAFE_LOAD = 0.9  # Of dt. A change is tried on some samples only, so it must leave room.
# Each try runs again, and some map or compile again, so each kind has a size that it stops at.
_MOST_OPERATIONS, _MOST_TO_MAP, _MOST_TO_COMPILE = 3e8, 3e6, 3e5


@dataclass(frozen=True, repr=False)
class Advice(advice.Advice):
    """The changes that would cut `figure` most, the best first. `notes` say how they were found."""

    def __repr__(self) -> str:
        from neurocomp.report.costs import advice_tables
        from neurocomp.report.tables import as_text

        return as_text(advice_tables(self))


def advise(run: Run, program: Executable, figure: Figure) -> Advice:
    if figure not in FIGURES:
        raise InputError(f"figure is {figure!r}; {choices(figure, FIGURES)}")
    if not getattr(run.cost, figure):
        return Advice(figure, (), (f"{figure} is not known for {program.chip.name}.",))
    trial = _Trial(run, program, figure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NeurocompWarning)  # The run itself gave them.
        tried = sorted(trial.changes(), key=lambda change: (not change.catches_up, -change.saving))
    best: dict[str, Change] = {}
    for change in tried:
        best.setdefault(change.kind, change)
    helping = [own for own in best.values() if own.catches_up or own.saving >= _LEAST_SAVING]
    if futile := [kind for kind, change in best.items() if change not in helping]:
        trial.notes.append(f"Tried, and of no use here: {', '.join(futile)}.")
    return Advice(figure, tuple(helping[:_MOST_CHANGES]), tuple(trial.notes))


class _Trial:
    def __init__(self, run: Run, program: Executable, figure: Figure) -> None:
        self.run, self.program, self.figure, self.notes = run, program, figure, list[str]()

    def change(self, kind: str, what: str, before: Cost, after: Cost) -> Change:
        def share(figure: str) -> float | None:
            old, new = getattr(before, figure), getattr(after, figure)
            return new / old if old and new is not None else None

        shares: dict[str, float | None] = {figure: share(figure) for figure in FIGURES}
        left = shares[self.figure]
        saving, live = 0 if left is None else 1 - left, self.figure.startswith("realtime")
        now = self.run.cost.realtime_load or 0
        load = now * (after.realtime_load or 0) / (before.realtime_load or 1)
        if min(load, now) > 1:
            what += "; it still does not keep up with dt"
            return Change(kind, what, 0 if live and load > now else saving, shares)
        if load > max(now, _SAFE_LOAD):
            what += f"; it {'does' if load > 1 else 'may'} not keep up with dt then"
            return Change(kind, what, 0 if live else saving, shares)
        catches_up = live and now > 1 and load <= _SAFE_LOAD
        return Change(kind, what + "; it then keeps up" * catches_up, saving, shares, catches_up)

    def changes(self) -> Iterator[Change]:
        run, program = self.run, self.program
        sparse = price(with_half_the_spikes(run.ledger), program.layers, program.chip)
        what = "half the spikes, inputs included, if training can reach that"
        yield self.change("sparsity", what, run.cost, sparse)
        if not (excerpt := self.excerpt()):
            return
        self.notes.append(f"Changes were run on {run_size(excerpt.samples, excerpt.steps)}.")
        yield from self.fewer_steps(excerpt)
        size = program.mapping.traffic.n_synapses + 10 * int(program.circuit.starts[-1])
        mapped = list(self.other_mappings(excerpt)) if size <= _MOST_TO_MAP else []
        yield from mapped
        if size <= _MOST_TO_COMPILE:
            # Compiling maps afresh, and a chip is not to get the credit for that.
            remapped = max((change.saving for change in mapped), default=0)
            for change in self.other_chips(excerpt):
                yield change if change.saving > remapped else replace(change, saving=0)
        else:
            untried = "other chips" + " and mappings" * (size > _MOST_TO_MAP)
            self.notes.append(f"At this size, {untried} are left to a sweep.")

    def excerpt(self) -> Run | None:
        """Some samples again, as many as are quick to run."""
        batch, counts = self.run.excerpt, self.run.counts
        each = max((counts.neuron_updates + counts.synaptic_ops) / self.run.samples, 1)
        if not (batch := batch and batch.excerpt(int(_MOST_OPERATIONS // each))):
            self.notes.append(
                "A session or a long run is not repeated; a sweep tries more changes."
            )
            return None
        return self.program.execute(batch, self.record, overflow="count")

    @property
    def record(self) -> Record | None:
        """The outputs, where they are few enough to be classes."""
        nodes = self.program.circuit.nodes
        return None if 1 < sum(nodes[name].size for name in nodes.outputs) <= 1000 else {}

    def fewer_steps(self, excerpt: Run) -> Iterator[Change]:
        """A stream that is listened to in real time lasts as long as it lasts."""
        if self.figure.startswith("realtime") or self.record is not None or excerpt.unanswered:
            return
        if len(np.unique(excerpt.answers)) < 2:  # One answer throughout would survive any cut.
            return
        for share in (0.25, 0.5, 0.75):
            lengths = np.ceil(excerpt.batch.lengths * share).astype(np.int64)
            short = self.program.execute(replace(excerpt.batch, lengths=lengths), overflow="count")
            if np.array_equal(short.answers, excerpt.answers):
                what = (
                    f"{counted(int(lengths.max()), 'step')} in place of {excerpt.cost.steps:,}; "
                    f"these {excerpt.samples} answers stay the same"
                )
                yield self.change("fewer steps", what, excerpt.cost, short.cost)
                return
        yield Change("fewer steps (with the same answers)", "", 0, {})

    def other_mappings(self, excerpt: Run) -> Iterator[Change]:
        program, ledger = self.program, self.run.ledger
        if isinstance(program.mapping.target, OwnCores):
            return
        rates, now = ledger.tally.sent / max(ledger.chip_steps.sum(), 1), program.mapping.n_cores
        objectives: tuple[Objective, ...] = ("cores", "energy", "latency")
        for objective in objectives:
            with suppress(FitError):
                mapping = map_circuit(program.circuit, program.chip, rates, objective, math.inf, 0)
                other = replace(program, mapping=mapping, usage=check_mapping(mapping))
                cost = other.execute(excerpt.batch, {}, overflow="count").cost
                cores = f"{counted(mapping.n_cores, 'core')} in place of {now:,}"
                what = f"objective {objective!r}, calibrated on these inputs: {cores}"
                kind = "fewer cores" if mapping.n_cores < now else "another objective"
                yield self.change(kind, what, excerpt.cost, cost)

    def other_chips(self, excerpt: Run) -> Iterator[Change]:
        """Each is compiled for, so that a chip is named only if the network works on it."""
        network = self.program.network
        if network is None or not self.program.findings.populations:
            self.notes.append("No other chip was tried, as this program has no float network.")
            return
        others = [chip for chip in builtin_chips() if chip.has_energy]
        batch, bits = excerpt.batch, self.program.findings.weight_bits
        tolerance = self.program.findings.tolerance or DEFAULT_TOLERANCE
        for chip in (chip for chip in others if chip.name != self.program.chip.name):
            job = Compilation(
                network.on(chip.name), chip, batch, tolerance, bits, "energy", math.inf, 0
            )
            with suppress(FitError, InputError):
                cost = Executable.compiled(job).execute(batch, {}).cost
                standing = "" if cost.validated else ", whose costs are unvalidated"
                what = f"chip {chip.name!r}{standing}; it fits there, calibrated on these inputs"
                change = self.change("another chip", what, excerpt.cost, cost)
                whole = change.after[_WHOLE.get(self.figure, self.figure)]
                yield change if whole and whole < 1 else replace(change, saving=0)
