"""A compiled network: a circuit, its mapping, and what the compiler has to say about them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neurocomp.arrays import Array
from neurocomp.chips import Chip
from neurocomp.cost.counts import Ledger
from neurocomp.cost.steps import counts_per_step
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.guard import Guard, Overflow, raises
from neurocomp.files import PathLike
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import Findings
from neurocomp.ir.network import Network
from neurocomp.mapping.layout import Mapping
from neurocomp.result import Result
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.executors import run_on
from neurocomp.runtime.inputs import Batch, read_batch
from neurocomp.runtime.recording import plan_recording
from neurocomp.storage.program_file import read_program, write_program
from neurocomp.summary import summarise
from neurocomp.targets.loihi.quantise import Quantised

if TYPE_CHECKING:
    from neurocomp.session import Session


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A network compiled for a chip, ready to run, to save or to print.

    `usage` has each core's use of each limit. `origin` tells how each population was lowered; a
    program from a file has none.
    """

    mapping: Mapping
    findings: Findings
    usage: dict[str, Array]
    guard: Guard
    origin: Quantised | None = None

    @property
    def network(self) -> Network | None:
        """The float form, if there is one to hold the integers to."""
        return self.guard.coverage.network if self.guard.coverage else None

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
        overflow: Overflow = "raise",
        executor: Any = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Result:
        """Runs every sample from the initial state.

        A run that leaves the range which the program was compiled for raises `RangeError`; with
        `overflow="count"` it goes on, unchecked, and shows what the chip would do.
        `options` go to the backend: `threads` for the emulator, `layout` and `timeout` for Lava.
        """
        batch = read_batch(self.circuit, inputs, steps, time_major, lengths, seed)
        return self.run_batch(
            batch, record, backend, executor, count_steps, progress, overflow, **options
        )

    def run_batch(
        self,
        batch: Batch,
        record: Any = None,
        backend: str = "emulator",
        executor: Any = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        overflow: Overflow = "raise",
        **options: Any,
    ) -> Result:
        guarded, plan = raises(overflow), plan_recording(self.circuit, record)
        if count_steps:
            spiking = (
                at for at, g in enumerate(self.circuit.populations) if "spikes" in g.variables
            )
            plan = replace(plan, spikes=frozenset(spiking))
        plan.require_room(self.circuit, batch.samples, batch.steps)
        job, runner = Job(self.mapping, batch, plan, options), find_backend(backend)
        job = job if progress is None else replace(job, progress=progress)
        recording, tally = runner.run(job) if executor is None else run_on(executor, backend, job)
        if guarded:
            self.guard.check(batch, tally, plan)
        self.guard.warn_of_own_integers(tally)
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

    def start(
        self,
        record: Any = None,
        *,
        seed: int = 0,
        threads: int | None = None,
        overflow: Overflow = "raise",
    ) -> Session:
        """A handle that keeps its state between calls, for long and closed-loop runs."""
        from neurocomp.session import Session

        return Session(self, record, seed, threads, overflow)

    def save(self, path: PathLike) -> None:
        write_program(Path(path), self.mapping, self.findings, self.network)

    @classmethod
    def load(cls, path: PathLike) -> Program:
        mapping, findings, usage, network = read_program(Path(path))
        return cls(
            mapping,
            findings,
            usage,
            Guard(mapping, findings, Coverage(network) if network else None),
        )

    def summary(self) -> dict[str, Any]:
        """What printing a program shows, as plain data."""
        return summarise(self.mapping, self.findings, self.usage, self.network is not None)

    def __repr__(self) -> str:
        from neurocomp.report.text import as_text, program_tables

        return as_text(program_tables(self))

    def _repr_html_(self) -> str:
        from neurocomp.report.html import as_html
        from neurocomp.report.text import program_tables

        return as_html(program_tables(self))
