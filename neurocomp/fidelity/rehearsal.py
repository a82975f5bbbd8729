"""Invents inputs for a network whose own are unknown, so that its integers can be tried.

Whatever the inputs' size, the network's designer matched their drive to the thresholds.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError, RangeError
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import Chip
from neurocomp.fidelity.excerpts import affordable_cells, settling_steps, slowest_steps
from neurocomp.fidelity.search import Search
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import row_total
from neurocomp.models.lif import ENDLESS, Lif
from neurocomp.runtime.inputs import Batch, input_nodes, paired_sources, read_batch
from neurocomp.targets.quantising import Quantised

_NOTE = "its scales were chosen on invented inputs, a few times as strong as its thresholds ask"
# In tolerances: estimates that are worth a rehearsal, and errors found in one.
_DOUBTFUL, _DOUBTFUL_FOR_TRACES, _GOOD, _NEAR = 0.1, 0.02, 0.3, 3
_LEVELS = np.geomspace(0.003, 30, 81)  # Spikes a step, or current.
_DRIVE = 2.5  # In thresholds, for the more strongly driven neurons.
_STRENGTHS = (0.6, 1.0, 1.7)
_SHORTEST, _LONGEST, _SLOWEST = 200, 3000, 5000  # In steps. It must show the slowest decay.
_HELD_STEPS = 50
_STEPS_WITHOUT_LEAK = 64


def rehearsed(
    blind: Quantised, chip: Chip, weight_bits: int | None, tolerance: float
) -> tuple[Quantised, bool]:
    """These integers or better ones, and whether they came near the tolerance in a rehearsal."""
    network = blind.network
    narrow = (weight_bits or MAX_WEIGHT_BITS) < MAX_WEIGHT_BITS
    chosen = blind.findings.calibrated or network.trained_for or narrow
    if chosen or not _is_doubtful(blind, tolerance) or not (batch := _invented_inputs(network)):
        return blind, False
    search = Search.on(network, batch, weight_bits, tolerance)
    first = search.explained(search.attempt(chip, calibrated=False), _GOOD)
    if not first.verdict.wrong(_GOOD * tolerance):
        return blind, True
    with suppress(FitError, RangeError):
        if (best := search.best(chip)).loss < first.loss:
            own = best.quantised.findings
            findings = replace(own, calibrated=False, notes=(*own.notes, _NOTE))
            return replace(best.quantised, findings=findings), not best.verdict.wrong(
                _NEAR * tolerance
            )
    return blind, not first.verdict.wrong(_NEAR * tolerance)


def _is_doubtful(blind: Quantised, tolerance: float) -> bool:
    """A trace after neurons shows each spike that moves, which no estimate covers."""
    network = blind.network
    traces = any(
        edge.source in blind.populations
        and "spikes" not in network.populations[edge.target].variables
        for edge in network.projections
    )
    worst = max((facts.estimate or 0 for facts in blind.findings.populations), default=0)
    return worst > tolerance * (_DOUBTFUL_FOR_TRACES if traces else _DOUBTFUL)


def _invented_inputs(network: Network) -> Batch | None:
    """None if the network is too large to try in a moment, or nothing suggests a level."""
    nodes, slowest = input_nodes(network), slowest_steps(network)
    longest = max(_LONGEST, 2 * slowest * (slowest < _SLOWEST))
    steps = min(settling_steps(network), longest, affordable_cells(network) // len(_STRENGTHS))
    if not nodes or steps < max(_SHORTEST, 2 * slowest * (slowest < ENDLESS / 2)):
        return None
    levels = {at: _level(network, at) for at in {node.population for node in nodes.values()}}
    if not all(levels.values()):
        return None
    rng, arrays = np.random.default_rng(0), dict[object, Array]()
    for name, node in nodes.items():
        means = levels[node.population] * np.array(_STRENGTHS)[:, None, None]
        if network.populations[node.population].role == "spikes":
            counts = rng.poisson(means, (len(means), steps, node.size))
            arrays[name] = counts > 0 if node.population in paired_sources(network) else counts
        else:
            held = rng.normal(means, means / 2, (len(means), steps // _HELD_STEPS + 1, node.size))
            arrays[name] = np.repeat(held, _HELD_STEPS, axis=1)[:, :steps]
    return read_batch(network, arrays, None)


def _level(network: Network, source: int) -> float:
    """The lowest at which this input drives one of its populations as a designer would."""
    edges = [edge.before_learning() for edge in network.projections if edge.source == source]
    reached = [_reach(network, edge) for edge in edges]
    enough = np.max([np.zeros(len(_LEVELS)), *reached], axis=0) >= _DRIVE
    return float(_LEVELS[enough.argmax()]) * bool(enough.any())


def _reach(network: Network, edge: Projection) -> Array:
    """At each level, how many thresholds the membranes would rise to if they did not fire."""
    model, weights = network.populations[edge.target].model, edge.weights
    if not isinstance(model, Lif) or edge.port not in model.ports:
        return np.zeros(len(_LEVELS))
    unit = model.unit if model.fires else _usual_swing(model.p.v_rest)
    c, filtered = model.coefficients, model.filtered & (edge.port == "input")
    in_v = np.where(model.leaks, 1 / np.maximum(c.leak, 1e-6), _STEPS_WITHOUT_LEAK)
    in_u = np.where(filtered, 1 / (1 - c.keep_i), 1)
    total, squares = (row_total(weights, weights.values**power) for power in (1, 2))
    if network.populations[edge.source].role == "current":
        gain = c.steady_gain * in_v / unit
        variance = _LEVELS[:, None] ** 2 / 4 * np.minimum(_HELD_STEPS / (2 * (in_u + in_v)), 1)
    else:
        gain = np.where(filtered, c.synaptic_gain, 1) * in_u * in_v / unit
        variance = _LEVELS[:, None] / (2 * (in_u + in_v))
    mean, deviation = _LEVELS[:, None] * total * gain, np.sqrt(variance * squares) * gain
    usual = np.quantile(mean + 0.8 * deviation, 0.75, axis=1)
    return np.asarray(np.maximum(usual, (mean + 3 * deviation).max(axis=1) / 4))


def _usual_swing(rest: Array) -> Array:
    """A read-out has no threshold. At -65 mV one would lie about 15 mV higher, and at 0, at 1."""
    return np.where(rest != 0, np.abs(rest) / 4, 1.0)
