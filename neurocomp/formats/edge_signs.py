"""Finds the column that tells excitation from inhibition, and gives weights their signs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import FileError
from neurocomp.formats.table import Table, key, words

_EXCITING = ("e", "ex", "exc", "excit", "excitatory", "excitation", "epsp", "epsc")
_INHIBITING = ("inh", "inhib", "inhibitory", "inhibition", "ipsp", "ipsc")
_SIGNS = {
    **dict.fromkeys(("+", "+1", "1", "1.0", "pos", "positive", *_EXCITING), 1),
    **dict.fromkeys(("-", "-1", "-1.0", "neg", "negative", "i", "in", *_INHIBITING), -1),
}
_ANSWERS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), -1),
}
# Titles that ask a question, and the sign that the answer yes gives.
_FLAGS = {
    prefix + name: sign
    for names, sign in ((_EXCITING[2:], 1), (_INHIBITING, -1))
    for name in names[:-2]  # A column named EPSP holds sizes.
    for prefix in ("", "is", "pre", "preis")
}
SIGN_TITLES = ("sign", "polarity", "nt_type", "neurotransmitter", "transmitter", "ei", *_FLAGS)
_SIGN_WORDS = {"sign", "polarity", "nt", "neurotransmitter", "transmitter"}
_KIND_WORDS = {"type", "kind", "class", "effect"}
_TARGET_WORDS = {"post", "postsynaptic", "target", "to", "dst"}


def _label(cell: str) -> str:
    return cell.lower().replace("\N{MINUS SIGN}", "-").replace(",", ".")


def sign_column(table: Table, spare: Sequence[int]) -> int | None:
    """The one of these columns that carries the sign, by its title or else by what it holds."""
    found = [at for at in table.find(SIGN_TITLES) if at in spare]
    certain = True
    if not found:
        # What kind of cell the target is says nothing about the synapse.
        clues = {
            at: _clue(table, at) for at in spare if not _TARGET_WORDS & {*words(table.header[at])}
        }
        found = [at for at, clue in clues.items() if clue is not None]
        certain = all(clues[at] for at in found)
    if len(found) > 1 or not certain:
        options = " or ".join(f"sign={table.header[at]!r}" for at in found)
        raise FileError(f"say which column is the sign: {options}, or sign=False for none")
    return found[0] if found else None


def _clue(table: Table, column: int) -> bool | None:
    """True if the column holds signs, False if it may, and None if it does not."""
    title, labels = {*words(table.header[column])}, set(map(_label, set(table.columns[column])))
    labels.discard("")
    if labels & {*_INHIBITING}:
        return True
    signs = [_SIGNS[label] for label in labels if label in _SIGNS]
    if -1 in signs and len(signs) == len(labels) and labels != {"-"}:
        return bool(title & (_KIND_WORDS | _SIGN_WORDS))
    flag = title & {*_INHIBITING, *_EXCITING[2:]} and labels <= _ANSWERS.keys() | _SIGNS.keys()
    titled = title & _SIGN_WORDS and (len(labels) <= 2 or not table.is_numeric(column))
    held = labels & {"i", "ie", "ii"} and title & _KIND_WORDS
    named = any(label.startswith(("gaba", "inhibitory", "glycine")) for label in labels)
    return False if labels and (flag or titled or held or named) else None


def signed(table: Table, column: int, weights: Array, meanings: Mapping[str, float]) -> Array:
    if not isinstance(meanings, Mapping) or any(
        numbers(value, "each of signs").ndim for value in meanings.values()
    ):
        raise FileError(f"signs is {meanings!r}; write it like {{'GABA': -1}}")
    known: dict[str, float] = dict(_SIGNS)
    if yes := _FLAGS.get(key(table.header[column])):
        known |= {answer: yes * truth for answer, truth in _ANSWERS.items()}
        if yes < 0:  # Under "inhibitory", -1 may be a sign or a no.
            del known["-1"], known["-1.0"]
    known |= {_label(str(name)): value for name, value in meanings.items()}
    cells = table.columns[column]
    labels = {cell: _label(cell) for cell in dict.fromkeys(cells)}
    if unknown := [cell for cell, label in labels.items() if label not in known]:
        others = f" and {', '.join(map(repr, unknown[1:12]))}" if unknown[1:] else ""
        raise FileError(
            f"{table.place(column, unknown[0])}; say what it{others} must mean, 1 or -1, as in "
            f"signs={{{unknown[0]!r}: -1}}, or pass sign=False"
        )
    signs = np.array([known[labels[cell]] for cell in cells], float)
    if (wrong := (weights < 0) & (signs > 0)).any():
        row = int(wrong.argmax())
        raise FileError(
            f"line {table.lines[row]} has a negative weight but the sign {cells[row]!r}"
        )
    return np.asarray(signs * np.abs(weights))
