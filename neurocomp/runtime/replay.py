"""The tally of a run whose every spike and state was recorded, for backends that do not count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.interpreter import FULL_NOISE, MEANINGS, noise_key, noise_operands
from neurocomp.ir.step import LIMITS, SATURATING
from neurocomp.mapping.layout import Mapping as CoreMapping
from neurocomp.mapping.loads import WORK, unit_times_ps
from neurocomp.runtime.host import Port
from neurocomp.runtime.learning import Plastic
from neurocomp.runtime.recording import Recording
from neurocomp.runtime.tally import Tally


class History(NamedTuple):
    """One sample in the graph's time: (steps, elements), and (steps, states, elements).

    `weights` are those that each plastic projection ended with. `seed` and `sample` key the noise.
    """

    spikes: Mapping[int, Array]
    states: Mapping[int, Array]
    injected: Mapping[Port, Array]
    weights: Sequence[Array] = ()
    seed: int = 0
    sample: int = 0


class Departure(NamedTuple):
    """Where a recorded state first differs from what the chip's arithmetic gives."""

    step: int
    population: int
    overflowed: bool


def replay(mapping: CoreMapping, history: History, tally: Tally, sample: int) -> Departure | None:
    """Adds one sample to `tally`."""
    circuit, steps = mapping.circuit, int(tally.lengths[sample])
    if not steps:
        return None
    sums = {at: _port_sums(circuit, at, history, steps) for at in circuit.on_chip}
    departures = list(_replay_learning(circuit, history, sums, tally, sample))
    departures += [_replay_neurons(circuit, at, history, sums[at], tally, sample) for at in sums]
    columns = []
    for at, group in enumerate(circuit.populations):
        sent: Array = np.zeros((steps + circuit.lag, group.size), np.int64)
        if at in history.spikes:
            own = history.spikes[at][:steps]
            sent[group.lag : group.lag + steps] = own != 0 if group.neurons else own
        columns.append(sparse.csr_array(sent))
    raster, traffic = sparse.hstack(columns, format="csr"), mapping.traffic
    sent = np.asarray(raster.sum(axis=0)).ravel()
    events, messages = traffic.carried(sent)
    tally.sent += sent
    counts = tally.per_sample
    counts.spikes[sample], counts.synaptic_ops[sample] = sent[mapping.core >= 0].sum(), events.sum()
    counts.messages[sample], counts.hops[sample] = messages.sum(), messages @ mapping.routes.hops
    if mapping.chip.timing and mapping.n_cores:
        tally.critical += _critical_work(mapping, raster, unit_times_ps(mapping.chip.timing))
    return min(filter(None, departures), default=None)


def _port_sums(circuit: Circuit, at: int, history: History, steps: int) -> dict[str, Array]:
    """Without what the projections that learn bring."""
    sums = {}
    for port in circuit.on_chip[at].step.ports:
        total = np.zeros((steps, circuit.populations[at].size), np.int64)
        if (at, port) in history.injected:
            total += history.injected[at, port][:steps]
        for p in circuit.synaptic:
            for delay, weights in p.by_delay() if (p.target, p.port) == (at, port) else ():
                if p.format and delay < steps and not p.plasticity:
                    weighted = weights.apply(
                        history.spikes[p.source][: steps - delay].astype(np.float64)
                    )
                    total[delay:] += np.floor(weighted * 2.0**p.format.exponent).astype(np.int64)
        sums[port] = total
    return sums


def _replay_learning(
    circuit: Circuit,
    history: History,
    sums: Mapping[int, dict[str, Array]],
    tally: Tally,
    sample: int,
) -> Iterator[Departure | None]:
    """Adds what they bring to `sums`, and their updates to `tally`."""
    updates, steps = [], int(tally.lengths[sample])
    for number, (p, found) in enumerate(zip(circuit.plastic, history.weights, strict=True)):
        edge, ports = Plastic(p, number, np.array([steps]), Recording(), 0), sums[p.target]
        for step in range(steps):
            ports[p.port][step] += edge.arriving[0]
            now = slice(step, step + 1)
            factors = {name: ports[name][now] for name in p.learning.third_factors}
            edge.advance(
                step, history.spikes[p.source][now], history.spikes[p.target][now], factors
            )
        (learner,) = edge.learners
        tally.strain[sample, number] = learner.strain
        updates.append(learner.updates + tally.learnt[number])
        if not np.array_equal(learner.state["weights"], found):
            yield Departure(steps - 1, p.target, overflowed=False)
    tally.learnt = tuple(updates)


