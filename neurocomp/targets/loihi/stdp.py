"""Finds the integer rule that follows an `STDP`. docs/learning.md has the reasoning."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from neurocomp.base.errors import FitError
from neurocomp.chips.schema import Learning
from neurocomp.ir.learner import HIGHEST_TRACE
from neurocomp.ir.plasticity import TAG_LIMITS, Plasticity, product_shift
from neurocomp.ir.projection import Projection, SignMode, WeightFormat
from neurocomp.ir.rule import (
    HIGHEST_RULE_EXPONENT,
    LOWEST_RULE_EXPONENT,
    Factor,
    Rule,
    Term,
    rule_text,
)
from neurocomp.ir.stdp import STDP, Peaks
from neurocomp.targets.loihi.weights import LARGEST_MANTISSA, MANTISSA_BITS, MANTISSA_LIMITS

REWARD_TRACE, PENALTY_TRACE = "y2", "y3"
HEADROOM = 1.5  # Over what calibration saw.
_ZERO = "x2"  # No spike changes it, so with an offset it is a constant factor.
# Room for so many spikes in a trace, and so many pairs in an eligibility, where nothing was seen.
_USUAL_SPIKES, _USUAL_PAIRS = 5, 8
_LEAST_IMPULSE, _FEWEST_LEVELS, _SLOWEST_ELIGIBILITY = 0.1, 16, 4096
_CLOSE = 0.01
_EXPONENTS = range(LOWEST_RULE_EXPONENT, HIGHEST_RULE_EXPONENT + 1)


def reward_traces(stdp: STDP) -> tuple[str, ...]:
    """Without a trace of the target's own, the rule is one of Lava's, in which a spike of the
    target erases a negative reward. So a second trace brings the reward with its sign turned.
    """
    if not stdp.tau_eligibility:
        return ()
    return (REWARD_TRACE,) if stdp.a_minus else (REWARD_TRACE, PENALTY_TRACE)


def lower_stdp(
    edge: Projection,
    exponent: int,
    unit: float,
    reward_unit: float,
    dt: float,
    seen: Peaks | None,
    arithmetic: Learning,
) -> Projection:
    """A mantissa of 1 stands for a weight of `unit`, and a third factor of 1 for `reward_unit`."""
    stdp = edge.learning.rule
    assert isinstance(stdp, STDP)
    low, high = math.ceil(stdp.w_min / unit - 1e-6), math.floor(stdp.w_max / unit + 1e-6)
    if high - low < _FEWEST_LEVELS:
        raise FitError(
            f"edge {edge.name}: the chip has only {max(high - low + 1, 0)} weights from w_min to "
            "w_max; give the part that stays fixed as an edge of its own"
        )
    mode: SignMode = "excitatory" if low >= 0 else "inhibitory" if high <= 0 else "mixed"
    pair_unit = _tag_unit(stdp, seen) if stdp.tau_eligibility else unit
    settings: dict[str, Any] = {"x1_tau": stdp.tau_plus / dt, "y1_tau": stdp.tau_minus / dt}
    pairing = []
    for side, (change, when, trace) in enumerate(
        zip(stdp.changes, ("y0", "x0"), ("x1", "y1"), strict=True)
    ):
        room = max(HEADROOM * seen[side], _USUAL_SPIKES) if seen else _USUAL_SPIKES
        if change:
            term, impulse = _pair(edge.name, change / pair_unit, HIGHEST_TRACE / room, pair_unit)
            pairing.append(term._replace(dependency=when, factors=(Factor(trace),)))
            settings[f"{trace}_impulse"] = impulse
    pairing.sort(key=lambda term: term.mantissa)  # So that a sum does not saturate on its way.
    changes, erased = pairing, []
    if stdp.tau_eligibility:
        fading = _fading(edge.name, stdp.tau_eligibility / dt, arithmetic)
        settings["dt"] = rule_text([*pairing, fading])
        factors = Factor("t"), Factor(REWARD_TRACE)
        changes = [_multiple(edge.name, pair_unit * reward_unit / unit, factors, arithmetic)]
    if PENALTY_TRACE in reward_traces(stdp):
        mantissa, shift, _, (tag, _, *constants) = changes[0]
        erased = [Term(-mantissa, shift, "y0", (tag, Factor(PENALTY_TRACE), *constants))]
    # The lower bound's terms hold a weight one above it, all but once in 128 times.
    lowest = low + (low > MANTISSA_LIMITS[mode][0] and bool(changes))
    terms = [*changes, *erased, *_bounding(changes, low, high, mode)]
    start = np.clip(np.rint(edge.learning.start["weights"] / unit), lowest, high).astype(np.int16)
    plasticity = Plasticity(
        Rule(rule_text(terms), **settings),
        {"weights": start},
        (low, high),
        reward_traces(stdp),
        unit=unit,
        arithmetic=arithmetic,
    )
    stored = WeightFormat(mode, exponent, MANTISSA_BITS)
    return replace(
        edge, weights=plasticity.at_peak(edge.weights), format=stored, plasticity=plasticity
    )


def _tag_unit(stdp: STDP, seen: Peaks | None) -> float:
    pair = max(stdp.a_plus, stdp.a_minus) or 1.0
    largest = max(HEADROOM * seen.eligibility, 2 * pair) if seen else _USUAL_PAIRS * pair
    return largest / TAG_LIMITS["t"][1]


def _pair(name: str, change: float, largest_impulse: float, unit: float) -> tuple[Term, float]:
    """A term's scale and an impulse, whose product is `change`. A whole impulse is preferred."""
    size = min(abs(change), 2 * LARGEST_MANTISSA)
    ways = [(size / m / 2.0**e, m, e) for m, e in product((1, 3, 5, 7), _EXPONENTS)]
    fitting = [way for way in ways if way[0] <= largest_impulse]
    if (best := max(fitting)[0]) < _LEAST_IMPULSE:
        raise FitError(
            f"edge {name}: a pair of spikes changes a weight by {abs(change) * unit:.3g}, but the "
            f"least on the chip is {_LEAST_IMPULSE * 2.0**LOWEST_RULE_EXPONENT * unit:.2g}; raise "
            "a_plus and a_minus, or narrow the weights' range"
        )
    impulse, mantissa, exponent = min(
        (way for way in fitting if way[0] >= 0.6 * best),
        key=lambda way: abs(way[0] - round(way[0])),
    )
    # A fraction of an impulse counts double in Lava's arithmetic.
    whole, fraction = divmod(round(128 * impulse) / 128, 1)
    return Term(int(math.copysign(mantissa, change)), exponent, ""), whole + fraction / 2


