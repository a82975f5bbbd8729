"""One spike in a sheet of neurons spreads as a ring, which refractoriness keeps from returning."""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

SIDE, START = 48, (14, 18)


def main() -> None:
    kick = np.zeros((1, SIDE, SIDE))
    kick[0][START] = 3
    net = nx.DiGraph()
    net.add_node("kick", model="input", size=(SIDE, SIDE))
    net.add_node("sheet", size=(SIDE, SIDE), refractory=10.0)
    net.add_edge("kick", "sheet", connect="one_to_one")
    net.add_edge(
        "sheet",
        "sheet",
        weight=nc.connect.neighbourhood((SIDE, SIDE), 2.3, lambda distance: 1 / distance),
    )
    result = nc.compile(net).run(kick, steps=40)

    arrival = result.output.argmax(axis=0)
    distance = np.hypot(*(np.indices((SIDE, SIDE)).T - START).T)
    assert (result.output.sum(axis=0) == 1).all(), "the wave passes each neuron once"
    assert np.corrcoef(arrival.ravel(), distance.ravel())[0, 1] > 0.98, "at a steady speed"
    figure, axes = pyplot.subplots(1, 4, figsize=(12, 3), layout="constrained")
    for ax, step in zip(axes, (4, 9, 16), strict=False):
        ax.imshow(result.output[step], cmap="Greys")
        ax.set_title(f"{step} ms")
    figure.colorbar(axes[3].imshow(arrival), label="first spike (ms)")
    pyplot.savefig("travelling_wave.png")
    print(result.cost)


if __name__ == "__main__":
    main()
