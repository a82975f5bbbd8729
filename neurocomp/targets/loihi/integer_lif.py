"""Lava's LIF in its own integers, passed through, and its two-compartment adaptive form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from neurocomp.base.arrays import Array, nearest, span
from neurocomp.base.errors import FitError
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.step import Step, StepBuilder
from neurocomp.targets.loihi.compartment import (
    DECAY_BITS,
    DECAY_UNITY,
    INPUT_SHIFT,
    INPUT_UNIT,
    LARGEST_BIAS_EXPONENT,
    LARGEST_BIAS_MANTISSA,
    LARGEST_NOISE_EXPONENT,
    LARGEST_THRESHOLD,
    STATE_BITS,
    Compartment,
    require_countable,
)
from neurocomp.targets.loihi.weights import LoihiIntegers

# It forgets everything within a step, and fires on any input.
RELAY = {"du": DECAY_UNITY - 1, "dv": DECAY_UNITY - 1, "vth": 0}
_LARGEST_DRIVE_EXPONENT = 8
_CHIP_REGISTERS = {
    "du": (0, DECAY_UNITY - 1),
    "vth": (0, LARGEST_THRESHOLD),
    "bias_mant": (-LARGEST_BIAS_MANTISSA - 1, LARGEST_BIAS_MANTISSA),
    "bias_exp": (0, LARGEST_BIAS_EXPONENT),
}


class LoihiLif(LoihiIntegers):
    name = "loihi_lif"
    adaptive: ClassVar[bool] = False
    parameters: ClassVar[Parameters] = {
        "du": Parameter(low=-1, high=DECAY_UNITY, whole=True),
        "dv": Parameter(low=0, high=DECAY_UNITY, whole=True),
        "vth": Parameter(low=0, high=2**25 - 1, whole=True),
        "bias_mant": Parameter(0, low=-(2**15), high=2**15 - 1, whole=True),
        "bias_exp": Parameter(0, low=-15, high=15, whole=True),
        "u_init": Parameter(0, low=1 - 2**23, high=2**23, whole=True),
        "v_init": Parameter(0, low=1 - 2**23, high=2**23 - 1, whole=True),
        "strict": Option((True, False)),
        "fires": Option((True, False)),
        "drive_exp": Parameter(
            0, low=-_LARGEST_DRIVE_EXPONENT, high=_LARGEST_DRIVE_EXPONENT, whole=True
        ),
        "refractory": Parameter(0.0, low=0, high=1e6),
        "noise_exp": Parameter(0, low=0, high=LARGEST_NOISE_EXPONENT, whole=True),
        "noise_offset": Parameter(0, low=-128, high=127, whole=True),
        "noise_into": Option(("v", "u")),
        **CLEAR_SCHEDULE,
    }

    @classmethod
    def default(cls, name: str, given: Mapping[str, object]) -> object:
        if name == "vth" and str(given.get("fires")) == "False":
            return 0
        return super().default(name, given)

    def problems(self) -> Iterator[str]:
        if self.adaptive and (not self.p.fires or self.p.drive_exp.any()):
            yield "fires=False and drive_exp are for loihi_lif alone"
        if self.p.refractory.any() and not self.p.fires:
            yield "a read-out has no refractory period"
        if ((self.p.refractory > 0) & (self._pause == 0)).any():
            yield f"refractory is under half of dt = {self.dt:g} ms; it is in ms, not seconds"
        if (self.p.noise_offset * (self.p.noise_exp == 0)).any():
            yield "noise_offset needs a noise_exp of at least 1"

    @property
    def _pause(self) -> Array:
        return nearest(self.p.refractory / self.dt)

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        p = self.p
        if arithmetic.bounded_registers:
            _require_chip_registers(vars(p))
        registers = _decays_and_bias(p) | {"threshold": p.vth * INPUT_UNIT - (not p.strict)}
        if self.adaptive:
            registers |= {"keep_a": DECAY_UNITY - p.da, "a_step": p.a_step}
        if not p.fires:
            del registers["threshold"]
        require_countable(self._pause, self.dt, arithmetic)
        optional = {
            "pause": self._pause,
            "noise": (p.noise_exp > 0) << p.noise_exp,
            "noise_offset": p.noise_offset * INPUT_UNIT,
        }
        registers |= {name: values for name, values in optional.items() if values.any()}
        compartment = Compartment(
            fires=p.fires,
            adaptive=self.adaptive,
            refractory="pause" in registers,
            noise_into=p.noise_into * ("noise" in registers),
            noise_offset="noise_offset" in registers,
        )
        if scaled := p.drive_exp.any():
            registers["gain"] = 1 << (_LARGEST_DRIVE_EXPONENT + p.drive_exp)
            step = _with_scaled_drive(compartment, arithmetic.accumulator_bits)
        else:
            step = compartment.step(arithmetic.accumulator_bits)
        # A read-out's first variable is its output.
        shown = (
            [name for name in step.states if name not in ("fired", "wait")]
            if p.fires
            else ["v", "u"]
        )
        return Neurons(
            step,
            int32_registers(registers),
            initial=int32_registers(dict.fromkeys(step.states, 0) | {"u": p.u_init, "v": p.v_init}),
            views={name: View(name) for name in shown},
            clears=self.clears,
            compartments=1 + self.adaptive,
            side_state="a" if self.adaptive else None,
            profile=tuple(name for name in registers if name.startswith(("keep", "pause"))),
            noise=tuple(name for name in registers if name.startswith("noise")),
            threshold=("threshold",) if p.fires else (),
            needs=("programmable_neurons",) if scaled or not p.strict else (),
        )


def _require_chip_registers(given: Mapping[str, Any]) -> None:
    found = [
        f"{name} is {span(values)}, but the register holds {low} to {high}; "
        "only chip='lava' takes more"
        for name, (low, high) in _CHIP_REGISTERS.items()
        if name in given and ((values := given[name]).min() < low or values.max() > high)
    ]
    if found:
        raise FitError(*found)


def _with_scaled_drive(compartment: Compartment, accumulator_bits: int) -> Step:
    """SLAYER's batch norm: current and bias are scaled on their way into the voltage."""
    b = StepBuilder(accumulator_bits)
    u, v = (b.state(name).times(b.register(f"keep_{name}"), DECAY_BITS) for name in "uv")
    u = compartment.with_noise(b, "u", u + (b.port("input") << INPUT_SHIFT))
    u = u.wrap(32).fold(STATE_BITS)
    drive = (u + b.register("bias")).times(b.register("gain"), _LARGEST_DRIVE_EXPONENT)
    return compartment.finish(b, {"u": u}, compartment.with_noise(b, "v", v + drive))


