"""NetworkX's text files. `nx.write_edgelist` puts two names and a dict on each line."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from neurocomp.base.errors import FileError
from neurocomp.base.files import parsing
from neurocomp.formats.table import Table

_EDGE = re.compile(r"([^\s,;]+)[ \t,;]([^\s,;]+)[ \t,;](\{.*\})")
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # NumPy 2 prints np.float64(0.5).
_MAX_ATTRIBUTES = 100


def refuse_adjacency_list(text: str) -> None:
    """A row with two targets would pass for an edge and its weight."""
    if re.match(r"#.*\n# GMT \w{3} \w{3} +\d", text):
        raise FileError(
            "it is an adjacency list, not a table; read it with "
            "nx.read_adjlist(path, create_using=nx.DiGraph), or write it with nx.write_edgelist"
        )


def networkx_table(text: str) -> Table | None:
    """A column for each attribute; or None, if the text is of another kind."""
    first = _FIRST_LINE.search(text)
    if first is None or not re.search(r"[ \t,;]\{('.*)?\}\s*$", first[1][:10_000]):
        return None
    lines, ends, attributes = [], [], []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        edge, own = _EDGE.fullmatch(line), None
        if edge:
            with suppress(FileError), parsing():
                own = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", edge[3]))
        if edge is None or not isinstance(own, dict):
            raise FileError(
                f"line {number} is not two names and a dict of plain values; "
                "save the graph with nc.save instead"
            )
        lines.append(number)
        ends.append(edge.group(1, 2))
        attributes.append(own)
    names = list(dict.fromkeys(name for own in attributes for name in own))
    if len(names) > _MAX_ATTRIBUTES:
        raise FileError(f"its edges have more than {_MAX_ATTRIBUTES} attributes")
    columns = [
        [str(own.get(name, 1 if name == "weight" else "")) for own in attributes] for name in names
    ]
    return Table(
        ["source", "target", *map(str, names)], [*zip(*ends, strict=True), *columns], lines
    )
