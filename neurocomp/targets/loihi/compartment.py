"""The integer step of Loihi's compartment, and of the variants that build on it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.interpreter import LEVEL_BITS
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.step import Step, StepBuilder, Value

STATE_BITS = 24
DECAY_BITS = 12
DECAY_UNITY = 1 << DECAY_BITS
INPUT_SHIFT = 6
INPUT_UNIT = 1 << INPUT_SHIFT
LARGEST_THRESHOLD = 2**17 - 1
LARGEST_BIAS_MANTISSA = 4095
LARGEST_BIAS_EXPONENT = 7
NOISE_SHIFT, LARGEST_NOISE_EXPONENT = 7, 23


@dataclass(frozen=True)
class Compartment:
    """With the defaults, this is Lava's LIF. Registers `keep_*` are 4096 less the decay."""

    fires: bool = True
    reset: str = "value"
    refractory: bool = False
    bursts: bool = False
    floor: bool = False
    adaptive: bool = False
    membrane_port: bool = False
    two_currents: bool = False
    resets_current: bool = False
    noise_into: str = ""
    noise_offset: bool = False

    def step(self, accumulator_bits: int) -> Step:
        b = StepBuilder(accumulator_bits)
        return self.finish(b, *self.integrate(b))

    def integrate(self, b: StepBuilder) -> tuple[dict[str, Value], Value]:
        """The other states' updates, and the voltage that this step's input leads to."""

        def decayed(name: str) -> Value:
            return b.state(name).times(b.register(f"keep_{name}"), DECAY_BITS)

        def current(name: str, port: str) -> Value:
            total = decayed(name) + (b.port(port) << INPUT_SHIFT)
            return self.with_noise(b, name, total).wrap(32).fold(STATE_BITS)

        updates = {"u": current("u", "input")}
        v = self.with_noise(b, "v", decayed("v") + updates["u"] + b.register("bias"))
        if self.two_currents:
            updates["u_inh"] = current("u_inh", "inh")
            v += updates["u_inh"]
        if self.membrane_port:
            v += b.port("membrane") << INPUT_SHIFT
        if self.adaptive:
            a = decayed("a") + b.state("fired").choose(b.register("a_step"), 0)
            updates["a"] = a.saturate(STATE_BITS)
            v += updates["a"]
        return updates, v

    def with_noise(self, b: StepBuilder, state: str, value: Value) -> Value:
        """The register "noise" is 2 ** exponent, where the chip has no more than that."""
        if state != self.noise_into:
            return value
        drawn = b.noise(offset=b.register("noise_offset") if self.noise_offset else 0)
        return value + drawn.times(b.register("noise"), NOISE_SHIFT + LEVEL_BITS)

    def finish(self, b: StepBuilder, updates: dict[str, Value], v: Value) -> Step:
        """Fires and resets, given the voltage that this step's input has led to."""
        if self.reset == "subtract_late":
            v -= b.state("fired").choose(b.register("drop"), 0)
        v = v.saturate(STATE_BITS)
        if not self.fires:
            return b.finish({**updates, "v": v}, spike=None)

        threshold = b.register("threshold")
        if self.reset == "subtract_raised":
            threshold += (b.state("v") > threshold).choose(b.register("drop"), 0)
        fired = v > threshold
        if self.refractory:
            waiting = b.state("wait") > 0
            v, fired = waiting.choose(b.state("v"), v), waiting.choose(0, fired)
            updates["wait"] = fired.choose(b.register("pause"), (b.state("wait") - 1).at_least(0))
        spike = fired
        if self.bursts:
            count = (v // b.register("drop")).at_least(1).at_most(b.register("max_spikes"))
            spike = fired.choose(count, 0)
        if self.reset == "value":
            v = fired.choose(0, v)
        elif self.bursts:
            v = (v - spike.times(b.register("drop"))).saturate(STATE_BITS)
        elif self.reset in ("subtract", "subtract_raised"):
            v = fired.choose(v - b.register("drop"), v).saturate(STATE_BITS)
        if self.resets_current:
            updates["u"] = fired.choose(b.register("u_reset"), updates["u"])
        if self.resets_current and self.two_currents:
            updates["u_inh"] = fired.choose(0, updates["u_inh"])
        if self.floor:
            v = v.at_least(b.register("floor"))
        if self.adaptive or self.reset == "subtract_late":
            updates["fired"] = fired
        return b.finish({**updates, "v": v}, spike, graded=self.bursts)


def require_countable(pause: Array, dt: float, arithmetic: Arithmetic) -> None:
    """Refuses a refractory period, in steps, that is longer than the chip counts."""
    if (longest := arithmetic.refractory_steps) is not None and pause.max() > longest:
        enough = pause.max() * dt / longest
        enough += 10 ** math.floor(math.log10(enough) - 1) / 2  # So that two digits round up.
        raise FitError(
            f"refractory is {pause.max():g} steps, but the chip counts to {longest}; "
            f"use a dt of at least {enough:.2g} ms, or chip='lava'"
        )


def split_bias(bias: Array) -> tuple[Array, Array]:
    """Mantissa and exponent, with the smallest exponent that holds the bias exactly."""
    mantissa, exponent = bias.astype("int64"), bias * 0
    while (wide := (abs(mantissa) > LARGEST_BIAS_MANTISSA) & (mantissa % 2 == 0)).any():
        mantissa, exponent = mantissa >> wide, exponent + wide
    return mantissa, exponent


def is_stock(neurons: Neurons) -> bool:
    """Whether Lava's own LIF or LIFReset computes this, and so could run on hardware."""
    bits = next((op.immediate for op in neurons.step.ops if op.code == "wrap"), 32)
    if neurons.needs or neurons.with_third_factors(()).step not in (
        Compartment().step(bits),
        Compartment(fires=False).step(bits),
    ):
        return False
    return neurons.clears is None or not any(value.any() for value in neurons.initial.values())
