"""Watches the float reference, to find the ranges that a network uses and how often it fires."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.network import Network, Population
from neurocomp.ir.observed import Extent, Observed, inflow_key
from neurocomp.models.lif import Lif
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.learning import Learnt
from neurocomp.runtime.reference import Stretch, every_state, stretches


class _Watcher:
    def __init__(self, population: Population) -> None:
        self.population, self.peak, self.squares = population, 0.0, 0.0
        self.spikes = np.zeros(population.size)
        self.extents: dict[str, Extent] = {}
        self.sums: dict[str, Array] = {}

    def see(self, stretch: Stretch) -> None:
        def rows(values: Array) -> Array:
            whole = stretch.running.all()
            return values.reshape(-1, values.shape[2]) if whole else values[stretch.running]

        if stretch.sent is not None:
            sent = rows(stretch.sent)
            self.peak = max(self.peak, float(sent.max()), -float(sent.min()))
            self.spikes += rows(stretch.messages).sum(axis=0)
        state = {name: rows(values) for name, values in stretch.state.items()}
        inflows = {inflow_key(port, False): rows(x) for port, x in stretch.arriving.items()}
        inflows |= {inflow_key(port, True): rows(x) for port, x in stretch.currents.items()}
        for key, values in (state | inflows).items():
            extent = Extent(values.min(axis=0), values.max(axis=0))
            self.extents[key] = extent.join(self.extents.get(key, extent))
        model = self.population.model
        if state and stretch.sent is None:
            swings = next(iter(state.values())) - getattr(model, "origin", 0.0)
            self.squares += float(np.vdot(swings, swings))
        if isinstance(model, Lif):
            for key, values in model.habits(state).items():
                self.sums[key] = self.sums.get(key, 0) + values.sum(axis=0)

    def observed(self, lengths: Array) -> Observed:
        steps = max(int(lengths.sum()), 1)
        swing = (self.squares / steps / self.population.size) ** 0.5
        means = {key: total / steps for key, total in self.sums.items()}
        return Observed(
            self.peak, swing, self.extents, self.spikes / steps, means, steps / len(lengths)
        )


class Calibrator:
    """Give `see` every stretch of a run, and let the run fill `learnt`."""

    def __init__(self, network: Network) -> None:
        self.network, self.learnt = network, Learnt()
        self._watchers = [_Watcher(population) for population in network.populations]

    def see(self, stretch: Stretch) -> None:
        self._watchers[stretch.population].see(stretch)

    def observed(self, batch: Batch) -> list[Observed]:
        """An entry for each population. Its ranges hold whatever the network may yet learn."""
        network = self.network
        found = [watcher.observed(batch.lengths) for watcher in self._watchers]
        plastic = [at for at, p in enumerate(network.projections) if p.plasticity]
        for number, peaks in self.learnt.peaks.items():
            own = found[target := network.plastic[number].target]
            found[target] = replace(own, learning={**own.learning, plastic[number]: peaks})
        for end in (0, 1) if self.learnt.peaks else ():
            extreme = calibrate(_at_limit(network, end), replace(batch, changes=()))
            found = [
                replace(own, peak=max(own.peak, other.peak), extents=own.join(other).extents)
                for own, other in zip(found, extreme, strict=True)
            ]
        return found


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
    calibrator = Calibrator(network)
    for stretch in stretches(network, batch, every_state(network), calibrator.learnt):
        calibrator.see(stretch)
    return calibrator.observed(batch)
