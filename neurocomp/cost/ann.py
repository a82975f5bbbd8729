"""The artificial network of the same shape, as a yardstick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurocomp.base.arrays import whole_number
from neurocomp.cost.counts import Ledger
from neurocomp.cost.layers import Layer

# Arithmetic alone at 45 nm (Horowitz, ISSCC 2014): it leaves out memory, and so flatters the ANN.
_INT8_MAC_J, _FLOAT_MAC_J = 0.23e-12, 4.6e-12


@dataclass(frozen=True)
class Macs:
    """The multiply-adds of an ANN for one whole inference."""

    dense: int = 0
    convolution: int = 0

    def __post_init__(self) -> None:
        for kind in ("dense", "convolution"):
            count = whole_number(getattr(self, kind), "a count of multiply-adds", 0)
            object.__setattr__(self, kind, count)

    @property
    def total(self) -> int:
        """Of both kinds."""
        return self.dense + self.convolution


def same_sized(layers: Sequence[Layer], passes: float) -> Macs:
    """Each pass takes every non-zero weight."""
    each = [0, 0]
    for layer in layers:
        each[layer.is_convolution] += int(layer.fan_out.sum())
    return Macs(*(round(passes * macs) for macs in each))


@dataclass(frozen=True)
class AnnBaseline:
    """`macs` are those of an inference: `passes` through every synapse, or the user's own count.

    Rates are in spikes per neuron and step, inputs included. Below a break-even rate the spiking
    network is the cheaper; None means that it never is.
    """

    macs: int
    passes: float | None
    int8_j: float
    float_j: float
    firing_rate: float
    break_even_rate_int8: float | None
    break_even_rate_float: float | None


def ann_baseline(
    ledger: Ledger,
    breakdown: Mapping[str, float],
    times: Mapping[str, float],
    macs: int,
    passes: float | None,
) -> AnnBaseline:
    assert ledger.mapping is not None
    circuit, tally = ledger.mapping.circuit, ledger.tally
    senders = sum(group.size for group in circuit.populations if "spikes" in group.variables)
    rate = float(np.sum(tally.sent) / max(senders * tally.lengths.sum(), 1))
    # Synapses and routing grow with the rate, as does static energy while the chip waits for them.
    waiting = sum(times.get(part, 0) for part in ("synapses", "links", "learning")) / (
        sum(times.values()) or 1
    )
    growing = (
        breakdown.get("synapses", 0)
        + breakdown.get("routing", 0)
        + breakdown.get("learning", 0)
        + waiting * breakdown.get("static", 0)
    )
    per_rate, fixed = growing / (rate or np.inf), sum(breakdown.values()) - growing

    def break_even(joules: float) -> float | None:
        return (joules - fixed) / per_rate if per_rate and joules > fixed else None

    int8, real = macs * _INT8_MAC_J, macs * _FLOAT_MAC_J
    return AnnBaseline(macs, passes, int8, real, rate, break_even(int8), break_even(real))
