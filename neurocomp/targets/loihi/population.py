"""One population of a real-valued model, and the edges into it, in integers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.ir.findings import WeightError
from neurocomp.ir.model import Dynamics
from neurocomp.ir.projection import Projection
from neurocomp.ir.weights import Kernel
from neurocomp.models.equations import Equations
from neurocomp.models.lif import Lif
from neurocomp.targets.loihi.ceilings import Budget, largest_row_peaks
from neurocomp.targets.loihi.equations import TracedEquations
from neurocomp.targets.loihi.inflows import Supply, inflow_seen
from neurocomp.targets.loihi.lif import LifLowering
from neurocomp.targets.loihi.lowering import Lowering
from neurocomp.targets.loihi.plastic import StdpEdges, starting_error
from neurocomp.targets.loihi.rounding import Rounded, WeightRules, round_parts, split
from neurocomp.targets.loihi.scales import choose_scale, shared_channels
from neurocomp.targets.loihi.stock_lif import USUAL_HABITS, StockLif
from neurocomp.targets.loihi.weights import HIGHEST_EXPONENT, LOWEST_EXPONENT
from neurocomp.targets.loihi.wide_lif import WideLif
from neurocomp.targets.target import Lowered, Request

_GOOD_ENOUGH = 0.02  # An estimated error past which dearer means are worth their price.
_FLOOR_LOSS = 0.003  # The share of the signal that half a unit lost in every step may come to.
_OVERWHELMING = (64, 16, 4, 2)  # In thresholds. A weight may be held at one of these.
_SCALE_LEVELS = 4
_SMALL_POPULATION = 256


class _Effort(NamedTuple):
    """The means spent on one population, beyond the cheapest.

    `fine` spends room and weight formats. `made_up` has the bias make up for the stock neuron's
    losses, and `wide` takes the programmable step; by default the estimated error decides on
    those. `doubled` gives each weight a second synapse. `trim` scales a stock neuron's input.
    A read-out is `made_up` only if it may be `off_rest`, where it is wrong whenever all is silent.
    """

    fine: bool = False
    made_up: bool | None = None
    off_rest: bool = False
    wide: bool | None = None
    doubled: bool = False
    trim: float = 1.0


class PopulationQuantiser:
    """Chooses a population's step and scale, and rounds its weights."""

    def __init__(self, request: Request) -> None:
        self.network, self.at, self.stdp = request.network, request.at, StdpEdges(request)
        self.edges = [edge for edge in request.edges if edge not in self.stdp.rewards]
        formats = request.chip.core.synapse_formats
        taken = len(self.stdp.plastic) + 2 * bool(self.stdp.rewards)
        self.chip, self.seen, self.effort = request.chip, request.seen, _Effort(**request.effort)
        self.rules = WeightRules(
            request.weight_bits,
            max(self.chip.arithmetic.lowest_weight_exponent, LOWEST_EXPONENT),
            min(self.chip.arithmetic.highest_weight_exponent, HIGHEST_EXPONENT),
            formats and max(formats - taken, 1),
        )

    def run(self) -> Lowered:
        budget, held_at = self._best_budget()
        lowering, supplies = budget.lowering, budget.supplies
        scale = self._scale(budget)
        rounded = round_parts(budget.parts, scale, lowering.ties, self.effort.doubled)

        edges: dict[int, list[Projection]] = {edge: [] for edge in self.edges}
        for own in rounded:
            edges[own.part.edge] += own.projections
        for supply in (supply for supply in supplies if supply.is_current):
            weights = supply.projection.weights
            scaled = weights.with_values(weights.values * weights.spread(scale))
            edges[supply.edge].append(replace(supply.projection, weights=scaled))
        used = frozenset(supply.projection.port for supply in supplies)
        neurons, factors = lowering.lower(scale, used, budget.generous_load)
        by_edge = {edge: [own for own in rounded if own.part.edge == edge] for edge in self.edges}
        errors = {edge: _weight_error(own) for edge, own in by_edge.items() if own}
        edges |= dict(self.stdp.lower(lowering, scale, self.rules))
        errors |= {at: starting_error(own, edges[at][0]) for at, own in self.stdp.plastic.items()}
        causes = _expected_errors(budget, scale, rounded)
        return Lowered(
            neurons,
            edges,
            estimate=math.hypot(*causes.values()),
            cause=max(causes, key=causes.__getitem__, default="rounding"),
            weight_errors=errors,
            notes=list(self._notes(lowering, held_at)),
            formulas=lowering,
            scale=scale,
            factors=factors,
        )

    def _scale(self, budget: Budget) -> Array:
        lowering, matrices = budget.lowering, [s.projection.weights for s in budget.supplies]
        if budget.plastic:
            scale = self.stdp.scale(lowering, budget.ceilings())
        else:
            noise = sum(budget.unit_errors.values())
            levels = self._levels if lowering.per_neuron_scales else 1
            channels = shared_channels(matrices)
            scale = choose_scale(budget.parts, budget.ceilings(), levels, channels, noise)
        scale = lowering.held_to_the_chip(scale)
        if not all(kernel.shares(scale) for kernel in matrices if isinstance(kernel, Kernel)):
            raise FitError(
                "neurons that share a kernel need one scale, which their noise or the edges that "
                "learn rule out; give each channel's neurons the same parameters"
            )
        return scale

    def _best_budget(self) -> tuple[Budget, float]:
        """The stock neuron and the weights as they are, unless that is estimated to lose much."""
        model, arithmetic = self.network.populations[self.at].model, self.chip.arithmetic
        if isinstance(model, Equations):
            return self._budget(TracedEquations(model, arithmetic, self.seen)), math.inf
        if not isinstance(model, Lif):
            raise FitError(f"{self.chip.name} has no integer form of the model {model.name!r}")
        made_up, wide = self.effort.made_up, self.effort.wide
        steps = self.seen.steps if self.seen else None
        stock = partial(StockLif, model, arithmetic, steps=steps, trim=self.effort.trim)
        budget = self._budget(stock())
        decays = sum(budget.lowering.time_errors().values())
        if wide is None:
            # A bias can make up for much in a rate, but not in a trace.
            error = budget.error_at(budget.ceilings(without_last=True)) + decays
            wide = error > _GOOD_ENOUGH * (2 if model.fires else 1)
        if made_up is None:
            own = sum(budget.unit_errors.values()) / np.median(budget.ceilings()) + decays
            made_up = model.fires and own > 1.5 * _GOOD_ENOUGH
        habits = self.seen.means if self.seen and self.seen.means else USUAL_HABITS
        if wide and "programmable_neurons" in arithmetic.features:
            budget = self._budget(WideLif(model, arithmetic))
        elif made_up and (model.fires or (self.effort.off_rest and habits is not USUAL_HABITS)):
            budget = self._budget(stock(habits))
        held_at, peak = math.inf, largest_row_peaks(budget.parts).max()
        for level in (level for level in _OVERWHELMING if model.fires and level < peak):
            if (error := budget.error_at(budget.ceilings())) <= 2 * _GOOD_ENOUGH:
                break
            tried = self._budget(budget.lowering, level, peak)
            if tried.error_at(tried.ceilings()) < 0.7 * error or error > 0.25:
                budget, held_at = tried, level
        return budget, held_at

    def _budget(self, lowering: Lowering, held_at: float = math.inf, peak: float = 0) -> Budget:
        supplies = [
            supply for edge in self.edges for supply in self._supplies(edge, lowering, held_at)
        ]
        signal, build_up = Budget.signal_of(lowering, supplies, self.seen), lowering.build_up()
        rules = replace(
            self.rules,
            fine=self.effort.fine,
            effect=build_up / signal,
            least_scale_to_floor=0.5 * build_up / signal / _FLOOR_LOSS,
        )
        fixed = (s for s in supplies if not (s.is_current or s.projection.plasticity))
        parts = split([(supply.edge, supply.projection) for supply in fixed], rules)
        inflow = np.zeros(1)
        if self.seen:
            inflow = inflow_seen(lowering, self.network.populations[self.at].model.ports, self.seen)
        if peak:
            inflow = np.minimum(inflow, held_at * (1 + inflow / peak))
        # Above a floor, holding a weight loses nothing, and so it may as well make room.
        volleys = bool(peak) and isinstance(lowering, LifLowering) and lowering.has_floor
        bits, precision = self.chip.arithmetic.accumulator_bits, 10 if self.effort.fine else 1
        plastic = self.stdp.peaks(lowering), rules.highest_exponent
        return Budget(
            lowering, supplies, parts, bits, signal, self.seen, inflow, precision, volleys, *plastic
        )

    def _supplies(self, edge: int, lowering: Lowering, held_at: float) -> Iterator[Supply]:
        projection = self.network.projections[edge]
        source = self.network.populations[projection.source].model
        unit = source.spike_unit if isinstance(source, Dynamics) else 1.0
        for port, gain, later in lowering.feeds(projection.port, source.role == "current"):
            weights = projection.weights
            if isinstance(weights, Kernel) and not weights.shares(gain):
                weights = weights.to_sparse()
            values = weights.values * weights.spread(gain * unit)
            if source.role != "current" and not projection.plasticity:
                np.clip(values, -held_at, held_at, out=values)
            weights, delay = weights.with_values(values), projection.delay + later
            yield Supply(edge, replace(projection, port=port, weights=weights, delay=delay), source)

    @cached_property
    def _levels(self) -> int:
        """Each scale is a threshold, and small populations must still be able to share a core."""
        sizes = [p.size for p in self.network.populations if p.role == "neurons"]
        small = self.network.populations[self.at].size <= _SMALL_POPULATION
        sharing = sum(size <= _SMALL_POPULATION for size in sizes) if small else 1
        return max(1, min(_SCALE_LEVELS, (self.chip.core.thresholds or 2**30) // sharing))

    def _notes(self, lowering: Lowering, held_at: float) -> Iterator[str]:
        name = self.network.populations[self.at].name
        if isinstance(lowering, WideLif):
            yield f"{name} runs as a programmable neuron, as the stock one would lose too much"
        if isinstance(lowering, StockLif) and lowering.habits is not None:
            yield f"a bias in {name} makes up for its rounded decays, and shifts its resting level"
        if isinstance(lowering, StockLif) and lowering.trim != 1:
            yield f"the input of {name} is scaled by {lowering.trim:.3f}, fitted to its float rate"
        if held_at < math.inf:
            yield f"weights into {name} are held at {held_at:g} thresholds, to resolve small ones"
        if self.effort.doubled and self.edges:
            yield f"weights into {name} may take a second synapse, for what rounding left over"


def _expected_errors(budget: Budget, scale: Array, rounded: Sequence[Rounded]) -> dict[str, float]:
    """By cause, the relative error to expect."""
    share = float(np.mean(1 / scale)) * budget.lowering.left_of_errors()
    errors = {cause: error * share for cause, error in budget.unit_errors.items()}
    errors |= budget.lowering.time_errors()
    if floored := budget.flooring_error(float(scale.min())):
        errors["the sums of the weights that learn are rounded down"] = floored
    for own in rounded:
        cause = f"the weights of {own.part.projection.name} are rounded"
        errors[cause] = max(errors.get(cause, 0), own.effect)
    return errors


def _weight_error(rounded: Sequence[Rounded]) -> WeightError:
    squares, signal = (sum(getattr(own, name) for own in rounded) for name in ("squares", "signal"))
    return WeightError(
        edge=rounded[0].part.projection.name,
        synapses=sum(own.part.projection.weights.synapses for own in rounded),
        formats=", ".join(str(p.format) for own in rounded for p in own.projections),
        rms_error=math.sqrt(squares / max(signal, 1e-300)),
        max_error=max(own.worst for own in rounded) / max(own.part.peak for own in rounded),
        zeroed=sum(own.zeroed for own in rounded),
    )
