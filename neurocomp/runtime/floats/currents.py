"""Joins the edges that bring currents to one port, as many small products are slow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Dense, Weights
from neurocomp.runtime.floats.spreading import quickest_form
from neurocomp.runtime.host import Port


class Currents(NamedTuple):
    """The `weights` have the elements of these populations side by side."""

    sources: list[int]
    port: Port
    delay: int
    weights: Weights

    def given(self, sent: Mapping[int, Array]) -> Array:
        return np.concatenate([sent[at] for at in self.sources], axis=2, dtype=np.float64)


def joined_currents(projections: Iterable[Projection]) -> Iterator[Currents]:
    dense = defaultdict[tuple[Port, int], list[tuple[int, Dense]]](list)
    for p in projections:
        for delay, given in p.by_delay():
            if isinstance(weights := quickest_form(given), Dense):
                dense[(p.target, p.port), delay].append((p.source, weights))
            else:
                yield Currents([p.source], (p.target, p.port), delay, weights)
    for (port, delay), edges in dense.items():
        sources, parts = zip(*edges, strict=True)
        whole = Dense(np.hstack([own.values for own in parts])) if parts[1:] else parts[0]
        yield Currents(list(sources), port, delay, whole)
