"""Synapses compete to fire one neuron, and their weights split into strong and weak.

After Song, Miller and Abbott, Nature Neuroscience 3:919, 2000, with a current-based neuron.
"""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

INPUTS, LARGEST, SECONDS = 1000, 0.6, 200


def main() -> None:
    net = nx.DiGraph()
    net.add_node("inputs", model="poisson", size=INPUTS, rate_hz=15)
    net.add_node("cell", tau_mem=10, tau_syn=5, v_rest=-74, v_reset=-60, v_th=-54)
    rule = nc.STDP(0.01 * LARGEST, 0.0105 * LARGEST, 20, 20, w_min=0, w_max=LARGEST)
    first = np.random.default_rng(0).uniform(0, LARGEST, (1, INPUTS))
    net.add_edge("inputs", "cell", weight=first, learning=rule)

    # The chip's rounding adds up in the weights: the cell fires about 12% more than in float.
    result = nc.compile(net, tolerance=0.2).run(steps=1000 * SECONDS)
    shares = result.weights("inputs", "cell")[0] / LARGEST
    fifths = np.histogram(shares, 5, (0, 1))[0]
    assert min(fifths[0], fifths[-1]) > 3 * fifths[2], "they were even at the start"

    _, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    bins = np.linspace(0, 1, 21)
    left.hist(shares, bins, label=f"after {SECONDS} s")
    left.hist(first[0] / LARGEST, bins, histtype="step", label="at the start")
    left.set(xlabel="weight, as a share of the largest", ylabel="synapses")
    left.legend()
    right.plot(result.output.reshape(SECONDS, -1).sum(axis=1))
    right.set(xlabel="time (s)", ylabel="the neuron's rate (Hz)", ylim=(0, None))
    pyplot.savefig("competitive_stdp.png")
    print(result.cost)


if __name__ == "__main__":
    main()
