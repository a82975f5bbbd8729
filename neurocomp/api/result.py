"""A finished run as users hold it: it also prints itself and writes its report."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from neurocomp.api.advising import Advice, Figure, advise
from neurocomp.api.executable import Executable
from neurocomp.base.errors import InputError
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
        command: str | None = None,
        missed: Sequence[str] = (),
    ) -> Path:
        """Writes an interactive HTML page that needs no network, and returns its path.

        `labels` and `classes` add the accuracy. `ann` is as in `price`, and `advice` stands in
        for that about the cores' energy. `command` is what the page says that it was made by, and
        `missed` lists limits of your own that the run did not meet.
        It runs the inputs again, so leave their arrays unchanged until then.

        >>> net = nx.DiGraph([("in", "out", {"weight": 0.6})])
        >>> net.nodes["in"]["model"] = "input"
        >>> nc.compile(net).run(np.ones((6, 1))).report("report.html").name
        'report.html'
        """
        from neurocomp.api.reporting import Gathering
        from neurocomp.report.page.writing import write_report

        if self.program is None:
            raise InputError("a report is about a chip; compile the graph and run that")
        evidence = Gathering(self, self.program).evidence(
            self.price(ann=ann), advice or self.advice(), labels, classes
        )
        script = Path(sys.argv[0]).name if sys.argv and sys.argv[0].endswith(".py") else "Python"
        return write_report(
            evidence, path, title, command or f"result.report() in {script}", missed
        )

    def __repr__(self) -> str:
        from neurocomp.report.tables import as_text
        from neurocomp.report.text import result_tables

        return as_text(result_tables(self))

    def _repr_html_(self) -> str:
        from neurocomp.report.html import as_html
        from neurocomp.report.text import result_tables

        return as_html(result_tables(self))
