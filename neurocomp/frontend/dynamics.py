"""Attributes with which other simulators change how a network behaves, and what to do here.

The names are NEST's, PyNN's, Brian2's, snnTorch's, Norse's and Lava's. Each pattern matches a whole
name in lower case, and is kept narrow enough to leave everyday labels alone.
"""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

Place: TypeAlias = Literal["source", "neuron", "edge", "graph"]

_LEARNING = "an edge learns with learning=nc.STDP(...), or learning=nc.Rule(...) in integers"
_NOISE = (
    "the LIF family takes noise=, the standard deviation of its free membrane, and loihi_lif "
    "takes noise_exp; synapses have no noise"
)
_SCHEDULE = (
    "a poisson node takes rate_hz and rate_times; for anything else, make the spikes yourself "
    "and pass them to a node with model='input'"
)
_OWN_MODEL = "no built-in model has it; write your own as a subclass of nc.models.Equations"
_CONDUCTANCE = (
    "model='conductance_lif' takes e_exc and e_inh, and conductances as weights; for other "
    "channels, subclass nc.models.Equations"
)
_SHORT_TERM = (
    "synapses neither depress nor facilitate; remove it, or scale weight by its mean effect"
)
_WIRING = "draw the connections with nc.connect, and give them as weight"

_EVERYWHERE = {
    r"(.*_)?(noise|noisy|jitter|stochastic)(_.*)?": _NOISE,
    r"(.*_)?(r?stdp|plastic|plasticity|hebbian|homeostasis|homeostatic)(_.*)?": _LEARNING,
    r"learning|learning_rule(_type)?|enable_learning|t_epoch|[xy][123]_(impulse|tau)": _LEARNING,
    r"tau_?(plus|minus|pre|post)(_.*)?|a_?(plus|minus|pre|post)": _LEARNING,
    r"(.*_)?(stp|tsodyks|facilitation|depression)(_.*)?|tau_?(rec|fac|facil|psc)": _SHORT_TERM,
    r"c_?m|c_mem|capacitance|membrane_capacitance": (
        "use tau_mem = resistance × capacitance, in ms, and give weights and bias as voltages: "
        "resistance × current"
    ),
    r"r_?m|r_mem|resistance|membrane_resistance|g_?l|g_leak": (
        "give weights and bias as voltages: resistance × current, or current / leak conductance"
    ),
    r"(g|gbar|e|e_rev)_(na|k|ca|ex|in|e|i|syn|ampa|nmda|gaba.?)|[ge](na|k)|e_?rev": _CONDUCTANCE,
    r"reversal(_potential)?": _CONDUCTANCE,
    r"delta_?t|v_(t|peak|spike)|eqs|equations|namespace": _OWN_MODEL,
}
_NODES = {
    r"sigma|sigma_.*|std|stdev": _NOISE,
    r"adapt|adaptation(_.*)?|tau_?(w|a|sfa|adapt_inv)|q_sfa|theta_(plus|step|0)|delta_theta|rho": (
        "use model='alif', with tau_adapt in ms and adapt_step"
    ),
    r"tau.*|.*_tau|.*time_constant": "time constants are tau_mem and tau_syn, in ms",
    r"(current|voltage|mem|syn)_decay|decay_[uvi]|delta_[iv]": (
        "use tau_mem and tau_syn = dt / (the part lost in a step), or model='loihi_lif'"
    ),
    r"(axon(al)?_)?delays?": "a delay belongs to the edges that leave the node",
    r"gain|w_in|graded_spikes_factor": "multiply the weights by it",
    r"i_dc|i_inj|i_const|dc|bias_current|input_current": "use bias = resistance × current",
    r"inhibition|wta|lateral_inhibition": "add an inhibitory edge from the node to itself",
    r"all_to_all|linear_features|(recurrent|input)_weights|w_rec": "weights belong to an edge",
    r"dt|time_?step": "all nodes share one step: graph.graph['dt'], in ms",
    r"reset_delay": "use reset='subtract_late' for snnTorch's delayed reset, or 'subtract'",
    r"state_quant|dropout|frozen|clamp|clamped": _OWN_MODEL,
    r"(spike|rate)_(times|values)|spiketimes|firing_times": _SCHEDULE,
}
_PATTERNS: dict[Place, dict[str, str]] = {
    "source": {
        r"(t_?)?(start|stop|end|on|off)(_time|_ms)?|duration|onset|offset|origin|period": _SCHEDULE,
        r"times|indices|amplitude|frequency|phase|dead_time|(max|min|firing)_rate": _SCHEDULE,
        **_NODES,
    },
    "neuron": _NODES,
    "edge": {
        r"learning_rate|lr|eta|dw|dd|w_?(max|min)|mu_(plus|minus)|lambda": _LEARNING,
        r"on_(pre|post)|(timing|weight)_dependence|syn(apse)?_(model|spec|dynamics)": (
            "a spike only adds its weight; give weight, delay and learning, and remove it"
        ),
        r"u|u_?se": _SHORT_TERM,
        r"(p_)?(release|transmit|failure)(_p|_prob|_probability|_rate)?|dropout": _NOISE,
        r"tau.*|.*_tau|.*time_constant": "the synaptic filter is the target node's tau_syn",
        r"receptor_(type|port)": "use port, or a negative weight for inhibition",
        r"conn_spec|connector|p_connect|(in|out)degree": _WIRING,
        r"allow_(autapses|multapses|self_connections)": _WIRING,
        r"(weight|delay|w)_(std|sd|sigma)": "draw a value for each synapse, and give the matrix",
        r"(axon(al)?|dendritic|syn(aptic)?)_delay": "use delay: the whole travel time, in ms",
        r"gain|(weight_)?scale|conductance|g_?max": "multiply weight by it",
    },
    "graph": {
        r"tau.*|delay|default_delay|default_weight": "give it on each node or edge that it is for",
        r"defaultclock": "use dt, in ms",
        r"celsius": _OWN_MODEL,
    },
}


def dynamics_advice(name: str, place: Place) -> str | None:
    """What to do instead, if an attribute of this name plainly means dynamics."""
    plain = re.sub(r"[- .]", "_", name.lower())
    if place == "neuron" and name in ("R", "C"):  # As in snnTorch; an r is mostly a radius.
        plain = f"{plain}_m"
    for pattern, advice in (*_EVERYWHERE.items(), *_PATTERNS[place].items()):
        if re.fullmatch(pattern, plain):
            return advice
    return None
