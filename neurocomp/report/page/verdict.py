"""The first screen, in plain words: the headline figures, what went wrong and what to change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.base.units import counted, si, si_of, times
from neurocomp.cost.estimate import RIGHT_FOR, Cost
from neurocomp.fidelity.advice import IN_A_LOOP
from neurocomp.fidelity.behaviour import FEW_SPIKES, sensitive
from neurocomp.fidelity.search import DEFAULT_TOLERANCE
from neurocomp.report.costs import FIGURE_NAMES, with_processor_text
from neurocomp.report.page.evidence import Evidence

_NOTABLE_LOSS, _POOR_RECALL, _MOST_NAMED = 0.02, 0.5, 5
_CALIBRATE = "Compile with calibration= set to inputs like these"


class Card(NamedTuple):
    title: str
    value: str
    lines: list[str]
    is_bad: bool = False


class Problem(NamedTuple):
    """`elements` has the first of each population that it is about, by name."""

    what: str
    remedy: str
    elements: Mapping[str, int] = {}


def headline_cards(evidence: Evidence) -> list[Card]:
    cost = evidence.cost
    speed = [_range_text(cost, "latency_s", cost.latency_s, cost.latency_range_s)]
    speed.append(f"With a live input it {cost.pace_text()}." * (cost.keeps_up is not None))
    latency = Card(
        "The cores' time for one inference", si(cost.latency_s, "s"), speed, cost.keeps_up is False
    )
    return [_fit(evidence), _against_float(evidence), latency]


def _fit(evidence: Evidence) -> Card:
    mapping = evidence.program.mapping
    size = counted(int(mapping.circuit.is_neuron.sum()), "neuron")
    size += f" and {counted(mapping.traffic.n_synapses, 'synapse')}"
    if not mapping.target.knows_cores:
        lines = [
            f"{size} are within the documented limits. How many cores they take is not public."
        ]
        return Card(f"On {mapping.chip.name}", "Fits", lines)
    where = f"{counted(mapping.n_cores, 'core')} on {counted(mapping.n_chips, 'chip')}"
    named = mapping.circuit.nodes.populations
    relays = (at for at in mapping.circuit.on_chip if at not in named)
    added = sum(int(mapping.circuit.is_neuron[mapping.circuit.span(at)].sum()) for at in relays)
    lines = [
        f"{size} take {where}.",
        f"The compiler added {added:,} of those neurons." * bool(added),
    ]
    return Card(f"On {mapping.chip.name}", "Fits", lines)


def _spike_counts(evidence: Evidence) -> dict[int, tuple[int, int]]:
    """On the chip and in float."""
    single = {at: (int(evidence.spikes[at]), own) for at, own in evidence.float_spikes.items()}
    return single | evidence.bursts


def _deviations(evidence: Evidence) -> list[tuple[float, int]]:
    """How far each population is from float, the furthest first: in spikes, or in its trace."""
    found = [(error, at) for at, error in evidence.read_out_errors.items()]
    for at, (fired, wanted) in _spike_counts(evidence).items():
        gap = abs(fired - wanted)
        found.append((gap / max(wanted, 1) if gap > FEW_SPIKES else 0.0, at))
    return sorted(found, key=lambda entry: -entry[0])


def _beside_float(evidence: Evidence, at: int) -> str:
    name = evidence.program.circuit.populations[at].name
    if at in evidence.read_out_errors:
        error = evidence.read_out_errors[at]
        what = "running totals" if at in evidence.totalled else "traces"
        return f"The {what} of {name!r} that this page holds are {error:.1%} from float's (RMS)."
    fired, wanted = _spike_counts(evidence)[at]
    where = ", in the samples that this page holds" * (at in evidence.bursts)
    return f"{name!r} fired {counted(fired, 'time')} on the chip and {wanted:,} in float{where}."


def _lost_accuracy(evidence: Evidence) -> bool:
    chip, real = evidence.score, evidence.real_score
    return bool(chip and real and real.accuracy - chip.accuracy > _NOTABLE_LOSS)


def _against_float(evidence: Evidence) -> Card:
    score, real, run = evidence.score, evidence.real_score, evidence.run
    if score:
        cases = int(score.confusion.support.sum())
        lines = [
            f"The float network has {real.accuracy:.1%}." if real else evidence.why_no_float,
            f"Of {counted(cases, 'sample' if score.by_sample else 'step')}, "
            f"{score.confusion.unanswered.sum():,} got no answer.",
        ]
        value = f"{score.accuracy:.1%}"
        return Card("Accuracy on the chip", value, lines, _lost_accuracy(evidence))
    if not (deviations := _deviations(evidence)):
        return Card("Spikes on the chip", f"{run.counts.spikes:,}", [evidence.why_no_float])
    share, at = deviations[0]
    value = f"{share:.1%} apart" if share else "They agree"
    lead = "Furthest apart: " if share and len(deviations) > 1 else ""
    lines = [lead + _beside_float(evidence, at)]
    return Card("Chip against float", value, lines, share > DEFAULT_TOLERANCE)


def energy_cards(cost: Cost) -> list[Card]:
    figures = {
        "energy_j": cost.energy_range_j,
        "system_j": cost.system_range_j,
        "realtime_j": cost.realtime_range_j,
    }
    cards = []
    for (name, use), (figure, ends) in zip(RIGHT_FOR.items(), figures.items(), strict=True):
        value = getattr(cost, figure)
        lines = [_range_text(cost, figure, value, ends), f"For {use}."]
        if figure == "realtime_j" and cost.realtime_power_w:
            watts = filter(None, (si(cost.realtime_power_w, "W"), with_processor_text(cost)))
            lines.append(f"The power is {', or '.join(watts)}.")
        cards.append(Card(f"Energy for one inference: {name}", si(value, "J"), lines))
    return cards


def _range_text(
    cost: Cost, figure: str, value: float | None, ends: tuple[float, float] | None
) -> str:
    if not (value and ends):
        return "The figures that this needs are not public." * (value is None)
    low, high = (si_of(figure, end) for end in ends)
    if figure not in cost.validated:
        return f"Unvalidated: anywhere from {low} to {high}."
    return f"Expect {low} to {high} ({ends[0] / value:.2g} to {ends[1] / value:.2g} times this)."


def problems(evidence: Evidence, missed: Sequence[str]) -> list[Problem]:
    """`missed` are the user's own limits that the run did not meet."""
    found = [Problem(f"A limit was missed: {limit}.", "") for limit in missed]
    found += [*_out_of_range(evidence), *_unlike_float(evidence), *_poor_answers(evidence)]
    circuit = evidence.program.circuit
    named = sorted(circuit.nodes.populations)
    firing = (at for at in named if "spikes" in circuit.populations[at].variables)
    if silent := [at for at in firing if at in circuit.on_chip and not evidence.spikes[at]]:
        what = f"{circuit.populations[silent[0]].name!r} never fired."
        what += f" In all, {len(silent):,} populations did not." * (len(silent) > 1)
        remedy = "If that is not meant, check the inputs, the weights and the thresholds."
        found.append(Problem(what, remedy, _about(evidence, silent[:_MOST_NAMED])))
    if evidence.cost.keeps_up is False:
        remedy = _way_to_keep_up(evidence.cost)
        found.append(Problem(f"With a live input, the chip {evidence.cost.pace_text()}.", remedy))
    return found


