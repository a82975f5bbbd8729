"""The leaky integrate-and-fire family, in the user's units.

On the chip, v counts from the reset value and u from the level at which `i_bias` holds the
current. So the plain neuron stays Lava's stock LIF, whatever its resting point or bias.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from neurocomp.arrays import Array, collapse, nearest
from neurocomp.chips.schema import Arithmetic
from neurocomp.errors import FitError
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.models.base import CLEAR_SCHEDULE, Extent, Parameters, RealDynamics, Variables
from neurocomp.models.compartment import (
    DECAY_UNITY,
    INPUT_UNIT,
    LARGEST_BIAS_EXPONENT,
    LARGEST_BIAS_MANTISSA,
    LARGEST_THRESHOLD,
    Compartment,
)
from neurocomp.models.parameters import LARGEST, Option, Parameter

_DEPTH = 256  # Thresholds of room below the reset value, where the worst case asks for more.
_HORIZON = 1024  # The steps of full drive that a neuron without leak has room for.
_TELLING_BIAS = 0.05  # Of a threshold. From here on, the scale must resolve the bias.
_USUAL_BURST = 4
_TINY = 1e-30
_MEMBRANE: Parameters = {
    "tau_mem": Parameter(10.0, positive=True),
    "tau_syn": Parameter(0.0, low=0),
    "v_rest": Parameter(0.0),
    "v_init": Parameter("v_rest"),
    "bias": Parameter(0.0),
    "i_bias": Parameter(0.0),
    **CLEAR_SCHEDULE,
}
_FIRING: Parameters = {
    "v_th": Parameter(1.0),
    "v_reset": Parameter("v_rest"),
    "v_min": Parameter(-LARGEST),
    "refractory": Parameter(0.0, low=0, high=1e6),
    "reset": Option(("value", "subtract", "subtract_late")),
    "strict": Option((False, True)),
    "max_spikes": Option(range(1, 2**15)),
}


class Lif(RealDynamics):
    name = "lif"
    ports = ("input", "membrane")
    parameters: ClassVar[Parameters] = {**_MEMBRANE, **_FIRING}
    per_neuron_scales = True
    leaks: ClassVar[bool] = True
    fires: ClassVar[bool] = True
    adapts: ClassVar[bool] = False

    def problems(self) -> Iterator[str]:
        p = self.p
        if self.leaks:
            yield from self.too_fast("tau_mem")
        if (p.tau_syn[p.tau_syn > 0] < self.dt / 20).any():
            yield from self.too_fast("tau_syn")
        if self.adapts:
            yield from self.too_fast("tau_adapt")
        if not self.fires:
            return
        if (short := p.refractory[(p.refractory > 0) & (p.refractory < self.dt / 20)]).size:
            yield f"refractory is {short.min():g} ms, far below dt ({self.dt:g}); is it in seconds?"
        if (p.v_th <= p.v_reset).any():
            yield f"v_th ({p.v_th.min():g}) must lie above v_reset ({p.v_reset.max():g})"
        if (p.v_min > p.v_reset).any():
            yield f"v_min ({p.v_min.max():g}) must not lie above v_reset ({p.v_reset.min():g})"
        if p.max_spikes > 1 and p.reset != "subtract":
            yield "max_spikes above 1 needs reset='subtract'"
        if p.reset == "subtract_late" and p.refractory.any():
            yield "reset='subtract_late' cannot be combined with a refractory period"

    @property
    def recordable(self) -> tuple[str, ...]:
        return ("spikes",) * self.fires + ("v", "i") + ("a",) * self.adapts

    @property
    def graded(self) -> bool:
        return self.fires and self.p.max_spikes > 1

    @property
    def spike_peak(self) -> int:
        return min(int(self.p.max_spikes), _USUAL_BURST) if self.fires else 1

    @property
    def ties(self) -> Literal["fire", "stay"] | None:
        return ("stay" if self.p.strict else "fire") if self.fires else None

    @cached_property
    def filtered(self) -> Array:
        return np.asarray(self.p.tau_syn > 0)

    @cached_property
    def beta(self) -> Array:
        return np.asarray(self.filtered * np.exp(-self.dt / np.maximum(self.p.tau_syn, _TINY)))

    @cached_property
    def pause(self) -> Array:
        return nearest(self.p.refractory / self.dt) if self.fires else np.zeros(1)

    @cached_property
    def origin(self) -> Array:
        return np.asarray(self.p.v_reset if self.fires else self.p.v_rest)

    @cached_property
    def unit(self) -> Array:
        """The voltage that counts as a drive of 1."""
        return np.asarray(self.p.v_th - self.p.v_reset) if self.fires else np.ones(1)

    def initial(self) -> Variables:
        return {"v": self.p.v_init, "i": 0.0, "a": 0.0, "wait": 0.0, "fired": 0.0}

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables
    ) -> tuple[Variables, Any]:
        p, v, a = self.p, state["v"], state["a"]
        x, current = arriving.get("input", 0.0), currents.get("input", 0.0) + p.i_bias
        jump = arriving.get("membrane", 0.0) + x * ~self.filtered
        i = self.beta * state["i"] + (1 - self.beta) * current + x * self.filtered
        if self.adapts:
            a = a * np.exp(-self.dt / p.tau_adapt) + p.adapt_step * state["fired"]
        pull = (p.v_rest - v if self.leaks else 0.0) + p.bias + currents.get("membrane", 0.0)
        v = v + (self.dt / p.tau_mem * (pull + i - a) + jump)
        after = {**state, "i": i, "a": a, "v": v}
        if not self.fires:
            return after, None
        if p.reset == "subtract_late":
            v = v - self.unit * state["fired"]
        spikes = fired = v > p.v_th if p.strict else v >= p.v_th
        if self.pause.any():
            waiting = np.greater(state["wait"], 0)
            v = np.where(waiting, state["v"], v)
            spikes = fired = fired & ~waiting
            after["wait"] = np.where(fired, self.pause, state["wait"] - waiting)
        if p.max_spikes > 1:
            spikes = fired * np.clip((v - p.v_reset) // self.unit, 1, p.max_spikes)
        if p.reset == "value":
            v = np.where(fired, p.v_reset, v)
        elif p.reset == "subtract":
            v = v - spikes * self.unit
        return {**after, "v": np.maximum(v, p.v_min), "fired": fired}, spikes

    @cached_property
    def keep_u(self) -> Array:
        return np.asarray(np.minimum(nearest(self.beta * DECAY_UNITY), DECAY_UNITY - 1))

    @cached_property
    def keep_v(self) -> Array:
        leak = np.clip(nearest(self.dt / self.p.tau_mem * DECAY_UNITY), 1, DECAY_UNITY - 1)
        return np.asarray(DECAY_UNITY - leak * self.leaks)

    @cached_property
    def keep_a(self) -> Array:
        kept = nearest(np.exp(-self.dt / self.p.tau_adapt) * DECAY_UNITY)
        return np.asarray(np.minimum(kept, DECAY_UNITY - 1))

    @cached_property
    def coupling(self) -> Array:
        """Drive per unit of current. It follows the rounded leak, so that levels stay right."""
        rate = self.dt / self.p.tau_mem
        if self.leaks:
            rate = np.where(self.keep_v > 1, 1 - self.keep_v / DECAY_UNITY, rate)
        return np.asarray(rate / self.unit)

    @cached_property
    def steady_drive(self) -> Array:
        rest = (self.p.v_rest - self.origin) * self.leaks
        return np.asarray(self.coupling * (rest + self.p.bias + self.p.i_bias))

    def gain(self, port: str, current: bool) -> tuple[str, Array]:
        filtered = self.filtered & (port == "input")
        if current:
            gain = self.coupling * (1 - filtered * self.keep_u / DECAY_UNITY)
        else:
            gain = np.where(filtered, self.coupling, 1 / self.unit)
        return port if self.filtered.any() else "input", collapse(gain)

    def usual_current(self) -> Array:
        return np.asarray(np.minimum(100 * self.gain("input", True)[1] * self.unit, 8) * self.fires)

    def build_up(self) -> float:
        in_u = DECAY_UNITY / (DECAY_UNITY - self.keep_u)
        return float(np.max(in_u * self._build_up_in_v)) if self.fires else super().build_up()

    @property
    def _build_up_in_v(self) -> Any:
        return DECAY_UNITY / (DECAY_UNITY - self.keep_v) if self.leaks else _HORIZON

    def scale_limits(self) -> tuple[float, Array]:
        least = 64.0 * self.fires
        if self.adapts and (steps := np.abs(self.coupling * self.p.adapt_step)).any():
            least = max(least, 32 / float(steps.max()))
        steady = np.abs(self.steady_drive)
        if self.fires and np.max(steady * self._build_up_in_v) >= _TELLING_BIAS:
            least = max(least, 16 / INPUT_UNIT / float(steady.max()))
        largest_bias = (LARGEST_BIAS_MANTISSA << LARGEST_BIAS_EXPONENT) / INPUT_UNIT
        start = np.abs(self.p.v_init - self.origin) / self.unit
        start = np.maximum(start, np.abs(self.coupling * self.p.i_bias))
        return least, np.minimum(
            largest_bias / np.maximum(steady, _TINY),
            LARGEST_THRESHOLD / np.maximum(2 * start, 1.1 * self.fires + _TINY),
        )

    def safe_scale(self, drive: Mapping[str, Extent], seen: Mapping[str, Extent] | None) -> Array:
        if seen:
            u = seen["i"].magnitude + np.abs(self.p.i_bias)
            u = np.maximum(u * self.coupling, drive["input"].magnitude if "input" in drive else 0)
            v = (seen["v"].magnitude + np.abs(self.origin)) / self.unit
        else:
            nothing = Extent(np.zeros(1), np.zeros(1))
            filtered, direct = drive.get("input", nothing), drive.get("membrane", nothing)
            build_up = DECAY_UNITY / (DECAY_UNITY - self.keep_u)
            u = np.maximum(filtered.magnitude * build_up, np.abs(self.coupling * self.p.i_bias))
            down = -(filtered.low * build_up + direct.low + self.steady_drive)
            up = filtered.high * build_up + direct.high + self.steady_drive
            push = down if self.fires and self.p.reset == "value" else np.maximum(down, up)
            v = push * self._build_up_in_v
            v = np.minimum(v, np.maximum(_DEPTH, 2 * u)) if self.fires else v
        if self.fires:
            v = np.maximum(v, 1 if seen else 8)
            u = u + 1 + np.abs(self.steady_drive)
        return np.asarray(0.98 * LARGEST_THRESHOLD / np.maximum(np.maximum(u, v), _TINY))

    def lower(self, scale: Array, used: frozenset[str], arithmetic: Arithmetic) -> Neurons:
        p, units = self.p, scale * INPUT_UNIT
        self._require_chip_can(arithmetic)
        compartment = Compartment(
            fires=self.fires,
            reset=p.reset if self.fires else "value",
            refractory=bool(self.pause.any()),
            bursts=self.graded,
            floor=self.fires and bool((p.v_min > -LARGEST).any()),
            adaptive=self.adapts,
            membrane_port="membrane" in used,
        )
        step = compartment.step(arithmetic.accumulator_bits)
        registers = {"keep_u": self.keep_u, "keep_v": self.keep_v}
        registers["bias"] = _storable_bias(self.steady_drive * units)
        views = {
            "v": View("v", collapse(self.unit / units), self.origin),
            "i": View("u", collapse(1 / (units * self.coupling)), p.i_bias),
        }
        if self.fires:
            # The chip fires above its threshold only, so a tie needs one unit less.
            level = np.floor(scale + 1e-6) if p.strict else np.ceil(scale - 1e-6) - 1
            registers["bias"] = self._short_of_rheobase(registers["bias"], level * INPUT_UNIT)
            floor = np.maximum((p.v_min - self.origin) / self.unit * units, -(2**23))
            registers |= {"threshold": level * INPUT_UNIT, "drop": nearest(units)}
            registers |= {"pause": self.pause, "max_spikes": p.max_spikes, "floor": nearest(floor)}
        if self.adapts:
            # Between compartments it travels as a weight does, in whole accumulator units.
            a_step = -nearest(self.coupling * p.adapt_step * scale) * INPUT_UNIT
            registers |= {"keep_a": self.keep_a, "a_step": a_step}
            views["a"] = View("a", collapse(-1 / (units * self.coupling)))
        initial = {
            "v": nearest((p.v_init - self.origin) / self.unit * units),
            "u": nearest(-p.i_bias * self.coupling * units * self.filtered),
        }
        needs = {"subtractive_reset": compartment.reset != "value", "graded_spikes": self.graded}
        return Neurons(
            step,
            int32_registers({name: registers[name] for name in step.registers}),
            int32_registers({name: initial.get(name, 0) for name in step.states}),
            views,
            clears=self.clears,
            compartments=1 + self.adapts + compartment.membrane_port,
            side_state="a" if self.adapts else None,
            profile=tuple(n for n in step.registers if n.startswith(("keep", "pause"))),
            threshold=("threshold",) * self.fires,
            needs=tuple(feature for feature, needed in needs.items() if needed),
        )

    def _short_of_rheobase(self, bias: Array, threshold: Array) -> Array:
        """A bias that only tends to the threshold must not cross it through rounding."""
        leak = 1 - self.keep_v / DECAY_UNITY
        tends = self.leaks & (self.keep_v > 1) & (self.steady_drive <= leak * (1 + 1e-12))
        most = _storable_bias(threshold * leak, np.floor)
        return collapse(np.where(tends, np.minimum(bias, most), bias))

    def _require_chip_can(self, arithmetic: Arithmetic) -> None:
        longest = arithmetic.refractory_steps
        if longest is not None and self.pause.max() > longest:
            raise FitError(
                f"refractory is {self.pause.max():g} steps, but the chip counts to {longest}; "
                "use a larger dt, or chip='lava'"
            )
        slow = {"tau_mem": self.leaks, "tau_syn": True, "tau_adapt": self.adapts}
        for name in (name for name, decays in slow.items() if decays):
            if (tau := getattr(self.p, name).max()) > 2 * DECAY_UNITY * self.dt:
                raise FitError(
                    f"{name} is {tau:g} ms, but the slowest decay in 12 bits is "
                    f"{DECAY_UNITY * self.dt:g} ms; use a larger dt, or a model without leak"
                )

    def realised(self) -> dict[str, Array]:
        def exponential(kept: Array) -> Array:
            return np.asarray((kept > 0) * self.dt / -np.log(np.maximum(kept, 1) / DECAY_UNITY))

        times = {}
        if self.leaks:
            times["tau_mem"] = self.dt * DECAY_UNITY / (DECAY_UNITY - self.keep_v)
        if self.filtered.any():
            times["tau_syn"] = exponential(self.keep_u)
        if self.adapts:
            times["tau_adapt"] = exponential(self.keep_a)
        if self.fires and self.p.refractory.any():
            times["refractory"] = self.pause * self.dt
        return times


class If(Lif):
    name = "if"
    leaks = False


class Li(Lif):
    name = "li"
    parameters: ClassVar[Parameters] = _MEMBRANE
    fires = False


class Integrator(Li):
    name = "integrator"
    leaks = False


class AdaptiveLif(Lif):
    name = "alif"
    parameters: ClassVar[Parameters] = {
        **Lif.parameters,
        "tau_adapt": Parameter(100.0, positive=True),
        "adapt_step": Parameter(0.2),
    }
    adapts = True


def _storable_bias(bias: Array, rounded: Callable[[Array], Array] = nearest) -> Array:
    """A value that a 13-bit mantissa and its exponent can hold."""
    grain = 2 ** np.ceil(np.log2(np.maximum(np.abs(bias) / (LARGEST_BIAS_MANTISSA + 0.4), 1)))
    return np.asarray(rounded(bias / grain) * grain)
