"""Prices a run on a chip of which only whole-chip power is published."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.chips import Chip
from neurocomp.cost.counts import Ledger
from neurocomp.cost.pricing import Cost, Pricing, StaticShare
from neurocomp.targets import target_of
from neurocomp.targets.target import Work


def price(
    ledger: Ledger, chip: Chip, realtime: bool = False, static: StaticShare = "cores"
) -> Cost:
    """By the chip's coefficients for each event if it has them, or else as its target says."""
    assert ledger.mapping is not None
    circuit, mapped = ledger.mapping.circuit, ledger.mapping.chip
    if chip.target != mapped.target:
        raise InputError(f"{chip.name} computes otherwise than {mapped.name}; compile for it")
    work = target_of(chip).work(circuit, chip, ledger.tally.sent, int(ledger.chip_steps.sum()))
    if work is None or chip.energy:
        return Pricing(ledger, chip, realtime, static).cost()
    return _WholeChip(ledger, chip, realtime, static, work).cost()


class _WholeChip(Pricing):
    def __init__(
        self, ledger: Ledger, chip: Chip, realtime: bool, static: StaticShare, work: Work
    ) -> None:
        super().__init__(ledger, chip, realtime, static)
        self.work = work

    def _busy_seconds(self) -> dict[str, float]:
        return {part: float(seconds.sum()) for part, seconds in self.work.seconds.items()}

    def by_element(self) -> dict[str, Array]:
        """Idle power is shared evenly among the neurons."""
        neurons = self.mapping.circuit.is_neuron
        idle = self.work.idle_w * sum(self.times.values()) * neurons / max(neurons.sum(), 1)
        return {term: j / self.samples for term, j in self.work.joules.items()} | {"static": idle}

    def by_core(self) -> dict[str, Array]:
        return {term: self.mapping.per_core(j) for term, j in self.by_element().items()}

    def _estimate(self) -> tuple[dict[str, float], tuple[float, float] | None]:
        terms = {term: float(joules.sum()) for term, joules in self.by_element().items()}
        if self.work.spread is None:
            return terms, None
        on_joules, on_seconds = np.array(self.work.spread)
        seconds = on_seconds * sum(self._busy_seconds().values()) / self.samples
        least = self.realtime * self.steps * self.mapping.circuit.dt / 1000 / self.samples
        dynamic = sum(terms.values()) - terms["static"]
        low, high = dynamic * on_joules + self.work.idle_w * np.maximum(seconds, least)
        return terms, (float(low), float(high))

    def _evidence(self) -> dict[str, str]:
        keys = self.work.evidence.items()
        return {figure: ", ".join(self.chip.evidence(f"prices.{key}")) for figure, key in keys}
