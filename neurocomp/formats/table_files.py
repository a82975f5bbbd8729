"""The files that hold a table: text, gzipped text and Parquet."""

from __future__ import annotations

import gzip
from pathlib import Path

from neurocomp.base.errors import FileError, import_extra
from neurocomp.base.files import parsing, read_text
from neurocomp.base.limits import MAX_TEXT_BYTES
from neurocomp.formats.networkx_text import networkx_table, refuse_adjacency_list
from neurocomp.formats.spreadsheet import Header, IsTitle, parse_table, without_index_title
from neurocomp.formats.table import MAX_ROWS, Table

_TEXT = (".csv", ".tsv", ".txt", ".edgelist", ".edges")
TABLE_SUFFIXES = (*_TEXT, ".parquet")
_MAX_CELLS = 2**27


def suffix_of(path: Path) -> str:
    """What kind of file this is: `.csv` also for `.csv.gz`."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    return inner if suffix == ".gz" and inner in _TEXT else suffix


def read_table(path: Path, is_title: IsTitle, header: Header = None) -> Table:
    """`is_title` knows the names that columns usually have, which helps to find the header."""
    if path.suffix.lower() == ".parquet":
        if header not in (None, True):
            raise FileError("Parquet names its own columns, so header= cannot apply")
        return _parquet(path)
    text = _gunzipped(path) if path.suffix.lower() == ".gz" else read_text(path)
    if "\0" in text:
        raise FileError("it is not UTF-8 text; save it as UTF-8")
    _require_at_most(text.count("\n"), MAX_ROWS, "rows")
    refuse_adjacency_list(text)
    if text.startswith("%%MatrixMarket"):
        raise FileError("it is a Matrix Market file, not a table; read it with scipy.io.mmread")
    return networkx_table(text) or parse_table(text, is_title, header)


def _require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FileError(f"it has {count:,} {what}; the limit is {limit:,}")


def _gunzipped(path: Path) -> str:
    with parsing(), gzip.open(path) as file:
        file.seek(MAX_TEXT_BYTES)  # This keeps nothing, so measuring takes no memory.
        too_long = file.read(1)
    if too_long:
        raise FileError(f"it unpacks to more than the limit for text, {MAX_TEXT_BYTES:,} bytes")
    with parsing(), gzip.open(path, "rt", encoding="utf-8-sig") as text:
        return text.read()


def _parquet(path: Path) -> Table:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with parsing():
        about = parquet.read_metadata(path)
        unpacked = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        schema = about.schema.to_arrow_schema()
    _require_at_most(about.num_rows, MAX_ROWS, "rows")
    _require_at_most(about.num_rows * about.num_columns, _MAX_CELLS, "cells")
    _require_at_most(unpacked, MAX_TEXT_BYTES, "bytes when unpacked")
    if not about.num_rows or not schema.names:
        raise FileError("it has no rows")
    for field in schema:
        if arrow.types.is_nested(field.type):
            raise FileError(f"its column {field.name!r} holds lists or records, not single values")
    columns = []
    with parsing():
        # As dictionaries, so that a text is held once however often it is repeated.
        with parquet.ParquetFile(path, read_dictionary=schema.names) as file:
            stored = file.read()
        for column in stored.columns:
            coded = column.combine_chunks().dictionary_encode()
            texts = ["", *(str(value).strip() for value in coded.dictionary.to_pylist())]
            codes = coded.indices.cast("int64").fill_null(-1).to_pylist()
            columns.append([texts[code + 1] for code in codes])
    header = list(map(without_index_title, schema.names))
    order = sorted(range(len(header)), key=lambda at: bool(header[at]))  # pandas puts it last.
    return Table(header, columns, range(1, len(columns[0]) + 1)).only(order)
