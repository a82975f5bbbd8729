"""A layer's neurons, with the exponents that scale their input."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, collapse, first_fraction
from neurocomp.base.errors import FileError
from neurocomp.formats.hdf5 import group_in, numbers_in, text_in
from neurocomp.targets.loihi.compartment import (
    DECAY_BITS,
    DECAY_UNITY,
    INPUT_SHIFT,
    LARGEST_BIAS_EXPONENT,
    LARGEST_THRESHOLD,
)
from neurocomp.targets.loihi.integer_resonator import period_and_alpha
from neurocomp.targets.loihi.integer_sigma_delta import NETX_EXPONENT

IMAGINARY = "imaginary weight"  # Where a layer keeps that part of complex weights.
_WIDEST_EXPONENT = 16
_RESONATORS = ("RF_PHASE", "RF_IZHIKEVICH")
_MODELS = ("CUBA", "LOIHI", "SDNN", "ALIF", *_RESONATORS)
_ALIF_DECAYS = {
    "delta_i": "iDecay",
    "delta_v": "vDecay",
    "delta_theta": "thDecay",
    "delta_r": "refDecay",
}


class Neurons(NamedTuple):
    """A node's attributes. Each neuron's weights are to be multiplied by 2 ** `exponents`."""

    attributes: dict[str, Any]
    exponents: Array


@dataclass(frozen=True)
class NeuronReader:
    """`stay_whole` says whether the layer's weights are whole numbers after some exponents."""

    layer: Mapping[str, Any]
    shape: tuple[int, ...]
    is_input: bool
    weight_exp_bits: int
    stay_whole: Callable[[Array], bool]

    def read(self, graded_input: bool) -> Neurons:
        neuron = group_in(self.layer, "neuron") if "neuron" in self.layer else {}
        model = text_in(neuron, "type", "CUBA")
        if model not in _MODELS:
            raise FileError(f"neurons of type {model!r} cannot be read; {', '.join(_MODELS)} can")
        if (IMAGINARY in self.layer) != (model in _RESONATORS):
            raise FileError(
                "RF neurons can be read only with complex weights, and no others with them"
            )
        if "neuron" not in self.layer:
            return self._weighted_sum(graded_input)
        if not self.is_input and graded_input != (model == "SDNN"):
            sent = "spikes of 1" if model == "SDNN" else "graded spikes"
            raise FileError(
                f"{model} neurons cannot be read after {sent}: the file's integers would give "
                "Lava another input than SLAYER had"
            )
        # wgtExp is Loihi's, and multiplies the weights. weight_exp is batch norm's, and divides
        # current and bias. SLAYER limits the one that it uses, but not the one that it writes.
        gain, norm = self._exponent(neuron, "wgtExp"), self._exponent(neuron, "weight_exp")
        norm = np.clip(norm, -self.weight_exp_bits, self.weight_exp_bits)
        if model == "ALIF" or model in _RESONATORS:
            return self._adaptive_or_resonant(model, neuron, gain, norm)
        return (self._sigma_delta if model == "SDNN" else self._cuba)(neuron, gain, norm)

    def _each(self, group: Mapping[str, Any], name: str, default: float | None = None) -> Array:
        return per_neuron(numbers_in(group, name, default), self.shape, name)

    def _exponent(self, neuron: Mapping[str, Any], name: str) -> Array:
        values = np.zeros(1) if self.is_input else self._each(neuron, name, 0)
        if first_fraction(values) is not None or np.abs(values).max() > _WIDEST_EXPONENT:
            raise FileError(f"its {name} must be whole, and within ±{_WIDEST_EXPONENT}")
        return values.astype(np.int64)

    @property
    def _bias(self) -> Array:
        # An input layer's own weight and bias describe how to scale an image, not the neurons.
        return np.zeros(1) if self.is_input else self._each(self.layer, "bias", 0)

    def _weighted_sum(self, graded_input: bool) -> Neurons:
        """SLAYER's Affine without dynamics."""
        if graded_input:  # Their sums would outgrow a compartment's 24 bits.
            return self._graded_readout("readout", np.zeros(1))
        forgetful = {"iDecay": DECAY_UNITY, "vDecay": DECAY_UNITY, "vThMant": 2 * LARGEST_THRESHOLD}
        return self._cuba(forgetful, np.zeros(1), np.zeros(1))

    def _graded_readout(self, stage: str, exponents: Array) -> Neurons:
        if self._bias.any() or not self.stay_whole(exponents):
            raise FileError("a read-out of graded spikes cannot have a bias or fractional weights")
        return Neurons({"model": "loihi_sigma_delta", "stage": stage}, exponents)

    def _cuba(self, neuron: Mapping[str, Any], gain: Array, norm: Array) -> Neurons:
        if numbers_in(neuron, "gradedSpike", 0).any():
            raise FileError("CUBA neurons with graded spikes cannot be read")
        if numbers_in(neuron, "refDelay", 1).max() > 1:
            raise FileError("CUBA neurons with a refractory delay cannot be read")
        du, dv, vth = (self._each(neuron, name) for name in ("iDecay", "vDecay", "vThMant"))
        own: dict[str, Any] = {"model": "loihi_lif", "du": du - 1, "dv": dv}
        fires = bool(vth.min() <= LARGEST_THRESHOLD)  # Affine writes one that is out of reach.

        # A stock neuron, which every chip has, divides by having smaller weights or a higher
        # threshold. That gives SLAYER's spikes only if no decay rounds at the new scale.
        u_exact, v_exact = (np.isin(decay, (0, DECAY_UNITY)).all() for decay in (du, dv))
        can_lift = u_exact and v_exact and fires
        stock = can_lift or (u_exact and self.stay_whole(gain - norm))
        if norm.any() and not (stock and norm.max() <= INPUT_SHIFT):
            own["drive_exp"], norm = -norm, np.zeros(1)
        lift = np.zeros(1) if self.stay_whole(gain - norm) else np.maximum(norm - gain, 0)
        if lift.any() and not can_lift:
            raise FileError("its wgtExp leaves fractional weights, which cannot be read")
        exponent = INPUT_SHIFT - norm + lift
        own["bias_exp"] = np.minimum(exponent, LARGEST_BIAS_EXPONENT)
        own["bias_mant"] = self._bias * 2.0 ** (exponent - own["bias_exp"])
        own |= {"vth": vth * 2.0**lift} if fires else {"fires": False}
        return Neurons(own, gain - norm + lift)

    def _adaptive_or_resonant(
        self, model: str, neuron: Mapping[str, Any], gain: Array, norm: Array
    ) -> Neurons:
        vth = self._each(neuron, "vThMant")
        unreadable = {
            "graded spikes": numbers_in(neuron, "gradedSpike", 0).any(),
            "batch norm": self._bias.any() or norm.any(),
            "fractional weights": not self.stay_whole(gain),
            "no threshold, as in an Affine": vth.max() > LARGEST_THRESHOLD,
        }
        for what in (what for what, found in unreadable.items() if found):
            raise FileError(f"{model} neurons with {what} cannot be read")
        if model == "ALIF":
            own = {
                ours: self._each(neuron, name) / DECAY_UNITY for ours, name in _ALIF_DECAYS.items()
            }
            own["delta_i"] -= 1 / DECAY_UNITY  # Lava adds that.
            own |= {"theta_0": vth, "theta_step": self._each(neuron, "vThStep")}
            return Neurons({"model": "loihi_atrlif", **own}, gain)
        turn = period_and_alpha(
            self._each(neuron, "sinDecay"), self._each(neuron, "cosDecay"), DECAY_BITS
        )
        kind = {"model": "loihi_rf", "izhikevich": model == "RF_IZHIKEVICH"}
        return Neurons({**kind, **turn, "vth": vth, "state_exp": INPUT_SHIFT}, gain)

    def _sigma_delta(self, neuron: Mapping[str, Any], gain: Array, norm: Array) -> Neurons:
        if numbers_in(neuron, "sigma_output", 0).any():
            return self._graded_readout("sigma", gain - norm)
        own: dict[str, Any] = {"model": "loihi_sigma_delta", "vth": self._each(neuron, "vThMant")}
        if self.is_input:
            return Neurons({**own, "stage": "delta"}, np.zeros(1))
        own["activation"] = text_in(neuron, "activation", "relu")
        if own["activation"] not in ("relu", "identity"):
            raise FileError(
                f"the activation {own['activation']!r} cannot be read; relu and identity can"
            )
        # To divide without loss, the state gets more bits, which each spike drops again.
        lift = max(int((norm - gain).max()), 0)
        if lift:
            own["state_exp"] = NETX_EXPONENT + lift
        return Neurons({**own, "bias_mant": self._bias * 2.0**-norm}, gain - norm + lift)


def per_neuron(values: Array, shape: tuple[int, ...], what: str) -> Array:
    """One value for all, or one for each: from one, one per channel, or one per neuron."""
    flat, size = np.ravel(values).astype(np.float64), math.prod(shape)
    if flat.size not in (1, shape[0], size):
        raise FileError(f"it has {flat.size} values of {what} for neurons of shape {shape}")
    flat = collapse(flat)
    return flat if flat.size == 1 else np.repeat(flat, size // flat.size)
