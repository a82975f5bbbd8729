"""Delayed inhibition makes noisy neurons fire together."""

import networkx as nx
from matplotlib import pyplot

import neurocomp as nc


def run(coupling: float) -> nc.Result:
    net = nx.DiGraph(dt=0.25)
    net.add_node("noise", model="poisson", size=300, rate_hz=40, sources=100)
    net.add_node("cells", size=300, tau_mem=10.0, refractory=2.0)
    net.add_edge("noise", "cells", weight=0.04, connect="one_to_one")
    net.add_edge(
        "cells", "cells", weight=nc.connect.fixed_in_degree(300, 300, 100, coupling), delay=5.0
    )
    return nc.compile(net).run(steps=2000)


def main() -> None:
    alone, coupled = run(0.0), run(-0.05)
    before, after = (
        nc.analysis.synchrony(result.output[800:], 0.25, bin_ms=3) for result in (alone, coupled)
    )
    assert after > 3 * before, "inhibition synchronises"
    _, axes = pyplot.subplots(
        2, 2, figsize=(11, 5), sharex=True, sharey="row", layout="constrained"
    )
    for (top, bottom), result, title in zip(
        axes.T, (alone, coupled), ("uncoupled", "inhibiting one another"), strict=True
    ):
        nc.plot.raster(result, "cells", ax=top).set_title(title, loc="left")
        nc.plot.population_rate(result, "cells", bin_ms=3, ax=bottom)
    pyplot.savefig("oscillation.png")
    print(coupled.cost)


if __name__ == "__main__":
    main()