class LoihiAlif(LoihiLif):
    name = "loihi_alif"
    adaptive = True
    parameters: ClassVar[Parameters] = {
        **LoihiLif.parameters,
        "da": Parameter(low=0, high=DECAY_UNITY, whole=True),
        "a_step": Parameter(low=-(2**21), high=2**21, whole=True),
    }


class LoihiTernary(LoihiIntegers):
    """Lava's TernaryLIF: it sends 1 above `vth_hi` and -1 below `vth_lo`, and resets on either."""

    name = "loihi_ternary"
    parameters: ClassVar[Parameters] = {
        **{
            name: LoihiLif.parameters[name]
            for name in ("du", "dv", "bias_mant", "bias_exp", "u_init", "v_init", *CLEAR_SCHEDULE)
        },
        "vth_hi": Parameter(10, low=-(2**23), high=2**23, whole=True),
        "vth_lo": Parameter(-10, low=-(2**23), high=2**23, whole=True),
    }

    def problems(self) -> Iterator[str]:
        if (self.p.vth_lo > self.p.vth_hi).any():
            yield "vth_lo must not lie above vth_hi"

    @property
    def graded(self) -> bool:
        return True

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b, p = StepBuilder(arithmetic.accumulator_bits), self.p
        if arithmetic.bounded_registers:
            _require_chip_registers(vars(p))
        updates, v = Compartment().integrate(b)
        v = v.saturate(STATE_BITS)
        spike = (v > b.register("upper")) - (b.register("lower") > v)
        limits = {"upper": p.vth_hi * INPUT_UNIT, "lower": p.vth_lo * INPUT_UNIT}
        return Neurons(
            b.finish({**updates, "v": spike.choose(0, v)}, spike, graded=True),
            int32_registers(_decays_and_bias(p) | limits),
            initial=int32_registers({"u": p.u_init, "v": p.v_init}),
            views={name: View(name) for name in "uv"},
            clears=self.clears,
            needs=("programmable_neurons", "graded_spikes"),
        )


def _decays_and_bias(p: Any) -> dict[str, Any]:
    return {
        "keep_u": DECAY_UNITY - 1 - p.du,
        "keep_v": DECAY_UNITY - p.dv,
        "bias": np.floor(p.bias_mant * 2.0**p.bias_exp),
    }
