"""Figures of studies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter
from numpy.typing import ArrayLike

from neurocomp.chips import DEFAULT_CHIP, ChipLike, load_chip
from neurocomp.report.style import CHIP, FLOAT, axes, label, legend_above
from neurocomp.studies import f_i_curves
from neurocomp.studies.sweeping import Point


def f_i_curve(
    currents: ArrayLike, chip: ChipLike = DEFAULT_CHIP, ax: Axes | None = None, **options: Any
) -> Axes:
    """A neuron's firing rate against a steady current, on the chip and in float.

    `options` are those of `nc.analysis.f_i_curve`.
    """
    ax = axes(ax)
    ax.plot(
        currents,
        f_i_curves.f_i_curve(currents, chip, **options),
        color=CHIP,
        linewidth=2,
        label=label(load_chip(chip).name),
    )
    ax.plot(
        currents,
        f_i_curves.f_i_curve(currents, **options),
        "--",
        color=FLOAT,
        linewidth=1,
        label="float",
    )
    ax.set(xlabel="current", ylabel="firing rate (Hz)")
    legend_above(ax)
    return ax


def sweep(points: Sequence[Point], ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Accuracy against energy and against latency, on a pair of axes. Without labels, cores."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(10, 4), layout="constrained").subplots(1, 2, sharey=True)
    designs: dict[str, list[Point]] = {}
    for point in points:
        designs.setdefault(
            f"{label(point.chip)}, {point.objective}, {point.weight_bits} bits", []
        ).append(point)
    measure = "accuracy" if any(point.accuracy is not None for point in points) else "cores"
    for panel, figure, unit in zip(map(axes, ax), ("energy_j", "latency_s"), "Js", strict=True):
        for number, (name, design) in enumerate(designs.items()):
            known = sorted(
                (getattr(p, figure), getattr(p, measure))
                for p in design
                if getattr(p, figure) and getattr(p, measure) is not None
            )
            if known:
                panel.plot(*zip(*known, strict=True), "o-", label=name, color=f"C{number}")
        panel.set(xscale="log", xlabel=f"estimated {figure[:-2]} per inference")
        low, high = panel.get_xlim()
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))
        panel.xaxis.set(major_formatter=EngFormatter(unit), minor_formatter=NullFormatter())
    ax[0].set_ylabel(measure)
    if measure == "accuracy":
        ax[0].yaxis.set_major_formatter(PercentFormatter(1))
    if ax[1].lines:
        ax[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax
