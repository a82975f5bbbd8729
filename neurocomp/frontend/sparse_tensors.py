"""PyTorch's sparse tensors on edges. Made dense, they would gain synapses and sum their delays."""

from __future__ import annotations

from typing import Any

from scipy import sparse

from neurocomp.base.arrays import numbers
from neurocomp.base.errors import InputError


def for_scipy(value: Any, what: str) -> Any:
    """A sparse tensor as a SciPy matrix with the same entries, repeats too; else `value`."""
    if "torch.sparse" not in str(getattr(value, "layout", "")):
        return value
    listed = value.detach().to_sparse_coo()
    if (listed.sparse_dim(), listed.dense_dim()) != (2, 0):
        raise InputError(f"{what} is a sparse tensor, but no matrix of single entries")
    # The public `indices()` and `values()` would need the repeats summed.
    places, entries = numbers(listed._indices(), what), numbers(listed._values(), what)
    wide = entries.astype("float32") if entries.dtype == "float16" else entries  # SciPy lacks it.
    return sparse.coo_array((wide, tuple(places)), tuple(listed.shape))
