"""The float reference in plain NumPy: one sample, one step and one dense matrix at a time."""

import numpy as np

from neurocomp.ir.interpreter import FULL_NOISE, noise_key, noise_operands
from neurocomp.ir.model import Dynamics


def plain_run(network, hosts, sample=0, seed=0):
    """By population, each variable as (steps, neurons). `hosts` has what the host sends."""
    populations, steps = network.populations, len(next(iter(hosts.values())))
    found = {at: {"spikes": sent.reshape(steps, -1)} for at, sent in hosts.items()}
    states = {at: p.model.initial() for at, p in enumerate(populations) if at not in hosts}
    for at in states:
        assert isinstance(populations[at].model, Dynamics)
        found[at] = {
            name: np.zeros((steps, populations[at].size)) for name in populations[at].variables
        }
    edges = [
        (p, delay, weights.to_sparse().matrix().toarray())
        for p in network.projections
        for delay, weights in p.by_delay()
    ]
    for step in range(steps):
        for at in (at for at in network.update_order() if at in states):
            model, arriving, currents = populations[at].model, {}, {}
            for p, delay, matrix in edges:
                if p.target == at and delay <= step:
                    sums = currents if populations[p.source].role == "current" else arriving
                    sums[p.port] = (
                        sums.get(p.port, 0) + matrix @ found[p.source]["spikes"][step - delay]
                    )
            neurons, key = np.arange(populations[at].size), noise_key(seed, sample, at)
            noise = noise_operands(key, step, neurons, model.streams, FULL_NOISE)
            before = model.initial() if model.clears and model.clears.due(step) else states[at]
            states[at], sent = model.advance(before, arriving, currents, noise)
            for name, rows in found[at].items():
                rows[step] = sent if name == "spikes" else states[at][name]
    return found
