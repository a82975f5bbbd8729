"""Spreads a run's samples over the workers of an executor or a Dask cluster."""

from __future__ import annotations

import hashlib
import os
import pickle
from concurrent.futures import Executor
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from neurocomp.base.errors import InputError
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.recording import Recording
from neurocomp.runtime.tally import Tally

# A worker keeps the last program that it ran, and with it the backend's tables.
_LAST: dict[str, Mapping] = {}


@runtime_checkable
class Cluster(Protocol):
    """What is used of a Dask `Client`."""

    def nthreads(self) -> dict[str, int]: ...

    def scatter(self, data: bytes, *, hash: bool) -> object: ...

    def get_executor(self, *, pure: bool) -> Executor: ...


Workers: TypeAlias = Executor | Cluster


def run_on(executor: Workers, backend: str, job: Job) -> tuple[Recording, Tally]:
    """One task for each worker, so that none is sent the program twice."""
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not {executor!r}")
    payload: Any = pickle.dumps(replace(job.mapping, circuit=replace(job.mapping.circuit)))
    digest = hashlib.sha256(payload).hexdigest()
    if isinstance(executor, Cluster):
        workers = sum(executor.nthreads().values()) or 1
        payload, executor = executor.scatter(payload, hash=False), executor.get_executor(pure=False)
    else:
        # The standard library's pools have no public way to tell their size.
        workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
    options = {"threads": 1, **job.options} if backend == "emulator" else job.options
    cuts = np.unique(np.linspace(0, job.batch.samples, workers + 1).astype(np.int64)).tolist()
    futures = [
        executor.submit(
            _run_part, digest, payload, backend, (job.batch.part(*span), job.plan, options)
        )
        for span in pairwise(cuts)
    ]
    parts = []
    try:
        for future in futures:
            parts.append(future.result())
            job.progress(len(parts) / len(futures))
    finally:
        for future in futures:
            future.cancel()
    recordings = zip(cuts, (recording for recording, _ in parts), strict=False)
    whole = Recording.joined(recordings, job.mapping.circuit, job.batch.steps)
    return whole, Tally.joined([tally for _, tally in parts])


def _run_part(digest: str, payload: bytes, backend: str, work: Any) -> tuple[Recording, Tally]:
    mapping = _LAST.get(digest) or pickle.loads(payload)
    _LAST.clear()
    _LAST[digest] = mapping
    return find_backend(backend).run(Job(mapping, *work))
