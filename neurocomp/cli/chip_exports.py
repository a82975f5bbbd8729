"""`neurocomp export` for Xylo and for RANC."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

import neurocomp as nc
from neurocomp.base.errors import FileError, printable
from neurocomp.base.files import writing
from neurocomp.base.units import counted
from neurocomp.cli import loading
from neurocomp.cli.options import Shared
from neurocomp.cli.overwriting import require_apart
from neurocomp.formats.truenorth import rancs_files

_SILENT_STEPS = 100


def _program(model: Path, steps: int | None, shared: Shared, chip: str) -> tuple[nc.Program, Any]:
    shared = shared if loading.is_program(model) else {"chip": chip, **shared}
    return loading.load_with_inputs(model, shared, steps)


def _write_json(path: Path, content: Any) -> None:
    with writing(path) as draft:
        draft.write_text(json.dumps(content, default=lambda array: array.tolist()), "utf-8")


def write_xylo(model: Path, out: Path, steps: int | None, shared: Shared) -> None:
    program, inputs = _program(model, steps, shared, "xylo")
    spec: dict[str, Any] = nc.export_xylo(program)
    if inputs is not None:
        program.run(inputs, steps, {}, seed=shared.get("seed", 0))  # Holds it to float on these.
    if out.suffix.lower() == ".npz":
        with writing(out) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **{key: spec[key] for key in spec.keys() - {"aliases"}})
        use = "nc.from_xylo(numpy.load(...)) reads it"
    else:
        _write_json(out, nc.export_xylo(program, for_rockpool=True))
        use = "it holds the arguments of Rockpool's config_from_specification"
    delay = spec["output_delay"].max()
    late = f" Outputs come {counted(delay, 'step')} after the graph's." * bool(delay)
    print(printable(f"wrote {out}; {use}. No board has run such an export.{late}"))


def write_ranc(model: Path, out: Path, steps: int | None, force: bool, shared: Shared) -> None:
    """Into a folder, or as a file with its configuration beside it."""
    as_file = out.suffix.lower() == ".json"
    paths = (
        (out, out.with_suffix(".config.json"))
        if as_file
        else (out / "input.json", out / "config.json")
    )
    require_apart(paths, shared, model)
    if not force and (paths[1].exists() if as_file else out.is_dir() and any(out.iterdir())):
        raise FileError(
            f"{paths[1] if as_file else out} is in the way; pass --force to write over it"
        )
    program, inputs = _program(model, steps, shared, "truenorth")
    if inputs is None:
        steps = steps or _SILENT_STEPS
    cores: dict[str, Any] = nc.export_truenorth(program, inputs, steps, seed=shared.get("seed", 0))
    files = rancs_files(cores, program.mapping.sites[:, :2])
    try:
        paths[0].parent.mkdir(exist_ok=True)
    except OSError as error:
        raise FileError(f"{out}: cannot write it ({error.strerror})") from error
    for path, content in zip(paths, files, strict=True):
        _write_json(path, content)
    command = f"ranc_sim -i {paths[0]} -c {paths[1]} -o out.txt --ticks {cores['ticks'] + 1}"
    late = int(cores["output_delay"].max()) + 1
    print(
        printable(
            f"wrote {out}; run it with: {command} (its output is {counted(late, 'tick')} late)"
        )
    )
