"""Trains the demo's classifier for the chip. Needs torch and scikit-learn.

python examples/train_digits.py FOLDER [EPOCHS]
"""

import sys
from pathlib import Path

import networkx as nx
import numpy as np
from sklearn.datasets import load_digits

import neurocomp as nc
from neurocomp.demo import CODE

HELD_OUT = 360


def main(folder: str = ".", epochs: str = "30") -> float:
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = digits.data[order].astype(np.uint8), digits.target[order].astype(np.uint8)
    spikes = CODE.encode(images, batched=True)

    net = nx.DiGraph()
    net.add_node("pixels", model="input", size=64)
    net.add_node("hidden", size=96)
    net.add_node("digit", size=10)
    net.add_edge("pixels", "hidden", weight=0)
    net.add_edge("hidden", "digit", weight=0)
    trained = nc.training.fit(
        net, spikes[HELD_OUT:], labels[HELD_OUT:], epochs=int(epochs), energy_weight=0.1
    )

    result = nc.compile(trained).run(spikes[:HELD_OUT])
    print(
        f"accuracy on {HELD_OUT} unseen digits: "
        f"{result.accuracy(labels[:HELD_OUT]):.1%}\n{result.cost}"
    )
    nc.save(trained, Path(folder, "classifier.npz"))
    np.savez_compressed(
        Path(folder, "digits.npz"), images=images[:HELD_OUT], labels=labels[:HELD_OUT]
    )
    return result.accuracy(labels[:HELD_OUT])


if __name__ == "__main__":
    main(*sys.argv[1:])
