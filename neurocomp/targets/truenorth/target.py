"""TrueNorth as a `Target`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.network import Network
from neurocomp.ir.neurons import int32_registers
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import Projection
from neurocomp.ir.retiming import retime
from neurocomp.targets.plain import key_problems, refuse, started_early
from neurocomp.targets.target import Effort, Lowered, Means, Relay, Request, Target, another_family
from neurocomp.targets.truenorth.copies import with_copies
from neurocomp.targets.truenorth.crossbars import Crossbars
from neurocomp.targets.truenorth.lif import ABILITY, TrueNorthForm
from neurocomp.targets.truenorth.neuron import (
    AXON_TYPES,
    CHANCE_WEIGHTS,
    LARGEST_POTENTIAL,
    SETTINGS,
    TrueNorthAxon,
    TrueNorthNeuron,
    truenorth_neurons,
)
from neurocomp.targets.truenorth.weights import STORED

_GIVEN = (TrueNorthAxon, TrueNorthNeuron)
_MEANS = (
    Means(0.2, {"fine": True}),
    Means(0.3, {"level": 0.25}),
    Means(0.3, {"level": 0.75}),
    Means(0.5, {"depth": 0.5}),
    Means(0.5, {"split": True}),
    Means(0.5, {"split": False}),
)


class TrueNorth(Target):
    """IBM's TrueNorth. Only networks in its own integers use its stochastic modes."""

    name = "truenorth"
    input_cap = 1
    slowest_decay_steps = 0

    def plan(
        self, network: Network, chip: Chip, seen: Sequence[Observed | None]
    ) -> Sequence[Observed | None]:
        """Partial sums go by their sources' rates."""
        models = [p.model for p in network.populations if p.role == "neurons"]
        if len({isinstance(model, _GIVEN) for model in models}) > 1:
            raise FitError("nodes in TrueNorth's own integers cannot be mixed with others")
        return seen

    def lower(self, request: Request) -> Lowered:
        model = request.population.model
        if isinstance(model, _GIVEN):
            edges = {
                at: _as_given(request, request.network.projections[at]) for at in request.edges
            }
            return Lowered(model.lower(request.chip.arithmetic), edges)
        if isinstance(model, IntegerDynamics):
            raise another_family(model)
        return TrueNorthForm(request).lower()

    def relay(self, chip: Chip, size: int) -> Relay:
        return Relay("relay", truenorth_neurons({}, {}), 1, STORED)

    def verify(self, circuit: Circuit) -> None:
        """`census` holds the weights to their range."""

    def native(self, network: Network, at: int, chip: Chip) -> dict[str, Any]:
        return TrueNorthForm(Request.of(network, at, chip)).native()

    def timed(self, circuit: Circuit, chip: Chip) -> Circuit:
        """The host sends to any tick, and an axon acts in the tick in which it is reached."""
        circuit = retime(
            circuit, lambda p: p.source not in circuit.on_chip or circuit.is_line(p.source)
        )
        groups = (_started(circuit, at, group) for at, group in enumerate(circuit.populations))
        return replace(circuit, populations=tuple(groups))

    def arrange(self, circuit: Circuit, chip: Chip, max_cores: float) -> tuple[Circuit, Array]:
        if not any("core" in neurons.registers for neurons in circuit.on_chip.values()):
            return with_copies(circuit, chip, max_cores)
        core = np.full(circuit.starts[-1], -1, np.int32)
        for at, neurons in circuit.on_chip.items():
            if "core" not in neurons.registers:
                raise FitError(f"a delay is longer than {chip.core.longest_delay_steps} ticks")
            core[circuit.span(at)] = neurons.registers["core"]
        used, core[core >= 0] = np.unique(core[core >= 0], return_inverse=True)
        if len(used) > max_cores:
            raise FitError(
                f"the network has {len(used):,} cores, but only {max_cores:,.0f} are allowed"
            )
        return circuit, core

    def census(self, circuit: Circuit, core: Array, chip: Chip) -> dict[str, Array]:
        wanted = {*SETTINGS} - {"leak"} | {"bias"}
        neurons = (own for own in circuit.on_chip.values() if own.compartments)
        if circuit.injected or not all(wanted <= own.registers.keys() for own in neurons):
            raise FitError("it holds something other than TrueNorth's neurons and synapses")
        return Crossbars(circuit, core).census(chip)

    def chip_problems(self, chip: Chip) -> Sequence[str]:
        return key_problems(chip, (), ("whole_chip_mw",))

    def means(self, chip: Chip) -> Sequence[Means]:
        return _MEANS

    def trim(self, chip: Chip, factor: float) -> Effort | None:
        return {"trim": factor}


def _as_given(request: Request, edge: Projection) -> list[Projection]:
    """The synapses of each type of axon apart."""
    refuse({"an input of currents": edge.format is None}, request.chip, ABILITY)
    source = request.network.populations[edge.source].model
    if edge.port in CHANCE_WEIGHTS:
        if not getattr(request.population.model.p, edge.port).any():
            raise FitError(
                f"edge {edge.name} leads to the weight {edge.port}, which its node lacks"
            )
        if not np.isin(edge.weights.values, (0, 1)).all():
            raise FitError(f"edge {edge.name} counts spikes for {edge.port}; give it weights of 1")
        edge = replace(edge, axon_type=CHANCE_WEIGHTS.index(edge.port))
    if not isinstance(source, TrueNorthAxon):
        return [edge]
    if edge.longest_delay:
        raise FitError(f"edge {edge.name} is a crossbar, and so needs delay=0")
    listed = edge.weights.to_sparse()
    types = source.p.axon_type.take(listed.sources, mode="clip")
    if edge.port in CHANCE_WEIGHTS and (types[listed.values != 0] != edge.axon_type).any():
        raise FitError(f"edge {edge.name}: only axons of type {edge.axon_type} reach {edge.port}")
    parts = (
        replace(edge, weights=listed, axon_type=own).select(types == own)
        for own in range(AXON_TYPES)
    )
    return [part for part in parts if part.weights.synapses]


def _started(circuit: Circuit, at: int, group: Group) -> Group:
    """A neuron that starts late is set back by what it leaks until then, as far as it can be."""
    if not (group.lag and group.neurons and group.neurons.compartments):
        return group
    r = group.neurons.registers
    if group.neurons.step.streams:
        raise FitError(f"node {group.name!r} is stochastic, so its edges need delays of 1 or more")
    back = r["v0"] - group.lag * r["bias"].astype(np.int64)
    early = np.clip(
        back, -np.minimum(r["beta"] + r["bias"].clip(0), LARGEST_POTENTIAL), r["below"] - r["bias"]
    )
    own = int32_registers({"v0": early})
    neurons = replace(group.neurons, registers={**r, **own}, initial={"v": own["v0"]})
    return replace(group, neurons=started_early(circuit, at, neurons))
