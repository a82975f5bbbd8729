"""Six ways to send one signal through a chip: the error of each against the spikes spent."""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc
from neurocomp.coding import Delta, Latency, Phase, Poisson, Population, Rate

SIGNAL = 0.5 + 0.3 * np.sin(np.arange(200) / 13) + 0.15 * np.sin(np.arange(200) / 5.3)
CODES = {
    "regular rate": [Rate(steps) for steps in (4, 8, 16, 32, 64)],
    "Poisson rate": [Poisson(steps) for steps in (4, 8, 16, 32, 64)],
    "latency": [Latency(steps) for steps in (4, 16, 64)],
    "phase": [Phase(4 * period, period=period) for period in (4, 16, 64)],
    "population of latencies": [Population(8).then(Latency(steps)) for steps in (4, 16, 64)],
    "delta": [Delta(threshold, start=0.5) for threshold in (0.2, 0.1, 0.06)],
}


def through_the_chip(spikes: np.ndarray) -> nc.Result:
    net = nx.DiGraph()
    net.add_node("in", model="input", size=spikes.shape[1:])
    net.add_node("relay", model="if", size=spikes.shape[1:])
    net.add_edge("in", "relay", connect="one_to_one", delay=0)
    return nc.compile(net).run(spikes)


def main() -> None:
    _, ax = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    curves = {}
    for name, codes in CODES.items():
        results = [through_the_chip(code.encode(SIGNAL[:, None])) for code in codes]
        errors = [
            np.sqrt(np.mean((code.decode(result.output)[:, 0] - SIGNAL) ** 2))
            for code, result in zip(codes, results, strict=True)
        ]
        curves[name] = errors
        ax.loglog(
            [result.counts.spikes / len(SIGNAL) for result in results], errors, "o-", label=name
        )
        print(f"{name}: {results[-1].cost}")
    assert curves["regular rate"][-1] < curves["Poisson rate"][-1] / 5, "noise wastes spikes"
    assert curves["latency"][-1] < 1.1 * curves["regular rate"][-1], "one timed spike does as well"
    assert curves["delta"][-1] < 0.06, "and a smooth signal needs only its changes"
    ax.set(xlabel="spikes per value", ylabel="RMS error")
    ax.legend()
    pyplot.savefig("spike_codes.png")


if __name__ == "__main__":
    main()
