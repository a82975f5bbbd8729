"""Populations that live on the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from neurocomp.base.limits import MAX_SPIKE_COUNT
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.model import Model, Parameters
from neurocomp.ir.nodes import Role
from neurocomp.ir.parameters import LARGEST, Option, Parameter


class Input(Model):
    """Beyond `smallest` and `largest`, the network no longer does what it was made for."""

    name = "input"
    parameters: ClassVar[Parameters] = {
        "kind": Option(("spikes", "current")),
        "smallest": Parameter(-LARGEST),
        "largest": Parameter(LARGEST),
    }

    @property
    def role(self) -> Role:
        return "current" if self.p.kind == "current" else "spikes"

    @property
    def recordable(self) -> tuple[str, ...]:
        return () if self.role == "current" else ("spikes",)


class Poisson(Model):
    name = "poisson"
    parameters: ClassVar[Parameters] = {
        "rate_hz": Parameter(low=0),
        "sources": Parameter(1, low=0, high=1e9, whole=True),
    }

    @property
    def role(self) -> Role:
        return "poisson"

    @property
    def trains(self) -> PoissonTrains:
        return PoissonTrains(np.minimum(self.p.rate_hz * self.dt / 1000, 1), self.p.sources)

    def problems(self) -> Iterator[str]:
        if self.p.rate_hz.max() * self.dt > 1000 * (1 + 1e-9):
            yield (
                f"rate_hz is {self.p.rate_hz.max():g}, but one train fires at most once a step "
                f"({1000 / self.dt:g} Hz); share the rate among several with sources="
            )
        elif self.trains.peak > MAX_SPIKE_COUNT:
            yield (
                f"it can send {self.trains.peak:,} spikes a step; the limit is {MAX_SPIKE_COUNT:,}"
            )
