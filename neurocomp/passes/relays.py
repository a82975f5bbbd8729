"""Carries spikes further than a synapse reaches, exactly, through relay neurons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.projection import Projection, plastic_among
from neurocomp.ir.weights import Sparse
from neurocomp.targets import target_of
from neurocomp.targets.checking import check_relay


@dataclass
class _Relays:
    circuit: Circuit
    chip: Chip
    groups: list[Group] = field(default_factory=list)
    projections: list[Projection] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.groups += self.circuit.populations

    def add(self, source: int, members: Array, steps: int) -> int:
        """A population that repeats `members` of `source` some steps later."""
        origin, at = self.groups[source], len(self.groups)
        name = f"relay {at - len(self.circuit.populations) + 1}"
        if origin.neurons is None:
            original, earlier = origin.repeats or (source, 0)
            repeats = (original, earlier + steps)
            self.groups.append(
                replace(
                    origin, name=name, model="input", role="spikes", trains=None, repeats=repeats
                )
            )
            return at
        relay = target_of(self.chip).relay(self.chip, len(members))
        check_relay(relay, len(members))
        model, neurons, weight, stored = relay
        self.groups.append(Group(name, model, len(members), "neurons", neurons, lag=origin.lag))
        ones = np.full(len(members), weight, np.int16)
        wires = Sparse.from_sorted(
            ones, np.arange(len(members)), members, (len(members), origin.size)
        )
        self.projections.append(
            Projection(f"{origin.name} → {name}", source, at, "input", wires, steps, stored)
        )
        return at

    def finish(self) -> Circuit:
        return replace(
            self.circuit, populations=tuple(self.groups), projections=tuple(self.projections)
        )


def relay_long_delays(circuit: Circuit, chip: Chip) -> Circuit:
    """Neurons pass a spike down a chain of relays; the host simply sends its own later."""
    longest = chip.core.longest_delay_steps
    relays = _Relays(circuit, chip)
    for projection in circuit.projections:
        travel = circuit.chip_delay(projection)
        if projection.format is None or np.max(travel) <= longest:
            relays.projections.append(projection)
            continue
        source = circuit.populations[projection.source]
        # The last hop must have room for what retiming adds, which is the circuit's lag at most.
        added = max(circuit.populations[projection.target].lag - source.lag, 0)
        hop = longest - (circuit.lag if circuit.lag < longest else added)
        if source.graded or hop < 1 or projection.plasticity:
            why = "graded spikes cannot be relayed" if source.graded else "retiming leaves no room"
            why = "an edge that learns cannot be relayed" if projection.plasticity else why
            raise FitError(
                f"edge {projection.name} takes {np.max(travel)} steps on the chip, but "
                f"{chip.name} delays by at most {longest}, and {why}; shorten the delay"
            )
        hops = np.maximum(-((longest - np.asarray(travel)) // hop), 0)
        at, held = projection.source, np.arange(source.size)
        for count in range(hops.max() + 1):
            if count:
                needed = _sources(_where(projection, hops >= count)) if source.neurons else held
                at, held = relays.add(at, np.searchsorted(held, needed), hop), needed
            if (hops == count).any():
                part = _from(_where(projection, hops == count), at, held)
                relays.projections.append(replace(part, delay=part.delay - count * hop))
    return relays.finish()


def relay_fan_out(circuit: Circuit, chip: Chip, population: int, ways: int) -> Circuit | None:
    """Shares a population's targets among `ways` relays; None unless that is exact."""
    outgoing = [p for p in circuit.projections if p.source == population]
    source = circuit.populations[population]
    if source.graded or _too_prompt(circuit, outgoing) or plastic_among(outgoing):
        return None
    relays = _Relays(circuit, chip)
    relays.projections += [p for p in circuit.projections if p.source != population]
    for shares in zip(*(_shares(projection, ways) for projection in outgoing), strict=True):
        at = relays.add(population, np.arange(source.size), steps=1)
        used = (p for p in shares if p.weights.values.size)  # An empty one has lost its delay.
        relays.projections += [replace(p, source=at, delay=p.delay - 1) for p in used]
    return relays.finish()


def fan_out_refusal(circuit: Circuit, population: int, excess: str) -> FitError:
    """Why relays do not help, in the names of the user's nodes and edges."""
    outgoing = [p for p in circuit.projections if p.source == population]
    source, prompt = circuit.populations[population], _too_prompt(circuit, outgoing)
    # Where retiming shortens delays, it may take as many steps as their source starts late.
    lags = [group.lag for group in circuit.populations]
    needed = 2 + source.lag * any(lags[p.target] < lags[p.source] for p in circuit.synaptic)
    origin, relayed = circuit.behind_relays(population)
    if source.graded:
        advice = "graded spikes cannot be relayed, so give it fewer targets"
    elif plastic := plastic_among(outgoing):
        advice = f"edge {plastic[0].name} learns and cannot be relayed, so give it fewer targets"
    elif prompt and all(p.target in circuit.nodes.populations for p in prompt):
        edges = ", ".join(dict.fromkeys(p.name for p in prompt))
        advice = f"a delay of at least {relayed + needed} steps on {edges} leaves time for relays"
    else:
        advice = "no way to relay it was found, so give it fewer targets"
    return FitError(f"node {origin.name!r}: {excess}; {advice}")


def _too_prompt(circuit: Circuit, edges: list[Projection]) -> list[Projection]:
    """A relay takes a step, both in the graph's time and in the chip's."""
    return [p for p in edges if min(p.shortest_delay, np.min(circuit.chip_delay(p))) < 2]


def _shares(projection: Projection, ways: int) -> Iterator[Projection]:
    listed = projection.weights.to_sparse()
    reached, rank = np.unique(listed.targets, return_inverse=True)
    for way in range(ways):
        yield replace(projection, weights=listed).select(rank * ways // max(len(reached), 1) == way)


def _where(projection: Projection, kept: Array) -> Projection:
    return projection.select(kept) if kept.ndim else projection


def _sources(projection: Projection) -> Array:
    weights = projection.weights
    if isinstance(weights, Sparse) and weights.values.size:
        return np.flatnonzero(np.diff(weights.starts))
    return np.arange(weights.shape[1])


def _from(projection: Projection, relay: int, held: Array) -> Projection:
    """The same synapses, leaving from a population that holds only the sources `held`."""
    weights = projection.weights
    if isinstance(weights, Sparse):
        weights = replace(weights, starts=np.append(weights.starts[held], weights.starts[-1]))
    return replace(projection, source=relay, weights=weights)
