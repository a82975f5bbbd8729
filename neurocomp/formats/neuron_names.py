"""The names of neurons in a table, where a program may have rewritten numbers as floats."""

from __future__ import annotations

from collections.abc import Sequence

from neurocomp.base.errors import FileError
from neurocomp.formats.table import GROUPED, is_number


def neuron_names(sources: Sequence[str], targets: Sequence[str]) -> list[Sequence[str]]:
    """Gives 7 for 7.0 and 7e+00, if all are whole numbers. Any other name stays as it is."""
    names = _without_points([*sources, *targets])
    return [names[: len(sources)], names[len(sources) :]]


def _without_points(cells: Sequence[str]) -> Sequence[str]:
    distinct = dict.fromkeys(cells)
    floats = [cell for cell in distinct if any(mark in cell for mark in (".", ",", "e+", "E+"))]
    if not floats or not all(is_number(cell) and len(cell) < 40 for cell in distinct):
        return cells
    if len(floats) < len(distinct):
        for cell in filter(GROUPED.fullmatch, floats):
            raise FileError(f"the neuron {cell!r} may have its thousands grouped; save it without")
    for cell in floats:
        # A float holds 15 digits, and a spreadsheet shows fewer still from 12 digits on.
        size = abs(float(cell.replace(",", ".")))
        if size > 2**53 or (size >= 1e11 and "E+" in cell):
            raise FileError(
                f"the neuron {cell!r} has lost digits, so different neurons may share it; "
                "save the names as text"
            )
    values = {cell: float(cell.replace(",", ".")) for cell in floats}
    if not all(value.is_integer() for value in values.values()):
        return cells
    whole = {cell: str(int(value)) for cell, value in values.items()}
    return [whole.get(cell, cell) for cell in cells]
