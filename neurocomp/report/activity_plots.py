"""Figures of what neurons did. A `reference` is the float run, drawn over the chip's."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from neurocomp import analysis
from neurocomp.arrays import Array, whole_number
from neurocomp.chips import ChipLike, load_chip
from neurocomp.report.style import CHIP, FLOAT, axes, label
from neurocomp.result import Result


def _layers(
    result: Result, reference: Result | None
) -> Iterator[tuple[Result, bool, dict[str, Any]]]:
    """Each run, whether it is the overlay, and its style."""
    yield (
        result,
        False,
        {"color": CHIP, "label": label(result.program.chip.name) if result.program else "float"},
    )
    if reference is not None:
        yield reference, True, {"color": FLOAT, "label": "float"}


def _legend(ax: Any) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)


def one_sample(result: Result, name: Hashable, variable: str, sample: int = 0) -> Array:
    values = result.trace(name, variable)
    sample = whole_number(sample, "sample", 0, result.samples - 1)
    if result.batch.batched:
        values = values[:, sample] if result.batch.time_major else values[sample]
    return values.reshape(len(values), -1)


def raster(
    result: Result,
    name: Hashable,
    reference: Result | None = None,
    sample: int = 0,
    neurons: int = 2000,
    ax: Any = None,
) -> Any:
    """The spikes of a node's first `neurons`."""
    ax = axes(ax)
    shown = min(result.ledger.form.nodes[name].size, neurons)
    size = float(np.clip(170 / max(shown, result.steps / 3), 1.8, 5))
    for run, overlay, style in _layers(result, reference):
        spikes = run.spike_list(name)
        kept = (spikes.sample == sample) & (spikes.neuron < shown)
        marker = {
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
    ax.yaxis.get_major_locator().set_params(integer=True)
    ax.set_title(f"spikes of {label(repr(name))}", loc="left")
    if reference is not None:
        _legend(ax)
        for handle in ax.get_legend().legend_handles:
            handle.set_markersize(5)
    return ax


def voltage(
    result: Result,
    name: Hashable,
    reference: Result | None = None,
    sample: int = 0,
    neuron: int = 0,
    variable: str = "v",
    ax: Any = None,
) -> Any:
    ax = axes(ax)
    for run, overlay, style in _layers(result, reference):
        values = one_sample(run, name, variable, sample)
        values = values[:, whole_number(neuron, "neuron", 0, values.shape[1] - 1)]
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
        _legend(ax)
    return ax


def rates(result: Result, name: Hashable, sample: int = 0, ax: Any = None) -> Any:
    ax = axes(ax)
    ax.hist(
        analysis.firing_rates(one_sample(result, name, "spikes", sample), result.dt), 30, color=CHIP
    )
    ax.set(xlabel="firing rate (Hz)", ylabel="neurons")
    return ax


def intervals(result: Result, name: Hashable, sample: int = 0, ax: Any = None) -> Any:
    ax = axes(ax)
    ax.hist(
        np.concatenate(analysis.intervals(one_sample(result, name, "spikes", sample), result.dt)),
        40,
        color=CHIP,
    )
    ax.set(xlabel="interval between spikes (ms)", ylabel="intervals")
    return ax


def population_rate(
    result: Result, name: Hashable, bin_ms: float | None = None, sample: int = 0, ax: Any = None
) -> Any:
    ax, spikes = axes(ax), one_sample(result, name, "spikes", sample)
    rate = analysis.population_rate(spikes, result.dt, bin_ms)
    ax.plot(
        np.arange(len(rate)) * max(round((bin_ms or 0) / result.dt), 1) * result.dt,
        rate,
        color=CHIP,
        linewidth=1,
    )
    ax.set(xlabel="time (ms)", ylabel="mean rate (Hz)")
    ax.set_title(f"synchrony {analysis.synchrony(spikes, result.dt, bin_ms):.2f}", loc="left")
    return ax


def f_i_curve(currents: Any, chip: ChipLike = "loihi1", ax: Any = None, **options: Any) -> Any:
    """`options` are those of `nc.analysis.f_i_curve`."""
    ax = axes(ax)
    ax.plot(
        currents,
        analysis.f_i_curve(currents, chip, **options),
        color=CHIP,
        linewidth=2,
        label=label(load_chip(chip).name),
    )
    ax.plot(
        currents,
        analysis.f_i_curve(currents, **options),
        "--",
        color=FLOAT,
        linewidth=1,
        label="float",
    )
    ax.set(xlabel="current", ylabel="firing rate (Hz)")
    _legend(ax)
    return ax
