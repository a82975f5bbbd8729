"""A network's scales, chosen as the compiler does, and its integers under them.

Choosing takes longer than a batch. So later batches keep the scales and the formats, and only
round their weights and biases to them, on the device.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.ir.weights import row_total
from neurocomp.targets.quantising import Quantised
from neurocomp.targets.target import Grid, Target, Trainable
from neurocomp.training.devices import has_machine_code, in_quickest
from neurocomp.training.gains import Gain
from neurocomp.training.knobs import Knobs
from neurocomp.training.layers import Layer, Path
from neurocomp.training.settling import in_pattern
from neurocomp.training.slopes import slopes_of
from neurocomp.training.step_kernels import Recipe, lasting_ranges
from neurocomp.training.surrogates import Surrogate, with_slope
from neurocomp.training.synapses import Synapses

_NUDGE = 1e-6


class Setting(NamedTuple):
    """What all populations share. Unless `exact`, nothing is rounded."""

    quantised: Quantised
    target: Target
    surrogate: Surrogate
    exact: bool
    like: Tensor


def _slopes(knobs: Knobs | None, function: Callable[[Any], Array]) -> dict[str, Array]:
    """How a function of the model's parameters follows each knob that is learnt, if at all."""
    if knobs is None:
        return {}
    positions, found = knobs.positions(), {}
    for name in (name for name, value in knobs.settings().items() if value.requires_grad):
        nudge = _NUDGE * (float(np.mean(knobs.model.unit)) * 1e3 if name == "bias" else 1)
        up, down = (
            function(knobs.parameters_at(positions | {name: positions[name] + x}))
            for x in (nudge, -nudge)
        )
        if (up != down).any():
            found[name] = (up - down) / (2 * nudge)
    return found


def _with_moved_bias(xp: Any, constants: Any, slope: Any, bias: Any, first: Any, bits: int) -> Any:
    shifted = constants + slope * (bias - first)
    grain = xp.exp2((xp.frexp(shifted)[1] - bits).clip(0))
    return [xp.where(slope != 0, (shifted / grain).round() * grain, constants)]


class _Edge:
    """One feed of an edge: the factor from its weights to accumulator units, and their grids."""

    def __init__(
        self, setting: Setting, edge: int, synapses: Synapses, knobs: Knobs | None, later: int
    ) -> None:
        quantised, self.synapses, self.later, p = (
            setting.quantised,
            synapses,
            later,
            synapses.projection,
        )
        lowered, source = (
            quantised.populations[p.target],
            quantised.network.populations[p.source].model,
        )
        self.is_current, formulas, parts = (
            source.role == "current",
            lowered.formulas,
            quantised.integers(edge),
        )
        self.is_whole, self.tensor = setting.exact and not self.is_current, setting.like.new_tensor
        port, gain = p.port, np.ones(1)
        self.slopes: dict[str, Tensor] = {}
        if formulas:
            port, gain, _ = formulas.feeds(p.port, self.is_current)[later]
        if knobs and isinstance(formulas, Trainable):

            def smooth(given: Any) -> Array:
                gains = formulas.gains(
                    given, knobs.model.coefficients_of(given), p.port, self.is_current
                )
                return np.asarray(gains[later])

            unrounded = smooth(knobs.parameters_at(knobs.positions()))
            gain = gain if setting.exact else unrounded
            slopes = _slopes(knobs, smooth).items()
            self.slopes = {
                name: self.tensor(slope / np.where(unrounded, unrounded, 1))
                for name, slope in slopes
            }
        self.port = quantised.circuit.on_chip[p.target].step.ports.index(port)
        gain = gain * lowered.scale * getattr(source, "spike_unit", 1)
        self.targets = setting.like.new_tensor(
            p.weights.spread(np.arange(p.weights.shape[0])), dtype=torch.long
        )
        factor, weights = self._spread(self.tensor(gain)), synapses.weight.detach()
        self.gain = Gain(factor, weights)
        self.slope = self.gain if synapses.kept is None else Gain(factor * synapses.kept, weights)
        if self.is_whole:
            self._take_integers(parts, setting.target)

    def _take_integers(self, parts: Sequence[Any], target: Target) -> None:
        p, self.floors = self.synapses.projection, any(part.format.exponent < 0 for part in parts)
        groups = [[part] for part in parts] if self.floors else [parts]
        self.integers = [
            self.synapses.laid_out(in_pattern(p, own), torch.float32, self.targets.device)
            for own in groups
        ]
        self.grids = [target.weight_grid(part.format) for part in parts]
        self.finest = min((2.0**part.format.exponent for part in parts), default=1.0)
        held = (
            np.abs(part.weights.values).max(initial=0) * 2.0**part.format.exponent for part in parts
        )
        largest = max([sum(held), *(max(-grid.low, grid.high) for grid in self.grids if grid)])
        self.reach = largest * float(row_total(p.weights, np.ones(p.weights.values.shape)).max())
        if not self.floors and len(self.grids) == 2 and all(self.grids):
            a, b = sorted(filter(None, self.grids), key=lambda grid: grid.low)
            self.grids = [Grid(a.step, a.low, b.high)] if a.step == b.step else self.grids

    @property
    def can_round(self) -> bool:
        return not self.is_whole or (bool(self.grids) and all(self.grids))

    def _spread(self, per_target: Tensor) -> Tensor:
        return per_target if len(per_target) == 1 else per_target[self.targets]

    def weights(
        self, moved: bool, turned: Mapping[str, Tensor], dtype: torch.dtype
    ) -> tuple[Tensor, list[Tensor]]:
        """In accumulator units, with a gradient; and their parts, if those are floored."""
        if not self.is_whole:
            total, parts = self.synapses.values() * self.gain.factor, []
        else:
            grids = list(filter(None, self.grids))
            parts = (
                self.gain.rounded(self.synapses.values(), grids, dtype, apart=self.floors)
                if moved
                else [own.to(dtype) for own in self.integers]
            )
            total, parts = sum(parts[1:], parts[0]), parts * self.floors
        total = with_slope(self.synapses.weight, self.slope.times, total)
        for name, slope in self.slopes.items():
            relative = self._spread(slope * (turned[name] - turned[name].detach()))
            total = total * (1 + relative).to(total.dtype)
        return total, parts


