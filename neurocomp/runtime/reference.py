"""The float reference: a network run in the user's own units, with no chip in between."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from neurocomp.base.arrays import Array, spans
from neurocomp.base.errors import InputError
from neurocomp.ir.interpreter import FULL_NOISE, noise_key, noise_operands
from neurocomp.ir.model import Dynamics, IntegerDynamics, Variables
from neurocomp.ir.network import Network
from neurocomp.ir.neurons import Noise
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Sparse, Weights
from neurocomp.runtime.changes import Change, ScaleNoise, SetWeights, windows_between
from neurocomp.runtime.host import DelayLine, Injector, Port, Sources
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.learning import Learnt, Plastic
from neurocomp.runtime.recording import Events, Recording, RecordPlan
from neurocomp.runtime.tally import Tally

_ELEMENTS_AT_ONCE, _CELLS_AT_ONCE, _LONGEST_WINDOW = 2**16, 2**18, 512


class Stretch(NamedTuple):
    """One population in some steps of some samples, of which those `running` count.

    Arrays are (samples, steps, elements); `running` lacks the last axis. `state` holds the
    variables that were asked for.
    """

    population: int
    samples: slice
    steps: slice
    running: Array
    sent: Array | None
    graded: bool
    state: Mapping[str, Array]
    arriving: Mapping[str, Array]
    currents: Mapping[str, Array]

    @property
    def messages(self) -> Array:
        assert self.sent is not None
        return np.asarray(self.sent != 0) if self.graded else self.sent

    def total(self, port: str, row: int) -> Array:
        """What spikes and currents bring to a port in one step."""
        sums = (own[port][:, row] for own in (self.arriving, self.currents) if port in own)
        return np.asarray(sum(sums, np.zeros((len(self.running), 1), np.int64)))


class _Outside(NamedTuple):
    """What a loop needs beyond its own stretches. `forced` spikes stand in for its own."""

    sent: Mapping[int, Array]
    plastic: Sequence[Plastic]
    noise: Callable[[int, int], Noise]
    forced: Mapping[int, Array]


def _weighted(projection: Projection, weights: Weights, sent: Array) -> Array:
    total = weights.apply(sent.astype(np.float64))
    if projection.format:
        total = np.floor(total * 2.0**projection.format.exponent).astype(np.int64)
    return total


class _InFlight:
    """What synapses with delays of their own have sent to one port, by the step of arrival."""

    def __init__(self, longest: int, samples: int, size: int) -> None:
        self.slots = np.zeros((longest + 1, samples, size))

    def add(self, projection: Projection, step: int, sent: Array) -> None:
        weights, (samples, sources) = projection.weights, np.nonzero(sent)
        assert isinstance(weights, Sparse)
        synapses = spans(weights.starts, sources)
        counts = weights.starts[sources + 1] - weights.starts[sources]
        slots = (np.asarray(projection.delay)[synapses].astype(np.int64) + step) % len(self.slots)
        rows = slots * len(sent) + np.repeat(samples, counts)
        values = weights.values[synapses] * np.repeat(sent[samples, sources], counts)
        np.add.at(self.slots.ravel(), rows * weights.n_targets + weights.targets[synapses], values)

    def take(self, step: int) -> Array:
        due = self.slots[step % len(self.slots)]
        arrived, due[:] = due.copy(), 0
        return np.asarray(arrived)


class _Loop:
    """Populations that feed one another, and so must take each step together; or a single one."""

    def __init__(
        self, network: Network, members: Sequence[int], samples: int, first_step: int
    ) -> None:
        self.first_step = first_step
        self.samples, self.sizes = samples, {at: network.populations[at].size for at in members}
        models = ((at, network.populations[at].model) for at in members)
        self.models = {at: model for at, model in models if isinstance(model, Dynamics)}
        self.states = {at: model.initial() for at, model in self.models.items()}
        self.incoming: dict[int, list[tuple[Projection, int, Weights]]] = defaultdict(list)
        self.scattered: dict[int, list[Projection]] = defaultdict(list)
        self.history: dict[int, deque[tuple[int, Array | None]]] = {}
        self.in_flight: dict[int, dict[str, _InFlight]] = defaultdict(dict)

    def connect(self, projections: Sequence[Projection]) -> None:
        """Takes the projections within the loop."""
        depths, reach = defaultdict[int, int](int), defaultdict[Port, int](int)
        for p in projections:
            if isinstance(p.delay, int) or p.format:
                self.incoming[p.target] += [(p, delay, weights) for delay, weights in p.by_delay()]
                depths[p.source] = max(depths[p.source], p.longest_delay)
            else:
                self.scattered[p.source].append(p)
                reach[p.target, p.port] = max(reach[p.target, p.port], p.longest_delay)
        self.history = {at: deque(maxlen=depth + 1) for at, depth in depths.items()}
        for (at, port), steps in reach.items():
            self.in_flight[at][port] = _InFlight(steps, self.samples, self.sizes[at])

    def _from_within(self, target: int, step: int) -> Iterator[tuple[str, Array]]:
        for port, due in self.in_flight[target].items():
            yield port, due.take(step)
        for projection, delay, weights in self.incoming[target]:
            history = self.history[projection.source]
            if not history or step - delay < history[0][0]:
                continue
            if (sent := history[step - delay - history[-1][0] - 1][1]) is not None:
                yield projection.port, _weighted(projection, weights, sent)

    def _send(self, source: int, step: int, sent: Array) -> None:
        active = sent.any()
        if source in self.history:
            self.history[source].append((step, sent.copy() if active else None))
        for projection in self.scattered[source] if active else ():
            self.in_flight[projection.target][projection.port].add(projection, step, sent)

    def advance(self, stretches: Mapping[int, Stretch], outside: _Outside) -> None:
        """Fills in what is sent and the state, and adds what arrives from within the loop."""
        steps = next(iter(stretches.values())).steps
        closed = bool(self.history or self.scattered)
        plastic = [own for own in outside.plastic if own.projection.target in self.models]
        for row, step in enumerate(range(steps.start, steps.stop)):
            for edge in plastic:
                stretches[edge.projection.target].arriving[edge.projection.port][:, row] += (
                    edge.arriving
                )
            for at, model in self.models.items():
                own = stretches[at]
                arriving = {port: values[:, row] for port, values in own.arriving.items()}
                for port, total in self._from_within(at, step) if closed else ():
                    arriving[port] += total
                currents = {port: values[:, row] for port, values in own.currents.items()}
                cleared = model.clears and model.clears.due(step - self.first_step)
                before = model.initial() if cleared else self.states[at]
                noise = outside.noise(at, step) if model.streams else {}
                self.states[at], sent = model.advance(before, arriving, currents, noise)
                for name, values in own.state.items():
                    values[:, row] = self.states[at][name]
                if own.sent is not None:
                    own.sent[:, row] = outside.forced[at][:, step] if at in outside.forced else sent
                    if closed:
                        self._send(at, step, own.sent[:, row])
            for edge in plastic:
                p, target = edge.projection, stretches[edge.projection.target]
                factors = {port: target.total(port, row) for port in p.learning.third_factors}
                edge.advance(
                    step, outside.sent[p.source][:, row], outside.sent[p.target][:, row], factors
                )


class _Simulation:
    """Some samples on their way through a network. Between loops, a window is weighted at once."""

    def __init__(
        self,
        network: Network,
        batch: Batch,
        traced: Mapping[int, Sequence[str]],
        plastic: Sequence[Plastic],
        forced: Mapping[int, Array],
    ) -> None:
        self.network, self.batch, self.traced = network, batch, traced
        self.plastic, self.forced = plastic, forced
        samples = range(batch.first_sample, batch.first_sample + batch.samples)
        self.sources = Sources(network, samples, batch.seed)
        self.noise_keys = {
            at: np.array([noise_key(batch.seed, sample, at) for sample in samples]).T[..., None]
            for at, population in enumerate(network.populations)
            if getattr(population.model, "streams", 0)
        }
        self.noise_levels = dict.fromkeys(self.noise_keys, FULL_NOISE)
        self._start(0)

    def change(self, change: Change) -> None:
        if isinstance(change, SetWeights):
            self.plastic[change.number].set(change)
        elif isinstance(change, ScaleNoise):
            self.noise_levels |= dict.fromkeys(change.populations, change.level)
        else:
            self._start(change.step)
            self.sources.clear()
            for edge in self.plastic:
                edge.clear()

    def _noise(self, at: int, step: int) -> Noise:
        population = self.network.populations[at]
        assert isinstance(population.model, Dynamics)
        neurons, streams = np.arange(population.size), population.model.streams
        return noise_operands(self.noise_keys[at], step, neurons, streams, self.noise_levels[at])

    def _start(self, step: int) -> None:
        """Sets the neurons to their initial state, with nothing on its way."""
        network, batch, populations = self.network, self.batch, self.network.populations
        graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in network.projections)
        graph.add_nodes_from(range(len(populations)))
        loops, rank = nx.condensation(graph), np.argsort(network.update_order())
        loop_of = loops.graph["mapping"]
        self.loops = {
            loop: _Loop(
                network, sorted(loops.nodes[loop]["members"], key=rank.item), batch.samples, step
            )
            for loop in nx.topological_sort(loops)
        }
        within, injected = defaultdict[int, list[Projection]](list), []
        self.lines = defaultdict[int, list[tuple[Projection, Weights, DelayLine]]](list)
        self.fed_back = defaultdict[int, set[str]](set)
        for p in network.projections:
            if p.plasticity:
                self.fed_back[p.target].add(p.port)
            elif loop_of[p.source] == loop_of[p.target]:
                within[loop_of[p.target]].append(p)
                self.fed_back[p.target].add(p.port)
            elif self._is_current(p) and isinstance(populations[p.target].model, IntegerDynamics):
                injected.append(p)
            else:
                self.lines[p.target] += [(p, own, DelayLine(steps)) for steps, own in p.by_delay()]
        self.injector = Injector(injected)
        for loop, projections in within.items():
            self.loops[loop].connect(projections)

    def _is_current(self, projection: Projection) -> bool:
        return self.network.populations[projection.source].role == "current"

    def window(self, samples: slice, steps: slice) -> Iterator[Stretch]:
        given = self.batch.window(self.network, steps.start, steps.stop)
        sent = self.sources.window(given, steps.stop - steps.start)
        injected = self.injector.window(sent)
        place = samples, steps, np.arange(steps.start, steps.stop) < self.batch.lengths[:, None]
        for at, values in sent.items():
            yield Stretch(at, *place, values, False, {}, {}, {})
        for loop in (loop for loop in self.loops.values() if loop.models):
            stretches = {at: self._blank(at, place, sent, injected) for at in loop.models}
            sent |= {at: own.sent for at, own in stretches.items() if own.sent is not None}
            loop.advance(stretches, _Outside(sent, self.plastic, self._noise, self.forced))
            yield from stretches.values()

    def _blank(
        self,
        at: int,
        place: tuple[slice, slice, Array],
        sent: Mapping[int, Array],
        injected: Mapping[Port, Array],
    ) -> Stretch:
        """A stretch that holds only the input from outside the population's loop."""
        population = self.network.populations[at]
        model, shape = population.model, (*place[2].shape, population.size)
        assert isinstance(model, Dynamics)
        kind = np.int64 if isinstance(model, IntegerDynamics) else np.float64
        arriving: Variables = {port: np.zeros(shape, kind) for port in self.fed_back[at]}
        currents: Variables = {port: x for (target, port), x in injected.items() if target == at}
        for projection, weights, line in self.lines[at]:
            if (due := line.pass_through(sent[projection.source])).any():
                total = _weighted(projection, weights, due.reshape(-1, due.shape[2])).reshape(shape)
                sums = currents if self._is_current(projection) else arriving
                sums[projection.port] = sums.get(projection.port, 0) + total
        fires = "spikes" in population.variables
        spikes = np.zeros(shape, kind if model.graded else np.uint8) if fires else None
        state = {name: np.empty(shape, kind) for name in self.traced.get(at, ())}
        return Stretch(at, *place, spikes, model.graded, state, arriving, currents)


