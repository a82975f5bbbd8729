"""Reads edges that learn, and gathers them into projections."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array, first_fraction, numbers, whole_number
from neurocomp.base.errors import GraphError, Problems
from neurocomp.frontend.nodes import NodeSpec
from neurocomp.ir.model import Encoding, IntegerDynamics
from neurocomp.ir.network import Population
from neurocomp.ir.nodes import Node, PlasticEdge
from neurocomp.ir.plasticity import TAG_LIMITS, Plasticity
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.rule import TARGET_TRACES, TRACES, Rule
from neurocomp.ir.stdp import REWARD_PORT, STDP
from neurocomp.ir.weights import Dense, Kernel, Sparse, Weights, in_synapse_order

RULE_ATTRIBUTES = ("tag_1", "tag_2", "graded_spike_cfg")


def learns(given: Mapping[Any, Any]) -> bool:
    return given.get("learning") is not None and given["learning"] is not False


def third_factor_ports(target: NodeSpec) -> tuple[str, ...]:
    """The ports of a node that lead to the rules of its synapses, and not into its neurons."""
    ports = TARGET_TRACES if issubclass(target.model, IntegerDynamics) else (REWARD_PORT,)
    return tuple(port for port in ports if port not in target.model.ports)


class Learnable(NamedTuple):
    """`loss` says what was dropped of the weights, if anything."""

    weights: Weights
    format: WeightFormat | None
    plasticity: Plasticity
    loss: str | None = None


def read_plastic(
    given: Mapping[Any, Any], weights: Weights, encoding: Encoding | None, dt: float
) -> Learnable:
    """Every entry of a dense matrix is a synapse, and every stored one of a sparse matrix."""
    rule = given["learning"]
    if not isinstance(rule, Rule | STDP):
        raise GraphError(
            f"learning is {rule!r}; it must be an nc.STDP, or an nc.Rule, which takes the "
            "arguments of Lava's rules"
        )
    if isinstance(weights, Kernel):
        raise GraphError("a convolution cannot learn; give its synapses as a sparse matrix")
    if not weights.values.size:
        raise GraphError("it learns, but its sparse matrix stores no synapse; store zeros in it")
    if isinstance(rule, Rule) != (encoding is not None):
        raise GraphError(
            "nc.Rule is in a chip's integers, for edges into loihi_* models, and nc.STDP in your "
            "own units, for edges into float models; use the other"
        )
    values = in_synapse_order(weights)
    if isinstance(rule, STDP):
        stored, loss, plasticity = None, None, _in_own_units(rule, values, dt)
    else:
        assert encoding is not None
        (kept, stored, loss), limits = encoding.encode_plastic(values, given)
        tags = {
            name: _tags(name, given[name], weights) for name in ("tag_1", "tag_2") if name in given
        }
        graded = whole_number(given.get("graded_spike_cfg", 0), "graded_spike_cfg", 0, 3)
        plasticity = Plasticity(rule, {"weights": kept, **tags}, limits, graded=graded)
    return Learnable(plasticity.at_peak(weights), stored, plasticity, loss)


def _in_own_units(rule: STDP, values: Array, dt: float) -> Plasticity:
    for name, tau in rule.time_constants.items():
        if tau < dt * (1 - 1e-6):
            raise GraphError(
                f"{name} is {tau:g} ms, below the step dt = {dt:g} ms; times are in ms, not seconds"
            )
    slack = 1e-6 * (rule.w_max - rule.w_min)
    if values.min() < rule.w_min - slack or values.max() > rule.w_max + slack:
        raise GraphError(
            f"its weights run from {values.min():g} to {values.max():g}, but STDP holds them from "
            f"{rule.w_min:g} to {rule.w_max:g}"
        )
    limits = rule.w_min, rule.w_max
    return Plasticity(rule, {"weights": np.clip(values.astype(np.float64), *limits)}, limits)


def _tags(name: str, given: Any, weights: Weights) -> Array:
    listed = weights.with_values(np.ones(weights.values.shape)).to_sparse()
    table = sparse.csr_matrix(given) if sparse.issparse(given) else numbers(given, name)
    if table.shape not in ((), weights.shape):
        raise GraphError(f"{name} has shape {table.shape}; give one value, or {weights.shape}")
    values = np.ravel(table[listed.targets, listed.sources] if table.shape else table)
    low, high = TAG_LIMITS["t" if name == "tag_1" else "d"]
    if (
        first_fraction(numbers(values, name)) is not None
        or values.min() < low
        or values.max() > high
    ):
        raise GraphError(f"{name} must hold whole numbers from {low} to {high}")
    return np.resize(values, len(listed.values)).astype(np.int16)


class Placed(NamedTuple):
    """An edge that learns. Its projection lies between the nodes, and has no ends yet."""

    source: Hashable
    target: Hashable
    key: Hashable
    projection: Projection


def plastic_projections(
    edges: Sequence[Placed], places: Mapping[Hashable, Node], populations: Sequence[Population]
) -> tuple[list[Projection], list[PlasticEdge]]:
    """Edges between fused neurons share a projection if they learn alike."""
    alike: dict[Any, list[Placed]] = defaultdict(list)
    parallel = Counter[Any]()
    for edge in edges:
        p, ends = edge.projection, (places[edge.source].population, places[edge.target].population)
        own = p.learning
        kind = p.port, p.delay, p.format, own.rule, own.graded, tuple(own.start), parallel[edge[:2]]
        parallel[edge[:2]] += 1
        alike[ends, kind].append(edge)
    projections, named = list[Projection](), list[PlasticEdge]()
    for ((source, target), _), members in alike.items():
        named += [PlasticEdge(*edge[:3], len(projections)) for edge in members]
        joined, shape = members[0].projection, (populations[target].size, populations[source].size)
        if joined.weights.shape != shape:
            name = f"{populations[source].name} → {populations[target].name}"
            joined = replace(_joined(members, places, shape), name=name)
        projections.append(replace(joined, source=source, target=target))
    return projections, named


def _joined(
    members: Sequence[Placed], places: Mapping[Hashable, Node], shape: tuple[int, int]
) -> Projection:
    listed = [(edge, edge.projection.weights.to_sparse()) for edge in members]
    sources = np.concatenate([own.sources + places[edge.source].start for edge, own in listed])
    targets = np.concatenate([own.targets + places[edge.target].start for edge, own in listed])
    order, first = np.lexsort((targets, sources)), members[0].projection
    start = {
        name: np.concatenate([edge.projection.learning.start[name] for edge in members])[order]
        for name in first.learning.start
    }
    plasticity = replace(first.learning, start=start)
    pattern: Weights = Sparse.from_sorted(order, targets[order], sources[order], shape)
    if len(order) == shape[0] * shape[1]:
        pattern = Dense(np.zeros(shape))
    return replace(first, weights=plasticity.at_peak(pattern), plasticity=plasticity)


def with_third_factors(
    projections: Sequence[Projection], populations: Sequence[Population], problems: Problems
) -> list[Projection]:
    """Tells each rule which of its target's ports it reads. A port that none reads is a mistake."""
    fed = {
        (p.target, p.port): p
        for p in projections
        if p.port not in populations[p.target].model.ports
    }
    found, read = [], set()
    for p in projections:
        if p.plasticity:
            rule = p.plasticity.rule
            if isinstance(rule, STDP):
                wanted = [REWARD_PORT] * bool(rule.tau_eligibility)
            else:
                wanted = [trace for trace in TARGET_TRACES if not rule.impulse(trace)]
                if len(wanted) < len(TARGET_TRACES):  # So that it stays one of Lava's kinds.
                    wanted = [x for x in wanted if x in (factor.name for factor in rule.factors)]
            ports = tuple(port for port in wanted if (p.target, port) in fed)
            read |= {(p.target, port) for port in ports}
            p = replace(p, plasticity=replace(p.plasticity, third_factors=ports))
            problems.found += [f"edge {p.name}: {problem}" for problem in _problems(p, populations)]
        found.append(p)
    for p in (p for port, p in fed.items() if port not in read):
        needs = "a tau_eligibility" if p.port == REWARD_PORT else f"no {p.port}_impulse"
        problems.add(
            f"edge {p.name}: the port {p.port!r} leads to the rules of the edges into its target, "
            f"but none of them learns by a rule with {needs}"
        )
    return found


