"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from neurocomp.report.activity_plots import (
    intervals,
    population_rate,
    raster,
    rates,
    voltage,
)
from neurocomp.report.chip_plots import energy, mesh, network, quantisation_error
from neurocomp.studies.plots import f_i_curve, sweep

__all__ = [
    "energy",
    "f_i_curve",
    "intervals",
    "mesh",
    "network",
    "population_rate",
    "quantisation_error",
    "raster",
    "rates",
    "sweep",
    "voltage",
]
