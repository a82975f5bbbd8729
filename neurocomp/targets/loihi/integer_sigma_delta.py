"""Lava's Sigma, Delta and SigmaDelta, which lava-dl's SDNN files use, in their own integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

from neurocomp.base.arrays import Array, first_fraction
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.step import StepBuilder, Value
from neurocomp.targets.loihi.weights import LoihiIntegers

NETX_EXPONENT = 6  # Both spike_exp and state_exp, as lava-dl's loader sets them.


class LoihiSigmaDelta(LoihiIntegers):
    """`stage="delta"` encodes its input without summing it; `"sigma"` only sums: a read-out.

    Two stages do neither: `"relay"` sends its input on, and `"readout"` shows it.
    """

    name = "loihi_sigma_delta"
    parameters: ClassVar[Parameters] = {
        "vth": Parameter(0, low=0),
        "bias_mant": Parameter(0),
        "stage": Option(("both", "delta", "sigma", "relay", "readout")),
        "activation": Option(("relu", "identity")),
        "spike_exp": Option(range(16)),
        "state_exp": Option(range(16)),
        "cum_error": Option((False, True)),
    }

    @classmethod
    def default(cls, name: str, given: Mapping[str, object]) -> object:
        return NETX_EXPONENT if name.endswith("_exp") else super().default(name, given)

    def problems(self) -> Iterator[str]:
        for name in ("vth", "bias_mant"):
            scaled = self._scaled(name)
            if first_fraction(scaled) is not None or abs(scaled).max() >= 2**31:
                yield f"{name} × 2 ** (spike_exp + state_exp) must be a whole number of 32 bits"

    @property
    def graded(self) -> bool:
        return True

    @property
    def spike_peak(self) -> int:
        return 1 << min(32 - int(self.p.state_exp), 31)

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b, stage = StepBuilder(arithmetic.accumulator_bits), self.p.stage
        updates, spike = {}, None
        if stage in ("relay", "readout"):
            updates["act"] = activation = b.port("input")
            spike = activation if stage == "relay" else None
        elif stage == "delta":
            activation = (b.port("input") << (self.p.spike_exp + self.p.state_exp)).wrap(32)
        else:
            updates["sigma"] = activation = (b.state("sigma") + b.port("input")).wrap(32)
        if stage == "both":
            activation = (activation + b.register("bias")).wrap(32)
            if self.p.activation == "relu":
                activation = activation.at_least(0)
        if stage in ("both", "delta"):
            spike = self._delta(b, activation, updates)
        step = b.finish(updates, spike, graded=spike is not None)
        registers = {"bias": self._scaled("bias_mant"), "threshold": self._scaled("vth")}
        return Neurons(
            step,
            int32_registers({name: registers[name] for name in step.registers}),
            initial=int32_registers(dict.fromkeys(step.states, 0)),
            views={name: View(name) for name in ("sigma", "act") if name in updates},
            needs=("programmable_neurons", "graded_spikes"),
        )

    def _delta(self, b: StepBuilder, activation: Value, updates: dict[str, Value]) -> Value:
        """The spike, which is the change since the last one. Its state goes into `updates`."""
        change = activation - b.state("sent")
        if self.p.state_exp < 2:  # The shift alone would not bring it within a spike's 32 bits.
            change = change.wrap(32)
        error = (b.state("error") + change).wrap(32) if self.p.cum_error else change
        due = error.at_least(-error) >= b.register("threshold")
        updates |= {"act": activation, "sent": due.choose(activation, b.state("sent"))}
        if self.p.cum_error:
            updates["error"] = due.choose(change, 0).choose(0, error)
        return due.choose(change >> self.p.state_exp, 0)

    def _scaled(self, name: str) -> Array:
        scaled: Array = getattr(self.p, name) * 2.0 ** (self.p.spike_exp + self.p.state_exp)
        return scaled