def stretches(
    network: Network,
    batch: Batch,
    traced: Mapping[int, Sequence[str]],
    learnt: Learnt,
    forced: Mapping[int, Array] = {},
) -> Iterator[Stretch]:
    """The whole run, piece by piece. `traced` names the variables to keep, by population.

    Populations in `forced` send those (samples, steps, elements), whatever they compute.
    """
    for population in network.populations:
        if isinstance(model := population.model, IntegerDynamics) and not model.takes_sums:
            raise InputError(
                f"node {population.name!r} is in a chip's own integers, and has no float form; "
                f"run nc.compile(graph, {model.chip!r})"
            )
    elements = sum(population.size for population in network.populations)
    synapses = sum(p.weights.values.size for p in network.plastic)
    at_once = max(1, _ELEMENTS_AT_ONCE // (elements + synapses // 16))
    for first in range(0, batch.samples, at_once):
        part = batch.part(first, first + at_once)
        samples = slice(first, first + part.samples)
        plastic = [
            Plastic(projection, number, network.dt, part.lengths, learnt.recording, first)
            for number, projection in enumerate(network.plastic)
        ]
        own = {at: spikes[samples] for at, spikes in forced.items()}
        simulation = _Simulation(network, part, traced, plastic, own)
        width = min(max(_CELLS_AT_ONCE // (elements * part.samples), 4), _LONGEST_WINDOW)
        for changes, steps in windows_between(part.changes, int(part.lengths.max()), width):
            for change in changes:
                simulation.change(change)
            yield from simulation.window(samples, slice(steps.start, steps.stop))
        for edge in plastic:
            learnt.add(edge)


def every_state(network: Network) -> dict[int, Sequence[str]]:
    variables = enumerate(population.variables for population in network.populations)
    return {at: [name for name in own if name != "spikes"] for at, own in variables}


def run_reference(
    network: Network,
    batch: Batch,
    plan: RecordPlan,
    watch: Callable[[Stretch], None] | None = None,
    learnt: Learnt | None = None,
    forced: Mapping[int, Array] = {},
) -> tuple[Recording, Tally]:
    """`watch` is shown each stretch, with every state in it. `learnt` is filled."""
    sizes = [population.size for population in network.populations]
    starts, fan_outs = np.cumsum([0, *sizes]), _fan_outs(network)
    recording = Recording.empty(plan, batch.samples, batch.steps, np.float64, network)
    learnt = learnt or Learnt()
    learnt.recording = recording
    tally = Tally.zeros(batch.lengths, sizes)
    traced: dict[int, list[str]] = defaultdict(list)
    for population, variable in plan.traces:
        traced[population].append(variable)
    for own in stretches(network, batch, every_state(network) if watch else traced, learnt, forced):
        if watch:
            watch(own)
        at, running = own.population, own.running[..., None]
        for variable in traced[at]:
            kept = own.state[variable][..., plan.traces[at, variable]]
            recording.traces[at, variable][own.samples, own.steps] = np.where(running, kept, 0)
        if own.sent is None or network.populations[at].role == "current":
            continue
        spikes = rows, steps, elements = np.nonzero((own.sent != 0) & running)
        messages, samples = own.messages[spikes].astype(np.int64), rows + own.samples.start
        np.add.at(tally.sent, starts[at] + elements, messages)
        np.add.at(tally.per_sample.synaptic_ops, samples, messages * fan_outs[at][elements])
        if network.populations[at].role == "neurons":
            np.add.at(tally.per_sample.spikes, samples, messages)
        if at in plan.spikes:
            cells = (samples * batch.steps + steps + own.steps.start) * sizes[at] + elements
            recording.add(at, Events(cells, own.sent[spikes]))
    tally.learnt = tuple(learnt.updates[number] for number in range(len(network.plastic)))
    return recording, tally


def _fan_outs(network: Network) -> list[Array]:
    fan_outs = [np.zeros(population.size, np.int64) for population in network.populations]
    for projection in network.projections:
        fan_outs[projection.source] += projection.weights.fan_out()
    return fan_outs
