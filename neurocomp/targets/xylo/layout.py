"""Lays a circuit out as Xylo has it: inputs, one row of hidden neurons, and outputs.

Input reaches hidden neurons in the same step, and their spikes reach any neuron in the next.
Relays make up every other delay.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.retiming import retime
from neurocomp.ir.weights import Sparse
from neurocomp.targets.plain import started_early
from neurocomp.targets.xylo.neuron import MOST_SPIKES, xylo_neurons


def outputs_of(circuit: Circuit) -> list[int]:
    return list(dict.fromkeys(circuit.nodes[name].population for name in circuit.nodes.outputs))


def hidden_order(circuit: Circuit) -> list[int]:
    """Input reaches only the first hidden neurons, and the outputs read only the last."""
    outputs = outputs_of(circuit)
    fed = {p.target for p in circuit.projections if p.source not in circuit.on_chip}
    read = {p.source for p in circuit.projections if p.target in outputs}
    hidden = (at for at in circuit.on_chip if at not in outputs)
    return sorted(hidden, key=lambda at: (at in read) - (at in fed))


def _takes_input_directly(circuit: Circuit, chip: Chip) -> set[int]:
    """The populations that input may reach without a relay."""
    hidden = circuit.on_chip.keys() - {*outputs_of(circuit)}
    from_host = [p for p in circuit.projections if p.source not in circuit.on_chip]
    fed = {p.target for p in from_host if not p.shortest_delay} & hidden
    neurons = sum(circuit.populations[at].size for at in fed)
    if len(fed) == 1 and not any(p.longest_delay for p in from_host):  # It need not reach them all.
        rows = (p.weights.row_max(np.abs(p.weights.values)) for p in from_host if p.target in fed)
        neurons = max(np.flatnonzero(own).max(initial=0) for own in rows) + 1
    return hidden if neurons <= chip.limits["neurons_that_input_reaches"] else set()


def timed(circuit: Circuit, chip: Chip) -> Circuit:
    for at in outputs_of(circuit):
        group = circuit.populations[at]
        if not group.neurons or group.graded or any(p.source == at for p in circuit.projections):
            raise FitError(
                f"node {group.name!r} is an output, but {chip.name}'s outputs are neurons of their "
                "own that fire once a step at most, and feed nothing; add a last layer after it"
            )
    direct = _takes_input_directly(circuit, chip)
    circuit = retime(circuit, lambda p: p.source not in circuit.on_chip and p.target in direct)
    groups = (
        replace(group, neurons=started_early(circuit, at, group.neurons))
        if group.neurons
        else group
        for at, group in enumerate(circuit.populations)
    )
    return replace(circuit, populations=tuple(groups))


def arranged(circuit: Circuit, chip: Chip) -> Circuit:
    """With its relays, and its projections in the order in which the chip adds them."""
    relays = _Relays(circuit, chip.limits["targets_of_one_neuron"])
    parts = [
        replace(projection, weights=weights, delay=delay)
        for projection in circuit.projections
        for delay, weights in projection.by_delay()
    ]
    for part in parts:
        relays.carry(part)
        if (neurons := sum(g.size for g in relays.groups if g.neurons)) > 4 * chip.limits[
            "hidden_neurons"
        ]:
            raise FitError(
                f"it needs over {neurons:,} neurons, with the relays that make its delays, but "
                f"{chip.name} has {chip.limits['hidden_neurons']:,} hidden neurons"
            )
    circuit = replace(
        circuit, populations=tuple(relays.groups), projections=tuple(relays.projections)
    )
    hosts = [at for at in range(len(circuit.populations)) if at not in circuit.on_chip]
    rank = {at: place for place, at in enumerate([*hosts, *hidden_order(circuit)])}
    return replace(
        circuit, projections=tuple(sorted(circuit.projections, key=lambda p: rank[p.source]))
    )


@dataclass
class _Relays:
    """A relay gets twice its threshold, of which its current passes on half. Its own spike then
    takes back the other half, so that it sends just what it was sent.
    """

    circuit: Circuit
    fan_out: int
    groups: list[Group] = field(default_factory=list)
    projections: list[Projection] = field(default_factory=list)
    _after: dict[tuple[int, int], list[int]] = field(default_factory=dict)
    _targets: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.groups += self.circuit.populations
        outputs, on_chip = outputs_of(self.circuit), self.circuit.on_chip
        shifts = {
            p.source in on_chip: p.format.exponent
            for p in self.circuit.projections
            if p.format and p.target not in outputs
        }
        usual = max(shifts.values(), default=0)
        self.shifts = {
            from_neurons: shifts.get(from_neurons, usual) for from_neurons in (False, True)
        }
        self.threshold = 1 << usual

    def carry(self, part: Projection) -> None:
        source, waits = part.source, int(self.circuit.chip_delay(part))
        if not (hops := waits - (source in self.circuit.on_chip)):
            self.projections.append(part)
            return
        spare = int(part.delay)  # The steps of the graph's time that relays may take.
        for hop in range(hops):
            takes = min(spare, int(self.groups[source].neurons is not None))
            spare, before = spare - takes, source
            if hop < hops - 1:
                source = self._relay(before, takes, room=1)
        counted = part.target not in outputs_of(self.circuit)
        part = _reshifted(part, self.shifts[True]) if counted else part
        listed = part.weights.to_sparse()
        reached = np.unique(listed.targets)
        ways = -(-int(listed.fan_out().max()) // max(self.fan_out - 1, 1)) if counted else 1
        for share in np.array_split(reached, max(ways, 1)):
            own = replace(part, weights=listed).select(np.isin(listed.targets, share))
            relay = self._relay(before, takes, room=int(own.weights.fan_out().max()) * counted)
            self.projections.append(replace(own, source=relay, delay=spare))

    def _relay(self, source: int, delay: int, room: int) -> int:
        """One that follows `source` by `delay` in the graph's time, and can take more targets."""
        known = self._after.setdefault((source, delay), [])
        at = next(
            (at for at in known if self._targets[at] + room <= self.fan_out), len(self.groups)
        )
        if at == len(self.groups):
            known.append(at)
            self._add(source, delay)
        self._targets[at] = self._targets.get(at, 1) + room
        return at

    def _add(self, source: int, delay: int) -> None:
        origin, at, one = self.groups[source], len(self.groups), np.ones(1, np.int64)
        name = f"relay {at - len(self.circuit.populations) + 1}"
        neurons = xylo_neurons({"v": one, "i": one}, self.threshold * one, 0 * one, MOST_SPIKES, {})
        from_neurons = origin.neurons is not None
        lag = origin.lag + from_neurons - delay
        self.groups.append(Group(name, "relay", origin.size, "neurons", neurons, lag=lag))
        index, shape = np.arange(origin.size), (origin.size, origin.size)
        wires = ((source, 2, delay, self.shifts[from_neurons]), (at, -1, 1, self.shifts[True]))
        for sender, times, steps, shift in wires:
            values = np.full(origin.size, times * self.threshold >> shift, np.int16)
            weights, stored = (
                Sparse.from_sorted(values, index, index, shape),
                WeightFormat("mixed", shift, 8),
            )
            title = f"{self.groups[sender].name} → {name}"
            self.projections.append(Projection(title, sender, at, "input", weights, steps, stored))


def _reshifted(part: Projection, shift: int) -> Projection:
    """Input that goes through a relay takes the shift of the weights between hidden neurons."""
    assert part.format is not None
    values = part.weights.values * 2.0**part.format.exponent
    if (values % 2**shift).any():
        raise FitError(
            f"edge {part.name} needs a relay, and so weight_exp={shift}; give it delay=0"
        )
    return part.in_integers(values, replace(part.format, exponent=shift))
