"""The layouts of a sparse link's rows. Each is 32-bit words, found through `starts`.

SPARSE  a word for each synapse: its target within the tile, and its weight
FOURS   the same, padded with zero weights to fours, which spares rows a ragged end
GAPS    a word with the first and last target, then two bytes for each synapse, in fours:
        the gap from the target before, and its weight over the link's gain
LISTED  as SPARSE, where so few sources have a row that a list of them is smaller
SINGLE  as SPARSE, where each source has one word, so that no `starts` are needed
DELAYED a word for each synapse: its target, the steps by which it follows the link's delay, and
        its weight
"""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp_emulator import records

_SHORT_ROW, _LONG_ROW = 2, 16


def sparse_rows(words: Array, sources: Array) -> dict[str, Any]:
    """A link's fields, from (target, weight) pairs in order of source, then target."""
    fields: dict[str, Any]
    first, last = int(sources[0]), int(sources[-1]) + 1
    if last - first > 4 * len(sources):
        present, starts = np.unique(sources, return_index=True)
        fields = {"words": words.copy(), "starts": np.append(starts, len(sources)).astype(np.int32)}
        return {"kind": records.LISTED, "sources": present, "last": len(present), **fields}
    lengths = np.bincount(sources - first)
    if lengths.min() == lengths.max() == 1:
        return {"kind": records.SINGLE, "words": words.copy(), "first": first, "last": last}
    if (usual := len(sources) / np.count_nonzero(lengths)) < _SHORT_ROW:
        fields = {"kind": records.SPARSE, "words": words.copy()}
    elif usual < _LONG_ROW:
        fields, lengths = _as_fours(words, lengths)
    else:
        fields, lengths = _as_gaps(words, lengths) or _as_fours(words, lengths)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return {"starts": starts, "first": first, "last": last, **fields}


def delayed_rows(words: Array, sources: Array, later: Array) -> dict[str, Any]:
    """The same for synapses that each act some steps `later` than the link's delay."""
    first, last = int(sources[0]), int(sources[-1]) + 1
    packed = words[:, 1].astype(np.int32) << records.WEIGHT_SHIFT | words[:, 0]
    packed |= later.astype(np.int32) << records.TARGET_BITS
    starts = np.searchsorted(sources, np.arange(first, last + 1, dtype=np.int32)).astype(np.int32)
    return {
        "kind": records.DELAYED,
        "words": packed,
        "starts": starts,
        "first": first,
        "last": last,
    }


def _moved(lengths: Array, starts: Array) -> Array:
    """Where each synapse goes when its row is moved to begin at `starts`."""
    return np.asarray(
        np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    )


def _as_fours(words: Array, lengths: Array) -> tuple[dict[str, Any], Array]:
    padded = -(-lengths // 4) * 4
    rows = np.zeros((padded.sum(), 2), np.int16)
    rows[:, 0] = np.repeat(words[np.cumsum(lengths) - 1, 0], padded)
    rows[_moved(lengths, np.cumsum(padded) - padded)] = words
    return {"kind": records.FOURS, "words": rows}, padded


def _as_gaps(words: Array, lengths: Array) -> tuple[dict[str, Any], Array] | None:
    (targets, weights), filled = words.T, lengths > 0
    lasts = np.cumsum(lengths)[filled] - 1
    firsts, gaps = lasts + 1 - lengths[filled], np.diff(targets, prepend=targets[0])
    gaps[firsts] = 0
    gain = 1 if np.abs(weights.astype(np.int32)).max() < 128 else int(np.gcd.reduce(weights))
    if gaps.max() > 255 or not -128 <= weights.min() / gain <= weights.max() / gain < 128:
        return None
    sizes = filled + -(-lengths // 4) * 2
    starts = 2 * (np.cumsum(sizes) - sizes)
    rows = np.zeros(2 * sizes.sum(), np.int16)
    rows[starts[filled]], rows[starts[filled] + 1] = targets[firsts], targets[lasts]
    rows[_moved(lengths, starts + 2)] = gaps | weights // gain << 8
    return {"kind": records.GAPS, "words": rows, "gain": gain}, sizes
