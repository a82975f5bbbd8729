"""What the check of a session allows beyond that of a run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from neurocomp.fidelity.behaviour import Behaviour, Deviation
from neurocomp.fidelity.reference import Verdict

SETTLED = 100
_EARLY_SLACK = 5  # A trace that has barely left rest is all rounding, and may yet come right.


def has_grown(steps: int, since: int) -> bool:
    """By an eighth, which is what a check waits for if it repeats earlier steps."""
    return steps >= since + max(since // 8, 1)


def slack_after(steps: int, settled: int = SETTLED) -> float:
    return _EARLY_SLACK if steps < settled else 1


class Record(NamedTuple):
    """Of a population, on the pages that were checked: its activity on the `busiest`, and its
    spikes on all together.
    """

    busiest: float = 0.0
    wanted: int = 0
    found: int = 0

    def with_page(self, own: Deviation, activity: float) -> Record:
        wanted, found = own.spikes or (0, 0)
        return Record(max(self.busiest, activity), self.wanted + wanted, self.found + found)

    def is_within(self, tolerance: float) -> bool:
        return abs(self.found - self.wanted) <= tolerance * self.wanted


@dataclass(eq=False)
class Leeway:
    """`slack` multiplies the tolerance, and `trace_slack` only that of traces. The float network
    need not run if the session is known to be `near_float`, and runs on `all_steps` if it is not.
    A check `for_totals` is that of a finished run, but for what happened in its last few steps.

    A page by itself comes with the `records` of those before. Its check adds to them in `seen`.
    """

    slack: float
    trace_slack: float = 1
    for_totals: bool = False
    near_float: bool = False
    all_steps: bool = False
    records: Mapping[int, Record] | None = None
    seen: dict[int, Record] = field(default_factory=dict)

    def granted(self, verdict: Verdict, wanted: Behaviour, tolerance: float) -> Verdict:
        """As in one long run, errors in a quiet stretch count against the busier ones. And a page
        may owe spikes as long as they do not add up.
        """
        steps, allowed = max(int(wanted.lengths.sum()), 1), []
        for own in verdict.deviations:
            earlier = (self.records or {}).get(own.population, Record())
            activity = own.size / (steps if own.spikes else math.sqrt(steps))
            record = self.seen[own.population] = earlier.with_page(own, activity)
            owing = own.as_unfinished() if record.is_within(tolerance) else own
            chance = max(owing.chance, tolerance * earlier.busiest / activity)
            allowed.append(self.with_trace_slack(own._replace(chance=chance), tolerance))
        return verdict._replace(deviations=allowed)

    def with_trace_slack(self, own: Deviation, tolerance: float) -> Deviation:
        young = 0 if own.spikes else tolerance * self.trace_slack
        return own._replace(chance=max(own.chance, young))
