"""What all figures share."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from neurocomp.base.errors import printable

CHIP, FLOAT, MUTED = "#1f6fb2", "#e8710a", "#8a94a0"
_LONGEST_LABEL = 32


def axes(ax: Axes | None = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Only here, so that a report needs no display.

        ax = pyplot.figure(figsize=(7, 3.5), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(name: object) -> str:
    """A user's name as plain text: Matplotlib would read $...$ as mathematics."""
    text = printable(name)
    text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return text.replace("$", r"\$")


def legend_above(ax: Any) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
