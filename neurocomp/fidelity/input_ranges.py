"""Inputs that a chip would cut, or that a network was not made for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips import Chip
from neurocomp.ir.network import Network
from neurocomp.ir.parameters import LARGEST
from neurocomp.runtime.inputs import Batch, Form
from neurocomp.targets import target_of

_MOST_BEYOND = 0.05  # Of an input's rms.


def counts_past_cap(batch: Batch, form: Form, chip: Chip) -> Iterator[str]:
    cap = target_of(chip).input_cap
    for name, counts in batch.arrays.items() if cap else ():
        spikes = form.populations[form.nodes[name].population].role == "spikes"
        if spikes and (most := counts.max(initial=0)) > cap:
            yield (
                f"the input of {name!r} holds a count of {most:g}, but {chip.name} takes at most "
                f"{cap} in a step; clip it, or use shorter steps"
            )


def stated_ranges(network: Network, names: Iterable[Hashable]) -> list[tuple[float, float]]:
    """One for each of these input nodes, of which thousands may share a population."""
    owners = [network.nodes[name].population for name in names]
    stated = {at: network.populations[at].model.p for at in set(owners)}
    ranges = {at: (p.smallest.min(), p.largest.max()) for at, p in stated.items()}
    return [ranges[at] for at in owners]


def values_past_range(batch: Batch, network: Network) -> Iterator[str]:
    ranges = stated_ranges(network, batch.arrays)
    for (name, values), (low, high) in zip(batch.arrays.items(), ranges, strict=True):
        if (low, high) != (-LARGEST, LARGEST) and _share_beyond(values, low, high) > _MOST_BEYOND:
            yield (
                f"the input of {name!r} runs from {values.min():.4g} to {values.max():.4g}, but "
                f"the network is made for {low:.4g} to {high:.4g}; scale it as the samples were, "
                "or convert on inputs like these"
            )


def _share_beyond(values: Array, low: float, high: float) -> float:
    if not values.size or (low <= values.min() and values.max() <= high):
        return 0.0
    samples = (sample.astype(np.float64) for sample in values)
    beyond, whole = np.sum(
        [(np.sum((x - x.clip(low, high)) ** 2), np.sum(x**2)) for x in samples], 0
    )
    return float(np.sqrt(beyond / whole)) if whole else 0.0
