"""The float reference in plain NumPy: one sample, one step and one dense matrix at a time."""

import numpy as np

from neurocomp.ir.interpreter import FULL_NOISE, noise_key, noise_operands
from neurocomp.ir.model import Dynamics


class PlainStdp:
    """It changes `matrix` in place."""

    def __init__(self, p, matrix, dt):
        self.rule, self.matrix, self.dt = p.learning.rule, matrix, dt
        self.exists, matrix[:] = matrix != 0, 0
        matrix[p.pattern.targets, p.pattern.sources] = p.learning.start["weights"]
        self.before = self.after = self.eligibility = 0

    def step(self, sent, fired, reward):
        rule, (up, down) = self.rule, self.rule.changes
        self.before = self.before * np.exp(-self.dt / rule.tau_plus) + (sent != 0)
        self.after = self.after * np.exp(-self.dt / rule.tau_minus) + fired
        change = up * np.outer(fired, self.before) + down * np.outer(self.after, sent != 0)
        if rule.tau_eligibility:
            decayed = self.eligibility * np.exp(-self.dt / rule.tau_eligibility)
            change, self.eligibility = self.eligibility * reward[:, None], decayed + change
        self.matrix[:] = self.exists * np.clip(self.matrix + change, rule.w_min, rule.w_max)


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
    rules = {p: PlainStdp(p, matrix, network.dt) for p, _, matrix in edges if p.plasticity}
    rewards, unchanged = {}, {}
    for step in range(steps):
        for at in (at for at in network.update_order() if at in states):
            model, arriving, currents = populations[at].model, {}, {}
            for p, delay, matrix in edges:
                if p.target == at and delay <= step:
                    sums = currents if populations[p.source].role == "current" else arriving
                    sent = found[p.source]["spikes"][step - delay]
                    sums[p.port] = sums.get(p.port, 0) + unchanged.get(p, matrix) @ sent
            rewards[at] = sum(own.pop("reward", 0) for own in (arriving, currents))
            neurons, key = np.arange(populations[at].size), noise_key(seed, sample, at)
            noise = noise_operands(key, step, neurons, model.streams, FULL_NOISE)
            before = model.initial() if model.clears and model.clears.due(step) else states[at]
            states[at], sent = model.advance(before, arriving, currents, noise)
            for name, rows in found[at].items():
                rows[step] = sent if name == "spikes" else states[at][name]
        for p, rule in rules.items():  # A spike meets its synapse a step before it acts.
            unchanged[p], left = rule.matrix.copy(), step + 1 - p.delay
            sent = found[p.source]["spikes"][max(left, 0)] * (left >= 0)
            fired = found[p.target]["spikes"][step]
            rule.step(sent, fired, rewards[p.target] + np.zeros(len(fired)))
    return found
