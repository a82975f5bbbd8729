"""The operations of a run, in total and split by sample, node, core or step."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from neurocomp.base.arrays import Array, frozen
from neurocomp.base.errors import InputError
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.weights import events_into, row_total
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import CoreLoads
from neurocomp.runtime.inputs import Form
from neurocomp.runtime.tally import SampleCounts, Tally

Number = TypeVar("Number", int, Array)


@dataclass(frozen=True)
class Operations(Generic[Number]):
    spikes: Number
    synaptic_ops: Number
    neuron_updates: Number
    messages: Number
    hops: Number


@dataclass(frozen=True, eq=False)
class Split(Operations[Array]):
    """An array for each count; indexing gives the counts of one entry."""

    def __post_init__(self) -> None:
        for count in fields(self):
            object.__setattr__(self, count.name, frozen(getattr(self, count.name)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, count.name) for count in fields(self))

    def __len__(self) -> int:
        return len(self.spikes)

    def __getitem__(self, index: int | slice) -> Operations[int]:
        return Operations(*(int(np.sum(getattr(self, f.name)[index])) for f in fields(self)))


class ByName(Mapping[Hashable, Any]):
    """Sums per node. Relays that the compiler added appear under their own names."""

    def __init__(self, form: Form, read: Any) -> None:
        starts = form.starts
        self._read, self._spans = read, dict[Hashable, slice]()
        for name, node in form.nodes.places.items():
            first = starts[node.population] + node.start
            self._spans[name] = slice(first, first + node.size)
        named = form.nodes.populations
        for at in range(len(form.populations)):
            if at not in named:
                self._spans["added", form.populations[at].name] = slice(starts[at], starts[at + 1])

    def __getitem__(self, name: Hashable) -> Any:
        return self._read(self._spans[name])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)


@dataclass(frozen=True)
class Counts(Operations[int]):
    """Totals of a run. A core or node is charged the synaptic operations that it receives;
    messages and hops go to the receiving core, and to the sending node.
    """

    weight_updates: int
    host_macs: int
    overflows: int
    saturations: int
    _ledger: Ledger = field(repr=False, compare=False)

    @property
    def per_sample(self) -> Split:
        """The counts of each sample."""
        return self._ledger.per_sample

    @property
    def per_population(self) -> Mapping[Hashable, Operations[int]]:
        """The counts of each node, by its name."""
        return ByName(self._ledger.form, self._ledger.per_element.__getitem__)

    @property
    def per_core(self) -> Split:
        """The counts of each core."""
        return self._ledger.per_core

    @property
    def per_step(self) -> Split:
        """The counts of each of the graph's own steps, summed over samples."""
        if self._ledger.per_step is None:
            raise InputError("counts per step are kept only on request: run with count_steps=True")
        return self._ledger.per_step

    def to_dict(self) -> dict[str, int]:
        """The totals as plain data."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr}


@dataclass(eq=False)
class Ledger:
    """A tally with what is needed to read it. Without a mapping, nothing is routed.

    `frames` counts the steps, of all samples, in which the input changed. `clears` counts a
    session's.
    """

    form: Form
    mapping: CoreMapping | None
    tally: Tally
    per_step: Split | None = None
    frames: int = 0
    clears: int = 0

    def __post_init__(self) -> None:
        arrays = vars(self.tally).copy()
        per_sample = SampleCounts(*map(frozen, arrays.pop("per_sample")))
        learnt = tuple(map(frozen, arrays.pop("learnt")))
        totals = {name: frozen(values) for name, values in arrays.items()}
        self.tally = Tally(per_sample=per_sample, learnt=learnt, **totals)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copied arrays are writable, so a copy is built anew, without what was cached."""
        return type(self), tuple(getattr(self, own.name) for own in fields(self))

    @cached_property
    def sizes(self) -> list[int]:
        return [population.size for population in self.form.populations]

    @cached_property
    def compartments(self) -> Array:
        """Per population."""
        if isinstance(self.form, Circuit):
            return np.array(
                [g.neurons.compartments if g.neurons else 0 for g in self.form.populations]
            )
        return np.array([p.role == "neurons" for p in self.form.populations], np.int64)

    @cached_property
    def chip_steps(self) -> Array:
        """Per sample. Retimed layers finish late, and the chip runs until they have."""
        lag = self.form.lag if isinstance(self.form, Circuit) else 0
        return frozen(self.tally.lengths + lag * (self.tally.lengths > 0))

    @cached_property
    def counts(self) -> Counts:
        populations = self.form.populations
        weighted = (p for p in self.form.projections if populations[p.source].role == "current")
        return Counts(
            **asdict(self.per_sample[:]),
            weight_updates=sum(int(updates.sum()) for updates in self.tally.learnt),
            host_macs=sum(p.weights.synapses for p in weighted) * int(self.tally.lengths.sum()),
            overflows=int(self.tally.overflows.sum()),
            saturations=int(self.tally.saturations.sum()),
            _ledger=self,
        )

    @cached_property
    def per_sample(self) -> Split:
        own, updates = self.tally.per_sample, self.chip_steps * int(self.compartments @ self.sizes)
        return Split(own.spikes, own.synaptic_ops, updates, own.messages, own.hops)

    @cached_property
    def per_element(self) -> Split:
        sent, starts = self.tally.sent, self.form.starts
        received = np.zeros(len(sent))
        for p in (p for p in self.form.projections if self.compartments[p.target]):
            spikes = sent[starts[p.source] : starts[p.source + 1]]
            received[starts[p.target] : starts[p.target + 1]] += events_into(p.weights, spikes)
        compartments = np.repeat(self.compartments, self.sizes)
        messages = hops = np.zeros_like(sent)
        if self.mapping:
            messages = sent * self.mapping.traffic.destinations
            hops = sent * (self.mapping.traffic.messages @ self.mapping.routes.hops)
        updates = compartments * self.chip_steps.sum()
        return Split(sent * (compartments > 0), received.astype(np.int64), updates, messages, hops)

    @cached_property
    def sent_by_population(self) -> Array:
        return np.add.reduceat(self.tally.sent, self.form.starts[:-1])

    @cached_property
    def injected(self) -> int:
        """The host's spikes, and the currents that it sets in neurons at each new frame."""
        assert self.mapping is not None
        circuit, reached = self.mapping.circuit, np.zeros(len(self.tally.sent), bool)
        for p in circuit.injected:
            reached[circuit.span(p.target)] |= row_total(p.weights, p.weights.values != 0) > 0
        from_host = np.repeat(
            [g.role in ("spikes", "poisson") for g in circuit.populations], self.sizes
        )
        return int(self.tally.sent[from_host].sum()) + self.frames * int(reached.sum())

    @cached_property
    def cleared(self) -> int:
        """The compartments that are cleared for each sample; some neurons clear themselves."""
        assert self.mapping is not None
        on_chip = self.mapping.circuit.on_chip.items()
        each = sum(self.sizes[at] * own.compartments for at, own in on_chip if not own.clears)
        return each * (int(np.count_nonzero(self.tally.lengths)) + self.clears)

    @cached_property
    def learning_work(self) -> Array:
        """Per element, the updates of the synapses into it, counted as those of plain STDP."""
        assert self.mapping is not None
        circuit, work = self.mapping.circuit, np.zeros(len(self.tally.sent))
        for p, updates in zip(circuit.plastic, self.tally.learnt, strict=False):
            work[circuit.span(p.target)] += updates * p.learning.update_cost
        return work

    @cached_property
    def loads(self) -> CoreLoads:
        if self.mapping is None:
            raise InputError("the float reference has no cores; compile the graph and run that")
        mapping = self.mapping
        return CoreLoads.of(mapping.traffic.visits, mapping.core, self.tally.sent, mapping.sites)

    @cached_property
    def link_loads(self) -> Array:
        """The messages on each link of the mesh, in a mean step."""
        assert self.mapping is not None
        total = self.mapping.routes.loads(self.mapping.traffic.carried(self.tally.sent)[1]).round()
        return np.asarray(total / max(self.chip_steps.sum(), 1))

    @cached_property
    def per_core(self) -> Split:
        loads, mapping = self.loads, self.mapping
        assert mapping is not None
        columns = (
            mapping.per_core(self.tally.sent * mapping.circuit.is_neuron),
            loads.synapses.sum(axis=1),
            mapping.per_core(np.repeat(self.compartments, self.sizes)) * self.chip_steps.sum(),
            loads.received,
            loads.routed[:, 1:].sum(axis=1),
        )
        return Split(*(column.astype(np.int64) for column in columns))
