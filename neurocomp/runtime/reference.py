"""The float reference: a network run in the user's own units, with no chip in between."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.base.limits import MAX_RECORDING_BYTES, MAX_STEPS
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.models.equations import Equations
from neurocomp.runtime.changes import windows_between
from neurocomp.runtime.floats.cells import Watch
from neurocomp.runtime.floats.simulation import Paused, Simulation
from neurocomp.runtime.floats.waiting import is_current, plan_waiting
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.learning import Learnt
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
) -> FloatRun:
    simulation = _laid_out(network, plan, batch.samples, batch.steps, watch)
    return _run(simulation, batch, progress, None)


class Resumable:
    """Runs a single sample in pieces, each `after` the `end` of another, on one layout."""

    def __init__(self, network: Network, plan: RecordPlan) -> None:
        self.network, self.plan, self._idle = network, plan, list[Simulation]()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, self.plan)

    def run(self, batch: Batch, after: Paused | None) -> FloatRun:
        try:
            simulation = self._idle.pop()
        except IndexError:  # It is the first run, or the others were interrupted or are under way.
            simulation = _laid_out(self.network, self.plan, 1, MAX_STEPS, None)
        run = _run(simulation, batch, None, after)
        end = run.end._replace(arrays=[own.copy() for own in run.end.arrays])
        self._idle.append(simulation)
        return run._replace(end=end)


def _laid_out(
    network: Network, plan: RecordPlan, samples: int, steps: int, watch: Watch | None
) -> Simulation:
    for population in network.populations:
        if isinstance(model := population.model, IntegerDynamics) and not model.takes_sums:
            raise InputError(
                f"node {population.name!r} is in a chip's own integers, and has no float form; "
                f"run nc.compile(graph, {model.chip!r})"
            )
    return Simulation(network, plan, _shape_of_a_window(network, plan, samples, steps), watch)


def _run(
    simulation: Simulation,
    batch: Batch,
    progress: Callable[[float], None] | None,
    after: Paused | None,
) -> FloatRun:
    network, at_once, width = simulation.network, simulation.samples, simulation.width
    simulation.open(batch)
    recording, done = simulation.recording, 0
    learnt, total = Learnt(recording), max(int(batch.lengths.sum()), 1)
    for first in range(0, batch.samples, at_once):
        part = batch.part(first, first + at_once)
        simulation.begin(part, first)
        if after:
            simulation.resume(after)
        for changes, steps in windows_between(part.changes, int(part.lengths.max()), width):
            for change in changes:
                simulation.change(change)
            simulation.window(steps)
            if progress:
                progress((done + int(part.lengths.clip(max=steps.stop).sum())) / total)
        done += int(part.lengths.sum())
        simulation.add_to(learnt)
    tally = Tally.zeros(batch.lengths, [population.size for population in network.populations])
    tally.sent = simulation.sent.copy()
    tally.per_sample.spikes[:], tally.per_sample.synaptic_ops[:] = simulation.totals.T
    tally.learnt = tuple(learnt.updates[number] for number in range(len(network.plastic)))
    measured = {
        at: {key: own.value[: cells.size] for key, own in cells.measured.items()}
        for at, cells in simulation.cells.items()
    }
    peaks = simulation.peaks.copy()
    return FloatRun(recording, tally, learnt, peaks, measured, simulation.paused())


def _updates_in_a_step(model: object) -> int:
    """A weight for its work: equations may well call exp() several times in each substep."""
    return 16 * model.substeps if isinstance(model, Equations) else 1


def _shape_of_a_window(
    network: Network, plan: RecordPlan, samples: int, steps: int
) -> tuple[int, int]:
    """How many samples run side by side, and for how many steps at a time."""
    sizes = [population.size for population in network.populations]
    waiting = plan_waiting(network).values
    if 8 * waiting > MAX_RECORDING_BYTES:
        raise InputError(
            f"in float, the spikes on their way take {waiting / 2**27:,.0f} GiB, past the limit of "
            f"{MAX_RECORDING_BYTES >> 30}; shorten the longest delays, or use a larger dt"
        )
    learning = sum(p.weights.values.size for p in network.plastic)
    samples = max(1, min(samples, _STATES_AT_ONCE // (sum(sizes) + (waiting + learning) // 16)))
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
    return samples, min(max(rows // samples, 4), steps)
