"""The targets that a chip can name."""

from __future__ import annotations

from neurocomp.base.errors import FitError, InputError, choices
from neurocomp.chips import Chip
from neurocomp.targets.target import Target

TARGETS: dict[str, Target] = {}


def register_target(target: Target) -> None:
    """Makes `target = "<its name>"` valid in chip files."""
    if isinstance(target, type) or not isinstance(getattr(target, "name", None), str):
        raise InputError("register_target takes an instance of a Target that has a name")
    taken = type(TARGETS.get(target.name, target))
    if taken.__module__ != type(target).__module__:
        raise InputError(f"the target name {target.name!r} is taken by {taken.__module__}")
    TARGETS[target.name] = target


def target_of(chip: Chip) -> Target:
    """The family whose arithmetic this chip has."""
    if chip.target not in TARGETS:
        raise InputError(
            f"chip {chip.name!r} names the target {chip.target!r}; "
            f"{choices(chip.target, TARGETS)}, or first call neurocomp.targets.register_target"
        )
    if problems := TARGETS[chip.target].chip_problems(chip):
        raise FitError(*(f"chip {chip.name!r}: {problem}" for problem in problems))
    return TARGETS[chip.target]
