"""Which way a computation takes, by the device of its tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def has_machine_code(like: Tensor) -> bool:
    return like.is_cpu


def in_quickest(
    function: Callable[..., Sequence[Any]], tensors: Sequence[Tensor], *settings: Any
) -> Sequence[Tensor]:
    """Calls `function(library, *tensors, *settings)`, which takes no gradient.

    On the CPU the library is NumPy, whose operations on a few values cost a third of torch's.
    """
    if not has_machine_code(tensors[0]):
        return function(torch, *tensors, *settings)
    found = function(np, *(own.numpy() for own in tensors), *settings)
    return [torch.from_numpy(np.asarray(own)) for own in found]
