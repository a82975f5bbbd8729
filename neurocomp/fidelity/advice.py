"""Words a broken contract: which population, why, and a way out that was tried."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

from neurocomp.base.errors import FitError, RangeError
from neurocomp.chips import Chip, builtin_chips
from neurocomp.fidelity.behaviour import Deviation, Wiring
from neurocomp.fidelity.reference import Verdict
from neurocomp.fidelity.search import Search
from neurocomp.ir.findings import Findings, PopulationFacts
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.models.lif import ENDLESS
from neurocomp.targets import target_of

_WELL_RESOLVED = 0.05  # A time constant of this share of the slowest is held within 2.5%.
_MOST_NAMED = 8
IN_A_LOOP = (
    "In a loop, or where an edge learns, one moved spike changes all later ones, in float too."
)


def what_went_wrong(
    network: Network, findings: Findings, verdict: Verdict, tolerance: float
) -> str:
    wiring = Wiring.of(network)
    at = wiring.first(verdict.wrong(tolerance))
    name = network.populations[at].name
    if at in verdict.wrapped:
        what = "state meets the end of the chip's range" if at in verdict.saturated else None
        return f"node {name!r}: its " + (what or "input overflows the chip's accumulator")
    for own in verdict.learning:
        if own.deviation.population == at and own.deviation.exceeds(tolerance):
            return own.problem(tolerance)
    upstream = {network.populations[own].name for own in wiring.upstream({at})}
    if at_fault := verdict.of(at).at_fault:
        upstream = {name}
    facts = [facts for facts in findings.populations if facts.name in upstream]
    worst = max(facts, key=lambda own: (own.estimate or 0) * (4 if own.name == name else 1))
    counts = [
        d.spikes for d in verdict.deviations if d.spikes and d.population in wiring.upstream({at})
    ]
    after_spikes, chip_fired = bool(counts), any(found for _, found in counts)
    well_rounded = (worst.estimate or 0) < tolerance / 10
    learnt = [own for own in verdict.learning if own.deviation.population in wiring.upstream({at})]
    if at in verdict.saturated:
        cause = "its state meets the end of the chip's range"
    elif verdict.of(at).is_at_rest and not chip_fired:
        cause = "the bias that makes up for its rounded decays holds it off rest in silence"
    elif learnt and not at_fault and (well_rounded or any(own.has_a_clear_cause for own in learnt)):
        edge = max(learnt, key=lambda own: (own.has_a_clear_cause, own.deviation.error))
        cause = f"on edge {edge.edge}, {edge.cause}"
    elif after_spikes and well_rounded and not (verdict.of(at).spikes or at_fault):
        cause = "rounding moves some of the spikes before it by a step or more"
    elif worst.name == name:
        cause = worst.cause
    else:
        cause = f"in {worst.name!r}, {worst.cause}"
    return (
        f"{_against_float(network, verdict.of(at))}, past the tolerance of {tolerance:.3g}; "
        f"the likeliest cause is that {cause}"
    )


def chaos_warning(network: Network, found: list[Deviation]) -> str:
    worst = sorted(found, key=lambda own: -own.error)
    named = [_against_float(network, own) for own in worst[:_MOST_NAMED]]
    named += [f"and likewise {len(worst) - _MOST_NAMED:,} more"] * (len(worst) > _MOST_NAMED)
    return (
        f"{'; '.join(named)}, in the steps that were checked. That is within chance. "
        f"{IN_A_LOOP} Judge this network by means over many inputs, not by one run"
    )


def _against_float(network: Network, own: Deviation) -> str:
    name = network.populations[own.population].name
    return f"node {name!r}: {own} {'from' if own.spikes is None else 'in'} float"


def keeps_contract(search: Search, chip: Chip) -> bool:
    with suppress(FitError, RangeError):
        return not search.best(chip).verdict.wrong(search.tolerance)
    return False


def other_ways(search: Search, chip: Chip, verdict: Verdict) -> str:
    """For a network that calibration does not save."""
    ways = [f"chip={other.name!r}" for other in _abler_chips(chip) if keeps_contract(search, other)]
    ways += larger_step(search.reference.network, chip)
    if _total_would_do(search, chip, verdict):
        ways.append("answer_by='total' on the graph if only its sum over time matters")
    if not verdict.wrapped and verdict.worst < 0.7:
        ways.append(f"tolerance={math.ceil(verdict.worst * 24) / 20:g}")
    return listed(ways)


def _total_would_do(search: Search, chip: Chip, verdict: Verdict) -> bool:
    network = search.reference.network
    wrong = verdict.wrong(search.tolerance)
    if network.nodes.answer_by != "sum" or any(verdict.of(at).spikes for at in wrong):
        return False
    totalled = replace(network, nodes=replace(network.nodes, answer_by="total"))
    return keeps_contract(
        replace(search, reference=replace(search.reference, network=totalled)), chip
    )


def estimated_loss(network: Network, chip: Chip, facts: PopulationFacts, abler: bool) -> str:
    """For a network whose inputs are not known. `abler` says that another chip would do."""
    ways = [f"chip={other.name!r}" for other in _abler_chips(chip) if abler]
    ways += [*larger_step(network, chip), "calibration= to measure the error on your inputs"]
    return (
        f"node {facts.name!r}: {facts.cause}, which puts it an estimated "
        f"{min(facts.estimate or 0, 1):.0%} or more off float; {listed(ways)}"
    )


def listed(ways: list[str]) -> str:
    last = "tolerance=None to take what rounding gives"
    return f"use {', '.join(ways)}, or {last}" if ways else f"use {last}"


def _abler_chips(chip: Chip) -> list[Chip]:
    """The first built-in chip with programmable neurons, for one that has none."""
    able = [c for c in builtin_chips() if "programmable_neurons" in c.arithmetic.features]
    return [] if "programmable_neurons" in chip.arithmetic.features else able[:1]


def larger_step(network: Network, chip: Chip) -> list[str]:
    """A step at which every decay is well resolved, if the fastest of them still allows it."""
    models = (p.model for p in network.populations if isinstance(p.model, RealDynamics))
    times = [tau[tau > 0] for model in models for tau in model.time_constants.values()]
    # No step resolves the time constant that stands for no decay.
    if (
        not (times and target_of(chip).slowest_decay_steps)
        or max(tau.max() for tau in times) > ENDLESS * network.dt / 2
    ):
        return []
    resolved_steps = _WELL_RESOLVED * target_of(chip).slowest_decay_steps
    wanted = max(float(tau.max()) for tau in times) / resolved_steps
    step = min(wanted, min(float(tau.min()) for tau in times) / 2)
    return [f"a larger dt (about {step:.2g} ms)"] if step >= max(2 * network.dt, wanted / 3) else []


def abler_chip(chip: Chip) -> Chip | None:
    return next(iter(_abler_chips(chip)), None)
