"""Figures of a program and of what it costs."""

from __future__ import annotations

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.ticker import EngFormatter, PercentFormatter

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.units import counted, run_size, si
from neurocomp.mapping.mesh import DIRECTIONS
from neurocomp.report.style import CHIP, MUTED, axes, label
from neurocomp.report.wiring import Wiring
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run

_MOST_SHOWN, _WIDEST_EMPTY_MESH = 24, 16
_LAYERS_IN_A_ROW, _MOST_BOXES = 8, 64
_TERM_COLOURS = {
    "neurons": CHIP,
    "synapses": "#e8710a",
    "routing": "#3d9970",
    "learning": "#9c4dcc",
    "static": MUTED,
}


def network(program: Compiled, ax: Axes | None = None) -> Axes:
    """The nodes and their connections, from the inputs on. A long chain winds in rows."""
    ax, wiring = axes(ax), Wiring(program.circuit)
    places = wiring.places
    if wiring.layers:
        row, column = np.divmod(places[:, 0], _LAYERS_IN_A_ROW)
        column = np.where(row % 2, _LAYERS_IN_A_ROW - 1 - column, column)
        places = np.column_stack([column, -places[:, 1] - row * max(map(len, wiring.layers))])
    if len(places) > _MOST_BOXES:
        lines = [places[list(pair)] for pair in wiring.edges]
        ax.add_collection(LineCollection(lines, color=MUTED, linewidths=0.4, alpha=0.4, zorder=0))
        ax.scatter(places[:, 0], places[:, 1], s=12, color=CHIP)
    else:
        _boxes_and_arrows(ax, wiring, places)
    ax.set_axis_off()
    return ax


def _boxes_and_arrows(ax: Axes, wiring: Wiring, places: Array) -> None:
    low, high, boxes = places.min(axis=0), places.max(axis=0), []
    crowd = max(*(high - low + 1) * (1, 2)) if wiring.layers else 2.5 * np.sqrt(len(places))
    for at, (part, (x, y)) in enumerate(zip(wiring.parts, places, strict=True)):
        group = wiring.circuit.populations[part.population]
        text = f"{label(part.name)}\n{part.size:,} × {label(group.model)}"
        text += "\nrecurrent" * ((at, at) in wiring.edges)
        box = {
            "boxstyle": "round,pad=0.5",
            "facecolor": "#e3eef8" if group.neurons else "white",
            "edgecolor": CHIP if group.neurons else MUTED,
        }
        size = float(np.clip(62 / crowd, 5, 10))
        drawn = ax.text(x, y, text, ha="center", va="center", fontsize=size, bbox=box)
        boxes.append(drawn.get_bbox_patch())
    for source, target in (pair for pair in wiring.edges if pair[0] != pair[1]):
        bend = 0.35 * (wiring.places[target, 0] - wiring.places[source, 0] != 1)
        arrow = {"arrowstyle": "-|>", "color": MUTED, "connectionstyle": f"arc3,rad={bend}"}
        ends = {"patchA": boxes[source], "patchB": boxes[target]}
        ax.annotate("", places[target], places[source], arrowprops=arrow | ends)
    margin = 0.55 if wiring.layers else 0.15
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))


def _shades(name: str) -> ListedColormap:
    """Without the palest, which would pass for empty."""
    return ListedColormap(colormaps[name](np.linspace(0.3, 1, 128)))


