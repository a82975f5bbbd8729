"""The leaky integrate-and-fire family, in the user's units."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, nearest
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters, RealDynamics, Variables
from neurocomp.ir.parameters import LARGEST, Option, Parameter

# In steps. A time constant must be finite, so this one stands for no decay at all.
ENDLESS = 1e9
_USUAL_BURST = 4
_SLIGHT = 0.05
_MEMBRANE: Parameters = {
    "tau_mem": Parameter(10.0, positive=True),
    "tau_syn": Parameter(0.0, low=0),
    "v_rest": Parameter(0.0),
    "v_init": Parameter("v_rest"),
    "bias": Parameter(0.0),
    "i_bias": Parameter(0.0),
    "integration": Option(("euler", "exact")),
    **CLEAR_SCHEDULE,
}
_FIRING: Parameters = {
    "v_th": Parameter(1.0),
    "v_reset": Parameter("v_rest"),
    "v_min": Parameter(-LARGEST),
    "refractory": Parameter(0.0, low=0, high=1e6),
    "reset": Option(("value", "subtract", "subtract_late", "subtract_raised", "none")),
    "strict": Option((False, True)),
    "max_spikes": Option(range(1, 2**15)),
}


class Coefficients(NamedTuple):
    """One step of the linear part, for each neuron. Gains are what one unit adds to `v`."""

    leak: Any  # The share of `v` that is lost.
    keep_i: Any
    keep_a: Any
    steady_gain: Any
    synaptic_gain: Any
    adaptive_gain: Any


class Lif(RealDynamics):
    name = "lif"
    ports = ("input", "membrane")
    parameters: ClassVar[Parameters] = {**_MEMBRANE, **_FIRING}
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
        if p.reset not in ("value", "subtract") and p.max_spikes > 1:
            yield "max_spikes above 1 needs reset='subtract' or 'value'"
        if p.reset not in ("value", "subtract") and p.refractory.any():
            yield f"reset={p.reset!r} cannot be combined with a refractory period"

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
    def exact(self) -> bool:
        return bool(self.p.integration == "exact")

    @cached_property
    def filtered(self) -> Array:
        return np.asarray(self.p.tau_syn > 0)

    @cached_property
    def pause(self) -> Array:
        return nearest(self.p.refractory / self.dt) if self.fires else np.zeros(1)

    @cached_property
    def origin(self) -> Array:
        return np.asarray(self.p.v_reset if self.fires else self.p.v_rest)

    @cached_property
    def unit(self) -> Array:
        """From the reset value to the threshold; 1 for a read-out."""
        return np.asarray(self.p.v_th - self.p.v_reset) if self.fires else np.ones(1)

    @property
    def time_constants(self) -> dict[str, Array]:
        used = {"tau_mem": self.leaks, "tau_syn": self.filtered.any(), "tau_adapt": self.adapts}
        return {name: getattr(self.p, name) for name in used if used[name]}

    @cached_property
    def coefficients(self) -> Coefficients:
        return self.coefficients_of(self.p, np)

    def coefficients_of(self, p: Any, xp: Any) -> Coefficients:
        """For the parameters `p`, which are arrays of the library `xp`: NumPy, or torch."""
        rate = self.dt / p.tau_mem
        leak, fading = rate * self.leaks, self.dt / xp.clip(p.tau_syn, self.dt / 1000, None)
        adapting = self.dt / p.tau_adapt if self.adapts else 0 * rate
        kept = (p.tau_syn > 0) * xp.exp(-fading), xp.exp(-adapting)
        if not self.exact:
            return Coefficients(leak, *kept, rate, rate, rate)

        def gain(decay: Any) -> Any:
            """The integral over a step of a current that decays, into a membrane that leaks."""
            gap = xp.where(xp.abs(leak - decay) < 1e-12, 1e-12, leak - decay)
            return rate * xp.exp(-leak) * xp.expm1(gap) / gap

        synaptic = gain(fading * (p.tau_syn > 0))
        return Coefficients(-xp.expm1(-leak), *kept, gain(0 * rate), synaptic, gain(adapting))

    def habits(self, state: Variables) -> Variables:
        """From (rows, neurons) of each variable: where the neuron dwells while it integrates.

        `level` counts in thresholds. The others are the side of zero on which a variable lies,
        fading where it is too small to matter.
        """
        level = (state["v"] - self.origin) / self.unit
        sides = {"i": state["i"] - self.p.i_bias, "a": state.get("a", np.zeros((1, 1)))}
        sides = {name: np.clip(x / self.unit / _SLIGHT, -1, 1) for name, x in sides.items()}
        free = (level != 0) | (self.pause == 0)
        own = {"level": level, "v": np.sign(level), **sides, "free": free}
        return {name: values * free for name, values in own.items()}

    def initial(self) -> Variables:
        return {"v": self.p.v_init, "i": 0.0, "a": 0.0, "wait": 0.0, "fired": 0.0}

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables
    ) -> tuple[Variables, Any]:
        p, c, v, a = self.p, self.coefficients, state["v"], state["a"]
        x, current = arriving.get("input", 0.0), currents.get("input", 0.0) + p.i_bias
        jump = arriving.get("membrane", 0.0) + x * ~self.filtered
        pull = (p.v_rest - v if self.leaks else 0.0) + p.bias + currents.get("membrane", 0.0)
        adaptation = p.adapt_step * state["fired"] if self.adapts else 0.0
        if self.exact:
            excess, a = (state["i"] + x - current) * self.filtered, a + adaptation
            change = c.steady_gain * (pull + current) + c.synaptic_gain * excess
            v = v + (change - c.adaptive_gain * a + jump)
            i, a = current + c.keep_i * excess, c.keep_a * a
        else:
            i = c.keep_i * state["i"] + (1 - c.keep_i) * current + x * self.filtered
            a = a * c.keep_a + adaptation if self.adapts else a
            v = v + (c.steady_gain * (pull + i - a) + jump)
        after = {**state, "i": i, "a": a, "v": v}
        if not self.fires:
            return after, None
        if p.reset == "subtract_late":
            v = v - self.unit * state["fired"]
        reaches, threshold = np.greater if p.strict else np.greater_equal, p.v_th
        if p.reset == "subtract_raised":
            threshold = threshold + self.unit * reaches(state["v"], threshold)
        spikes = fired = reaches(v, threshold)
        if self.pause.any():
            waiting = np.greater(state["wait"], 0)
            v = np.where(waiting, state["v"], v)
            spikes = fired = fired & ~waiting
            after["wait"] = np.where(fired, self.pause, state["wait"] - waiting)
        if p.max_spikes > 1:
            spikes = fired * np.clip((v - p.v_reset) // self.unit, 1, p.max_spikes)
        if p.reset == "value":
            v = np.where(fired, p.v_reset, v)
        elif p.reset in ("subtract", "subtract_raised"):
            v = v - spikes * self.unit
        return {**after, "v": np.maximum(v, p.v_min), "fired": fired}, spikes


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
