"""A network finds out by reward which of two actions each of four cues asks for.

Noise makes it try both. The reward comes after the choice, and finds the synapses that made it by
their eligibility. Halfway, the rules of the game are turned round.
"""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

CUES, LINES, TRIALS, STEPS = 4, 10, 600, 60


def main() -> None:
    net, rng = nx.DiGraph(), np.random.default_rng(0)
    net.add_node("cue", model="input", size=CUES * LINES)
    net.add_node("praise", model="input", kind="current")
    net.add_node("action", size=2, tau_mem=10, bias=0.4, noise=0.3, refractory=3)
    rule = nc.STDP(0.004, 0, 10, 10, w_min=0, w_max=0.15, tau_eligibility=50)
    net.add_edge("cue", "action", weight=np.full((2, CUES * LINES), 0.075), learning=rule)
    net.add_edge("action", "action", weight=1.5 * (np.eye(2) - 1))
    net.add_edge("praise", "action", weight=1, port="reward", delay=0)

    session, right = nc.compile(net, "loihi2").start({"action": "spikes"}), []
    for trial in range(TRIALS):
        cue = rng.integers(CUES)
        spikes = (rng.random((STEPS, CUES * LINES)) < 0.15) & (
            np.arange(CUES * LINES) // LINES == cue
        )
        counts = (
            session.run({"cue": spikes, "praise": np.zeros(STEPS)}).spikes("action").sum(axis=0)
        )
        wanted = (cue + (trial >= TRIALS // 2)) % 2
        right.append(counts[wanted] > counts[1 - wanted])
        surprise = right[-1] - np.mean(right[-20:])  # Praise that is certain teaches nothing.
        session.run({"cue": 0 * spikes[:1], "praise": [surprise]})
        session.clear()
    share = np.reshape(right, (-1, 20)).mean(axis=1)
    assert min(share[10:15].mean(), share[-5:].mean()) > 0.9
    assert share[15] < 0.5, "it has to learn anew"

    _, ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    ax.stairs(100 * share, 20 * np.arange(len(share) + 1), baseline=None, linewidth=2)
    ax.axvline(TRIALS // 2, color="0.6", linestyle="--", label="the game is turned round")
    ax.set(xlabel="trial", ylabel="right choices (%)", ylim=(0, 105))
    ax.legend(loc="lower right")
    pyplot.savefig("rewarded_choice.png")
    print(session.cost)


if __name__ == "__main__":
    main()
