"""What a run is to record, and what it has recorded."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, first_fraction, numbers
from neurocomp.base.errors import InputError, Problems, choices
from neurocomp.base.limits import MAX_RASTER_CELLS, MAX_RECORDING_BYTES
from neurocomp.ir.nodes import Node, PlasticEdge
from neurocomp.ir.projection import Projection
from neurocomp.ir.rule import SOURCE_TRACES, TRACES
from neurocomp.runtime.inputs import Form

# Every node's variables; or by node, or by the ends of an edge that learns, one variable, several
# or "all". A mapping from variables to indices picks single neurons.
Record: TypeAlias = Literal["all"] | Mapping[Any, str | Collection[str] | Mapping[str, ArrayLike]]


@dataclass(frozen=True, eq=False)
class RecordPlan:
    """Populations whose spikes are kept, and the elements kept of each (population, variable).

    `learning` has the (plastic projection, variable) to keep of each step. `picks` has the neurons
    of each (node, variable) that was not asked for whole.
    """

    spikes: frozenset[int]
    traces: Mapping[tuple[int, str], Array]
    learning: frozenset[tuple[int, str]] = frozenset()
    picks: Mapping[tuple[Hashable, str], Array] = field(default_factory=dict)

    def covers(self, other: RecordPlan) -> bool:
        """Whether this records all that `other` does."""
        return other.spikes <= self.spikes and all(
            np.isin(kept, self.traces.get(key, ())).all() for key, kept in other.traces.items()
        )

    def require_room(self, form: Form, samples: int, steps: int) -> None:
        traced = sum(len(elements) for elements in self.traces.values())
        traced += sum(learning_width(form.plastic[at], name) for at, name in self.learning)
        watched = sum(form.populations[population].size for population in self.spikes)
        way_out = "record less (record={} records nothing), or run in parts with program.start()"
        if (size := 8 * traced * samples * steps) > MAX_RECORDING_BYTES:
            raise InputError(
                f"recording {traced:,} variables for {samples:,} samples × {steps:,} steps takes "
                f"{size / 2**30:,.0f} GiB, past the limit of {MAX_RECORDING_BYTES >> 30}; {way_out}"
            )
        learnt = sum(p.weights.values.nbytes * len(p.learning.variables) for p in form.plastic)
        if learnt * samples > MAX_RECORDING_BYTES:
            raise InputError(
                f"the weights that {samples:,} samples learn, each by itself, take more than "
                f"{MAX_RECORDING_BYTES >> 30} GiB; program.start() learns from one to the next"
            )
        if watched * samples * steps > MAX_RASTER_CELLS:
            raise InputError(
                f"recording the spikes of {watched:,} neurons for {samples:,} samples × {steps:,} "
                f"steps is past the limit of {MAX_RASTER_CELLS:.0e} neuron-steps; {way_out}"
            )


NOTHING = RecordPlan(frozenset(), {})


def learning_width(projection: Projection, variable: str) -> int:
    """How many values a variable of a plastic projection has."""
    if variable in TRACES:
        return projection.weights.shape[variable in SOURCE_TRACES]
    return projection.weights.values.size


def default_variable(variables: Sequence[str]) -> str:
    """What a node gives as output: its spikes, or the first variable of a read-out."""
    return variables[0]


def plan_recording(form: Form, record: Any) -> RecordPlan:
    problems, spikes, learning = Problems(InputError), set[int](), set[tuple[int, str]]()
    spans: dict[tuple[int, str], list[Array]] = {}
    picks: dict[tuple[Hashable, str], Array] = {}
    for name, asked in _requests(form, record).items():
        with problems.at("record"):
            if edge := edge_named(form, name):
                known = form.plastic[edge.number].learning.recordable
                learning |= {(edge.number, x) for x in _variables("edge", name, asked, known)}
                problems.require(not isinstance(asked, Mapping), "record: an edge is kept whole")
                continue
            node = form.nodes[name]
            for variable in _variables(
                "node", name, asked, form.populations[node.population].variables
            ):
                elements = np.arange(node.size)
                if isinstance(asked, Mapping) and asked.get(variable) is not None:
                    elements = picks[name, variable] = _picked(name, node, asked[variable])
                if variable == "spikes":
                    spikes.add(node.population)
                else:
                    spans.setdefault((node.population, variable), []).append(node.start + elements)
    problems.raise_any()
    traces = {key: np.unique(np.concatenate(parts)) for key, parts in spans.items()}
    return RecordPlan(frozenset(spikes), traces, frozenset(learning), picks)


def edge_named(form: Form, name: Any) -> PlasticEdge | None:
    """The edge that (source, target) or (source, target, key) stands for, unless a node does."""
    places = form.nodes.places
    if not (isinstance(name, tuple) and len(name) in (2, 3)) or name in places:
        return None
    return form.nodes.plastic_edge(*name) if name[0] in places and name[1] in places else None


def _variables(kind: str, name: Hashable, asked: Any, known: Sequence[str]) -> Sequence[str]:
    listed = list(asked) if isinstance(asked, list | tuple | set | Mapping) else [asked]
    if listed == ["all"] and not isinstance(asked, Mapping):
        return known
    if unknown := [variable for variable in listed if variable not in known]:
        raise InputError(*(f"{kind} {name!r} has no {x!r}; {choices(x, known)}" for x in unknown))
    return listed


def _picked(name: Hashable, node: Node, given: Any) -> Array:
    chosen = np.atleast_1d(numbers(given, f"the neurons of {name!r}"))
    whole = chosen.ndim == 1 and chosen.dtype != bool and first_fraction(chosen) is None
    if not (whole and chosen.size and 0 <= chosen.min() <= chosen.max() < node.size):
        raise InputError(
            f"the neurons of {name!r} are picked by a list of indices from 0 to {node.size - 1}"
        )
    return chosen.astype(np.int64)


def _requests(form: Form, record: Any) -> Mapping[Hashable, Any]:
    if record is None:
        variables = [population.variables for population in form.populations]
        outputs = form.nodes.outputs
        return {name: default_variable(variables[form.nodes[name].population]) for name in outputs}
    if isinstance(record, str) and record == "all":
        return dict.fromkeys(form.nodes.places, "all")
    if not isinstance(record, Mapping):
        raise InputError(
            f"record must be 'all' or like {{'hidden': ['spikes', 'v']}}, not {record!r}"
        )
    return record


class Events(NamedTuple):
    """Spikes by their place in a (samples, steps, elements) array, counted from `first_cell`.

    No `values` means ones.
    """

    offsets: Array
    values: Array | None
    first_cell: int = 0

    @property
    def cells(self) -> Array:
        return np.add(self.offsets, self.first_cell, dtype=np.int64)

    @classmethod
    def of(cls, raster: Array, first_cell: int = 0) -> Events:
        cells = np.flatnonzero(raster)
        return cls(cells, np.ravel(raster)[cells], first_cell)


@dataclass
class Recording:
    """Traces hold a backend's own numbers, (samples, steps, elements of the plan).

    So does `learning`, by plastic projection. `learnt` has their variables at the end of each
    sample, as (samples, synapses).
    """

    spikes: dict[int, list[Events]] = field(default_factory=dict)
    traces: dict[tuple[int, str], Array] = field(default_factory=dict)
    learning: dict[tuple[int, str], Array] = field(default_factory=dict)
    learnt: dict[tuple[int, str], Array] = field(default_factory=dict)
    _spike_bytes: int = 0

    @classmethod
    def empty(
        cls, plan: RecordPlan, samples: int, steps: int, dtype: Any, form: Form | None = None
    ) -> Recording:
        """With `form`, it has room for what that learns."""
        plastic = form.plastic if form else ()
        return cls(
            {population: [] for population in plan.spikes},
            {
                key: np.zeros((samples, steps, len(kept)), dtype)
                for key, kept in plan.traces.items()
            },
            {
                (at, name): np.zeros((samples, steps, learning_width(plastic[at], name)), dtype)
                for at, name in (plan.learning if form else ())
            },
            {
                (at, name): np.zeros((samples, p.weights.values.size), p.weights.values.dtype)
                for at, p in enumerate(plastic)
                for name in p.learning.variables
            },
        )

    def add(self, population: int, events: Events) -> None:
        self._spike_bytes += events.offsets.nbytes
        if self._spike_bytes > MAX_RECORDING_BYTES:
            raise InputError(
                f"the recorded spikes have passed the limit of {MAX_RECORDING_BYTES >> 30} GiB; "
                "record less, or run in parts with program.start()"
            )
        if events.offsets.size:
            self.spikes[population].append(events)

    def listed(self, population: int) -> tuple[Array, Array]:
        """The cells of all its spikes, in no order, and their values."""
        chunks = self.spikes[population]
        cells = np.concatenate([np.zeros(0, np.int64), *(chunk.cells for chunk in chunks)])
        values = [np.ones(len(c), np.int32) if v is None else v for c, v, _ in chunks]
        return cells, np.concatenate([np.zeros(0, np.int32), *values])

    @classmethod
    def joined(cls, parts: Iterable[tuple[int, Recording]], form: Form, steps: int) -> Recording:
        """From the recordings of consecutive samples, each with its first sample's number."""
        whole, parts = cls(), list(parts)
        for first, part in parts:
            for population, chunks in part.spikes.items():
                shift = first * steps * form.populations[population].size
                whole.spikes.setdefault(population, [])
                for chunk in chunks:
                    whole.add(population, chunk._replace(first_cell=chunk.first_cell + shift))
        for name in ("traces", "learning", "learnt"):
            own = [getattr(part, name) for _, part in parts]
            setattr(whole, name, {key: np.concatenate([x[key] for x in own]) for key in own[0]})
        return whole
