"""Published measurements of real chips, each with our run of its network, and the fits to them."""

import csv
import warnings
from functools import cache
from itertools import pairwise

import networkx as nx
import numpy as np

import neurocomp as nc
from neurocomp.chips.editing import scaled
from neurocomp.cost.regression import FIGURES
from neurocomp.studies.cost_fitting import Check, range_of
from tests import recorded

# Quartz-on-Loihi's probe records. By steps: µs a step, the cores' dynamic and static mW, the x86
# core's dynamic and static mW, and the share of the time that it was busy.
QUARTZ = {
    51: (96.04, 6.894, 4.220, 22.93, 0.114, 0.822),
    91: (53.93, 9.291, 5.094, 22.66, 0.137, 0.777),
    171: (28.81, 17.409, 4.402, 22.11, 0.119, 0.685),
    331: (17.44, 24.137, 4.853, 21.30, 0.131, 0.550),
    651: (13.30, 33.503, 4.518, 20.67, 0.122, 0.445),
}
PILOTNET_INFERENCES = 50


def _rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _published(data, case):
    rows = _rows(data / "silicon" / "measurements.csv")
    return {row["quantity"]: float(row["value"]) for row in rows if row["case"] == case}


@cache
def sequential_mnist(data):
    """Its x86 core works in every step, so the cores' own time cannot be told from the whole."""
    chip, own = np.load(data / "silicon" / "smnist_loihi1.npz"), _published(data, "smnist")
    seconds = own["time_per_inference"] * 1e-6
    return nc.Measurement(
        nc.compile(recorded.sequential_mnist(chip)).run(chip["input_spikes"]),
        dynamic_j=own["core_dynamic_power"] * 1e-3 * seconds,
        energy_j=(own["core_dynamic_power"] + own["core_static_power"]) * 1e-3 * seconds,
        latency_s=seconds,
        system_j=own["total_energy_per_inference"] * 1e-6,
        system_latency_s=seconds,
        workload="Sequential MNIST",
    )


def _quartz_stand_in(steps):
    """Quartz's layers, in which each neuron fires once, in its layer's share of the steps.

    A ramp sets the time, as the weights are too small to count; a neuron then holds itself down.
    """
    rng, window, graph = np.random.default_rng(0), (steps - 11) // 5, nx.DiGraph()

    def kernel(filters, channels, side, **options):
        return nc.Conv2d(np.ones((filters, channels, side, side), int), **options)

    layers = {
        "conv1": (1, (6, 24, 24), kernel(6, 1, 5)),
        "pool1": (1, (6, 12, 12), kernel(6, 1, 2, stride=2, groups=6)),
        "conv2": (2, (12, 8, 8), kernel(12, 6, 5)),
        "pool2": (2, (12, 4, 4), kernel(12, 1, 2, stride=2, groups=12)),
        "conv3": (3, (120,), np.ones((120, 192), int)),
        "out": (4, (10,), np.ones((10, 120), int)),
        "bias": (2, (148,), None),
    }
    graph.add_node(before := "in", model="input", size=(1, 28, 28))
    for name, (turn, shape, weight) in layers.items():
        ramp = 2**16 // (turn * window + rng.integers(1, window, shape))
        graph.add_node(
            name,
            model="loihi_lif",
            size=shape,
            du=0,
            dv=0,
            vth=2**14,
            bias_mant=ramp // 2,
            bias_exp=5,
        )
        graph.add_edge(name, name, weight=-255, weight_exp=5, connect="one_to_one")
        if weight is not None:
            graph.add_edge(before, before := name, weight=weight, weight_exp=-8)
    inputs = np.arange(steps)[:, None, None, None] == rng.integers(0, window, (1, 28, 28))
    return nc.compile(graph, calibration=inputs, objective="latency", max_cores=11).run(inputs)


@cache
def quartz():
    """The cores' own time is that in which the x86 core was idle."""
    found = []
    for steps, (step_us, dynamic, static, x86_dynamic, x86_static, busy) in QUARTZ.items():
        seconds = steps * step_us * 1e-6
        found.append(
            nc.Measurement(
                _quartz_stand_in(steps),
                dynamic_j=dynamic * 1e-3 * seconds,
                energy_j=(dynamic + static) * 1e-3 * seconds,
                latency_s=seconds * (1 - busy),
                system_j=(dynamic + static + x86_dynamic + x86_static) * 1e-3 * seconds,
                system_latency_s=seconds,
                workload="Quartz",
            )
        )
    return found


def only(measurement, *figures):
    kept = {figure: getattr(measurement, figure) for figure in figures}
    return nc.Measurement(measurement.run, workload=measurement.workload, **kept)


def fit_loihi1(measurements):
    """The time of an input spike alone. No energy is fitted."""
    times = [only(own, "system_latency_s") for own in measurements]
    return nc.fit_costs(times, "loihi1", only="processor.input_spike_ns")


@cache
def pilotnet(data):
    """Of `PILOTNET_INFERENCES` in a row, as the first few steps are not typical."""
    chip, own = np.load(data / "silicon" / "pilotnet_loihi2.npz"), _published(data, "pilotnet")
    program = nc.compile(recorded.pilotnet(chip), "loihi2", 32, objective="latency", max_cores=74)
    return nc.Measurement(
        program.run(steps=16 * PILOTNET_INFERENCES, record={}),
        dynamic_j=own["dynamic_energy_per_inference"] * 1e-6 * PILOTNET_INFERENCES,
        latency_s=PILOTNET_INFERENCES / own["throughput"],
        system_j=own["total_energy_per_inference"] * 1e-6 * PILOTNET_INFERENCES,
        workload="PilotNet",
    )


