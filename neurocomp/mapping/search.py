"""Tries several packings, and keeps the best for the objective."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.mapping import resources as r
from neurocomp.mapping.candidates import SHRINK, Candidate, Prices, leader, winner
from neurocomp.mapping.layout import chips_for
from neurocomp.mapping.neighbours import by_shared_sources
from neurocomp.mapping.packing import Packer, Packing, Proposal
from neurocomp.mapping.proposals import Count, Structure, by_settings

Objective: TypeAlias = Literal["energy", "latency", "cores", "in_order"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
_SPREAD_UP_TO = 20_000_000  # Synapses; each try at spreading the work costs a packing.
_ALWAYS_REORDERED = 5_000_000  # Synapses.
_MANY_VISITS = 500_000  # Of spikes to cores. With so many, more cores seldom save energy.
_WORTH_MORE_CORES, _HOPELESS = 0.97, 1.1
_PARTITIONS, _THOROUGH_PARTITIONS = 3, 6
_LAST_ROOM = 1.05  # Blocks that overflow are split, which costs far more than a little room.
_FEW_SPLITS = 0.02  # They take fewer cores than that room would.
_NEARLY_ONE = 1.1  # Messages a spike.


class _Margin(NamedTuple):
    """A factor on the number of `blocks`, and the part of their room that goes to uneven sizes."""

    blocks: float
    for_imbalance: float


_NO_MARGIN, _MARGIN, _MARGIN_OF_AN_ESTIMATE = _Margin(1, 1), _Margin(1.03, 1), _Margin(1.04, 1 / 3)


def _messages(packing: Packing) -> int:
    """Of one spike of each element."""
    return int(packing.visits.destinations.sum())


def _messages_once_it_fits(blocks: Packing, limits: Array) -> float:
    """An estimate for blocks with too many input axons. Those grow as a power of their number."""
    axons = blocks.usage[:, r.INPUT_AXONS]
    fullness, senders = axons.mean() / limits[r.INPUT_AXONS], np.count_nonzero(blocks.visits.axons)
    if fullness <= 1 or len(axons) == 1:
        return _messages(blocks)
    power = np.clip(math.log(axons.sum() / max(senders, 1), len(axons)), 0, 0.5)
    return float(_messages(blocks) + axons.sum() * (fullness ** (power / (1 - power)) - 1))


def _cores(candidate: Candidate) -> int:
    return candidate.packing.n_cores


def _sends_more(candidate: Candidate, messages: float) -> bool:
    """Or never fits. Later rounds seldom send fewer, so the first that sends more decides."""
    candidate.finish(unless=lambda own: _messages(own.packing) > messages)
    return bool(candidate.failure) or _messages(candidate.packing) > messages


def _free_lists(candidates: list[Candidate]) -> None:
    """A partition takes much memory, and usually beats them."""
    for own in candidates:
        if not own.failure:
            own.packing.free_lists()


def _costs_more(energy_pj: float, candidate: Candidate) -> bool:
    return candidate.cost.energy_pj > energy_pj


@dataclass
class Search:
    packer: Packer
    objective: Objective
    max_cores: float
    seed: int

    def __post_init__(self) -> None:
        self.demand, self.prices = self.packer.demand, Prices(self.packer.demand)
        self.thorough = self.objective == "cores"  # It decides whether a network fits at all.

    def attempt(
        self, proposal: Proposal, time_cap: float = np.inf, step_ns: float = np.inf
    ) -> Candidate:
        """`step_ns` is the expected length of a step, which sets a core's price in messages."""
        price, in_order = self.prices.core_in_messages(step_ns), self.objective == "in_order"
        rounds = self.packer.rounds(proposal, time_cap, price, in_order)
        return Candidate(proposal, rounds, self.prices)

    def rank(self, candidate: Candidate) -> tuple[float, ...]:
        cores, cost = _cores(candidate), candidate.cost
        measure = {"energy": cost.energy_pj, "latency": cost.latency_ns}
        return (
            max(cores - self.max_cores, 0),
            measure.get(self.objective, cores),
            cost.energy_pj,
            cores,
        )

    def best(self) -> Candidate:
        best, starts = self._before_spreading()
        spread = (self._spread(own) for own in starts if not self._is_even_enough(own))
        return min([best, *spread], key=self.rank)

    def _before_spreading(self) -> tuple[Candidate, list[Candidate]]:
        """The best, and those whose work is worth spreading. The others' memory is freed."""
        plain = self.attempt(Proposal.of(self.demand.loose))
        if self.objective == "in_order" or len(plain.packing.sharing) == _cores(plain):
            return winner([plain], self.rank), []
        found, structure = [plain], Structure(self.demand, self.thorough)
        if _cores(plain) > 1 or not plain.packing.fits:
            found = self._reordered(plain, structure)
        if self.objective == "latency":
            fewest = _cores(winner(found, _cores))
            if math.isinf(self.max_cores):
                self.max_cores = chips_for(fewest, self.demand.chip) * self.demand.chip.mesh.cores
            for blocks in (int(self.max_cores) // 3, int(self.max_cores)):
                found += self._partitioned_by_work(structure, fewest, blocks)
        best, timed = winner(found, self.rank), self.demand.chip.timing
        if self.objective == "cores" or not timed or self.demand.inputs.nnz > _SPREAD_UP_TO:
            return best, []
        if self.objective == "latency":
            return best, [best, *self._if_it_may_be_quicker(plain, best)]
        if _cores(best) == 1:
            return best, []
        # Spreading shortens any start's steps, but saves no messages.
        return best, [winner(found, lambda c: (self.rank(c)[0], c.cost.messages, c.cost.energy_pj))]

    def _if_it_may_be_quicker(self, plain: Candidate, best: Candidate) -> list[Candidate]:
        """The plain order scatters busy neighbours, and so may spread more evenly."""
        if plain is best or not best.proposal.breaks.any():
            return []
        plain.finish(unless=lambda own: _cores(own) > self.max_cores)
        return [] if plain.failure or _cores(plain) > self.max_cores else [plain]

    def _reordered(self, plain: Candidate, structure: Structure) -> list[Candidate]:
        found, boxes = [plain, *self._tried(by_settings(self.demand))], plain.packing.core

        def lead() -> Candidate:
            return leader(found, self.rank)

        def best() -> Packing:
            return winner(found, self.rank).packing

        if self._is_scattered(lead().packing) or self._is_scattered(best()):
            found += (partitions := [*self._partitioned(plain, boxes, structure)])
            # An order fills cores to the brim, but leaves more messages than a good partition:
            # one that halves them, and whose blocks fit at the first try with next to no splitting.
            halved = lead() is not plain and _sends_more(plain, 2 * _messages(best()))
            good = halved and len(partitions) < 2 and self._is_whole(winner(found, self.rank))
            if self.thorough or not good:
                found += self._tried(structure.by_bandwidth())
        self._finish_if_thorough(found)
        found += self._tried(by_shared_sources(self.demand, lead().packing))
        self._finish_if_thorough(found)
        return found

    def _is_whole(self, candidate: Candidate) -> bool:
        return candidate.split_share <= (0 if self.thorough else _FEW_SPLITS)

    def _finish_if_thorough(self, found: list[Candidate]) -> None:
        """Cores are merged only at the end, so one that is behind may yet have the fewest."""
        for own in found if self.thorough else ():
            own.finish()

    def _tried(self, proposal: Proposal | None, step_ns: float = np.inf) -> Iterator[Candidate]:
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

    def _partitioned(
        self, plain: Candidate, boxes: Array, structure: Structure
    ) -> Iterator[Candidate]:
        """Where blocks overflow, it tries again with the shares that their neurons really took."""
        if not structure.can_partition:
            return
        _free_lists([plain])
        shares, loose, blocks = structure.shares(), self.demand.loose, 1
        limits, margin = (
            r.limits_of(self.demand.chip.core),
            _NO_MARGIN if self.thorough else _MARGIN,
        )
        usual = max(math.ceil(shares.sum() * margin.blocks), 2)
        if (
            not self.thorough
            and (likely := structure.with_rows(shares, usual, self.seed)) is not None
        ):
            shares, margin = likely, _MARGIN_OF_AN_ESTIMATE
        for tries_left in reversed(range(_THOROUGH_PARTITIONS if self.thorough else _PARTITIONS)):
            needed = float(shares.sum()) * (1 if tries_left else _LAST_ROOM)
            blocks = max(math.ceil(needed * margin.blocks), blocks + 1)
            if blocks >= len(loose) / 2:
                return
            imbalance = min(max(blocks / needed - 1.001, 0) * margin.for_imbalance, 0.07)
            overflowed = tries_left < _PARTITIONS - 1
            count: Count = "exact" if self.thorough else "loose" if overflowed else "near"
            proposal = structure.partition(shares, blocks, imbalance, self.seed, count)
            tried = [*self._tried(proposal)]
            if any(own.packing.fits and self._is_whole(own) for own in tried):
                yield from tried
                return
            whole = self.packer.unsplit(proposal, boxes)
            fullness = (whole.usage / limits)[:, r.DIVISIBLE].max(axis=1)
            block = whole.core[loose]
            least = _messages(whole) if self.thorough else _messages_once_it_fits(whole, limits)
            futile = not _sends_more(plain, least)
            yield from tried  # Split up, a few large blocks may yet beat many small ones.
            if futile or fullness.max() <= 1 or not tries_left:
                return
            del whole  # Else it would be held through the next partition.
            _free_lists([plain, *tried])
            shares = shares * (fullness / np.bincount(block, shares))[block]

    def _partitioned_by_work(
        self, structure: Structure, fewest: int, blocks: int
    ) -> Iterator[Candidate]:
        """A good partition keeps busy neurons together, so it must give them smaller blocks."""
        if fewest < blocks < len(self.demand.loose) / 2 and structure.can_partition:
            shares = structure.shares_by_work(fewest, blocks)
            yield from self._tried(structure.partition(shares, blocks, 0.03, self.seed))

    def _is_even_enough(self, own: Candidate) -> bool:
        little = own.cost.spare_pj < (1 - _WORTH_MORE_CORES) * own.cost.energy_pj
        return little and self.objective == "energy" and not self.demand.kernels

    def _spread(self, best: Candidate) -> Candidate:
        """Lowers a cap on each core's work for as long as that pays."""
        if best.cost.busiest_core in best.packing.sharing:  # One neuron's work cannot be spread.
            return best
        blocks, times = best.proposal, best.packing.usage[:, [r.NEURON_TIME, r.SYNAPSE_TIME]]
        cap, of_blocks = float(times.max()), times[best.packing.core[blocks.order]].max(initial=0)
        misses, shrink = 0, SHRINK
        costly = best.packing.visits.starts[-1] > _MANY_VISITS and self.objective == "energy"
        patience = 1 if costly else 3
        if self.demand.kernels:
            best = winner([best, *self._tried(blocks, best.cost.latency_ns)], self.rank)
        for _ in range(16):
            excess, measure = self.rank(best)[:2]
            most_pj = _HOPELESS * measure if self.objective == "energy" and not excess else np.inf
            # A partition's borders stay for as long as its blocks are within the cap.
            proposal = blocks if of_blocks <= cap * shrink else Proposal.of(blocks.order)
            try:
                tried = self.attempt(proposal, cap * shrink, best.cost.latency_ns * shrink)
            except FitError:  # More cores mean more output axons, which ran out.
                break
            tried.finish(unless=partial(_costs_more, most_pj))
            if tried.failure or tried.is_open:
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
            del tried  # Else a loser would be held through the next try.
        return best
