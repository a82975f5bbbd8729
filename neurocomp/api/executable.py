"""What a program, its sessions and its results all need of it: to run a batch, and to print."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from neurocomp.base.files import PathLike
from neurocomp.cost.counts import Ledger
from neurocomp.cost.frames import count_frames
from neurocomp.cost.steps import counts_per_step
from neurocomp.fidelity.guard import Guard, Overflow, raises
from neurocomp.passes.pipeline import PASSES, Compilation
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.run import Run
from neurocomp.runtime.backend import Job, find_backend, progress_callback
from neurocomp.runtime.executors import Workers, run_on
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Record, plan_recording
from neurocomp.storage.program_file import write_program


@dataclass(frozen=True, eq=False, repr=False)
class Executable(Compiled):
    """A compiled network with the guard that holds its runs to the float one."""

    guard: Guard

    @staticmethod
    def compiled(
        job: Compilation, on_stage: Callable[[str], None] = lambda stage: None
    ) -> Executable:
        """Runs every pass on `job`."""
        for name, run in PASSES:
            on_stage(name)
            run(job)
        guard = Guard(job.mapping, job.findings, job.faithful.coverage)
        return Executable(job.mapping, job.findings, job.usage, job.network, guard)

    def execute(
        self,
        batch: Batch,
        record: Record | None = None,
        backend: str = "emulator",
        *,
        overflow: Overflow = "raise",
        executor: Workers | None = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        options: Mapping[str, object] = {},
    ) -> Run:
        """Runs inputs that have been read already. `Program.run` explains the arguments."""
        guarded, plan = raises(overflow), plan_recording(self.circuit, record)
        if count_steps:
            groups = enumerate(self.circuit.populations)
            plan = replace(
                plan, spikes=frozenset(at for at, g in groups if "spikes" in g.variables)
            )
        plan.require_room(self.circuit, batch.samples, batch.steps)
        job = Job(self.mapping, batch, plan, options, progress_callback(progress))
        runner = find_backend(backend)
        recording, tally = runner.run(job) if executor is None else run_on(executor, backend, job)
        if guarded:
            self.guard.check(batch, tally, plan)
        self.guard.warn_of_own_integers(tally)
        per_step = counts_per_step(self.mapping, recording, batch) if count_steps else None
        ledger = Ledger(self.circuit, self.mapping, tally, per_step, count_frames(batch))
        chosen = {"backend": backend, "overflow": overflow}
        return Run(self, batch, plan, recording, ledger, chosen)

    def save(self, path: PathLike) -> None:
        """Writes the program to one file, which `Program.load` opens in any later release."""
        write_program(Path(path), self.mapping, self.findings, self.network)

    # The report's libraries are slow to import, and so wait until something is shown.
    def __repr__(self) -> str:
        from neurocomp.report.tables import as_text
        from neurocomp.report.text import program_tables

        return as_text(program_tables(self))

    def _repr_html_(self) -> str:
        from neurocomp.report.html import as_html
        from neurocomp.report.text import program_tables

        return as_html(program_tables(self))
