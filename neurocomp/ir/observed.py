"""What a population did on sample inputs, in the user's units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import GraphError
from neurocomp.ir.stdp import Peaks

# The inputs that a summary speaks of, where nothing was observed.
ASSUMED_COUNT, ASSUMED_CURRENT = 1, 4
_SCALARS = ("peak", "swing")


class Extent(NamedTuple):
    """The lowest and highest value of something, per neuron."""

    low: Array
    high: Array

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    def join(self, other: Extent) -> Extent:
        return Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def inflow_key(port: str, current: bool) -> str:
    """The name, among extents, of a step's weighted sum of spikes or currents at a port."""
    return f"{'currents' if current else 'spikes'} into {port}"


@dataclass(frozen=True, eq=False)
class Observed:
    """`peak` is the largest value sent, and `swing` the rms by which a read-out left its rest.

    `extents` holds each variable and each inflow. `rates` are spikes per neuron and step,
    and `means` each neuron's averages over time of what its model asks for. A sample
    lasted `steps` on average. `learning` is by the number of each edge into it that learns.
    """

    peak: float = 0.0
    swing: float = 0.0
    extents: Mapping[str, Extent] = field(default_factory=dict)
    rates: Array | None = None
    means: Mapping[str, Array] = field(default_factory=dict)
    steps: float | None = None
    learning: Mapping[int, Peaks] = field(default_factory=dict)

    def join(self, other: Observed) -> Observed:
        extents = {**self.extents, **other.extents}
        extents |= {key: own.join(extents[key]) for key, own in self.extents.items()}
        return Observed(max(self.peak, other.peak), max(self.swing, other.swing), extents)

    def with_more_inflow(self, factor: float) -> Observed:
        wider = {
            key: Extent(low * factor, high * factor)
            if " into " in key or key in ("i", "i_inh")
            else Extent(low, high)
            for key, (low, high) in self.extents.items()
        }
        return replace(self, extents=wider)

    def to_attribute(self) -> dict[str, Any]:
        """A node's `trained_ranges`: plain data, for the population as a whole."""
        ends = {k: [float(low.min()), float(high.max())] for k, (low, high) in self.extents.items()}
        return {"peak": self.peak, "swing": self.swing, **ends}

    @classmethod
    def from_attribute(cls, ranges: Any) -> Observed:
        given = dict(ranges) if isinstance(ranges, Mapping) else {}
        values = {
            str(key): numbers(value, "trained_ranges").astype(float) for key, value in given.items()
        }
        shapes = {key: () if key in _SCALARS else (2,) for key in (*_SCALARS, *values)}
        if shapes != {key: value.shape for key, value in values.items()}:
            raise GraphError(
                "its trained_ranges are not as fit() wrote them; delete that attribute"
            )
        peak, swing = (abs(float(values.pop(key))) for key in _SCALARS)
        return cls(peak, swing, {key: Extent(ends[:1], ends[1:]) for key, ends in values.items()})
