"""Finds the table in a text as people save it: its delimiter, its header and its rows."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from neurocomp.base.errors import FileError
from neurocomp.base.files import parsing
from neurocomp.formats.table import Names, Table, is_number, names_in

# Whether the first row holds the names; the names, for a file without them; or None, to find out.
Header: TypeAlias = bool | Names | None
IsTitle: TypeAlias = Callable[[str], bool]

_DELIMITERS = "\t;|,"
_MISSING = re.compile(r"[+-]?(nan|inf(inity)?)|n/?a|null|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_COMMENT = re.compile(r"#(\s|#|$)")
_ROWS_LOOKED_AT, _CHARACTERS_LOOKED_AT = 200, 2**22


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_remark(self) -> bool:
        first = next(filter(None, self.cells), "")
        if first.startswith("%"):
            return first == "%" or (first.startswith("% ") and len(self.filled) == 1)
        return first.startswith(("#", "sep=")) and not _MISSING.fullmatch(first)


def parse_table(text: str, is_title: IsTitle, header: Header) -> Table:
    delimiter, width = _layout(text)
    every = list(_rows(text, delimiter))
    rows = [row for row in every if any(row.cells)]
    start = _start(rows, width, is_title)
    above, body = rows[:start], rows[start:]
    if not body:
        raise FileError("it holds no table")
    comments = {row.line for row in body[1:] if _COMMENT.match(row.cells[0])}
    notes, body = (
        [r for r in body if r.line in comments],
        [r for r in body if r.line not in comments],
    )

    top, doubtful = None, False
    if header is None or header is True:
        top = _header_above(above, body[0], delimiter, is_title, header is True)
        if top is None and _holds_names(body, delimiter, is_title, header is True):
            top = body.pop(0)
        doubtful = top is None and not all(map(_is_value, body[0].filled))
    elif all(map(is_title, body[0].filled)) and max(map(len, body[0].filled)) > 1:
        raise FileError(f"line {body[0].line} is a header already; leave header= out")
    if not body:
        raise FileError("it has a header but no rows")

    titles, columns = _columns(top, body, delimiter)
    if top is None and above and any(above[-1].filled[0] in cells for cells in columns):
        raise FileError(f"line {above[-1].line} is no title, yet it has fewer cells than the rest")
    if header is not None and not isinstance(header, bool):
        titles = names_in(header, "header")
        if len(titles) != len(columns):
            raise FileError(f"it has {len(columns)} columns, but header= names {len(titles)}")
    gap = _first_gap(every, top, body, len(columns))
    if len(columns) == 1 and (missing := re.search('^""$', text, re.MULTILINE)):
        gap = text.count("\n", 0, missing.start()) + 1  # As pandas writes it, even first or last.
    remarks = "\n".join(
        " ".join(row.filled) for row in (*above, *notes) if not top or row.line != top.line
    )
    return Table(titles, columns, [row.line for row in body], delimiter, gap, doubtful, remarks)


def without_index_title(title: str) -> str:
    """pandas makes these up for a row index that has no name."""
    return "" if re.fullmatch(r"Unnamed: 0|__index_level_0__|#", title) else title


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    lines: Iterator[str] = io.StringIO(text)
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with parsing():  # What the caller raises between rows never enters a generator.
        for row in reader:
            yield _Row(reader.line_num, [cell.strip() for cell in row])


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """How many rows have the most common number of cells, and that number."""
    widths = Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _layout(text: str) -> tuple[str, int]:
    """The delimiter that most rows agree on, and how many cells it gives them."""
    start = text[:_CHARACTERS_LOOKED_AT]

    def opening(delimiter: str) -> list[_Row]:
        rows = (row for row in _rows(start, delimiter) if any(row.cells) and not row.is_remark)
        try:
            return list(itertools.islice(rows, _ROWS_LOOKED_AT))
        except FileError:  # Under the wrong delimiter, a long row is too long for a cell.
            return []

    found = {mark: _usual_width(opening(mark)) for mark in _DELIMITERS}
    best = max(found, key=lambda mark: found[mark][0] * (found[mark][1] > 1))
    if found[best][1] == 1 or best == ",":
        # Spaces divide cells only where any commas are decimal ones.
        rows = opening(" ")
        spaced = [row for row in rows if all(is_number(c) for c in row.cells if "," in c)]
        count, width = _usual_width(spaced)
        if width > 1 and 2 * count > len(rows) and (best != "," or count >= found[","][0]):
            return " ", width
        # One title over "0,5" and "1,25" makes one column.
        if best == "," and len(spaced) == len(rows) > 1:
            first, *others = rows
            if not _is_value(first.cells[0]) and all(len(row.cells) == 1 for row in others):
                return "\t", 1
    return best, found[best][1]


def _is_value(cell: str) -> bool:
    """A number, or what a person or a program puts in its place."""
    figures = any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))
    return figures or is_number(cell) or bool(_MISSING.fullmatch(cell))


def _start(rows: Sequence[_Row], width: int, is_title: IsTitle) -> int:
    """Where the table begins, under any titles and comments."""
    opening = [(at, row) for at, row in enumerate(rows[:1000]) if not row.is_remark]
    width = min(width, _usual_filling([row for _, row in opening[:_ROWS_LOOKED_AT]]))
    for at, row in opening:
        if len(row.cells) >= width and sum(map(is_title, row.filled)) >= min(2, width):
            if len(row.filled) <= width or not any(len(r.filled) == width for _, r in opening[:at]):
                return at
        elif all(map(_is_value, row.filled)) or (len(row.filled) == width > 1):
            break
    for at, row in opening:
        # An unnamed first column is a row index, as pandas and R write it.
        indexed = not row.cells[0] and len(row.filled) == width - 1
        if 2 * len(row.filled) > width or indexed or all(map(_is_value, row.filled)):
            return at
    return len(rows)


def _usual_filling(rows: Sequence[_Row]) -> int:
    """How many columns hold anything: a spreadsheet may pad its rows with empty ones."""
    return len({at for row in rows for at, cell in enumerate(row.cells) if cell})


def _holds_names(body: Sequence[_Row], delimiter: str, is_title: IsTitle, stated: bool) -> bool:
    first = body[0]
    texts = [cell for cell in first.filled if not _is_value(cell)]
    if stated or len(texts) == len(first.filled):
        return True
    if first.filled == [str(at) for at in range(len(first.filled))]:  # As pandas names columns.
        if not first.cells[0] and len(body) > 1 and body[1].cells[0]:
            return True
        alike = len(body) == 1 or any(all(map(str.isdigit, row.filled)) for row in body[1:])
        if not (alike and (len(first.filled) <= 2 or delimiter == " ")):
            raise FileError(
                f"its first row, {', '.join(first.filled[:3])}, may be values or column numbers; "
                "pass header=False for values, or header=True"
            )
    return bool(texts) and all(map(is_title, texts))


def _header_above(
    above: Sequence[_Row], first: _Row, delimiter: str, is_title: IsTitle, stated: bool
) -> _Row | None:
    """The nearest. One that other remarks follow must show more plainly that it is a header."""
    if any(map(is_title, first.filled)):
        return None
    has_rival = stated or not any(map(_is_value, first.filled))
    found = (
        _header_in(row, delimiter, len(first.cells), is_title, has_rival or row is not above[-1])
        for row in above[:-_ROWS_LOOKED_AT:-1]
    )
    return next(filter(None, found), None)


def _header_in(
    row: _Row, delimiter: str, width: int, is_title: IsTitle, has_rival: bool
) -> _Row | None:
    """The names in a comment, as NumPy and PyNN write them, or in a row divided otherwise."""
    text = re.sub(
        r"^[#%]+\s?(columns = \[(.*)\]$|(?i:columns): )?", r"\2", delimiter.join(row.cells)
    )
    loose = re.findall(r"[^\s,;|'\"\[\]()]+(?:\s*[(\[]\w+[)\]])?", text)
    for cells in (text.split(delimiter), *(text.split(mark) for mark in _DELIMITERS), loose):
        names = [cell.strip().strip(",'\"") for cell in cells]
        known = sum(map(is_title, names))
        # Over a row that could itself be the header, one familiar word is too little.
        if len(names) == width and known >= (min(2, width) if has_rival else 1):
            return _Row(row.line, names)
    if not has_rival and 2 * sum(map(is_title, loose)) > len(loose) > 1:
        raise FileError(
            f"line {row.line} names {len(loose)} columns, but the row under it has {width}; "
            "use one delimiter throughout"
        )
    return None


def _columns(
    top: _Row | None, body: Sequence[_Row], delimiter: str
) -> tuple[list[str], list[Sequence[str]]]:
    titles = [without_index_title(title) for title in top.cells] if top else []
    if top and delimiter != "," and all(len(row.cells) == len(titles) + 1 for row in body):
        first = [row.cells[0] for row in body]
        if first in (titles, [str(at + 1) for at in range(len(body))]):
            titles.insert(0, "")  # R leaves no room over the names of its rows.
    width = len(titles or body[0].cells)
    for line, cells in body:
        if len(cells) != width:
            if any(cells[width:]):
                raise FileError(
                    f"line {line} has more cells than the first row; is a {delimiter!r} not quoted?"
                )
            if delimiter == " ":  # Nothing shows which cell is missing.
                raise FileError(f"line {line} has {len(cells)} cells; the first row has {width}")
            cells[:] = (cells + [""] * width)[:width]
    columns = [[row.cells[at] for row in body] for at in range(width)]
    used = [at for at in range(width) if (titles and titles[at]) or any(columns[at])]
    for at in used[1:]:
        if titles and not titles[at]:
            line = next(row.line for row in body if row.cells[at])
            raise FileError(
                f"line {line} has a value in column {at + 1}, which has no name; name it or "
                f"delete it, unless a {delimiter!r} is not quoted"
            )
    return [titles[at] for at in used if titles], [columns[at] for at in used]


def _first_gap(
    every: Sequence[_Row], top: _Row | None, body: Sequence[_Row], width: int
) -> int | None:
    """Missing values leave their delimiters behind; in a single column they leave nothing."""
    start = top.line if top and width == 1 else body[0].line
    blank = [row for row in every if start < row.line < body[-1].line and not any(row.cells)]
    if width > 1:
        return next((row.line for row in blank if len(row.cells) > 1), None)
    lines = [start, *(row.line for row in body if row.line > start)]
    double_spaced = len(lines) > 2 and {b - a for a, b in itertools.pairwise(lines)} == {2}
    return blank[0].line if blank and not double_spaced else None
