"""Watches the float reference, to find the ranges that a network uses and how often it fires."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.model import Dynamics, Variables
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Extent, Observed, inflow_key
from neurocomp.ir.projection import Projection
from neurocomp.models.lif import Lif
from neurocomp.runtime.floats.cells import Measure
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import NOTHING
from neurocomp.runtime.reference import FloatRun, run_reference

_STEPS_AT_ONCE = 256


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
    for edge, extent in _currents_on_their_way(network, batch):
        unseen = Observed(extents={inflow_key(edge.port, True): extent})
        found[edge.target] = replace(own := found[edge.target], extents=own.join(unseen).extents)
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


def _currents_on_their_way(network: Network, batch: Batch) -> Iterator[tuple[Projection, Extent]]:
    """At the samples' ends. No neuron has seen them, but the host has had to round them."""
    edges = [p for p in network.projections if network.populations[p.source].role == "current"]
    lines = [
        (edge, delay, weights) for edge in edges for delay, weights in edge.by_delay() if delay
    ]
    longest = max((delay for _, delay, _ in lines), default=0)
    for sent in _last_inputs(network, batch, longest) if lines else ():
        for edge, delay, weights in lines:
            if edge.source in sent:
                late = sent[edge.source][:, -delay:].reshape(-1, weights.shape[1])
                weighted = weights.apply(late.astype(np.float64))
                yield edge, Extent(weighted.min(axis=0), weighted.max(axis=0))


def _last_inputs(network: Network, batch: Batch, steps: int) -> Iterator[dict[int, Array]]:
    """Of a few samples of one length at a time."""
    starts = np.diff(batch.lengths, prepend=-1) != 0
    starts[:: max(_STEPS_AT_ONCE // steps, 1)] = True
    for start, stop in pairwise([*np.flatnonzero(starts).tolist(), batch.samples]):
        if end := int(batch.lengths[start]):
            yield batch.part(start, stop).window(network, max(end - steps, 0), end)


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
