"""Lava's ATRLIF, whose threshold and refractory state rise with each spike, in its integers."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Parameter
from neurocomp.ir.step import StepBuilder, Value
from neurocomp.targets.loihi.compartment import (
    DECAY_BITS,
    DECAY_UNITY,
    INPUT_SHIFT,
    INPUT_UNIT,
    STATE_BITS,
)
from neurocomp.targets.loihi.integer_lif import LoihiLif
from neurocomp.targets.loihi.weights import LoihiIntegers

_FRACTION_BITS, _LOW_BITS = 41, 26  # A double below 4096 has the first; a register the second.


class LoihiAtrlif(LoihiIntegers):
    """Unlike those of `loihi_lif`, its decays are shares, from 0 to 1."""

    name = "loihi_atrlif"
    parameters: ClassVar[Parameters] = {
        "delta_i": Parameter(0.4, low=-1 / DECAY_UNITY, high=1),
        "delta_v": Parameter(0.4, low=0, high=1),
        "delta_theta": Parameter(0.2, low=0, high=1),
        "delta_r": Parameter(0.2, low=0, high=1),
        "theta_0": Parameter(5.0, low=-(2**17), high=2**17),
        "theta_step": Parameter(3.75, low=-(2**17), high=2**17),
        **{name: LoihiLif.parameters[name] for name in ("bias_mant", "bias_exp", "v_init")},
        "i_init": LoihiLif.parameters["u_init"],
        "r_init": LoihiLif.parameters["v_init"],
        **CLEAR_SCHEDULE,
    }

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b, p = StepBuilder(arithmetic.accumulator_bits), self.p
        registers = {
            f"keep_{name}": np.trunc(DECAY_UNITY - getattr(p, f"delta_{name}") * DECAY_UNITY)
            for name in ("v", "theta", "r")
        }
        registers |= {
            name: np.trunc(getattr(p, name) * INPUT_UNIT) for name in ("theta_0", "theta_step")
        }
        registers["bias"] = np.floor(p.bias_mant * 2.0**p.bias_exp)

        def decayed(value: Value, name: str) -> Value:
            return value.times(b.register(f"keep_{name}"), DECAY_BITS)

        # Lava leaves this one factor unrounded, and multiplies by it in floating point.
        keep = DECAY_UNITY - (p.delta_i * DECAY_UNITY + 1)
        if (keep == np.trunc(keep)).all():
            registers["keep_i"], i = keep, decayed(b.state("i"), "i")
        else:
            parts = np.divmod(keep * 2.0**_FRACTION_BITS, 2**_LOW_BITS)
            registers |= dict(zip(("keep_i", "keep_i_rest"), parts, strict=True))
            factor = (b.register("keep_i") << _LOW_BITS) + b.register("keep_i_rest")
            i = b.emit("mul_double", b.state("i"), factor, immediate=_FRACTION_BITS + DECAY_BITS)
        i = (i + (b.port("input") << INPUT_SHIFT)).wrap(32).fold(STATE_BITS)
        v = (decayed(b.state("v"), "v") + i + b.register("bias")).wrap(32).saturate(STATE_BITS)
        rest = b.register("theta_0")
        theta, r = decayed(b.state("theta") - rest, "theta") + rest, decayed(b.state("r"), "r")
        fired = v - r >= theta
        updates = {
            "i": i,
            "v": v,
            "theta": fired.choose(theta + b.register("theta_step"), theta).wrap(32),
            "r": fired.choose(r + (theta << 1), r).wrap(32),
        }
        initial = {"i": p.i_init, "v": p.v_init, "theta": registers["theta_0"], "r": p.r_init}
        return Neurons(
            b.finish(updates, fired),
            int32_registers(registers),
            int32_registers(initial),
            {name: View(name) for name in updates},
            clears=self.clears,
            needs=("programmable_neurons",),
        )
