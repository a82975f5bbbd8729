"""The STDP window: one pair of spikes at each distance, in float and on the chip."""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

GAPS, START = np.arange(-60, 61, 2), 0.5
RULE = nc.STDP(a_plus=0.2, a_minus=0.12, tau_plus=17, tau_minus=34, w_min=0, w_max=1)


def main() -> None:
    net, pairs = nx.DiGraph(), np.arange(len(GAPS))
    net.add_nodes_from(["pre", "teacher"], model="input", size=len(GAPS))
    net.add_node("post", size=len(GAPS), v_th=2)
    net.add_edge("teacher", "post", weight=3, delay=0, connect="one_to_one")
    net.add_edge("pre", "post", weight=START, connect="one_to_one", learning=RULE)
    inputs = {name: np.zeros((130, len(GAPS))) for name in ("pre", "teacher")}
    inputs["pre"][65], inputs["teacher"][65 + GAPS, pairs] = 1, 1

    result = nc.compile(net).run(inputs)
    real, fixed = (
        run.weights("pre", "post").diagonal() - START for run in (nc.simulate(net, inputs), result)
    )
    assert np.allclose(
        real, 0.2 * np.exp(-GAPS / 17) * (GAPS >= 0) - 0.12 * np.exp(GAPS / 34) * (GAPS <= 0)
    )
    assert np.std(fixed - real) < 0.015, "the chip rounds its traces at random"

    _, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
    ax.axhline(0, color="0.8", linewidth=1)
    for side in (GAPS < 0, GAPS > 0):
        (line,) = ax.plot(GAPS[side], real[side], color="C1")
    (dots,) = ax.plot(GAPS, fixed, ".", color="C0")
    ax.legend([line, dots], ["float", "loihi1"])
    ax.set(xlabel="target's spike minus source's (ms)", ylabel="change of weight")
    pyplot.savefig("stdp_window.png")
    print(result.cost)


if __name__ == "__main__":
    main()
