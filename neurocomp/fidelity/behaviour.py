"""What the contract looks at in a run, and how far two runs are apart in it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips import Chip
from neurocomp.fidelity import calibration
from neurocomp.fidelity.moments import Moments
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.nodes import SUMMED
from neurocomp.ir.observed import Observed
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.visits import Storage
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.inputs import Batch, Form
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.reference import FloatRun, run_reference
from neurocomp.runtime.tally import Tally

_TRACED_CELLS = 2**23
FEW_SPIKES = 3
_LEAST_SIZE = 1e-100
_SENSITIVE = WeakKeyDictionary[Form, frozenset[int]]()  # A session asks at every look.


class Behaviour(NamedTuple):
    """By population: each neuron's spike count, or a read-out's trace as (steps, neurons).

    The samples follow one another in a trace, with these `lengths`. In float, `learnt` has each
    plastic projection's weights at the end, as (samples, synapses).
    """

    measures: Mapping[int, Array]
    tally: Tally
    lengths: Array
    learnt: Sequence[Array] = ()

    def running_total(self, population: int) -> Array:
        samples = np.split(self.measures[population], self.lengths.cumsum()[:-1])
        return np.concatenate([trace.cumsum(axis=0) for trace in samples])


class Deviation(NamedTuple):
    """How far a population is from where it should be, relative to that.

    `chance` is the error that says nothing: a few spikes, or the scatter of a chaotic network.
    `size` is what the error is a share of. `owed` is what an unfinished run adds to `chance`.
    One that is `chaotic` passes only for that scatter. A trace after a loop has the `moments` of
    both runs. A read-out is `at_fault` if it is wrong even for the chip's own spikes.
    """

    population: int
    error: float
    chance: float
    spikes: tuple[int, int] | None  # Those wanted and those found; None for a trace.
    size: float = 1.0
    owed: float = 0.0
    chaotic: bool = False
    moments: tuple[Moments, ...] = ()
    at_fault: bool = False

    def exceeds(self, tolerance: float) -> bool:
        return self.error > max(tolerance, self.chance)

    def as_unfinished(self) -> Deviation:
        """Each neuron's last spike may only be late."""
        spikes = round((self.chance + self.owed) * self.size, 6)  # So that a tie stays one.
        return self._replace(chance=spikes / self.size, owed=0.0) if self.owed else self

    def with_least_chance(self) -> Deviation:
        return self._replace(chance=FEW_SPIKES / self.size if self.spikes else 0.0)

    def in_chaos(self, chance: float, tolerance: float) -> Deviation:
        decides = self.exceeds(tolerance) and self.error <= chance
        return self._replace(chance=max(self.chance, chance), chaotic=self.chaotic or decides)

    @property
    def surplus(self) -> float:
        """The error of a count, negative if it has too few spikes."""
        wanted, found = self.spikes or (0, 0)
        return (found - wanted) / self.size

    @property
    def lasting(self) -> float:
        """The part of a trace's error that chaos does not cause."""
        return Moments.distance(*self.moments) / self.size if self.moments else 0.0

    @property
    def is_at_rest(self) -> bool:
        """Whether it is a trace that should not have moved at all."""
        return self.spikes is None and self.size <= _LEAST_SIZE

    @property
    def beyond_chance(self) -> float:
        return self.error if self.error > self.chance else 0.0

    def __str__(self) -> str:
        if self.spikes is None:
            off = "wholly" if self.error > 10 else f"{self.error:.0%}"
            return f"its trace on the chip is {off} off"
        return f"it fires {self.spikes[1]:,} times on the chip for {self.spikes[0]:,}"


class _Watched(NamedTuple):
    trace: str | None
    bursts: bool


def _watched(form: Form) -> dict[int, _Watched]:
    """The populations in the user's units. Those that send real values count as read-outs."""
    found = {}
    for at in range(len(form.populations)):
        variables = form.populations[at].variables
        if isinstance(form, Network):
            model = form.populations[at].model
            if not isinstance(model, RealDynamics):
                continue
            unit, graded = model.spike_unit, model.graded
        elif (neurons := form.populations[at].neurons) and neurons.is_scaled:
            unit, graded = neurons.spike_unit, neurons.step.graded
        else:
            continue
        states = [name for name in variables if name != "spikes"]
        traced = states and (unit != 1 or "spikes" not in variables)
        found[at] = _Watched(states[0] if traced else None, graded)
    return found


