"""Tells from its parameters whether a Lava network is meant for fixed or floating point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from neurocomp.base.errors import GraphError
from neurocomp_lava.reader_processes import (
    ATRLIF,
    FIXED,
    FLOATING,
    LIF_REFRACTORY,
    LIFS,
    RESONATORS,
    SOURCE,
    TAGS,
    Processes,
    kind_of,
)

_EXPONENTS = ("bias_exp", "weight_exp", "spike_exp", "state_exp")


def infer_tag(found: Processes) -> str:
    """Fractions mean floating point, unless an exponent that only fixed point uses says otherwise.

    Exponents alone tell nothing: floating point accepts them.
    """
    reasons: dict[str, str] = {}
    for process in (*found.leaves, *found.models):
        for tag, reason in _demands(process, found.models.get(process)):
            reasons.setdefault(tag, f"{found.name(process)} {reason}")
    if len(reasons) == 1:
        return next(iter(reasons))
    fractions, exponents = (any(map(has, found.leaves)) for has in (_has_fractions, _has_exponents))
    if fractions and not (reasons or exponents):
        return FLOATING
    doubt = ", but ".join(reasons.values()) or "these parameters are valid in both"
    raise GraphError(
        f"Lava computes other spikes in fixed than in floating point, and {doubt}; "
        f"pass tag={FIXED!r} or tag={FLOATING!r}, as your run's select_tag"
    )


def _demands(process: Any, model: Any) -> Iterator[tuple[str, str]]:
    """The tags without which a Process cannot run, and why."""
    if model is not None and len(own := set(TAGS) & set(model.tags)) == 1:
        yield (tag := own.pop()), f"has only a model for {tag}"
    if kind_of(process) == LIF_REFRACTORY:
        yield FLOATING, "is a LIFRefractory, which exists only in floating point"
    if kind_of(process) in RESONATORS:
        yield (
            (FIXED, "has decay_bits")
            if process.decay_bits.init
            else (FLOATING, "has no decay_bits")
        )
    for name in ("du", "dv", "vth") if kind_of(process) in LIFS else ():
        values = np.asarray(getattr(process, name).init)
        if values.dtype.kind == "f":
            yield FLOATING, f"has a float as {name}, on which Lava's fixed point fails"
        if name != "vth" and (values.max() > 1 or values.min() < 0):
            yield FIXED, f"has a {name} outside floating point's 0 to 1"


def _has_fractions(process: Any) -> bool:
    # An ATRLIF's decays are fractions in fixed point too, and so may be a rule's.
    for variable in process.vars.members if kind_of(process) not in (SOURCE, ATRLIF) else ():
        if variable.name.endswith(("_tau", "_impulse")):
            continue
        values = np.asarray(variable.init.data if sparse.issparse(variable.init) else variable.init)
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            return True
    return False


def _has_exponents(process: Any) -> bool:
    return any(np.any(process.proc_params.get(name, 0)) for name in _EXPONENTS)
