"""`nc.simulate`: the float reference, with the same inputs and results as a chip."""

from __future__ import annotations

from typing import Any

from neurocomp.cost.counts import Ledger
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.ir.network import Network
from neurocomp.result import Result
from neurocomp.runtime.inputs import Batch, read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.runtime.reference import run_reference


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
    return simulate_network(
        network, read_batch(network, inputs, steps, time_major, lengths, seed), record
    )


def simulate_network(network: Network, batch: Batch, record: Any) -> Result:
    plan = plan_recording(network, record)
    plan.require_room(network, batch.samples, batch.steps)
    recording, tally = run_reference(network, batch, plan)
    return Result(None, batch, plan, recording, Ledger(network, None, tally))