def bursting(form: Form) -> frozenset[int]:
    """The populations that may send several spikes as one, which a tally counts once."""
    return frozenset(at for at, own in _watched(form).items() if own.bursts and not own.trace)


def plan_for(form: Form, steps: int) -> RecordPlan:
    """What to record of so many steps, in all samples together."""
    traces = {}
    for at, (variable, _) in _watched(form).items():
        size = form.populations[at].size
        if variable:
            stride = math.ceil(size * steps / _TRACED_CELLS)
            traces[at, variable] = np.arange(0, size, stride)
    return RecordPlan(bursting(form), traces)


def behaviour_in(
    form: Form, batch: Batch, plan: RecordPlan, recording: Recording, tally: Tally
) -> Behaviour:
    starts = form.starts
    measures = {at: tally.sent[starts[at] : starts[at + 1]] for at in _watched(form)}
    for at in plan.spikes:  # A burst counts with its size.
        measures[at] = np.zeros(len(measures[at]))
        for events in recording.spikes[at]:
            measures[at] += np.bincount(
                events.cells % len(measures[at]), events.values, len(measures[at])
            )
    running = np.arange(batch.steps) < batch.lengths[:, None]
    for (at, variable), kept in plan.traces.items():
        trace = recording.traces[at, variable][running]
        if isinstance(form, Circuit):
            view = form.on_chip[at].views[variable]
            trace = replace(view, origin=np.zeros(1)).read(trace, kept)
        else:
            rest = np.atleast_1d(getattr(form.populations[at].model, "origin", 0.0))
            trace = trace - rest.take(kept, mode="clip")
        measures[at] = trace
    return Behaviour(measures, tally, batch.lengths)


def in_float(network: Network, batch: Batch) -> Behaviour:
    plan = plan_for(network, batch.samples * batch.steps)
    return float_behaviour(network, batch, plan, run_reference(network, batch, plan))


def float_behaviour(network: Network, batch: Batch, plan: RecordPlan, run: FloatRun) -> Behaviour:
    learnt = [run.recording.learnt[number, "weights"] for number in range(len(network.plastic))]
    return behaviour_in(network, batch, plan, *run[:2])._replace(learnt=learnt)


def calibrated_in_float(network: Network, batch: Batch) -> tuple[Behaviour, list[Observed]]:
    """What `in_float` and `calibrate` give, from one run."""
    plan = plan_for(network, batch.samples * batch.steps)
    run = run_reference(network, batch, plan, calibration.measures)
    return float_behaviour(network, batch, plan, run), calibration.observed_in(run, network, batch)


def on_chip(mapping: CoreMapping, batch: Batch, known: Tally | None = None) -> Behaviour:
    """A `known` tally of this batch saves the run, where only counts of spikes matter."""
    plan = plan_for(mapping.circuit, batch.samples * batch.steps)
    if known and not (plan.spikes or plan.traces):
        return behaviour_in(mapping.circuit, batch, plan, Recording(), known)
    return behaviour_in(
        mapping.circuit, batch, plan, *find_backend("emulator").run(Job(mapping, batch, plan))
    )


def unmapped(circuit: Circuit, chip: Chip) -> CoreMapping:
    """Every neuron on one core. Spikes do not depend on the mapping, so this shows them."""
    cores = [0 if group.neurons else -1 for group in circuit.populations]
    core = np.repeat(cores, np.diff(circuit.starts)).astype(np.int32)
    storage: tuple[Storage, ...] = tuple("sparse" for _ in circuit.synaptic)
    untimed = chip.model_copy(update={"timing": None})
    return CoreMapping(circuit, untimed, core, np.zeros((1, 3), np.int64), storage)


