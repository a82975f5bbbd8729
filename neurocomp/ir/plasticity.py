"""How a projection learns, and one synapse's update as a `Step`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Learning
from neurocomp.ir.interpreter import RANDOM_BITS
from neurocomp.ir.learner import HIGHEST_TRACE, Trace
from neurocomp.ir.ranges import INT32, Interval, one_step_ranges
from neurocomp.ir.rule import SOURCE_TRACES, TARGET_TRACES, TRACES, VARIABLES, Factor, Rule, Term
from neurocomp.ir.stdp import STDP
from neurocomp.ir.step import Step, StepBuilder, Value
from neurocomp.ir.weights import Weights

FRACTION_BITS, TRACE_BITS, _TAG_BITS = 7, 7, 8
_SUM_LIMITS = (-(2**15) - 1, 2**15 - 1)
TAG_LIMITS = {"t": (-257, 255), "d": (0, 255)}
LARGEST_START = 2**12
_THIRD_FACTOR_TAU = 2**16 - 1
LAVAS = Learning()


@dataclass(frozen=True, eq=False)
class Plasticity:
    """`start` has the first values of "weights" and any tags, by source and then by target.

    Learnt weights stay within `limits`. `third_factors` name the target's ports that the rule
    reads. `graded` is Lava's graded_spike_cfg. Where integers stand for the user's weights,
    `unit` is the weight that 1 stands for.
    """

    rule: Rule | STDP
    start: dict[str, Array]
    limits: tuple[float, float]
    third_factors: tuple[str, ...] = ()
    graded: int = 0
    unit: float | None = None
    arithmetic: Learning = LAVAS

    @property
    def peak(self) -> float:
        """The limit that lies further from 0. The projection's own weights all have this value."""
        return max(self.limits[::-1], key=abs)

    def at_peak(self, pattern: Weights) -> Weights:
        """These synapses, each with the weight `peak`."""
        peak = np.asarray(self.peak, self.start["weights"].dtype)
        return pattern.with_values(np.full(pattern.values.shape, peak))

    @property
    def reach(self) -> tuple[float, float]:
        """The lowest and the highest that a weight can be, as multiples of `peak`."""
        first = self.start["weights"]
        low, high = first.min(initial=self.limits[0]), first.max(initial=self.limits[1])
        return float(low / self.peak), float(high / self.peak)

    @property
    def integer_rule(self) -> Rule:
        assert isinstance(self.rule, Rule)
        return self.rule

    @property
    def pairs_spikes(self) -> bool:
        """Whether it is, or stands for, an `STDP` that changes anything."""
        return (
            any(self.rule.changes)
            if isinstance(self.rule, STDP)
            else bool(self.unit and self.traces.keys() - {*self.third_factors})
        )

    @property
    def recordable(self) -> tuple[str, ...]:
        if isinstance(self.rule, STDP) or self.unit:
            return ("weights",)
        return (*VARIABLES.values(), *TRACES)

    @cached_property
    def letters(self) -> tuple[str, ...]:
        """The variables that a synapse must hold: its weight, and the tags in use."""
        rule = self.integer_rule
        used = {"w", *rule.terms, *(factor.name for factor in rule.factors)}
        return tuple(letter for letter in VARIABLES if letter in used)

    @property
    def variables(self) -> tuple[str, ...]:
        """What a run gives back of each synapse."""
        if isinstance(self.rule, STDP) or self.unit:
            return ("weights",)
        return tuple(
            name for x, name in VARIABLES.items() if x in self.letters or name in self.start
        )

    @property
    def extra_bits(self) -> int:
        """What a synapse stores beyond a fixed weight: its tags, and a sign that is not fixed."""
        return _TAG_BITS * (len(self.letters) - 1) + (self.limits[0] < 0 < self.limits[1])

    @property
    def update_cost(self) -> float:
        """In the updates of plain STDP, with its two terms, that a chip's file prices."""
        return max(sum(map(len, self.integer_rule.terms.values())) / 2, 1)

    @property
    def is_of_lavas_kinds(self) -> bool:
        """Lava has rules with the target's own traces, or with third factors, but not both."""
        own = any(map(self.integer_rule.impulse, TARGET_TRACES))
        return not (self.third_factors and own)

    @property
    def computes_as_lava(self) -> bool:
        shifts_alike = all(
            self.shift(term.factors) == product_shift(term.factors, LAVAS)
            for terms in self.integer_rule.terms.values()
            for term in terms
        )
        return shifts_alike and self.is_of_lavas_kinds and not self.arithmetic.own_draws

    def shift(self, factors: tuple[Factor, ...]) -> int:
        return product_shift(factors, self.arithmetic)

    def is_valid(self, synapses: int) -> bool:
        whole = isinstance(self.rule, Rule)
        return (
            {"weights"} <= self.start.keys() <= {*VARIABLES.values()}
            and all(
                values.shape == (synapses,)
                and values.dtype == (np.int16 if whole else np.float64)
                and np.abs(values.astype(float)).max(initial=0)
                <= (LARGEST_START if whole else 1e300)
                for values in self.start.values()
            )
            and self.limits[0] < self.limits[1]
            and (not whole or all(x == int(x) and abs(x) <= 256 for x in self.limits))
            and (not whole or {*self.third_factors} <= {*TARGET_TRACES})
            and self.graded in range(4)
            and (self.unit is None or 0 < self.unit < math.inf)
        )

    @cached_property
    def traces(self) -> dict[str, Trace]:
        """Those that are ever anything but 0."""
        rule, found = self.integer_rule, {}
        for stream, name in enumerate(TRACES):
            carried = bool(self.graded) and name == "x1"
            impulse, tau = 0.0 if carried else rule.impulse(name), rule.tau(name)
            keep = float(np.exp(-1 / tau)) if tau else 0.0
            if name in self.third_factors:
                # Lava treats a third factor as a trace, which a spike clips and time wears down.
                as_trace = self.is_of_lavas_kinds
                keep = float(np.exp(-1 / _THIRD_FACTOR_TAU)) if as_trace else 1.0
                found[name] = Trace(stream, keep, 0, 0, kicked=as_trace, given=True)
            elif impulse or carried:
                fraction = round(256 * (impulse % 1))
                whole = min(math.floor(impulse), HIGHEST_TRACE)
                found[name] = Trace(stream, keep, whole, fraction, kicked=True, given=False)
        return found

    @cached_property
    def step(self) -> Step:
        """One synapse at the end of an epoch. This is the only statement of that arithmetic.

        Its registers are "x0", "y0" and "u", and each trace as of a dependency, such as "x1@y0".
        The port "draw" is Lava's one random number for all synapses, from 0 to 127.
        """
        b = StepBuilder(32)
        old = {letter: b.state(letter) for letter in self.letters}
        draw = b.emit("port", immediate=b.slot("port", "draw"))
        new = dict(old)
        for stream, (letter, terms) in enumerate(self.integer_rule.terms.items()):
            total = old[letter] << FRACTION_BITS
            for term in terms:
                total = _within(total + _within(self._term(b, term), _SUM_LIMITS), _SUM_LIMITS)
            if self.arithmetic.own_draws:
                draw = b.random(stream) >> (RANDOM_BITS - FRACTION_BITS)
            rounded = (total + (2**FRACTION_BITS - 1) - draw) >> FRACTION_BITS
            new[letter] = _within(rounded, TAG_LIMITS.get(letter, self.limits))
        return b.finish(new, spike=None)

    def _term(self, b: StepBuilder, term: Term) -> Value:
        when = "u" if term.dependency.startswith("u") else term.dependency
        product = b.constant(term.mantissa)
        for name, offset, sign_only in term.factors:
            if name in VARIABLES:
                value = b.state(name)
            elif name in TRACES:
                value = b.register(f"{name}@{when}") if name in self.traces else b.constant(0)
            else:
                value = b.register(name)
            value = value + offset if offset else value
            width = 2 ** factor_bits(name, LAVAS)
            value = _within(value, (-1, 1) if sign_only else (-width, width - 1))
            product = product.times(value).wrap(32)
        scaled = product >> self.shift(term.factors) << (term.exponent + FRACTION_BITS)
        return b.register(when).choose(scaled, 0)

    @cached_property
    def ranges(self) -> list[Interval]:
        """A bound on each value of `step`."""

        def register(name: str) -> Interval:
            trace = name.partition("@")[0]
            if trace not in TRACES:
                return Interval(0, 1)
            return INT32 if trace in self.third_factors else Interval(0, 255)

        states = []
        for letter in self.step.states:
            low, high = TAG_LIMITS.get(letter, self.limits)
            first = self.start.get(VARIABLES[letter], np.zeros(0, np.int64))
            states.append(Interval(int(first.min(initial=low)), int(first.max(initial=high))))
        registers = [register(name) for name in self.step.registers]
        operands = {"state": states, "register": registers, "port": [Interval(0, 127)]}
        return one_step_ranges(self.step, operands)

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that `Learner` needs, as plain data."""
        rule, step = self.integer_rule, self.step
        return {
            "ops": step.ops,
            "variables": [VARIABLES[letter] for letter in step.states],
            "registers": step.registers,
            "updates": step.updates,
            "traces": self.traces,
            "source_traces": SOURCE_TRACES,
            "epoch": rule.t_epoch,
            "period": rule.period,
            "seed": rule.rng_seed,
            "own_draws": self.arithmetic.own_draws,
            "graded": self.graded,
            "by_source": "x0" in step.registers,
            "by_target": "y0" in rule.dependencies,
        }


def factor_bits(name: str, arithmetic: Learning) -> int:
    return arithmetic.variable_bits if name in VARIABLES else TRACE_BITS if name in TRACES else 1


def product_shift(factors: tuple[Factor, ...], arithmetic: Learning) -> int:
    """The bits that a product of these factors loses, and never gets back."""
    width = sum(factor_bits(factor.name, arithmetic) for factor in factors)
    return min(max(width - arithmetic.product_bits, 0), 62)


def _within(value: Value, limits: tuple[float, float]) -> Value:
    return value.at_least(int(limits[0])).at_most(int(limits[1]))
