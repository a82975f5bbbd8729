"""The barrier between the threads that share a sample.

Arriving and waiting are apart, so that a thread can get on with its own spikes in between.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from neurocomp.base.intrinsics import call, int64s, load_acquire, store_release
from neurocomp.base.jit import helper

# A wait is brief unless the machine is busy. Then the thread gives way, and at last sleeps.
_SPINS, _YIELDS = 4000, 200
_LINE = 128  # Each worker has one line that the others read, and one of its own.


def ways_to_wait() -> dict[str, int | None]:
    """The fields of a run that name the system's functions, and its shortest sleep."""
    if sys.platform == "win32":
        pause, sleep, nap = ctypes.windll.kernel32.SwitchToThread, ctypes.windll.kernel32.Sleep, 1
    else:
        pause, sleep, nap = ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep, 50
    first, second = (ctypes.cast(function, ctypes.c_void_p).value for function in (pause, sleep))
    return {"pause": first, "sleep": second, "nap": nap}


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
            if spins > _SPINS + _YIELDS:
                call(run.sleep, (run.nap,))
            elif spins > _SPINS:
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
