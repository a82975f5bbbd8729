"""`nc.load` and `nc.save`: graphs from and to files, told apart by their suffix."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neurocomp.base.errors import FileError, InputError, choices
from neurocomp.base.files import PathLike, reading
from neurocomp.formats.edge_list import read_edge_list
from neurocomp.formats.graphml import read_graphml, write_graphml
from neurocomp.formats.nir.reader import read_nir
from neurocomp.formats.nir.writer import write_nir
from neurocomp.formats.node_link import read_json, read_npz, write_json, write_npz
from neurocomp.formats.slayer import read_slayer
from neurocomp.formats.table_files import TABLE_SUFFIXES, suffix_of
from neurocomp.frontend.graph import Graph, require_directed

_READERS: dict[str, Callable[..., Graph]] = {
    ".graphml": read_graphml,
    ".json": read_json,
    ".npz": read_npz,
    ".nir": read_nir,
    ".net": read_slayer,
    **dict.fromkeys(TABLE_SUFFIXES, read_edge_list),
}
GRAPH_SUFFIXES = tuple(_READERS)
_WRITERS: dict[str, Callable[[Graph, Path], None]] = {
    ".graphml": write_graphml,
    ".json": write_json,
    ".npz": write_npz,
    ".nir": write_nir,
}


def load(path: PathLike, **options: Any) -> Graph:
    """The graph in a file. docs/files.md and docs/importing.md list the options."""
    path = Path(path)
    if (reader := _READERS.get(suffix_of(path))) is None:
        hint = (
            "nc.Program.load opens it"
            if path.suffix == ".ncp"
            else f"graphs are in {', '.join(_READERS)}; only a table of text may be gzipped"
        )
        raise FileError(f"{path}: this is not a kind of file that holds a graph; {hint}")
    known = list(inspect.signature(reader).parameters)[1:]
    for name in options.keys() - set(known):
        raise InputError(
            f"{path}: a {suffix_of(path)} file takes no option {name!r}; {choices(name, known)}"
        )
    with reading(path):
        return reader(path, **options)


def save(graph: Graph, path: PathLike) -> None:
    """Writes a graph atomically. `.npz` suits large arrays; `.json` and `.graphml` are text.

    >>> nc.save(nx.DiGraph([("a", "b", {"weight": 0.5})]), "net.json")
    >>> nc.load("net.json").edges["a", "b"]
    {'weight': 0.5}
    """
    path = Path(path)
    if (writer := _WRITERS.get(path.suffix.lower())) is None:
        raise FileError(f"{path}: a graph is saved as {', '.join(_WRITERS)}")
    require_directed(graph)
    writer(graph, path)
