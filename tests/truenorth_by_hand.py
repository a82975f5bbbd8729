"""A plain TrueNorth, tick by tick, from the arrays of `nc.export_truenorth`."""

import numpy as np


def by_hand(cores):
    """Spikes and potentials as (ticks, cores, neurons). It also holds the arrays to the limits."""
    count, side = cores["axon_type"].shape
    assert side <= 256
    assert max(np.abs(cores["weight"]).max(), np.abs(cores["leak"]).max()) <= 255
    assert 1 <= cores["delay"].min() <= cores["delay"].max() <= 15
    assert max(cores["alpha"].max(), cores["beta"].max()) < 2**18
    crossbar = np.unpackbits(cores["crossbar"], axis=-1)[..., :side]
    weights = [crossbar[k] * cores["weight"][k].T[cores["axon_type"][k]] for k in range(count)]
    ticks, v = int(cores["ticks"]), cores["v0"].astype(int)
    alpha, beta, reset, gamma = (cores[key] for key in ("alpha", "beta", "reset", "gamma"))
    due = np.zeros((ticks + 16, count, side), bool)
    due[tuple(cores["inputs"][cores["inputs"][:, 0] < ticks].T)] = True
    spikes, potentials = [], []
    for tick in range(ticks):
        v = v + np.array([weights[k][due[tick, k]].sum(axis=0) for k in range(count)])
        reversed_leak = np.sign(v) * np.maximum(np.abs(v) + cores["leak"], 0)
        v = np.where(cores["leak_reversal"], reversed_leak, v + cores["leak"])
        fired, under = v >= alpha, v < -beta
        raised = np.where(cores["kappa"], -beta, np.choose(gamma, [-reset, v + beta, v]))
        v = np.where(fired, np.choose(gamma, [reset, v - alpha, alpha]), np.where(under, raised, v))
        sent = fired & (cores["dest_core"] >= 0)
        due[tick + cores["delay"][sent], cores["dest_core"][sent], cores["dest_axon"][sent]] = True
        spikes.append(fired)
        potentials.append(v)
    return np.array(spikes), np.array(potentials)


def outputs_by_hand(cores, steps):
    spikes = by_hand(cores)[0][:, cores["outputs"][:, 0], cores["outputs"][:, 1]]
    early = [spikes[:late, at] for at, late in enumerate(cores["output_delay"])]
    assert not np.concatenate(early).any()
    return np.array(
        [spikes[late : late + steps, at] for at, late in enumerate(cores["output_delay"])]
    ).T
