"""A set of synapses from one population to a port of another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from neurocomp.base.arrays import Array, span
from neurocomp.base.errors import FitError, Problems, VerificationError, choices, printable
from neurocomp.base.limits import MAX_DELAY_STEPS
from neurocomp.ir.plasticity import Plasticity
from neurocomp.ir.rule import Rule
from neurocomp.ir.weights import Kernel, Sparse, Weights, row_sums, row_total

SignMode: TypeAlias = Literal["excitatory", "inhibitory", "mixed"]


@dataclass(frozen=True)
class WeightFormat:
    """How integer weights are stored: each is a mantissa times 2 ** `exponent`.

    A negative exponent floors the sum of one projection and one delay. Which mantissas a
    sign mode and `bits` allow is the target's business.
    """

    sign_mode: SignMode
    exponent: int
    bits: int

    def __post_init__(self) -> None:
        if self.sign_mode not in (modes := get_args(SignMode)):
            raise VerificationError(
                f"sign_mode is {self.sign_mode!r}; {choices(self.sign_mode, modes)}"
            )

    def __str__(self) -> str:
        return f"{self.bits}-bit {self.sign_mode} × 2^{self.exponent}"


def sign_mode_of(weights: Array) -> SignMode:
    if weights.min(initial=0) >= 0:
        return "excitatory"
    return "inhibitory" if weights.max(initial=0) <= 0 else "mixed"


@dataclass(frozen=True, eq=False)
class Projection:
    """`delay` is in the graph's steps: one number, or one for each value of sparse weights.

    `format` is set where the weights are integers. Without it they are real numbers: a
    network's own, or those with which the host turns a current into accumulator units.
    `axon_type` is for chips on which it selects the weight.

    With `plasticity`, `weights` are the worst case: each synapse at its limit. So whatever counts
    synapses or sizes a sum needs to know nothing of learning.
    """

    name: str
    source: int
    target: int
    port: str
    weights: Weights
    delay: int | Array
    format: WeightFormat | None = None
    axon_type: int = 0
    plasticity: Plasticity | None = None

    def extreme_sums(self) -> tuple[Array, Array]:
        """Per target, the least and the most that its negative and positive weights sum to."""
        if self.plasticity is None:
            return row_sums(self.weights)
        total = row_total(self.weights, self.weights.values)
        ends = [0 * total, *(share * total for share in self.plasticity.reach)]
        return np.min(ends, axis=0), np.max(ends, axis=0)

    @property
    def learning(self) -> Plasticity:
        """`plasticity`, where the projection is known to have it."""
        assert self.plasticity is not None
        return self.plasticity

    def before_learning(self) -> Projection:
        """With its weights fixed at those that it starts from."""
        if self.plasticity is None:
            return self
        first = self.pattern.with_values(self.plasticity.start["weights"])
        return replace(self, weights=first, plasticity=None)

    @cached_property
    def pattern(self) -> Sparse:
        """Its synapses as a list, by source and then by target."""
        return self.weights.to_sparse()

    @property
    def shortest_delay(self) -> int:
        return self.delay if isinstance(self.delay, int) else int(self.delay.min())

    @property
    def longest_delay(self) -> int:
        return self.delay if isinstance(self.delay, int) else int(self.delay.max())

    def select(self, kept: Array) -> Projection:
        """The synapses marked in `kept`, which has the shape of the weights' values."""
        if not isinstance(self.weights, Sparse):
            return replace(self, weights=self.weights.with_values(self.weights.values * kept))
        delay = self.delay if isinstance(self.delay, int) else compact_delay(self.delay[kept])
        return replace(self, weights=self.weights.select(kept), delay=delay)

    def scaled(self, factor: float) -> Projection:
        """These synapses with their real weights multiplied, as a current's edge needs."""
        return replace(self, weights=self.weights.with_values(self.weights.values * factor))

    def in_integers(self, values: Array, stored: WeightFormat) -> Projection:
        """These synapses with `values`, in accumulator units, rounded to `stored`'s exponent."""
        if (
            not (largest := np.abs(whole := np.rint(values / 2.0**stored.exponent)).max(initial=0))
            < 2**15
        ):
            raise FitError(f"edge {self.name}: a weight would be {largest:,.0f}, past 16 bits")
        return replace(
            self, weights=self.weights.with_values(whole.astype(np.int16)), format=stored
        )

    def by_delay(self) -> Iterator[tuple[int, Weights]]:
        if isinstance(self.delay, int):
            yield self.delay, self.weights
        else:
            for delay in np.unique(self.delay):
                yield int(delay), self.select(self.delay == delay).weights

    def verify(self, sizes: Sequence[int], problems: Problems) -> None:
        def require(condition: object, problem: str) -> bool:
            problems.require(condition, f"projection {self.name}: {problem}")
            return bool(condition)

        ends = (self.target, self.source)
        if not require(all(0 <= end < len(sizes) for end in ends), "an end is missing"):
            return
        if not require(self.weights.is_valid(), "its weights are malformed"):
            return
        values = self.weights.values
        require(self.weights.shape == tuple(sizes[end] for end in ends), "wrong shape")
        if not isinstance(self.delay, int):
            aligned = isinstance(self.weights, Sparse) and self.delay.shape == values.shape
            if not require(aligned and values.size and self.delay.dtype.kind == "i", "bad delays"):
                return
        require(0 <= self.shortest_delay <= self.longest_delay <= MAX_DELAY_STEPS, "bad delay")
        if self.plasticity:
            require(
                not isinstance(self.weights, Kernel)
                and isinstance(self.delay, int)
                and self.delay >= 1
                and isinstance(self.plasticity.rule, Rule) == (self.format is not None)
                and self.plasticity.is_valid(values.size)
                and (values == self.plasticity.peak).all(),
                "its rule does not suit its weights",
            )
        if self.format is None:
            require(values.dtype == np.float64 and np.isfinite(values).all(), "bad weights")
        else:
            require(self.format.bits >= 1 and abs(self.format.exponent) < 32, "bad format")
            require(values.dtype == np.int16, "its weights are not 16-bit integers")

    def __str__(self) -> str:
        kind = type(self.weights).__name__.lower()
        text = f"{self.name}: {self.weights.synapses:,} {kind} synapses, delay {span(self.delay)}"
        text += f", {self.format}" if self.format else ""
        return printable(f"{text}, learning by {self.plasticity.rule}" if self.plasticity else text)


def plastic_among(projections: Sequence[Projection]) -> tuple[Projection, ...]:
    """Those that learn. Every form of a network has them in the same order."""
    return tuple(projection for projection in projections if projection.plasticity)


def compact_delay(steps: Array) -> int | Array:
    """One number where every synapse has the same delay."""
    if steps.size == 0:
        return 1
    return int(steps.flat[0]) if steps.min() == steps.max() else steps.astype(np.int16)
