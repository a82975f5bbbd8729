"""`nc.simulate`: the float reference, with the same inputs and results as a chip."""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import ArrayLike

from neurocomp.api.floats import run_in_float
from neurocomp.api.result import Result
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.runtime.backend import progress_callback
from neurocomp.runtime.inputs import Inputs, read_batch
from neurocomp.runtime.recording import Record


def simulate(
    graph: Graph,
    inputs: Inputs | None = None,
    steps: int | None = None,
    record: Record | None = None,
    *,
    time_major: bool = False,
    lengths: ArrayLike | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Runs a graph in float64. `loihi_*` nodes, being integers already, run as Lava runs them.

    `progress` is called with the part of the work that is done, from 0 to 1.

    >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
    >>> net.nodes["in"]["model"] = "input"
    >>> nc.simulate(net, np.ones((6, 1))).output.ravel().tolist()
    [0, 0, 1, 0, 1, 0]
    """
    network = to_network(graph)
    batch = read_batch(network, inputs, steps, time_major, lengths, seed)
    return Result.of(run_in_float(network, batch, record, progress_callback(progress)))
