"""What a run is to record, and what it has recorded."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError, Problems, choices
from neurocomp.base.limits import MAX_RASTER_CELLS, MAX_RECORDING_BYTES
from neurocomp.runtime.inputs import Form

# Everything, or by node one variable, several or "all".
Record: TypeAlias = Literal["all"] | Mapping[Any, str | Collection[str]]


@dataclass(frozen=True, eq=False)
class RecordPlan:
    """Populations whose spikes are kept, and the elements kept of each (population, variable)."""

    spikes: frozenset[int]
    traces: Mapping[tuple[int, str], Array]

    def covers(self, other: RecordPlan) -> bool:
        """Whether this records all that `other` does."""
        return other.spikes <= self.spikes and all(
            np.isin(kept, self.traces.get(key, ())).all() for key, kept in other.traces.items()
        )

    def require_room(self, form: Form, samples: int, steps: int) -> None:
        traced = sum(len(elements) for elements in self.traces.values())
        watched = sum(form.populations[population].size for population in self.spikes)
        way_out = "record less (record={} records nothing), or run in parts with program.start()"
        if (size := 8 * traced * samples * steps) > MAX_RECORDING_BYTES:
            raise InputError(
                f"recording {traced:,} variables for {samples:,} samples × {steps:,} steps takes "
                f"{size / 2**30:,.0f} GiB, past the limit of {MAX_RECORDING_BYTES >> 30}; {way_out}"
            )
        if watched * samples * steps > MAX_RASTER_CELLS:
            raise InputError(
                f"recording the spikes of {watched:,} neurons for {samples:,} samples × {steps:,} "
                f"steps is past the limit of {MAX_RASTER_CELLS:.0e} neuron-steps; {way_out}"
            )


def default_variable(variables: Sequence[str]) -> str:
    """What a node gives as output: its spikes, or the first variable of a read-out."""
    return variables[0]


def plan_recording(form: Form, record: Any) -> RecordPlan:
    problems = Problems(InputError)
    spikes: set[int] = set()
    spans: dict[tuple[int, str], list[Array]] = {}
    for name, variables in _requests(form, record).items():
        with problems.at("record"):
            node = form.nodes[name]
            known = form.populations[node.population].variables
            listed = variables if isinstance(variables, list | tuple | set) else [variables]
            for variable in known if listed == ["all"] else listed:
                if variable not in known:
                    problems.add(f"node {name!r} has no {variable!r}; {choices(variable, known)}")
                elif variable == "spikes":
                    spikes.add(node.population)
                else:
                    elements = np.arange(node.start, node.start + node.size)
                    spans.setdefault((node.population, variable), []).append(elements)
    problems.raise_any()
    traces = {key: np.unique(np.concatenate(parts)) for key, parts in spans.items()}
    return RecordPlan(frozenset(spikes), traces)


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
        return self.offsets + np.int64(self.first_cell)

    @classmethod
    def of(cls, raster: Array, first_cell: int = 0) -> Events:
        cells = np.flatnonzero(raster)
        return cls(cells, np.ravel(raster)[cells], first_cell)


@dataclass
class Recording:
    """Traces hold a backend's own numbers, (samples, steps, elements of the plan)."""

    spikes: dict[int, list[Events]] = field(default_factory=dict)
    traces: dict[tuple[int, str], Array] = field(default_factory=dict)
    _spike_bytes: int = 0

    @classmethod
    def empty(cls, plan: RecordPlan, samples: int, steps: int, dtype: Any) -> Recording:
        return cls(
            {population: [] for population in plan.spikes},
            {
                key: np.zeros((samples, steps, len(kept)), dtype)
                for key, kept in plan.traces.items()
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

    @classmethod
    def joined(cls, parts: Iterable[tuple[int, Recording]], form: Form, steps: int) -> Recording:
        """From the recordings of consecutive samples, each with its first sample's number."""
        whole, traces = cls(), dict[tuple[int, str], list[Array]]()
        for first, part in parts:
            for population, chunks in part.spikes.items():
                shift = first * steps * form.populations[population].size
                whole.spikes.setdefault(population, [])
                for chunk in chunks:
                    whole.add(population, chunk._replace(first_cell=chunk.first_cell + shift))
            for key, trace in part.traces.items():
                traces.setdefault(key, []).append(trace)
        whole.traces = {key: np.concatenate(pieces) for key, pieces in traces.items()}
        return whole
