"""What a loop may excuse: as much as the float network fails to follow itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import Deviation, Wiring, sensitive
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.runtime.inputs import Batch

_NUDGE, _LEARNING_NUDGE, _MOST_OF_A_WEIGHT = 2.0**-10, 2.0**-8, 2.0**-6
FEW_RUNS, _MOST_RUNS = 3, 32
_MARGIN, _LEAST_EFFECT = 2.5, 0.1

Gaps: TypeAlias = Mapping[int, Deviation]


@dataclass(frozen=True)
class Chaos:
    """By population, how far float runs are from the `network`'s own: `nudged` ones by their
    number, and one `without_loops`. A `twin` is a nudged one without loops. They are asked for only
    where they decide something.
    """

    network: Network
    nudged: Callable[[int], Gaps]
    without_loops: Callable[[], Gaps]
    twin: Callable[[int], Gaps] | None = None

    def confirmed(self, found: Deviation) -> float:
        """A count's allowance stands only as far as the float network scatters too."""
        if found.population not in sensitive(self.network):
            return found.chance
        shown = max(self.nudged(run)[found.population].chance for run in range(FEW_RUNS))
        return min(found.chance, _MARGIN / 2 * shown)

    def roughly(self, found: Deviation, tolerance: float) -> float:
        """The error to allow, from a few runs and with a wide margin."""
        at = found.population
        matters = at in sensitive(self.network) and (
            self._reigns(at, tolerance)
            or (found.spikes and self._feels_loops(at, self._scatter(at)))
        )
        if not matters or self._lasts(found, tolerance, FEW_RUNS, _MARGIN):
            return 0.0
        return _MARGIN * self._scatter(at)

    def witnessed(self, found: Deviation, tolerance: float) -> float:
        """The error to allow where a nudged run strays the same way, and nearly as far."""
        return self._beyond_a_run(found, tolerance, slack=tolerance)

    def matched(self, found: Deviation, tolerance: float) -> float:
        """As `witnessed`, but a count must stray fully as far."""
        return self._beyond_a_run(found, tolerance, slack=0.0)

    def _beyond_a_run(self, found: Deviation, tolerance: float, slack: float) -> float:
        at, side = found.population, math.copysign(1, found.surplus)
        if at not in sensitive(self.network):
            return 0.0
        if self.network.trained_for:
            rough = self.roughly(found, tolerance)
            if found.error <= rough or not found.spikes:
                return rough
        if not found.spikes:
            return self._for_a_trace(found, tolerance)
        for run in range(_MOST_RUNS):
            reach = side * self.nudged(run)[at].surplus
            allowed = min(_MARGIN * reach, reach + slack * (1 + side * reach))
            if found.error <= allowed and (self._feels_loops(at, reach) or self._is_upset(at, run)):
                return allowed
        return 0.0

    def _for_a_trace(self, found: Deviation, tolerance: float) -> float:
        if self.without_loops()[found.population].error <= tolerance:
            return 0.0
        for runs in range(1, _MOST_RUNS + 1):
            reach = self._scatter(found.population, runs)
            near = reach > tolerance and found.error <= _MARGIN * reach
            if near and not self._lasts(found, tolerance, runs):
                return _MARGIN * reach
        return 0.0

    def _lasts(self, found: Deviation, tolerance: float, runs: int, margin: float = 1) -> bool:
        """Whether more of it lasts than chance and the tolerance explain, which add in squares."""
        chance = max(self.nudged(run)[found.population].lasting for run in range(runs))
        explained = math.hypot(margin * chance, tolerance)
        return found.lasting > explained and not self.network.trained_for

    def _reigns(self, population: int, tolerance: float) -> bool:
        """Whether the loops matter, and a nudge too moves the population past the tolerance."""
        return bool(self.network.trained_for) or (
            population in sensitive(self.network)
            and self.without_loops()[population].error > tolerance
            and self._scatter(population) > tolerance
        )

    def _feels_loops(self, population: int, scatter: float) -> bool:
        """Else what a nudge does to it is no chaos: its weights nearly cancel, say."""
        return self.without_loops()[population].error > _LEAST_EFFECT * scatter

    def _is_upset(self, population: int, run: int) -> bool:
        """Whether loops matter in this run: a winner feels no rivals until a nudge lets them in."""
        own = self.nudged(run)[population].surplus
        twin = self.twin(run)[population].surplus if self.twin else own
        return abs(own - twin) > abs(own) / 2

    def _scatter(self, population: int, runs: int = FEW_RUNS) -> float:
        return max(self.nudged(run)[population].error for run in range(runs))


Allowance: TypeAlias = Callable[[Chaos, Deviation, float], float]


def without_loops(network: Network) -> Network:
    """The edges that close a loop are gone, and the others do not learn."""
    loops = Wiring.of(network).loop_numbers()
    kept = (p for p in network.projections if loops[p.source] != loops[p.target])
    return replace(network, projections=tuple(p.before_learning() for p in kept))


def fitted_to(network: Network, batch: Batch) -> Batch:
    """A network `without_loops` has no weights that could be set."""
    return batch if network.plastic else batch.without_set_weights()


def nudged(network: Network, learnt: Sequence[Array], run: int) -> Network:
    """`learnt` is that of a `Behaviour`."""
    rng = np.random.default_rng(run)
    sizes = {p: np.abs(own).mean(axis=0) for p, own in zip(network.plastic, learnt, strict=True)}
    projections = (p if p.format else _nudge(p, sizes.get(p), rng) for p in network.projections)
    return replace(network, projections=tuple(projections))


def _nudge(p: Projection, learnt: Array | None, rng: np.random.Generator) -> Projection:
    if learnt is None:
        values = p.weights.values
        return replace(
            p, weights=p.weights.with_values(values * rng.normal(1, _NUDGE, values.shape))
        )
    # A chip rounds each update at random, so its weights differ by a level from the first on.
    # But where a level is much of a weight, that is a lack of precision, and no chance.
    own, first = p.learning, p.learning.start["weights"]
    spread = np.maximum(np.abs(first), learnt) * _MOST_OF_A_WEIGHT
    start = rng.normal(first, spread.clip(max=_LEARNING_NUDGE * abs(own.peak))).clip(*own.limits)
    return replace(p, plasticity=replace(own, start={"weights": start}))
