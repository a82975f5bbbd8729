"""A compiled network as users hold it, and the ways to run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from neurocomp.api.executable import Executable
from neurocomp.api.result import Result
from neurocomp.api.session import Session
from neurocomp.base.files import PathLike
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.guard import Guard, Overflow
from neurocomp.runtime.executors import Workers
from neurocomp.runtime.inputs import Inputs, read_batch
from neurocomp.runtime.recording import Record
from neurocomp.storage.program_file import read_program
from neurocomp.targets.quantising import Quantised


@dataclass(frozen=True, eq=False, repr=False)
class Program(Executable):
    """A network compiled for a chip, ready to run, to save or to print.

    `origin` tells how each population was lowered; a program from a file has none.
    """

    origin: Quantised | None = None

    def run(
        self,
        inputs: Inputs | None = None,
        steps: int | None = None,
        record: Record | None = None,
        backend: str = "emulator",
        *,
        time_major: bool = False,
        lengths: ArrayLike | None = None,
        seed: int = 0,
        overflow: Overflow = "raise",
        executor: Workers | None = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Result:
        """Runs every sample from the initial state.

        A run that leaves the range which the program was compiled for raises `RangeError`; with
        `overflow="count"` it goes on, unchecked, and shows what the chip would do.
        `options` go to the backend: `threads` for the emulator, `layout` and `timeout` for Lava.

        >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
        >>> net.nodes["in"]["model"] = "input"
        >>> result = nc.compile(net).run(np.ones((6, 1)), record={"out": ["spikes", "v"]})
        >>> result.counts.spikes, result.trace("out", "v").shape
        (2, (6, 1))
        """
        batch = read_batch(self.circuit, inputs, steps, time_major, lengths, seed)
        run = self.execute(
            batch,
            record,
            backend,
            overflow=overflow,
            executor=executor,
            count_steps=count_steps,
            progress=progress,
            options=options,
        )
        return Result.of(run)

    def stream(
        self,
        batches: Iterable[Inputs],
        steps: int | None = None,
        *,
        record: Record | None = None,
        backend: str = "emulator",
        time_major: bool = False,
        seed: int = 0,
        overflow: Overflow = "raise",
        executor: Workers | None = None,
        count_steps: bool = False,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Iterator[Result]:
        """Runs batch after batch as `run` would, so that a data set need not fit in memory."""
        done = 0
        for inputs in batches:
            batch = read_batch(self.circuit, inputs, steps, time_major, None, seed)
            run = self.execute(
                replace(batch, first_sample=done),
                record,
                backend,
                overflow=overflow,
                executor=executor,
                count_steps=count_steps,
                progress=progress,
                options=options,
            )
            yield Result.of(run)
            done += batch.samples

    def start(
        self,
        record: Record | None = None,
        backend: str = "emulator",
        *,
        seed: int = 0,
        overflow: Overflow = "raise",
        **options: Any,
    ) -> Session:
        """Begins a run that keeps its state between calls, for long and closed-loop runs.

        >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
        >>> net.nodes["in"]["model"] = "input"
        >>> session = nc.compile(net).start()
        >>> [session.step([1]).item() for _ in range(6)]
        [0, 0, 1, 0, 1, 0]
        """
        return Session(self, record, backend, seed, overflow, options)

    @classmethod
    def load(cls, path: PathLike) -> Program:
        """Opens what `save` wrote, in this release or an earlier one."""
        mapping, findings, usage, network = read_program(Path(path))
        guard = Guard(mapping, findings, Coverage(network) if network else None)
        return cls(mapping, findings, usage, network, guard)