class _Population:
    def __init__(
        self, setting: Setting, at: int, knobs: Knobs | None, synapses: Sequence[Synapses]
    ) -> None:
        quantised, tensor = setting.quantised, setting.like.new_tensor
        self.neurons, self.knobs, lowered = (
            quantised.circuit.on_chip[at],
            knobs,
            quantised.populations[at],
        )
        step, self.size, formulas = (
            self.neurons.step,
            quantised.network.populations[at].size,
            lowered.formulas,
        )
        self.edges: dict[int, list[_Edge]] = {}
        for edge, own in (
            (edge, own) for edge, own in enumerate(synapses) if own.projection.target == at
        ):
            current = quantised.network.populations[own.projection.source].role == "current"
            feeds = len(formulas.feeds(own.projection.port, current)) if formulas else 1
            self.edges[edge] = [_Edge(setting, edge, own, knobs, later) for later in range(feeds)]
        stored = [
            *(self.neurons.registers[name] for name in step.registers),
            *(self.neurons.initial[name] for name in step.states),
        ]

        def smooth(p: Any) -> Array:
            """The constants by the target's own formulas, unrounded."""
            assert knobs
            if not isinstance(formulas, Trainable):
                raise InputError(
                    "the chip cannot be trained for: its target has no Trainable formulas"
                )
            known = formulas.quantities(p, knobs.model.coefficients_of(p))
            rows = zip((*step.registers, *step.states), stored, strict=True)
            return self._rows(
                [
                    known[n] * lowered.factors[n] if n in known and n in lowered.factors else x
                    for n, x in rows
                ]
            )

        unrounded = knobs is not None and not setting.exact
        self.constants = tensor(
            smooth(knobs.parameters_at(knobs.positions()))
            if knobs and unrounded
            else self._rows(stored)
        )
        slopes = _slopes(knobs, smooth)
        self.slopes = {name: tensor(slope) for name, slope in slopes.items()}
        feeding = (own for feeds in self.edges.values() for own in feeds)
        self.turning = {*slopes, *(name for own in feeding for name in own.slopes)}
        self.first_bias = knobs.settings()["bias"].detach().clone() if knobs else tensor(0)
        self.bias_bits, self.exact = setting.target.bias_bits, setting.exact
        learnt = frozenset(
            row for own in slopes.values() for row in range(len(step.registers)) if own[row].any()
        )
        decisions, widths = slopes_of(self.neurons, lowered.factors.get("v"))
        self.per_width = tensor(1 / self._rows(widths), dtype=torch.float32)
        tables = [self.neurons.tables[name] for name in step.tables]
        self.tables = tensor(np.concatenate([np.zeros(0), *tables]), dtype=torch.int32)
        self.recipe = Recipe(
            step,
            lasting_ranges(self.neurons),
            decisions,
            setting.surrogate,
            learnt,
            tuple(map(len, tables)),
            doubles=False,
        )

    def _rows(self, values: Sequence[Array]) -> Array:
        return np.array([np.broadcast_to(own, self.size) for own in values], float).reshape(
            -1, self.size
        )

    def _constants(self, moved: bool, turned: Mapping[str, Tensor]) -> Tensor:
        constants = self.constants
        if moved and "bias" in self.slopes:
            given = constants, self.slopes["bias"], turned["bias"].detach(), self.first_bias
            constants = in_quickest(_with_moved_bias, given, self.bias_bits)[0]
        for name, slope in self.slopes.items():
            constants = with_slope(turned[name], slope.mul, constants)
        return constants

    def layer(self, moved: bool, dtype: torch.dtype, integers: dict[int, Tensor]) -> Layer:
        """It notes each edge's weights in `integers`."""
        turned, paths, sizes = (
            self.knobs.settings(self.turning) if self.knobs else {},
            list[Path](),
            list[Path](),
        )
        for edge, feeds in self.edges.items():
            for own in feeds:
                weights, floored = own.weights(moved, turned, dtype)
                integers[edge] = weights.detach()
                paths += own.synapses.paths(weights, own.port, own.later, floored)
                sizes += own.synapses.paths(weights.detach().abs()) if self.neurons.in_order else ()
        recipe = self.recipe._replace(doubles=dtype == torch.float64)
        return Layer(
            self.neurons,
            recipe,
            self._constants(moved, turned),
            self.per_width,
            self.tables,
            paths,
            sizes,
        )


