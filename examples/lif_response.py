"""What a LIF neuron's time constant does: it sets how fast it charges and which rates pass.

Balanced excitation and inhibition cancel, so a pair of opposite weights rejects what is common.
"""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

TAUS = np.array([5.0, 10.0, 20.0, 50.0])
FREQUENCIES = np.geomspace(1, 200, 12)
DT, STEPS = 0.25, 8000


def main() -> None:
    net = nx.DiGraph(dt=DT)
    net.add_node("drive", model="input", kind="current", size=2)
    net.add_node("membrane", model="li", size=4, tau_mem=TAUS)
    net.add_node("lif", size=4, tau_mem=TAUS)
    for name in ("membrane", "lif"):
        net.add_edge("drive", name, weight=np.tile([1.0, -1.0], (4, 1)))
    program, time = nc.compile(net), np.arange(STEPS) * DT

    step = program.run(np.tile([1.3, 0], (600, 1)), record={"lif": ["v", "spikes"]})
    assert (np.diff(step.spikes("lif").sum(axis=0)) < 0).all(), "slower neurons fire less"

    waves = np.sin(2 * np.pi * FREQUENCIES[:, None, None] * time[:, None] / 1000) * [1, 0]
    gains = program.run(waves).trace("membrane", "v")[:, STEPS // 2 :].std(axis=1) * np.sqrt(2)
    theory = 1 / np.hypot(1, 2 * np.pi * FREQUENCIES[:, None] * TAUS / 1000)
    assert np.allclose(gains, theory, rtol=0.06), "each is a first-order low-pass filter"

    common = 3 * np.sin(time[:1600] / 9) + np.random.default_rng(0).normal(0, 1, 1600)
    signal = 1.5 * ((time[:1600] > 150) & (time[:1600] < 250))
    balanced = program.run(
        np.column_stack([common + signal, common]), record={"lif": ["v", "spikes"]}
    )
    fired = time[:1600][balanced.spikes("lif")[:, 1] > 0]
    assert 150 < fired.min() < fired.max() < 251, "only the difference fires it"

    _, (left, middle, right) = pyplot.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
    for k, tau in enumerate(TAUS):
        left.plot(time[:600], step.trace("lif", "v")[:, k] + 1.1 * k, label=f"{tau:g} ms")
        middle.loglog(FREQUENCIES, gains[:, k], "o", FREQUENCIES, theory[:, k], "-", color=f"C{k}")
    left.set(
        title="A steady current",
        xlabel="time (ms)",
        yticks=1.1 * np.arange(4) + 0.5,
        yticklabels=[f"τ = {tau:g} ms" for tau in TAUS],
    )
    middle.set(title="Gain on the chip (dots) and in theory", xlabel="frequency (Hz)")
    right.plot(time[:1600], common, color="0.8", linewidth=0.5, label="common to both inputs")
    right.plot(time[:1600], balanced.trace("lif", "v")[:, 1], color="C1", label="v")
    right.set(title="Only the difference gets through", xlabel="time (ms)")
    right.legend(loc="lower left")
    pyplot.savefig("lif_response.png")
    print(step.cost)


if __name__ == "__main__":
    main()
