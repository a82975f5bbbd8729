"""Measures of spike trains, and f-I curves."""

from neurocomp.runs.statistics import (
    firing_rates,
    interval_cv,
    intervals,
    population_rate,
    synchrony,
)
from neurocomp.studies.f_i_curves import f_i_curve

__all__ = ["f_i_curve", "firing_rates", "interval_cv", "intervals", "population_rate", "synchrony"]
