"""Neurons learn digits on the chip, without labels. Needs scikit-learn, for the digits to learn.

The first neuron to fire silences the others, and moves its weights towards the pixels that fired
just before it. Labels only name the neurons afterwards.
"""

import networkx as nx
import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

import neurocomp as nc
from neurocomp import demo

NEURONS, PASSES, REPEATS, HELD_OUT = 100, 3, 4, 360
FORGETFUL = {"model": "loihi_lif", "du": 4095}


def network() -> nx.DiGraph:
    net, rng = nx.DiGraph(), np.random.default_rng(0)
    net.add_node("pixels", model="input", size=64)
    net.add_node("clock", **FORGETFUL, dv=0, vth=0, bias_mant=1)
    rising = {"dv": 0, "bias_mant": 300, "bias_exp": 6}  # So one of them fires in the end.
    net.add_node(
        "cells", size=NEURONS, **FORGETFUL, **rising, vth=30_000, refractory=60, output=True
    )
    net.add_node("stop", **FORGETFUL, dv=4096, vth=0)
    stdp = nc.Rule("2^-3*y0*(x1-40) - 2^-3*y0*w", x1_impulse=12, x1_tau=20)
    net.add_edge("pixels", "cells", weight=2 * rng.integers(0, 20, (NEURONS, 64)), learning=stdp)
    # Each spike costs a neuron some of its drive, and time gives it back. So all get their turn.
    net.add_edge(
        "clock", "cells", weight=np.zeros((NEURONS, 1)), learning=nc.Rule("2^-5*u7 - 4*y0")
    )
    net.add_edge("cells", "cells", weight=255 * (np.eye(NEURONS) - 1), weight_exp=2)
    net.add_edge("cells", "stop", weight=1)
    net.add_edge("stop", "cells", weight=-255, weight_exp=6)
    return net


def shown(spikes: np.ndarray) -> np.ndarray:
    return np.tile(spikes, (1, REPEATS, 1))


def score(net: nx.DiGraph, spikes: np.ndarray, labels: np.ndarray) -> tuple[float, nc.Result]:
    """Names each neuron by the digit that it answers most, and tests on the demo's digits."""
    program, (unseen, truth) = nc.compile(net), demo.test_set()
    names = (program.run(spikes).output.sum(axis=1).T @ np.eye(10)[labels]).argmax(axis=1)
    result = program.run(shown(unseen))
    votes = result.output.sum(axis=1) @ np.eye(10)[names]
    return float(np.mean(votes.any(axis=1) & (votes.argmax(axis=1) == truth))), result


def main() -> None:
    digits = load_digits()
    rest = np.random.default_rng(0).permutation(len(digits.target))[HELD_OUT:]  # As the demo's.
    spikes, labels = shown(demo.CODE.encode(digits.data[rest], batched=True)), digits.target[rest]
    net = network()
    session = nc.compile(net).start()
    before, _ = score(session.to_graph(net, learning=False), spikes, labels)
    for image in np.concatenate([spikes] * PASSES):
        session.run(image)
        session.clear()
    after, inference = score(session.to_graph(net, learning=False), spikes, labels)
    assert after >= 0.8 > 2 * before

    fields = session.weights("pixels", "cells").reshape(5, -1, 8, 8)
    _, ax = pyplot.subplots(figsize=(9, 2.8), layout="constrained")
    framed = np.pad(1.0 * fields, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    ax.imshow(np.block([list(row) for row in framed]), cmap="gray_r")
    ax.set(title=f"What the {NEURONS} neurons learnt: {after:.1%} of unseen digits right")
    ax.set_axis_off()
    pyplot.savefig("unsupervised_digits.png")

    cost, each = session.cost, 1e6 / (PASSES * len(spikes))
    print(f"accuracy on the demo's digits: {before:.1%} before learning, {after:.1%} after")
    print(
        f"estimated energy of the cores for a digit: {cost.energy_j * each:.2f} µJ while learning "
        f"({cost.breakdown_j['learning'] * each:.3f} µJ of it for updating weights), and "
        f"{inference.cost.energy_j * 1e6:.2f} µJ for inference; all of the learning took "
        f"{cost.energy_j * 1e3:.1f} mJ"
    )


if __name__ == "__main__":
    main()
