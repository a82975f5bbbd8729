"""Shares a sample's tiles among threads, and leaves them to one while the machine is busy."""

from __future__ import annotations

import ctypes
import time
from concurrent.futures import Executor, wait

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp_emulator.engine import advance
from neurocomp_emulator.tables import Tables

_ENGINE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_CROWDED = 0.7  # A thread that has the processor for less of its time is sharing it.
_TELLING_S = 0.01
# The first spell alone is short, since many disturbances are. Each further one lasts longer.
_FIRST_SPELL_S, _LONGEST_SPELL_S = 0.01, 0.25


class Crew:
    """It fills in each tile's worker, and the size of the team."""

    def __init__(self, tables: Tables, tiles: Array, runs: Array, halt: Array) -> None:
        self.tiles, self.runs, self.halt = tiles, runs, halt
        self.workers = _workers(tables, len(runs))
        self._alone_until = self._passed = self._had = self._spell = 0.0

    def advance(self, pool: Executor | None) -> None:
        """Calls the engine. Threads that keep waiting for one another are slower than one."""
        engine = _ENGINE(advance())
        start, used = time.perf_counter(), time.thread_time()
        team = 1 if start < self._alone_until else len(self.runs)
        self.tiles["worker"], self.runs["team"] = self.workers * (team > 1), team
        (own, *others), futures = self.runs["address"].tolist(), []
        try:
            for other in others[: team - 1]:
                assert pool is not None
                futures.append(pool.submit(engine, other))
            engine(own)
        except BaseException:
            self.halt[0] = 1
            raise
        finally:
            wait(futures)
        for future in futures:
            future.result()
        if team > 1:
            self._note(time.perf_counter() - start, time.thread_time() - used)

    def _note(self, passed: float, had: float) -> None:
        self._passed, self._had = self._passed + passed, self._had + had
        if self._passed > _TELLING_S:
            longer = min(max(4 * self._spell, _FIRST_SPELL_S), _LONGEST_SPELL_S)
            self._spell = longer if self._had < _CROWDED * self._passed else 0.0
            self._alone_until = time.perf_counter() + self._spell
            self._passed = self._had = 0.0


def _workers(tables: Tables, team: int) -> Array:
    """Neighbouring tiles stay together, and a lone tile goes to the idlest worker."""
    tiles, loads = tables.tiles, dict[int, Array]()
    workers = np.zeros(len(tiles), np.int64)
    for tiling in tables.tilings.values() if team > 1 else ():
        own, load = tiles[tiling.tiles], loads.setdefault(tiling.stage, np.zeros(team))
        turns = np.arange(len(own)) * team // len(own)
        chosen = workers[tiling.tiles] = np.argsort(load, kind="stable")[turns]
        load += np.bincount(chosen, own["size"] / (1 + 7 * own["on_host"]), team)
    # Trains that feed a single tile are drawn by its worker.
    targets = np.repeat(np.arange(len(tiles)), tiles["last_link"] - tiles["first_link"])
    sources = tables.links["source"]
    drawn = (tiles["trains"][sources] != 0) & (np.bincount(sources)[sources] == 1)
    workers[sources[drawn]] = workers[targets[drawn]]
    return workers
