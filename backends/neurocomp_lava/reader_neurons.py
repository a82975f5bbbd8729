"""Lava's neuron Processes as nodes: in their own integers, or as our float models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neurocomp.base.arrays import numbers
from neurocomp.base.errors import GraphError
from neurocomp.targets.loihi.integer_resonator import period_and_alpha
from neurocomp_lava.reader_processes import (
    ATRLIF,
    DELTA,
    LIF_REFRACTORY,
    LIF_RESET,
    LIFS,
    RESONATORS,
    RF_IZ,
    SIGMA,
    SIGMA_DELTA,
    TERNARY,
    kind_of,
)

Variable = Callable[[str], Any]  # A Var's initial value: one number, or an array in node order.

# Our time constants cannot say that a current is kept whole, or lost whole, except like this.
_LEAST_DECAY, _FASTEST_FADING = 1e-12, 20
# Lava does not fire at the threshold. Rounding in our other units must not lift v above it.
_TIE = 1e-9
_ATRLIF_VARS = ("delta_i", "delta_v", "delta_theta", "delta_r", "theta_0", "theta_step")
# By kind of Process: our model, the Vars that keep their names, and the states.
_PASSED_THROUGH = {
    **dict.fromkeys(LIFS, ("loihi_lif", ("du", "dv", "vth"), "uv")),
    TERNARY: ("loihi_ternary", ("du", "dv", "vth_hi", "vth_lo"), "uv"),
    ATRLIF: ("loihi_atrlif", _ATRLIF_VARS, "ivr"),
}


class Node(NamedTuple):
    """The gains turn Lava's weights into the node's, for spikes and for currents."""

    attributes: dict[str, Any]
    spike_gain: Any = 1
    current_gain: Any = 1


def fixed_node(process: Any, variable: Variable) -> Node:
    kind = kind_of(process)
    if kind == LIF_REFRACTORY:
        raise GraphError("Lava has no LIFRefractory in fixed point; pass tag='floating_pt'")
    if kind in _PASSED_THROUGH:
        model, names, states = _PASSED_THROUGH[kind]
        own = {name: variable(name) for name in (*names, "bias_mant", "bias_exp")}
        initial = {f"{name}_init": variable(name) for name in states}
        return Node({"model": model, **own, **initial, **_clears(process, variable)})
    if kind in RESONATORS:
        return _fixed_resonator(process, variable)
    if kind == SIGMA:
        return Node({"model": "loihi_sigma_delta", "stage": "sigma"})
    own = {name: variable(name) for name in ("spike_exp", "state_exp")}
    # Lava scales these two when the Process is made, and drops their fractions when it runs.
    unit = 2.0 ** (own["spike_exp"] + own["state_exp"])
    own |= {"vth": np.trunc(variable("vth")) / unit, "cum_error": bool(variable("cum_error"))}
    if kind == DELTA:
        return Node({"model": "loihi_sigma_delta", "stage": "delta", **own})
    own |= {"bias_mant": np.trunc(variable("bias")) / unit, "activation": _activation(process)}
    return Node({"model": "loihi_sigma_delta", **own})


def floating_node(process: Any, variable: Variable) -> Node:
    kind = kind_of(process)
    if kind in LIFS:
        return _floating_lif(process, variable)
    if kind in RESONATORS:
        return _floating_resonator(process, variable)
    if kind in (TERNARY, ATRLIF):
        raise GraphError(f"a {type(process).__name__} can be read only with tag='fixed_pt'")
    if kind == SIGMA:
        return Node({"model": "integrator", "tau_mem": 1.0})
    if variable("cum_error"):
        raise GraphError("cum_error can be read only in fixed point")
    own = {"model": "sigma_delta", "v_th": variable("vth"), "activation": "identity"}
    if kind == SIGMA_DELTA:
        own |= {"bias": variable("bias"), "activation": _activation(process)}
    return Node(own)


def _fixed_resonator(process: Any, variable: Variable) -> Node:
    own = {name: variable(name) for name in ("state_exp", "decay_bits")}
    if not own["decay_bits"]:
        raise GraphError("in fixed point it needs decay_bits, or Lava fails; is it 'floating_pt'?")
    own |= period_and_alpha(variable("sin_decay"), variable("cos_decay"), own["decay_bits"])
    own |= {"vth": variable("vth") / 2 ** own["state_exp"], "izhikevich": kind_of(process) == RF_IZ}
    return Node({"model": "loihi_rf", **own})


def _floating_resonator(process: Any, variable: Variable) -> Node:
    if variable("decay_bits"):
        raise GraphError(
            "in floating point its decay_bits make it grow without end; is it 'fixed_pt'?"
        )
    turn = variable("cos_decay") + 1j * variable("sin_decay")
    own = {
        "period": 2 * np.pi / (np.angle(turn) % (2 * np.pi)),
        "tau_mem": 1 / np.maximum(-np.log(np.abs(turn)), _LEAST_DECAY),
    }
    return Node(
        {"model": "rf", **own, "v_th": variable("vth"), "izhikevich": kind_of(process) == RF_IZ}
    )


def _floating_lif(process: Any, variable: Variable) -> Node:
    """Lava adds `u` and the bias to `v` whole, and we add dt / tau_mem of them."""
    du, dv = (numbers(variable(name), name).astype(np.float64) for name in ("du", "dv"))
    if min(du.min(), dv.min()) < 0 or max(du.max(), dv.max()) > 1:
        raise GraphError("in floating point du and dv lie from 0 to 1; is it tag='fixed_pt'?")
    if dv.any() and not dv.all():
        raise GraphError("dv is 0 for only some of its neurons; give those a LIF of their own")
    if np.any(variable("u")):
        raise GraphError("a floating-point LIF whose u starts away from 0 cannot be read")
    rate = dv if dv.any() else np.ones(())
    with np.errstate(divide="ignore"):
        fading = -np.log1p(-np.maximum(du, _LEAST_DECAY))
    filtered = (fading < _FASTEST_FADING) & bool(process.a_in.in_connections)
    tau_syn = filtered / fading
    # The share of a current that the filter lets in, rounded as the model will round it.
    passed = 1 - filtered * np.exp(-1 / np.where(filtered, tau_syn, 1))
    rescaled = filtered.any() or (rate != 1).any()
    own = {
        "model": "lif" if dv.any() else "if",
        "tau_mem": 1 / rate,
        "tau_syn": tau_syn,
        "bias": variable("bias_mant") / rate,
        "v_th": variable("vth") * (1 + _TIE * rescaled),
        "v_init": variable("v"),
        "strict": True,
        **_clears(process, variable),
    }
    if kind_of(process) == LIF_REFRACTORY:
        own["refractory"] = np.floor(process.proc_params["refractory_period"])
    return Node(own, np.where(filtered, 1 / rate, 1), 1 / (rate * passed))


def _clears(process: Any, variable: Variable) -> dict[str, Any]:
    if kind_of(process) != LIF_RESET:
        return {}
    if np.any(variable("u")) or np.any(variable("v")):
        raise GraphError("a LIFReset that starts away from 0 cannot be read")
    return {name: process.proc_params[name] for name in ("reset_interval", "reset_offset")}


def _activation(process: Any) -> str:
    mode = process.proc_params["act_mode"]
    if mode not in (0, 1):
        raise GraphError(f"its act_mode is {mode!r}; UNIT and RELU can be read")
    return "relu" if mode else "identity"
