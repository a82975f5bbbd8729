"""What a module's `state_dict` holds besides its parameters, and which module it fits."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.errors import InputError
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.ir.weights import Sparse
from neurocomp.training.knobs import Knobs
from neurocomp.training.synapses import Synapses

_ADVICE = "build this module from the graph and options of the one that was saved"


class Notes(NamedTuple):
    """Each population's `ranges`; and checksums of each edge's synapses, and of the thresholds
    and time constants on which each population's knobs are factors."""

    ranges: list[dict[str, Any] | None]
    patterns: list[int]
    origins: list[int]

    @classmethod
    def of(
        cls,
        ranges: Sequence[Observed | None],
        edges: Sequence[Synapses],
        knobs: Mapping[int, Knobs],
    ) -> Notes:
        listed = [own.to_attribute() if own else None for own in ranges]
        return cls(listed, [*map(_pattern, edges)], [*map(_origin, knobs.values())])

    @property
    def sizes(self) -> tuple[int, int, int]:
        return len(self.ranges), len(self.patterns), len(self.origins)

    def packed(self) -> Tensor:
        """As bytes of JSON, since much code takes each entry of a state for a tensor."""
        return torch.frombuffer(bytearray(json.dumps(self), "ascii"), dtype=torch.uint8)

    @classmethod
    def unpacked(cls, packed: Tensor) -> Notes:
        return cls(*json.loads(packed.to("cpu", torch.uint8).numpy().tobytes()))


def require_fitting(
    state: Mapping[str, Tensor], prefix: str, own: Notes, network: Network, tuned: Sequence[int]
) -> None:
    """Refuses what would load as another network. `tuned` are the populations with knobs."""
    if (packed := state.get(f"{prefix}_extra_state")) is None:
        return
    saved = Notes.unpacked(packed)
    if saved.sizes != own.sizes:
        raise InputError(f"the state is of a graph with other nodes or edges; {_ADVICE}")
    for at, edge in enumerate(network.projections):
        if saved.patterns[at] != own.patterns[at]:
            raise InputError(
                f"the state has other synapses on edge {edge.name}, or keeps other zeros; {_ADVICE}"
            )
    for at, population in enumerate(tuned):
        factors = (state.get(f"{prefix}neurons.{at}.log_{of}") for of in ("stretch", "threshold"))
        if saved.origins[at] != own.origins[at] and any(x is not None and x.any() for x in factors):
            raise InputError(
                "the state has factors on other thresholds or time constants than those of node "
                f"{network.populations[population].name!r}; {_ADVICE}"
            )


def _checksum(*arrays: Any) -> int:
    return zlib.crc32(b"".join(np.asarray(own).tobytes() for own in arrays))


def _pattern(synapses: Synapses) -> int:
    """The parameters do not say which synapses they are of, or how late those may be."""
    weights, longest = synapses.projection.weights, len(synapses.delays) * synapses.learns_delays
    places = (weights.starts, weights.targets) if isinstance(weights, Sparse) else ()
    kept = () if synapses.kept is None else synapses.kept.cpu()
    return _checksum(*places, kept, longest)


def _origin(knobs: Knobs) -> int:
    """What the learnt factors multiply."""
    names = (*knobs.timed, *("v_th", "v_reset") * knobs.model.fires)
    return _checksum(*(np.resize(getattr(knobs.model.p, name), knobs.size) for name in names))
