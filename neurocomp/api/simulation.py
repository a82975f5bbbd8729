"""`nc.simulate`: the float reference, with the same inputs and results as a chip."""

from __future__ import annotations

from typing import Any

from neurocomp.api.floats import run_in_float
from neurocomp.api.result import Result
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.runtime.inputs import read_batch


def simulate(
    graph: Graph,
    inputs: Any = None,
    steps: int | None = None,
    record: Any = None,
    *,
    time_major: bool = False,
    lengths: Any = None,
    seed: int | None = 0,
) -> Result:
    """Runs a graph in float64. `loihi_*` nodes, being integers already, run as Lava runs them."""
    network = to_network(graph)
    batch = read_batch(network, inputs, steps, time_major, lengths, seed)
    return Result.of(run_in_float(network, batch, record))
