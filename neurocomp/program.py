"""A compiled network: a circuit, its mapping, and what the compiler has to say about them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neurocomp.arrays import Array
from neurocomp.chips import Chip
from neurocomp.cost.counts import Ledger
from neurocomp.cost.steps import counts_per_step
from neurocomp.errors import warn
from neurocomp.files import PathLike
from neurocomp.ir.circuit import Circuit
from neurocomp.mapping.layout import Mapping
from neurocomp.passes.findings import Findings
from neurocomp.passes.quantise import Quantiser
from neurocomp.result import Result
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.executors import run_on
from neurocomp.runtime.inputs import Batch, read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.runtime.tally import Tally
from neurocomp.storage.program_file import read_program, write_program
from neurocomp.summary import summarise

if TYPE_CHECKING:
    from neurocomp.session import Session


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """`usage` has each core's use of each limit. `origin` holds the float network and its
    scales; a saved program keeps only the integers.
    """

    mapping: Mapping
    findings: Findings
    usage: dict[str, Array]
    origin: Quantiser | None = None

    @property
    def circuit(self) -> Circuit:
        return self.mapping.circuit

    @property
    def chip(self) -> Chip:
        return self.mapping.chip

    def run(
        self,
        inputs: Any = None,
        steps: int | None = None,
        record: Any = None,
        backend: str = "emulator",
        *,
        time_major: bool = False,
        lengths: Any = None,
        seed: int | None = 0,
        executor: Any = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Result:
        """Runs every sample from the initial state.

        `options` go to the backend: `threads` for the emulator, `layout` and `timeout` for Lava.
        """
        batch = read_batch(self.circuit, inputs, steps, time_major, lengths, seed)
        return self.run_batch(batch, record, backend, executor, count_steps, progress, **options)

    def run_batch(
        self,
        batch: Batch,
        record: Any = None,
        backend: str = "emulator",
        executor: Any = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Result:
        plan = plan_recording(self.circuit, record)
        if count_steps:
            spiking = (
                at for at, g in enumerate(self.circuit.populations) if "spikes" in g.variables
            )
            plan = replace(plan, spikes=frozenset(spiking))
        plan.require_room(self.circuit, batch.samples, batch.steps)
        job, runner = Job(self.mapping, batch, plan, options), find_backend(backend)
        job = job if progress is None else replace(job, progress=progress)
        recording, tally = runner.run(job) if executor is None else run_on(executor, backend, job)
        self.warn_of_troubles(tally)
        per_step = counts_per_step(self.mapping, recording, batch) if count_steps else None
        return Result(
            self, batch, plan, recording, Ledger(self.circuit, self.mapping, tally, per_step)
        )

    def stream(
        self, batches: Iterable[Any], steps: int | None = None, *, seed: int = 0, **options: Any
    ) -> Iterator[Result]:
        """Runs batch after batch, so that a data set need not fit in memory."""
        done, time_major = 0, options.pop("time_major", False)
        for inputs in batches:
            batch = read_batch(self.circuit, inputs, steps, time_major, None, seed)
            yield self.run_batch(replace(batch, first_sample=done), **options)
            done += batch.samples

    def start(self, record: Any = None, *, seed: int = 0, threads: int | None = None) -> Session:
        """A handle that keeps its state between calls, for long and closed-loop runs."""
        from neurocomp.session import Session

        return Session(self, record, seed, threads)

    def save(self, path: PathLike) -> None:
        write_program(Path(path), self.mapping, self.findings)

    @classmethod
    def load(cls, path: PathLike) -> Program:
        return cls(*read_program(Path(path)))

    def summary(self) -> dict[str, Any]:
        """What printing a program shows, as plain data."""
        return summarise(self.mapping, self.findings, self.usage)

    def warn_of_troubles(self, tally: Tally) -> None:
        for at in np.flatnonzero(tally.troubles.any(axis=1))[:5]:
            group, (overflows, saturations) = self.circuit.populations[at], tally.troubles[at]
            scaled = any(view.unit is not None for view in self.circuit.on_chip[at].views.values())
            advice = "; compile with calibration= set to inputs like these" * scaled
            if overflows:
                warn(
                    f"node {group.name!r}: an accumulator or current wrapped {overflows:,} "
                    f"times{advice}"
                )
            if saturations and scaled:
                warn(
                    f"node {group.name!r}: its state met the end of its range {saturations:,} "
                    f"times{advice}"
                )

    def __repr__(self) -> str:
        from neurocomp.report.text import as_text, program_tables

        return as_text(program_tables(self))

    def _repr_html_(self) -> str:
        from neurocomp.report.html import as_html
        from neurocomp.report.text import program_tables

        return as_html(program_tables(self))
