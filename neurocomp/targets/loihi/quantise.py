"""From a `Network` to a `Circuit` in a chip's integers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from neurocomp.chips import Chip, builtin_chips
from neurocomp.errors import FitError, Problems
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.findings import Findings
from neurocomp.ir.network import Network
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import Projection
from neurocomp.models.base import Dynamics, IntegerDynamics, Model, RealDynamics
from neurocomp.targets.loihi.ceilings import ASSUMED
from neurocomp.targets.loihi.population import Effort, PopulationQuantiser, QuantisedPopulation
from neurocomp.targets.loihi.rounding import WeightRules


@dataclass(frozen=True, eq=False)
class Quantised:
    """A circuit with the network that it came from, and how each real population was lowered."""

    network: Network
    circuit: Circuit
    findings: Findings
    populations: Mapping[int, QuantisedPopulation]

    def integers(self, edge: int) -> list[Projection]:
        return self.populations[self.network.projections[edge].target].edges[edge]

    def as_rounded(self, edge: int) -> list[Projection]:
        """An edge's integer weights, back in the user's units."""
        original = self.network.projections[edge]
        source, parts = self.network.populations[original.source].model, []
        if not isinstance(source, Dynamics) and source.role == "current":
            return [original]
        target = self.populations[original.target]
        (feed,) = target.lowering.feeds(original.port, False)
        per_weight = feed.gain * target.scale * getattr(source, "spike_unit", 1)
        for part in self.integers(edge):
            unit = 2.0**part.format.exponent if part.format else 1.0
            weights = part.weights.with_values(
                part.weights.values * unit / part.weights.spread(per_weight)
            )
            parts.append(replace(part, weights=weights, port=original.port, format=None))
        return parts


def quantise(
    network: Network,
    chip: Chip,
    observed: Sequence[Observed] | None = None,
    weight_bits: int | None = None,
    efforts: Mapping[int, Effort] = {},
) -> Quantised:
    """Without `observed`, it takes the ranges that the graph's nodes carry, or assumes some."""
    arithmetic, problems = chip.arithmetic, Problems(FitError)
    rules = WeightRules(
        min(arithmetic.weight_bits, weight_bits or 8),
        max(arithmetic.lowest_weight_exponent, -8),
        min(arithmetic.highest_weight_exponent, 7),
        chip.core.synapse_formats,
    )
    incoming: list[list[int]] = [[] for _ in network.populations]
    for edge, projection in enumerate(network.projections):
        incoming[projection.target].append(edge)
    groups, real = [], dict[int, QuantisedPopulation]()
    for at, population in enumerate(network.populations):
        model, neurons, seen = (
            population.model,
            None,
            observed[at] if observed else population.ranges,
        )
        with problems.at(f"node {population.name!r}"):
            if isinstance(model, IntegerDynamics):
                _require_formats((network.projections[edge] for edge in incoming[at]), chip, rules)
                neurons = _supported(model.lower(arithmetic), model, chip)
            elif isinstance(model, RealDynamics):
                effort = efforts.get(at, Effort())
                own = PopulationQuantiser(
                    network, at, incoming[at], chip, rules, seen, effort
                ).run()
                real[at], neurons = own, _supported(own.lowered.neurons, model, chip)
        name, size, role = population.name, population.size, population.role
        groups.append(
            Group(name, model.name, size, role, neurons, model.trains, _peak(model, seen))
        )
    problems.raise_any()
    projections = (
        integers
        for edge, p in enumerate(network.projections)
        for integers in (real[p.target].edges[edge] if p.target in real else [p])
    )
    errors = {edge: error for own in real.values() for edge, error in own.weight_errors.items()}
    findings = Findings(
        tuple(own.facts for own in real.values()),
        tuple(errors[edge] for edge in sorted(errors)),
        (*network.notes, *(note for own in real.values() for note in own.notes)),
        calibrated=bool(observed) or any(p.ranges for p in network.populations),
        weight_bits=weight_bits,
    )
    circuit = Circuit(network.dt, tuple(groups), tuple(projections), network.nodes)
    return Quantised(network, circuit, findings, real)


def _peak(model: Model, seen: Observed | None) -> float:
    if isinstance(model, Dynamics):
        return model.spike_peak
    if model.trains:
        return model.trains.peak
    if seen and seen.peak:
        return seen.peak
    return ASSUMED.currents if model.role == "current" else ASSUMED.counts


def _supported(neurons: Neurons, model: Dynamics, chip: Chip) -> Neurons:
    if missing := [need for need in neurons.needs if need not in chip.arithmetic.features]:
        able = (c for c in builtin_chips() if {*neurons.needs} <= {*c.arithmetic.features})
        raise FitError(
            f"model {model.name!r} as set here needs {' and '.join(missing).replace('_', ' ')}, "
            f"which {chip.name} lacks; use chip={next(able).name!r}"
        )
    return neurons


def _require_formats(projections: Iterable[Projection], chip: Chip, rules: WeightRules) -> None:
    low, high = chip.arithmetic.lowest_weight_exponent, chip.arithmetic.highest_weight_exponent
    for projection in projections:
        if projection.format and not low <= projection.format.exponent <= high:
            raise FitError(
                f"edge {projection.name} has weight_exp {projection.format.exponent}, but "
                f"{chip.name} takes {low} to {high}; chip='lava' takes more"
            )
        if projection.format and projection.format.bits > rules.bits:
            raise FitError(
                f"edge {projection.name} has {projection.format.bits}-bit integer weights, "
                f"but only {rules.bits} are allowed; set its num_weight_bits"
            )
