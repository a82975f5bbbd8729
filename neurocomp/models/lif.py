"""The leaky integrate-and-fire family, in the user's units."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, frozen, nearest
from neurocomp.ir.model import CLEAR_SCHEDULE, Parameters, RealDynamics, Variables
from neurocomp.ir.neurons import Noise
from neurocomp.ir.parameters import LARGEST, Option, Parameter
from neurocomp.ir.step import as_noise

# In steps. A time constant must be finite, so this one stands for no decay at all.
ENDLESS = 1e9
_USUAL_BURST = 4
_SLIGHT = 0.05
_ONE_CURRENT = -1.0  # As a tau_syn_inh: whatever tau_syn is.
_MEMBRANE: Parameters = {
    "tau_mem": Parameter(10.0, positive=True),
    "tau_syn": Parameter(0.0, low=0),
    "tau_syn_inh": Parameter(_ONE_CURRENT, low=_ONE_CURRENT),
    "noise": Parameter(0.0, low=0),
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
    "reset_current": Option((False, True)),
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
    keep_inh: Any
    inhibitory_gain: Any


class Lif(RealDynamics):
    name = "lif"
    ports = ("input", "membrane", "inh")
    parameters: ClassVar[Parameters] = {**_MEMBRANE, **_FIRING}
    leaks: ClassVar[bool] = True
    fires: ClassVar[bool] = True
    adapts: ClassVar[bool] = False

    def __init__(self, given: Mapping[str, object], shape: tuple[int, ...], dt: float) -> None:
        super().__init__(given, shape, dt)
        if self.has_two_currents:  # Of fused neurons, only some may have been given one.
            own = self.p.tau_syn_inh
            self.p.tau_syn_inh = frozen(np.where(own < 0, self.p.tau_syn, own))

    @classmethod
    def ports_in_use(cls, given: Mapping[str, object]) -> tuple[str, ...]:
        return cls.ports[:2]  # A weight's sign, and no port, leads it into "inh".

    def problems(self) -> Iterator[str]:
        p = self.p
        if self.leaks:
            yield from self.too_fast("tau_mem")
        for name in ("tau_syn", "tau_syn_inh")[: 1 + self.has_two_currents]:
            if ((tau := getattr(p, name))[tau > 0] < self.dt / 20).any():
                yield from self.too_fast(name)
        if ((p.tau_syn_inh < 0) & (p.tau_syn_inh != _ONE_CURRENT)).any():
            yield f"tau_syn_inh is {p.tau_syn_inh.min():g}; it must be at least 0"
        if p.noise.any() and not self.leaks:
            yield from self.too_fast("tau_mem")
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
        others = ("i_inh",) * self.has_two_currents + ("a",) * self.adapts
        return ("spikes",) * self.fires + ("v", "i", *others)

    @cached_property
    def has_two_currents(self) -> bool:
        return bool((self.p.tau_syn_inh >= 0).any())

    @property
    def resets_current(self) -> bool:
        filters = self.filtered.any() or self.has_two_currents
        return bool(self.fires and self.p.reset_current and filters)

    @cached_property
    def streams(self) -> int:
        return int(self.p.noise.any())

    @property
    def extras(self) -> dict[str, bool]:
        """What only Loihi computes, and whether it is in use."""
        return {
            "noise": bool(self.streams),
            "tau_syn_inh": self.has_two_currents,
            "reset_current": self.resets_current,
        }

    def noise_in_a_step(self, p: Any, c: Coefficients) -> Any:
        """The standard deviation that keeps the free membrane's at `noise`.

        Without a leak, it is that of the same neuron with one.
        """
        leak = c.leak if self.leaks else c.steady_gain
        return p.noise * (leak * (2 - leak)) ** 0.5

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
        used["tau_syn_inh"] = self.has_two_currents and self.p.tau_syn_inh.any()
        return {name: getattr(self.p, name) for name in used if used[name]}

    @cached_property
    def coefficients(self) -> Coefficients:
        return self.coefficients_of(self.p)

    def coefficients_of(self, p: Any) -> Coefficients:
        """For the parameters `p`, which are arrays of the library `xp`: NumPy, or torch."""
        rate = self.dt / p.tau_mem
        leak, fading = rate * self.leaks, self.dt / np.clip(p.tau_syn, self.dt / 1000, None)
        adapting = self.dt / p.tau_adapt if self.adapts else 0 * rate
        kept = (p.tau_syn > 0) * np.exp(-fading), np.exp(-adapting)
        fading_inh = (p.tau_syn_inh > 0) * self.dt / np.clip(p.tau_syn_inh, self.dt / 1000, None)
        keep_inh = (p.tau_syn_inh > 0) * np.exp(-fading_inh)
        if not self.exact:
            return Coefficients(leak, *kept, rate, rate, rate, keep_inh, rate)

        def gain(decay: Any) -> Any:
            """The integral over a step of a current that decays, into a membrane that leaks."""
            gap = np.where(np.abs(leak - decay) < 1e-12, 1e-12, leak - decay)
            return rate * np.exp(-leak) * np.expm1(gap) / gap

        gains = gain(0 * rate), gain(fading * (p.tau_syn > 0)), gain(adapting)
        return Coefficients(-np.expm1(-leak), *kept, *gains, keep_inh, gain(fading_inh))

    def habits(self, state: Variables) -> Variables:
        """From (rows, neurons) of each variable: where the neuron dwells while it integrates.

        `level` counts in thresholds. The others are the side of zero on which a variable lies,
        fading where it is too small to matter.
        """
        level = (state["v"] - self.origin) / self.unit
        sides = {name: state.get(name, np.zeros((1, 1))) for name in ("a", "i_inh")}
        sides["i"] = state["i"] - self.p.i_bias
        sides = {name: np.clip(x / self.unit / _SLIGHT, -1, 1) for name, x in sides.items()}
        free = (level != 0) | (self.pause == 0)
        own = {"level": level, "v": np.sign(level), **sides, "free": free}
        return {name: values * free for name, values in own.items()}

    def initial(self) -> Variables:
        return {"v": self.p.v_init, "i": 0.0, "i_inh": 0.0, "a": 0.0, "wait": 0.0, "fired": 0.0}

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables, noise: Noise
    ) -> tuple[Variables, Any]:
        p, c, v, a = self.p, self.coefficients, state["v"], state["a"]
        x, current = arriving.get("input", 0.0), currents.get("input", 0.0) + p.i_bias
        jump = arriving.get("membrane", 0.0) + x * ~self.filtered
        if self.streams:
            drawn = as_noise(noise["random"][0], noise["noise_level"][0])
            jump = jump + self.noise_in_a_step(p, c) * drawn
        if self.has_two_currents:
            state, from_inhibition = self._inhibited(state, arriving.get("inh", 0.0))
            jump = jump + from_inhibition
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
        if self.resets_current:
            after |= {name: np.where(fired, 0.0, after[name]) for name in ("i", "i_inh")}
        if p.max_spikes > 1:
            spikes = fired * np.clip((v - p.v_reset) // self.unit, 1, p.max_spikes)
        if p.reset == "value":
            v = np.where(fired, p.v_reset, v)
        elif p.reset in ("subtract", "subtract_raised"):
            v = v - spikes * self.unit
        return {**after, "v": np.maximum(v, p.v_min), "fired": fired}, spikes

    def _inhibited(self, state: Variables, x: Any) -> tuple[Variables, Any]:
        """The state with the second current a step on, and what that adds to `v`."""
        c, filtered = self.coefficients, self.p.tau_syn_inh > 0
        held = (state["i_inh"] if self.exact else c.keep_inh * state["i_inh"]) + x * filtered
        after = c.keep_inh * held if self.exact else held
        return {**state, "i_inh": after}, c.inhibitory_gain * held + x * ~filtered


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
