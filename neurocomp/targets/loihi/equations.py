"""A model written as equations, traced into a programmable step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, nearest
from neurocomp.base.errors import FitError
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.interpreter import FULL_NOISE, LEVEL_BITS, MOST_NOISE
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.observed import Observed, inflow_key
from neurocomp.ir.step import NOISE_DEVIATION, NOISE_REACH, StepBuilder
from neurocomp.models.equations import Equations
from neurocomp.models.fixed import Fixed, Trace, fraction_bits
from neurocomp.targets.loihi.compartment import STATE_BITS
from neurocomp.targets.loihi.lowering import Load, Lowering, Scaled
from neurocomp.targets.target import Feed

_SPARE_BITS = 7  # Those of a state's lowest bits that rounding on the way may spoil.
_LARGEST_SCALE = 2.0**28
_USUAL_SIGNAL = 2.0**-6  # Of a port's limit.


class TracedEquations(Lowering):
    """A drive of 1 is a port's limit. A limit that calibration exceeds is raised."""

    def __init__(self, model: Equations, arithmetic: Arithmetic, seen: Observed | None) -> None:
        self.model, self.arithmetic = model, arithmetic
        self.extents = seen.extents if seen else {}

    def _limit(self, declared: Any, *keys: str) -> float:
        reached = sum(self.extents[key].magnitude.max() for key in keys if key in self.extents)
        return float(np.max(declared) if reached <= np.max(declared) else 2 * reached)

    def _input_limit(self, port: str) -> float:
        keys = [inflow_key(own, True) for own in self.model.ports]
        keys = keys if port == "current" else [inflow_key(port, False)]
        keys += [inflow_key(port, True)] * self.model.currents_by_port
        return self._limit(self.model.input_limit(port), *keys)

    def feeds(self, port: str, current: bool) -> list[Feed]:
        port = "current" if current and not self.model.currents_by_port else port
        return [Feed(port, np.array([1 / self._input_limit(port)]))]

    def largest_scale(self, load: Load) -> Array:
        return np.array([_LARGEST_SCALE])

    def signal(self, inflows: Mapping[str, Any], seen: Observed | None) -> float:
        return _USUAL_SIGNAL

    def unit_errors(self, currents: bool) -> dict[str, float]:
        return {"its input is rounded to whole units": 0.5}

    def lower(self, scale: Array, used: frozenset[str], load: Load) -> Scaled:
        model, builder = self.model, StepBuilder(self.arithmetic.accumulator_bits)
        if problems := list(model.integer_problems()):
            raise FitError(*problems)
        trace = Trace(builder)
        fractions = {
            name: fraction_bits(self._limit(np.maximum(limit, np.abs(start)), name), STATE_BITS - 1)
            for name, (start, limit) in model.declared.items()
        }

        def held(name: str, value: Any) -> Fixed:
            reach = 2.0 ** (STATE_BITS - 1 - fractions[name])
            return Fixed(trace, value, fractions[name], -reach, reach)

        def store(name: str, value: Any) -> Fixed:
            value = trace.lift(value)
            if value.coarseness > 2.0 ** (_SPARE_BITS - fractions[name]):
                raise FitError(
                    f"the terms of {name!r} can grow so large that 31 bits resolve it only to "
                    f"{value.coarseness:.2g}; narrow what they are given, as in "
                    "table(f, minimum(s.v, threshold)), or define input_limit(port) "
                    "in the model's units"
                )
            return held(name, value.at(fractions[name]).saturate(STATE_BITS))

        builder.port(model.ports[0])
        inputs = {}
        bits = min(max(31 - fraction_bits(float(scale[0])), 2), 32)
        for port in sorted(used):
            reach = 2.0 ** (bits - 1)
            count = Fixed(trace, builder.port(port).saturate(bits), 0, -reach, reach)
            inputs[port] = count * (self._input_limit(port) / scale)

        def draw(stream: int) -> Fixed:
            reach = NOISE_REACH * MOST_NOISE / FULL_NOISE
            return Fixed(trace, builder.noise(stream), LEVEL_BITS, -reach, reach) / NOISE_DEVIATION

        before = {name: held(name, builder.state(name)) for name in model.declared}
        try:
            after, spike = model.through_substeps(before, inputs, store, draw)
        except (TypeError, AttributeError) as error:
            raise FitError(
                f"update() does not run in integers ({error}); a function of a variable needs "
                "table(), where(), minimum() or maximum()"
            ) from error
        if spike is not None:
            spike = trace.lift(spike, 0).at(-round(np.log2(model.spike_unit)))
        initial = {name: nearest(x * 2.0 ** fractions[name]) for name, x in model.initial().items()}
        neurons = Neurons(
            builder.finish({name: x.value for name, x in after.items()}, spike, model.graded),
            int32_registers(trace.registers),
            int32_registers(initial),
            views={
                name: View(name, np.array([2.0**-fraction]))
                for name, fraction in fractions.items()
                if name in model.recordable
            },
            tables={name: heights.astype(np.int32) for name, heights in trace.tables.items()},
            clears=model.clears,
            needs=("programmable_neurons",) + ("graded_spikes",) * model.graded,
            spike_unit=model.spike_unit,
        )
        return Scaled(neurons)
