"""Neurons as deep-learning frameworks step them, and the nodes that do the same."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, collapse, span
from neurocomp.base.errors import GraphError
from neurocomp.models.lif import ENDLESS

Values: TypeAlias = Array | float  # One for all neurons, or one for each.
BURSTS = 2**15 - 1  # As `max_spikes`: no limit that a run could meet.
_ROUNDING = 1e-6  # How far float32 may leave a decay outside its range.
_FLEETING = 1e-7  # A current that keeps less than this is no state.


class Converted(NamedTuple):
    """A node's attributes, and the factors on weights of spikes and on steady input."""

    attributes: dict[str, Any]
    spike_gain: Array
    steady_gain: Array


@dataclass(frozen=True, eq=False)
class Cells:
    """With x as a step's input, and no threshold for a read-out:

        i = keep_i * i + gain * x
        v = keep_v * v + (1 - keep_v) * v_rest + i

    With `adapt_step`, each spike raises the threshold by that, of which `keep_a` stays per step.
    `pause` is the steps that are lost after a spike. The other fields are those of `lif`.
    """

    keep_v: Values
    gain: Values = 1.0
    keep_i: Values = 0.0
    v_rest: Values = 0.0
    v_init: Values = 0.0
    v_th: Values | None = None
    v_reset: Values = 0.0
    reset: str = "value"
    strict: bool = True
    max_spikes: int = 1
    v_min: Values | None = None
    pause: Values = 0.0
    adapt_step: Values | None = None
    keep_a: Values = 0.0

    def converted(self, step_ms: float) -> Converted:
        keep_v, keep_i = _share(self.keep_v, "voltage"), _share(self.keep_i, "current")
        adapts = self.adapt_step is not None
        leaks = adapts or bool((keep_v < 1).any())
        lost = np.maximum(1 - keep_v, 1 / ENDLESS) if leaks else np.ones(1)
        attributes: dict[str, Any] = {"tau_mem": step_ms / lost, "v_init": self.v_init}
        if leaks:
            attributes["v_rest"] = self.v_rest
        if (filtered := keep_i > _FLEETING).any():
            attributes["tau_syn"] = _time_constant(keep_i) * step_ms
            keep_i = filtered * np.exp(-1 / np.maximum(_time_constant(keep_i), 0.01))
        if self.v_th is None:
            attributes["model"] = "li" if leaks else "integrator"
        else:
            attributes["model"] = "threshold_lif" if adapts else "lif" if leaks else "if"
            attributes |= self._firing(self.v_th, step_ms, forgets=not keep_v.any())
        spike_gain = self.gain / np.where(filtered, lost, 1)
        return Converted(attributes, spike_gain, self.gain / lost / (1 - keep_i * filtered))

    def _firing(self, v_th: Values, step_ms: float, forgets: bool) -> dict[str, Any]:
        v_reset = self.v_reset
        if self.reset == "none" or (forgets and self.reset == "value" and self.max_spikes == 1):
            # It has no effect here, but must lie below the threshold.
            v_reset = np.where(np.greater(v_th, 0), 0, v_th - np.maximum(np.abs(v_th), 1))
        if np.any(np.less_equal(v_th, v_reset)):
            raise GraphError(f"its threshold ({span(v_th)}) must lie above {span(v_reset)}")
        firing = {"v_th": v_th, "v_reset": v_reset, "reset": self.reset, "strict": self.strict}
        extras: dict[str, Any] = {"v_min": self.v_min} if self.v_min is not None else {}
        extras |= {"max_spikes": min(self.max_spikes, BURSTS)} if self.max_spikes > 1 else {}
        extras |= {"refractory": self.pause * step_ms} if np.any(self.pause) else {}
        if self.adapt_step is None:
            return firing | extras
        if extras:
            raise GraphError(f"an adaptive threshold cannot be combined with {', '.join(extras)}")
        tau_adapt = np.maximum(_time_constant(_share(self.keep_a, "adaptation")), 0.01) * step_ms
        return firing | {"adapt_step": self.adapt_step, "tau_adapt": tau_adapt}


def _share(kept: Values, what: str) -> Array:
    kept = collapse(kept)
    if not (np.abs(kept - 0.5) <= 0.5 + _ROUNDING).all():
        raise GraphError(
            f"its {what} keeps {span(kept)} of itself in a step, so it swings or grows; "
            "a decay must keep from 0 to 1"
        )
    return np.asarray(kept.clip(0, 1), np.float64)


def _time_constant(kept: Array) -> Array:
    """In steps; 0 where nothing is kept."""
    rate = np.maximum(-np.log(np.maximum(kept, _FLEETING)), 1 / ENDLESS)
    return np.asarray((kept > _FLEETING) / rate)


def snntorch_reset(cells: Cells, reset_delay: bool, synaptic: bool, recurrent: bool) -> Cells:
    """What snnTorch makes of a reset to zero or by subtraction, in each of its neurons."""
    late = reset_delay or (synaptic and recurrent)  # RSynaptic passes over the option.
    if cells.reset == "subtract":
        return replace(cells, reset="subtract_late" if late else "subtract_raised")
    return replace(cells, pause=float(cells.reset == "value" and late and (synaptic or recurrent)))
