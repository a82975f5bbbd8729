"""The edges of a population that learn: their scale, their integers, and the chip's limits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.base.errors import FitError
from neurocomp.ir.findings import WeightError
from neurocomp.ir.observed import ASSUMED_COUNT, ASSUMED_CURRENT
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.ir.stdp import REWARD_PORT, STDP
from neurocomp.ir.weights import row_total
from neurocomp.targets.loihi.lowering import Lowering
from neurocomp.targets.loihi.rounding import WeightRules
from neurocomp.targets.loihi.stdp import (
    HEADROOM,
    PENALTY_TRACE,
    REWARD_TRACE,
    lower_stdp,
    reward_traces,
)
from neurocomp.targets.loihi.weights import LARGEST_MANTISSA, MANTISSA_BITS
from neurocomp.targets.target import Request

_LARGEST_REWARD = 120  # Of a trace's 127, so that rounding has room.


def require_learnable(request: Request, edges: Sequence[Projection]) -> None:
    """Refuses what the chip's learning engine cannot hold."""
    chip, longest = request.chip, request.chip.learning.longest_epoch_steps
    for edge in edges:
        own, epoch = edge.learning, edge.learning.integer_rule.t_epoch
        if request.weight_bits < MANTISSA_BITS:
            raise FitError(
                f"edge {edge.name}: learnt weights take all {MANTISSA_BITS} bits, but only "
                f"{request.weight_bits} are allowed"
            )
        if longest and epoch > longest:
            raise FitError(
                f"edge {edge.name}: t_epoch is {epoch}, but {chip.name} counts to {longest}"
            )
        first, (low, high) = own.start["weights"], own.limits
        if chip.arithmetic.bounded_registers and not low <= first.min() <= first.max() <= high:
            raise FitError(
                f"edge {edge.name}: its weights start from {first.min()} to {first.max()}, but the "
                f"chip holds {low} to {high}; only chip='lava' takes more"
            )
    epochs = {edge.learning.integer_rule.t_epoch for edge in edges}
    if len(epochs) > (chip.core.learning_epochs or math.inf):
        raise FitError(
            f"its edges learn in epochs of {' and '.join(map(str, sorted(epochs)))} steps, but a "
            f"core of {chip.name} has one epoch for all; give them one t_epoch"
        )


class StdpEdges:
    """The edges into a float population that learn, and those that bring their reward."""

    def __init__(self, request: Request) -> None:
        self.request = request
        edges = {at: request.network.projections[at] for at in request.edges}
        self.plastic = {at: edge for at, edge in edges.items() if edge.plasticity}
        ports = request.population.model.ports
        self.rewards = {at: edge for at, edge in edges.items() if edge.port not in ports}
        self.seen = request.seen.learning if request.seen else {}

    def peaks(self, lowering: Lowering) -> list[Array]:
        """For each edge and neuron, the drive of the largest weight that it can reach."""
        return [
            np.abs(lowering.feeds(edge.port, False)[0].gain * edge.learning.peak)
            for edge in self.plastic.values()
        ]

    def scale(self, lowering: Lowering, ceilings: Array) -> Array:
        """The largest at which the widest edge fills its 8 bits."""
        peak = max(self.peaks(lowering), key=np.max)
        peak = peak if lowering.per_neuron_scales else peak.max(keepdims=True)
        exponent = np.floor(np.log2((ceilings * peak).min() / LARGEST_MANTISSA) + 1e-9)
        return collapse(LARGEST_MANTISSA * 2.0**exponent / peak)

    def lower(
        self, lowering: Lowering, scale: Array, rules: WeightRules
    ) -> Iterator[tuple[int, list[Projection]]]:
        request = self.request
        for (at, edge), peak in zip(self.plastic.items(), self.peaks(lowering), strict=True):
            if (largest := peak * scale).max() > largest.min() * (1 + 1e-9):
                raise FitError(
                    f"edge {edge.name} has one rule for all its synapses, which needs neurons that "
                    "are alike; give them one threshold, noise and set of time constants"
                )
            needed = math.ceil(math.log2(largest.max() / LARGEST_MANTISSA) - 1e-9)
            exponent = max(needed, rules.lowest_exponent)
            unit = abs(edge.learning.peak) * 2.0**exponent / float(largest.max())
            edge = replace(edge, port=lowering.feeds(edge.port, False)[0].port)
            given = unit, self._reward_unit, request.network.dt, self.seen.get(at)
            yield at, [lower_stdp(edge, exponent, *given, request.chip.learning)]
        rules_in_use = (edge.learning.rule for edge in self.plastic.values())
        turned = any(PENALTY_TRACE in reward_traces(cast(STDP, own)) for own in rules_in_use)
        signs = {REWARD_TRACE: 1, PENALTY_TRACE: -1} if turned else {REWARD_TRACE: 1}
        for at, edge in self.rewards.items():
            fed = [replace(edge, port=to).scaled(x / self._reward_unit) for to, x in signs.items()]
            yield at, fed if self._is_current(edge) else [x for own in fed for x in _whole(own)]

    def _is_current(self, edge: Projection) -> bool:
        return self.request.network.populations[edge.source].role == "current"

    @cached_property
    def _reward_unit(self) -> float:
        most = HEADROOM * max((peaks.reward for peaks in self.seen.values()), default=0)
        assumed = sum(
            row_total(edge.weights, np.abs(edge.weights.values))
            * (ASSUMED_CURRENT if self._is_current(edge) else ASSUMED_COUNT)
            for edge in self.rewards.values()
            if edge.port == REWARD_PORT
        )
        return (most or float(np.max(assumed)) or 1.0) / _LARGEST_REWARD


def _whole(edge: Projection) -> Iterator[Projection]:
    values = np.clip(edge.weights.values, -LARGEST_MANTISSA, LARGEST_MANTISSA)
    yield edge.in_integers(values.clip(0), WeightFormat("excitatory", 0, MANTISSA_BITS))
    if values.min(initial=0) < 0:
        yield edge.in_integers(values.clip(None, 0), WeightFormat("inhibitory", 0, MANTISSA_BITS))


def starting_error(edge: Projection, lowered: Projection) -> WeightError:
    """What rounding did to the weights that an edge starts from."""
    wanted, own = edge.learning.start["weights"], lowered.learning
    errors = own.start["weights"] * (own.unit or 1) - wanted
    return WeightError(
        edge.name,
        len(wanted),
        str(lowered.format),
        float(np.sqrt(np.sum(errors**2) / (np.sum(wanted**2) or np.inf))),
        float(np.abs(errors).max() / abs(edge.learning.peak)),
        zeroed=int(np.count_nonzero(wanted[own.start["weights"] == 0])),
    )
