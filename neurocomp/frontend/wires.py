"""Edges between single neurons, read as columns: a million of them take seconds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import NeurocompError
from neurocomp.base.limits import MAX_DELAY_STEPS
from neurocomp.frontend.edges import Edge, EdgeReader, encoding_of, is_current
from neurocomp.frontend.nodes import FUSED_FROM, NodeSpec
from neurocomp.frontend.plastic import learns
from neurocomp.frontend.spelling import FORMAT_ATTRIBUTES
from neurocomp.ir.parameters import LARGEST
from neurocomp.ir.projection import WeightFormat

_NUMBERS = frozenset((int, float, np.int32, np.int64, np.float32, np.float64))
_SETTINGS = ("type", "synapse_type", "port", "connect", *FORMAT_ATTRIBUTES)


class Wires(NamedTuple):
    """Edges with one port and format. Their ends are positions among the graph's nodes."""

    port: str
    format: WeightFormat | None
    sources: Array
    targets: Array
    weights: Array
    delays: Array


@dataclass
class WireReader:
    """Takes only edges that are plainly right. `EdgeReader` gets the rest, and words any fault."""

    reader: EdgeReader
    specs: Mapping[Hashable, NodeSpec]
    _templates: dict[Any, tuple[Edge, list[Any]] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        singles = {
            name: (at, (spec.model, is_current(spec)))
            for at, (name, spec) in enumerate(self.specs.items())
            if spec.size == 1
        }
        self._singles = singles if len(singles) >= FUSED_FROM else {}

    def take(self, source: Hashable, target: Hashable, given: Mapping[Any, Any]) -> bool:
        singles, dt = self._singles, self.reader.dt
        weight, delay = given.get("weight", 1), given.get("delay", dt)
        if not (
            source in singles
            and target in singles
            and not learns(given)
            and type(weight) in _NUMBERS
            and type(delay) in _NUMBERS
            and abs(weight) < LARGEST
            and (delay == 0 or 0.5 <= delay / dt <= MAX_DELAY_STEPS)
        ):
            return False
        (sender, sender_kind), (receiver, receiver_kind) = singles[source], singles[target]
        settings = [str(given[name]) for name in given if name in _SETTINGS]
        key = (sender_kind, receiver_kind, weight < 0, *given, *settings)
        if key not in self._templates:
            self._templates[key] = self._template(source, target, given)
        if (template := self._templates[key]) is None:
            return False
        stored = template[0].format
        encoding = stored and encoding_of(self.specs[source], self.specs[target])
        if stored and encoding and not encoding.holds(stored, weight):
            return False
        template[1].extend((sender, receiver, weight, delay))
        return True

    def _template(
        self, source: Hashable, target: Hashable, given: Mapping[Any, Any]
    ) -> tuple[Edge, list[Any]] | None:
        """How an edge with these attributes and this sign reads, if such edges can be merged."""
        encoding = encoding_of(self.specs[source], self.specs[target])
        size = (encoding.largest + 1) // 2 if encoding else 1  # Every format holds the top bit.
        probe = {**given, "weight": -size if given.get("weight", 1) < 0 else size, "delay": 0}
        reader = EdgeReader(self.reader.dt, self.reader.ignored)
        try:
            (edge,) = reader.read("", probe, self.specs[source], self.specs[target])
        except NeurocompError:
            return None
        return (
            None if reader.truncated or (edge.format and edge.format.exponent < 0) else (edge, [])
        )

    def wires(self) -> Iterator[Wires]:
        for edge, listed in filter(None, self._templates.values()):
            sources, targets, weights, delays = np.array(listed, np.float64).reshape(-1, 4).T
            ends = sources.astype(np.int64), targets.astype(np.int64)
            yield Wires(edge.port, edge.format, *ends, weights, self.reader.steps_of(delays))
