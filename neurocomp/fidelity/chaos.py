"""What a loop may excuse: as much as the float network fails to follow itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity.behaviour import Deviation, Wiring, sensitive
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.runtime.inputs import Batch

_NUDGE, _LEARNING_NUDGE, _MOST_OF_A_WEIGHT = 2.0**-10, 2.0**-8, 2.0**-6
_NUDGED_RUNS, _MARGIN, _LEAST_EFFECT = 3, 2.5, 0.1


@dataclass(frozen=True)
class Chaos:
    """By population, how far float runs are from the `network`'s own: a few that are `nudged`,
    and one `without_loops`. They are asked for only where they decide something.
    """

    network: Network
    nudged: Callable[[], Sequence[Mapping[int, Deviation]]]
    without_loops: Callable[[], Mapping[int, Deviation]]

    def confirmed(self, found: Deviation) -> Deviation:
        """A count's allowance stands only as far as the float network scatters too."""
        if found.population not in sensitive(self.network):
            return found
        shown = max(own[found.population].chance for own in self.nudged())
        return found._replace(chance=min(found.chance, _MARGIN / 2 * shown))

    def allowing_for(self, found: Deviation, tolerance: float) -> Deviation:
        at = found.population
        if at in sensitive(self.network) and (
            self.reigns(at, tolerance) or (found.spikes and self._feels_loops(at))
        ):
            return found._replace(chance=max(found.chance, _MARGIN * self._scatter(at)))
        return found

    def reigns(self, population: int, tolerance: float) -> bool:
        """Whether the loops matter, and a nudge too moves the population past the tolerance."""
        return bool(self.network.trained_for) or (
            population in sensitive(self.network)
            and self.without_loops()[population].error > tolerance
            and self._scatter(population) > tolerance
        )

    def _feels_loops(self, population: int) -> bool:
        """Else what a nudge does to it is no chaos: its weights nearly cancel, say."""
        return self.without_loops()[population].error > _LEAST_EFFECT * self._scatter(population)

    def _scatter(self, population: int) -> float:
        return max(own[population].error for own in self.nudged())


def without_loops(network: Network) -> Network:
    """The edges that close a loop are gone, and the others do not learn."""
    loops = Wiring.of(network).loop_numbers()
    kept = (p for p in network.projections if loops[p.source] != loops[p.target])
    return replace(network, projections=tuple(p.before_learning() for p in kept))


def fitted_to(network: Network, batch: Batch) -> Batch:
    """A network `without_loops` has no weights that could be set."""
    return batch if network.plastic else batch.without_set_weights()


def nudged_networks(network: Network, learnt: Sequence[Array]) -> Iterator[Network]:
    """`learnt` is that of a `Behaviour`."""
    rng = np.random.default_rng(0)
    sizes = {p: np.abs(own).mean(axis=0) for p, own in zip(network.plastic, learnt, strict=True)}
    for _ in range(_NUDGED_RUNS):
        projections = (p if p.format else _nudge(p, sizes.get(p), rng) for p in network.projections)
        yield replace(network, projections=tuple(projections))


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
