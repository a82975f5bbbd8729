"""Float networks such as people write, with inputs under which every layer is at work."""

from typing import NamedTuple

import networkx as nx
import numpy as np

import neurocomp as nc

FEW_SPIKES = 3  # A count that is off by no more says nothing.
UNITS = [(0.0, 1.0), (-65.0, 15.0), (-0.065, 0.015)]  # Rest, and the way to the threshold.


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_inputs(rng, kind, level, shape):
    if kind == "spikes":
        return rng.random(shape) < min(level, 0.5)
    if kind == "counts":
        return rng.poisson(level, shape)
    if kind == "steady":
        return np.broadcast_to(level * np.linspace(0.5, 1.5, shape[1]), shape)
    held = rng.normal(level, level, (shape[0] // 20 + 1, shape[1]))
    return np.repeat(held, 20, axis=0)[: shape[0]]


def draw_weights(rng, shape):
    kind = rng.choice(["even", "uniform", "signed", "heavy"])
    if kind == "even":
        return np.ones(shape)
    if kind == "uniform":
        return rng.random(shape)
    if kind == "signed":
        return rng.normal(0.1, 1, shape)
    return rng.lognormal(0, 1.5, shape) * rng.choice([1, 1, 1, -1], shape)


def plausible(seed):
    """A graph of one to three layers, inputs to calibrate on, and others of their kind."""
    rng = np.random.default_rng(seed)
    dt, (rest, unit) = float(rng.choice([0.025, 0.05, 0.1, 0.25, 0.5, 1])), UNITS[rng.integers(3)]
    kind, level = rng.choice(["spikes", "counts", "steady", "varying"]), between(rng, 0.01, 10)
    layers = [{"model": str(rng.choice(["lif", "lif", "alif"]))} for _ in range(rng.integers(1, 4))]
    if rng.random() < 1 / 3:
        layers[-1]["model"] = "li"
    for layer in layers:
        layer["tau_mem"] = between(rng, 2, 600 if rng.random() < 0.2 else 60)
        if rng.random() < 0.6:
            layer["tau_syn"] = between(rng, 2, 600 if rng.random() < 0.1 else 30)
        if layer["model"] == "alif":
            layer |= {
                "tau_adapt": between(rng, 20, 600),
                "adapt_step": between(rng, 0.02, 0.5) * unit,
            }
        if layer["model"] != "li":
            layer |= {"v_th": rest + unit, "refractory": float(rng.choice([0, min(2, 50 * dt)]))}
    slowest = max(own["tau_mem"] + own.get("tau_syn", 0) for own in layers)
    steps, size = int(np.clip(10 * slowest / dt, 400, 6000)), int(between(rng, 1, 200))
    calibration, inputs = (draw_inputs(rng, kind, level, (steps, size)) for _ in range(2))

    graph = nx.DiGraph(dt=dt)
    current = kind in ("steady", "varying")
    graph.add_node("in", model="input", size=size, kind="current" if current else "spikes")
    source, sent = "in", calibration
    for number, layer in enumerate(layers):
        name, weights = f"layer{number}", draw_weights(rng, (int(between(rng, 5, 100)), size))
        # Scaled so that the free membrane of the more strongly driven neurons passes the threshold.
        free = nx.DiGraph(dt=dt)
        free.add_node("in", model="input", size=size, kind="current" if current else "spikes")
        times = {key: layer[key] for key in ("tau_mem", "tau_syn") if key in layer}
        free.add_node("out", model="li", size=len(weights), **times)
        free.add_edge("in", "out", weight=weights)
        v = nc.simulate(free, sent).output
        v, weights = (v, weights) if v.mean() >= 0 else (-v, -weights)
        reach = max(np.quantile(v, 0.8), v.max() / 4) or 1.0
        graph.add_node(name, size=len(weights), v_rest=rest, **layer)
        graph.add_edge(source, name, weight=weights * unit * between(rng, 1.2, 5) / reach)
        source, size, current = name, len(weights), False
        if layer is not layers[-1]:
            sent = nc.simulate(graph, calibration).output
    return graph, calibration, inputs


def record(graph):
    return {
        name: "v" if own["model"] == "li" else "spikes"
        for name, own in graph.nodes(data=True)
        if name != "in"
    }


def errors(graph, real, fixed):
    """For each layer, its relative error and the spikes by which it is off (None: a read-out)."""
    for name, variable in record(graph).items():
        a, b = (run.trace(name, variable) for run in (real, fixed))
        if variable == "v":
            swing = np.linalg.norm(a - graph.nodes[name]["v_rest"])
            yield name, np.linalg.norm(a - b) / max(swing, 1e-12), None
        else:
            off = abs(int(a.sum()) - int(b.sum()))
            yield name, off / max(a.sum(), 1), off


class Outcome(NamedTuple):
    """`resolved`: 12 bits hold each decay within 5%, and no read-out follows single spikes."""

    kind: str
    error: float
    resolved: bool


def outcomes(seed, chip):
    """With and without calibration: a right result, a wrong one, or a refusal."""
    graph, calibration, inputs = plausible(seed)
    real, found = nc.simulate(graph, inputs, record=record(graph)), {}
    layers = [own for name, own in graph.nodes(data=True) if name != "in"]
    slowest = max(value for own in layers for key, value in own.items() if key.startswith("tau"))
    resolved = slowest <= 410 * graph.graph["dt"] and (
        len(layers) == 1 or layers[-1]["model"] != "li"
    )
    for calibrated in (True, False):
        try:
            program = nc.compile(graph, chip, calibration if calibrated else None)
            fixed = program.run(inputs, record=record(graph), threads=1)
        except (nc.FitError, nc.RangeError):
            found[calibrated] = Outcome("refused", 0.0, resolved)
            continue
        telling = [e for _, e, off in errors(graph, real, fixed) if off is None or off > FEW_SPIKES]
        error = max(telling, default=0.0)
        found[calibrated] = Outcome("wrong" if error > 0.1 else "right", error, resolved)
    return found
