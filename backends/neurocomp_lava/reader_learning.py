"""Lava's LearningDense as an edge that learns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from neurocomp.base.errors import GraphError
from neurocomp.ir.rule import TARGET_TRACES, TRACES, VARIABLES, Rule


def learning_attributes(synapses: Any, placed: Callable[[Any], Any]) -> dict[str, Any]:
    """`placed` brings a matrix into the order of the nodes."""
    given = synapses.proc_params["learning_rule"]
    names = [f"{trace}_{part}" for trace in TRACES for part in ("impulse", "tau")]
    rule = Rule(
        **{f"d{letter}": getattr(given, f"d{letter}_str") for letter in VARIABLES},
        **{name: getattr(given, name) for name in (*names, "t_epoch", "rng_seed")},
    )
    tags = {name: getattr(synapses, name).init for name in ("tag_1", "tag_2")}
    return {
        "learning": rule,
        "graded_spike_cfg": int(synapses.proc_params["graded_spike_cfg"]),
        **{name: placed(values) for name, values in tags.items() if np.any(values)},
    }


def _is(synapses: Any, rule_class: str) -> bool:
    kinds = type(synapses.proc_params["learning_rule"]).__mro__
    return rule_class in (kind.__name__ for kind in kinds)


def require_targets_spikes(synapses: Any, rule: Rule, target: Any, name: str) -> None:
    """Our rules learn from the neurons that the synapses lead to. Lava's take any wire."""
    used = rule.dependencies | {factor.name for factor in rule.factors}
    if not used & {"y0", *TARGET_TRACES}:
        return
    if not (_is(synapses, "Loihi2FLearningRule") or _is(synapses, "Loihi3FLearningRule")):
        raise GraphError(f"under a bare LoihiLearningRule, {name} never sees its target's spikes")
    if synapses.s_in_bap.get_src_ports() != [target.s_out] or len(target.s_out.shape) > 1:
        raise GraphError(
            f"the s_in_bap of {name} must be fed by the s_out of {target.name} alone; in fixed "
            "point, s_out_bap never sends"
        )


def third_factor_ports(learners: list[Any]) -> dict[str, Any]:
    """By trace, the fed ports of one of the LearningDenses into a node, which must all agree."""
    fed = [
        {
            trace: port
            for trace in TARGET_TRACES
            if (port := getattr(own, f"s_in_{trace}")).in_connections
        }
        if _is(own, "Loihi3FLearningRule")
        else {}
        for own in learners
    ]
    wiring = [{trace: {*port.in_connections} for trace, port in own.items()} for own in fed]
    if any(own != wiring[0] for own in wiring):
        raise GraphError(
            "the synapses that learn into it get different third factors, but a node has one set"
        )
    return fed[0] if fed else {}
