"""Noisy neurons colour a graph so that no neighbours match, while the host turns the noise down.

Each vertex has a neuron for each colour. It inhibits the vertex's other colours, and its own
colour in the neighbours. If the network freezes before it has a solution, it is heated again.
"""

import networkx as nx
import numpy as np
from matplotlib import pyplot

import neurocomp as nc

VERTICES, COLOURS, WINDOW = 60, 3, 200
COOLING = np.linspace(1, 0.3, 40)


def puzzle() -> nx.Graph:
    """Edges join only vertices of different hidden colours, so there is a solution."""
    graph = nx.gnm_random_graph(VERTICES, 190, seed=1)
    graph.remove_edges_from([(a, b) for a, b in graph.edges if (a - b) % COLOURS == 0])
    return graph


def main() -> None:
    graph, net = puzzle(), nx.DiGraph()
    neighbours, same = nx.to_numpy_array(graph), np.eye(COLOURS)
    rivals = 2 * np.kron(np.eye(VERTICES), 1 - same) + 0.5 * np.kron(neighbours, same)
    neuron = {"tau_mem": 5, "tau_syn": 15, "refractory": 3, "bias": 4, "noise": 3}
    net.add_node("colour", size=(VERTICES, COLOURS), **neuron)
    net.add_edge("colour", "colour", weight=-rivals)

    session, clashes = nc.compile(net, "loihi2").start({"colour": "spikes"}), []
    for heat in np.tile(COOLING, 40):
        session.scale_noise(heat)
        colours = session.run(steps=WINDOW).spikes("colour").sum(axis=0).argmax(axis=1)
        clashes.append(sum(colours[a] == colours[b] for a, b in graph.edges))
        if not clashes[-1]:
            break
    assert clashes[0] > clashes[-1] == 0

    _, (left, right) = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
    left.plot(WINDOW * np.arange(1, len(clashes) + 1), clashes)
    left.set(xlabel="time (ms)", ylabel="neighbours of one colour", ylim=(0, None))
    graph.remove_nodes_from(list(nx.isolates(graph)))
    paints = [f"C{colours[vertex]}" for vertex in graph]
    nx.draw(
        graph, nx.spring_layout(graph, seed=0), right, node_color=paints, node_size=70, width=0.4
    )
    pyplot.savefig("annealed_colouring.png")
    print(session.cost)


if __name__ == "__main__":
    main()
