"""What a module's `state_dict` holds besides its parameters, and which module it fits.

It is one vector of a fixed length that stays true when states are averaged: a checksum for the
names, for each edge and for each population's knobs; and then the ranges.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.errors import InputError
from neurocomp.ir.network import Network, Population
from neurocomp.ir.observed import Observed, inflow_key
from neurocomp.ir.weights import Sparse
from neurocomp.training.knobs import Knobs
from neurocomp.training.synapses import Synapses

_ADVICE = "build this module from the graph and options of the one that was saved"
_WHOLE = "peak and swing"


@dataclass(frozen=True)
class StateLayout:
    network: Network
    edges: Sequence[Synapses]
    knobs: Mapping[int, Knobs]

    def packed(self, ranges: Sequence[Observed | None]) -> Tensor:
        """A range is a weight, 1 or 0 if it is unknown, and two values times that weight."""
        values: list[float] = [*self._checksums()]
        for population, own in zip(self.network.populations, ranges, strict=True):
            known = own.to_attribute() | {_WHOLE: [own.peak, own.swing]} if own else {}
            for key in _range_keys(population):
                values += [1, *known[key]] if key in known else [0, 0, 0]
        return torch.tensor(values, dtype=torch.float64)

    def ranges(self, packed: Tensor) -> list[Observed | None]:
        rows, found = iter(packed[len(self._checksums()) :].reshape(-1, 3).tolist()), []
        for population in self.network.populations:
            own = zip(_range_keys(population), rows, strict=False)
            known = {key: [a / weight, b / weight] for key, (weight, a, b) in own if weight}
            whole = dict(zip(("peak", "swing"), known.pop(_WHOLE, ()), strict=False))
            found.append(Observed.from_attribute(known | whole) if whole else None)
        return found

    def require_fitting(self, state: Mapping[str, Tensor], prefix: str) -> None:
        """Refuses what would load as another network."""
        if (saved := state.get(f"{prefix}_extra_state")) is None:
            return
        own, populations = self._checksums(), self.network.populations
        differs = iter([round(a) != b for a, b in zip(saved.tolist(), own, strict=False)])
        if next(differs) or len(saved) != len(self.packed([None] * len(populations))):
            raise InputError(
                f"the state is of other nodes or edges, or has them in another order; {_ADVICE}"
            )
        for edge in self.network.projections:
            if next(differs):
                raise InputError(
                    f"the state has other synapses on edge {edge.name}, or keeps other zeros; "
                    f"{_ADVICE}"
                )
        for at, population in enumerate(self.knobs):
            factors = (state.get(f"{prefix}neurons.{at}.log_{x}") for x in ("stretch", "threshold"))
            if next(differs) and any(x is not None and x.any() for x in factors):
                raise InputError(
                    "the state has factors on other thresholds or time constants than those of "
                    f"node {populations[population].name!r}; {_ADVICE}"
                )

    def _checksums(self) -> list[int]:
        names = _checksum(
            [own.name for own in self.network.populations],
            [own.name for own in self.network.projections],
        )
        return [names, *map(_pattern, self.edges), *map(_origin, self.knobs.values())]


def _range_keys(population: Population) -> list[str]:
    """All that calibration can find."""
    ports = getattr(population.model, "ports", ())
    inflows = [inflow_key(port, current) for port in ports for current in (False, True)]
    return [_WHOLE, *population.variables, *inflows]


def _checksum(*arrays: Any) -> int:
    """Of 20 bits, which float32 holds too."""
    return zlib.crc32(b"".join(np.asarray(own).tobytes() for own in arrays)) >> 12


def _pattern(synapses: Synapses) -> int:
    """The parameters do not say which synapses they are of, or how late those may be."""
    weights, longest = synapses.projection.weights, len(synapses.delays) * synapses.learns_delays
    places = (weights.starts, weights.targets) if isinstance(weights, Sparse) else ()
    kept = () if synapses.kept is None else synapses.kept.cpu()
    return _checksum(*places, kept, np.int64(longest))


def _origin(knobs: Knobs) -> int:
    """What the learnt factors multiply."""
    names = (*knobs.timed, *("v_th", "v_reset") * knobs.model.fires)
    return _checksum(*(np.resize(getattr(knobs.model.p, name), knobs.size) for name in names))
