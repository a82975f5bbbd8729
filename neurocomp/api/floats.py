"""The float reference on inputs that have been read already."""

from __future__ import annotations

from collections.abc import Callable

from neurocomp.cost.counts import Ledger
from neurocomp.ir.network import Network
from neurocomp.runs.run import Run
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Record, plan_recording
from neurocomp.runtime.reference import run_reference


def run_in_float(
    network: Network,
    batch: Batch,
    record: Record | None,
    progress: Callable[[float], None] | None = None,
) -> Run:
    """What `simulate` does, for callers that hold a network and a batch."""
    plan = plan_recording(network, record)
    plan.require_room(network, batch.samples, batch.steps)
    recording, tally, *_ = run_reference(network, batch, plan, progress=progress)
    return Run(None, batch, plan, recording, Ledger(network, None, tally))
