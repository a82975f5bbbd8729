"""What the compiler found out, for the compile summary."""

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
    """`realised` holds the lowest and highest of each time constant on the chip, in ms.

    `estimate` is the relative error expected from rounding, and `cause` its largest part.
    `measured` is the error against float on the calibration inputs, and `chance` the error
    that would have said nothing there.
    """

    name: str
    resolution: float | None
    realised: dict[str, tuple[float, float]]
    estimate: float | None = None
    cause: str = "rounding"
    measured: float | None = None
    chance: float | None = None


@dataclass(frozen=True)
class Findings:
    """`checked_on` holds the samples and steps on which the errors were measured."""

    populations: tuple[PopulationFacts, ...]
    weights: tuple[WeightError, ...]
    notes: tuple[str, ...]
    calibrated: bool
    weight_bits: int | None = None
    tolerance: float | None = None
    checked_on: tuple[int, int] | None = None
