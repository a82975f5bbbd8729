"""Figures of what neurons did. A `reference` is the float run, drawn over the chip's."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from neurocomp.base.arrays import Array, whole_number
from neurocomp.base.errors import InputError
from neurocomp.report.style import CHIP, FLOAT, axes, label, legend_above
from neurocomp.runs import statistics
from neurocomp.runs.run import Run


def _layers(result: Run, reference: Run | None) -> Iterator[tuple[Run, bool, dict[str, Any]]]:
    """Each run, whether it is the overlay, and its style."""
    yield (
        result,
        False,
        {"color": CHIP, "label": label(result.program.chip.name) if result.program else "float"},
    )
    if reference is not None:
        yield reference, True, {"color": FLOAT, "label": "float"}


def one_sample(result: Run, name: Hashable, variable: str, sample: int = 0) -> Array:
    values = result.trace(name, variable)
    sample = whole_number(sample, "sample", 0, result.samples - 1)
    if result.batch.batched:
        values = values[:, sample] if result.batch.time_major else values[sample]
    return values.reshape(len(values), -1)


def raster(
    result: Run,
    name: Hashable,
    reference: Run | None = None,
    sample: int = 0,
    neurons: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """The spikes of a node's first `neurons`."""
    ax = axes(ax)
    shown = min(result.ledger.form.nodes[name].size, neurons)
    size = float(np.clip(170 / max(shown, result.steps / 3), 1.8, 5))
    for run, overlay, style in _layers(result, reference):
        spikes = run.spike_list(name)
        kept = (spikes.sample == sample) & (spikes.neuron < shown)
        marker: dict[str, Any] = {
            "marker": "o",
            "markersize": size * (0.5 if overlay else 1.1),
            "markeredgewidth": 0,
        }
        ax.plot(spikes.step[kept] * run.dt, spikes.neuron[kept], linestyle="", **marker, **style)
    ax.set(
        xlabel="time (ms)",
        ylabel="neuron",
        xlim=(-result.dt, result.steps * result.dt),
        ylim=(-1, shown),
    )
    ax.locator_params("y", integer=True)
    ax.set_title(f"spikes of {label(repr(name))}", loc="left")
    if reference is not None:
        legend_above(ax)
        for handle in cast(Legend, ax.get_legend()).legend_handles:
            cast(Line2D, handle).set_markersize(5)
    return ax


def voltage(
    result: Run,
    name: Hashable,
    reference: Run | None = None,
    sample: int = 0,
    neuron: int = 0,
    variable: str = "v",
    ax: Axes | None = None,
) -> Axes:
    """One neuron's trace, beside that of a `reference` run."""
    ax = axes(ax)
    for run, overlay, style in _layers(result, reference):
        values = one_sample(run, name, variable, sample)
        kept = list(run.plan.picks.get((name, variable), range(values.shape[1])))
        if whole_number(neuron, "neuron", 0, run.ledger.form.nodes[name].size - 1) not in kept:
            raise InputError(f"neuron {neuron} of {name!r} is not among those that were recorded")
        values = values[:, kept.index(neuron)]
        ax.plot(
            np.arange(len(values)) * run.dt,
            values,
            linewidth=1 if overlay else 2,
            linestyle="--" if overlay else "-",
            **style,
        )
    ax.set(xlabel="time (ms)", ylabel=label(variable))
    ax.set_title(f"neuron {neuron} of {label(repr(name))}", loc="left")
    if reference is not None:
        legend_above(ax)
    return ax


def rates(result: Run, name: Hashable, sample: int = 0, ax: Axes | None = None) -> Axes:
    """A histogram of a node's firing rates."""
    ax = axes(ax)
    ax.hist(
        statistics.firing_rates(one_sample(result, name, "spikes", sample), result.dt),
        30,
        color=CHIP,
    )
    ax.set(xlabel="firing rate (Hz)", ylabel="neurons")
    return ax


def intervals(result: Run, name: Hashable, sample: int = 0, ax: Axes | None = None) -> Axes:
    """A histogram of the times between a node's spikes."""
    ax = axes(ax)
    ax.hist(
        np.concatenate(statistics.intervals(one_sample(result, name, "spikes", sample), result.dt)),
        40,
        color=CHIP,
    )
    ax.set(xlabel="interval between spikes (ms)", ylabel="intervals")
    return ax


def population_rate(
    result: Run,
    name: Hashable,
    bin_ms: float | None = None,
    sample: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A node's mean firing rate over time."""
    ax, spikes = axes(ax), one_sample(result, name, "spikes", sample)
    rate = statistics.population_rate(spikes, result.dt, bin_ms)
    ax.plot(
        np.arange(len(rate)) * max(round((bin_ms or 0) / result.dt), 1) * result.dt,
        rate,
        color=CHIP,
        linewidth=1,
    )
    ax.set(xlabel="time (ms)", ylabel="mean rate (Hz)")
    ax.set_title(f"synchrony {statistics.synchrony(spikes, result.dt, bin_ms):.2f}", loc="left")
    return ax
