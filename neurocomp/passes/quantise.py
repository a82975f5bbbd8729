"""From a `Network` to a `Circuit` in a chip's integers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from neurocomp.arrays import Array
from neurocomp.chips import Chip, builtin_chips
from neurocomp.errors import FitError, Problems
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.network import Network
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.weights import Kernel, row_sums
from neurocomp.models.base import Dynamics, Extent, IntegerDynamics, RealDynamics
from neurocomp.passes.calibration import Observed
from neurocomp.passes.findings import Findings, PopulationFacts, WeightError
from neurocomp.passes.rounding import (
    Part,
    WeightRules,
    exponents_for,
    round_part,
    split,
    without_zeros,
)
from neurocomp.passes.scales import Calibrated, ceiling, choose_scale, shared_channels

# Without calibration, there is room for all currents at this size, or for one at that.
_USUAL_CURRENT, _LARGE_CURRENT = 4.0, 128.0
_BURST = 64
_FLOOR_LOSS = 0.01  # The share of a threshold that half a unit lost in every step may come to.
_SCALE_LEVELS = 4
_SMALL_POPULATION = 256


@dataclass
class Quantiser:
    """Lowers population by population, keeping each one's `scales` and each edge's `lowered`."""

    network: Network
    chip: Chip
    observed: Sequence[Observed] | None = None
    weight_bits: int | None = None
    scales: dict[int, Array] = field(default_factory=dict)
    lowered: dict[int, list[Projection]] = field(default_factory=dict)
    _errors: dict[int, WeightError] = field(default_factory=dict)

    def run(self) -> tuple[Circuit, Findings]:
        network, problems = self.network, Problems(FitError)
        incoming: list[list[int]] = [[] for _ in network.populations]
        for edge, projection in enumerate(network.projections):
            incoming[projection.target].append(edge)
        groups, facts = [], []
        for at, population in enumerate(network.populations):
            model, neurons = population.model, None
            with problems.at(f"node {population.name!r}"):
                if isinstance(model, IntegerDynamics):
                    self._pass_through(incoming[at])
                    neurons = self._supported(model.lower(self.chip.arithmetic), model)
                elif isinstance(model, RealDynamics):
                    neurons = self._supported(self._lower(at, model, incoming[at]), model)
                    facts.append(_facts(population.name, model, neurons))
            name, size, role = population.name, population.size, population.role
            groups.append(
                Group(name, model.name, size, role, neurons, model.trains, self._peak(at))
            )
        problems.raise_any()
        projections = (p for edge in sorted(self.lowered) for p in self.lowered[edge])
        circuit = Circuit(network.dt, tuple(groups), tuple(projections), network.nodes)
        errors = tuple(self._errors[edge] for edge in sorted(self._errors))
        return circuit, Findings(tuple(facts), errors, network.notes, self.observed is not None)

    def as_rounded(self, edge: int) -> list[Projection]:
        """An edge's integer weights, back in the user's units."""
        original = self.network.projections[edge]
        model, parts = self.network.populations[original.target].model, []
        assert isinstance(model, RealDynamics)
        per_weight = self._gain(original, model)[1] * self.scales[original.target]
        for part in self.lowered[edge]:
            unit = 2.0**part.format.exponent if part.format else 1.0
            weights = part.weights.with_values(
                part.weights.values * unit / part.weights.spread(per_weight)
            )
            parts.append(replace(part, weights=weights, port=original.port, format=None))
        return parts

    def _peak(self, population: int) -> float:
        model = self.network.populations[population].model
        if isinstance(model, Dynamics):
            return model.spike_peak
        if model.trains:
            return model.trains.peak
        if self.observed and self.observed[population].peak:
            return self.observed[population].peak
        return _USUAL_CURRENT if model.role == "current" else 1

    def _supported(self, neurons: Neurons, model: Dynamics) -> Neurons:
        if missing := [need for need in neurons.needs if need not in self.chip.arithmetic.features]:
            able = (c for c in builtin_chips() if {*neurons.needs} <= {*c.arithmetic.features})
            raise FitError(
                f"model {model.name!r} as set here needs "
                f"{' and '.join(missing).replace('_', ' ')}, "
                f"which {self.chip.name} lacks; use chip={next(able).name!r}"
            )
        return neurons

    def _pass_through(self, edges: Iterable[int]) -> None:
        arithmetic = self.chip.arithmetic
        low, high = arithmetic.lowest_weight_exponent, arithmetic.highest_weight_exponent
        for edge in edges:
            projection = self.network.projections[edge]
            self.lowered[edge] = [projection]
            if projection.format and not low <= projection.format.exponent <= high:
                raise FitError(
                    f"edge {projection.name} has weight_exp {projection.format.exponent}, but "
                    f"{self.chip.name} takes {low} to {high}; chip='lava' takes more"
                )
            if projection.format and projection.format.bits > self._rules.bits:
                raise FitError(
                    f"edge {projection.name} has {projection.format.bits}-bit integer weights, "
                    f"but only {self._rules.bits} are allowed; set its num_weight_bits"
                )

    @property
    def _rules(self) -> WeightRules:
        arithmetic = self.chip.arithmetic
        return WeightRules(
            min(arithmetic.weight_bits, self.weight_bits or 8),
            max(arithmetic.lowest_weight_exponent, -8),
            min(arithmetic.highest_weight_exponent, 7),
            self.chip.core.synapse_formats,
        )

    def _is_current(self, projection: Projection) -> bool:
        return self.network.populations[projection.source].role == "current"

    def _gain(self, projection: Projection, model: RealDynamics) -> tuple[str, Array]:
        port, gain = model.gain(projection.port, self._is_current(projection))
        source = self.network.populations[projection.source].model
        return port, gain * source.spike_unit if isinstance(source, Dynamics) else gain

    def _as_drive(self, projection: Projection, model: RealDynamics) -> Projection:
        (port, gain), weights = self._gain(projection, model), projection.weights
        if isinstance(weights, Kernel) and not weights.shares(gain):
            weights = weights.to_sparse()
        values = weights.values * weights.spread(gain)
        return replace(projection, port=port, weights=weights.with_values(values))

    def _lower(self, at: int, model: RealDynamics, edges: Sequence[int]) -> Neurons:
        drives = {edge: self._as_drive(self.network.projections[edge], model) for edge in edges}
        rules = replace(self._rules, least_scale_to_floor=0.5 * model.build_up() / _FLOOR_LOSS)
        parts = split([(e, p) for e, p in drives.items() if not self._is_current(p)], rules)
        seen = _calibrated(model, self.observed[at]) if self.observed else None
        worst = self._worst_drive(model, drives.values())
        counted = (
            p for p in drives.values() if self.network.populations[p.source].role == "spikes"
        )
        bursts = {
            port: Extent(low * _BURST, high * _BURST)
            for port, (low, high) in self._worst_drive(model, counted).items()
        }
        ceilings = ceiling(model, parts, worst, bursts, seen, self.chip.arithmetic.accumulator_bits)
        channels = shared_channels([projection.weights for projection in drives.values()])
        self.scales[at] = scale = choose_scale(parts, ceilings, self._levels(at, model), channels)

        rounded: dict[int, list[tuple[Part, Projection]]] = {edge: [] for edge in edges}
        for part, exponent in zip(parts, exponents_for(parts, scale), strict=True):
            rounded[part.edge].append((part, round_part(part, scale, exponent, model.ties)))
        for edge, projection in drives.items():
            self.lowered[edge] = [without_zeros(integers) for _, integers in rounded[edge]]
            if self._is_current(projection):
                weights = projection.weights
                scaled = weights.with_values(weights.values * weights.spread(scale))
                self.lowered[edge] = [replace(projection, weights=scaled)]
            elif rounded[edge]:
                self._errors[edge] = _weight_error(rounded[edge], scale)
        used = frozenset(projection.port for projection in drives.values())
        return model.lower(scale, used, self.chip.arithmetic)

    def _levels(self, at: int, model: RealDynamics) -> int:
        """Each scale is a threshold, and small populations must still be able to share a core."""
        if not model.per_neuron_scales:
            return 1
        sizes = [p.size for p in self.network.populations if p.role == "neurons"]
        small = self.network.populations[at].size <= _SMALL_POPULATION
        sharing = sum(size <= _SMALL_POPULATION for size in sizes) if small else 1
        return max(1, min(_SCALE_LEVELS, (self.chip.core.thresholds or 2**30) // sharing))

    def _worst_drive(self, model: RealDynamics, drives: Iterable[Projection]) -> dict[str, Extent]:
        worst: dict[str, Extent] = {}
        for projection in drives:
            source = self.network.populations[projection.source].model
            weights, peak = projection.weights, self._peak(projection.source)
            low, high = (total * peak for total in row_sums(weights))
            if source.role == "current" or (isinstance(source, Dynamics) and source.graded):
                low, high = low - high, high - low
            if source.role == "current" and not self.observed:
                single = _LARGE_CURRENT * weights.row_max(np.abs(weights.values))
                high = np.maximum(np.maximum(high, single), model.usual_current())
                low = -high
            _add(worst, projection.port, low, high)
        return worst


def _add(drive: dict[str, Extent], port: str, low: Array, high: Array) -> None:
    before = drive.get(port, Extent(np.zeros(1), np.zeros(1)))
    drive[port] = Extent(before.low + low, before.high + high)


def _calibrated(model: RealDynamics, observed: Observed) -> Calibrated:
    drive: dict[str, Extent] = {}
    for (port, current), extent in observed.inputs.items():
        step_port, gain = model.gain(port, current)
        _add(drive, step_port, extent.low * gain, extent.high * gain)
    return Calibrated(drive, observed.state)


def _weight_error(rounded: Sequence[tuple[Part, Projection]], scale: Array) -> WeightError:
    squares = signal = worst = 0.0
    zeroed, formats = 0, []
    for part, projection in rounded:
        stored: WeightFormat = projection.format or part.format
        weights = projection.weights
        error = weights.values * 2.0**stored.exponent / weights.spread(scale) - part.values
        squares, signal = squares + np.sum(error**2), signal + np.sum(part.values**2)
        worst = max(worst, np.abs(error).max())
        zeroed += part.projection.weights.synapses - weights.synapses
        formats.append(str(stored))
    parts = [part for part, _ in rounded]
    return WeightError(
        edge=parts[0].projection.name,
        synapses=sum(part.projection.weights.synapses for part in parts),
        formats=", ".join(formats),
        rms_error=float(np.sqrt(squares / max(signal, 1e-300))),
        max_error=float(worst / max(part.peak for part in parts)),
        zeroed=zeroed,
    )


def _facts(name: str, model: RealDynamics, neurons: Neurons) -> PopulationFacts:
    unit = next((view.unit for view in neurons.views.values()), None)
    realised = {key: (float(tau.min()), float(tau.max())) for key, tau in model.realised().items()}
    return PopulationFacts(name, None if unit is None else float(np.abs(unit).max()), realised)