def _problems(projection: Projection, populations: Sequence[Population]) -> Iterator[str]:
    source, target = populations[projection.source], populations[projection.target]
    rule = projection.learning.rule
    if "spikes" not in target.variables:
        yield "it learns from its target's spikes, but a read-out has none"
    if projection.port not in target.model.ports:
        yield "an edge that carries a third factor cannot learn"
    if not isinstance(rule, STDP):
        return
    if rule.tau_eligibility and not projection.learning.third_factors:
        yield f"it learns only when rewarded; add an edge into its target with port={REWARD_PORT!r}"
    graded = any(getattr(end.model, "graded", False) for end in (source, target))
    if projection.learning.pairs_spikes and (graded or (source.trains and source.trains.peak > 1)):
        yield "STDP pairs single spikes, but one of its ends sends several in a step, or a value"


def silent_traces(projection: Projection) -> Iterator[str]:
    """Notes on traces that a rule multiplies by, and that nothing ever changes."""
    plasticity = projection.learning
    if isinstance(plasticity.rule, Rule):
        bare = {factor.name for factor in plasticity.rule.factors if not factor.offset}
        for name in sorted(bare & {*TRACES} - plasticity.traces.keys()):
            yield f"in the rule of {projection.name}, {name} has no impulse or input, and stays 0"
