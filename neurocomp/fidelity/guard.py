"""The contract at run time. Overflow is counted exactly; what else can go wrong is checked."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError, RangeError, choices, warn
from neurocomp.base.units import counted
from neurocomp.fidelity import advice, sinking
from neurocomp.fidelity.behaviour import Deviation, deviations, never_recover, on_chip
from neurocomp.fidelity.chaos import Chaos
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.excerpts import (
    affordable_steps,
    excerpt,
    excerpt_during,
    first_input,
    slowest_steps,
    telling_steps,
)
from neurocomp.fidelity.input_ranges import counts_past_cap, values_past_range
from neurocomp.fidelity.learning import Learning, replay_learning, strained, suspects
from neurocomp.fidelity.leeway import Leeway, slack_after
from neurocomp.fidelity.memory import keeps_learning, steps_to_forget
from neurocomp.fidelity.reference import Reference, Verdict
from neurocomp.fidelity.search import DEFAULT_TOLERANCE, Search
from neurocomp.fidelity.unlimited import Unlimited
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import Findings
from neurocomp.ir.learner import CLIPPED_FACTORS
from neurocomp.ir.neurons import Neurons
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.recording import RecordPlan
from neurocomp.runtime.tally import Tally

Overflow: TypeAlias = Literal["raise", "count"]
_GO_ON = "overflow='count' goes on and shows what the chip would do"
_TIME_CONSTANTS_TO_SHOW = 3


def raises(overflow: object) -> bool:
    if overflow not in get_args(Overflow):
        raise InputError(f"overflow is {overflow!r}; {choices(overflow, get_args(Overflow))}")
    return overflow == "raise"


def has_a_floor(neurons: Neurons) -> bool:
    """Whether it is a LIF, which inhibition may hold at the end of its range."""
    return "threshold" in neurons.registers


@dataclass(eq=False)
class Guard:
    """`coverage` holds the float network. A program from a file may have none."""

    mapping: Mapping
    findings: Findings
    coverage: Coverage | None
    _harmless: set[tuple[int, ...]] = field(default_factory=set)
    _rightly_learnt: set[tuple[int, ...]] = field(default_factory=set)
    _warned: frozenset[int] = frozenset()

    @property
    def circuit(self) -> Circuit:
        return self.mapping.circuit

    @property
    def tolerance(self) -> float:
        """Without one, rounding may lose anything, but the end of a range still may not."""
        return self.findings.tolerance or DEFAULT_TOLERANCE

    def affected(self, tally: Tally, kind: Literal["overflows", "saturations"]) -> dict[int, int]:
        """The populations in the user's units to which it happened, and how often."""
        counts = getattr(tally, kind)
        scaled = (
            at for at in np.flatnonzero(counts).tolist() if self.circuit.on_chip[at].is_scaled
        )
        return {at: int(counts[at]) for at in scaled}

    def pinned(self, tally: Tally) -> dict[int, int]:
        """The saturations that are not just a LIF held at its floor by inhibition."""
        neurons = self.circuit.on_chip
        saturated = self.affected(tally, "saturations").items()
        return {at: n for at, n in saturated if not has_a_floor(neurons[at])}

    def out_of_range(self, population: int) -> RangeError:
        return RangeError(
            f"node {self.circuit.populations[population].name!r}: its state met the end of the "
            f"chip's range; {self._way_out(None)}"
        )

    def warn_of_own_integers(self, tally: Tally) -> None:
        """For a network given in the chip's integers, a wrap is part of the answer."""
        for at in np.flatnonzero(tally.overflows)[:5]:
            if not self.circuit.on_chip[at].is_scaled:
                name, count = self.circuit.populations[at].name, tally.overflows[at]
                warn(f"node {name!r}: an accumulator or current wrapped {count:,} times")

    def check(
        self, batch: Batch, tally: Tally, plan: RecordPlan, leeway: Leeway | None = None
    ) -> None:
        """Raises `RangeError` unless the run kept the contract.

        A session has `leeway`. It is unfinished, so each neuron may be about to fire again.
        """
        if not self.findings.populations:
            return
        if not leeway:  # A session has looked at each step's.
            self.require_within_caps(batch)
        self.require_no_wrap(tally, batch)
        self.require_whole_rewards(tally)
        for at in self.pinned(tally).keys() & {at for at, _ in plan.traces}:
            if self.circuit.on_chip[at].step.spike is not None:  # Rates say nothing of its traces.
                raise self.out_of_range(at)
        for at in sorted(never_recover(self.circuit) & self.pinned(tally).keys()):
            raise self.out_of_range(at)
        whole = self._check_against_float(batch, tally, leeway)
        if not whole and self.affected(tally, "saturations"):
            self._check_saturations(batch, tally)
        if self.circuit.plastic and not (whole or leeway):
            self._check_learning(batch, tally)

    @cached_property
    def watches_sinking(self) -> bool:
        """Whether rewards may sink weights past the tolerance, if there is one."""
        edges = range(len(self.circuit.plastic))
        rewarded = any(sinking.loss_in_a_step(self.mapping, number) for number in edges)
        return bool(rewarded and self.findings.tolerance and self.coverage)

    def _check_learning(self, batch: Batch, tally: Tally) -> None:
        """Clips and sinking add up over a run, so the worst sample of each is replayed whole."""
        risks = [self.strain(tally)]
        if self.watches_sinking:
            risks.append(sinking.most_levels_lost(self.mapping, tally) - sinking.NEGLIGIBLE_LEVELS)
        passed = set()
        for worst in sorted({int(x.max(axis=1).argmax()) for x in risks if x.max(initial=0) > 0}):
            sample = batch.part(worst, worst + 1)
            given = (zlib.crc32(own.tobytes()) for own in sample.arrays.values())
            passed.add(identity := (batch.seed, worst, int(sample.lengths[0]), *given))
            if identity not in self._rightly_learnt:
                self.require_learning(self.replayed(sample))
        self._rightly_learnt = passed

    def replayed(self, sample: Batch) -> list[Learning] | None:
        if not self.coverage:
            return None
        return replay_learning(self.coverage.network, self.mapping, sample)

    def strain(self, tally: Tally) -> Array:
        """`strained`, for the edges that learn in the user's units."""
        plastic = self.circuit.plastic[: tally.strain.shape[1]]
        return strained(tally)[:, [at for at, p in enumerate(plastic) if p.learning.unit]]

    def require_whole_rewards(self, tally: Tally) -> None:
        for p, clipped in zip(
            self.circuit.plastic, tally.strain[..., CLIPPED_FACTORS].T, strict=False
        ):
            if p.learning.unit and clipped.any():
                raise RangeError(
                    f"edge {p.name}: its reward is beyond the range that it was compiled for; "
                    f"{self._way_out(None)}"
                )

    def require_learning(self, findings: Iterable[Learning] | None) -> None:
        """None stands for clips that cannot be held to float."""
        if findings is None:
            raise RangeError(
                "the traces of an edge that learns outgrew the bits that the chip "
                f"has for them; {self._way_out(None)}"
            )
        for own in findings:
            if own.deviation.exceeds(self.tolerance):
                raise RangeError(f"{own.problem(self.tolerance)}; {self._way_out(None)}")

    def require_within_caps(self, batch: Batch) -> None:
        problems = (
            [*counts_past_cap(batch, self.circuit, self.mapping.chip)]
            if self.findings.populations
            else []
        )
        problems += values_past_range(batch, self.coverage.network) if self.coverage else ()
        if problems:
            raise RangeError(*(f"{problem} ({_GO_ON})" for problem in problems))

    def require_no_wrap(self, tally: Tally, batch: Batch | None) -> None:
        for at, count in self.affected(tally, "overflows").items():
            worst = _worst(batch, tally, "overflows") if batch else None
            raise RangeError(
                f"node {self.circuit.populations[at].name!r}: its input wrapped around the chip's "
                f"range {count:,} times; {self._way_out(worst)}"
            )

    def _check_against_float(self, batch: Batch, tally: Tally, leeway: Leeway | None) -> bool:
        """Whether all of the batch is known to be right."""
        if not (self.coverage and self.findings.tolerance):
            return False
        network = self.coverage.network
        if leeway and leeway.near_float and self._learns_as_in_float(batch):
            return True
        all_steps = keeps_learning(network) or (leeway and leeway.all_steps)
        window = telling_steps(network, batch, batch.steps if all_steps else self._steps_to_check)
        is_a_page = bool(leeway and leeway.records is not None)  # Its tally is of other steps.
        profile = None if leeway else self.coverage.profile(batch, tally)
        if profile and self.coverage.covers(profile, len(window)):
            return False
        reference = Reference.run(network, excerpt_during(network, batch, window))
        settled = steps_to_forget(network)
        if reference.has_a_silent_population and reference.batch.steps < min(settled, batch.steps):
            reference = Reference.run(network, excerpt(network, batch, settled))
        known = tally if reference.batch is batch and not is_a_page else None
        verdict = self._verdict(reference, known, leeway)
        if verdict.wrong(limit := self.tolerance * (leeway.slack if leeway else 1)):
            self.coverage.distrust()
            problem = advice.what_went_wrong(network, self.findings, verdict, self.tolerance)
            part = "" if reference.batch is batch else "in the part of the run that was checked, "
            if leeway and not is_a_page:
                part = part or f"in the session's first {counted(batch.steps, 'step')}, "
            raise RangeError(f"{part}{problem}; {self._way_out(reference.batch)}")
        self._warn_of_chaos(verdict.chaotic(limit))
        if profile:
            self.coverage.add(profile, reference.batch.steps, verdict.worst <= self.tolerance / 3)
        return reference.batch is batch

    def _warn_of_chaos(self, found: Iterable[Deviation]) -> None:
        """Once for each population. What was trained as integers is right as it is."""
        assert self.coverage
        network, new = self.coverage.network, [d for d in found if d.population not in self._warned]
        if new and not network.trained_for:
            warn(advice.chaos_warning(network, new))
            self._warned |= {own.population for own in new}  # Not if the warning was raised.

    def _learns_as_in_float(self, batch: Batch) -> bool:
        if not (self.coverage and self.circuit.plastic):
            return True
        found = self.replayed(excerpt(self.coverage.network, batch, self._steps_to_check))
        return not any(own.deviation.exceeds(self.tolerance) for own in found or ())

    def _verdict(self, reference: Reference, known: Tally | None, leeway: Leeway | None) -> Verdict:
        mapping, tolerance, batch = self.mapping, self.tolerance, reference.batch
        unfinished = bool(leeway and not leeway.for_totals)
        verdict = reference.judge(mapping, tolerance, unfinished, known)
        if not leeway:
            return reference.allowing_for_chance(verdict, mapping, tolerance)
        verdict = leeway.granted(verdict, reference.behaviour, tolerance)
        if unfinished:  # These checks are many, so only a refusal waits for the most nudged runs.
            for allowance in (Chaos.roughly, Chaos.witnessed):
                if verdict.wrong(tolerance * leeway.slack):
                    verdict = reference.allowing_for_chance(
                        verdict, mapping, tolerance, batch.steps, allowance
                    )
            return verdict
        # A rate that is within the tolerance lags by no more than this.
        open_steps = math.ceil(tolerance * (batch.steps - first_input(batch))) + 1
        verdict = reference.allowing_for_late_spikes(verdict, mapping, tolerance, open_steps)
        return reference.allowing_for_chance(verdict, mapping, tolerance, open_steps)

    @cached_property
    def _steps_to_check(self) -> int:
        """However long it takes, a network with a poor estimate must show its slowest decay."""
        assert self.coverage
        network, facts = self.coverage.network, self.findings.populations
        doubtful = any((own.estimate or 0) > self.tolerance / 2 for own in facts)
        return max(
            affordable_steps(network), doubtful * _TIME_CONSTANTS_TO_SHOW * slowest_steps(network)
        )

    def _check_saturations(self, batch: Batch, tally: Tally) -> None:
        """Runs the samples with the most again, without the limit that they met."""
        if (identity := _identity(tally)) in self._harmless:
            return
        saturated = set(self.affected(tally, "saturations"))
        wrong = self._harm(_worst(batch, tally, "saturations"), saturated)
        if wrong and batch.samples > 1:  # The contract is about the whole run.
            wrong = self._harm(batch, saturated)
        if wrong:
            raise self.harmed(min(saturated), wrong, batch)
        self._harmless = {identity}

    def harmed(self, saturated: int, wrong: Deviation, batch: Batch | None) -> RangeError:
        names = [self.circuit.populations[at].name for at in (saturated, wrong.population)]
        return RangeError(
            f"node {names[0]!r}: its state met the end of the chip's range, which puts "
            f"{names[1]!r} {min(wrong.error, 1):.0%} off; {self._way_out(batch)}"
        )

    def require_near_float(
        self, found: list[Deviation], tally: Tally, learnt: Sequence[Array]
    ) -> None:
        """For a session whose inputs are gone, so that no way out can be tried on them."""
        assert self.coverage
        verdict = Verdict(found, set(), set(self.affected(tally, "saturations")))
        if verdict.wrong(limit := self.tolerance * slack_after(int(tally.lengths[0]))):
            network = self.coverage.network
            verdict = verdict._replace(learning=suspects(self.mapping, tally, learnt))
            problem = advice.what_went_wrong(network, self.findings, verdict, self.tolerance)
            raise RangeError(
                f"{problem}; program.run() on the same inputs looks for a way out ({_GO_ON})"
            )
        self._warn_of_chaos(verdict.chaotic(limit))

    def _harm(self, batch: Batch, saturated: set[int]) -> Deviation | None:
        if saturated <= self.unlimited.widened:
            wanted = on_chip(self.unlimited.mapping, batch)
        elif self.coverage:
            wanted = Reference.run(self.coverage.network, batch).behaviour
        else:
            raise self.out_of_range(min(saturated - self.unlimited.widened))
        found = deviations(self.circuit, wanted, on_chip(self.mapping, batch))
        return next((own for own in found if own.exceeds(self.tolerance)), None)

    @cached_property
    def unlimited(self) -> Unlimited:
        return Unlimited.of(self.mapping)

    def _way_out(self, batch: Batch | None) -> str:
        given = (
            "inputs like these" if input_nodes(self.circuit) else "as many steps as this run has"
        )
        calibrate = f"compile with calibration= set to {given}"
        if self.coverage and batch:
            network, chip = self.coverage.network, self.mapping.chip
            brief = excerpt(network, batch, self._steps_to_check)
            search = Search.on(network, brief, self.findings.weight_bits, self.tolerance)
            verdict = search.best(chip).verdict
            if verdict.wrong(self.tolerance) if self.findings.tolerance else verdict.wrapped:
                return f"{calibrate}, and {advice.other_ways(search, chip, verdict)} ({_GO_ON})"
            if keeps_learning(network) and brief.steps < batch.steps:  # The drift was not tried.
                return f"{calibrate}, or allow for learning's drift with tolerance= ({_GO_ON})"
        return f"{calibrate} ({_GO_ON})"


def _identity(tally: Tally) -> tuple[int, ...]:
    return (
        *tally.saturations.tolist(),
        hash(np.array(tally.per_sample).tobytes()),
        hash(tally.strain.tobytes()),
    )


def _worst(batch: Batch, tally: Tally, kind: str) -> Batch:
    worst = int(getattr(tally.per_sample, kind).argmax())
    return batch.part(worst, worst + 1)
