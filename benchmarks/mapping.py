"""How good the mappings are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import neurocomp as nc
from benchmarks.common import DATA, publish, workloads
from neurocomp.base.units import si
from neurocomp.mapping.mesh import Routes
from neurocomp.mapping.placement import compact_sites
from tests import recorded


def sheet() -> None:
    cores, messages, on_chip, on_sites = [], [], [], []
    for seed in range(8):
        mapping = nc.compile(workloads().shuffled_sheet(seed=seed), seed=seed).mapping
        traffic, rng = mapping.traffic, np.random.default_rng(seed)
        flows = traffic.carried(np.ones(len(mapping.core)))[1]
        cores.append(mapping.n_cores)
        messages.append(flows.sum() / len(mapping.core))
        for ratios, sites in (
            (on_chip, compact_sites(128, mapping.chip.mesh)),
            (on_sites, mapping.sites),
        ):
            chance = [
                flows @ Routes(rng.permutation(sites), traffic.source, traffic.target).hops
                for _ in range(200)
            ]
            ratios.append(flows @ mapping.routes.hops / np.mean(chance))
    names = (
        "Cores",
        "Messages per spike",
        "Hops, over a random placement on the chip",
        "Hops, over a random order on the same few tiles",
    )
    rows = [
        [name, f"{min(values):.3g}", f"{max(values):.3g}"]
        for name, values in zip(names, (cores, messages, on_chip, on_sites), strict=True)
    ]
    publish("mapping.md", "sheet", ["Eight seeds", "Lowest", "Highest"], rows)


def objectives(
    name: str, graph: Any, chip: str, calibration: Any, **run: Any
) -> Iterator[list[str]]:
    baseline = None
    for objective in ("in_order", "cores", "energy", "latency"):
        program = nc.compile(graph, chip, calibration, objective=objective)
        cost = program.run(record={}, **run).cost
        baseline = baseline or cost
        energy, latency = cost.energy_j / baseline.energy_j, cost.latency_s / baseline.latency_s
        yield [
            name,
            f"`{objective}`",
            f"{program.mapping.n_cores:,}",
            f"{si(cost.energy_j, 'J')} ({energy:.2f}×)",
            f"{si(cost.latency_s, 's')} ({latency:.2f}×)",
        ]


if __name__ == "__main__":
    sheet()
    folder, pilotnet = DATA / "nir-paper" / "cnn", np.load(DATA / "silicon" / "pilotnet_loihi2.npz")
    train, test = (np.load(folder / f"nmnist_{part}.npz")["input"] for part in ("train", "test"))
    rows = [
        *objectives(
            "N-MNIST CNN, `loihi1`",
            nc.load(folder / "cnn_sinabs.nir", dt=1),
            "loihi1",
            train[:16],
            inputs=test,
        ),
        *objectives(
            "PilotNet, `loihi2`",
            recorded.pilotnet(pilotnet, pilotnet["sample_frame"]),
            "loihi2",
            32,
            steps=64,
        ),
    ]
    publish(
        "mapping.md", "objectives", ["Network", "Objective", "Cores", "Energy", "Latency"], rows
    )
