"""Xylo as a `Target`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import WeightFormat
from neurocomp.ir.weights import events_into
from neurocomp.targets.plain import key_problems, refuse
from neurocomp.targets.target import (
    Effort,
    Grid,
    Lowered,
    Means,
    Relay,
    Request,
    Target,
    Work,
    another_family,
)
from neurocomp.targets.xylo import check, layout
from neurocomp.targets.xylo.lif import ABILITY, XyloForm, common_shift
from neurocomp.targets.xylo.neuron import MOST_INPUT_SPIKES, XyloLif

_CYCLES = ("hidden_neuron", "output_neuron", "input_synapse", "hidden_synapse", "output_synapse")
_PRICES = ("clock_mhz", "idle_uw", "busy_uw", *(f"{name}_cycles" for name in _CYCLES))


class Xylo(Target):
    """Xylo-Audio 2 and 3, and Xylo-IMU. Each is a single core."""

    name = "xylo"
    input_cap = MOST_INPUT_SPIKES
    slowest_decay_steps = 0
    outputs_apart = True

    def plan(self, network: Network, chip: Chip, seen: Sequence[Observed | None]) -> int:
        """The shift of all weights."""
        sizes = dict.fromkeys(("neurons", "spikes", "poisson", "current"), 0)
        for population in network.populations:
            sizes[population.role] += population.size
        most = chip.limits["hidden_neurons"] + chip.limits["outputs"]
        if (inputs := sizes["spikes"] + sizes["poisson"]) > chip.limits["inputs"]:
            raise FitError(
                f"it needs {inputs:,} inputs, but {chip.name} has {chip.limits['inputs']}"
            )
        if sizes["neurons"] > most:
            raise FitError(f"it needs {sizes['neurons']:,} neurons, but {chip.name} has {most:,}")
        forms = []
        for at in (at for at, p in enumerate(network.populations) if p.role == "neurons"):
            with suppress(FitError):  # `lower` says so, with the node's name.
                forms.append(XyloForm(Request.of(network, at, chip, seen[at])))
        return common_shift(forms)

    def lower(self, request: Request) -> Lowered:
        model, projections = request.population.model, request.network.projections
        if isinstance(model, XyloLif):
            currents = [projections[at].format is None for at in request.edges]
            refuse({"an input of currents": currents}, request.chip, ABILITY)
            edges = {at: [projections[at]] for at in request.edges}
            return Lowered(model.lower(request.chip.arithmetic), edges)
        if isinstance(model, IntegerDynamics):
            raise another_family(model)
        return XyloForm(request).lower(request.plan)

    def weight_grid(self, stored: WeightFormat) -> Grid:
        unit, most = 2.0**stored.exponent, 2 ** (stored.bits - 1) - 1
        return Grid(unit, -most * unit, most * unit)

    def relay(self, chip: Chip, size: int) -> Relay:
        raise FitError(f"{chip.name} makes its own relays; leave longest_delay_steps out")

    def native(self, network: Network, at: int, chip: Chip) -> dict[str, Any]:
        return XyloForm(Request.of(network, at, chip)).native()

    def timed(self, circuit: Circuit, chip: Chip) -> Circuit:
        return layout.timed(circuit, chip)

    def arrange(self, circuit: Circuit, chip: Chip, max_cores: float) -> tuple[Circuit, Array]:
        circuit = layout.arranged(circuit, chip)
        return circuit, circuit.is_neuron.astype(np.int32) - 1

    def census(self, circuit: Circuit, core: Array, chip: Chip) -> dict[str, Array]:
        if core.max() > 0:
            raise FitError(f"{chip.name} has one core")
        return check.census(circuit, chip)

    def chip_problems(self, chip: Chip) -> Sequence[str]:
        problems = key_problems(chip, check.LIMITS, _PRICES)
        if not problems and not chip.prices["clock_mhz"] > 0:
            problems.append("clock_mhz must be above 0")
        return problems

    def means(self, chip: Chip) -> Sequence[Means]:
        return Means(0.2, {"follows": 0.0}), Means(0.2, {"follows": 1.0})

    def trim(self, chip: Chip, factor: float) -> Effort | None:
        return {"trim": factor}

    def work(self, circuit: Circuit, chip: Chip, sent: Array, steps: int) -> Work:
        """The clock cycles of each neuron, and of each synapse that a spike reaches."""
        prices, outputs = chip.prices, layout.outputs_of(circuit)
        updates, events = np.zeros((2, len(sent)))
        for at in circuit.on_chip:
            kind = "output" if at in outputs else "hidden"
            updates[circuit.span(at)] = steps * prices[f"{kind}_neuron_cycles"]
        for p in circuit.synaptic:
            kind = "hidden" if p.source in circuit.on_chip else "input"
            cycles = prices[f"{'output' if p.target in outputs else kind}_synapse_cycles"]
            events[circuit.span(p.target)] += cycles * events_into(
                p.weights, sent[circuit.span(p.source)]
            )
        per_cycle = 1e-6 / prices["clock_mhz"]
        seconds = {"neurons": updates * per_cycle, "synapses": events * per_cycle}
        evidence = dict.fromkeys(seconds, "busy_uw") | {"static": "idle_uw", "latency": "hidden"}
        return Work(seconds, {}, prices["busy_uw"] * 1e-6, prices["idle_uw"] * 1e-6, evidence)
