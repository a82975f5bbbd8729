"""The figures in docs/chips.md: python -m benchmarks.chips [PART ...]"""

import sys
import time
import warnings
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import neurocomp as nc
from benchmarks.common import DATA, fastest, machine, publish
from benchmarks.training import digit_images, layered, train_ann
from examples.spoken_digits import listener, spoken_digits
from neurocomp import demo
from neurocomp.base.units import si
from tests.xylo_by_vendor import STATES, by_vendor, random_xylo, vendors_layer


def row(
    task: str, program: nc.Program, graph: Any, inputs: Any, labels: Any, reference: str = ""
) -> list[str]:
    result, cores = program.run(inputs), program.summary()["cores"]
    reference = reference or f"{nc.simulate(graph, inputs).accuracy(labels):.1%}"
    accuracy, energy = f"{result.accuracy(labels):.1%}", si(result.cost.energy_j, "J")
    print(found := [task, f"`{program.chip.name}`", reference, accuracy, str(cores or "-"), energy])
    return found


def on_truenorth() -> list[str]:
    """The demo's network, on the digits that the demo holds out."""
    digits = load_digits()
    training = np.random.default_rng(0).permutation(len(digits.target))[360:]
    spikes = demo.CODE.encode(digits.data[training], batched=True)
    trained = nc.training.fit(layered(64, 96, 10), spikes, digits.target[training], "truenorth", 30)
    return row(
        "The demo's digits, 64-96-10", nc.compile(trained, "truenorth"), trained, *demo.test_set()
    )


def on_xylo() -> list[str]:
    spikes, labels, takes = spoken_digits(DATA / "fsdd.zip")
    held_out = takes < 5
    trained = nc.training.fit(listener(), spikes[~held_out], labels[~held_out], "xylo", 15)
    program = nc.compile(trained, "xylo")
    return row(
        "Spoken digits, 16-128-10, recurrent", program, trained, spikes[held_out], labels[held_out]
    )


def on_akida() -> list[str]:
    images, labels, test_images, test_labels = digit_images()
    torch.manual_seed(0)
    ann = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.Conv2d(16, 32, 1),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ),
        *(nn.Conv2d(32, 32, 3, 2, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)),
    )
    reference = train_ann(ann, 10, images, labels, test_images, test_labels)
    graph = nc.training.from_ann(ann, images[::10], chip="akida")
    print(graph.graph["conversion"])
    program = nc.compile(graph, "akida")
    return row(
        "MNIST, a CNN at 4 bits",
        program,
        graph,
        test_images[:, None],
        test_labels,
        f"{reference:.1%}",
    )


def accuracy() -> None:
    header = ["Task", "Chip", "In float", "On the chip", "Cores", "Estimated energy"]
    publish("chips.md", "accuracy", header, [on_truenorth(), on_xylo(), on_akida()])


def agreement(networks: int = 300) -> str:
    differing = values = 0
    for seed in range(networks):
        spec, inputs = random_xylo(seed)
        theirs = by_vendor(spec, inputs)
        ours = nc.compile(nc.from_xylo(spec), "xylo").run(inputs, record="all")
        pairs = [(ours.trace(*STATES[key]), theirs[key]) for key in STATES]
        pairs += [
            (ours.trace("hidden", x), i)
            for x, i in zip(("i", "i2"), theirs["i_syn"].transpose(2, 0, 1), strict=False)
        ]
        differing += sum(int((a != b).sum()) for a, b in pairs)
        values += sum(a.size for a, _ in pairs)
    return f"On {networks} random networks, {differing:,} of {values:,} states and counts differ."


def speed(steps: int = 20_000) -> None:
    """Neither side records more than it must; `xylosim` always keeps its states."""
    rng, rows = np.random.default_rng(0), []
    for size, density, threshold, shift in (
        (256, 0.1, 2000, 0),
        (256, 0.1, 500, 0),
        (256, 0.1, 30_000, 7),
        (992, 0.03, 1000, 0),
    ):
        spec = {
            "weights_in": rng.integers(-128, 128, (16, size, 1)) * (np.arange(size) < 128)[:, None],
            "weights_rec": rng.integers(-128, 128, (size, size, 1))
            * (rng.random((size, size, 1)) < density),
            "weights_out": rng.integers(-128, 128, (size, 8))
            * (np.arange(size) >= size - 128)[:, None],
            "weight_shift": np.full(3, shift),
            "dash_syn": rng.integers(1, 4, (size, 1)),
            "dash_syn_out": np.full(8, 2),
            "alias": np.full(size, -1),
        }
        for end, count in (("", size), ("_out", 8)):
            own = {"dash_mem": 3, "threshold": threshold, "bias": 0}
            spec |= {key + end: np.full(count, value) for key, value in own.items()}
        inputs = (rng.random((steps, 16)) < 0.2).astype(np.uint8)
        program, listed, theirs = nc.compile(nc.from_xylo(spec), "xylo"), inputs.tolist(), []
        for _ in range(3):
            layer, _synapses = vendors_layer(spec)
            start = time.perf_counter()
            spikes = layer.evolve(listed)
            theirs.append(time.perf_counter() - start)
        ours, result = fastest(
            lambda program=program, inputs=inputs: program.run(inputs, threads=1)
        )
        assert (result.output == spikes).all()
        firing = f"{result.counts.spikes / steps / size:.0%}" + ", saturating" * bool(
            result.counts.saturations
        )
        rows.append(
            [
                size,
                firing,
                si(min(theirs) / steps, "s"),
                si(ours / steps, "s"),
                f"{min(theirs) / ours:.1f}×",
            ]
        )
    header = [
        "Hidden neurons",
        "Firing in a step",
        "`xylosim`, a step",
        "neurocomp, counts on",
        "Ratio",
    ]
    publish("chips.md", "xylosim", header, rows, f"{agreement()} Timed on {machine()}, one thread.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", nc.NeurocompWarning)
    for part in sys.argv[1:] or ("accuracy", "speed"):
        globals()[part]()
