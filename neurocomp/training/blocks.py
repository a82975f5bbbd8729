"""The large tensors that each batch needs anew, in memory that the next batch can use again.

PyTorch asks the C library for aligned memory. glibc then looks for a larger block than the one
that the batch before has freed, so the heap grows to several times what a batch holds.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.intrinsics import aligned

_NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}


def empty_block(like: Tensor, *shape: int) -> Tensor:
    """Floats of the same type, on the CPU."""
    room = aligned(math.prod(shape), _NUMPY_TYPES[like.dtype], np.empty)
    return torch.from_numpy(room.reshape(shape))


def copied_block(values: Tensor) -> Tensor:
    return empty_block(values, *values.shape).copy_(values)


def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and each batch would fault it in again.

    It keeps twice the largest block that it has seen freed. This one is never touched.
    """
    np.empty(2**24, np.uint8)
