"""Reads chip files, separating each number from its source and evidence."""

from __future__ import annotations

import sys
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from neurocomp.base.errors import FileError, InputError, choices
from neurocomp.base.files import parsing, read_text, reading
from neurocomp.base.limits import MAX_NESTING
from neurocomp.chips.schema import COST_TABLES, DEFAULT_TARGET, Chip

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ChipLike: TypeAlias = "str | PathLike[str] | Chip"
_FOLDER = Path(__file__).parent
_ORDER = ("loihi1", "loihi2", "lava", "xylo", "xylo_audio2", "xylo_imu", "truenorth")


def load_chip(chip: ChipLike) -> Chip:
    """A built-in chip by name, or the user's own from a TOML file.

    >>> nc.load_chip("loihi1").core.compartments
    1024
    """
    if isinstance(chip, Chip):
        return chip
    if isinstance(chip, str) and chip in _builtin_names():
        return _builtin(chip)
    if isinstance(chip, str | PathLike) and Path(chip).suffix.lower() == ".toml":
        return _read(Path(chip))
    raise InputError(
        f"there is no chip {chip!r}; {choices(chip, _builtin_names())} "
        "(a chip of your own is a .toml file)"
    )


def builtin_chips() -> list[Chip]:
    return [_builtin(name) for name in _builtin_names()]


@cache
def _builtin_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys([*_ORDER, *sorted(path.stem for path in _FOLDER.glob("*.toml"))]))


@cache
def _builtin(name: str) -> Chip:
    return _read(_FOLDER / f"{name}.toml")


def _read(path: Path) -> Chip:
    with reading(path):
        text = read_text(path)
        with parsing():
            written = tomllib.loads(text)
        base = written.pop("extends", None)
        if base is not None and base not in _builtin_names():
            raise FileError(f"it extends {base!r}; {choices(base, _builtin_names())}")
        if base and written.get("target", family := _builtin(base).target) != family:
            raise FileError(f"it extends {base}, and so cannot name another target than {family!r}")
        if base is None and not written.keys() & {"target", "core", "arithmetic", "energy"}:
            raise FileError("it describes no chip: give extends, [core], [arithmetic] or [energy]")
        fields = _builtin(base).model_dump() if base else _defaults(written.get("target"))
        fields["name"] = path.stem
        if base and written.keys() & {*COST_TABLES}:  # What was measured says nothing of these.
            fields |= {"errors": {}, "errors_from": ""}
        _overlay(fields, written, fields["provenance"], prefix="")
        try:
            return Chip.model_validate(fields)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise FileError(*problems) from None


def _defaults(target: object) -> dict[str, Any]:
    files = {file.stem: file for file in (_FOLDER / "defaults").glob("*.toml")}
    file = files.get(str(target or DEFAULT_TARGET))
    return (tomllib.loads(read_text(file)) if file else {}) | {"provenance": {}}


def _overlay(
    fields: dict[str, Any], written: dict[str, Any], provenance: dict[str, Any], prefix: str
) -> None:
    for key, entry in written.items():
        provenance.pop(prefix + key, None)
        if not isinstance(entry, dict):
            fields[key] = entry
        elif "value" in entry:
            fields[key] = entry.pop("value")
            provenance[prefix + key] = entry
        else:
            fields[key] = fields.get(key) or {}
            if not isinstance(fields[key], dict):
                raise FileError(f"{prefix}{key} is a table without a value; add value = ...")
            if prefix.count(".") > MAX_NESTING:
                raise FileError(f"its tables are nested more than {MAX_NESTING} deep")
            _overlay(fields[key], entry, provenance, f"{prefix}{key}.")
