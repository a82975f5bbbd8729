"""Our time beside each peer's, on the same network in the same run."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import neurocomp as nc
from benchmarks import peers
from benchmarks.common import DATA, fastest, machine, publish, workloads
from neurocomp.base.units import si


def ours(program: nc.Program, *inputs: Any, **options: Any) -> tuple[float, nc.Result]:
    """With the outputs recorded, and counts and cost worked out."""

    def run() -> nc.Result:
        result = program.run(*inputs, **options)
        assert result.cost.energy_j
        return result

    return fastest(run)


def row(workload: str, seconds: float, peer: str, theirs: float, check: str) -> list[str]:
    return [
        workload,
        si(seconds, "s"),
        f"{peer}, {si(theirs, 's')}",
        f"**{theirs / seconds:.1f}×**",
        check,
    ]


def rings() -> Iterator[list[str]]:
    for name, steps in (("ring_4k", 10_000), ("ring_131k", 1000)):
        graph = getattr(workloads(), name)()
        program = nc.compile(graph)
        seconds, result = ours(program, steps=steps)
        theirs, rate = peers.brian2_ring(graph, steps)
        gap = abs(rate * steps / result.counts.spikes - 1)
        assert gap < 0.02
        yield row(
            f"`{name}`, a step", seconds / steps, "Brian2 C++", theirs, f"rates within {gap:.1%}"
        )
        theirs, voltages = peers.in_lava(program, steps // 10, "v")
        session = program.start(record={})
        session.run(steps=steps // 5)
        assert (session.read("ring", "v") == voltages).all()
        yield row(f"`{name}`, a step", seconds / steps, "Lava", theirs, "voltages equal")


def published() -> Iterator[list[str]]:
    """The time of `nc.simulate` includes reading the graph."""
    for name, steps in (("microcircuit", 12_000), ("fly_like", 10_000)):
        graph = getattr(workloads(), name)()
        program = nc.compile(graph)
        theirs, rate = peers.brian2_lif(graph, steps)
        for how, (seconds, result) in {
            f"on {program.mapping.n_cores:,} cores": ours(program, steps=steps),
            "by `nc.simulate`": fastest(partial(nc.simulate, graph, steps=steps), 2),
        }.items():
            gap = abs(rate * steps / result.counts.spikes - 1)
            assert gap < 0.1
            check = f"rates within {gap:.1%}"
            yield row(f"`{name}` {how}, a step", seconds / steps, "Brian2 C++", theirs, check)


def mnist_spikes() -> Any:
    images = np.load(DATA / "netx" / "mnist_test.npz")["images"].reshape(1000, -1) / 255
    level, frames = np.zeros_like(images), []
    for _ in range(32):
        level += images
        frames.append(level > 1)
        level[frames[-1]] = 0
    return np.stack(frames, axis=1)


def classifiers() -> Iterator[list[str]]:
    graph, spikes = nc.load(DATA / "netx" / "mnist.net"), mnist_spikes()
    mnist = ours(nc.compile(graph), spikes), peers.snntorch_mnist(graph, spikes)
    folder = DATA / "nir-paper" / "cnn"
    graph, frames = (
        nc.load(folder / "cnn_sinabs.nir", dt=1),
        np.load(folder / "nmnist_test.npz")["input"],
    )
    program = nc.compile(graph, calibration=np.load(folder / "nmnist_train.npz")["input"][:16])
    cnn = ours(program, frames), peers.snntorch_cnn(folder / "cnn_sinabs.nir", frames)
    for name, ((seconds, result), (theirs, answers)) in (
        ("`mnist.net`, 1,000 digits × 32 steps", mnist),
        ("N-MNIST CNN, 100 samples × 300 steps", cnn),
    ):
        same = np.mean(answers == result.answers)
        assert same >= 0.98
        yield row(name, seconds, "snnTorch, batched", theirs, f"{same:.1%} of answers equal")


if __name__ == "__main__":
    header = ["Workload", "neurocomp", "Peer", "Ratio", "Same work"]
    publish(
        "performance.md",
        "speed",
        header,
        [*published(), *rings(), *classifiers()],
        f"Measured on {machine()}.",
    )
