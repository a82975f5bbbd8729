"""Judges what a chip learns by itself: the float rule is fed the spikes that the chip fired."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.fidelity import sinking
from neurocomp.fidelity.behaviour import Deviation
from neurocomp.ir.learner import CLIPPED, CLIPPED_FACTORS, KICKS
from neurocomp.ir.network import Network
from neurocomp.ir.stdp import STDP
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.backend import Job, find_backend
from neurocomp.runtime.changes import Change, Clear, SetWeights, windows_between
from neurocomp.runtime.host import DelayLine, given_by_host
from neurocomp.runtime.inputs import Batch
from neurocomp.runtime.recording import Recording, RecordPlan
from neurocomp.runtime.stdp_learner import StdpLearner
from neurocomp.runtime.tally import Tally

_NEGLIGIBLE_CLIPS = 0.002  # Of the kicks. What is learnt is a small difference of large sums.
_FEW_LEVELS = 8
_AT_RANDOM = "the chip rounds traces and weights at random"
_CELLS_AT_ONCE, _UPDATES_AT_ONCE = 2**19, 2**26  # What memory holds, and Ctrl-C may wait for.


class Learning(NamedTuple):
    """How far an edge's weights end from the float rule's, relative to what that learnt."""

    edge: str
    deviation: Deviation
    cause: str

    @property
    def has_a_clear_cause(self) -> bool:
        return not self.cause.startswith(_AT_RANDOM)

    def problem(self, tolerance: float) -> str:
        return (
            f"edge {self.edge}: on the same spikes, what it learns on the chip is "
            f"{self.deviation.error:.0%} off float, past the tolerance of {tolerance:.3g}; the "
            f"likeliest cause is that {self.cause}"
        )


class Lesson(NamedTuple):
    """By synapse, what the float rule `learnt`, and the chip's `errors`. For the others, see
    `StdpLearner`.
    """

    learnt: Array
    errors: Array
    scatter: float
    rewarded_steps: float


class FloatEdge:
    """The float rule of a plastic projection, in one sample."""

    def __init__(self, network: Network, number: int) -> None:
        self.number, p = number, network.plastic[number]
        assert isinstance(p.learning.rule, STDP)
        self.start, self.ends = p.learning.start["weights"], (p.source, p.target)
        self.learner = StdpLearner(p.learning.rule, p.pattern, network.dt, 1, scatters=True)
        self.learner.begin(self.start)
        # A spike reaches the synapse a step before it acts.
        self._travelling = DelayLine(p.longest_delay - 1)
        self._rewards = [
            (other.source, weights, DelayLine(delay))
            for other in network.projections
            if other.target == p.target and other.port in p.learning.third_factors
            for delay, weights in other.by_delay()
        ]

    @property
    def weights(self) -> Array:
        return np.asarray(self.learner.state["weights"][0])

    @property
    def senders(self) -> set[int]:
        return {*self.ends, *(source for source, *_ in self._rewards)}

    def change(self, change: Change) -> None:
        if isinstance(change, SetWeights) and change.number == self.number:
            self.weights[change.synapses] = change.values
        elif isinstance(change, Clear):
            self.learner.clear()
            for line in (self._travelling, *(line for *_, line in self._rewards)):
                line.pending = None

    def follow(self, sent: dict[int, Array]) -> None:
        """What each population sends is (1, steps, elements)."""
        spikes, (fired,) = (sent[at] for at in self.ends)
        rewards = np.zeros(fired.shape)
        for source, weights, line in self._rewards:
            rewards += weights.apply(line.pass_through(sent[source].astype(np.float64))[0])
        self.learner.follow(self._travelling.pass_through(spikes)[0], fired, rewards)

    def lesson(self, on_chip: Array) -> Lesson:
        own = self.learner
        return Lesson(
            self.weights - self.start, on_chip - self.weights, own.scatter, own.rewarded_steps
        )


def float_edges(network: Network) -> list[FloatEdge]:
    """For each edge that learns in the user's units."""
    return [FloatEdge(network, at) for at, p in enumerate(network.plastic) if not p.format]


def spikes_to_follow(network: Network, edges: Sequence[FloatEdge]) -> RecordPlan:
    senders = (at for edge in edges for at in edge.senders)
    drawn_or_fired = (
        at for at in senders if network.populations[at].role in ("neurons", "poisson")
    )
    return RecordPlan(frozenset(drawn_or_fired), {})


