"""Tells attributes that are safely ignored from those that were meant as parameters."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from functools import lru_cache

from neurocomp.frontend.dynamics import Place, dynamics_advice
from neurocomp.models import MODELS
from neurocomp.targets import INTEGER_MODELS

NODE_ATTRIBUTES = ("model", "size", "output", "trained_ranges")
EDGE_ATTRIBUTES = ("weight", "delay", "port", "connect", "learning")
FORMAT_ATTRIBUTES = tuple(dict.fromkeys(a for m in INTEGER_MODELS for a in m.encoding.attributes))

# Another tool's name: ours, and how to convert.
_NODE_NAMES = {
    "beta": ("tau_mem", "tau_mem = dt / (1 - beta)"),
    "alpha": ("tau_syn", "tau_syn = -dt / log(alpha)"),
    **dict.fromkeys(("decay", "leak"), ("tau_mem", "tau_mem = dt / (the part lost in a step)")),
    "tau_mem_inv": ("tau_mem", "tau_mem = 1000 / tau_mem_inv"),
    "tau_syn_inv": ("tau_syn", "tau_syn = 1000 / tau_syn_inv"),
    **dict.fromkeys(("tau", "tau_m", "tau_rc", "tau_v", "taum"), ("tau_mem", "tau_mem, in ms")),
    **dict.fromkeys(("tau_s", "tau_i", "tau_syn_e", "tau_syn_ex"), ("tau_syn", "tau_syn, in ms")),
    **dict.fromkeys(("tau_syn_i", "tau_syn_in"), ("tau_syn_inh", "tau_syn_inh, in ms")),
    **dict.fromkeys(
        ("threshold", "thresh", "thr", "theta", "vth", "v_thresh", "v_threshold", "v_thr", "vt"),
        ("v_th", "v_th"),
    ),
    **dict.fromkeys(
        (
            "t_ref",
            "tref",
            "tau_ref",
            "tau_refrac",
            "refrac",
            "refractory_period",
            "refractory_interval",
        ),
        ("refractory", "refractory, in ms"),
    ),
    **dict.fromkeys(("vr", "v_r", "reset_potential", "reset_voltage"), ("v_reset", "v_reset")),
    **dict.fromkeys(("spike_threshold", "firing_threshold"), ("v_th", "v_th")),
    **dict.fromkeys(("v_leak", "e_l", "el", "resting_potential"), ("v_rest", "v_rest")),
    **dict.fromkeys(("v0", "v_0", "v", "v_m"), ("v_init", "v_init")),
    **dict.fromkeys(
        ("i_offset", "i_e", "i_ext", "current"), ("bias", "bias = resistance × current")
    ),
    **dict.fromkeys(("rate", "rates", "freq"), ("rate_hz", "rate_hz")),
    **dict.fromkeys(("shape", "n", "n_neurons", "num_neurons", "neurons"), ("size", "size")),
    **dict.fromkeys(("neuron_model", "neuron"), ("model", "model")),
    **dict.fromkeys(("params", "parameters"), ("model", "an attribute for each parameter")),
    "reset_mechanism": ("reset", "reset='value' or 'subtract_late'"),
}
_ALSO_LABELS = (
    "kind",
    "sources",
    "preset",
    "stage",
    "activation",
    "strict",
    "da",
    "period",
    "izhikevich",
)
_SIGN_ADVICE = "put the sign into weight: an inhibitory weight is negative"
_EDGE_NAMES = {
    **dict.fromkeys(("w", "weights", "strength", "efficacy"), "use weight"),
    **dict.fromkeys(("sign", "inhibitory"), _SIGN_ADVICE),
    **dict.fromkeys(("p", "prob", "probability"), "use weight=nc.connect.fixed_probability(...)"),
    "mask": "multiply weight by it",
    **dict.fromkeys(("delays", "delay_ms", "latency"), "use delay, in ms"),
    "delay_steps": "use delay = delay_steps * dt, in ms",
    "bias": "a bias belongs to the target node",
    **dict.fromkeys(("tau_syn", "synapse"), "the synaptic filter is the target node's tau_syn"),
    **dict.fromkeys(
        ("tag_1", "tag_2", "graded_spike_cfg"), "it applies only to edges with learning=nc.Rule"
    ),
    **dict.fromkeys(FORMAT_ATTRIBUTES, "it applies only to edges into loihi_* models"),
}


def _near(name: str, known: Collection[str]) -> str | None:
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
    return close[0] if close else None


@lru_cache(maxsize=4096)
def node_mistake(name: str, model: str) -> str | None:
    """Why an attribute that this model does not know cannot be ignored, if it cannot."""
    known = (*NODE_ATTRIBUTES, *MODELS[model].parameters)
    ours, advice = _NODE_NAMES.get(name.lower(), (None, ""))
    if ours in known:
        return f"{name!r} is not a parameter; use {advice}"
    owners = [other.name for other in MODELS.values() if {name, ours} & other.parameters.keys()]
    place: Place = "neuron" if MODELS[model].ports else "source"
    instead = None if owners else dynamics_advice(name, place)
    close = _near(name, known)
    # A time constant that is one slip away from ours is more likely that than another tool's.
    if instead and not (close and close.startswith("tau")):
        return f"{name!r} is not a parameter; {instead}"
    if close:
        return f"{name!r} is not a parameter; did you mean {close!r}?"
    if owners:
        return (
            f"{name!r} is not a parameter of {model!r}, which takes "
            f"{', '.join(MODELS[model].parameters)}; did you mean model={owners[0]!r}?"
        )
    return None


@lru_cache(maxsize=4096)
def edge_mistake(name: str) -> str | None:
    """Why an attribute that edges do not know cannot be ignored, if it cannot."""
    if advice := _EDGE_NAMES.get(name.lower()) or misplaced_dynamics(name, "edge"):
        return f"{name!r} is not an attribute of this edge; {advice}"
    if name != "height" and (close := _near(name, EDGE_ATTRIBUTES + FORMAT_ATTRIBUTES)):
        return f"{name!r} is not an attribute of an edge; did you mean {close!r}?"
    return None


def misplaced_dynamics(name: str, place: Place) -> str | None:
    """Advice on an attribute of an edge or of the graph that plainly means dynamics."""
    if (
        len(name) > 1
        and name not in _ALSO_LABELS
        and any(name in m.parameters for m in MODELS.values())
    ):
        return "give it on each node that it is for"
    return dynamics_advice(name, place)


def graph_mistake(name: str) -> str | None:
    """Why an attribute of the graph cannot be ignored, if it cannot."""
    if advice := misplaced_dynamics(name, "graph"):
        return f"{name!r} is not an attribute of the graph; {advice}"
    if name.lower() in ("integrator", "method", "integration_method", "solver") or _near(
        name, ["integration"]
    ):
        return f"{name!r} is not an attribute of the graph; use integration='euler' or 'exact'"
    if name.lower() in ("dt", "timestep", "time_step", "dt_ms", "step_ms", "resolution"):
        return f"{name!r} is not an attribute of the graph; use dt, in ms"
    return None
