"""Tries several packings, and keeps the best for the objective."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from neurocomp.base.errors import FitError
from neurocomp.chips import load_chip
from neurocomp.chips.schema import Energy
from neurocomp.mapping import resources as r
from neurocomp.mapping.layout import chips_for
from neurocomp.mapping.loads import CoreLoads, barrier_ns
from neurocomp.mapping.neighbours import by_shared_sources
from neurocomp.mapping.packing import Packer, Packing, Proposal
from neurocomp.mapping.proposals import Structure, by_settings
from neurocomp.targets import target_of

Objective: TypeAlias = Literal["energy", "latency", "cores", "in_order"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
_SPREAD_UP_TO = 20_000_000  # Synapses; each try at spreading the work costs a packing.
_ALWAYS_REORDERED = 5_000_000  # Synapses.
_MANY_VISITS = 500_000  # Of spikes to cores. With so many, more cores seldom save energy.
_MESSAGES_ONLY = Energy(**dict.fromkeys(Energy.model_fields, 0.0) | {"message_pj": 1.0})
_WORTH_MORE_CORES, _HOPELESS = 0.97, 1.1
_PARTITIONS = 3
_NEARLY_FITS = 1.05  # The mean fullness of blocks that are still worth splitting.
_NEARLY_ONE = 1.1  # Messages a spike.


class _Candidate(NamedTuple):
    proposal: Proposal
    packing: Packing
    energy_pj: float
    latency_ns: float
    busiest_core: int
    messages: float


def _messages(packing: Packing) -> int:
    """Of one spike of each element."""
    return int(packing.visits.destinations.sum())


@dataclass
class Search:
    packer: Packer
    objective: Objective
    max_cores: float
    seed: int

    def __post_init__(self) -> None:
        self.demand, chip = self.packer.demand, self.packer.demand.chip
        # A chip without public costs is still mapped for little traffic.
        stand_in = target_of(chip).stand_in
        costs = chip.energy or (load_chip(stand_in).energy if stand_in else {})
        self.energy = next(iter(costs.values()), _MESSAGES_ONLY)
        self.timing = chip.timing

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.demand)

    def attempt(
        self,
        proposal: Proposal,
        time_cap: float = np.inf,
        step_ns: float = np.inf,
        most_pj: float = np.inf,
    ) -> _Candidate:
        """`step_ns` is the expected length of a step, which sets a core's price in messages.

        It may give up on a packing that takes more than `most_pj`.
        """
        static_pj = self.energy.static_per_core_mw * step_ns if np.isfinite(step_ns) else np.inf
        price = static_pj / max(self.energy.message_pj, 1e-9)

        def hopeless(packing: Packing) -> bool:
            return most_pj < np.inf and self._judged(proposal, packing).energy_pj > most_pj

        in_order = self.objective == "in_order"
        return self._judged(
            proposal, self.packer.pack(proposal, time_cap, price, in_order, hopeless)
        )

    def _judged(self, proposal: Proposal, packing: Packing) -> _Candidate:
        loads = CoreLoads.of(packing.visits, packing.core, self.demand.rates)
        latency, busiest = 0.0, 0
        if self.timing:
            per_core = np.bincount(packing.core + 1, self.demand.update_costs)[1:]
            tiles = math.ceil(packing.n_cores / self.demand.chip.mesh.cores_per_tile)
            busy = loads.busy_ns(self.timing, per_core)
            latency, busiest = busy.max() + barrier_ns(self.timing, tiles), int(busy.argmax())
        static = self.energy.static_per_core_mw * packing.n_cores * latency
        energy = static + loads.sent.sum() * self.energy.message_pj
        return _Candidate(proposal, packing, energy, latency, busiest, loads.sent.sum())

    def rank(self, candidate: _Candidate) -> tuple[float, ...]:
        cores = candidate.packing.n_cores
        measure = {"energy": candidate.energy_pj, "latency": candidate.latency_ns}
        return (
            max(cores - self.max_cores, 0),
            measure.get(self.objective, cores),
            candidate.energy_pj,
            cores,
        )

    def best(self) -> _Candidate:
        plain = self.attempt(Proposal.of(self.demand.loose))
        if self.objective == "in_order" or len(plain.packing.sharing) == plain.packing.n_cores:
            return plain
        found = self._reordered(plain) if plain.packing.n_cores > 1 else [plain]
        best, fewest = min(found, key=self.rank), min(c.packing.n_cores for c in found)
        if self.objective == "latency" and math.isinf(self.max_cores):
            self.max_cores = chips_for(fewest, self.demand.chip) * self.demand.chip.mesh.cores
        if self.objective == "latency":
            best = min(*found, *self._finely_partitioned(fewest), plain, key=self.rank)
        if self.objective == "cores" or not self.timing or self.demand.inputs.nnz > _SPREAD_UP_TO:
            return best
        if self.objective == "latency":
            return self._spread(best)
        if fewest == 1:
            return best
        # Spreading shortens any start's steps, but saves no messages.
        start = min(found, key=lambda c: (self.rank(c)[0], c.messages, c.energy_pj))
        return min(best, self._spread(start), key=self.rank)

    def _reordered(self, plain: _Candidate) -> list[_Candidate]:
        found = [plain, *self._tried(by_settings(self.demand))]
        if self._is_scattered(min(found, key=self.rank).packing):
            found += self._partitioned(plain)
            # An order fills cores to the brim, but leaves more messages than a good partition.
            halved = 2 * _messages(min(found, key=self.rank).packing) < _messages(plain.packing)
            if self.objective == "cores" or not halved:
                found += self._tried(self.structure.by_bandwidth())
        best = min(found, key=self.rank).packing
        return [*found, *self._tried(by_shared_sources(self.demand, best))]

    def _tried(self, proposal: Proposal | None, step_ns: float = np.inf) -> Iterator[_Candidate]:
        if proposal:
            with suppress(FitError):
                yield self.attempt(proposal, step_ns=step_ns)

    def _is_scattered(self, packing: Packing) -> bool:
        """No order can save much where spikes seldom reach a second core.

        In a large network, the search is not worth its time on an order far better than chance.
        """
        senders, synapses = np.count_nonzero(packing.visits.destinations), self.demand.inputs.nnz
        if _messages(packing) <= _NEARLY_ONE * senders:
            return False
        by_chance = (
            senders * packing.n_cores * (1 - (1 - 1 / packing.n_cores) ** (synapses / senders))
        )
        return bool(synapses <= _ALWAYS_REORDERED or 4 * _messages(packing) > by_chance)

    def _partitioned(self, plain: _Candidate) -> Iterator[_Candidate]:
        """Where blocks overflow, it tries again with the shares that their neurons really took."""
        if not (structure := self.structure).can_partition:
            return
        shares, loose, blocks = structure.shares(), self.demand.loose, 1
        limits = r.limits_of(self.demand.chip.core)
        for tries_left in range(_PARTITIONS - 1, -1, -1):
            needed = float(shares.sum())
            blocks = max(math.ceil(needed * (1 if self.objective == "cores" else 1.03)), blocks + 1)
            if blocks >= len(loose) / 2:
                return
            imbalance = min(max(blocks / needed - 1.001, 0), 0.07)
            proposal = structure.partition(shares, blocks, imbalance, self.seed)
            whole = self.packer.unsplit(proposal, plain.packing)
            fullness = (whole.usage / limits)[:, r.DIVISIBLE].max(axis=1)
            block, futile = whole.core[loose], _messages(whole) > _messages(plain.packing)
            last = futile or fullness.max() <= 1 or not tries_left
            if last or fullness.mean() < _NEARLY_FITS:
                yield from self._tried(proposal)
            if last:
                return
            shares = shares * (fullness / np.bincount(block, shares))[block]

    def _finely_partitioned(self, fewest: int) -> Iterator[_Candidate]:
        for blocks in (int(self.max_cores) // 3, int(self.max_cores)):
            if fewest < blocks < len(self.demand.loose) / 2 and self.structure.can_partition:
                yield from self._tried(
                    self.structure.partition(self.structure.shares(), blocks, 0.03, self.seed)
                )

    def _spread(self, best: _Candidate) -> _Candidate:
        """Lowers a cap on each core's work for as long as that pays."""
        if best.busiest_core in best.packing.sharing:  # A single neuron's work cannot be spread.
            return best
        blocks, times = best.proposal, best.packing.usage[:, [r.NEURON_TIME, r.SYNAPSE_TIME]]
        cap, of_blocks = float(times.max()), times[best.packing.core[blocks.order]].max(initial=0)
        misses, shrink = 0, 0.75
        costly = len(best.packing.visits.columns) > _MANY_VISITS and self.objective == "energy"
        patience = 1 if costly else 3
        if self.demand.kernels:
            best = min([best, *self._tried(blocks, best.latency_ns)], key=self.rank)
        for _ in range(16):
            excess, measure = self.rank(best)[:2]
            most_pj = _HOPELESS * measure if self.objective == "energy" and not excess else np.inf
            # A partition's borders stay for as long as its blocks are within the cap.
            proposal = blocks if of_blocks <= cap * shrink else Proposal.of(blocks.order)
            try:
                tried = self.attempt(proposal, cap * shrink, best.latency_ns * shrink, most_pj)
            except FitError:  # More cores mean more output axons, which ran out or cost too much.
                break
            if tried.packing.n_cores > self.max_cores:
                misses, shrink = misses + 1, math.sqrt(shrink)
            else:
                cap *= shrink
                margin = _WORTH_MORE_CORES if tried.packing.n_cores > best.packing.n_cores else 1
                better = excess or self.rank(tried)[1] < margin * measure
                best, misses = (tried, 0) if better else (best, misses + 1)
            if misses == patience or self.rank(tried)[1] > _HOPELESS * self.rank(best)[1]:
                break
        return best
