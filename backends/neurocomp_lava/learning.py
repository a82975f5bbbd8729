"""A plastic projection as a Process: Lava's LearningDense where that is the same, or our own."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.ir.projection import Projection
from neurocomp.ir.rule import TARGET_TRACES, rule_text
from neurocomp.targets.loihi.weights import MANTISSA_BITS

_NO_CHANGE = "0*x0"  # Lava insists on a rule.


def learning_dense(projection: Projection) -> dict[str, Any]:
    """The arguments of the stock Process. Its rule is spelt out, so that Lava cannot misread it."""
    own, stored = projection.learning, projection.format
    assert stored is not None
    rule = asdict(own.integer_rule)
    rule |= {f"d{letter}": rule_text(terms) for letter, terms in own.integer_rule.terms.items()}
    rule["dw"] = rule["dw"] or _NO_CHANGE
    if own.third_factors:
        rule = {name: value for name, value in rule.items() if name[:2] not in TARGET_TRACES}
    matrices = {
        name: values.reshape(projection.weights.shape[::-1]).T.astype(np.int32)
        for name, values in own.start.items()
    }
    odd = stored.sign_mode == "mixed" and bool((own.start["weights"] % 2).any())
    return matrices | {
        "learning_rule": {"three_factor": bool(own.third_factors), "arguments": rule},
        "graded_spike_cfg": own.graded,
        "sign_mode": stored.sign_mode.upper(),
        "weight_exp": stored.exponent,
        "num_weight_bits": MANTISSA_BITS + odd,
    }


def delay_line(size: int, steps: int) -> tuple[str, dict[str, Any]]:
    """LearningDense has no delay, so synapses of weight 1 before it pass each spike on."""
    ones = sparse.identity(size, np.int32, "csr")
    arguments = {"weights": ones, "sign_mode": "EXCITATORY", "num_message_bits": 24}
    if steps == 1:
        return "Sparse", arguments
    return "DelaySparse", arguments | {"delays": ones.astype(np.int64) * (steps - 1)}


def derived_learning(projection: Projection, lag: int, wait: int) -> dict[str, Any]:
    """The arguments of `Plastic`, which starts `lag` steps late and holds spikes for `wait`."""
    pattern, own = projection.pattern, projection.learning
    assert projection.format is not None
    return {
        "rule": own.description,
        "sources": pattern.sources,
        "targets": pattern.targets,
        "shape": pattern.shape,
        "initial": own.start,
        "third_factors": own.third_factors,
        "exponent": projection.format.exponent,
        "lag": lag,
        "wait": wait,
    }
