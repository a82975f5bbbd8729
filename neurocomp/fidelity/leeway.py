"""What the check of a session allows beyond that of a run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from neurocomp.fidelity.behaviour import Behaviour
from neurocomp.fidelity.reference import Verdict

SETTLED = 100
_EARLY_SLACK = 5  # A trace that has barely left rest is all rounding, and may yet come right.


def has_grown(steps: int, since: int) -> bool:
    """By an eighth, which is what a check waits for if it repeats earlier steps."""
    return steps >= since + max(since // 8, 1)


def slack_after(steps: int, settled: int = SETTLED) -> float:
    return _EARLY_SLACK if steps < settled else 1


@dataclass(eq=False)
class Leeway:
    """`slack` multiplies the tolerance, and `trace_slack` only that of traces. The float network
    need not run if the session is known to be `near_float`, and runs on `all_steps` if it is not.
    A check `for_totals` is that of a finished run, but for what happened in its last few steps.

    For a page by itself, `usual` is each population's activity on the pages before. Its check
    leaves the activity that it saw in `seen`.
    """

    slack: float
    usual: Mapping[int, float] | None = None
    trace_slack: float = 1
    for_totals: bool = False
    near_float: bool = False
    all_steps: bool = False
    seen: dict[int, float] = field(default_factory=dict)

    def granted(self, verdict: Verdict, wanted: Behaviour, tolerance: float) -> Verdict:
        """As in one long run, errors in a quiet stretch count against the busier ones."""
        steps, allowed = max(int(wanted.lengths.sum()), 1), []
        for own in verdict.deviations:
            at = own.population
            self.seen[at] = own.size / (steps if own.spikes else math.sqrt(steps))
            excused = tolerance * (self.usual or {}).get(at, 0) / self.seen[at]
            young = 0 if own.spikes else tolerance * self.trace_slack
            allowed.append(own._replace(chance=max(own.chance, excused, young)))
        return verdict._replace(deviations=allowed)

    @property
    def busiest(self) -> dict[int, float]:
        """What is `usual` from now on."""
        usual, seen = self.usual or {}, self.seen
        return {at: max(usual.get(at, 0), seen.get(at, 0)) for at in {*usual, *seen}}
