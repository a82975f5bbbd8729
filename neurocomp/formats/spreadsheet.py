"""Tables as spreadsheets save them: any delimiter, title rows, blank rows, decimal commas."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from neurocomp.base.errors import FileError, choices
from neurocomp.base.files import parsing, read_text

_DELIMITERS = "\t;|,"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _key(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Table:
    """`header` is empty for bare numbers. `lines` holds each row's line in the file."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    delimiter: str
    header_line: int

    def find(self, names: Sequence[str]) -> list[int]:
        return [at for at, title in enumerate(self.header) if _key(title) in map(_key, names)]

    def column(self, name: str) -> int:
        found = self.find([name])
        if len(found) != 1:
            raise FileError(
                f"it has {len(found) or 'no'} columns named {name!r}; {choices(name, self.header)}"
            )
        return found[0]

    def cells(self, column: int) -> list[str]:
        for row, line in zip(self.rows, self.lines, strict=True):
            if not row[column]:
                raise FileError(f"line {line} has nothing under {self._title(column)}")
        return [row[column] for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        return 2 * sum(is_number(row[column]) for row in self.rows) > len(self.rows)

    def has_numbers(self, column: int) -> bool:
        return any(is_number(row[column]) for row in self.rows)

    def numbers(self, column: int) -> list[float]:
        cells = list(map(_plain, self.cells(column)))
        # 1,234 may be a thousand or about one, and so may 1.234 where commas are the decimals.
        certain = {
            mark for cell in cells for mark in ".," if mark in cell and not _GROUPED.fullmatch(cell)
        }
        decimal = certain or ({"."} if self.delimiter != ";" else set())
        for cell, line in zip(cells, self.lines, strict=True):
            where = f"line {line} has {cell!r} under {self._title(column)}"
            if not is_number(cell) or not math.isfinite(float(cell.replace(",", "."))):
                raise FileError(f"{where}, which is not a plain number")
            if any(mark in cell and decimal != {mark} for mark in ".,"):
                raise FileError(
                    f"{where}, where the mark may be decimal or group thousands; save it "
                    "without grouping, and with decimal points"
                )
        return [float(cell.replace(",", ".")) for cell in cells]

    def require_no_gaps(self) -> None:
        """Where a row's position has a meaning, a blank one may stand for missing values."""
        above = [self.header_line] if self.header else []
        pairs = list(itertools.pairwise([*above, *self.lines]))
        spacing = min((after - before for before, after in pairs), default=1)
        for before, after in pairs[len(above) :]:
            if after - before > spacing:
                raise FileError(f"line {before + 1} is blank; fill it in or delete it")

    def _title(self, column: int) -> str:
        return repr(self.header[column]) if self.header else f"column {column + 1}"


def _plain(cell: str) -> str:
    return _TRUTH.get(cell.lower(), cell.replace("\N{MINUS SIGN}", "-"))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(cell)))


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    with parsing():  # What the caller raises between rows never enters a generator.
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells


def _usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The most common number of filled cells, and how many rows have it."""
    widths = Counter(sum(map(bool, row)) for row in rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def read_table(path: Path) -> Table:
    text = read_text(path)
    if "\0" in text:
        raise FileError("it is not UTF-8 text; save it as UTF-8")

    def agreement(delimiter: str) -> int:
        width, rows = _usual_width(
            [row for _, row in itertools.islice(_records(text, delimiter), 200)]
        )
        return rows * (width > 1)

    delimiter = max(_DELIMITERS, key=agreement)
    records = list(_records(text, delimiter))
    width = _usual_width([row for _, row in records])[0]
    # Titles and comments above the table fill fewer cells than its rows do.
    records = list(itertools.dropwhile(lambda r: _is_title(r[1], width), records))
    if not records:
        raise FileError("it holds no table")
    bare = _is_data(records[0][1])
    (top_line, top), body = records[0], records[not bare :]
    used = [at for at, cell in enumerate(top) if cell]
    for line, row in body:
        if any(row[used[-1] + 1 :]):
            raise FileError(
                f"line {line} has more cells than the first row; is a {delimiter!r} not quoted?"
            )
    if not body:
        raise FileError("it has a header but no rows")
    rows = [[row[at] if at < len(row) else "" for at in used] for _, row in body]
    return Table(
        [] if bare else [top[at] for at in used],
        rows,
        [line for line, _ in body],
        delimiter,
        top_line,
    )


def _is_data(first: Sequence[str]) -> bool:
    """Whether the first row holds values. pandas numbers the columns that have no names."""
    filled = [cell for cell in first if cell]
    if filled == [str(at) for at in range(len(filled))]:
        if not first[0]:
            return False
        if len(filled) > 2:
            raise FileError(
                "its first row, 0, 1, 2 and so on, may be values or column numbers; "
                "give the columns names"
            )
    return all(map(is_number, filled))


def _is_title(row: Sequence[str], width: int) -> bool:
    filled = [cell for cell in row if cell]
    # An unnamed first column is a row index, as pandas and R write it.
    indexed = not row[0] and len(filled) == width - 1
    short = 2 * len(filled) <= width and not indexed and not all(map(is_number, filled))
    return short or filled[0].startswith(("#", "sep="))
