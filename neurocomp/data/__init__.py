"""Inputs as users have them: arrays, spike lists, sensor tables and event recordings."""

from neurocomp.data.binning import bin_events
from neurocomp.data.events import read_events
from neurocomp.data.files import load_inputs, load_labels

__all__ = ["bin_events", "load_inputs", "load_labels", "read_events"]
