"""Turns a proposed order of neurons into cores that respect every limit at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, distinct
from neurocomp.base.errors import FitError
from neurocomp.ir.weights import Kernel, Volume
from neurocomp.mapping import resources as r
from neurocomp.mapping.boxes import BoxCutter, readers
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.lone import equal_inputs
from neurocomp.mapping.traffic import VisitLister
from neurocomp.mapping.visits import Visits

_ROUNDS = 60
_MERGE_CANDIDATES = 4096
_OUT_OF_PACKING = np.isin(np.arange(r.RESOURCES), (r.OUTPUT_AXONS, r.NEURON_TIME, r.SYNAPSE_TIME))


class Proposal(NamedTuple):
    """The loose neurons in order, with `breaks` where a new core should start."""

    order: Array
    breaks: Array

    @classmethod
    def of(cls, order: Array) -> Proposal:
        return cls(order, np.zeros(len(order), bool))


@dataclass(eq=False)
class Packing:
    """It is within all limits if it `fits`, and else within all but that on output axons."""

    core: Array
    usage: Array
    sharing: tuple[int, ...]
    visits: Visits
    fits: bool

    @property
    def n_cores(self) -> int:
        return len(self.usage)

    def free_lists(self) -> None:
        """Keeps only the totals of its visits. `Packer.visits_of` lists them again."""
        nothing = np.zeros(0, np.int32)
        self.visits = self.visits._replace(columns=nothing, events=nothing, messages=nothing)


class FanOutError(FitError):
    """Neurons reach more cores than a core has output axons.

    `ways` says among how many relays each of their populations should share its targets. The
    message is about the first.
    """

    ways: dict[int, int]


class Packer:
    def __init__(self, demand: Demand) -> None:
        self.demand, self._lone = demand, dict[int, tuple[int, int]]()
        self._visits = VisitLister(demand.circuit, demand.storage)
        self.cutters = {at: BoxCutter(demand, at) for at in sorted(demand.volumes, reverse=True)}

    def rounds(
        self,
        proposal: Proposal,
        time_cap: float = np.inf,
        core_price: float = np.inf,
        in_order: bool = False,
    ) -> Iterator[Packing]:
        """Output axons depend on where the targets go, so this repeats until they fit."""
        demand, limits = self.demand, r.limits_of(self.demand.chip.core, time_cap)
        expected = np.zeros(len(demand.neurons))
        sent = {at: np.zeros(volume[1:]) for at, volume in demand.volumes.items()}
        for attempt in range(_ROUNDS):
            demand.neurons["output_axons"] = expected
            core = np.full(len(expected), -1, np.int32)
            core[proposal.order], usage = demand.fill(*proposal, limits)
            sharing = self._share_axons(core, usage, limits)
            boxes: dict[int, Volume] = {}
            for at, cutter in self.cutters.items():
                sent[at] = np.maximum(sent[at], self._position_slots(at, boxes))
                boxes[at], assigned, own = cutter.cut(limits, sent[at], core_price, in_order)
                core[cutter.span], usage = assigned + len(usage), np.concatenate([usage, own])
            visits = self._visits.on(core)
            actual = visits.axons.astype(float)
            usage[:, r.OUTPUT_AXONS] = np.bincount(core + 1, actual, len(usage) + 1)[1:]
            for at, cutter in self.cutters.items():
                slots = self._position_slots(at, boxes)
                sent[at] = np.maximum(sent[at], slots)
                # Each box is counted once at each of its positions, through its first channel.
                first_channels = core[cutter.span].reshape(cutter.volume)[:: boxes[at][0]]
                np.add.at(
                    usage[:, r.OUTPUT_AXONS],
                    first_channels,
                    np.broadcast_to(slots, first_channels.shape),
                )
            fits = bool((usage[:, r.OUTPUT_AXONS] <= limits[r.OUTPUT_AXONS]).all())
            packing = Packing(core, usage, sharing, visits, fits)
            if not fits:
                excess = self._fan_out_error(actual * (core >= 0), limits[r.OUTPUT_AXONS])
                # A margin hastens the end, but would split the blocks that fit.
                over = usage[:, r.OUTPUT_AXONS] > limits[r.OUTPUT_AXONS]
                actual[over[core] if proposal.breaks.any() else ...] *= 1.01**attempt**1.5
                expected = np.maximum(expected, np.minimum(actual, limits[r.OUTPUT_AXONS]))
            elif len(demand.circuit.on_chip) > 1 and (self.cutters or proposal.breaks.any()):
                packing = self._merge(packing, limits)
            del visits, actual
            yield packing
            if fits:
                return
            if excess:  # Only now, as the packing is the yardstick for other orders that may fit.
                raise excess
            del packing  # Else two rounds' lists would be held at once.
        raise FitError("no packing was found within the limit on output axons; use less fan-out")

    def visits_of(self, packing: Packing) -> Visits:
        whole = len(packing.visits.columns) == packing.visits.starts[-1]
        return packing.visits if whole else self._visits.on(packing.core)

    def unsplit(self, proposal: Proposal, rest: Array) -> Packing:
        """One core for each block, however full, beside the boxes on the cores `rest`.

        Only the blocks' cores have a `usage`.
        """
        assigned, usage = self.demand.fill(*proposal, np.full(r.RESOURCES, np.inf))
        core = np.where(rest < 0, -1, rest + len(usage)).astype(np.int32)
        core[proposal.order] = assigned
        visits = self._visits.on(core)
        usage[:, r.OUTPUT_AXONS] = np.bincount(assigned, visits.axons[proposal.order])
        return Packing(core, usage, (), visits, False)

    def _position_slots(self, source: int, boxes: dict[int, Volume]) -> Array:
        slots = np.zeros(self.demand.volumes[source][1:])
        for p in self.demand.kernels:
            if p.source == source and p.target in boxes and isinstance(p.weights, Kernel):
                slots += self.demand.layout.slots_of_a_shared_axon * readers(
                    p.weights, boxes[p.target]
                )
        return slots

    def _fan_out_error(self, destinations: Array, limit: float) -> FanOutError | None:
        if (most := destinations.max()) <= limit:
            return None
        error = FanOutError(
            f"a neuron reaches {most:,.0f} cores, but a core has {limit:,.0f} output axons"
        )
        peaks = np.maximum.reduceat(destinations, self.demand.circuit.starts[:-1])
        error.ways = {
            at: int(min(np.ceil(1.25 * peaks[at] / limit), max(limit, 2)))
            for at in np.argsort(-peaks, kind="stable").tolist()
            if peaks[at] > limit
        }
        return error

    def _share_axons(self, core: Array, usage: Array, limits: Array) -> tuple[int, ...]:
        """A neuron with too many inputs has a core to itself, where equal ones share an axon."""
        hard = np.where(_OUT_OF_PACKING, np.inf, limits)
        crowded = np.flatnonzero((usage > hard).any(axis=1))
        self._work_out_lone(elements := np.flatnonzero(np.isin(core, crowded)))
        for element in elements.tolist():
            use = usage[core[element]]
            population = self.demand.population_of(int(element))
            name = self.demand.circuit.populations[population].name
            if any(p.target == population for p in self.demand.circuit.plastic):
                raise FitError(
                    f"node {name!r}: one neuron alone needs {r.exceeded(use, hard)}, and synapses "
                    "that learn share no axons; give it fewer inputs"
                )
            axons, bits = self._lone[element]
            use[r.TOTAL_BITS] += bits - use[r.SYNAPSE_BITS]
            use[r.INPUT_AXONS], use[r.SYNAPSE_BITS] = axons, bits
            if why := r.exceeded(use, hard):
                raise FitError(
                    f"node {name!r}: one neuron alone needs {why}, even with axons shared; "
                    "give it fewer inputs, weight formats or delays"
                )
        return tuple(crowded.tolist())

    def _work_out_lone(self, elements: Array) -> None:
        """A lone neuron needs the same in every packing, so this is done once for each."""
        new = np.array(
            [element for element in elements.tolist() if element not in self._lone], np.int64
        )
        owners = self.demand.neurons["population"][new]
        for at in np.unique(owners).tolist():
            own = new[owners == at]
            needs = equal_inputs(self.demand, at, own - self.demand.circuit.starts[at])
            self._lone |= dict(zip(own.tolist(), needs, strict=True))

    def _merge(self, packing: Packing, limits: Array) -> Packing:
        """Lets part-filled cores of different populations share one. Their use at most adds up."""
        demand, usage, on_chip = self.demand, packing.usage.copy(), packing.core >= 0
        pairs = distinct(
            packing.core[on_chip].astype(np.int64) * 2**32 + demand.neurons["population"][on_chip]
        )
        held: list[set[int]] = [set() for _ in usage]
        for pair in pairs.tolist():
            held[pair >> 32].add(pair & 2**32 - 1)
        fullness = (usage / limits).max(axis=1)
        emptiest = np.argsort(fullness, kind="stable")[:_MERGE_CANDIDATES]
        roomy = emptiest[(usage[emptiest] + usage.min(axis=0) <= limits).all(axis=1)]
        open_cores = [core for core in roomy[::-1].tolist() if core not in packing.sharing]
        into, kept = np.arange(len(usage)), list[int]()
        for core in open_cores:
            joined = usage[kept] + usage[core]
            slots = usage[[*kept, core], r.ACCUMULATORS] / usage[[*kept, core], r.COMPARTMENTS]
            joined[:, r.ACCUMULATORS] = joined[:, r.COMPARTMENTS] * np.maximum(
                slots[:-1], slots[-1]
            )
            fitting = np.flatnonzero((joined <= limits).all(axis=1))
            at = next((at for at in fitting if held[kept[at]].isdisjoint(held[core])), None)
            if at is None:
                kept.append(core)
            else:
                into[core], usage[kept[at]] = kept[at], joined[at]
                held[kept[at]] |= held[core]
        remaining, renumbered = np.unique(into, return_inverse=True)
        if len(remaining) == len(usage):
            return packing
        cores = np.where(on_chip, renumbered[packing.core], -1).astype(np.int32)
        sharing = tuple(renumbered[list(packing.sharing)].tolist())
        return Packing(cores, usage[remaining], sharing, self._visits.on(cores), True)
