"""Finds the cheapest integers that follow the float network on known inputs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from neurocomp.base.errors import FitError, RangeError
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import Chip
from neurocomp.fidelity.behaviour import Deviation, Wiring, calibrated_in_float, in_float, unmapped
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.chaos import Allowance, Chaos
from neurocomp.fidelity.excerpts import excerpt
from neurocomp.fidelity.reference import Reference, Verdict
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.runtime.inputs import Batch
from neurocomp.targets import target_of
from neurocomp.targets.quantising import Quantised, quantise
from neurocomp.targets.target import Effort

DEFAULT_TOLERANCE = 0.1
_AIM = 0.2  # Of the tolerance.
_MANY_POPULATIONS, _AIM_AMONG_MANY = 64, 0.5  # Among so many, a few always miss the first aim.
_WORTH_IT = 0.85
_TRIMMED_POPULATIONS, _TRIM_TRIES, _LARGEST_TRIM = 4, 6, 1.5


class Attempt(NamedTuple):
    quantised: Quantised
    verdict: Verdict
    efforts: Mapping[int, Effort]
    chip: Chip

    @property
    def loss(self) -> float:
        errors = (min(d.beyond_chance, 10) for d in self.verdict.findings)
        return math.hypot(*errors) + 100 * len(self.verdict.wrapped)


@dataclass
class Search:
    """`observed` covers all of the calibration inputs; `reference` a brief part of them."""

    reference: Reference
    observed: Sequence[Observed]
    weight_bits: int | None
    tolerance: float

    @classmethod
    def on(
        cls, network: Network, batch: Batch, weight_bits: int | None, tolerance: float
    ) -> Search:
        if (brief := excerpt(network, batch)) is batch:
            behaviour, observed = calibrated_in_float(network, batch)
        else:
            behaviour, observed = in_float(network, brief), calibrate(network, batch)
        return cls(Reference(network, brief, behaviour), observed, weight_bits, tolerance)

    def attempt(
        self, chip: Chip, efforts: Mapping[int, Effort] = {}, calibrated: bool = True
    ) -> Attempt:
        observed = self.observed if calibrated else None
        quantised = quantise(self.reference.network, chip, observed, self.weight_bits, efforts)
        quantised.circuit.verify()
        return Attempt(
            quantised,
            self.reference.judge(unmapped(quantised.circuit, chip), self.tolerance),
            efforts,
            chip,
        )

    def best(self, chip: Chip) -> Attempt:
        """Never worse on these inputs than the integers that no calibration would give."""
        network, best = self.reference.network, None
        if any(population.ranges for population in network.populations):
            best = self.attempt(chip, calibrated=False)
            if not self.judged(best).verdict.wrong(self.tolerance):
                return self.judged(best)  # These are the integers that it was trained on.
        best = self.attempt(chip)
        aim = _AIM if len(best.quantised.populations) <= _MANY_POPULATIONS else _AIM_AMONG_MANY
        if self._suspects(best, aim):
            best = self._better(best, chip, {}, calibrated=False)
        if (self.weight_bits or MAX_WEIGHT_BITS) < MAX_WEIGHT_BITS:
            return self.judged(best)  # Fewer bits are asked for in order to see their loss.
        for share, effort in target_of(chip).means(chip):
            if share > _AIM:
                best = self.explained(best, share)
            if suspects := self._suspects(best, max(share, aim)):
                best = self._better(best, chip, _with_more(best.efforts, suspects, effort))
        if target_of(chip).trim(chip, 1.0):
            best = self._trimmed(self.explained(best), chip)
        return self.judged(best)

    def _trimmed(self, best: Attempt, chip: Chip) -> Attempt:
        """The last resort: from the inputs on, fits a factor on each input to its float rate."""
        wiring, done = Wiring.of(self.reference.network), set[int]()
        for _ in range(_TRIMMED_POPULATIONS):
            off = {d.population for d in best.verdict.deviations if d.spikes} - done
            if not (off := off & best.verdict.wrong(self.tolerance / 2)):
                break
            done.add(at := wiring.first(off))
            low, high, tried, trims = 1 / _LARGEST_TRIM, _LARGEST_TRIM, best, [1.0]
            attempts = [best]
            with suppress(FitError, RangeError):
                while (
                    len(trims) <= _TRIM_TRIES and tried.verdict.of(at).error > self.tolerance / 10
                ):
                    wanted, found = tried.verdict.of(at).spikes or (0, 0)
                    low, high = (trims[-1], high) if found < wanted else (low, trims[-1])
                    guess = trims[-1] * ((wanted + 1) / (found + 1)) ** 0.5
                    trims.append(guess if low < guess < high else math.sqrt(low * high))
                    effort = target_of(chip).trim(chip, trims[-1]) or {}
                    tried = self.attempt(chip, _with_more(best.efforts, {at}, effort))
                    attempts.append(tried)
            best = min(
                attempts, key=lambda own: (bool(own.verdict.wrong(self.tolerance)), own.loss)
            )
        return best

    def _suspects(self, attempt: Attempt, share: float) -> set[int]:
        wrong = attempt.verdict.wrong(share * self.tolerance)
        return Wiring.of(self.reference.network).upstream(wrong) & {*attempt.quantised.populations}

    def _better(
        self, best: Attempt, chip: Chip, efforts: Mapping[int, Effort], calibrated: bool = True
    ) -> Attempt:
        with suppress(FitError, RangeError):
            tried = self.attempt(chip, efforts, calibrated)
            was, now = (bool(own.verdict.wrong(self.tolerance)) for own in (best, tried))
            if now < was or (now == was and tried.loss < _WORTH_IT * best.loss):
                return tried
        return best

    def judged(self, attempt: Attempt) -> Attempt:
        """With what a run allows for chance."""
        return self._allowing(attempt, self.tolerance, Chaos.witnessed)

    def explained(self, attempt: Attempt, share: float = 1.0) -> Attempt:
        """With the errors excused that other integers are unlikely to mend."""

        def allowance(chaos: Chaos, found: Deviation, tolerance: float) -> float:
            chance = chaos.matched if found.error > self.tolerance else chaos.roughly
            return chance(found, tolerance)

        return self._allowing(attempt, share * self.tolerance, allowance)

    def _allowing(self, attempt: Attempt, tolerance: float, allowance: Allowance) -> Attempt:
        if not attempt.verdict.wrong(tolerance):
            return attempt
        mapping = unmapped(attempt.quantised.circuit, attempt.chip)
        verdict = self.reference.allowing_for_chance(
            attempt.verdict, mapping, tolerance, allowance=allowance
        )
        return attempt._replace(verdict=verdict)


def _with_more(
    efforts: Mapping[int, Effort], populations: set[int], effort: Effort
) -> dict[int, Effort]:
    return {**efforts, **{at: {**efforts.get(at, {}), **effort} for at in populations}}
