"""Gives same-step edges the step that a chip needs, by starting their targets late."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from neurocomp.errors import FitError, Problems
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.timing import lags
from neurocomp.limits import MAX_DELAY_STEPS


def retime(circuit: Circuit) -> Circuit:
    edges = ((p.source, p.target, p.shortest_delay == 0) for p in circuit.synaptic)
    late = lags(len(circuit.populations), edges)
    groups = (replace(g, lag=lag) for g, lag in zip(circuit.populations, late, strict=True))
    retimed = replace(circuit, populations=tuple(groups))
    problems = Problems(FitError)
    problems.require(
        max(late) <= MAX_DELAY_STEPS,
        f"{max(late):,} edges with delay=0 follow one another; the limit is {MAX_DELAY_STEPS:,}",
    )
    instant = (p.name for p in retimed.synaptic if np.min(retimed.chip_delay(p)) < 1)
    for name in dict.fromkeys(instant):
        problems.add(
            f"edge {name} has delay=0 inside a loop, but a chip needs a step for every hop; "
            "give it a delay of one step"
        )
    problems.raise_any()
    return retimed
