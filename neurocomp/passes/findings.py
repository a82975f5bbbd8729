"""What the passes found out, for the compile summary."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class WeightError:
    """What rounding did to one edge. Errors are relative: to the RMS and the largest weight."""

    edge: str
    synapses: int
    formats: str
    rms_error: float
    max_error: float
    zeroed: int


@dataclass(frozen=True)
class PopulationFacts:
    """`realised` holds the lowest and highest of each time constant on the chip, in ms."""

    name: str
    resolution: float | None
    realised: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Findings:
    populations: tuple[PopulationFacts, ...]
    weights: tuple[WeightError, ...]
    notes: tuple[str, ...]
    calibrated: bool
