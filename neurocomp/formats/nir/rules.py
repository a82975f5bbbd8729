"""How each framework steps the neurons that it writes to NIR. The file records none of this.

Every rule is one case of

    i = keep_i * i + gain_i * x                               (with a synaptic current)
    v = keep_v * v + (1 - keep_v) * v_leak + gain_v * (i or x)
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

# From the rate dt / tau, the part kept in a step, and the file's r or w_in.
Gain: TypeAlias = Callable[[Any, Any, Any], Any]


def _euler(rate: Any) -> Any:
    return 1 - rate


def _exponential(rate: Any) -> Any:
    return np.exp(-rate)


@dataclass(frozen=True)
class Rule:
    """`gains` replaces `r * rate`, by (node type, "i" or "v"). `dead_step` lists the neurons that
    lose the step after a reset to a value.
    """

    usual_dt: float | None = None
    file_step: Callable[[float], float] = lambda dt: dt
    keep: Callable[[Any], Any] = _euler
    gains: Mapping[tuple[str, str], Gain] = field(default_factory=dict)
    usual_reset: str = "value"
    subtraction: Mapping[str, Any] = field(default_factory=lambda: {"reset": "subtract"})
    strict: bool = True
    starts_at_reset: bool = False
    dead_step: tuple[str, ...] = ()

    def gain(self, kind: str, variable: str, rate: Any, resistance: Any) -> Any:
        if special := self.gains.get((kind, variable)):
            return special(rate, self.keep(rate), resistance)
        return rate * resistance


_BURSTS = {"reset": "subtract", "max_spikes": 2**15 - 1, "strict": False}
PLAIN = Rule()
EXPORTERS = {
    "snntorch": Rule(
        1e-4, subtraction={"reset": "subtract_late"}, dead_step=("CubaLIF", "recurrent")
    ),
    "norse": Rule(
        1e-3,
        file_step=lambda dt: dt * dt,
        gains={(kind, "i"): lambda rate, kept, w_in: w_in for kind in ("CubaLIF", "CubaLI")},
    ),
    "sinabs": Rule(
        1.0,
        keep=_exponential,
        gains={
            ("LIF", "v"): lambda rate, kept, r: (1 - kept) * r,
            ("LI", "v"): lambda rate, kept, r: r,
        },
        subtraction=_BURSTS,
    ),
    "rockpool": Rule(
        1e-3,
        keep=_exponential,
        gains={
            ("CubaLIF", "i"): lambda rate, kept, w_in: kept * w_in,
            ("CubaLIF", "v"): lambda rate, kept, r: 1.0,
        },
        usual_reset="subtract",
        subtraction=_BURSTS,
    ),
    "spikingjelly": Rule(1e-4, strict=False, starts_at_reset=True),
}
