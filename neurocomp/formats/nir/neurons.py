"""NIR's neurons as our models, under one framework's rule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array, collapse
from neurocomp.base.errors import FileError
from neurocomp.formats.nir.linear import Shape, per_element, real
from neurocomp.formats.nir.rules import Rule

_SLOWEST = 1e5  # Steps. A slower time constant means that dt is in the wrong unit.


class Converted(NamedTuple):
    """A node's attributes, and the factors on weights of spikes and on steady input."""

    attributes: dict[str, Any]
    spike_gain: Array
    steady_gain: Array


@dataclass(frozen=True)
class Stepping:
    """`dt` is in the file's unit of time, `step_ms` in ours."""

    rule: Rule
    dt: float
    step_ms: float
    reset: str
    reset_delay: bool

    def convert(
        self, kind: str, fields: Mapping[str, Any], shape: Shape, fires: bool, recurrent: bool
    ) -> Converted:
        def field(name: str, default: float | None = None) -> Array:
            return collapse(per_element(real(fields, name, default), shape, name))

        attributes: dict[str, Any] = {"size": shape, "v_init": 0.0}
        if kind in ("I", "IF"):
            attributes |= {"model": "if" if fires else "integrator", "tau_mem": self.step_ms}
            lost, gain = np.ones(1), self.dt * field("r")
        else:
            rate = self._rate(field("tau_mem" if "Cuba" in kind else "tau"))
            lost, gain = 1 - self.rule.keep(rate), self.rule.gain(kind, "v", rate, field("r"))
            attributes |= {
                "model": "lif" if fires else "li",
                "tau_mem": self.step_ms / lost,
                "v_rest": field("v_leak"),
            }
        spike_gain, steady_gain = gain, gain / lost
        if "Cuba" in kind:
            rate = self._rate(field("tau_syn"))
            kept, gain = (
                self.rule.keep(rate),
                gain * self.rule.gain(kind, "i", rate, field("w_in", 1)),
            )
            filtered = kept > 1e-7
            attributes["tau_syn"] = filtered * self.step_ms / -np.log(np.maximum(kept, 1e-7))
            spike_gain, steady_gain = (
                np.where(filtered, gain / lost, gain),
                gain / lost / (1 - kept * filtered),
            )
        if fires:
            attributes |= self._firing(
                field("v_threshold"), field("v_reset", 0), {kind, "recurrent" * recurrent}
            )
        return Converted(attributes, spike_gain, steady_gain)

    def _rate(self, tau: Array) -> Array:
        if (
            tau.min() <= 0
            or tau.max() > _SLOWEST * self.dt
            or self.rule.keep(self.dt / tau).min() < -1e-5
        ):
            raise FileError(
                f"its time constant is {tau.flat[0] / self.dt:.3g} steps of {self.dt:g}, "
                "which cannot "
                "be; check dt= (in the file's unit, usually seconds) and exporter="
            )
        rate = self.dt / tau
        return np.where(self.rule.keep(rate) < 0, 1, rate)  # A float32 tau just below dt.

    def _firing(self, threshold: Array, reset_value: Array, traits: set[str]) -> dict[str, Any]:
        firing: dict[str, Any] = {"v_th": threshold, "strict": self.rule.strict}
        if self.reset == "subtract":
            firing |= {"v_reset": 0.0, **self.rule.subtraction}
            return firing if self.reset_delay else firing | {"reset": "subtract"}
        dead = self.reset_delay and not traits.isdisjoint(self.rule.dead_step)
        start = reset_value if self.rule.starts_at_reset else 0.0
        return firing | {"v_reset": reset_value, "v_init": start, "refractory": dead * self.step_ms}
