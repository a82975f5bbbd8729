"""The terms of energy and time, as a pure function of counts, mapping and chip."""

from __future__ import annotations

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError, choices
from neurocomp.chips import Chip
from neurocomp.chips.schema import Energy
from neurocomp.cost.counts import Ledger
from neurocomp.cost.figures import Quantities
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.weights import events_into
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import PARTS, barrier_ns, unit_times_ps, work_of
from neurocomp.mapping.visits import STORAGES, Storage

StaticShare: TypeAlias = Literal["cores", "chips"]
PICO = 1e-12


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
        self.chips = -(-self.mapping.n_cores // chip.mesh.cores)
        self.powered = self.chips * chip.mesh.cores if static == "chips" else self.mapping.n_cores

    @property
    def default(self) -> Energy:
        if not self.chip.energy:
            raise InputError(f"the energy of {self.chip.name} is not publicly known")
        return next(iter(self.chip.energy.values()))

    @property
    def knows_system(self) -> bool:
        """Whether it is known what feeds the cores."""
        return self.chip.processor is not None

    @property
    def errors(self) -> dict[str, tuple[float, float]]:
        """The measured factors from each figure to the truth. No measured network was learning."""
        if self.ledger.counts.weight_updates:
            return {}
        return {str(figure): ends for figure, ends in self.chip.errors.items()}

    @property
    def is_timed(self) -> bool:
        return bool(self._busy_seconds())

    @property
    def caveat(self) -> str:
        """A set that a chip's file adds comes after those that it inherits."""
        first, *others = self.chip.energy or [""]
        if self.chip.errors or not others:
            return ""
        return f"The chip's energies {first!r} give the figure; its other sets widen the range."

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
            if self.mapping.circuit.plastic and (each_ns := self.chip.learning.update_ns):
                times["learning"] = self._learning_work.max() * each_ns * 1e-9
        return times

    @cached_property
    def _learning_work(self) -> Array:
        return self.mapping.per_core(self.ledger.learning_work)

    @property
    def prices_learning(self) -> bool:
        return bool(self.mapping.circuit.plastic) and self.chip.learning.update_pj is not None

    @cached_property
    def times(self) -> dict[str, float]:
        """Seconds per inference, by what the chip was waiting for."""
        times = self._busy_seconds()
        if self.realtime:
            spare = self.steps * self.mapping.circuit.dt / 1000 - sum(times.values())
            times["real time"] = max(spare, self._input_seconds)
        return {name: float(total / self.samples) for name, total in times.items()}

    @property
    def _input_seconds(self) -> float:
        """Over the whole run."""
        processor = self.chip.processor
        return self.ledger.injected * processor.input_spike_ns * 1e-9 if processor else 0.0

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
        """Per channel and message. BLAS would leave threads spinning beside the next run's."""
        across, along = np.abs(self.mapping.routes.offsets.T)
        hops = across * energy.east_west_hop_pj + along * energy.north_south_hop_pj
        return np.asarray(sending_pj(self.mapping, energy) + hops)

    def _per_inference(
        self, neurons: Array, synapses: Array, routing: Array, updates: Array
    ) -> dict[str, Array]:
        terms = {"neurons": neurons, "synapses": synapses, "routing": routing}
        if self.prices_learning:
            terms["learning"] = updates * (self.chip.learning.update_pj or 0)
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
        routing = energy.message_pj, energy.east_west_hop_pj, energy.north_south_hop_pj
        active, side_events = self._activity
        synapses = loads.synapses @ [event_pj(energy, kind) for kind in STORAGES]
        return self._per_inference(
            self._neurons_pj(energy, mapping.updates, active, loads.spikes),
            synapses + side_events * energy.sparse_synapse_pj,
            (loads.routed * routing).sum(axis=1),
            self._learning_work,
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
            self.ledger.learning_work,
        ) | {"static": static}

    @cached_property
    def terms(self) -> dict[str, float]:
        """Joules per inference; empty where they are unknown."""
        known = self.chip.energy and self.times
        return {name: float(j.sum()) for name, j in self.by_core().items()} if known else {}

    @property
    def quantities(self) -> Quantities:
        events = sum(joules for name, joules in self.terms.items() if name != "static")
        static_w = self.powered * self._core_w
        return self._with_times(events, static_w, static_w)

    @property
    def _core_w(self) -> float:
        return self.default.static_per_core_mw / 1000 if self.chip.energy else 0.0

    def _with_times(self, events_j: float, busy_w: float, idle_w: float) -> Quantities:
        busy = sum(self._busy_seconds().values()) / self.samples
        duration = self.steps * self.mapping.circuit.dt / 1000 / self.samples
        cores = Quantities(events_j, busy_w, idle_w, float(busy), 0, 0, 0, 0, duration)
        if not (processor := self.chip.processor):
            return cores
        # Each chip's processor clears its own cores, while one of them takes all the input.
        chips, ledger = max(self.chips, 1), self.ledger
        unused = self.chips * self.chip.mesh.cores - self.powered if processor.whole_chip else 0
        return cores._replace(
            input_s=self._input_seconds / self.samples,
            clearing_s=ledger.cleared * processor.clear_ns * 1e-9 / self.samples / chips,
            processor_w=chips * processor.idle_mw / 1000 + unused * self._core_w,
            feeding_w=processor.busy_mw / 1000,
        )

    def bottleneck(self) -> str | None:
        if not self.times or not self.mapping.n_cores:
            return None
        slowest = max(self.times, key=self.times.__getitem__)
        if slowest not in ("neurons", "synapses") or self.busiest_core is None:
            return slowest
        return f"{slowest} of core {self.busiest_core}"

    @cached_property
    def busiest_core(self) -> int | None:
        """The core with most of the work that the chip waited for most."""
        if self.chip.timing is None or not self.mapping.n_cores:
            return None
        part = max(("neurons", "synapses"), key=lambda part: self.times.get(part, 0))
        work = self.ledger.loads.work(self.mapping.updates * self.steps)[part]
        busy = work @ unit_times_ps(self.chip.timing)[work_of(part)]
        return int(busy.argmax()) if busy.any() else None

    def on_core(self, core: int) -> dict[str, int]:
        """The neurons of each population there, the most first."""
        circuit = self.mapping.circuit
        members = np.flatnonzero(self.mapping.core == core)
        held = np.bincount(np.searchsorted(circuit.starts, members, "right") - 1)
        order = np.argsort(-held, kind="stable")[: np.count_nonzero(held)]
        return {circuit.populations[at].name: int(held[at]) for at in order}

    def evidence(self) -> dict[str, str]:
        chip = self.chip
        keys = {"latency": "timing." if chip.timing else None}
        keys["per_spike_model"] = None if chip.quoted_synapse_pj is None else "quoted_synapse"
        keys["processor"] = "processor." if chip.processor else None
        keys["learning"] = "learning.update_pj" if self.prices_learning else None
        for name in list(chip.energy)[:1]:
            terms = {
                "neurons": "active",
                "synapses": "sparse",
                "routing": "message",
                "static": "static",
            }
            keys |= {term: f"energy.{name}.{key}" for term, key in terms.items()}
        return {figure: ", ".join(chip.evidence(key)) for figure, key in keys.items() if key}
