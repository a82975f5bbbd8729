"""The sigma-delta neuron of lava-dl's SDNN files, in its own integers."""

from __future__ import annotations

from typing import ClassVar

from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.step import StepBuilder
from neurocomp.targets.loihi.weights import LoihiIntegers

_STATE_SHIFT = 6
_SPIKE_SHIFT = 6


class LoihiSigmaDelta(LoihiIntegers):
    """`stage="delta"` encodes its input without summing it; `"sigma"` only sums: a read-out."""

    name = "loihi_sigma_delta"
    parameters: ClassVar[Parameters] = {
        "vth": Parameter(0, low=0, high=2**17 - 1, whole=True),
        "bias_mant": Parameter(0, low=-(2**15), high=2**15 - 1, whole=True),
        "stage": Option(("both", "delta", "sigma")),
        "activation": Option(("relu", "identity")),
    }

    @property
    def graded(self) -> bool:
        return True

    @property
    def spike_peak(self) -> int:
        return 1 << (32 - _STATE_SHIFT)

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b = StepBuilder(arithmetic.accumulator_bits)
        shift = _STATE_SHIFT + _SPIKE_SHIFT
        updates, spike = {}, None
        if self.p.stage == "delta":
            activation = (b.port("input") << shift).wrap(32)
        else:
            updates["sigma"] = activation = (b.state("sigma") + b.port("input")).wrap(32)
        if self.p.stage == "both":
            activation = (activation + b.register("bias")).wrap(32)
            if self.p.activation == "relu":
                activation = activation.at_least(0)
        if self.p.stage != "sigma":
            change = activation - b.state("sent")
            due = change.at_least(-change) >= b.register("threshold")
            updates |= {"act": activation, "sent": due.choose(activation, b.state("sent"))}
            spike = due.choose(change >> _STATE_SHIFT, 0)
        step = b.finish(updates, spike, graded=spike is not None)
        registers = {"bias": self.p.bias_mant << shift, "threshold": self.p.vth << shift}
        return Neurons(
            step,
            int32_registers({name: registers[name] for name in step.registers}),
            initial=int32_registers(dict.fromkeys(step.states, 0)),
            views={name: View(name) for name in ("sigma", "act") if name in updates},
            needs=("programmable_neurons", "graded_spikes"),
        )
