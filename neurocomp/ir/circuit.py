"""The integer form: what the chip computes, before it is cut into cores."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import Problems, VerificationError, printable
from neurocomp.base.limits import MAX_DELAY_STEPS, MAX_NEURONS, MAX_SPIKE_COUNT
from neurocomp.ir.neurons import MOST_WITH_ALIASES, Neurons
from neurocomp.ir.nodes import Nodes, Role
from neurocomp.ir.projection import Projection, plastic_among
from neurocomp.ir.ranges import INT32, Interval, value_ranges
from neurocomp.ir.weights import Dense


@dataclass(frozen=True, eq=False)
class PoissonTrains:
    """Each element sums `sources` trains, each of which fires with `probability` in a step.

    With `starts`, that has a row for each of those steps, which holds until the next.
    """

    probability: Array
    sources: Array
    starts: Array | None = None

    @property
    def highest_mean(self) -> Array:
        """Per element, the spikes of a step at its highest rate."""
        return np.asarray(np.atleast_2d(self.probability).max(axis=0) * self.sources)

    def is_valid(self, size: int) -> bool:
        starts, rows = self.starts, self.probability.shape[:-1]
        return bool(
            {self.probability.shape[-1:], self.sources.shape} <= {(1,), (size,)}
            and (rows == () if starts is None else rows == starts.shape == (starts.size,))
            and (starts is None or (starts[:1].tolist() == [0] and (np.diff(starts) > 0).all()))
            and self.sources.dtype.kind == "i"
            and ((self.probability >= 0) & (self.probability <= 1) & (self.sources >= 0)).all()
        )

    @cached_property
    def peak(self) -> int:
        """A count that a draw exceeds less than once in 10^12 (Bernstein); draws stop there."""
        mean = float(self.highest_mean.max())
        return min(int(self.sources.max()), math.ceil(mean + 7.5 * math.sqrt(mean) + 19))


@dataclass(frozen=True, eq=False)
class Group:
    """A population of a circuit. On the chip it starts `lag` steps late.

    `peak` is the largest spike or current that the scales allow for. A host population
    that `repeats` another one some steps later has (population, steps) there. The host cuts
    counts down to `cap`.
    """

    name: str
    model: str
    size: int
    role: Role
    neurons: Neurons | None = None
    trains: PoissonTrains | None = None
    peak: float = 1
    lag: int = 0
    repeats: tuple[int, int] | None = None
    cap: int | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        if self.neurons is None:
            return () if self.role == "current" else ("spikes",)
        spikes = () if self.neurons.step.spike is None else ("spikes",)
        return (*spikes, *self.neurons.views)

    @property
    def graded(self) -> bool:
        return self.neurons is not None and self.neurons.step.graded

    @cached_property
    def largest_spike(self) -> float:
        if self.neurons is None:
            return self.peak
        step = self.neurons.step
        if step.spike is None or not step.graded:
            return 1
        own = value_ranges(self.neurons, [INT32] * len(step.ports))[step.spike].magnitude
        return own if self.neurons.aliases is None else max(own, MOST_WITH_ALIASES)


def _can_learn(projection: Projection, target: Group) -> bool:
    neurons = target.neurons
    return bool(
        neurons
        and neurons.step.spike is not None
        and not neurons.in_order
        and projection.port not in neurons.third_factors
        and {*projection.learning.third_factors} <= {*neurons.third_factors}
    )


@dataclass(frozen=True, eq=False)
class Circuit:
    dt: float
    populations: tuple[Group, ...]
    projections: tuple[Projection, ...]
    nodes: Nodes

    @cached_property
    def starts(self) -> Array:
        """Where each population begins in the numbering of all elements; the total comes last."""
        return np.cumsum([0, *(group.size for group in self.populations)], dtype=np.int64)

    def span(self, population: int) -> slice:
        return slice(int(self.starts[population]), int(self.starts[population + 1]))

    @cached_property
    def on_chip(self) -> dict[int, Neurons]:
        return {at: group.neurons for at, group in enumerate(self.populations) if group.neurons}

    @cached_property
    def is_neuron(self) -> Array:
        """Per element. The others are the host's, or lines into a core."""
        own = [bool(group.neurons and group.neurons.compartments) for group in self.populations]
        return np.repeat(own, np.diff(self.starts))

    def behind_relays(self, population: int) -> tuple[Group, int]:
        """The user's population whose spikes this one sends, and how many steps later."""
        steps = 0
        while population not in self.nodes.populations:
            wires = next(p for p in self.projections if p.target == population)
            population, steps = wires.source, steps + wires.shortest_delay
        return self.populations[population], steps

    def is_line(self, population: int) -> bool:
        return population in self.on_chip and not self.on_chip[population].compartments

    @cached_property
    def synaptic(self) -> tuple[Projection, ...]:
        """The projections that the chip holds. The host weights the others: currents."""
        return tuple(p for p in self.projections if p.format is not None)

    @cached_property
    def plastic(self) -> tuple[Projection, ...]:
        return plastic_among(self.projections)

    @cached_property
    def injected(self) -> tuple[Projection, ...]:
        return tuple(p for p in self.projections if p.format is None)

    @cached_property
    def lag(self) -> int:
        return max(group.lag for group in self.populations)

    def chip_delay(self, projection: Projection) -> int | Array:
        """The travel time in the chip's own steps, after retiming."""
        source, target = self.populations[projection.source], self.populations[projection.target]
        return projection.delay + (target.lag - source.lag)

    def learns_as_in_lava(self, projection: Projection) -> bool:
        """Whether Lava's stock LearningDense does all that this plastic projection does."""
        own, target = projection.learning, self.populations[projection.target]
        return (
            isinstance(projection.weights, Dense)
            and own.computes_as_lava
            and not (target.lag or target.graded or self.populations[projection.source].lag)
        )

    @cached_property
    def _gains(self) -> dict[tuple[int, str], list[tuple[Projection, Array, Array]]]:
        gains: dict[tuple[int, str], list[tuple[Projection, Array, Array]]] = {}
        for p in self.projections:
            unit = 2.0**p.format.exponent if p.format else 1.0
            low, high = p.extreme_sums()
            gains.setdefault((p.target, p.port), []).append((p, low * unit, high * unit))
        return gains

    def port_ranges(self, population: int, peaks: Mapping[int, float] = {}) -> list[Interval]:
        """Bounds on each port's sum, while no source exceeds its peak (or its entry in `peaks`)."""
        ranges = []
        for port in self.on_chip[population].step.ports:
            lowest, highest = np.zeros(1), np.zeros(1)
            for projection, low, high in self._gains.get((population, port), []):
                source = self.populations[projection.source]
                peak = peaks.get(projection.source, source.largest_spike)
                if source.role == "current" or source.graded:
                    low, high = low - high, high - low
                low, high = np.floor(low * peak), np.ceil(high * peak)
                if projection.format is None:  # The host carries its rounding over.
                    low, high = low - 1, high + 1
                elif projection.format.exponent < 0:  # Each delay floors its own sum.
                    low = low - (low < 0) * (projection.longest_delay - projection.shortest_delay)
                lowest, highest = lowest + low, highest + high
            ranges.append(Interval(int(max(lowest.min(), -1e18)), int(min(highest.max(), 1e18))))
        return ranges

    def verify(self) -> None:
        problems = Problems(VerificationError)
        sizes = [group.size for group in self.populations]
        if not (sizes and min(sizes) >= 1 and sum(sizes) <= MAX_NEURONS and 0 < self.dt < math.inf):
            raise VerificationError("the circuit's sizes or time step are out of range")
        for group in self.populations:
            with problems.at(f"population {group.name}"):
                self._verify_group(group)
        for projection in self.projections:
            projection.verify(sizes, problems)
        self.nodes.verify(sizes, problems, self.plastic)
        problems.raise_any()
        for p in self.projections:
            source, target = self.populations[p.source], self.populations[p.target]
            problems.require(
                target.neurons is not None
                and p.port in target.neurons.step.ports
                and ("spikes" in source.variables if p.format else source.role == "current"),
                f"projection {p.name} joins populations that cannot be joined",
            )
            problems.require(
                not p.plasticity or (p.format and _can_learn(p, target)),
                f"projection {p.name} cannot learn from its target",
            )
            if target.neurons and target.neurons.in_order:
                whole = p.format and 0 <= p.format.exponent < 8
                problems.require(whole, f"projection {p.name} cannot be added in order")
        problems.raise_any()

    def _verify_group(self, group: Group) -> None:
        if not (
            (group.neurons is not None) == (group.role == "neurons")
            and (group.trains is not None) == (group.role == "poisson")
            and (group.neurons is None or group.neurons.is_valid(group.size))
            and (group.trains is None or group.trains.is_valid(group.size))
            and (group.trains is None or group.trains.peak <= MAX_SPIKE_COUNT)
            and 0 <= group.lag <= (MAX_DELAY_STEPS if group.neurons else 0)
            and 0 <= group.peak < math.inf
            and (group.cap is None or 1 <= group.cap <= 255)
        ):
            raise VerificationError("it is malformed")
        if group.repeats is not None:
            original, steps = group.repeats
            if not (
                group.role == "spikes"
                and 0 <= original < self.populations.index(group)
                and self.populations[original].role in ("spikes", "poisson")
                and self.populations[original].size == group.size
                and 0 < steps <= 2 * MAX_DELAY_STEPS
            ):
                raise VerificationError("it repeats nothing that the host sends")
        if group.neurons:
            value_ranges(group.neurons, [INT32] * len(group.neurons.step.ports))

    def __str__(self) -> str:
        lines = [f"circuit, dt = {self.dt:g} ms"]
        for group in self.populations:
            lines.append(f"{group.name}: {group.size:,} × {group.model}, lag {group.lag}")
            if group.neurons:
                lines += [f"    {line}" for line in str(group.neurons.step).splitlines()]
        return "\n".join(map(printable, [*lines, *self.projections]))
