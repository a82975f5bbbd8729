"""How long a network's past can still matter."""

from __future__ import annotations

import networkx as nx

from neurocomp.fidelity.excerpts import slowest_steps
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.models.lif import Lif

_TIME_CONSTANTS = 10  # A neuron that is only just above its threshold takes that long to fire.


def steps_to_forget(network: Network) -> int:
    """As far as time constants and delays tell."""
    return _TIME_CONSTANTS * slowest_steps(network)


def lifs_forget(network: Network, steps: int) -> bool:
    leaky = all(p.model.leaks for p in network.populations if isinstance(p.model, Lif))
    return leaky and steps_to_forget(network) <= steps


def keeps_learning(network: Network) -> bool:
    """Then errors add up in its weights, and its first steps say little of its last."""
    return any(p.learning.pairs_spikes for p in network.plastic if not p.format)


def surely_forgets(network: Network, steps: int) -> bool:
    """Other equations may keep a state for ever, and so may STDP, or a loop of the quickest."""
    real = (p.model for p in network.populations if isinstance(p.model, RealDynamics))
    wiring = nx.DiGraph((p.source, p.target) for p in network.projections)
    return (
        all(isinstance(model, Lif) for model in real)
        and lifs_forget(network, steps)
        and all(p.format for p in network.plastic)
        and nx.is_directed_acyclic_graph(wiring)
    )
