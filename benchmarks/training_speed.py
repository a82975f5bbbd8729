"""An epoch of `fit` beside the same network in snnTorch: python -m benchmarks.training_speed

Each training has a process of its own, so that its peak memory can be read. snnTorch runs at the
better of two settings: all layers step by step, or each layer applied to all steps at once.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.common import DATA, machine, publish

# Sizes of the layers, steps, samples, samples in a batch, and whether the hidden layer has a loop.
NETWORKS = {
    "784-256-10, 32 steps": ((784, 256, 10), 32, 2048, 32, False),
    "64-256-128-10, 100 steps": ((64, 256, 128, 10), 100, 1024, 32, False),
    "64-256-10 recurrent, 100 steps": ((64, 256, 10), 100, 1024, 32, True),
    "N-MNIST CNN, 300 steps": ((), 300, 64, 8, False),
}
CNN, EPOCHS, ROUNDS = DATA / "nir-paper" / "cnn", 4, 5


def data(name: str) -> tuple[Any, Any]:
    """N-MNIST, or trains in which each class has its own rates, of 0.1 a step on average."""
    sizes, steps, samples, *_ = NETWORKS[name]
    if not sizes:
        stored = np.load(CNN / "nmnist_train.npz")
        return stored["input"][:samples], stored["labels"][:samples].astype(np.int64)
    rng, labels = np.random.default_rng(0), np.arange(samples) % 10
    rates = 0.2 * rng.random((10, sizes[0]))
    spikes = np.empty((samples, steps, sizes[0]), bool)
    for row, label in zip(spikes, labels, strict=True):
        row[:] = rng.random(row.shape) < rates[label]
    return spikes, labels


def ours(name: str) -> Callable[[Any, Any, Callable[[], None]], object]:
    import networkx as nx

    import neurocomp as nc

    sizes, _, _, batch, loops = NETWORKS[name]
    graph = nx.DiGraph() if sizes else nc.load(CNN / "cnn_sinabs.nir", dt=1)
    for layer, size in enumerate(sizes):
        graph.add_node(layer, size=size, **({"tau_mem": 10.0} if layer else {"model": "input"}))
    graph.add_edges_from([*pairwise(range(len(sizes))), *[(1, 1)] * loops], weight=0, connect="all")
    fit = nc.training.fit
    return lambda x, y, mark: fit(
        graph, x, y, epochs=EPOCHS, batch_size=batch, on_epoch=lambda *_: mark()
    )


def peer(name: str, at_once: bool) -> Callable[[Any, Any, Callable[[], None]], object]:
    import snntorch

    sizes, _, _, batch, loops = NETWORKS[name]
    weights: list[nn.Module] = [nn.Linear(*pair) for pair in pairwise(sizes)] or [
        nn.Conv2d(2, 16, 5, 2, 1),
        nn.Conv2d(16, 16, 3, 1, 1),
        nn.Sequential(nn.AvgPool2d(2, divisor_override=1), nn.Conv2d(16, 8, 3, 1, 1)),
        nn.Sequential(nn.AvgPool2d(2, divisor_override=1), nn.Flatten(), nn.Linear(128, 256)),
        nn.Linear(256, 10),
    ]
    cells = [snntorch.Leaky(0.9 if sizes else 1.0, reset_mechanism="zero") for _ in weights]
    if loops:
        cells[0] = snntorch.RLeaky(0.9, linear_features=sizes[1], reset_mechanism="zero")
    optimiser = torch.optim.Adam(nn.ModuleList([*weights, *cells]).parameters(), 2e-3, fused=True)

    def counts(x: torch.Tensor) -> torch.Tensor:
        for cell in cells:
            cell.reset_mem()
        if at_once:
            for layer, cell in zip(weights, cells, strict=True):
                currents = layer(x.flatten(0, 1)).unflatten(0, x.shape[:2])
                x = torch.stack([cell(current)[0] for current in currents.unbind()])
            return x.sum(dim=0)
        outputs = []
        for spikes in x:
            for layer, cell in zip(weights, cells, strict=True):
                spikes = cell(layer(spikes))[0]
            outputs.append(spikes)
        return torch.stack(outputs).sum(dim=0)

    def train(x: Any, y: Any, mark: Callable[[], None]) -> None:
        for _ in range(EPOCHS):
            for chosen in np.random.default_rng().permutation(len(x)).reshape(-1, batch):
                optimiser.zero_grad()
                inputs = torch.from_numpy(x[chosen]).swapaxes(0, 1).contiguous().float()
                nn.functional.cross_entropy(counts(inputs), torch.from_numpy(y[chosen])).backward()
                optimiser.step()
            mark()

    return train


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def train_once(name: str, tool: str) -> None:
    train = ours(name) if tool == "ours" else peer(name, tool == "at once")
    inputs, labels = data(name)
    train(inputs[:32, :8], labels[:32], lambda: None)  # Loads all code.
    before, marks = peak_mb(), [time.perf_counter()]
    train(inputs, labels, lambda: marks.append(time.perf_counter()))
    first, *later = np.diff(marks)
    print(
        json.dumps(
            {"epoch": min(later), "first": first, "memory": peak_mb(), "added": peak_mb() - before}
        )
    )


def one_round(name: str) -> tuple[dict[str, float], dict[str, float]]:
    """Our figures, and those of snnTorch at its quicker setting."""
    commands = (
        [sys.executable, "-m", __spec__.name, name, tool] for tool in ("ours", "at once", "by step")
    )
    own, *peers = (json.loads(subprocess.check_output(command)) for command in commands)
    print(name, own, peers, flush=True)
    return own, min(peers, key=lambda found: found["epoch"])


def main() -> None:
    rows = []
    for name in NETWORKS:
        rounds = [one_round(name) for _ in range(ROUNDS)]
        ratios = [peer["epoch"] / own["epoch"] for own, peer in rounds]
        own, best = (
            {key: np.median([found[key] for found in tool]) for key in tool[0]}
            for tool in zip(*rounds, strict=True)
        )
        rows.append(
            [
                name,
                *(f"{x['epoch']:.2f} s" for x in (own, best)),
                f"{np.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})",
                f"{own['first']:.1f} s",
                *(f"{x['memory']:,.0f} MB ({x['added']:,.0f})" for x in (own, best)),
            ]
        )
    header = [
        "Network",
        "`fit`",
        "snnTorch",
        "Ratio",
        "`fit`'s first epoch",
        "`fit`'s memory",
        "snnTorch's",
    ]
    publish("training.md", "speed", header, rows, f"Measured on {machine()}.")


if __name__ == "__main__":
    train_once(*sys.argv[1:]) if sys.argv[1:] else main()
