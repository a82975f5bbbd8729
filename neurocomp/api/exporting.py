"""`nc.export_lava`: a program as a folder that needs only Lava."""

from __future__ import annotations

from pathlib import Path

from neurocomp.api.program import Program
from neurocomp.base.files import PathLike
from neurocomp.runtime.inputs import Inputs
from neurocomp_lava.export import write_export
from neurocomp_lava.lowering import Layout


def export_lava(
    program: Program,
    folder: PathLike,
    inputs: Inputs | None = None,
    steps: int | None = None,
    *,
    layout: Layout = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Writes a project that runs the program with lava-nc alone, and returns its folder.

    By default its script runs `inputs` for `steps`; without them, 100 silent steps.
    """
    if inputs is not None and program.findings.populations:
        program.run(inputs, steps, {}, seed=seed)  # Nothing checks the script's own run.
    return write_export(program.mapping, Path(folder), inputs, steps, layout, seed, overwrite)
