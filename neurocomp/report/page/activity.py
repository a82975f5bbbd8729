"""Spikes, traces and weights, packed to a size that a page can hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import printable
from neurocomp.ir.circuit import Circuit
from neurocomp.report.page.evidence import Closeup, Snapshots
from neurocomp.runtime.recording import Recording

MOST_LISTED_SPIKES = 500_000  # On the chip, over all samples; float adds as many.
_MOST_BINS, _LEAST_BINS, _MOST_OVERVIEW_CELLS = 500, 20, 20_000
_MOST_TRACED_VALUES, _LEAST_POINTS, _WEIGHT_BINS = 150_000, 100, 32


def closeup_data(closeup: Closeup, circuit: Circuit, among: int) -> dict[str, Any]:
    """`overview` counts every spike. `listed` has single ones, of every `stride`th neuron."""
    spiking, steps = sorted(closeup.plan.spikes), max(closeup.steps, 1)
    bins = np.clip(_MOST_OVERVIEW_CELLS // max(len(spiking), 1), _LEAST_BINS, _MOST_BINS)
    width = math.ceil(steps / bins)
    events = {at: _events(closeup.chip, circuit, at, steps) for at in spiking}
    share = _fair_share([len(cells) for cells, _ in events.values()], MOST_LISTED_SPIKES // among)
    overview, listed = [], {}
    for at, (cells, counts) in events.items():
        size = circuit.populations[at].size
        overview.append(np.bincount(cells // (size * width), counts, math.ceil(steps / width)))
        stride = min(math.ceil(len(cells) / share), size) or 1
        kept = cells[cells % size % stride == 0]
        # A few neurons may fire so often that even their spikes have to stop somewhere.
        until = int(kept[2 * share] // size) if len(kept) > 2 * share else steps
        runs = {"chip": (cells, counts)}
        if closeup.real and at in closeup.real.spikes:
            runs["float"] = _events(closeup.real, circuit, at, steps)
        listed[at] = {"stride": stride, "until": until}
        for name, (own, values) in runs.items():
            chosen = (own % size % stride == 0) & (own < until * size)
            listed[at] |= {name: _packed(own[chosen], values[chosen])}
    return {
        "sample": closeup.sample,
        "steps": steps,
        "bin": width,
        "spiking": spiking,
        "overview": np.array(overview, np.int64),
        "listed": listed,
        "traces": dict(_traces(closeup, circuit, among)),
    }


def _events(recording: Recording, circuit: Circuit, at: int, steps: int) -> tuple[Array, Array]:
    """Places in a (steps, neurons) array, in order, and the spikes at each."""
    group, (cells, values) = circuit.populations[at], recording.listed(at)
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(cells < steps * group.size)]
    return cells[order], np.ones_like(order) if group.graded else values[order].astype(np.int64)


def _fair_share(wanted: list[int], budget: int) -> int:
    """The most that one may have, if those that want less leave the rest to the others."""
    for left, own in zip(range(len(wanted), 0, -1), sorted(wanted), strict=True):
        if own * left > budget:
            return max(budget // left, 1)
        budget -= own
    return max([1, *wanted])


def _packed(cells: Array, counts: Array) -> Any:
    return {"gaps": np.diff(cells, prepend=0), "counts": counts if (counts != 1).any() else None}


def _traces(closeup: Closeup, circuit: Circuit, among: int) -> Iterator[tuple[int, Any]]:
    """One variable of each population; `v` if it was recorded."""
    ranked = sorted(closeup.plan.traces, key=lambda key: key[1] == "v")
    variables, steps = dict(ranked), max(closeup.steps, 1)
    points = max(_MOST_TRACED_VALUES // (among * max(len(variables), 1)), _LEAST_POINTS)
    width = 1 if steps <= points else 2 * math.ceil(steps / points)
    for at, variable in variables.items():
        neurons = closeup.plan.traces[at, variable][: max(points // steps, 1)]
        shown = np.s_[0, :steps, : len(neurons)]
        view = circuit.on_chip[at].views[variable]
        values = {"chip": view.read(closeup.chip.traces[at, variable][shown], neurons)}
        if closeup.real:
            values["float"] = closeup.real.traces[at, variable][shown]
        thinned = {name: _extremes(own, width).T for name, own in values.items()}
        yield at, {"variable": printable(variable), "neurons": neurons, "bin": width, **thinned}


def _extremes(values: Array, width: int) -> Array:
    """The lowest and the highest of every `width` steps, to five digits of the largest."""
    if width > 1:
        starts = np.arange(0, len(values), width)
        ends = [join.reduceat(values, starts) for join in (np.minimum, np.maximum)]
        values = np.stack(ends, axis=1).reshape(-1, values.shape[1])
    return np.round(values, 4 - math.floor(math.log10(np.abs(values).max(initial=0) or 1)))


def weights_data(snapshots: Snapshots, circuit: Circuit) -> list[dict[str, Any]]:
    """For each edge that learns, a histogram of all its weights at each snapshot."""
    found = []
    for p, listed in zip(circuit.plastic, snapshots.weights, strict=True):
        low, high = int(listed.min(initial=p.learning.limits[0])), int(p.learning.limits[1])
        # Whole levels in each bin, or a uniform spread would come out striped.
        width = math.ceil((int(listed.max(initial=high)) + 1 - low) / _WEIGHT_BINS)
        bins = (listed.astype(np.int64) - low) // width
        counts = [np.bincount(own, minlength=_WEIGHT_BINS) for own in bins]
        unit, middles = p.learning.unit or 1, low + width * (np.arange(_WEIGHT_BINS) + 0.5) - 0.5
        found.append(
            {
                "edge": printable(p.name),
                "times": snapshots.steps * circuit.dt,
                "weights": middles * unit,
                "counts": np.transpose(counts),
                "means": listed.sum(axis=1) * unit / max(listed.shape[1], 1),
            }
        )
    return found
