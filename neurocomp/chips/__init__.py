"""Chips: one TOML file each, holding limits, arithmetic, mesh and costs."""

from neurocomp.chips.loading import ChipLike, builtin_chips, load_chip
from neurocomp.chips.schema import DEFAULT_CHIP, Chip

__all__ = ["DEFAULT_CHIP", "Chip", "ChipLike", "builtin_chips", "load_chip"]
