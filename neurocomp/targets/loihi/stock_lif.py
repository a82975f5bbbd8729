"""The LIF family in Loihi's own compartment: 12-bit decays that round towards zero."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array, collapse, nearest
from neurocomp.chips.schema import Arithmetic
from neurocomp.models.lif import ENDLESS, Coefficients, Lif
from neurocomp.targets.loihi.compartment import (
    DECAY_UNITY,
    INPUT_UNIT,
    LARGEST_BIAS_EXPONENT,
    LARGEST_BIAS_MANTISSA,
    NOISE_SHIFT,
)
from neurocomp.targets.loihi.lif import LifLowering
from neurocomp.targets.loihi.lowering import TINY, Load, Scaled

_DRAIN = 0.5 / INPUT_UNIT  # What truncation takes from a state in each step, on average.
_LARGEST_MAKE_UP = 0.8  # Of a threshold: by itself it must never fire the neuron.
_LEFT_BY_MAKE_UP = 0.25
_USUAL_STEPS = 4096
# Where it matters, a neuron that fires is well on its way to the threshold, and driven.
USUAL_HABITS = {"level": 0.6, "v": 1.0, "i": 1.0, "i_inh": -1.0, "a": 0.0, "free": 1.0}
_TELLING_BIAS = 1e-6  # A smaller drive needs a million steps to matter.


class StockLif(LifLowering):
    """A rounded decay makes either a level wrong or the slope that leads to it.

    By default the gains follow the rounded decays, so that the levels stay right. Given the
    neuron's `habits`, the slopes stay right, and its bias makes up for the mean of each loss.
    Currents and adaptation keep their mean over a run of `steps`.
    """

    def __init__(
        self,
        model: Lif,
        arithmetic: Arithmetic,
        habits: Mapping[str, Any] | None = None,
        steps: float | None = None,
        trim: float = 1.0,
    ) -> None:
        super().__init__(model, arithmetic, _in_twelve_bits(model, habits is None, steps), trim)
        self.habits = habits

    def _make_up(self, scale: Array) -> Array:
        """The drive that gives back what the rounded leak and the truncations take."""
        if self.habits is None:
            return np.zeros(1)
        model, (in_u, in_v, in_a) = self.model, self.build_ups()
        mean = {
            name: self.habits[name] / np.maximum(self.habits["free"], TINY) for name in self.habits
        }
        drained = model.leaks * mean["v"] + in_u * model.filtered * mean["i"] - in_a * mean["a"]
        drained = drained + self._in_second_current * mean["i_inh"]
        leaked = (self.coefficients.leak - model.coefficients.leak) * mean["level"]
        drive = leaked + drained * _DRAIN / scale
        return np.asarray(np.minimum(drive, _LARGEST_MAKE_UP / in_v) if self.fires else drive)

    @property
    def _in_second_current(self) -> Array:
        """What a loss of 1 in every step adds up to there."""
        keep = self.coefficients.keep_inh
        return np.asarray((self.model.has_two_currents & (keep > 0)) / (1 - keep))

    @property
    def _has_free_noise(self) -> bool:
        """Without microcode, the size of the noise is a power of two."""
        return "programmable_neurons" in self.arithmetic.features

    def held_to_the_chip(self, scale: Array) -> Array:
        if self._has_free_noise or not self.model.streams:
            return scale
        size = self.own["noise"] * scale * (INPUT_UNIT << NOISE_SHIFT)
        size = np.where(size > 1, size, 1)
        return collapse(scale * 2 ** np.floor(np.log2(size)) / size)

    def largest_scale(self, load: Load) -> Array:
        largest_bias = LARGEST_BIAS_MANTISSA << LARGEST_BIAS_EXPONENT
        limits = largest_bias / np.maximum(np.abs(self.own["bias"]) * 1.05, TINY)
        for limit in self.state_limits(load).values():
            limits = np.minimum(limits, limit)
        return np.asarray(limits / INPUT_UNIT)

    def unit_errors(self, currents: bool) -> dict[str, float]:
        model, (in_u, in_v, in_a) = self.model, self.build_ups()
        bias, step = np.abs(self.own["bias"]), np.abs(self.own.get("a_step", np.zeros(1)))
        errors = {
            "truncating its decays drains the neuron": (
                _DRAIN
                * in_v
                * (model.leaks + in_u * model.filtered + in_a + self._in_second_current)
            ),
            "its bias is rounded": _DRAIN * (bias > 0) * in_v,
            "its currents are rounded to whole units": currents * 0.3 * np.sqrt(in_u),
            "adapt_step is rounded": np.minimum(0.3 / np.maximum(step, TINY), in_a * in_v / 64)
            * (step > 0),
            "its threshold is rounded": 0.3 * self.fires,
        }
        if self.fires and not model.leaks:  # However small, it fires the neuron in the end.
            errors["its bias is rounded"] = (bias > _TELLING_BIAS) * _DRAIN / np.maximum(bias, TINY)
        return {cause: float(np.max(error)) for cause, error in errors.items()}

    def left_of_errors(self) -> float:
        return 1.0 if self.habits is None else _LEFT_BY_MAKE_UP

    def lower(self, scale: Array, used: frozenset[str], load: Load) -> Scaled:
        model, units, compartment = self.model, scale * INPUT_UNIT, self.compartment(used)
        make_up = self._make_up(scale)
        step = compartment.step(self.arithmetic.accumulator_bits)
        factors = dict.fromkeys(("u", "u_inh", "v", "a", "bias", "a_step"), units)
        factors |= {f"keep_{name}": np.array([float(DECAY_UNITY)]) for name in step.states}
        factors["noise"] = units * 2**NOISE_SHIFT
        special = {"bias": _storable_bias((self.own["bias"] + make_up) * units)}
        if self.fires:
            # The chip fires above its threshold only, so a tie needs one unit less.
            level = np.floor(scale + 1e-6) if model.p.strict else np.ceil(scale - 1e-6) - 1
            special["threshold"] = level * INPUT_UNIT
            most = _storable_bias(level * INPUT_UNIT * self.coefficients.leak, np.floor)
            special["bias"] = self.short_of_rheobase(special["bias"], most)
        if model.adapts:  # Between compartments it travels as a weight does, in whole units.
            step_size = self.own["a_step"] * scale
            if self.habits is USUAL_HABITS:  # Each spike brings what drains until the next.
                step_size = step_size + np.sign(step_size) * _DRAIN * self.build_ups()[1] / 2
            special["a_step"] = nearest(step_size) * INPUT_UNIT
        return self.assemble(
            step,
            factors,
            special,
            compartments=1 + model.adapts + compartment.membrane_port + model.has_two_currents,
            side_state="a" if model.adapts else None,
            profile=tuple(name for name in step.registers if name.startswith(("keep", "pause"))),
            threshold=("threshold",) * self.fires,
            noise=("noise",) * (model.streams and not self._has_free_noise),
            needs=("programmable_neurons",) * (model.streams and self._has_free_noise),
        )

    def realised(self) -> dict[str, Array]:
        model, c = self.model, self.coefficients

        def exponential(kept: Array) -> Array:
            return np.asarray((kept > 0) * model.dt / -np.log(np.clip(kept, TINY, 1 - 1e-12)))

        times = {
            "tau_mem": exponential(1 - c.leak) if model.exact else model.dt / (c.leak + TINY),
            "tau_syn": exponential(c.keep_i),
            "tau_syn_inh": exponential(c.keep_inh),
            "tau_adapt": exponential(c.keep_a),
        }
        return {name: times[name] for name in model.time_constants} | super().realised()

    def time_errors(self) -> dict[str, float]:
        errors, realised = {}, self.realised()
        for name, asked in self.model.time_constants.items():
            # Far below a step, a time constant has no effect that could be wrong.
            ends = self.model.dt, self.model.dt * ENDLESS
            wanted, got = (np.clip(tau, *ends) for tau in (asked, realised[name]))
            at = np.abs(wanted / got - 1).argmax()
            cause = f"{name} of {wanted[at]:.4g} ms becomes {got[at]:.4g} in a 12-bit decay"
            errors[cause] = float(abs(wanted[at] / got[at] - 1))
        return errors


def _in_twelve_bits(model: Lif, keep_level: bool, steps: float | None) -> Coefficients:
    own = model.coefficients
    leaky = own.leak > 2 / ENDLESS
    leak = np.clip(nearest(own.leak * DECAY_UNITY), 1, DECAY_UNITY - 1) / DECAY_UNITY * leaky
    keep_i, keep_a, keep_inh = (
        np.minimum(nearest(kept * DECAY_UNITY), DECAY_UNITY - 1) / DECAY_UNITY
        for kept in (own.keep_i, own.keep_a, own.keep_inh)
    )
    follows = keep_level and model.leaks
    faster = np.where(leaky & (leak < 1 - 1.5 / DECAY_UNITY), leak / own.leak, 1) if follows else 1
    synaptic = own.synaptic_gain * faster * _same_mean(own.keep_i, keep_i, steps)
    adaptive = own.adaptive_gain * faster * _same_mean(own.keep_a, keep_a, steps)
    inhibitory = own.inhibitory_gain * faster * _same_mean(own.keep_inh, keep_inh, steps)
    gains = own.steady_gain * faster, synaptic, adaptive
    return Coefficients(leak, keep_i, keep_a, *gains, keep_inh, inhibitory)


def _same_mean(wanted: Array, kept: Array, steps: float | None) -> Array:
    """The factor on a state's input that keeps its mean over a run, when it decays otherwise.

    An unknown run is taken to last two time constants of a slow state, which halves the worst case.
    """
    length = steps or np.maximum(2 / np.maximum(1 - wanted, 1e-6), _USUAL_STEPS)

    def mean(keep: Array) -> Array:
        tau = 1 / np.maximum(1 - keep, 1e-6)
        return np.asarray(tau * (1 - (tau - 1) * (1 - (1 - 1 / tau) ** length) / length))

    return np.asarray(mean(wanted) / mean(kept))


def _storable_bias(bias: Array, rounded: Callable[[Array], Array] = nearest) -> Array:
    """A value that a 13-bit mantissa and its exponent can hold."""
    grain = 2 ** np.ceil(np.log2(np.maximum(np.abs(bias) / (LARGEST_BIAS_MANTISSA + 0.4), 1)))
    return np.asarray(rounded(bias / grain) * grain)
