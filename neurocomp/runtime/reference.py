"""The float reference: a network run in the user's own units, with no chip in between."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_RECORDING_BYTES
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.models.equations import Equations
from neurocomp.runtime.changes import windows_between
from neurocomp.runtime.floats.cells import Watch
from neurocomp.runtime.floats.simulation import Paused, Simulation
from neurocomp.runtime.floats.waiting import is_current, plan_waiting
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.learning import Learnt, Plastic
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.tally import Tally

_STATES_AT_ONCE, _FED_AT_ONCE, _RECORDED_AT_ONCE = 2**15, 2**18, 2**22
_WORK_AT_ONCE = 2**24  # Neuron updates: what Ctrl-C may have to wait for.


class FloatRun(NamedTuple):
    """`peaks` has the most that each population sent, and `measured` what was watched in it."""

    recording: Recording
    tally: Tally
    learnt: Learnt
    peaks: Array
    measured: Mapping[int, Mapping[Hashable, Array]]
    end: Paused


def run_reference(
    network: Network,
    batch: Batch,
    plan: RecordPlan,
    watch: Watch | None = None,
    progress: Callable[[float], None] | None = None,
    after: Paused | None = None,
) -> FloatRun:
    """A single sample can go on `after` the `end` of another run."""
    for population in network.populations:
        if isinstance(model := population.model, IntegerDynamics) and not model.takes_sums:
            raise InputError(
                f"node {population.name!r} is in a chip's own integers, and has no float form; "
                f"run nc.compile(graph, {model.chip!r})"
            )
    at_once, width = _shape_of_a_window(network, batch, plan)
    simulation = Simulation(network, batch, plan, (at_once, width), watch)
    recording, done = simulation.recording, 0
    learnt, total = Learnt(recording), max(int(batch.lengths.sum()), 1)
    for first in range(0, batch.samples, at_once):
        part = batch.part(first, first + at_once)
        plastic = [
            Plastic(projection, number, network.dt, part.lengths, recording, first)
            for number, projection in enumerate(network.plastic)
        ]
        simulation.begin(part, first, plastic)
        if after:
            simulation.resume(after)
        for changes, steps in windows_between(part.changes, int(part.lengths.max()), width):
            for change in changes:
                simulation.change(change)
            simulation.window(steps)
            if progress:
                progress((done + int(part.lengths.clip(max=steps.stop).sum())) / total)
        done += int(part.lengths.sum())
        for edge in plastic:
            learnt.add(edge)
    tally = Tally.zeros(batch.lengths, [population.size for population in network.populations])
    tally.sent = np.concatenate(simulation.sent)
    tally.per_sample.spikes[:], tally.per_sample.synaptic_ops[:] = simulation.totals.T
    tally.learnt = tuple(learnt.updates[number] for number in range(len(network.plastic)))
    measured = {
        at: {key: own.value[: cells.size] for key, own in cells.measured.items()}
        for at, cells in simulation.cells.items()
    }
    return FloatRun(recording, tally, learnt, simulation.peaks, measured, simulation.paused())


def _updates_in_a_step(model: object) -> int:
    """A weight for its work: equations may well call exp() several times in each substep."""
    return 16 * model.substeps if isinstance(model, Equations) else 1


def _shape_of_a_window(network: Network, batch: Batch, plan: RecordPlan) -> tuple[int, int]:
    """How many samples run side by side, and for how many steps at a time."""
    sizes = [population.size for population in network.populations]
    waiting = plan_waiting(network).values
    if 8 * waiting > MAX_RECORDING_BYTES:
        raise InputError(
            f"in float, the spikes on their way take {waiting / 2**27:,.0f} GiB, past the limit of "
            f"{MAX_RECORDING_BYTES >> 30}; shorten the longest delays, or use a larger dt"
        )
    learning = sum(p.weights.values.size for p in network.plastic)
    samples = max(
        1, min(batch.samples, _STATES_AT_ONCE // (sum(sizes) + (waiting + learning) // 16))
    )
    given = {at for at, own in enumerate(network.populations) if own.role in ("spikes", "current")}
    currents = {p.target for p in network.projections if is_current(network, p)}
    work = (
        sum(own.size * _updates_in_a_step(own.model) for own in network.populations)
        + 32 * len(sizes)
        + sum(p.weights.values.size for p in network.projections) // 512
    )
    rows = min(
        _FED_AT_ONCE // (1 + sum(sizes[at] for at in given | currents)),
        _RECORDED_AT_ONCE // (1 + sum(sizes[at] for at in plan.spikes)),
        _WORK_AT_ONCE // work,
    )
    return samples, min(max(rows // samples, 4), batch.steps)
