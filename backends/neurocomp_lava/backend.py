"""`backend="lava"`: exports a job, runs it on real Lava, and counts from its traces."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import numpy as np

from neurocomp.base.arrays import Array, positive_number
from neurocomp.base.errors import BackendError, RangeError, warn
from neurocomp.ir.learner import STRAINS
from neurocomp.runtime.backend import Job, Setup, require_options
from neurocomp.runtime.recording import Events, Recording
from neurocomp.runtime.replay import Departure, History, replay
from neurocomp.runtime.restarting import RestartingStepper
from neurocomp.runtime.tally import Tally
from neurocomp_lava.child import run_child
from neurocomp_lava.export import STANDALONE, HostData, write_project
from neurocomp_lava.installation import lava_python
from neurocomp_lava.lowering import Lowering, lower


def run(job: Job) -> tuple[Recording, Tally]:
    require_options(job.options, "layout", "timeout")
    timeout = job.options.get("timeout")
    timeout = None if timeout is None else positive_number(timeout, "timeout")
    lava_python()
    lowering, batch = lower(job.mapping, job.options.get("layout", "auto")), job.batch
    cycle = lowering.cycle if batch.samples > 1 and not lowering.learners else 1
    period = -(-(batch.steps + lowering.circuit.lag) // cycle) * cycle
    with tempfile.TemporaryDirectory(prefix="neurocomp-lava-") as scratch:
        folder = Path(scratch)
        host = write_project(folder, lowering, batch)
        traces = {}
        for at, neurons in lowering.circuit.on_chip.items():
            for process, own in lowering.parts[at]:
                shape = (batch.samples * period, len(neurons.step.states) + 1, len(own))
                traces[process] = _blank_file(folder / f"trace{process}.npy", shape)
        recording = Recording.empty(
            job.plan, batch.samples, batch.steps, np.int32, lowering.circuit
        )
        learning = _learning_files(folder, lowering, recording)
        np.save(folder / "lengths.npy", batch.lengths)
        reached = _blank_file(folder / "progress.npy", (len(lowering.processes) + 1,))

        def progress() -> int:
            done = int(np.load(reached).sum())
            job.progress(done / max(len(traces) * batch.samples * period, 1))
            return done

        run_child(Path(shutil.copy(STANDALONE / "worker.py", folder)), progress, timeout)
        if progress() != len(traces) * batch.samples * period:
            raise BackendError("Lava's process ended without running every step")
        mapped = {process: np.load(path, "r") for process, path in traces.items()}
        by_sample = {
            n: trace.reshape(batch.samples, period, *trace.shape[1:]) for n, trace in mapped.items()
        }
        for path, values in learning.items():
            values[:] = np.load(path)
        return _collect(job, lowering, host, by_sample, recording)


def start(setup: Setup) -> RestartingStepper:
    """Lava's process does not outlive a run, so a session starts it anew at each call."""
    require_options(setup.options, "layout", "timeout")
    return RestartingStepper(run, setup)


def _blank_file(path: Path, shape: tuple[int, ...]) -> Path:
    np.lib.format.open_memmap(path, "w+", np.int32, shape)
    return path


def _learning_files(folder: Path, lowering: Lowering, recording: Recording) -> dict[Path, Array]:
    """A file for each array that the learners are to fill. A sample of no steps learns nothing."""
    for (number, name), final in recording.learnt.items():
        final[:] = lowering.circuit.plastic[number].learning.start.get(name, 0)
    files = {
        folder / f"learning{lowering.learners[number]}-{name}-{values.ndim}.npy": values
        for own in (recording.learning, recording.learnt)
        for (number, name), values in own.items()
    }
    for path, values in files.items():
        np.save(path, values)
    return files


def _history(
    lowering: Lowering, host: HostData, traces: dict[int, Array], sample: int, steps: int
) -> History:
    circuit = lowering.circuit
    spikes = {
        at: sent[sample, :steps]
        for at, sent in host.sent.items()
        if circuit.populations[at].variables
    }
    states = {}
    for at, neurons in circuit.on_chip.items():
        group = circuit.populations[at]
        rows = np.empty((steps, len(neurons.step.states) + 1, group.size), np.int32)
        for process, own in lowering.parts[at]:
            rows[:, :, own] = traces[process][sample, group.lag : group.lag + steps]
        states[at], spikes[at] = rows[:, :-1], rows[:, -1]
    return History(spikes, states, {port: values[sample] for port, values in host.injected.items()})


def _collect(
    job: Job, lowering: Lowering, host: HostData, traces: dict[int, Array], recording: Recording
) -> tuple[Recording, Tally]:
    circuit, batch = lowering.circuit, job.batch
    tally = Tally.zeros(batch.lengths, [group.size for group in circuit.populations])
    tally.learnt = tuple(np.zeros(p.weights.shape[0], np.int64) for p in circuit.plastic)
    tally.strain = np.zeros((batch.samples, len(circuit.plastic), len(STRAINS)), np.int64)
    told = False
    for sample, steps in enumerate(batch.lengths.tolist()):
        history = _history(lowering, host, traces, sample, steps)._replace(
            weights=[recording.learnt[n, "weights"][sample] for n in range(len(circuit.plastic))],
            seed=batch.seed,
            sample=batch.first_sample + sample,
        )
        for at in job.plan.spikes:
            recording.add(
                at,
                Events.of(history.spikes[at], sample * batch.steps * circuit.populations[at].size),
            )
        for (at, variable), kept in job.plan.traces.items():
            neurons = circuit.on_chip[at]
            state = neurons.step.states.index(neurons.views[variable].state)
            recording.traces[at, variable][sample, :steps] = history.states[at][:, state, kept]
        if (departure := replay(job.mapping, history, tally, sample)) and not told:
            told = True
            _tell(job, sample, departure)
    return recording, tally


def _tell(job: Job, sample: int, departure: Departure) -> None:
    name, chip = job.mapping.circuit.populations[departure.population].name, job.mapping.chip.name
    where = f"node {name!r}, from step {departure.step} of sample {sample}"
    if not departure.overflowed:
        raise BackendError(
            f"{where}: Lava departs from the arithmetic of {chip}; check the run with the emulator"
        )
    if job.mapping.circuit.on_chip[departure.population].is_scaled:
        raise RangeError(
            f"{where}: its input wraps the accumulator of {chip}, which Lava does not show; "
            "compile with calibration= set to inputs like these"
        )
    warn(
        f"{where}: this result differs from {chip}'s, whose input accumulator wraps where "
        "Lava's does not"
    )