@dataclass(frozen=True)
class Wiring:
    """Which populations feed which. One whose spikes change its own synapses feeds itself."""

    graph: nx.DiGraph[int]

    @classmethod
    def of(cls, form: Form) -> Wiring:
        graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in form.projections)
        graph.add_nodes_from(range(len(form.populations)))
        graph.add_edges_from((p.target, p.target) for p in form.plastic)
        return cls(graph)

    def upstream(self, populations: set[int]) -> set[int]:
        """These, and all that reach them."""
        return {
            at
            for layer in nx.bfs_layers(self.graph.reverse(copy=False), list(populations))
            for at in layer
        }

    def loop_numbers(self) -> dict[int, int]:
        """Populations have the same number if each reaches the other."""
        return dict(nx.condensation(self.graph).graph["mapping"])

    def after_loops(self) -> set[int]:
        loops = [own for own in nx.strongly_connected_components(self.graph) if len(own) > 1]
        members = set(nx.nodes_with_selfloops(self.graph)).union(*loops)
        return {at for layer in nx.bfs_layers(self.graph, list(members)) for at in layer}

    def first(self, populations: set[int]) -> int:
        """The one with the fewest of the others before it: where the trouble starts."""
        return min(sorted(populations)[:64], key=lambda at: len(self.upstream({at}) & populations))


def sensitive(form: Form) -> set[int]:
    """The populations that are allowed their own scatter: those in or after a loop, and those
    that were trained as integers, whose float form has no better claim to each single spike.
    """
    if form not in _SENSITIVE:
        trained = isinstance(form, Network) and form.trained_for
        found = range(len(form.populations)) if trained else Wiring.of(form).after_loops()
        _SENSITIVE[form] = frozenset(found)
    return set(_SENSITIVE[form])


def never_recover(circuit: Circuit) -> set[int]:
    """The read-outs whose result is wrong after one saturation, however brief."""
    return {
        at
        for at in circuit.on_chip
        if "spikes" not in (group := circuit.populations[at]).variables
        and (group.model == "integrator" or circuit.nodes.answer_by not in SUMMED)
    }


def totalled(form: Form) -> set[int]:
    """The output read-outs of a graph which says that their sum over time is its result."""
    outputs = {form.nodes[name].population for name in form.nodes.outputs}
    read_outs = {at for at in outputs if "spikes" not in form.populations[at].variables}
    return read_outs if form.nodes.answer_by == "total" else set()


def deviations(form: Form, wanted: Behaviour, found: Behaviour) -> list[Deviation]:
    chaotic, summed, listed = sensitive(form), totalled(form), []
    for at in wanted.measures:
        right, own = (
            x.running_total(at) if at in summed else x.measures[at] for x in (wanted, found)
        )
        differences = (own - right).astype(np.float64)
        squares = float(np.vdot(differences, differences))
        if right.ndim == 2:
            size = max(math.sqrt(float(np.vdot(right, right))), _LEAST_SIZE)
            trace = Deviation(at, math.sqrt(squares) / size, 0.0, None, size)
            if at in chaotic:
                moments = Moments.of(right, wanted.lengths), Moments.of(own, found.lengths)
                trace = trace._replace(moments=moments)
            listed.append(trace)
            continue
        spikes = int(right.sum()), int(own.sum())
        # In a loop one moved spike changes all later ones, and counts scatter as Poisson's do.
        # But what all neurons err by together is no scatter.
        count = len(differences)
        scatter = count * float(differences.var(ddof=1)) if count > 1 else squares
        chance = 3 * math.sqrt(min(scatter, sum(spikes))) * (at in chaotic)
        with_owed = max(chance + np.count_nonzero(differences), FEW_SPIKES)
        total, chance = max(spikes[0], 1), max(chance, FEW_SPIKES)
        error, owed = abs(spikes[1] - spikes[0]) / total, (with_owed - chance) / total
        listed.append(Deviation(at, error, chance / total, spikes, total, owed))
    return listed


def count_deviations(circuit: Circuit, wanted: Tally, found: Tally) -> list[Deviation]:
    """Those of the spiking populations in two unfinished runs, of which nothing was recorded."""
    spiking = [at for at, own in _watched(circuit).items() if not own.trace]
    behaviours = (
        Behaviour({at: own.sent[circuit.span(at)] for at in spiking}, own, own.lengths)
        for own in (wanted, found)
    )
    return [own.as_unfinished() for own in deviations(circuit, *behaviours)]
