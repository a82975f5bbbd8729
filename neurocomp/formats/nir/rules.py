"""How each framework steps the neurons that it writes to NIR. The file records none of this.

`tests/test_exporters.py` checks every entry of `EXPORTERS` against the framework itself.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import lambertw

from neurocomp.formats.folding.cells import BURSTS


class Stage(NamedTuple):
    """A current or a voltage: dt / tau, the share that a step keeps, and the file's r or w_in."""

    rate: Any
    kept: Any
    factor: Any


Gain: TypeAlias = Callable[[Stage], Any]
# From a node's tau and r, the step that it was written for.
WrittenStep: TypeAlias = Callable[[Any, Any], Any]


def _euler(stage: Stage) -> Any:
    return stage.rate * stage.factor


def _whole(stage: Stage) -> Any:
    return 1.0


def _kept(stage: Stage) -> Any:
    return stage.kept


class Kind(NamedTuple):
    """One type of node: what a unit of input adds to `v`, and to `i` where it has one."""

    into_v: Gain = _euler
    into_i: Gain = _euler
    resets: tuple[str, ...] = ("value", "subtract")
    written_step: WrittenStep | None = None


@dataclass(frozen=True)
class Rule:
    """`usual_reset` is None where the file cannot tell. `starts_at` names the fields that `v`
    starts from, of which the first that a node has counts. `sums` is False where the exporter
    loses what follows a sum, and `bounded` where a decay may be at the end of its range.
    `leaves_out` names what the exporter drops without a trace.
    """

    kinds: Mapping[str, Kind]
    usual_dt: float | None = None
    file_step: Callable[[float], float] = lambda dt: dt
    keep: Callable[[Any], Any] = lambda rate: 1 - rate
    usual_reset: str | None = "value"
    max_spikes: Mapping[str, int] = field(default_factory=dict)
    strict: bool = True
    starts_at: tuple[str, ...] = ()
    sums: bool = True
    bounded: bool = False
    leaves_out: str = ""


def _exponential(rate: Any) -> Any:
    return np.exp(-rate)


def _rockpools_step(tau: Any, r: Any) -> Any:
    """It writes r = tau * exp(-dt / tau) / dt."""
    return tau * lambertw(1 / r).real


def _snntorchs_gain(stage: Stage) -> Any:
    """It writes tau / dt, which is infinite for a decay of 1."""
    return np.where(np.isinf(stage.factor), 1, stage.rate * np.nan_to_num(stage.factor))


_SNNTORCH = Kind(_snntorchs_gain, _snntorchs_gain, written_step=lambda tau, r: tau / r)
PLAIN = Rule(dict.fromkeys(("I", "IF", "LI", "LIF", "CubaLI", "CubaLIF"), Kind()))
EXPORTERS = {
    "snntorch": Rule(
        {"LIF": _SNNTORCH, "CubaLIF": _SNNTORCH},
        usual_dt=1e-4,
        keep=lambda rate: np.clip(1 - rate, 0, 1),
        usual_reset=None,
        sums=False,
        bounded=True,
    ),
    "norse": Rule(
        {
            "IF": Kind(lambda stage: stage.factor, resets=("value",)),
            "LI": Kind(),
            "LIF": Kind(),
            "CubaLIF": Kind(into_i=lambda stage: stage.factor, resets=("value",)),
        },
        usual_dt=1e-3,
        file_step=lambda dt: dt * dt,
        starts_at=("v_leak", "v_reset"),
        leaves_out="v_reset",
        sums=False,
    ),
    "sinabs": Rule(
        {
            "IF": Kind(lambda stage: stage.factor),
            "LI": Kind(lambda stage: stage.factor),
            "LIF": Kind(lambda stage: (1 - stage.kept) * stage.factor),
        },
        usual_dt=1.0,
        leaves_out="tau_syn and norm_input=False",
        keep=_exponential,
        usual_reset=None,
        max_spikes={"subtract": BURSTS},
        strict=False,
        sums=False,
        bounded=True,
    ),
    "rockpool": Rule(
        {
            "LI": Kind(_kept, written_step=_rockpools_step),
            "LIF": Kind(_whole, resets=("subtract",), written_step=_rockpools_step),
            "CubaLIF": Kind(_whole, _kept, ("subtract",), _rockpools_step),
        },
        usual_dt=1e-3,
        keep=_exponential,
        usual_reset="subtract",
        leaves_out="recurrent weights and bias",
        max_spikes={"subtract": BURSTS},
        strict=False,
        sums=False,
    ),
    "spikingjelly": Rule(
        {"IF": Kind(written_step=lambda tau, r: 1 / r), "LIF": Kind(), "CubaLIF": Kind()},
        usual_dt=1e-4,
        strict=False,
        starts_at=("v_reset",),
    ),
}
