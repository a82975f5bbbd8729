"""A neuron's firing rate against a steady current."""

from __future__ import annotations

from typing import Any

import networkx as nx
from numpy.typing import ArrayLike

from neurocomp.api.compiler import compile
from neurocomp.api.simulation import simulate
from neurocomp.base.arrays import Array, numbers, positive_number
from neurocomp.chips import ChipLike
from neurocomp.runs.statistics import firing_rates


def f_i_curve(
    currents: ArrayLike,
    chip: ChipLike | None = None,
    dt: float = 0.1,
    duration_ms: float = 1000.0,
    **node: Any,
) -> Array:
    """The rate in Hz at each steady current, in float or on a chip. `node` holds the model.

    The curve on a chip shows whatever rounding does, and so is held to no tolerance.
    """
    levels = numbers(currents, "currents").ravel().astype(float)
    graph: nx.DiGraph[str] = nx.DiGraph(dt=dt)
    graph.add_node("neurons", **{**node, "size": len(levels), "bias": levels + node.get("bias", 0)})
    steps = round(positive_number(duration_ms, "duration_ms") / positive_number(dt, "dt"))
    if chip is None:
        return firing_rates(simulate(graph, steps=steps).output, dt)
    result = compile(graph, chip, steps, tolerance=None).run(steps=steps, overflow="count")
    return firing_rates(result.output, dt)
