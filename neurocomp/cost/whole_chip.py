"""Prices a run on a chip of which only whole-chip power is published."""

from __future__ import annotations

from functools import cached_property

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.chips import Chip
from neurocomp.cost.counts import Ledger
from neurocomp.cost.figures import Quantities
from neurocomp.cost.pricing import Pricing, StaticShare
from neurocomp.targets import target_of
from neurocomp.targets.target import Work


def pricing_of(
    ledger: Ledger, chip: Chip, realtime: bool = False, static: StaticShare = "cores"
) -> Pricing:
    """By the chip's coefficients for each event if it has them, or else as its target says."""
    assert ledger.mapping is not None
    circuit, mapped = ledger.mapping.circuit, ledger.mapping.chip
    if chip.target != mapped.target:
        raise InputError(f"{chip.name} computes otherwise than {mapped.name}; compile for it")
    if chip.timing and not mapped.timing:
        raise InputError(f"a run on {mapped.name} is not timed; compile for {chip.name}")
    work = target_of(chip).work(circuit, chip, ledger.tally.sent, int(ledger.chip_steps.sum()))
    if work is None or chip.energy:
        return Pricing(ledger, chip, realtime, static)
    return _WholeChip(ledger, chip, realtime, static, work)


class _WholeChip(Pricing):
    def __init__(
        self, ledger: Ledger, chip: Chip, realtime: bool, static: StaticShare, work: Work
    ) -> None:
        super().__init__(ledger, chip, realtime, static)
        self.work = work

    @property
    def knows_system(self) -> bool:
        """The chip has no processor of its own, and its figure is of all of it already."""
        return True

    @property
    def caveat(self) -> str:
        return self.work.unlike_the_measured

    @property
    def errors(self) -> dict[str, tuple[float, float]]:
        return {} if self.work.unlike_the_measured else super().errors

    def _busy_seconds(self) -> dict[str, float]:
        return {part: float(seconds.sum()) for part, seconds in self.work.seconds.items()}

    def by_element(self) -> dict[str, Array]:
        """Idle power is shared evenly among the neurons."""
        work, neurons = self.work, self.mapping.circuit.is_neuron
        idle = work.idle_w * sum(self.times.values()) * neurons / max(neurons.sum(), 1)
        above_idle_w = max(work.busy_w - work.idle_w, 0)
        return {
            term: (work.joules.get(term, 0) + above_idle_w * seconds) / self.samples
            for term, seconds in work.seconds.items()
        } | {"static": idle}

    def by_core(self) -> dict[str, Array]:
        return {term: self.mapping.per_core(j) for term, j in self.by_element().items()}

    @cached_property
    def terms(self) -> dict[str, float]:
        return {term: float(joules.sum()) for term, joules in self.by_element().items()}

    @property
    def quantities(self) -> Quantities:
        events = sum(float(joules.sum()) for joules in self.work.joules.values())
        return self._with_times(events / self.samples, self.work.busy_w, self.work.idle_w)

    def evidence(self) -> dict[str, str]:
        keys = self.work.evidence.items()
        return {figure: ", ".join(self.chip.evidence(f"prices.{key}")) for figure, key in keys}
