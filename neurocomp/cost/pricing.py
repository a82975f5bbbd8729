"""Energy and latency as a pure function of counts, mapping and chip; docs/energy.md explains."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError, choices, printable
from neurocomp.base.units import run_size, si
from neurocomp.chips import Chip
from neurocomp.chips.schema import Energy
from neurocomp.cost.ann import AnnBaseline, ann_baseline
from neurocomp.cost.counts import ByName, Ledger
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.weights import events_into
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import PARTS, barrier_ns, unit_times_ps, work_of
from neurocomp.mapping.traffic import STORAGES, Storage

StaticShare: TypeAlias = Literal["cores", "chips"]
PICO = 1e-12


@dataclass(frozen=True)
class Cost:
    """The estimated energy and latency of one inference, as means over the samples.

    None stands for not publicly known.
    """

    chip: str
    samples: int
    steps: int
    energy_j: float | None
    dynamic_j: float | None
    static_j: float | None
    latency_s: float | None
    energy_delay_js: float | None
    per_spike_model_j: float | None
    energy_range_j: tuple[float, float] | None
    breakdown_j: dict[str, float]
    latency_breakdown_s: dict[str, float]
    bottleneck: str | None
    evidence: dict[str, str]
    excluded: tuple[str, ...]
    caveats: tuple[str, ...]
    ann: AnnBaseline
    _pricing: Pricing = field(repr=False, compare=False)

    @property
    def per_core_j(self) -> dict[str, Array]:
        """Each term of `breakdown_j`, per core."""
        return self._pricing.by_core()

    @property
    def per_population_j(self) -> Mapping[Hashable, dict[str, float]]:
        """Each term of `breakdown_j`, per node."""
        terms = self._pricing.by_element()
        form = self._pricing.ledger.form
        return ByName(form, lambda span: {name: float(j[span].sum()) for name, j in terms.items()})

    def by_group_j(self) -> list[tuple[str, dict[str, float]]]:
        """Each term of `breakdown_j` per population, in which the compiler fused single neurons."""
        terms, circuit = (
            self._pricing.by_element(),
            self._pricing.mapping.circuit,
        )
        return [
            (
                group.name,
                {name: float(joules[circuit.span(at)].sum()) for name, joules in terms.items()},
            )
            for at, group in enumerate(circuit.populations)
        ]

    def to_dict(self) -> dict[str, object]:
        """The figures as plain data, ready for JSON."""
        plain = {f.name: copy.copy(getattr(self, f.name)) for f in fields(self) if f.repr}
        return plain | {"ann": dict(vars(self.ann))}

    def __str__(self) -> str:
        low, high = self.energy_range_j or (None, None)
        spread = f" ({si(low, 'J')} to {si(high, 'J')})" if self.energy_range_j else ""
        return (
            f"energy {si(self.energy_j, 'J')}{spread} and latency {si(self.latency_s, 's')} "
            "per inference, "
            f"estimated for {printable(self.chip)} from {run_size(self.samples, self.steps)}\n"
            f"not included: {'; '.join(self.excluded)}"
        )


def event_pj(energy: Energy, storage: Storage) -> float:
    """The price of one synaptic event."""
    return float(getattr(energy, f"{storage}_synapse_pj"))


def sending_pj(mapping: CoreMapping, energy: Energy) -> Array:
    """Per channel, the price of a message. It is the sending core's, so the host's have none."""
    return np.asarray(energy.message_pj * (mapping.traffic.source >= 0))


def firing_pj(mapping: CoreMapping, energy: Energy) -> Array:
    """Per neuron, the price of making a spike and of sending its messages."""
    return np.asarray(energy.spike_pj + mapping.traffic.messages @ sending_pj(mapping, energy))


class Pricing:
    def __init__(self, ledger: Ledger, chip: Chip, realtime: bool, static: StaticShare) -> None:
        if static not in ("cores", "chips"):
            raise InputError(f"static is {static!r}; {choices(static, ('cores', 'chips'))}")
        assert ledger.mapping is not None
        self.ledger, self.mapping, self.chip, self.realtime = ledger, ledger.mapping, chip, realtime
        self.samples, self.steps = len(ledger.chip_steps), int(ledger.chip_steps.sum())
        chips = -(-self.mapping.n_cores // chip.mesh.cores)
        self.powered = chips * chip.mesh.cores if static == "chips" else self.mapping.n_cores

    @property
    def default(self) -> Energy:
        if not self.chip.energy:
            raise InputError(f"the energy of {self.chip.name} is not publicly known")
        return next(iter(self.chip.energy.values()))

    def by_core(self) -> dict[str, Array]:
        return self.per_core(self.default)

    def by_element(self) -> dict[str, Array]:
        return self.per_element(self.default)

    def _busy_seconds(self) -> dict[str, float]:
        times = {}
        if timing := self.chip.timing:
            spent = self.ledger.tally.critical * unit_times_ps(timing).astype(float) * PICO
            times = {part: spent[work_of(part)].sum() for part in PARTS}
            times["barrier"] = self.steps * barrier_ns(timing, self.mapping.n_tiles) * 1e-9
        return times

    @cached_property
    def times(self) -> dict[str, float]:
        """Seconds per inference, by what the chip was waiting for."""
        times = self._busy_seconds()
        if self.realtime:
            times["real time"] = max(
                self.steps * self.mapping.circuit.dt / 1000 - sum(times.values()), 0
            )
        return {name: float(total / self.samples) for name, total in times.items()}

    @cached_property
    def _activity(self) -> tuple[Array, Array]:
        """Per core: its active updates, and the events into its side compartments."""
        circuit, cores, tally = self.mapping.circuit, self.mapping.core, self.ledger.tally
        active, side_events = np.zeros((2, self.mapping.n_cores))
        for at, neurons in circuit.on_chip.items():
            own = circuit.starts[at] + np.flatnonzero(tally.active[circuit.span(at)] != 0)
            counted = np.bincount(cores[own], tally.active[own], len(active))
            active += self._per_activity(neurons) * counted
            if neurons.side_state:
                side_events += np.bincount(cores[own], tally.sent[own], len(active))
        return active, side_events

    def _per_activity(self, neurons: Neurons) -> float:
        """A side compartment's activity is counted apart from the rest of the neuron's."""
        return self.mapping.target.update_cost(neurons) / (2 if neurons.side_state else 1)

    def _static_j(self, energy: Energy) -> float:
        """Per used core and inference."""
        share = self.powered / max(self.mapping.n_cores, 1)
        return energy.static_per_core_mw / 1000 * sum(self.times.values()) * share

    def _routing_pj(self, energy: Energy) -> Array:
        """Per channel and message."""
        hop = energy.east_west_hop_pj, energy.north_south_hop_pj
        sending = sending_pj(self.mapping, energy)
        return np.asarray(sending + np.abs(self.mapping.routes.offsets) @ hop)

    def _per_inference(self, neurons: Array, synapses: Array, routing: Array) -> dict[str, Array]:
        terms = {"neurons": neurons, "synapses": synapses, "routing": routing}
        return {name: pj * PICO / self.samples for name, pj in terms.items()}

    def _neurons_pj(self, energy: Energy, updates: Array, active: Array, spikes: Array) -> Array:
        idle = updates * self.steps - active
        return np.asarray(
            idle * energy.idle_neuron_pj
            + active * energy.active_neuron_pj
            + spikes * energy.spike_pj
        )

    def per_core(self, energy: Energy) -> dict[str, Array]:
        loads, mapping = self.ledger.loads, self.mapping
        routing, (active, side_events) = loads.carried * self._routing_pj(energy), self._activity
        synapses = loads.synapses @ [event_pj(energy, kind) for kind in STORAGES]
        return self._per_inference(
            self._neurons_pj(energy, mapping.updates, active, loads.spikes),
            synapses + side_events * energy.sparse_synapse_pj,
            np.bincount(mapping.traffic.target, routing, mapping.n_cores),
        ) | {"static": np.full(mapping.n_cores, self._static_j(energy))}

    def per_element(self, energy: Energy) -> dict[str, Array]:
        """A core's static energy is shared among its neurons by their cost of update."""
        mapping, circuit, tally = self.mapping, self.mapping.circuit, self.ledger.tally
        updates, active, synapses, static = np.zeros((4, len(mapping.core)))
        for at, neurons in circuit.on_chip.items():
            span = circuit.span(at)
            updates[span], active[span] = (
                mapping.target.update_cost(neurons),
                self._per_activity(neurons) * tally.active[span],
            )
            static[span] = (
                self._static_j(energy)
                * mapping.target.update_cost(neurons)
                / mapping.updates[mapping.core[span]]
            )
            synapses[span] = bool(neurons.side_state) * tally.sent[span] * energy.sparse_synapse_pj
        for p, kind in zip(circuit.synaptic, mapping.storage, strict=True):
            events = events_into(p.weights, tally.sent[circuit.span(p.source)])
            synapses[circuit.span(p.target)] += events * event_pj(energy, kind)
        return self._per_inference(
            self._neurons_pj(energy, updates, active, tally.sent * (updates > 0)),
            synapses,
            tally.sent * (mapping.traffic.messages @ self._routing_pj(energy)),
        ) | {"static": static}

    def _bottleneck(self) -> str | None:
        if not self.times or not self.mapping.n_cores:
            return None
        slowest = max(self.times, key=self.times.__getitem__)
        if slowest not in ("neurons", "synapses") or self.chip.timing is None:
            return slowest
        work = self.ledger.loads.work(self.mapping.updates * self.steps)[slowest]
        busy = work @ unit_times_ps(self.chip.timing)[work_of(slowest)]
        return f"{slowest} of core {busy.argmax()}"

    def _caveats(self) -> tuple[str, ...]:
        on_chip = self.mapping.circuit.on_chip.values()
        microcode = any("programmable_neurons" in neurons.needs for neurons in on_chip)
        mapped = self.mapping.chip
        caveats = {
            self.chip.caveat: True,
            "Programmable neurons are priced by an estimate from their operations.": microcode,
            "The chip cannot keep up with real time.": self.times.get("real time") == 0,
            f"The mapping and each step's busiest core are {mapped.name}'s.": self.chip != mapped,
        }
        if whole_mw := self.chip.prices.get("whole_chip_mw"):
            joules = si(whole_mw / 1000 * self.mapping.n_chips * sum(self.times.values()), "J")
            caveats[f"A whole busy chip took {whole_mw:g} mW: {joules} in this time."] = True
        return tuple(caveat for caveat, applies in caveats.items() if caveat and applies)

    def _estimate(self) -> tuple[dict[str, float], tuple[float, float] | None]:
        """The joules of each term, and the range of their sum."""
        breakdowns = [
            {name: float(joules.sum()) for name, joules in self.per_core(energy).items()}
            for energy in (self.chip.energy.values() if self.times else ())
        ]
        totals = [sum(terms.values()) for terms in breakdowns]
        return (breakdowns[0], (min(totals), max(totals))) if totals else ({}, None)

    def cost(self) -> Cost:
        chip, counts = self.chip, self.ledger.counts
        latency = sum(self.times.values()) if self.times else None
        breakdown, energy_range = self._estimate()
        total, quoted = sum(breakdown.values()) if breakdown else None, chip.quoted_synapse_pj
        excluded = ["the host, and its sending of input spikes", "reading out results"]
        if counts.host_macs:
            excluded.append(
                f"{counts.host_macs // self.samples:,} host multiply-adds for currents, and "
                "their injection"
            )
        if self.mapping.n_chips > 1:
            excluded.append("what a hop between chips costs beyond any other hop")
        return Cost(
            chip=chip.name,
            samples=self.samples,
            steps=int(self.ledger.tally.lengths.max()),
            energy_j=total,
            dynamic_j=None if total is None else total - breakdown["static"],
            static_j=breakdown.get("static"),
            latency_s=latency,
            energy_delay_js=None if total is None or latency is None else total * latency,
            per_spike_model_j=None
            if quoted is None
            else counts.synaptic_ops * quoted * PICO / self.samples,
            energy_range_j=energy_range,
            breakdown_j=breakdown,
            latency_breakdown_s=dict(self.times),
            bottleneck=self._bottleneck(),
            evidence=self._evidence(),
            excluded=tuple(excluded),
            caveats=self._caveats(),
            ann=ann_baseline(self.ledger, breakdown, self.times),
            _pricing=self,
        )

    def _evidence(self) -> dict[str, str]:
        chip = self.chip
        keys = {"latency": "timing." if chip.timing else None}
        keys["per_spike_model"] = None if chip.quoted_synapse_pj is None else "quoted_synapse"
        for name in list(chip.energy)[:1]:
            terms = {
                "neurons": "active",
                "synapses": "sparse",
                "routing": "message",
                "static": "static",
            }
            keys |= {term: f"energy.{name}.{key}" for term, key in terms.items()}
        return {figure: ", ".join(chip.evidence(key)) for figure, key in keys.items() if key}
