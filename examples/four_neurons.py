"""Four classic neurons in integers on Loihi 2, each beside its float twin, with what it costs."""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

NEURONS = {
    "lif": {"bias": 1.4, "refractory": 2.0},
    "alif": {"bias": 2.0, "adapt_step": 0.25},
    "izhikevich": {"preset": "chattering", "bias": 10.0},
    "hodgkin_huxley": {"bias": 8.0},
}


def main() -> None:
    _, axes = pyplot.subplots(4, figsize=(9, 8), sharex=True, layout="constrained")
    energies = []
    for ax, (model, parameters) in zip(axes, NEURONS.items(), strict=True):
        net = nx.DiGraph(dt=0.05)
        net.add_node(model, model=model, **parameters)
        chip = nc.compile(net, "loihi2").run(steps=4000, record="all")
        reference = nc.simulate(net, steps=4000, record="all")
        assert chip.counts.spikes > 4
        assert abs(chip.counts.spikes - reference.counts.spikes) <= 1
        energies.append(chip.cost.dynamic_j)
        nc.plot.voltage(chip, model, reference, ax=ax)
        ax.set_title(
            f"{model}: an estimated {chip.cost.dynamic_j * 1e6:.2f} µJ, static power aside",
            loc="left",
        )
        print(f"{model}: {chip.cost}")
    assert (np.diff(energies) > 0).all(), "detail costs energy"
    pyplot.savefig("four_neurons.png")


if __name__ == "__main__":
    main()
