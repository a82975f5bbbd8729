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


def needs_targets_spikes(synapses: Any, rule: Rule, name: str) -> bool:
    used = rule.dependencies | {factor.name for factor in rule.factors}
    if not used & {"y0", *TARGET_TRACES}:
        return False
    if not (_is(synapses, "Loihi2FLearningRule") or _is(synapses, "Loihi3FLearningRule")):
        raise GraphError(f"under a bare LoihiLearningRule, {name} never sees its target's spikes")
    return True


def third_factor_ports(learners: list[Any]) -> dict[str, Any]:
    """By trace, a fed port of the LearningDenses into a node. All that read it must agree."""
    found: dict[str, Any] = {}
    for trace in TARGET_TRACES:
        wiring = set()
        for own in learners:
            rule, port = own.proc_params["learning_rule"], getattr(own, f"s_in_{trace}")
            if trace in rule.active_traces and not getattr(rule, f"{trace}_impulse"):
                feeders = frozenset(port.in_connections if _is(own, "Loihi3FLearningRule") else ())
                wiring.add(feeders)
                found |= {trace: port} if feeders else {}
        if len(wiring) > 1:
            raise GraphError(
                f"the synapses that learn into it get different {trace}, but a node has one"
            )
    return found
