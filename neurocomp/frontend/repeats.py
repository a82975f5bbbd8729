"""Sparse matrices that list a pair of neurons more than once: several synapses on that pair."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, numbers
from neurocomp.base.errors import GraphError
from neurocomp.ir.weights import Sparse


class Entries(NamedTuple):
    """A sparse matrix as it is stored. A pair is numbered source × targets + target."""

    pairs: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any, what: str) -> Entries:
        """Its entries in their stored order, with none summed."""
        listed = sparse.coo_array(matrix)
        pairs = listed.col.astype(np.int64) * matrix.shape[0] + listed.row
        return cls(pairs, numbers(listed.data, what).astype(np.float64))

    def in_order(self) -> Entries:
        """By pair, and within a pair as stored."""
        order = np.argsort(self.pairs, kind="stable")
        return Entries(self.pairs[order], self.values[order])


def has_repeats(matrix: Any) -> bool:
    """Whether this is a sparse matrix with entries that SciPy would sum."""
    if not sparse.issparse(matrix) or matrix.format not in ("coo", "csr", "csc", "bsr"):
        return False
    if len(matrix.shape) != 2 or (matrix.format != "coo" and matrix.has_canonical_format):
        return False
    listed = matrix.tocoo()
    marks = np.ones(listed.nnz, bool)
    return bool(sparse.csc_array((marks, (listed.row, listed.col)), matrix.shape).nnz < listed.nnz)


def paired_delays(weight: Any, delay: Any) -> Array:
    """A delay for each of the weight's entries, in the order of `Entries.in_order`."""
    if not (has_repeats(weight) and has_repeats(delay)):
        one, other = ("weight", "delay") if has_repeats(weight) else ("delay", "weight")
        raise GraphError(
            f"{one} lists some pairs more than once but {other} does not, as if a conversion had "
            "summed them; build both as coo_array((values, (targets, sources))) from the same "
            "index arrays, or give one delay for each pair in a dense matrix"
        )
    stored = Entries.of(weight, "weight"), Entries.of(delay, "delay")
    weights, delays = (entries.in_order() for entries in stored)
    if np.array_equal(weights.pairs, delays.pairs) and (
        np.array_equal(stored[0].pairs, stored[1].pairs)
        or not np.isin(_varied(weights), _varied(delays)).any()
    ):
        return delays.values
    raise GraphError(
        "weight and delay list some pairs more than once, but not the same entries in the same "
        "order, so it is not clear which delay is whose; build both from the same index arrays"
    )


def _varied(entries: Entries) -> Array:
    """The pairs whose entries are not all equal, so that their order matters."""
    pairs, values = entries
    return np.asarray(pairs[1:][(pairs[1:] == pairs[:-1]) & (values[1:] != values[:-1])])


def layers(
    entries: Entries, steps: Array, shape: tuple[int, int], floored: bool
) -> Iterator[tuple[Sparse, Array]]:
    """Ordered entries as matrices without repeats, each with its delays.

    Weights that are `floored` are so once for each delay, which must then stay in one matrix.
    """
    kept = entries.values != 0
    pairs, values, steps = entries.pairs[kept], entries.values[kept], steps[kept]
    layer = steps if floored else np.arange(len(pairs)) - np.searchsorted(pairs, pairs)
    for number in np.unique(layer) if len(pairs) else [0]:
        own = layer == number
        if not np.diff(pairs[own]).all():
            raise GraphError(
                "weight lists a pair twice at one delay, which a negative weight_exp cannot round "
                "as one sum; add them up into one weight, or use two edges"
            )
        sources, targets = np.divmod(pairs[own], shape[0])
        yield Sparse.from_sorted(values[own], targets, sources, shape), steps[own]
