"""BrainChip's measurements of five models, beside the operations that we count in them."""

import csv

import numpy as np

from neurocomp.ir.weights import Dense, Kernel
from neurocomp.targets.akida.target import operations


def _rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _operations(before, layer):
    sizes = ("in_channels", "in_height", "in_width", "out_channels", "kernel", "stride")
    channels, height, width, filters, side, stride = (int(layer[key]) for key in sizes)
    made = filters, -(-height // stride), -(-width // stride)
    kernel = np.zeros((filters, channels, side, side), bool)
    weights = Kernel(kernel, (channels, height, width), made, (stride, stride))
    events = float(before["output_density"]) * channels * height * width
    return operations(Dense(kernel[:, :, 0, 0]) if layer["kind"] == "dense" else weights, events)


def measurements(data):
    """By model, on its fewest cores: operations, dynamic joules and seconds."""
    layers, found = _rows(data / "silicon" / "akida_layers.csv"), {}
    for run in _rows(data / "silicon" / "akida_runs.csv"):
        if run["mapping"] == "Minimal":
            own = [layer for layer in layers if layer["model"] == run["model"]]
            seconds = float(run["time_ms"]) / 1000
            joules = seconds * float(run["dynamic_power_mw"]) / 1000
            found[run["model"]] = sum(map(_operations, own, own[1:])), joules, seconds
    return found


def fitted(runs):
    """Joules and seconds for an operation."""
    return np.exp(np.mean([np.log(np.divide(run[1:], run[0])) for run in runs], axis=0))


def left_out_in_turn(data):
    """Each model's name, its measured joules, and those that the others predict."""
    runs = measurements(data)
    for name, (counted, joules, _) in runs.items():
        yield name, joules, counted * fitted(runs[other] for other in runs if other != name)[0]