def loihi2_without_pilotnet():
    """Loihi 1's energies, and its time for an event sped up fivefold, as Intel claims."""
    first, second = nc.load_chip("loihi1"), nc.load_chip("loihi2")
    (name, own), theirs = next(iter(second.energy.items())), next(iter(first.energy.values()))
    factors = {
        f"energy.{name}.{key}": getattr(theirs, key) / value
        for key, value in own
        if key.endswith("_pj")
    }
    for key in (key for key, _ in first.timing if key.endswith("synapse_ns")):
        factors[f"timing.{key}"] = getattr(first.timing, key) / 5 / getattr(second.timing, key)
    return scaled(second, factors)


def fit_loihi2(data):
    return nc.fit_costs([only(pilotnet(data), "dynamic_j")], loihi2_without_pilotnet())


@cache
def braille_on_xylo(data):
    """The NIR paper's run on a Xylo-Audio 2: 277.09 µW for 85.9 ms, as timed on the host."""
    folder = data / "nir-paper" / "rnn"
    inputs = np.load(folder / "braille_test_sample0.npz")["input"]
    graph = nc.load(folder / "braille_noDelay_noBias_subtract.nir", dt=1e-4, reset="subtract")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.NeurocompWarning)
        run = nc.compile(graph, "xylo_audio2", inputs, tolerance=None).run(inputs, overflow="count")
    return nc.Measurement(run, energy_j=23.8e-6, latency_s=85.9e-3, workload="Braille")


def akida_counts(layers):
    """The non-zero inputs of every layer after the first, and the operations that they cause."""
    events = operations = 0
    for before, layer in pairwise(layers):
        cells = np.prod([int(layer[f"in_{side}"]) for side in ("channels", "height", "width")])
        events += (own := float(before["output_density"]) * cells)
        window = (int(layer["kernel"]) / int(layer["stride"])) ** 2
        operations += own * window * int(layer["out_channels"])
    return events, operations


def _akida_stand_in(events, operations):
    """One dense layer with a model's two counts, on which alone its price depends."""
    steps, graph = int(events // 2000) + 1, nx.DiGraph()
    graph.add_node("in", model="input", kind="current", size=(inputs := round(events / steps)))
    graph.add_node("levels", size=inputs, tau_mem=1.0, max_spikes=15, bias=0.5)
    graph.add_edge("in", "levels", weight=1.0, connect="one_to_one", delay=0)
    graph.add_node("out", model="li", size=round(operations / inputs / steps), tau_mem=1.0)
    graph.add_edge("levels", "out", weight=1.0, connect="all", delay=0)
    program = nc.compile(graph, "akida", tolerance=None)
    return program.run(np.ones((steps, inputs)), record={}, overflow="count")


@cache
def akida(data):
    """By model and mapping. The energy adds the 112 mW that the chip takes when idle."""
    layers, runs, found = _rows(data / "silicon" / "akida_layers.csv"), {}, {}
    for row in _rows(data / "silicon" / "akida_runs.csv"):
        if (model := row["model"]) not in runs:
            runs[model] = _akida_stand_in(*akida_counts([x for x in layers if x["model"] == model]))
        seconds, watts = float(row["time_ms"]) / 1000, float(row["dynamic_power_mw"]) / 1000
        found[model, row["mapping"]] = nc.Measurement(
            runs[model],
            dynamic_j=watts * seconds,
            energy_j=(watts + 0.112) * seconds,
            latency_s=seconds,
            workload=model,
        )
    return found


def fit_akida(measurements):
    """The price of an operation and the time of an event. Idle power was measured."""
    return nc.fit_costs([only(own, "dynamic_j", "latency_s") for own in measurements], "akida")


def checked(measurements, chip, refit=None):
    """Each measured figure beside `chip`'s, and that of a `refit` to the other workloads."""
    without = {
        name: refit and refit([own for own in measurements if own.workload != name])
        for name in {own.workload for own in measurements}
    }
    for number, own in enumerate(measurements):
        cost, rest = own.run.price(chip), without[own.workload]
        for figure in (figure for figure in FIGURES if getattr(own, figure)):
            left_out = rest and getattr(own.run.price(rest), figure)
            measured, ours = getattr(own, figure), getattr(cost, figure)
            yield Check(number, own.workload, figure, measured, ours, left_out)


@cache
def checks(data):
    """By chip, its measurements and their checks."""
    fits = {
        "loihi1": ([sequential_mnist(data), *quartz()], fit_loihi1),
        "loihi2": ([pilotnet(data)], lambda none: loihi2_without_pilotnet()),
        "xylo_audio2": ([braille_on_xylo(data)], None),
        "akida": (list(akida(data).values()), fit_akida),
    }
    return {chip: (own, list(checked(own, chip, refit))) for chip, (own, refit) in fits.items()}


def ranges(own):
    """A chip's `[errors]`. So few workloads give one range for energies, and one for times."""
    energy, time = (range_of([c for c in own if c.figure.endswith(unit)]) for unit in ("_j", "_s"))
    return dict.fromkeys(("energy_j", "system_j", "realtime_j"), energy) | dict.fromkeys(
        ("latency_s", "system_latency_s"), time
    )


def range_for(measurement, chip, figure):
    """As `result.cost` gives it. The dynamic energy has the factors of the cores' whole."""
    cost = measurement.run.price(chip)
    if figure == "dynamic_j":
        return tuple(cost.dynamic_j * end / cost.energy_j for end in cost.energy_range_j)
    stem, _, unit = figure.rpartition("_")
    return getattr(cost, f"{stem}_range_{unit}")
