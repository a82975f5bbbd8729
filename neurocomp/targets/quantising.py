"""From a `Network` to a `Circuit`, by asking the chip's target for each population."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurocomp.base.errors import FitError, Problems
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import Chip, builtin_chips
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.findings import Findings, PopulationFacts
from neurocomp.ir.model import Dynamics, Model, RealDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.observed import ASSUMED_COUNT, ASSUMED_CURRENT, Observed
from neurocomp.ir.projection import Projection
from neurocomp.targets.checking import check_lowered
from neurocomp.targets.registry import target_of
from neurocomp.targets.target import HELPER, Effort, Lowered, Request


@dataclass(frozen=True, eq=False)
class Quantised:
    """A circuit with the network that it came from, and how each real population was lowered."""

    network: Network
    circuit: Circuit
    findings: Findings
    populations: Mapping[int, Lowered]

    def integers(self, edge: int) -> Sequence[Projection]:
        """The projections that stand for an edge into a real-valued population."""
        return self.populations[self.network.projections[edge].target].edges[edge]

    def as_rounded(self, edge: int) -> list[Projection]:
        """An edge's integer weights, back in the user's units."""
        original = self.network.projections[edge]
        source, target = (
            self.network.populations[original.source].model,
            self.populations[original.target],
        )
        ports = self.network.populations[original.target].model.ports
        as_is = source.role == "current" or original.plasticity or original.port not in ports
        if as_is or target.formulas is None:
            return [original]
        (feed,) = target.formulas.feeds(original.port, False)
        per_weight, parts = feed.gain * target.scale * getattr(source, "spike_unit", 1), []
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
    """Lowers every population. Without `observed`, it takes the ranges that the nodes carry."""
    target, problems = target_of(chip), Problems(FitError)
    bits = min(chip.arithmetic.weight_bits, weight_bits or MAX_WEIGHT_BITS)
    if network.plastic and not target.learns:
        raise FitError(
            f"edge {network.plastic[0].name} learns, which {chip.name} cannot do; use "
            "chip='loihi1', or learn there first and take result.to_graph(graph, learning=False)"
        )
    incoming: list[list[int]] = [[] for _ in network.populations]
    for edge, projection in enumerate(network.projections):
        incoming[projection.target].append(edge)
    groups, lowered = [], dict[int, Lowered]()
    carried = [population.ranges for population in network.populations]
    ranges: Sequence[Observed | None] = observed or carried
    plan = target.plan(network, chip, ranges)
    for at, population in enumerate(network.populations):
        model, neurons, seen = population.model, None, ranges[at]
        if isinstance(model, Dynamics):
            request = Request(
                network, at, incoming[at], chip, bits, seen, efforts.get(at, {}), plan
            )
            with problems.at(f"node {population.name!r}"):
                lowered[at] = target.lower(request)
                neurons = _supported(lowered[at].neurons, model, chip)
            if neurons:
                check_lowered(lowered[at], request)
        name, size, role = population.name, population.size, population.role
        cap = target.input_cap if role in ("spikes", "poisson") else None
        peak = min(_peak(model, seen), cap or math.inf)
        groups.append(Group(name, model.name, size, role, neurons, model.trains, peak, cap=cap))
    problems.raise_any()
    projections = _with_helpers(network, lowered, groups)
    real = {
        at: own
        for at, own in lowered.items()
        if isinstance(network.populations[at].model, RealDynamics)
    }
    errors = {edge: error for own in real.values() for edge, error in own.weight_errors.items()}
    findings = Findings(
        tuple(_facts(network.populations[at].name, own) for at, own in real.items()),
        tuple(errors[edge] for edge in sorted(errors)),
        (*network.notes, *(note for own in real.values() for note in own.notes)),
        calibrated=bool(observed) or any(p.ranges for p in network.populations),
        weight_bits=weight_bits,
    )
    circuit = Circuit(network.dt, tuple(groups), tuple(projections), network.nodes)
    return Quantised(network, target.timed(circuit, chip), findings, real)


def _with_helpers(
    network: Network, lowered: Mapping[int, Lowered], groups: list[Group]
) -> list[Projection]:
    """All projections. Helpers are appended to `groups`, and so get their numbers."""
    places, projections = {}, []
    for at, own in lowered.items():
        if own.helper:
            places[at] = len(groups)
            groups.append(own.helper.group)
            projections += [replace(p, source=places[at]) for p in own.helper.projections]
    for edge, original in enumerate(network.projections):
        for part in lowered[original.target].edges[edge]:
            helped = part.target == HELPER
            projections.append(replace(part, target=places[original.target]) if helped else part)
    return projections


def _facts(name: str, lowered: Lowered) -> PopulationFacts:
    unit = next((view.unit for view in lowered.neurons.views.values()), None)
    realised = lowered.formulas.realised() if lowered.formulas else {}
    return PopulationFacts(
        name,
        None if unit is None else float(np.abs(unit).max()),
        {key: (float(times.min()), float(times.max())) for key, times in realised.items()},
        lowered.estimate,
        lowered.cause,
    )


def _peak(model: Model, seen: Observed | None) -> float:
    if isinstance(model, Dynamics):
        return model.spike_peak
    if model.trains:
        return model.trains.peak
    if seen and seen.peak:
        return seen.peak
    return ASSUMED_CURRENT if model.role == "current" else ASSUMED_COUNT


def _supported(neurons: Neurons, model: Dynamics, chip: Chip) -> Neurons:
    if missing := [need for need in neurons.needs if need not in chip.arithmetic.features]:
        able = (c for c in builtin_chips() if {*neurons.needs} <= {*c.arithmetic.features})
        raise FitError(
            f"model {model.name!r} as set here needs {' and '.join(missing).replace('_', ' ')}, "
            f"which {chip.name} lacks; use chip={next(able).name!r}"
        )
    return neurons