def _way_to_keep_up(cost: Cost) -> str:
    waits = cost.system_latency_breakdown_s
    if waits.get("input", 0) > waits.get("cores", 0):
        return (
            f"Sending it the input spikes takes {si(waits['input'], 's')} for a sample. "
            "Send fewer; a bias with noise= can stand in for a Poisson drive."
        )
    return "A larger dt, fewer spikes or more cores (objective='latency') would give it more time."


def _poor_answers(evidence: Evidence) -> Iterator[Problem]:
    if not (score := evidence.score) or _lost_accuracy(evidence):
        return
    support, recall = score.confusion.support, score.confusion.recall
    if score.accuracy <= (guess := support.max() / support.sum()) < 1:
        what = f"The accuracy is no better than always giving one answer ({guess:.1%})."
        yield Problem(what, "Check the labels and the inputs, or train the network.")
    elif (missed := np.flatnonzero(recall < _POOR_RECALL)).size:
        listed = ", ".join(f"{recall[at]:.0%} of class {at}" for at in missed[:_MOST_NAMED])
        what = f"Some classes are mostly missed: it finds {listed}."
        yield Problem(what, "If they are rare, train with class_weight=.")


def _about(evidence: Evidence, populations: list[int]) -> dict[str, int]:
    circuit = evidence.program.circuit
    return {circuit.populations[at].name: int(circuit.starts[at]) for at in populations}


def _out_of_range(evidence: Evidence) -> Iterator[Problem]:
    circuit, tally = evidence.program.circuit, evidence.run.ledger.tally
    for counts, event in (
        (tally.overflows, "Sums overflowed and wrapped around"),
        (tally.saturations, "States saturated at the end of the chip's range"),
    ):
        if not (
            affected := np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        ):
            continue
        named = affected[:_MOST_NAMED]
        places = [
            f"{counted(counts[at], 'time')} in {circuit.populations[at].name!r}" for at in named
        ]
        places += [f"and in {len(affected) - len(named):,} more"] * (named != affected)
        if not any(circuit.on_chip[at].is_scaled for at in affected):
            remedy = "The network is given in the chip's integers; smaller weights would avoid it."
        elif evidence.run.options.get("overflow") == "raise":
            remedy = f"The run's check found no harm from it. {_CALIBRATE}, to make more room."
        else:
            remedy = f"It was not checked, so the results may be wrong. {_CALIBRATE}."
        yield Problem(f"{event}: {', '.join(places)}.", remedy, _about(evidence, named))


def _unlike_float(evidence: Evidence) -> Iterator[Problem]:
    findings = evidence.program.findings
    remedy = "nc.compare looks closer." if findings.calibrated else f"{_CALIBRATE}."
    if findings.weight_bits and findings.weight_bits < MAX_WEIGHT_BITS:
        remedy = f"Use more than weight_bits={findings.weight_bits}, or train for them with fit()."
    if _lost_accuracy(evidence) and evidence.score and evidence.real_score:
        lost = f"from {evidence.real_score.accuracy:.1%} in float to {evidence.score.accuracy:.1%}"
        yield Problem(f"In integers, the accuracy falls {lost}.", remedy)
    tolerance = findings.tolerance or DEFAULT_TOLERANCE
    if apart := [at for share, at in _deviations(evidence) if share > tolerance]:
        what = _beside_float(evidence, apart[0])
        what += f" In all, {len(apart):,} are over {tolerance:.0%} apart." * (len(apart) > 1)
        if apart[0] in sensitive(evidence.program.circuit):
            remedy = f"{IN_A_LOOP} So judge it by means over many inputs. {remedy}"
        yield Problem(what, remedy, _about(evidence, apart[:_MOST_NAMED]))


def changes(evidence: Evidence) -> list[str]:
    figure = evidence.advice.figure
    name = f"energy ({FIGURE_NAMES[figure]})" if figure.endswith("_j") else FIGURE_NAMES[figure]

    def effect(left: float) -> str:
        return f"{1 - left:.0%} less" if left <= 1 else f"{times(left)} the"

    return [
        f"{effect(own.after[figure] or 0)} {name}: {own.what}." for own in evidence.advice.changes
    ]
