"""The limits that `neurocomp run` holds a network to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neurocomp.base.errors import InputError
from neurocomp.base.units import si

if TYPE_CHECKING:
    from neurocomp.api.advising import Figure
    from neurocomp.cost.estimate import Cost


@dataclass(frozen=True)
class Limits:
    max_energy: float | None
    max_latency: float | None
    min_accuracy: float | None
    system: bool
    realtime: bool

    def __post_init__(self) -> None:
        for name, unit in ("energy", "joules, such as 5e-4"), ("latency", "seconds, such as 0.02"):
            if (limit := getattr(self, f"max_{name}")) is not None and not 0 <= limit < math.inf:
                raise InputError(f"--max-{name} is {limit:g}; it must be in {unit}")
        if self.min_accuracy is not None and not 0 <= self.min_accuracy <= 1:
            raise InputError(
                f"--min-accuracy is {self.min_accuracy:g}; it is a share, such as 0.95"
            )

    @property
    def figure(self) -> Figure:
        """The energy that the user cares about."""
        if self.realtime:
            return "realtime_system_power_w" if self.system else "realtime_j"
        return "system_j" if self.system else "energy_j"

    def missed(self, priced: Cost, accuracy: float | None) -> Iterator[str]:
        """`priced` is in real time if that was asked for. What is unknown meets no limit."""
        whose = "the system's" if self.system else "the cores'"
        when = " in real time" * self.realtime
        figures = (
            ("energy", self.max_energy, priced.system_j if self.system else priced.energy_j, "J"),
            (
                "latency",
                self.max_latency,
                priced.system_latency_s if self.system else priced.latency_s,
                "s",
            ),
        )
        for name, limit, value, unit in figures:
            if limit is not None and value is None:
                yield f"{whose} {name} is unknown on {priced.chip}, so --max-{name} is not met"
            elif limit is not None and value is not None and value > limit * (1 + 1e-9):
                yield f"{whose} {name}{when} is {si(value, unit)}, over {si(limit, unit)}"
        if self.realtime and priced.keeps_up is None:
            yield f"it is unknown whether {priced.chip} keeps up with real time"
        elif self.realtime and not priced.keeps_up:
            yield f"{priced.chip} {priced.pace_text()}"
        if self.min_accuracy is not None and accuracy is not None and accuracy < self.min_accuracy:
            yield f"the accuracy is {accuracy:.2%}, under {self.min_accuracy:.2%}"
