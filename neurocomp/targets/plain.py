"""What Xylo, TrueNorth and Akida share: plain weights, and a LIF's drive without compensation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, collapse, first_fraction, whole_number
from neurocomp.base.errors import FitError, GraphError
from neurocomp.chips import Chip
from neurocomp.chips.schema import Core
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.findings import WeightError
from neurocomp.ir.model import Encoded, Limits
from neurocomp.ir.neurons import Neurons, int32_registers
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.models.lif import Coefficients
from neurocomp.targets.target import Feed, Request


@dataclass(frozen=True)
class PlainEncoding:
    """Whole weights from `lowest` to `largest`, shifted left by up to `widest_shift` bits."""

    lowest: int
    largest: int
    widest_shift: int = 0

    @property
    def attributes(self) -> tuple[str, ...]:
        return ("weight_exp",)

    def encode(self, weights: Array, given: Mapping[Any, Any]) -> Encoded:
        outside = (weights < self.lowest) | (weights > self.largest)
        if first_fraction(weights) is not None or outside.any():
            raise GraphError(f"its weights must be whole, from {self.lowest} to {self.largest}")
        shift = whole_number(given.get("weight_exp", 0), "weight_exp", 0, self.widest_shift)
        return Encoded(weights.astype(np.int16), WeightFormat("mixed", shift, 8), None)

    def encode_plastic(self, weights: Array, given: Mapping[Any, Any]) -> tuple[Encoded, Limits]:
        raise GraphError("only edges into loihi_* models learn by an nc.Rule")

    def holds(self, stored: WeightFormat, weight: float) -> bool:
        return self.lowest <= weight <= self.largest


@dataclass(frozen=True, eq=False)
class Drives:
    """A population's `Trainable` formulas. A drive of 1 leads from reset to threshold.

    `ports` holds, by the model's port, the step's port and the drive per weight. The register
    "bias" is the model's times `per_bias`, plus `offset`.
    """

    ports: Mapping[str, tuple[str, Array]]
    per_bias: Array
    offset: Array
    times: dict[str, Array] = field(default_factory=dict)

    def feeds(self, port: str, current: bool) -> list[Feed]:
        return [Feed(self.ports[port][0], collapse(self.ports[port][1]))]

    def realised(self) -> dict[str, Array]:
        return self.times

    def gains(self, p: Any, c: Coefficients, port: str, current: bool) -> list[Any]:
        return [collapse(self.ports[port][1])]

    def quantities(self, p: Any, c: Coefficients | None = None) -> dict[str, Any]:
        return {"bias": p.bias * self.per_bias + self.offset}

    def of(self, request: Request) -> dict[int, Projection]:
        """The population's edges, with their weights in drive."""
        edges = {}
        for at in request.edges:
            edge = request.network.projections[at]
            ((port, gain, _),), weights = self.feeds(edge.port, False), edge.weights
            if not getattr(weights, "shares", lambda _: True)(gain):
                weights = weights.to_sparse()
            values = weights.values * weights.spread(gain)
            edges[at] = replace(edge, port=port, weights=weights.with_values(values))
        return edges


def refuse(lacking: Mapping[str, Any], chip: Chip, ability: str) -> None:
    """Raises if any of these things is asked for, and says what the chip can do."""
    if asked := [name for name, needed in lacking.items() if np.any(needed)]:
        raise FitError(f"{chip.name} cannot compute {' or '.join(asked)}; {ability}")


def weight_error(edge: Projection, rounded: Array, stored: object) -> WeightError:
    """`rounded` holds the edge's weights as the chip has them, in the same units."""
    values = edge.weights.values
    errors = rounded - values
    return WeightError(
        edge.name,
        edge.weights.synapses,
        str(stored),
        float(np.sqrt(np.sum(errors**2) / max(np.sum(values**2), 1e-300))),
        float(np.abs(errors).max(initial=0) / max(np.abs(values).max(initial=0), 1e-300)),
        edge.weights.synapses - edge.weights.with_values(rounded).synapses,
    )


def rounding_causes(errors: Iterable[WeightError], size: int) -> dict[str, float]:
    """The errors of many synapses onto one neuron partly cancel."""
    return {
        f"the weights of {error.edge} are rounded": error.rms_error
        / np.clip(error.synapses / size, 1, 16) ** 0.5
        for error in errors
    }


def started_early(circuit: Circuit, at: int, neurons: Neurons) -> Neurons:
    """The neurons as they are when their first input comes, as these chips start all at once."""
    group, step = circuit.populations[at], neurons.step
    state: Sequence[Array] = [neurons.initial[name] for name in step.states]
    for _ in range(group.lag):
        values = neurons.values(state, [0] * len(step.ports))
        if step.spike is not None and values[step.spike].any():
            raise FitError(
                f"node {group.name!r}: its bias fires it in the {group.lag} steps that its input "
                "takes to come; give each edge before it a delay of at least one step"
            )
        state = [values[update] for update in step.updates]
    return replace(neurons, initial=int32_registers(dict(zip(step.states, state, strict=True))))


def key_problems(chip: Chip, limits: Iterable[str], prices: Iterable[str]) -> list[str]:
    """A chip's file must give just the limits and prices that its target knows."""
    problems = ["[core] does not apply to it; set [limits]"] * bool(limits and chip.core != Core())
    for table, known in (("limits", {*limits}), ("prices", {*prices})):
        given = getattr(chip, table).keys()
        problems += [f"[{table}] has no key {key!r}" for key in sorted(given - known)]
        problems += [f"[{table}] lacks {key!r}" for key in sorted(known - given)]
    return problems
