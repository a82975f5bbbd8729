"""Tries several packings, keeps the best for the objective, and places it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip, load_chip
from neurocomp.chips.schema import Energy
from neurocomp.ir.circuit import Circuit
from neurocomp.mapping import resources as r
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.layout import Mapping, chips_for
from neurocomp.mapping.loads import CoreLoads, barrier_ns
from neurocomp.mapping.neighbours import by_shared_sources
from neurocomp.mapping.packing import Packer, Packing, Proposal
from neurocomp.mapping.placement import compact_sites, place
from neurocomp.mapping.proposals import Structure, by_settings
from neurocomp.mapping.traffic import Traffic
from neurocomp.mapping.visits import Storage
from neurocomp.targets import target_of

Objective: TypeAlias = Literal["energy", "latency", "cores", "in_order"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
_SPREAD_UP_TO = 20_000_000  # Synapses; each try at spreading the work costs a packing.
_MANY_VISITS = 500_000  # Of spikes to cores. With so many, more cores seldom save energy.
_MESSAGES_ONLY = Energy(**dict.fromkeys(Energy.model_fields, 0.0) | {"message_pj": 1.0})
_WORTH_MORE_CORES, _HOPELESS = 0.97, 1.1
_NEARLY_ONE = 1.1  # Messages a spike.


class _Candidate(NamedTuple):
    proposal: Proposal
    packing: Packing
    energy_pj: float
    latency_ns: float
    busiest_core: int


def _messages(packing: Packing) -> int:
    """Of one spike of each element."""
    return int(packing.visits.destinations.sum())


@dataclass
class _Search:
    demand: Demand
    objective: Objective
    max_cores: float
    seed: int

    def __post_init__(self) -> None:
        self.packer, chip = Packer(self.demand), self.demand.chip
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
        return _Candidate(
            proposal, packing, static + loads.sent.sum() * self.energy.message_pj, latency, busiest
        )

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
        return self._spread(best) if self.objective == "latency" or fewest > 1 else best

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

    def _tried(self, proposal: Proposal | None) -> Iterator[_Candidate]:
        if proposal:
            with suppress(FitError):
                yield self.attempt(proposal)

    def _is_scattered(self, packing: Packing) -> bool:
        """No order can save much where spikes seldom reach a second core."""
        return bool(
            _messages(packing) > _NEARLY_ONE * np.count_nonzero(packing.visits.destinations)
        )

    def _partitioned(self, plain: _Candidate) -> Iterator[_Candidate]:
        """Tries again with more blocks where some had to be split, if partitions save at all."""
        if not (structure := self.structure).can_partition:
            return
        needed = float(structure.shares().sum())
        blocks = math.ceil(needed * (1 if self.objective == "cores" else 1.03))
        for _ in range(3):
            if not 1 < blocks < len(self.demand.loose) / 2:
                return
            imbalance = min(max(blocks / needed - 1.001, 0), 0.07)
            try:
                candidate = self.attempt(structure.partition(blocks, imbalance, self.seed))
            except FitError:
                return
            yield candidate
            split = len(np.unique(candidate.packing.core[self.demand.loose])) - blocks
            if split <= 0 or _messages(candidate.packing) > _messages(plain.packing):
                return
            blocks += max(1, split // 2) if split > blocks else max(1, split // 3)

    def _finely_partitioned(self, fewest: int) -> Iterator[_Candidate]:
        for blocks in (int(self.max_cores) // 3, int(self.max_cores)):
            if fewest < blocks < len(self.demand.loose) / 2 and self.structure.can_partition:
                yield from self._tried(self.structure.partition(blocks, 0.03, self.seed))

    def _spread(self, best: _Candidate) -> _Candidate:
        """Lowers a cap on each core's work for as long as that pays."""
        if best.busiest_core in best.packing.sharing:  # A single neuron's work cannot be spread.
            return best
        proposal = Proposal.of(best.proposal.order)
        cap = float(best.packing.usage[:, [r.NEURON_TIME, r.SYNAPSE_TIME]].max())
        misses, shrink = 0, 0.75
        costly = len(best.packing.visits.columns) > _MANY_VISITS and self.objective == "energy"
        patience = 1 if costly else 3
        if self.demand.kernels:
            best = min(best, self.attempt(best.proposal, step_ns=best.latency_ns), key=self.rank)
        for _ in range(16):
            excess, measure = self.rank(best)[:2]
            most_pj = _HOPELESS * measure if self.objective == "energy" and not excess else np.inf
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


def map_circuit(
    circuit: Circuit, chip: Chip, rates: Array, objective: Objective, max_cores: float, seed: int
) -> Mapping:
    demand = Demand(circuit, chip, rates)
    if not circuit.on_chip:
        return Mapping(
            circuit, chip, np.full(len(rates), -1, np.int32), np.zeros((0, 3), np.int64), ()
        )
    packing = _Search(demand, objective, max_cores, seed).best().packing
    if packing.n_cores > max_cores:
        fullest = (packing.usage / r.limits_of(chip.core))[:, : len(r.LIMITS)].argmax(axis=1)
        raise FitError(
            f"the network needs {packing.n_cores:,} cores of {chip.name}, but only "
            f"{max_cores:,.0f} are "
            "allowed; most run out of "
            f"{r.LIMITS[np.bincount(fullest).argmax()].replace('_', ' ')}. "
            "Allow more, or use fewer neurons, synapses or weight bits"
        )
    traffic = Traffic.from_visits(packing.visits, packing.core)
    if objective == "in_order":
        sites = compact_sites(packing.n_cores, chip.mesh)[: packing.n_cores]
    else:
        sites = place(traffic, rates, chip.mesh, 4.0 if objective == "latency" else 0.5, seed)
    mapping = Mapping(circuit, chip, packing.core, sites, demand.storage, packing.sharing)
    vars(mapping)["traffic"] = traffic  # Already worked out, and slow for a large network.
    return mapping


def on_given_cores(circuit: Circuit, chip: Chip, core: Array, rates: Array, seed: int) -> Mapping:
    """Only places the cores, which the target has filled."""
    storage: tuple[Storage, ...] = tuple("sparse" for _ in circuit.synaptic)
    traffic = Traffic.of(circuit, storage, core)
    sites = place(traffic, rates, chip.mesh, 0.5, seed)
    mapping = Mapping(circuit, chip, core, sites, storage)
    vars(mapping)["traffic"] = traffic
    return mapping
