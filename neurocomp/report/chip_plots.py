"""Figures of a program and of what it costs."""

from __future__ import annotations

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.ticker import EngFormatter, PercentFormatter

from neurocomp.base.errors import InputError
from neurocomp.base.units import counted, run_size, si
from neurocomp.mapping.mesh import DIRECTIONS
from neurocomp.report.style import CHIP, MUTED, axes, label
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run

_MOST_SHOWN, _WIDEST_EMPTY_MESH = 24, 16
_TERM_COLOURS = {
    "neurons": CHIP,
    "synapses": "#e8710a",
    "routing": "#3d9970",
    "learning": "#9c4dcc",
    "static": MUTED,
}


def network(program: Compiled, ax: Axes | None = None) -> Axes:
    """Populations from the inputs on; of a large graph, the largest ones."""
    ax, circuit = axes(ax), program.circuit
    largest = sorted(range(len(circuit.populations)), key=lambda at: -circuit.populations[at].size)
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(sorted(largest[:_MOST_SHOWN]))
    graph.add_edges_from(
        (p.source, p.target) for p in circuit.projections if p.source in graph and p.target in graph
    )
    loops, places = nx.condensation(graph), dict[int, tuple[int, float]]()
    for x, generation in enumerate(nx.topological_generations(loops)):
        column = sorted(at for loop in generation for at in loops.nodes[loop]["members"])
        places |= {at: (x, (len(column) - 1) / 2 - row) for row, at in enumerate(column)}
    xs, ys = np.array(list(places.values())).T
    size, boxes = float(np.clip(62 / max(xs.max() + 1, 4 * ys.max() + 2), 5, 10)), {}
    for at, place in places.items():
        group = circuit.populations[at]
        text = (
            f"{label(group.name)}\n{group.size:,} × {label(group.model)}"
            + "\nrecurrent" * graph.has_edge(at, at)
        )
        box = {
            "boxstyle": "round,pad=0.5",
            "facecolor": "#e3eef8" if group.neurons else "white",
            "edgecolor": CHIP if group.neurons else MUTED,
        }
        boxes[at] = ax.text(
            *place, text, ha="center", va="center", fontsize=size, bbox=box
        ).get_bbox_patch()
    for source, target in graph.edges:
        if source != target:
            bend = 0.35 * (places[target][0] - places[source][0] != 1)
            arrow = {"arrowstyle": "-|>", "color": MUTED, "connectionstyle": f"arc3,rad={bend}"}
            ax.annotate(
                "",
                places[target],
                places[source],
                arrowprops=arrow | {"patchA": boxes[source], "patchB": boxes[target]},
            )
    ax.set(xlim=(-0.5, xs.max() + 0.5), ylim=(ys.min() - 0.6, ys.max() + 0.6))
    ax.set_axis_off()
    return ax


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

    loads = mapping.routes.loads(result.ledger.loads.carried).round() / max(
        result.ledger.chip_steps.sum(), 1
    )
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
