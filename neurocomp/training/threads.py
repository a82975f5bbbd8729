"""Runs the parts of a kernel's work on PyTorch's own threads.

Those spin for a while after each operation of torch, so threads of ours would fight them for the
cores. It also lets `torch.set_num_threads` rule all of a training.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from neurocomp.base.arrays import Array
from neurocomp.base.intrinsics import address

_WORDS = [ctypes.c_int64] * 5
_Part = ctypes.CFUNCTYPE(ctypes.c_int64, *_WORDS[:3])
_LIBRARY = next(Path(torch.__file__).parent.glob("lib/torch_cpu.dll"), torch._C.__file__)
# It is in PyTorch's stable C interface from 2.10 on.
_PARALLEL_FOR: Any = getattr(ctypes.CDLL(str(_LIBRARY)), "torch_parallel_for", None)
if _PARALLEL_FOR:
    _PARALLEL_FOR.argtypes = _WORDS
_LEAST_CELLS = 2**13  # Less work than this is done before another thread has started.
_APART = 128  # Bytes. Threads that write closer together slow each other down.


def parts_for(pieces: int, cells: int) -> int:
    """How many threads should share so many pieces of work, on so many values in all."""
    threads = torch.get_num_threads() if _PARALLEL_FOR else 1
    return max(min(threads, pieces, cells // _LEAST_CELLS), 1)


def padded(size: int) -> int:
    """So many bytes, and enough more that another thread's may follow."""
    return size + -size % _APART + _APART


def in_parts(callback: Callable[[], int], parts: int, job: Array) -> None:
    """Calls `callback(first part, part after the last, address of the job)`, and waits for all."""
    if parts == 1:
        _Part(callback())(0, parts, address(job))
    elif _PARALLEL_FOR(0, parts, 1, callback(), address(job)):
        raise RuntimeError("PyTorch could not run a kernel on its threads")