def steps_at_once(network: Network) -> int:
    synapses = sum(p.weights.values.size for p in network.plastic)
    return max(min(_CELLS_AT_ONCE // int(network.starts[-1]), _UPDATES_AT_ONCE // synapses), 1)


class Sent:
    """What a run's inputs and recorded populations sent, in the user's units."""

    def __init__(self, network: Network, mapping: Mapping, batch: Batch, run: Recording) -> None:
        self.network, self.batch, self.events = network, batch, {}
        for at in run.spikes:
            (cells, values), neurons = run.listed(at), mapping.circuit.populations[at].neurons
            order = np.argsort(cells)
            self.events[at] = cells[order], values[order], neurons.spike_unit if neurons else 1

    def window(self, sample: int, steps: range) -> dict[int, Array]:
        given = self.batch.part(sample, sample + 1).window(self.network, steps.start, steps.stop)
        sent = given_by_host(self.network, given, (1, len(steps)))
        for at, (cells, values, unit) in self.events.items():
            raster = np.zeros((1, len(steps), size := self.network.populations[at].size))
            first = (sample * self.batch.steps + steps.start) * size
            own = slice(*np.searchsorted(cells, [first, first + raster.size]))
            raster.ravel()[cells[own] - first] = values[own]
            sent[at] = raster * unit
        return sent


def replay_learning(network: Network, mapping: Mapping, batch: Batch) -> list[Learning]:
    """For each edge that learns in the user's units."""
    if not (edges := float_edges(network)):
        return []
    run, tally = find_backend("emulator").run(Job(mapping, batch, spikes_to_follow(network, edges)))
    sent = Sent(network, mapping, batch, run)
    lessons = {edge.number: list[Lesson]() for edge in edges}
    for sample, length in enumerate(batch.lengths.tolist()):
        edges = float_edges(network)
        for changes, steps in windows_between(batch.changes, length, steps_at_once(network)):
            window = sent.window(sample, steps)
            for edge in edges:
                for change in changes:
                    edge.change(change)
                edge.follow(window)
        for edge in edges:
            on_chip = run.learnt[edge.number, "weights"][sample] * unit_of(mapping, edge.number)
            lessons[edge.number].append(edge.lesson(on_chip))
    found = list[Learning]()
    for number, own in lessons.items():  # Sinking comes first, as it has a remedy.
        found += sunken(network, mapping, number, own)
        found.append(scattered(network, mapping, number, own, tally))
    return found


def unit_of(mapping: Mapping, number: int) -> float:
    unit = mapping.circuit.plastic[number].learning.unit
    assert unit
    return unit


def scattered(
    network: Network, mapping: Mapping, number: int, lessons: Sequence[Lesson], tally: Tally
) -> Learning:
    """The rms error of all samples together."""
    p, unit = network.plastic[number], unit_of(mapping, number)
    learnt, errors, scatter, _ = map(np.array, zip(*lessons, strict=True))
    # Few synapses scatter about their expected scatter, too.
    change, margin = max(_rms(learnt), unit), 2 + 2 / math.sqrt(learnt.size)
    chance = margin * math.sqrt(scatter.mean() + unit**2 / 4)
    deviation = Deviation(p.target, _rms(errors) / change, chance / change, None)
    weights = p.learning.start["weights"] + learnt
    return Learning(p.name, deviation, learning_cause(mapping, number, tally, weights))


def sunken(
    network: Network, mapping: Mapping, number: int, lessons: Sequence[Lesson]
) -> Iterator[Learning]:
    """The worst sample's loss to rewards, if any. No scatter or other sample excuses it."""
    p, unit, shares = network.plastic[number], unit_of(mapping, number), []
    for learnt, errors, _, rewarded_steps in lessons:
        lost = rewarded_steps * sinking.loss_in_a_step(mapping, number)
        if (levels := min(lost, -errors.mean() / unit)) > sinking.NEGLIGIBLE_LEVELS:
            shares.append(levels / max(_rms(learnt) / unit, 1))
    if shares:
        yield Learning(p.name, Deviation(p.target, max(shares), 0, None), sinking.CAUSE)


def strained(tally: Tally) -> Array:
    """By sample and plastic projection, the clips beyond those too few to matter."""
    return np.asarray(tally.strain[..., CLIPPED] - _NEGLIGIBLE_CLIPS * tally.strain[..., KICKS])


def suspects(mapping: Mapping, tally: Tally, learnt: Sequence[Array]) -> list[Learning]:
    """Where no spikes are left to replay: each edge with no error, but with what would cause one.

    `learnt` has float's weights, by plastic projection.
    """
    return [
        Learning(p.name, Deviation(p.target, 0, 0, None), learning_cause(mapping, at, tally, own))
        for at, (p, own) in enumerate(zip(mapping.circuit.plastic, learnt, strict=True))
        if p.learning.unit
    ]


def learning_cause(mapping: Mapping, number: int, tally: Tally, weights: Array) -> str:
    """`weights` are those that float ends with."""
    if tally.strain[:, number, CLIPPED_FACTORS].any():
        return "its reward is beyond the range that it was compiled for"
    if strained(tally)[:, number].max() > 0:
        return "its traces outgrow the bits that the chip has for them"
    if 0 < (levels := np.median(np.abs(weights)) / unit_of(mapping, number)) < _FEW_LEVELS:
        return (
            f"a typical weight is only {levels:.2g} of the chip's integer steps; bring w_min and "
            f"w_max nearer to the weights, which end between {weights.min():.2g} and "
            f"{weights.max():.2g}"
        )
    shared = not mapping.chip.learning.own_draws
    return _AT_RANDOM + ", all by one draw" * shared


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(values**2))
