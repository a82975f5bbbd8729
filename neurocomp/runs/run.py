"""What a run gives back: recordings in the graph's own time and units, counts and cost."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, frozen, numbers, whole_number
from neurocomp.base.errors import InputError, choices
from neurocomp.base.limits import MAX_RECORDING_BYTES
from neurocomp.chips import ChipLike, load_chip
from neurocomp.cost.ann import Macs
from neurocomp.cost.counts import Counts, Ledger
from neurocomp.cost.estimate import Cost, price
from neurocomp.cost.pricing import StaticShare
from neurocomp.frontend.graph import Graph
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import SUMMED, Node
from neurocomp.runs.compiled import Compiled
from neurocomp.runs.verdicts import Confusion
from neurocomp.runs.weights import EdgeWeights, learnt_graph
from neurocomp.runtime import scoring
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Events, Recording, RecordPlan, default_variable, edge_named

_FLOAT_ERROR = 1e-12


class SpikeList(NamedTuple):
    """One entry per spike, in order. `neuron` is a flat index, `value` a count or payload."""

    sample: Array
    step: Array
    neuron: Array
    value: Array


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What a run recorded and counted. It never changes, and its arrays are read-only.

    `program` is None for the float reference. `batch` shows the caller's inputs as they are now,
    and `excerpt` is a copy of some samples, for advice and reports. `options` say how it was run.
    """

    program: Compiled | None
    batch: Batch
    plan: RecordPlan
    recording: Recording
    ledger: Ledger
    options: Mapping[str, object] = field(default_factory=dict)
    excerpt: Batch | None = None

    def __post_init__(self) -> None:
        batch = self.batch
        batch.lengths.flags.writeable = False
        for kept in (self.recording.traces, self.recording.learning, self.recording.learnt):
            for values in kept.values():
                values.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Copied arrays are writable, so a copy is built anew, without what was cached."""
        return type(self), tuple(getattr(self, own.name) for own in fields(self))

    @property
    def samples(self) -> int:
        """How many samples were run."""
        return self.batch.samples

    @property
    def steps(self) -> int:
        """How many steps each sample was given, padding included."""
        return self.batch.steps

    @property
    def dt(self) -> float:
        """The length of a step in ms."""
        return self.ledger.form.dt

    @property
    def counts(self) -> Counts:
        """The spikes, synaptic operations and messages of the whole run."""
        return self.ledger.counts

    @property
    def cost(self) -> Cost:
        """The estimated energy and latency per inference. Its dicts are the caller's own."""
        dicts = {name: dict(x) for name, x in vars(self._cost).items() if isinstance(x, dict)}
        return replace(self._cost, mcu=copy.deepcopy(self._cost.mcu), **cast(Any, dicts))

    @cached_property
    def _cost(self) -> Cost:
        return self.price()

    def price(
        self,
        chip: ChipLike | None = None,
        realtime: bool = False,
        static: StaticShare = "cores",
        *,
        ann: Macs | int | None = None,
    ) -> Cost:
        """The same run under another chip's costs, with steps that last `dt`, or with whole
        chips powered.

        `ann` is what your own ANN takes for a whole inference, for the baselines: a number of
        multiply-adds, or what `nc.count_macs` gives.
        """
        if self.program is None:
            raise InputError("the float reference has no cost; nc.compile the graph and run that")
        priced = self.program.chip if chip is None else load_chip(chip)
        if ann is not None and not isinstance(ann, Macs):
            ann = Macs(
                whole_number(ann, "ann, a number of multiply-adds or nc.count_macs(...),", 1)
            )
        return price(self.ledger, self.program.layers, priced, realtime, static, ann)

    @property
    def output_names(self) -> tuple[Hashable, ...]:
        """The nodes that make up `output`, in its order."""
        return self.ledger.form.nodes.outputs

    @property
    def output(self) -> Array:
        """The output node's spikes, or a read-out's `v`. Several are flattened and joined."""
        return self._shaped(self._output)

    @cached_property
    def _output(self) -> Array:
        if not self.output_names:
            raise InputError("the network has no output node; mark one with output=True")
        parts = [self._whole(name, self._output_variable(name)) for name in self.output_names]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(
            [part.reshape(self.samples, self.steps, -1) for part in parts], axis=2
        )

    @property
    def answers(self) -> Array:
        """Per sample, the output with most spikes, or with the highest `v` summed over time.

        The graph's `answer_by` can put the largest or the last step in place of the sum.
        A tie goes to the lowest index. -1 is no answer: no output fired, or a read-out stayed at
        rest or has the same total for every output. The one output of a `binary` graph answers 1
        if its total is above 0, and otherwise 0. Any other single output is refused.
        """
        totals = self._by_class(self._totals)
        scoring.require_a_choice(totals)
        found = scoring.winners(totals, self._answered, totals.shape[1])
        return frozen(found if self.batch.batched else found[0])

    @property
    def unanswered(self) -> int:
        """How many samples gave no answer."""
        return int(np.count_nonzero(~self._answered))

    def accuracy(self, labels: ArrayLike, classes: int | None = None) -> float:
        """The share of samples whose answer is their label. No answer is a wrong one.

        `classes` states a population code: the outputs are summed in that many equal groups.
        With a label for each step, in the axes of the inputs, each step's output is an answer;
        steps labelled -1 do not count.
        """
        return scoring.accuracy(*self._scored(labels), classes)

    def confusion(self, labels: ArrayLike, classes: int | None = None) -> Confusion:
        """How often each label got each answer, with precision, recall and F1 for each class.

        It takes what `accuracy` takes.
        """
        return Confusion.of(*scoring.matched(*self._scored(labels), classes))

    def labelled_answers(
        self, labels: ArrayLike, classes: int | None = None
    ) -> tuple[Array, Array] | None:
        """Each sample's label and answer, as `accuracy` reads them; None for labels by step."""
        totals, answered, given = self._scored(labels)
        by_sample = answered is self._answered
        return scoring.matched(totals, answered, given, classes)[:2] if by_sample else None

    def _by_class(self, totals: Array) -> Array:
        return np.pad(totals, ((0, 0), (1, 0))) if self.ledger.form.nodes.binary else totals

    def _scored(self, labels: ArrayLike) -> tuple[Array, Array, Array]:
        """The totals, whether they are an answer, and the labels: of samples, or of steps."""
        given, batch = numbers(labels, "labels"), self.batch
        by_sample = (given.T if batch.time_major else given) if batch.batched else given[None]
        if not scoring.are_per_step(by_sample, batch, self._totals.shape[1]):
            return self._by_class(self._totals), self._answered, given
        if not (counted := batch.running & (by_sample != scoring.NO_LABEL)).any():
            raise InputError("no step has a label: all are -1, or past their sample's length")
        output = self._by_class(self._output.reshape(self.samples, self.steps, -1)[counted])
        fires = any(self._output_variable(name) == "spikes" for name in self.output_names)
        answered = output.any(axis=1) if fires else output.max(axis=1) > output.min(axis=1)
        return output, np.asarray(answered | self.ledger.form.nodes.binary), by_sample[counted]

    @cached_property
    def _totals(self) -> Array:
        output = self._output.reshape(self.samples, self.steps, -1)
        return scoring.scores(output, self.batch, self.ledger.form.nodes.answer_by)

    @cached_property
    def _answered(self) -> Array:
        totals, answered = self._totals, np.full(self.samples, self.ledger.form.nodes.binary)
        variables = {name: self._output_variable(name) for name in self.output_names}
        for name, variable in variables.items():
            values = self._whole(name, variable).reshape(self.samples, self.steps, -1)
            if variable != "spikes":
                node = self.ledger.form.nodes[name]
                rest = scoring.starting_values(self.ledger.form, node.population, variable)
                values = ~np.isclose(values, rest[node.span], rtol=_FLOAT_ERROR, atol=0)
            answered |= (values.any(axis=2) & self.batch.running).any(axis=1)
        summed = self.ledger.form.nodes.answer_by in SUMMED
        if not (summed and "spikes" in variables.values()) and totals.shape[1] > 1:
            answered &= totals.max(axis=1) > totals.min(axis=1)
        return answered

    def spikes(self, name: Hashable) -> Array:
        """A node's spikes in each step, with the axes of the inputs."""
        return self.trace(name, "spikes")

    def trace(self, name: Hashable, variable: str) -> Array:
        """A recorded variable of a node, step by step.

        Row t is the state after step t. Rows past a sample's length are 0. Neurons that `record`
        picked come in its order. `name` may be the (source, target) of an edge that learns.
        """
        if edge := edge_named(self.ledger.form, name):
            if (edge.number, variable) not in self.recording.learning:
                raise _not_recorded(name, variable)
            listed = self.recording.learning[edge.number, variable]
            return self._shaped(EdgeWeights(self.ledger.form, edge).read(listed, variable))
        node = self._recorded(name, variable)
        return self._shaped(self._read(node, variable, self.plan.picks.get((name, variable))))

    def weights(self, source: Hashable, target: Hashable, key: Hashable = None) -> Array:
        """What an edge has learnt by the end of each sample, as a (target, source) matrix.

        They are in the units that they were given in. `key` picks one of parallel edges.
        """
        edge = self.ledger.form.nodes.plastic_edge(source, target, key)
        listed = self.recording.learnt[edge.number, "weights"]
        return frozen(
            EdgeWeights(self.ledger.form, edge).read(listed if self.batch.batched else listed[0])
        )

    def to_graph(self, graph: Graph, sample: int | None = None, learning: bool = True) -> Graph:
        """A copy of the graph that was run, with the weights and tags that one sample ended with.

        With `learning=False` they stay as they are from then on.
        """
        if sample is None and self.samples > 1:
            raise InputError(
                "each sample learnt by itself; pass sample=, or learn from one to the next with "
                "program.start()"
            )
        at = whole_number(sample or 0, "sample", 0, self.samples - 1)
        learnt = self.recording.learnt
        return learnt_graph(graph, self.ledger.form, lambda *key: learnt[key][at], learning)

    def spike_list(self, name: Hashable) -> SpikeList:
        """A node's spikes without the zeros between them."""
        node = self._recorded(name, "spikes")
        size, (cells, values, _) = self.ledger.sizes[node.population], self._events(node.population)
        rows, neuron = np.divmod(cells, size)
        own = (neuron >= node.start) & (neuron < node.start + node.size)
        if (picked := self.plan.picks.get((name, "spikes"))) is not None:
            own &= np.isin(neuron - node.start, picked)
        sample, step = np.divmod(rows[own], self.steps)
        value = np.ones(len(step), np.int32) if values is None else values[own]
        order = np.argsort(cells[own], kind="stable")
        return SpikeList(sample[order], step[order], neuron[own][order] - node.start, value[order])

    def is_recorded(self, name: Hashable, variable: str) -> bool:
        """Whether this run kept that variable of that node."""
        node = self.ledger.form.nodes[name]
        if variable == "spikes":
            return node.population in self.plan.spikes
        kept = self.plan.traces.get((node.population, variable), np.zeros(0))
        first, last = np.searchsorted(kept, (node.start, node.start + node.size))
        return bool(last > first)

    def _output_variable(self, name: Hashable) -> str:
        form = self.ledger.form
        return default_variable(form.populations[form.nodes[name].population].variables)

    def _shaped(self, values: Array) -> Array:
        if not self.batch.batched:
            return frozen(values[0])
        return frozen(values.swapaxes(0, 1) if self.batch.time_major else values)

    def _recorded(self, name: Hashable, variable: str) -> Node:
        node = self.ledger.form.nodes[name]
        known = self.ledger.form.populations[node.population].variables
        if variable not in known:
            raise InputError(f"node {name!r} has no {variable!r}; {choices(variable, known)}")
        if not self.is_recorded(name, variable):
            raise _not_recorded(name, variable)
        return node

    def _events(self, population: int) -> Events:
        """A population's spikes in the user's units."""
        form, (cells, values) = self.ledger.form, self.recording.listed(population)
        if isinstance(form, Circuit):
            neurons = form.populations[population].neurons
            real = neurons is not None and neurons.spike_unit != 1
            return Events(
                cells, values * neurons.spike_unit if neurons and real else values.astype(np.int32)
            )
        real = getattr(form.populations[population].model, "spike_unit", 1) != 1
        return Events(cells, values.astype(np.float64 if real else np.int32))

    @cached_property
    def _rasters(self) -> dict[int, Array]:
        return {}

    def _raster(self, population: int) -> Array:
        if population not in self._rasters:
            shape = (self.samples, self.steps, self.ledger.sizes[population])
            if 4 * np.prod(shape, dtype=float) > MAX_RECORDING_BYTES:
                raise InputError(f"an array of {shape} spikes is too large; use spike_list(name)")
            cells, values, _ = self._events(population)
            assert values is not None
            raster = self._rasters[population] = np.zeros(shape, values.dtype)
            raster.ravel()[cells] = values
            raster.flags.writeable = False
        return self._rasters[population]

    def of_population(self, population: int, variable: str) -> Array:
        """A variable of a population that was recorded whole, as (samples, steps, elements)."""
        return self._read(Node(population, 0, (self.ledger.sizes[population],)), variable)

    def _whole(self, name: Hashable, variable: str) -> Array:
        if variable != "spikes" and (name, variable) in self.plan.picks:
            raise InputError(f"only some neurons of {name!r} were recorded; read them with trace()")
        return self._read(self._recorded(name, variable), variable)

    def _read(self, node: Node, variable: str, picked: Array | None = None) -> Array:
        form, key = self.ledger.form, (node.population, variable)
        shape = (self.samples, self.steps, *(node.shape if picked is None else picked.shape))
        neurons = node.span if picked is None else node.start + picked
        if variable == "spikes":
            return self._raster(node.population)[..., neurons].reshape(shape)
        first = int(np.searchsorted(kept := self.plan.traces[key], node.start))
        columns = (
            slice(first, first + node.size)
            if picked is None
            else kept.searchsorted(node.start + picked)
        )
        values = self.recording.traces[key][..., columns]
        if isinstance(form, Network):
            whole = isinstance(form.populations[node.population].model, IntegerDynamics)
            return values.astype(np.int64 if whole else np.float64).reshape(shape)
        running = self.batch.running[:, :, None]
        view = form.on_chip[node.population].views[variable]
        return np.where(running, view.read(values, neurons), 0).reshape(shape)


def _not_recorded(name: Hashable, variable: str) -> InputError:
    return InputError(
        f"{variable!r} of {name!r} was not recorded; run with record={{{name!r}: [{variable!r}]}}"
    )
