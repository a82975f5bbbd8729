"""The LIF family as a programmable step, for what the stock compartment cannot resolve.

Decays have 23 bits, and each state has a unit of its own and a second word that carries what
rounding leaves over. So nothing drains, however slow the decay.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.interpreter import LEVEL_BITS
from neurocomp.ir.step import StepBuilder, Value
from neurocomp.models.fixed import fraction_bits
from neurocomp.models.lif import Lif
from neurocomp.targets.loihi.compartment import STATE_BITS
from neurocomp.targets.loihi.lif import LifLowering
from neurocomp.targets.loihi.lowering import Load, Scaled

_CARRY_BITS = 20
_LARGEST_SCALE = 2.0**60
_LARGEST_SHIFT = 8  # A state's unit is no finer than this, so that inputs stay within 63 bits.


class WideLif(LifLowering):
    per_neuron_scales = False

    def __init__(self, model: Lif, arithmetic: Arithmetic) -> None:
        super().__init__(model, arithmetic, model.coefficients)

    def largest_scale(self, load: Load) -> Array:
        limits = (limit.min() for limit in self.state_limits(load).values())
        return np.array([min(max(limits) * 2.0**_CARRY_BITS, _LARGEST_SCALE)])

    def unit_errors(self, currents: bool) -> dict[str, float]:
        in_u = float(self.build_ups()[0].max())
        return {"its currents are rounded to whole units": currents * 0.3 * math.sqrt(in_u)}

    def lower(self, scale: Array, used: frozenset[str], load: Load) -> Scaled:
        model, compartment = self.model, self.compartment(used)
        b = StepBuilder(self.arithmetic.accumulator_bits)
        # Each state counts in 2 ** shift parts of an accumulator unit.
        shifts = {
            name: min(math.floor(math.log2(limit.min() / scale[0])), _LARGEST_SHIFT)
            for name, limit in self.state_limits(load).items()
        }
        shifts = {name: min(shift, shifts["v"] + 2 * _CARRY_BITS) for name, shift in shifts.items()}
        factors = {name: scale * 2.0**shift for name, shift in shifts.items()}
        updates: dict[str, Value] = {}

        def register(name: str, units: Any) -> tuple[Value, int]:
            """A quantity in these units, and the fraction bits that it has on top of them."""
            bits = fraction_bits(float(np.abs(self.own[name] * units).max()), STATE_BITS - 1)
            factors[name] = np.atleast_1d(units * 2.0**bits)
            return b.register(name), bits

        def advanced(name: str, *terms: tuple[Value, int]) -> Value:
            """A state less its decay, plus terms that have some fraction bits each."""
            state, carry = b.state(name), b.state(f"carry_{name}")
            if self.own[f"lose_{name}"].any():
                share, bits = register(f"lose_{name}", 1.0)
                carry -= state.times(share, bits - _CARRY_BITS, "round")
            for term, bits in terms:
                carry += _shifted(term, _CARRY_BITS - bits)
            whole = carry >> _CARRY_BITS
            # The range analysis cannot see that a remainder is small.
            left = (carry - (whole << _CARRY_BITS)).at_least(0).at_most((1 << _CARRY_BITS) - 1)
            updates[f"carry_{name}"] = left
            return state + whole

        arriving = b.port("input")
        if model.filtered.any():
            updates["u"] = advanced("u", (arriving, -shifts["u"])).saturate(STATE_BITS)
            terms = [(updates["u"], shifts["u"] - shifts["v"])]
        else:
            updates["u"] = _shifted(arriving, shifts["u"]).saturate(STATE_BITS)
            terms = [(arriving, -shifts["v"])]
        if model.has_two_currents:
            updates["u_inh"] = advanced("u_inh", (b.port("inh"), -shifts["u_inh"])).saturate(
                STATE_BITS
            )
            terms.append((updates["u_inh"], shifts["u_inh"] - shifts["v"]))
        if model.streams:
            size, bits = register("noise", factors["v"])
            terms.append((b.noise().times(size, LEVEL_BITS), bits))
        if compartment.membrane_port:
            terms.append((b.port("membrane"), -shifts["v"]))
        if model.adapts:
            step, bits = register("a_step", factors["a"])
            added = b.state("fired").choose(step, 0)
            updates["a"] = advanced("a", (added, bits)).saturate(STATE_BITS)
            terms.append((updates["a"], shifts["a"] - shifts["v"]))
        terms.append(register("bias", factors["v"]))
        finished = compartment.finish(b, updates, advanced("v", *terms))

        special = {}
        if self.fires:
            units = factors["v"]
            # A v that settles at the threshold wavers by a unit, which must not fire it.
            level = np.floor(units + 1e-6) if model.p.strict else np.ceil(units - 1e-6) - 1
            most = np.floor(factors["bias"] * self.coefficients.leak * (level - 1) / units)
            bias = np.rint(self.own["bias"] * factors["bias"])
            special = {"threshold": level, "bias": self.short_of_rheobase(bias, most)}
        return self.assemble(finished, factors, special, needs=("programmable_neurons",))


def _shifted(value: Value, bits: int) -> Value:
    if bits < 0:
        return value.times(1, min(-bits, 62), "round")
    return value << min(bits, 31) << max(bits - 31, 0)