def _replay_neurons(
    circuit: Circuit,
    at: int,
    history: History,
    sums: Mapping[str, Array],
    tally: Tally,
    sample: int,
) -> Departure | None:
    neurons, steps = circuit.on_chip[at], int(tally.lengths[sample])
    step, after = neurons.step, history.states[at][:steps].swapaxes(0, 1)
    before = np.roll(after, 1, axis=1)
    fresh = np.arange(steps) == 0
    if neurons.clears:
        fresh |= neurons.clears.due(np.arange(steps))
    for state, name in zip(before, step.states, strict=True):
        state[fresh] = neurons.initial[name]
    key, place = noise_key(history.seed, history.sample, at), np.ogrid[:steps, : after.shape[2]]
    noise = noise_operands(key, place[0], place[1], step.streams, FULL_NOISE)
    values = neurons.values(list(before), [MEANINGS["wrap"](32, x) for x in sums.values()], noise)
    values = [np.broadcast_to(value, after.shape[1:]) for value in values]
    overflows = saturations = 0
    for op, value in zip(step.ops, values, strict=True):
        changed = np.count_nonzero(value != values[op.args[0]]) if op.code in LIMITS else 0
        saturations += int(changed) * (op.code in SATURATING)
        overflows += int(changed) * (op.code not in SATURATING)
    tally.overflows[at] += overflows
    tally.saturations[at] += saturations
    tally.per_sample.overflows[sample] += overflows
    tally.per_sample.saturations[sample] += saturations

    active = after.any(axis=0) | (
        history.spikes[at][:steps] != 0 if at in history.spikes else False
    )
    tally.active[circuit.span(at)] += active.sum(axis=0)
    if neurons.side_state:
        tally.active[circuit.span(at)] += np.count_nonzero(
            after[step.states.index(neurons.side_state)], axis=0
        )
    differing = np.flatnonzero(
        (np.array([values[u] for u in step.updates]) != after).any(axis=(0, 2))
    )
    return Departure(int(differing[0]), at, bool(overflows)) if differing.size else None


def _critical_work(mapping: CoreMapping, raster: Array, times: Array) -> Array:
    traffic, steps = mapping.traffic, np.arange(raster.shape[0])

    def per_core(amounts: Array, cores: Array, counted: Array) -> Array:
        rows = np.flatnonzero(counted)
        shape = (len(cores), mapping.n_cores)
        return np.asarray(
            (amounts @ sparse.csr_array((np.ones_like(rows), (rows, cores[rows])), shape)).toarray()
        )

    events, messages = raster @ traffic.synapses, raster @ traffic.messages
    spikes = per_core(raster, mapping.core, mapping.core >= 0)
    sent = per_core(messages, traffic.source, traffic.source >= 0)
    received = per_core(messages, traffic.target, traffic.target >= 0)
    by_kind = [per_core(events, traffic.target, traffic.storage == kind) for kind in range(3)]
    links = (
        (messages @ mapping.routes.links).toarray().reshape(len(steps), -1, 2, 2).max(axis=(1, 3))
    )
    # Whatever works side by side with the others: its first kind of work, and its amounts.
    parts = {
        "neuron": np.stack(np.broadcast_arrays(mapping.updates, spikes, sent), axis=2),
        "dense_synapse": np.stack([*by_kind, received], axis=2),
        "east_west_hop": links[:, None, :1],
        "north_south_hop": links[:, None, 1:],
    }
    slowest = np.zeros((len(steps), len(parts), len(WORK)), np.int64)
    for part, (first, work) in enumerate(parts.items()):
        kinds = slice(WORK.index(first), WORK.index(first) + work.shape[2])
        slowest[:, part, kinds] = work[steps, (work @ times[kinds]).argmax(axis=1)]
    return np.asarray(slowest[steps, (slowest @ times).argmax(axis=1)].sum(axis=0))
