"""The contract at compile time: integers that follow the float network, or a `FitError`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import positive_number
from neurocomp.base.errors import FitError, InputError
from neurocomp.base.limits import MAX_WEIGHT_BITS
from neurocomp.chips import Chip
from neurocomp.fidelity import advice
from neurocomp.fidelity.calibration import calibrate
from neurocomp.fidelity.coverage import Coverage
from neurocomp.fidelity.excerpts import settling_steps
from neurocomp.fidelity.input_ranges import counts_past_cap
from neurocomp.fidelity.learning import Learning
from neurocomp.fidelity.rehearsal import rehearsed
from neurocomp.fidelity.search import DEFAULT_TOLERANCE, Search
from neurocomp.ir.findings import PopulationFacts
from neurocomp.ir.model import RealDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.runtime.inputs import Batch, input_nodes, read_batch
from neurocomp.targets import target_of
from neurocomp.targets.quantising import Quantised, quantise
from neurocomp.targets.target import OwnCores

# Estimates are rough, and each run is checked. So only this many tolerances refuse unseen.
_HOPELESS = 9


class Faithful(NamedTuple):
    """`coverage` holds the inputs on which the circuit was checked."""

    quantised: Quantised
    observed: Sequence[Observed] | None
    coverage: Coverage


def read_tolerance(tolerance: Any, weight_bits: int | None) -> float | None:
    """Fewer bits than 8 are asked for in order to see their loss."""
    if tolerance is not None and (tolerance := positive_number(tolerance, "tolerance")) > 1:
        raise InputError(f"tolerance is {tolerance:g}; it is a share, as in 0.1 for 10%")
    return None if (weight_bits or MAX_WEIGHT_BITS) < MAX_WEIGHT_BITS else tolerance


def calibration_batch(network: Network, calibration: Any, seed: int) -> Batch | None:
    """A network of real-valued neurons that takes no input calibrates on its own activity."""
    if calibration is None and has_real_neurons(network) and not input_nodes(network):
        calibration = settling_steps(network)
    if isinstance(calibration, int | np.integer):
        return read_batch(network, None, int(calibration), seed=seed)
    if calibration is None or isinstance(calibration, Batch):
        return calibration
    return read_batch(network, calibration, None, seed=seed)


def faithful(
    network: Network,
    chip: Chip,
    batch: Batch | None,
    weight_bits: int | None,
    tolerance: float | None,
) -> Faithful:
    coverage = Coverage(network)
    if batch is None or not has_real_neurons(network):
        for_traffic = batch and not isinstance(target_of(chip), OwnCores)
        observed = calibrate(network, batch) if batch and for_traffic else None
        quantised = quantise(network, chip, observed, weight_bits)
        quantised, passed = rehearsed(quantised, chip, weight_bits, tolerance or DEFAULT_TOLERANCE)
        if not passed:
            _require_hope(quantised, chip, weight_bits, tolerance)
        findings = replace(quantised.findings, tolerance=tolerance)
        return Faithful(replace(quantised, findings=findings), observed, coverage)

    if tolerance and (problems := [*counts_past_cap(batch, network, chip)]):
        raise FitError(*problems)
    search = Search.on(network, batch, weight_bits, tolerance or DEFAULT_TOLERANCE)
    quantised, verdict, *_ = search.best(chip)
    if tolerance and verdict.wrong(tolerance):
        problem = advice.what_went_wrong(network, quantised.findings, verdict, tolerance)
        raise FitError(f"{problem}; {advice.other_ways(search, chip, verdict)}")
    brief = search.reference.batch
    populations = (
        replace(facts, measured=verdict.of(at).error, chance=verdict.of(at).chance)
        for at, facts in zip(quantised.populations, quantised.findings.populations, strict=True)
    )
    findings = replace(
        quantised.findings,
        populations=tuple(populations),
        tolerance=tolerance,
        checked_on=(brief.samples, brief.steps),
        notes=(*quantised.findings.notes, *map(_scatter_note, verdict.learning)),
    )
    if tolerance and not verdict.chaotic(tolerance):  # Else the run is to say so.
        # Fresh inputs get a check of their own, however much they resemble these.
        ample = verdict.worst <= tolerance / 3 and not input_nodes(network)
        coverage.add(coverage.profile(batch), brief.steps, ample)
    return Faithful(replace(quantised, findings=findings), search.observed, coverage)


def _scatter_note(own: Learning) -> str:
    return (
        f"the weights of {own.edge} ended {own.deviation.error:.0%} of their rms change away from "
        f"float's, as {own.cause}"
    )


def has_real_neurons(network: Network) -> bool:
    return any(isinstance(population.model, RealDynamics) for population in network.populations)


def _hopeless(quantised: Quantised, tolerance: float) -> list[PopulationFacts]:
    facts = quantised.findings.populations
    return [own for own in facts if (own.estimate or 0) > _HOPELESS * tolerance]


def _require_hope(
    quantised: Quantised, chip: Chip, weight_bits: int | None, tolerance: float | None
) -> None:
    if not tolerance or not (lost := _hopeless(quantised, tolerance)):
        return
    network, abler, helps = quantised.network, advice.abler_chip(chip), False
    with suppress(FitError):
        helps = bool(
            abler and not _hopeless(quantise(network, abler, None, weight_bits), tolerance)
        )
    raise FitError(*(advice.estimated_loss(network, chip, facts, helps) for facts in lost))