def _multiple(name: str, wanted: float, factors: tuple[Factor, ...], chip: Learning) -> Term:
    """A term for each step that is `wanted` times these factors. Constant ones make it finer."""
    for constants in range(4):
        shift = product_shift((*factors, *[Factor(_ZERO)] * constants), chip)
        size, most = abs(wanted) * 2.0**shift, 7 * HIGHEST_TRACE**constants
        exponent = max(math.ceil(math.log2(size / most)), LOWEST_RULE_EXPONENT)
        for mantissa in range(7, 0, -1):
            left, offsets = size / 2.0**exponent / mantissa, []
            for later in reversed(range(constants)):
                exact = math.ceil(left / HIGHEST_TRACE**later) if later else round(left)
                offsets.append(min(max(exact, 1), HIGHEST_TRACE))
                left /= offsets[-1]
            if abs(left - 1) <= _CLOSE and exponent in _EXPONENTS:
                own = (*factors, *(Factor(_ZERO, offset) for offset in offsets))
                return Term(int(math.copysign(mantissa, wanted)), exponent, "u0", own)
    raise FitError(f"edge {name}: the chip cannot scale its reward; bring that nearer to 1")


def _fading(name: str, steps: float, chip: Learning) -> Term:
    if steps > _SLOWEST_ELIGIBILITY:
        raise FitError(
            f"edge {name}: tau_eligibility is {steps:,.0f} steps, but a tag fades over at most "
            f"{_SLOWEST_ELIGIBILITY:,}; use a larger dt"
        )
    term = _multiple(name, math.expm1(-1 / steps), (Factor("t"),), chip)
    # The product is rounded down. This offset adds a half to it, so that it has no bias.
    slope = -term.mantissa * math.prod(factor.offset for factor in term.factors[1:])
    offset = (2 ** product_shift(term.factors, chip) - 1 + slope) // (2 * slope)
    offset *= offset * slope < 2 ** product_shift(term.factors, chip)
    return term._replace(factors=(Factor("t", -offset), *term.factors[1:]))


def _bounding(changes: list[Term], low: int, high: int, mode: SignMode) -> Iterator[Term]:
    """The sum saturates at ±256. So adding a constant and taking it off again makes a bound."""
    ends = {1: high < MANTISSA_LIMITS[mode][1], -1: low > MANTISSA_LIMITS[mode][0]}
    for term, (side, needed) in product(changes, ends.items()):
        if needed and (term.dependency == "u0" or term.mantissa * side > 0):
            parts = list(_constant(256 - high if side > 0 else 256 + low, term.dependency))
            for sign in (side, -side):
                yield from (part._replace(mantissa=sign * part.mantissa) for part in parts)


def _constant(total: int, dependency: str) -> Iterator[Term]:
    while total:
        most = min(total, LARGEST_MANTISSA)
        ways = ((m, min(most // m, HIGHEST_TRACE)) for m in range(1, 8))
        mantissa, offset = max(ways, key=math.prod)
        yield Term(mantissa, 0, dependency, (Factor(_ZERO, offset),))
        total -= mantissa * offset
