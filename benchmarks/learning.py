"""STDP beside Lava and Brian2: python -m benchmarks.learning"""

import networkx as nx
import numpy as np

import neurocomp as nc
from benchmarks import peers
from benchmarks.common import fastest, machine, publish
from neurocomp.base.units import si

INPUTS, NEURONS, FIRING, RATE = 1000, 100, 0.02, 2**-5
STEPS, LAVA_STEPS = 10_000, 300


def network() -> nx.DiGraph:
    """Depression outweighs potentiation, which keeps the neurons from running away."""
    traces = {"x1_impulse": 16, "x1_tau": 10, "y1_impulse": 16, "y1_tau": 11}
    rule, net = nc.Rule("2^-5*y0*x1 - 2^-5*x0*y1", **traces), nx.DiGraph()
    net.add_node("in", model="input", size=INPUTS)
    net.add_node("out", model="loihi_lif", size=NEURONS, du=4095, dv=200, vth=40_000)
    weights = np.random.default_rng(0).integers(64, 192, (NEURONS, INPUTS))
    net.add_edge("in", "out", weight=weights, learning=rule, sign_mode="excitatory")
    return net


def in_own_units(net: nx.DiGraph) -> nx.DiGraph:
    cells, edge, real = net.nodes["out"], net.edges["in", "out"], nx.DiGraph()
    rule, change = edge["learning"], RATE * edge["learning"].x1_impulse
    real.add_node("in", **net.nodes["in"])
    real.add_node("out", size=NEURONS, tau_mem=4096 / cells["dv"], v_th=cells["vth"])
    stdp = nc.STDP(change, change, rule.x1_tau, rule.y1_tau, 0, 255)
    real.add_edge("in", "out", weight=edge["weight"], learning=stdp)
    return real


def _rates(ours: float, theirs: float) -> str:
    return f"{ours / NEURONS:.1%} and {theirs / NEURONS:.1%} of neurons fire"


def main() -> None:
    net, spikes = network(), np.random.default_rng(1).random((STEPS, INPUTS)) < FIRING
    programs, rows = {chip: nc.compile(net, chip) for chip in ("lava", "loihi1")}, []
    opening = spikes[: 2 * LAVA_STEPS]
    lava, weights = peers.in_lava(programs["lava"], LAVA_STEPS, "weights", opening)
    same = np.array_equal(programs["lava"].run(opening).weights("in", "out"), weights)
    brian2, their_spikes = peers.brian2_stdp(net, spikes, RATE)
    for chip, program in programs.items():

        def run(program: nc.Program = program) -> nc.Result:
            result = program.run(spikes)
            result.cost, result.weights("in", "out")
            return result

        seconds, result = fastest(run)
        ours, firing = seconds / STEPS, result.counts.spikes / STEPS
        alike = f"weights {'equal' if same else 'DIFFER'}" if chip == "lava" else "other draws"
        rates = _rates(firing, their_spikes)
        for peer, theirs, work in (("Lava", lava, alike), ("Brian2 C++", brian2, rates)):
            ratio = f"**{theirs / ours:,.1f}×**"
            rows.append((f"`{chip}`", si(ours, "s"), f"{peer}, {si(theirs, 's')}", ratio, work))
    real = in_own_units(net)
    seconds, floats = fastest(lambda: nc.simulate(real, spikes))
    ours, rates = seconds / STEPS, _rates(floats.counts.spikes / STEPS, their_spikes)
    peer, ratio = f"Brian2 C++, {si(brian2, 's')}", f"**{brian2 / ours:,.1f}×**"
    rows.append(("`nc.simulate`", si(ours, "s"), peer, ratio, rates))
    header = ("On", "A step", "Peer", "Ratio", "Same work")
    publish("performance.md", "learning", header, rows, f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
