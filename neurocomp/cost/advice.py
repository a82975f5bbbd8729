"""A change to a design, with what it was found to save."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from neurocomp.cost.counts import Ledger
from neurocomp.mapping.loads import WORK, unit_times_ps
from neurocomp.runtime.tally import SampleCounts


@dataclass(frozen=True)
class Change:
    """`after` has each figure of `result.cost` with the change, as a share of what it is now.

    `saving` is the share saved of the figure that was asked about. A change that `catches_up`
    brings a chip that is too slow into real time, and is advised for that whatever it costs.
    """

    kind: str
    what: str
    saving: float
    after: dict[str, float | None]
    catches_up: bool = False


@dataclass(frozen=True)
class Advice:
    """The changes that would cut `figure` most, the best first. `notes` say how they were found."""

    figure: str
    changes: tuple[Change, ...]
    notes: tuple[str, ...]


def with_half_the_spikes(ledger: Ledger) -> Ledger:
    """The same spikes spread over twice the samples, which keeps every count whole."""
    assert ledger.mapping is not None
    tally, critical = ledger.tally, ledger.tally.critical.copy()
    critical[updates := WORK.index("neuron")] *= 2
    if timing := ledger.mapping.chip.timing:
        # No step is shorter than the updates of the fullest core.
        least = np.zeros_like(critical)
        least[updates] = 2 * ledger.chip_steps.sum() * ledger.mapping.updates.max(initial=0)
        critical = max(critical, least, key=lambda work: work @ unit_times_ps(timing).astype(float))
    halved = replace(
        tally,
        lengths=np.tile(tally.lengths, 2),
        per_sample=SampleCounts(*(np.pad(own, (0, len(own))) for own in tally.per_sample)),
        active=2 * tally.active,
        critical=critical,
        learnt=tuple(
            updates * (2 if p.learning.integer_rule.period else 1)
            for p, updates in zip(ledger.mapping.circuit.plastic, tally.learnt, strict=False)
        ),
    )
    return Ledger(ledger.form, ledger.mapping, halved, frames=2 * ledger.frames)
