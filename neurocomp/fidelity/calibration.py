"""Watches the float reference, to find the ranges that a network uses and how often it fires."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.model import Dynamics, Variables
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Extent, Observed, inflow_key
from neurocomp.models.lif import Lif
from neurocomp.runtime.floats.cells import Measure
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING
from neurocomp.runtime.reference import FloatRun, run_reference


def measures(
    model: Dynamics, after: Variables, arriving: Variables, currents: Variables
) -> dict[Hashable, Measure]:
    """What calibration watches in each step of a population."""
    state = {name: after[name] for name in model.recordable if name != "spikes"}
    inflows = {inflow_key(port, False): total for port, total in arriving.items()}
    inflows |= {inflow_key(port, True): total for port, total in currents.items()}
    found: dict[Hashable, Measure] = {}
    for key, value in (state | inflows).items():
        found["low", key], found["high", key] = (
            Measure(np.minimum, value),
            Measure(np.maximum, value),
        )
    if state and "spikes" not in model.recordable:
        swing = next(iter(state.values())) - getattr(model, "origin", 0.0)
        found["squares", ""] = Measure(np.add, swing * swing)
    if isinstance(model, Lif):
        found |= {("sum", key): Measure(np.add, own) for key, own in model.habits(state).items()}
    return found


def observed_in(run: FloatRun, network: Network, batch: Batch) -> list[Observed]:
    """For each population of a run that watched `measures`. The ranges hold whatever the network
    may yet learn.
    """
    found = [
        _observed(run.measured.get(at, {}), float(run.peaks[at]), sent, batch.lengths)
        for at, sent in enumerate(np.split(run.tally.sent, network.starts[1:-1]))
    ]
    plastic = [at for at, p in enumerate(network.projections) if p.plasticity]
    for number, peaks in run.learnt.peaks.items():
        own = found[target := network.plastic[number].target]
        found[target] = replace(own, learning={**own.learning, plastic[number]: peaks})
    for end in (0, 1) if run.learnt.peaks else ():
        extreme = calibrate(_at_limit(network, end), replace(batch, changes=()))
        found = [
            replace(own, peak=max(own.peak, other.peak), extents=own.join(other).extents)
            for own, other in zip(found, extreme, strict=True)
        ]
    return found


def _observed(measured: Mapping[Any, Array], peak: float, sent: Array, lengths: Array) -> Observed:
    steps, kinds = max(int(lengths.sum()), 1), defaultdict[str, dict[str, Array]](dict)
    for (kind, key), values in measured.items() if lengths.any() else ():
        kinds[kind][key] = values
    extents = {key: Extent(low, kinds["high"][key]) for key, low in kinds["low"].items()}
    swing = float(np.mean(kinds["squares"].get("", 0.0)) / steps) ** 0.5
    means = {key: total / steps for key, total in kinds["sum"].items()}
    return Observed(peak, swing, extents, sent / steps, means, steps / len(lengths))


def _at_limit(network: Network, end: int) -> Network:
    """Each weight that learns is fixed at its lowest value, or at its highest."""
    projections = (
        replace(
            p,
            weights=p.weights.with_values(np.full_like(p.weights.values, p.learning.limits[end])),
            plasticity=None,
        )
        if p.plasticity
        else p
        for p in network.projections
    )
    return replace(network, projections=tuple(projections))


def calibrate(network: Network, batch: Batch) -> list[Observed]:
    run = run_reference(network, batch, NOTHING, measures)
    return observed_in(run, network, batch)
