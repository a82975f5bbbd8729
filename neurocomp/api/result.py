"""A finished run as users hold it: it also prints itself and writes its report."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from neurocomp.api.advising import Advice, Figure, advise
from neurocomp.api.executable import Executable
from neurocomp.api.floats import run_in_float
from neurocomp.base.errors import InputError, NeurocompWarning
from neurocomp.base.files import PathLike
from neurocomp.cost.ann import Macs
from neurocomp.runs.run import Run

_KEPT_SAMPLES, _KEPT_CELLS = 32, 2**23


@dataclass(frozen=True, eq=False, repr=False)
class Result(Run):
    """What a run recorded, counted and cost. It never changes, and its arrays are read-only.

    `program` is the `Program` that ran, or None for the float reference.
    """

    program: Executable | None

    @classmethod
    def of(cls, run: Run) -> Result:
        """The same run, able to print, to advise and to report."""
        own: dict[str, Any] = {field.name: getattr(run, field.name) for field in fields(run)}
        kept = run.batch.excerpt(_KEPT_SAMPLES, _KEPT_CELLS) if run.program else None
        own["excerpt"] = kept
        return cls(**own)

    def advice(self, figure: Figure = "energy_j") -> Advice:
        """The changes that would cut a figure of `cost` most, each found by pricing again.

        It runs some samples again on other mappings, lengths and chips.
        """
        if self.program is None:
            raise InputError("advice is about a chip; compile the graph and run that")
        return advise(self, self.program, figure)

    def report(
        self,
        path: PathLike,
        labels: ArrayLike | None = None,
        title: str = "neurocomp report",
        classes: int | None = None,
        *,
        ann: Macs | int | None = None,
        advice: Advice | None = None,
    ) -> Path:
        """Writes one self-contained HTML page. `labels` and `classes` add the accuracy.

        `ann` is as in `price`, and `advice` stands in for that about the cores' energy.
        """
        from neurocomp.report.html import Closeup, shown_variables, write_report

        program, batch = self.program, self.opening
        if program is None or batch is None:
            raise InputError("a report is about a chip; compile the graph and run that")
        accuracy = None if labels is None else self.accuracy(labels, classes)
        record = shown_variables(program.circuit)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NeurocompWarning)  # The run itself gave them.
            fixed = program.execute(batch, record, overflow="count")
        network = program.network if program.findings.populations else None
        real = run_in_float(network, batch, record) if network else None
        closeup, cost = Closeup(record, fixed, real), self.price(ann=ann)
        return write_report(self, cost, advice or self.advice(), closeup, path, accuracy, title)

    def __repr__(self) -> str:
        from neurocomp.report.tables import as_text
        from neurocomp.report.text import result_tables

        return as_text(result_tables(self))

    def _repr_html_(self) -> str:
        from neurocomp.report.html import as_html
        from neurocomp.report.text import result_tables

        return as_html(result_tables(self))
