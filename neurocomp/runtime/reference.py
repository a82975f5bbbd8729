"""The float reference: a network run in the user's own units, with no chip in between."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from neurocomp.arrays import Array
from neurocomp.ir.network import Network
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Weights
from neurocomp.models.base import Dynamics, IntegerDynamics, Variables
from neurocomp.runtime.host import Injector, Port, Sources
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Events, Recording, RecordPlan
from neurocomp.runtime.tally import Tally

_ELEMENTS_AT_ONCE = 2**17
_WINDOW_STEPS = 32


class Moment(NamedTuple):
    """One population in one step, for some samples, of which those `running` count."""

    population: int
    samples: slice
    step: int
    running: Array
    sent: Array | None
    graded: bool
    state: Variables
    arriving: Variables
    currents: Variables

    @property
    def messages(self) -> Array:
        assert self.sent is not None
        return self.sent != 0 if self.graded else self.sent


class _Simulation:
    def __init__(self, network: Network, samples: int) -> None:
        self.network, self.samples = network, samples
        self.models = {
            at: p.model for at, p in enumerate(network.populations) if isinstance(p.model, Dynamics)
        }
        self.states = {at: model.initial() for at, model in self.models.items()}
        longest = [0] * len(network.populations)
        self.incoming: dict[int, list[tuple[Projection, int, Weights]]] = {
            at: [] for at in self.models
        }
        self.injected: list[Projection] = []
        for p in network.projections:
            if self.is_current(p) and isinstance(self.models[p.target], IntegerDynamics):
                self.injected.append(p)
                continue
            self.incoming[p.target] += [(p, delay, weights) for delay, weights in p.by_delay()]
            longest[p.source] = max(longest[p.source], p.longest_delay)
        self.history = [deque[tuple[int, Array | None]](maxlen=depth + 1) for depth in longest]

    def is_current(self, projection: Projection) -> bool:
        return self.network.populations[projection.source].role == "current"

    def send(self, population: int, step: int, sent: Array | None) -> None:
        kept = sent.astype(np.float64) if sent is not None and sent.any() else None
        self.history[population].append((step, kept))

    def inputs(self, target: int, step: int) -> tuple[Variables, Variables]:
        arriving: Variables = {}
        currents: Variables = {}
        for projection, delay, weights in self.incoming[target]:
            history = self.history[projection.source]
            if delay > step or (sent := history[step - delay - history[-1][0] - 1][1]) is None:
                continue
            total = weights.apply(sent)
            if projection.format:
                total = np.floor(total * 2.0**projection.format.exponent).astype(np.int64)
            sums = currents if self.is_current(projection) else arriving
            sums[projection.port] = sums.get(projection.port, 0) + total
        return arriving, currents

    def advance(self, at: int, step: int, injected: Mapping[Port, Array]) -> tuple[Any, ...]:
        model = self.models[at]
        arriving, currents = self.inputs(at, step)
        currents |= {port: value for (target, port), value in injected.items() if target == at}
        before = model.initial() if model.clears and model.clears.due(step) else self.states[at]
        self.states[at], sent = model.advance(before, arriving, currents)
        if sent is not None:
            sent = np.broadcast_to(sent, (self.samples, self.network.populations[at].size))
        return sent, model.graded, self.states[at], arriving, currents


def moments(network: Network, batch: Batch) -> Iterator[Moment]:
    order = network.update_order()
    at_once = max(1, _ELEMENTS_AT_ONCE // sum(p.size for p in network.populations))
    for first in range(0, batch.samples, at_once):
        part = batch.part(first, first + at_once)
        samples, steps = slice(first, first + part.samples), int(part.lengths.max())
        simulation = _Simulation(network, part.samples)
        sources = Sources(
            network, range(part.first_sample, part.first_sample + part.samples), part.seed
        )
        injector = Injector(simulation.injected)
        for start in range(0, steps, _WINDOW_STEPS):
            stop = min(start + _WINDOW_STEPS, steps)
            hosts = sources.window(part.window(network, start, stop), stop - start)
            injections = injector.window(hosts)
            for step in range(start, stop):
                injected = {port: values[:, step - start] for port, values in injections.items()}
                for at in order:
                    if at in hosts:
                        outcome: tuple[Any, ...] = hosts[at][:, step - start], False, {}, {}, {}
                    else:
                        outcome = simulation.advance(at, step, injected)
                    simulation.send(at, step, outcome[0])
                    yield Moment(at, samples, step, step < part.lengths, *outcome)


def run_reference(network: Network, batch: Batch, plan: RecordPlan) -> tuple[Recording, Tally]:
    sizes = [population.size for population in network.populations]
    starts, fan_outs = np.cumsum([0, *sizes]), _fan_outs(network)
    recording = Recording.empty(plan, batch.samples, batch.steps, np.float64)
    tally = Tally.zeros(batch.lengths, sizes)
    traced: dict[int, list[tuple[str, Array]]] = {}
    for (population, variable), kept in plan.traces.items():
        traced.setdefault(population, []).append((variable, kept))
    for moment in moments(network, batch):
        at, running = moment.population, moment.running[:, None]
        for variable, kept in traced.get(at, []):
            values = np.broadcast_to(moment.state[variable], (len(running), sizes[at]))
            recording.traces[at, variable][moment.samples, moment.step] = values[:, kept] * running
        if moment.sent is None or network.populations[at].role == "current":
            continue
        rows, elements = np.nonzero(moment.sent * running)
        messages, samples = (
            moment.messages[rows, elements].astype(np.int64),
            rows + moment.samples.start,
        )
        np.add.at(tally.sent, starts[at] + elements, messages)
        np.add.at(tally.per_sample[:, 1], samples, messages * fan_outs[at][elements])
        if network.populations[at].role == "neurons":
            np.add.at(tally.per_sample[:, 0], samples, messages)
        if at in plan.spikes:
            cells = (samples * batch.steps + moment.step) * sizes[at] + elements
            recording.add(at, Events(cells, moment.sent[rows, elements]))
    return recording, tally


def _fan_outs(network: Network) -> list[Array]:
    fan_outs = [np.zeros(population.size, np.int64) for population in network.populations]
    for projection in network.projections:
        fan_outs[projection.source] += projection.weights.fan_out()
    return fan_outs
