"""Asks for the synapses of a few spikes ahead of time, so that the waits for memory overlap."""

from __future__ import annotations

from typing import Any

from neurocomp.base.intrinsics import int32s, int64s, prefetch
from neurocomp.base.jit import helper
from neurocomp_emulator import records as r
from neurocomp_emulator.delivery import FEW
from neurocomp_emulator.memory import link_at, slot_at, tile_at
from neurocomp_emulator.team import wait_for_team

_LISTED_AT_ONCE = 256
_MOST_BYTES = 2048
FETCHED_WORDS = 2 * (_LISTED_AT_ONCE + FEW + 1)


@helper
def _fetch_listed(listed: Any, count: int) -> None:
    for at in range(count):
        starts, words = int32s(listed[2 * at]), listed[2 * at + 1]
        line, end = words + 4 * starts[0], words + 4 * starts[1]
        prefetch(line)
        prefetch(end - 4)
        while line + 64 < min(end, words + 4 * starts[0] + _MOST_BYTES):
            line += 64
            prefetch(line)


@helper
def _list_rows(run: Any, tile: Any, step: int) -> int:
    """Asks for where the step's rows start. Gives how many it has listed."""
    listed, count = int64s(run.fetched), 0
    for at in range(tile.first_link, tile.last_link):
        link = link_at(run.links, at)
        slot = int32s(slot_at(tile_at(run.tiles, link.source), step - link.delay))
        for spike in range(slot[r.COUNT] if slot[r.COUNT] <= FEW and link.kind <= r.DELAYED else 0):
            row = slot[r.IDS + spike] - link.first
            listed[2 * count], listed[2 * count + 1] = link.starts + 4 * row, link.words
            prefetch(link.starts + 4 * row)
            count += 0 <= row < link.last - link.first
        if count >= _LISTED_AT_ONCE:
            _fetch_listed(listed, count)
            count = 0
    return count


@helper
def fetch_rows(run: Any, tile: Any, step: int, start: int, stop: int, listed: int) -> int:
    """Those of the next step, which were `listed` before; it lists those of the step after."""
    if step == start:
        wait_for_team(run)
        for at in range(tile.first_link, tile.last_link if run.team > 1 else tile.first_link):
            link = link_at(run.links, at)
            prefetch(slot_at(tile_at(run.tiles, link.source), start - link.delay))
        _fetch_listed(int64s(run.fetched), _list_rows(run, tile, step))
        listed = _list_rows(run, tile, step + 1) if step + 1 < stop else 0
    _fetch_listed(int64s(run.fetched), listed)
    return _list_rows(run, tile, step + 2) if step + 2 < stop else 0
