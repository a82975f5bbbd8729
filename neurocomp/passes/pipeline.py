"""From a `Network` to a checked mapping: the passes, by name and in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.fidelity.contract import Faithful, faithful
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import Findings
from neurocomp.ir.network import Network
from neurocomp.ir.retiming import retime
from neurocomp.mapping.check import check_mapping
from neurocomp.mapping.layout import Mapping
from neurocomp.mapping.mapper import map_circuit, on_given_cores
from neurocomp.mapping.packing import FanOutError
from neurocomp.mapping.search import Objective
from neurocomp.passes.relays import fan_out_refusal, relay_fan_out, relay_long_delays
from neurocomp.runtime.inputs import Batch
from neurocomp.targets import target_of
from neurocomp.targets.target import OwnCores

_ASSUMED_RATE = 0.05  # Spikes per neuron and step, without calibration.
_FAN_OUT_TRIES = 16


@dataclass
class Compilation:
    """What was asked for, and then what the passes have made of it."""

    network: Network
    chip: Chip
    calibration: Batch | None
    tolerance: float | None
    weight_bits: int | None
    objective: Objective
    max_cores: float
    seed: int
    faithful: Faithful = field(init=False)
    findings: Findings = field(init=False)
    circuit: Circuit = field(init=False)
    mapping: Mapping = field(init=False)
    usage: dict[str, Array] = field(init=False)

    def take(self, circuit: Circuit) -> None:
        """Every pass that makes a new circuit hands it over here, to be verified."""
        if circuit is not vars(self).get("circuit"):
            circuit.verify()
            target_of(self.chip).verify(circuit)
            self.circuit = circuit


class Pass(NamedTuple):
    """One step of compiling. `name` is what a progress display shows."""

    name: str
    run: Callable[[Compilation], None]


def _count_neurons(job: Compilation) -> None:
    """Refuses at once what the neurons alone rule out."""
    neurons = sum(p.size for p in job.network.populations if p.role == "neurons")
    if (cores := math.ceil(neurons / (job.chip.core.compartments or math.inf))) > job.max_cores:
        raise FitError(
            f"the network needs at least {cores:,} cores of {job.chip.name} for its {neurons:,} "
            f"neurons, but only {job.max_cores:,.0f} are allowed; allow more, or use fewer "
            "compartments"
        )


def _quantise(job: Compilation) -> None:
    job.faithful = faithful(job.network, job.chip, job.calibration, job.weight_bits, job.tolerance)
    job.findings = job.faithful.quantised.findings
    job.take(job.faithful.quantised.circuit)


def _retime(job: Compilation) -> None:
    if not isinstance(target_of(job.chip), OwnCores):
        job.take(retime(job.circuit))


def _relay(job: Compilation) -> None:
    job.take(relay_long_delays(job.circuit, job.chip))


def _map(job: Compilation) -> None:
    if isinstance(target := target_of(job.chip), OwnCores):
        circuit, core = target.arrange(job.circuit, job.chip, job.max_cores)
        job.take(circuit)
        job.mapping = on_given_cores(circuit, job.chip, core, _rates(job), job.seed)
    else:
        _pack(job)


def _pack(job: Compilation) -> None:
    """Only mapping shows whose fan-out is too large, so that is relayed on the way."""
    for tries_left in range(_FAN_OUT_TRIES, -1, -1):
        try:
            options = job.objective, job.max_cores, job.seed
            job.mapping = map_circuit(job.circuit, job.chip, _rates(job), *options)
            break
        except FanOutError as error:
            worst, *others = error.ways
            relayed = relay_fan_out(job.circuit, job.chip, worst, error.ways[worst])
            if relayed is None or not tries_left:
                raise fan_out_refusal(job.circuit, worst, str(error)) from None
            for other in others:
                relayed = relay_fan_out(relayed, job.chip, other, error.ways[other]) or relayed
            job.take(relayed)
    if len(job.circuit.populations) > len(job.network.populations):
        note = "relays carry the spikes whose delay or fan-out is beyond a core's reach"
        job.findings = replace(job.findings, notes=(*job.findings.notes, note))


def _rates(job: Compilation) -> Array:
    circuit, observed = job.circuit, job.faithful.observed
    rates = np.zeros(circuit.starts[-1])
    for at, group in enumerate(circuit.populations):
        if "spikes" not in group.variables:
            continue
        if observed and at < len(observed):
            rates[circuit.span(at)] = observed[at].rates
        elif group.trains:
            rates[circuit.span(at)] = group.trains.highest_mean
        else:
            rates[circuit.span(at)] = _ASSUMED_RATE
    return rates


def _check(job: Compilation) -> None:
    job.usage = check_mapping(job.mapping)


PASSES = (
    Pass("counting neurons", _count_neurons),
    Pass("quantising", _quantise),
    Pass("retiming", _retime),
    Pass("relaying long delays", _relay),
    Pass("mapping", _map),
    Pass("checking", _check),
)
