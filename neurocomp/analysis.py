"""Measures of spike trains and of verdicts, and f-I curves."""

from neurocomp.runs.statistics import (
    firing_rates,
    interval_cv,
    intervals,
    population_rate,
    synchrony,
)
from neurocomp.runs.verdicts import Confusion, Detections, detections
from neurocomp.studies.f_i_curves import f_i_curve

__all__ = [
    "Confusion",
    "Detections",
    "detections",
    "f_i_curve",
    "firing_rates",
    "interval_cv",
    "intervals",
    "population_rate",
    "synchrony",
]