class Scales:
    """Set `moved` once the parameters are no longer those that were quantised."""

    def __init__(
        self, setting: Setting, knobs: Mapping[int, Knobs], synapses: Sequence[Synapses]
    ) -> None:
        self.quantised, self.exact, self.moved = setting.quantised, setting.exact, False
        self.populations = {
            at: _Population(setting, at, knobs.get(at), synapses)
            for at in self.quantised.populations
        }
        edges = [
            own for p in self.populations.values() for feeds in p.edges.values() for own in feeds
        ]
        self._can_move = self.exact and all(edge.can_round for edge in edges)

    def can_go_on(self, like: Tensor) -> bool:
        """Whether the present parameters can be rounded to them. Choosing anew refuses a NaN."""
        populations = self.populations.values()
        if not self._can_move or any(own.constants.device != like.device for own in populations):
            return False
        biases = (own.knobs.bias.detach() for own in populations if own.knobs)
        return not has_machine_code(like) or all(np.isfinite(own.numpy()).all() for own in biases)

    def narrowest_type(self, peaks: Mapping[int, float]) -> torch.dtype:
        """Float32 if no sum of weights can need more than its 24 bits, at these inputs' peaks."""
        groups = self.quantised.circuit.populations
        for population in self.populations.values() if self.exact else ():
            reach, finest = 0.0, 2.0**31
            for edge in (own for feeds in population.edges.values() for own in feeds):
                source = edge.synapses.projection.source
                peak = peaks.get(source, groups[source].largest_spike)
                if edge.is_current:  # Whole, and refused from 2 ** 23 on.
                    reach, finest = reach + 2**23, min(finest, 1)
                    if population.knobs is None:
                        return torch.float64
                else:
                    reach, finest = reach + edge.reach * peak, min(finest, edge.finest)
            if reach > finest * 2**24:
                return torch.float64
        return torch.float32 if self.exact else torch.float64

    def layers(self, dtype: torch.dtype) -> tuple[dict[int, Layer], dict[int, Tensor]]:
        """Each population's, and each edge's weights in accumulator units."""
        integers: dict[int, Tensor] = {}
        return {
            at: own.layer(self.moved, dtype, integers) for at, own in self.populations.items()
        }, integers