def mesh(result: Run, ax: Axes | None = None) -> Axes:
    """Each core coloured by its fullest resource, and each link by its traffic."""
    if result.program is None:
        raise InputError("the float reference has no cores; compile the graph and run that")
    ax, program = axes(ax), result.program
    mapping, shape = program.mapping, program.chip.mesh
    limits = {name: program.chip.limit(name) or np.inf for name in program.usage}
    fullness = np.max(
        [
            np.zeros(mapping.n_cores),
            *(program.usage[name] / limit for name, limit in limits.items()),
        ],
        axis=0,
    )
    across = int(np.ceil(np.sqrt(shape.cores_per_tile)))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = (
        mapping.sites[:, :2]
        - 0.3
        + np.column_stack(np.divmod(mapping.sites[:, 2], across)) * 0.6 / across
    )
    chip = np.array([shape.width_tiles, shape.height_tiles])
    extent = (mapping.sites[:, :2].max(axis=0, initial=0) // chip + 1) * chip
    extent = np.minimum(
        extent, np.maximum(mapping.sites[:, :2].max(axis=0, initial=0) + 1, _WIDEST_EMPTY_MESH)
    )
    tiles = np.indices(extent).reshape(2, -1).T
    ax.add_collection(
        PolyCollection(tiles[:, None] - 0.32 + 0.64 * square, facecolors="#eef0f3", zorder=2)
    )
    cores = PolyCollection(
        corners[:, None] + square * 0.56 / across,
        array=fullness,
        cmap=_shades("Blues"),
        clim=(0, 1),
        zorder=3,
    )
    ax.figure.colorbar(
        ax.add_collection(cores),
        ax=ax,
        label="fullest resource of a core",
        format=PercentFormatter(1),
        shrink=0.8,
    )

    loads = result.ledger.link_loads
    if (used := np.flatnonzero(loads)).size:
        way = np.array(DIRECTIONS)[used % 4]
        starts = (
            np.column_stack(np.divmod(used // 4, mapping.routes.width)[::-1]) + 0.1 * way[:, ::-1]
        )
        links = LineCollection(
            list(np.stack([starts, starts + way], axis=1)),
            array=loads[used],
            cmap=_shades("Oranges"),
            linewidths=min(30 / extent.max(), 4),
        )
        ax.figure.colorbar(
            ax.add_collection(links), ax=ax, label="messages a step on a link", shrink=0.8
        )
    ax.set(xlim=(-0.5, extent[0] - 0.5), ylim=(-0.5, extent[1] - 0.5), aspect="equal")
    ax.set_axis_off()
    ax.set_title(
        f"{counted(mapping.n_cores, 'core')} on {counted(mapping.n_chips, 'chip')}", loc="left"
    )
    return ax


def energy(result: Run, ax: Axes | None = None) -> Axes:
    """The terms of the estimate, for the populations that cost most."""
    ax, cost = axes(ax), result.cost
    populations = [(name, terms) for name, terms in cost.by_group_j() if sum(terms.values())]
    shown = sorted(populations, key=lambda entry: -sum(entry[1].values()))[:_MOST_SHOWN][::-1]
    left = np.zeros(len(shown))
    for term in cost.breakdown_j:
        joules = np.array([terms[term] for _, terms in shown])
        ax.barh(
            range(len(shown)),
            joules,
            0.6,
            left,
            color=_TERM_COLOURS[term],
            label=f"{term}: {si(cost.breakdown_j[term], 'J')}",
        )
        left += joules
    ax.set_yticks(range(len(shown)), [label(name) for name, _ in shown])
    ax.xaxis.set_major_formatter(EngFormatter("J"))
    ax.set(xlabel=f"estimated energy per inference ({run_size(cost.samples, cost.steps)})")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def quantisation_error(program: Compiled, ax: Axes | None = None) -> Axes:
    """The edges whose weights rounding changed most."""
    ax = axes(ax)
    worst = sorted(program.findings.weights, key=lambda error: error.rms_error)[-_MOST_SHOWN:]
    bars = ax.barh(range(len(worst)), [error.rms_error for error in worst], 0.6, color=CHIP)
    ax.bar_label(
        bars, [f" {error.rms_error:.2%}; {error.zeroed:,} made zero" for error in worst], fontsize=8
    )
    ax.set_yticks(range(len(worst)), [label(error.edge) for error in worst])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlabel="RMS error of the rounded weights",
        xlim=(0, 1.4 * max([1e-4, *(error.rms_error for error in worst)])),
    )
    return ax
