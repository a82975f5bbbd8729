"""Three assemblies that excite themselves and inhibit one another remember the last cue."""

import networkx as nx
import numpy as np

import neurocomp as nc

SIZE, CUES = 40, {100: 0, 400: 2, 700: 1}


def main() -> None:
    rng, assembly = np.random.default_rng(0), np.arange(3 * SIZE) // SIZE
    coupling = np.where(assembly[:, None] == assembly, 0.35, -0.1) * (
        rng.random((3 * SIZE, 3 * SIZE)) < 0.6
    )
    net = nx.DiGraph()
    net.add_node("cue", model="input", kind="current", size=3)
    net.add_node(
        "memory", size=3 * SIZE, tau_syn=10.0, refractory=rng.integers(8, 16, 3 * SIZE), bias=0.5
    )
    net.add_edge("cue", "memory", weight=np.eye(3)[assembly])
    net.add_edge("memory", "memory", weight=coupling)
    cue = np.zeros((1000, 3))
    for start, chosen in CUES.items():
        cue[start : start + 40] = np.where(np.arange(3) == chosen, 5, -8)
    result = nc.compile(net, calibration=cue).run(cue)

    for start, chosen in CUES.items():
        counts = result.output[start + 200 : start + 300].reshape(-1, 3, SIZE).sum(axis=(0, 2))
        assert counts[chosen] == counts.sum() > 100, "long after its cue, only that assembly fires"
    ax = nc.plot.raster(result, "memory")
    for start in CUES:
        ax.axvspan(start, start + 40, color="C1", alpha=0.25, linewidth=0)
    ax.set_title("Each cue (shaded) is held until the next", loc="left")
    ax.figure.savefig("attractor.png")
    print(result.cost)


if __name__ == "__main__":
    main()
