"""Keeps a command from writing over a file that it reads, or has just written."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from neurocomp.base.errors import InputError
from neurocomp.cli.options import Shared


def require_apart(written: Iterable[Path | None], shared: Shared, *read: Path | None) -> None:
    """Refuses outputs that are one another, one of `read`, or a file that `shared` names."""
    named = [value for value in shared.values() if isinstance(value, Path)]
    inputs = [*filter(None, read), *named, *chip_files([shared.get("chip", "")])]
    outputs = list(filter(None, written))
    for at, output in enumerate(outputs):
        for path in inputs:
            if _same(output, path):
                alias = "" if output == path else f" (as {path})"
                raise InputError(
                    f"{output} is also read by this command{alias}, and would be overwritten; "
                    "choose another name"
                )
        for other in outputs[:at]:
            if _same(output, other):
                raise InputError(
                    f"{other} and {output} are one file, so one would overwrite the other; "
                    "choose another name"
                )


def chip_files(chips: Iterable[str]) -> list[Path]:
    """The files among chips that are given by name or by file."""
    return [Path(chip) for chip in chips if Path(chip).suffix.lower() == ".toml"]


def _same(a: Path, b: Path) -> bool:
    # Paths are resolved first, as writing does: "missing/../x" is x.
    a, b = Path(os.path.realpath(a)), Path(os.path.realpath(b))
    try:
        return a.samefile(b)
    except OSError:
        return a == b
