"""Packings that compete, each taken only as far as it can still win."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.errors import FitError
from neurocomp.chips import load_chip
from neurocomp.chips.schema import Energy
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.loads import CoreLoads, barrier_ns
from neurocomp.mapping.packing import Packing, Proposal
from neurocomp.targets import target_of

SHRINK = 0.75  # What a try at spreading leaves of the busiest core's work.
_MESSAGES_ONLY = Energy(**dict.fromkeys(Energy.model_fields, 0.0) | {"message_pj": 1.0})


class Cost(NamedTuple):
    """Of a step, as far as the packing decides it.

    `spare_pj` is the most that spreading the work could save: what cores spend in waiting for the
    busiest, less what the further cores would spend at the barrier.
    """

    energy_pj: float
    latency_ns: float
    busiest_core: int
    messages: float
    spare_pj: float


class Prices:
    def __init__(self, demand: Demand) -> None:
        self.demand, chip = demand, demand.chip
        # A chip without public costs is still mapped for little traffic.
        stand_in = target_of(chip).stand_in
        costs = chip.energy or (load_chip(stand_in).energy if stand_in else {})
        self.energy, self.timing = next(iter(costs.values()), _MESSAGES_ONLY), chip.timing

    def core_in_messages(self, step_ns: float) -> float:
        static_pj = self.energy.static_per_core_mw * step_ns if np.isfinite(step_ns) else np.inf
        return static_pj / max(self.energy.message_pj, 1e-9)

    def cost_of(self, packing: Packing) -> Cost:
        loads = CoreLoads.of(packing.visits, packing.core, self.demand.rates)
        latency, busiest, spare_ns = 0.0, 0, 0.0
        if self.timing:
            per_core = np.bincount(packing.core + 1, self.demand.update_costs)[1:]
            tiles = math.ceil(packing.n_cores / self.demand.chip.mesh.cores_per_tile)
            busy = loads.busy_ns(self.timing, per_core)
            latency, busiest = busy.max() + barrier_ns(self.timing, tiles), int(busy.argmax())
            further = max(busy.sum() / (SHRINK * busy.max() or 1) - len(busy), 0)
            spare_ns = (busy.max() - busy).sum() - further * barrier_ns(self.timing, tiles)
        static = self.energy.static_per_core_mw * packing.n_cores * latency
        energy = static + loads.sent.sum() * self.energy.message_pj
        spare = self.energy.static_per_core_mw * spare_ns
        return Cost(energy, latency, busiest, loads.sent.sum(), spare)


class Candidate:
    """A proposal, and the latest round of packing it. Later ones are seldom better.

    One that turns out never to fit has a `failure` in place of its `packing`.
    """

    failure: FitError | None = None

    def __init__(self, proposal: Proposal, rounds: Iterator[Packing], prices: Prices) -> None:
        self.proposal, self._rounds, self._prices = proposal, rounds, prices
        self._take_round()

    def _take_round(self) -> None:
        self.packing = next(self._rounds)
        self.cost = self._prices.cost_of(self.packing)

    @property
    def is_open(self) -> bool:
        return not (self.failure or self.packing.fits)

    @property
    def split_share(self) -> float:
        """How often a block of the proposal goes on on another core, on average."""
        order, breaks = self.proposal
        splits = np.count_nonzero(np.diff(self.packing.core[order])[~breaks[1:]])
        return splits / (1 + np.count_nonzero(breaks[1:]))

    def advance(self) -> None:
        del self.packing  # Else two rounds' lists would be held at once.
        try:
            self._take_round()
        except FitError as error:
            self.failure = error.with_traceback(None)

    def finish(self, unless: Callable[[Candidate], bool] = lambda _: False) -> None:
        """Takes rounds until it fits or fails, or until one gives cause to stop."""
        while self.is_open and not unless(self):
            self.advance()


def leader(found: list[Candidate], key: Callable[[Candidate], Any]) -> Candidate:
    """The least so far. If all have failed, it raises the first's failure."""
    failures = [own.failure for own in found if own.failure]
    if len(failures) == len(found):
        raise failures[0]
    return min((own for own in found if not own.failure), key=key)


def winner(found: list[Candidate], key: Callable[[Candidate], Any]) -> Candidate:
    """The least that fits."""
    while (lead := leader(found, key)).is_open:
        lead.advance()
    return lead
