"""Spike-timing-dependent plasticity in the user's units."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from neurocomp.base.arrays import one_number, positive_number
from neurocomp.base.errors import GraphError, Problems
from neurocomp.ir.parameters import LARGEST

REWARD_PORT = "reward"


@dataclass(frozen=True)
class STDP:
    """Additive STDP between all pairs of spikes, for edges into float models.

    A target's spike `t` ms after a source's adds `a_plus * exp(-t / tau_plus)` to the weight, and
    one `t` ms before it takes off `a_minus * exp(-t / tau_minus)`. Weights stay from `w_min` to
    `w_max`. `signs` turns either side round: (-1, 1) is anti-Hebbian, and (1, 1) symmetric.

    With `tau_eligibility`, those changes gather in a trace that decays with it, and in each step
    the weight changes by that trace times whatever reaches the target's port "reward".

    >>> rule = nc.STDP(a_plus=0.01, a_minus=0, tau_plus=20, tau_minus=20, w_min=0, w_max=1)
    >>> net = nx.DiGraph([("in", "out", {"weight": 0.6, "learning": rule})])
    >>> net.nodes["in"]["model"] = "input"
    >>> nc.simulate(net, np.ones((6, 1))).weights("in", "out").item() > 0.6
    True
    """

    a_plus: float
    a_minus: float
    tau_plus: float
    tau_minus: float
    w_min: float
    w_max: float
    _: KW_ONLY
    tau_eligibility: float | None = None
    signs: tuple[int, int] = (1, -1)

    def __post_init__(self) -> None:
        problems, read = Problems(GraphError), dict[str, object]()
        for name in ("a_plus", "a_minus", "w_min", "w_max"):
            with problems.at("STDP"):
                read[name] = one_number(getattr(self, name), name, -LARGEST, LARGEST)
        rewarded = ("tau_eligibility",) * (self.tau_eligibility is not None)
        for name in ("tau_plus", "tau_minus", *rewarded):
            with problems.at("STDP"):
                read[name] = positive_number(getattr(self, name), name)
        problems.raise_any()
        problems.require(
            min(self.a_plus, self.a_minus) >= 0,
            "STDP: a_plus and a_minus are sizes, and a_minus is taken off; give both without a "
            "sign, and use signs= for another window",
        )
        problems.require(self.w_min < self.w_max, "STDP: w_min must lie below w_max")
        pair = isinstance(self.signs, tuple | list) and len(self.signs) == 2
        problems.require(
            pair and all(sign in (1, -1) for sign in self.signs),
            f"STDP: signs is {self.signs!r}; it must be two of 1 and -1",
        )
        problems.raise_any()
        for name, value in (read | {"signs": tuple(map(int, self.signs))}).items():
            object.__setattr__(self, name, value)

    @property
    def changes(self) -> tuple[float, float]:
        """What a pair adds at no distance, if the source fires first and if the target does."""
        return self.signs[0] * self.a_plus, self.signs[1] * self.a_minus

    @property
    def time_constants(self) -> dict[str, float]:
        """By name, in ms."""
        return {k: v for k, v in vars(self).items() if k.startswith("tau") and v is not None}


class Peaks(NamedTuple):
    """The most that the two traces held, in spikes; and the largest eligibility and reward."""

    source: float = 0.0
    target: float = 0.0
    eligibility: float = 0.0
    reward: float = 0.0

    def join(self, other: Peaks) -> Peaks:
        return Peaks(*map(max, self, other))
