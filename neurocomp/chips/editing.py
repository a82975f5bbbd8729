"""Changes a chip's numbers by their dotted keys, and writes a chip as a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from neurocomp.base.errors import InputError
from neurocomp.base.files import writing
from neurocomp.chips.schema import Chip


def numbers_of(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of nested tables, by dotted keys."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from numbers_of(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def scaled(chip: Chip, factors: Mapping[str, float], digits: int = 17) -> Chip:
    """Each of these numbers times its factor; of the barrier's pairs, the times."""

    def times(value: Any, factor: float) -> Any:
        if isinstance(value, tuple):
            return tuple((tiles, times(time, factor)) for tiles, time in value)
        return float(f"{value * factor:.{digits}g}")

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: changed(f"{key}.{name}", own) for name, own in value.items()}
        return times(value, factors[key]) if key in factors else value

    return Chip.model_validate(
        {key: changed(key, value) for key, value in chip.model_dump().items()}
    )


def write_chip(chip: Chip, path: Path) -> None:
    """Every number is written out, so that no later release changes the file's meaning."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: a chip's file ends in .toml")

    def entries(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in fields.items():
            if note := chip.provenance.get(prefix + key):
                (sourced := tomlkit.inline_table()).update(value=value, **note.model_dump())
                yield key, sourced
            elif not isinstance(value, dict):
                yield key, value
            elif value:
                yield key, dict(entries(value, f"{prefix}{key}."))

    fields = chip.model_dump(mode="json", exclude={"name", "provenance"}, exclude_none=True)
    with writing(path) as draft:
        draft.write_text(tomlkit.dumps(dict(entries(fields, ""))), "utf-8")
