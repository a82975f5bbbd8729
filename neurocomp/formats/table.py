"""A table of text cells, and how its titles and numbers are read."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FileError, choices

MAX_ROWS = 2**25
# Names of columns: a list, or one text with commas between them.
Names: TypeAlias = str | Sequence[str]

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def words(title: str) -> list[str]:
    """The same for `spikeTime_ms` and "Spike time (ms)". faery writes x@640 for x."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|@\d+$", " ", title)
    return re.findall(r"[^\s_./()\[\]-]+", spaced.casefold())


def key(title: str) -> str:
    return "".join(words(title))


def names_in(names: Names, option: str) -> list[str]:
    listed = names.split(",") if isinstance(names, str) else names
    if not isinstance(listed, Iterable):
        raise FileError(f"{option} is {names!r}; it must be names of columns")
    return [str(name).strip() for name in listed]


def _plain(cell: str) -> str:
    return _TRUTH.get(cell.lower(), cell.replace("\N{MINUS SIGN}", "-"))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


@dataclass(frozen=True)
class Table:
    """`header` is empty where there is none; the title of a row index is empty."""

    header: Sequence[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]  # Where each row is in the file.
    delimiter: str = ","
    first_gap: int | None = None  # A blank line that may stand for a row of missing values.
    doubtful: bool = False  # The first row was taken for values, but also holds text.
    remarks: str = ""  # Its titles and comments, one to a line.

    def find(self, names: Iterable[str]) -> list[int]:
        keys = set(map(key, names))
        return [at for at, title in enumerate(self.header) if key(title) in keys]

    def column(self, name: str) -> int:
        if not self.header:
            raise FileError(
                f"its first row holds values, so no column is named {name!r}; name them all "
                "with header='...,...', or pass header=True if that row does hold the names"
            )
        found = [at for at, title in enumerate(self.header) if title == name] or self.find([name])
        if len(found) != 1:
            raise FileError(
                f"it has {len(found) or 'no'} columns named {name!r}; {choices(name, self.header)}"
            )
        return found[0]

    def only(self, columns: Sequence[int]) -> Table:
        return replace(
            self,
            header=[self.header[at] for at in columns if self.header],
            columns=[self.columns[at] for at in columns],
        )

    def title(self, column: int) -> str:
        named = self.header and self.header[column]
        return repr(named) if named else f"column {column + 1}"

    def place(self, column: int, cell: str) -> str:
        """The start of a message about the first such cell."""
        line = self.lines[self.columns[column].index(cell)]
        return f"line {line} has {repr(cell) if cell else 'nothing'} under {self.title(column)}"

    def cells(self, column: int) -> Sequence[str]:
        if "" in self.columns[column]:
            raise FileError(self.place(column, ""))
        return self.columns[column]

    @property
    def may_have_index(self) -> bool:
        """Whether the first column is 0, 1, 2 and so on, for too long to be chance."""
        return len(self.lines) > 3 and all(c == str(row) for row, c in enumerate(self.columns[0]))

    def is_numeric(self, column: int) -> bool:
        filled = set(self.columns[column]) - {""}
        return 2 * sum(map(is_number, filled)) > len(filled)

    def is_whole(self, column: int) -> bool:
        """Whether none of its numbers has a fraction."""
        found = filter(is_number, set(self.columns[column]))
        return all(float(_plain(cell).replace(",", ".")).is_integer() for cell in found)

    def has_numbers(self, column: int) -> bool:
        return any(map(is_number, set(self.columns[column])))

    def numbers(self, column: int) -> Array:
        cells = self.cells(column)
        plain = {cell: _plain(cell) for cell in dict.fromkeys(cells)}
        # 1,234 may be a thousand or about one, and so may 1.234 where commas are the decimals.
        decimal = {
            mark
            for mark in ".,"
            if any(mark in text and not GROUPED.fullmatch(text) for text in plain.values())
        } or ({"."} if self.delimiter != ";" else set())
        known = {}
        for cell, text in plain.items():
            known[cell] = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
            if not math.isfinite(known[cell]):
                raise FileError(f"{self.place(column, cell)}, which is not a plain number")
            if ("." in text and decimal != {"."}) or ("," in text and decimal != {","}):
                raise FileError(
                    f"{self.place(column, cell)}, where the mark may be decimal or group "
                    "thousands; save it without grouping, and with decimal points"
                )
        values = np.array([known[cell] for cell in cells])
        self._require_no_total(values)
        return values

    def whole_numbers(self, column: int, below: float = 2**53, least: int = 0) -> Array:
        values = self.numbers(column)
        if (wrong := (values != np.rint(values)) | (values < least) | (values >= below)).any():
            raise FileError(
                f"{self.place(column, self.columns[column][wrong.argmax()])}, "
                f"which must be a whole number from {least} to {below - 1:,.0f}"
            )
        return values.astype(np.int64)

    def require_no_gaps(self) -> None:
        """Where a row's position has a meaning, a blank one may stand for missing values."""
        if self.first_gap is not None:
            raise FileError(f"line {self.first_gap} is blank; fill it in or delete it")

    def _require_no_total(self, values: Array) -> None:
        label = self.columns[0][-1]
        if (
            _TOTAL.fullmatch(label)
            and len(values) > 1
            and math.isclose(values[-1], sum(values[:-1].tolist()), rel_tol=1e-3)
            and sum(cells.count(label) for cells in self.columns) == 1
        ):
            raise FileError(f"line {self.lines[-1]} is a total of the rows above; delete it")
