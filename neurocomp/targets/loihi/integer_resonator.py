"""Lava's resonate-and-fire neurons, RF and RF_IZ, in their own integers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.step import StepBuilder
from neurocomp.targets.loihi.compartment import DECAY_BITS, STATE_BITS
from neurocomp.targets.loihi.weights import LoihiIntegers


class LoihiRf(LoihiIntegers):
    """`period` is in steps, and `alpha` the share of the amplitude that a step loses."""

    name = "loihi_rf"
    ports = ("real", "imag")
    parameters: ClassVar[Parameters] = {
        "period": Parameter(positive=True),
        "alpha": Parameter(low=0, high=1),
        "vth": Parameter(1, low=1 - 2**23, high=2**23),
        "state_exp": Option(range(16)),
        "decay_bits": Option(range(1, 16)),
        "izhikevich": Option((False, True)),
        **CLEAR_SCHEDULE,
    }

    @classmethod
    def default(cls, name: str, given: Mapping[str, object]) -> object:
        # Lava's own default, 0, crashes it.
        return DECAY_BITS if name == "decay_bits" else super().default(name, given)

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b, p = StepBuilder(arithmetic.accumulator_bits), self.p
        real, imag = (b.state(name) for name in self.ports)
        cos, sin, threshold = (b.register(name) for name in ("cos", "sin", "threshold"))
        turned = (
            real.times(cos, p.decay_bits) - imag.times(sin, p.decay_bits),
            real.times(sin, p.decay_bits) + imag.times(cos, p.decay_bits),
        )
        new_real, new_imag = (
            (own + (b.port(name) << p.state_exp).wrap(32)).saturate(STATE_BITS)
            for name, own in zip(self.ports, turned, strict=True)
        )
        if p.izhikevich:
            fired = new_imag >= threshold
            new_real = fired.choose(0, new_real)
            new_imag = fired.choose((threshold - 1).saturate(STATE_BITS), new_imag)
        else:
            fired = (new_real >= threshold).at_most(new_imag >= 0).at_most(b.constant(0) > imag)
        angle, unity = np.pi * 2 / p.period, 1 << p.decay_bits
        registers = {
            "cos": np.trunc((1 - p.alpha) * np.cos(angle) * unity),
            "sin": np.trunc((1 - p.alpha) * np.sin(angle) * unity),
            "threshold": np.trunc(p.vth * (1 << p.state_exp)),
        }
        return Neurons(
            b.finish({"real": new_real, "imag": new_imag}, fired),
            int32_registers(registers),
            int32_registers(dict.fromkeys(self.ports, 0)),
            {name: View(name) for name in self.ports},
            clears=self.clears,
            needs=("programmable_neurons",),
        )


def period_and_alpha(sin: Array, cos: Array, decay_bits: int) -> dict[str, Any]:
    """Parameters from which `LoihiRf` gets exactly these two whole constants."""
    for inside in (0.5, 0.01):  # Of the span that is truncated to each. A quick decay has room.
        point = (cos + inside * np.sign(cos) + 1j * (sin + inside * np.sign(sin))) / 2**decay_bits
        if np.abs(point).max() <= 1:
            break
    angle = np.angle(point) % (2 * np.pi)
    return {"period": 2 * np.pi / np.where(angle, angle, 2 * np.pi), "alpha": 1 - np.abs(point)}
