"""The barrier between the threads that share a sample.

Arriving and waiting are apart, so that a thread can get on with its own spikes in between.
"""

from __future__ import annotations

from typing import Any

from neurocomp.base.jit import helper
from neurocomp_emulator.intrinsics import call, int64s, load_acquire, store_release

_SPINS_BEFORE_YIELDING = 4000
_LINE = 128  # Each worker has one line that the others read, and one of its own.


@helper
def wait_for_team(run: Any) -> None:
    """Returns once the others have arrived as often as this worker, or the run is halted."""
    own = int64s(run.arrivals + _LINE * (2 * run.worker + 1))
    arrived, awaited = own[0], own[1]
    if awaited == arrived:
        return
    for other in range(run.team):
        spins = 0
        while (
            other != run.worker
            and load_acquire(run.arrivals + 2 * _LINE * other) < arrived
            and not load_acquire(run.halt)
        ):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                call(run.pause, (spins,))
    own[1] = arrived


@helper
def arrive(run: Any) -> None:
    """Never gets more than one meeting ahead of the others."""
    if run.team > 1:
        wait_for_team(run)
        own = int64s(run.arrivals + _LINE * (2 * run.worker + 1))
        own[0] += 1
        store_release(run.arrivals + 2 * _LINE * run.worker, own[0])
