"""Remembers the inputs on which a program has kept the contract, to spare them the check."""

from __future__ import annotations

import zlib
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.fidelity.drives import are_level, lies_within, swell_of
from neurocomp.fidelity.excerpts import is_large
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel
from neurocomp.runtime.inputs import Batch, input_nodes
from neurocomp.runtime.tally import Tally

_CELLS_TO_SCAN, _CELLS_FOR_SWELL = 2**21, 2**17
_LIKE_LENGTH = 1.5
_REMEMBERED = 256


class Profile(NamedTuple):
    """The mean of each input element's positive part and of its negative one, times its weights;
    and their sum and swell for each input population. Only a `large` run is passed for being like
    another, and only if its `rates` are too: near a threshold, like inputs have unlike effects.
    """

    elements: Array
    levels: Array
    rates: Array
    identity: tuple[int, ...]
    large: bool

    def is_like(self, later: Profile) -> bool:
        if not later.rates.all():  # Silence does not tell how near the threshold is.
            return self.identity == later.identity
        level = are_level(self.levels, later.levels) and are_level(self.rates, later.rates)
        return level and lies_within(later.elements, self.elements)


class _Check(NamedTuple):
    levels: Array
    rates: Array
    identity: tuple[int, ...]
    steps: int
    ample: bool


def _column_sums(rows: Array) -> Array:
    """`sum` is slow on few columns."""
    return np.asarray(np.einsum("ij->j", rows, dtype=np.float32, casting="same_kind"))


def _outgoing(projection: Projection) -> Array:
    """The summed magnitude of each source's weights."""
    weights = projection.weights
    sizes = weights.with_values(np.abs(weights.values).astype(np.float64))
    if isinstance(sizes, Kernel):
        return np.full(sizes.shape[1], sizes.values.mean() * sizes.synapses / sizes.shape[1])
    return np.ravel(sizes.to_sparse().matrix().sum(axis=0))


@dataclass(eq=False)
class Coverage:
    network: Network
    _checks: deque[_Check] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    _envelope: Array = field(default_factory=lambda: np.zeros(1))
    _refused: bool = False

    def profile(self, batch: Batch, tally: Tally | None = None) -> Profile:
        """Without the run's `tally` it has no rates, so must not be `ample` for any inputs."""
        means = {at: np.zeros((2, len(weights))) for at, weights in self._weights.items()}
        swells = dict.fromkeys(means, 0.0)
        identity = [batch.seed, len(batch.changes), zlib.crc32(batch.lengths.tobytes())]
        for name, array in batch.arrays.items():
            node, stride = self.network.nodes[name], array.size // _CELLS_TO_SCAN + 1
            # Whole samples where there are enough, as an input may follow a rhythm.
            scanned = array[::stride] if len(array) >= stride else array[:, : batch.steps : stride]
            rows = np.ascontiguousarray(scanned[:, : batch.steps].reshape(-1, node.size))
            identity += [node.population, node.start, zlib.crc32(rows.tobytes())]
            own = means[node.population][:, node.span]
            own[0] = _column_sums(rows)
            if rows.dtype.kind in "if":
                own[1] = -_column_sums(np.minimum(rows, 0))
                own[0] += own[1]
            own /= len(rows)
            swells[node.population] += swell_of(rows[:: rows.size // _CELLS_FOR_SWELL | 1])
        parts = [(means[at] * weights).ravel() for at, weights in self._weights.items()]
        elements = np.concatenate([np.zeros(1), *parts])
        levels = np.array([*(part.sum() for part in parts), *swells.values()])
        # What is learnt depends on the timing of the inputs, however many they are.
        large = is_large(self.network, batch) and not (self.network.plastic or batch.changes)
        rates = self._rates(tally) if tally and means else np.zeros(0)
        return Profile(elements, levels, rates, tuple(identity), large)

    def _rates(self, tally: Tally) -> Array:
        """The spikes in a step, for each spiking population in the user's units."""
        starts, models = self.network.starts, (p.model for p in self.network.populations)
        real = ((at, model) for at, model in enumerate(models) if isinstance(model, RealDynamics))
        judged = (at for at, model in real if "spikes" in model.recordable)
        spikes = np.array([tally.sent[starts[at] : starts[at + 1]].sum() for at in judged])
        return np.asarray(spikes / max(tally.lengths.sum(), 1))

    def distrust(self) -> None:
        """Once any inputs were refused, likeness says too little about this program."""
        self._refused = True

    def add(self, profile: Profile, steps: int, ample: bool) -> None:
        """`steps` were checked. Only an `ample` margin vouches for other inputs than these."""
        self._checks.append(_Check(profile.levels, profile.rates, profile.identity, steps, ample))
        if ample:
            self._envelope = np.maximum(self._envelope, profile.elements)

    def covers(self, profile: Profile, steps: int) -> bool:
        """Whether a check of this many steps would tell nothing new."""
        # A trace depends on the timing of its inputs, which their means do not show.
        rates_only = all(
            "spikes" in p.variables for p in self.network.populations if p.role == "neurons"
        )
        pooled = profile.large and rates_only and profile.rates.all() and not self._refused
        familiar = pooled and lies_within(profile.elements, self._envelope)
        return any(
            check.identity == profile.identity
            or (
                check.ample
                and familiar
                and steps <= _LIKE_LENGTH * check.steps
                and are_level(profile.levels, check.levels)
                and are_level(profile.rates, check.rates)
            )
            for check in tuple(self._checks)
        )

    @cached_property
    def _weights(self) -> dict[int, Array]:
        """For each input population, the summed magnitude of each element's outgoing weights."""
        network = self.network
        inputs = sorted({node.population for node in input_nodes(network).values()})
        totals = {at: np.zeros(network.populations[at].size) for at in inputs}
        for projection in (p for p in network.projections if p.source in totals):
            totals[projection.source] += _outgoing(projection)
        return totals

    @cached_property
    def reach(self) -> Any:
        """(population, input, in the order of their nodes): the same for one target, squared."""
        network, nodes = self.network, input_nodes(self.network).values()
        firsts, count = network.starts, len(network.populations)
        fed = {node.population for node in nodes}
        edges = [p for p in network.projections if p.source in fed]
        sizes = [_outgoing(p) ** 2 for p in edges]
        sources = [np.arange(firsts[p.source], firsts[p.source + 1]) for p in edges]
        targets = np.repeat([p.target for p in edges], [len(own) for own in sizes]).astype(np.int64)
        inputs = [firsts[own.population] + own.start + np.arange(own.size) for own in nodes]
        values, columns, chosen = (
            np.concatenate([np.zeros(0, np.int64), *x]) for x in (sizes, sources, inputs)
        )
        return sparse.csr_array((values, (targets, columns)), (count, firsts[-1]))[:, chosen]
