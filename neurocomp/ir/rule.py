"""Loihi's learning rules: sums of products, written as in Lava."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import NamedTuple

from neurocomp.base.arrays import one_number, whole_number
from neurocomp.base.errors import GraphError, Problems

SOURCE_TRACES, TARGET_TRACES = ("x1", "x2"), ("y1", "y2", "y3")
TRACES = SOURCE_TRACES + TARGET_TRACES
# A synapse's variables: their letter in a rule, and their name in a recording.
VARIABLES = {"w": "weights", "t": "tag_1", "d": "tag_2"}
LOWEST_RULE_EXPONENT, HIGHEST_RULE_EXPONENT = -7, 8
LONGEST_EPOCH, _LONGEST_TEXT, _MOST_FACTORS, _LARGEST_OFFSET = 1024, 1024, 7, 2**15

_NUMBER = r"(?:(?:\d+\*)?2\^[+-]?\d{1,3}|\d+)"
_NAME = r"(?:x[012]|y[0123]|[wtd])"
_PIECE = re.compile(r"(?:sgn)?\([^()]*\)|2\^[+-]?\d+|\w+")
_BRACKETS = (
    re.compile(rf"(?P<sign>[+-]?)(?P<name>{_NAME})(?P<offset>[+-]{_NUMBER})?"),
    re.compile(rf"(?P<offset>[+-]?{_NUMBER})(?P<sign>[+-])(?P<name>{_NAME})"),
)
_GRAMMAR = (
    "a term multiplies x0, y0 or u0 to u9 by whole numbers, powers such as 2^-3, the traces x1, "
    "x2, y1, y2 and y3, the variables w, t and d, and brackets such as (x1-4), (120-w) or sgn(w)"
)


class Factor(NamedTuple):
    """A trace, a variable or a spike, plus `offset`; with `sign_only`, the sign of that."""

    name: str
    offset: int = 0
    sign_only: bool = False

    def __str__(self) -> str:
        inner = f"{self.name}{self.offset:+d}" if self.offset else self.name
        return f"sgn({inner})" if self.sign_only else f"({inner})" if self.offset else inner


class Term(NamedTuple):
    """`mantissa` × 2 ** `exponent` × the factors, in epochs in which `dependency` holds."""

    mantissa: int
    exponent: int
    dependency: str
    factors: tuple[Factor, ...] = ()

    def __str__(self) -> str:
        scale = f"({self.mantissa})*2^{self.exponent}"
        return "*".join([scale, self.dependency, *map(str, self.factors)])


def rule_text(terms: tuple[Term, ...] | list[Term]) -> str | None:
    """Text that Lava and `Rule` both read as these terms."""
    return " + ".join(map(str, terms)) or None


@dataclass(frozen=True)
class Rule:
    """A learning rule in Loihi's integers, for edges into `loihi_*` models. The names are Lava's.

    `dw`, `dt` and `dd` change the weight and the two tags at the end of each epoch of `t_epoch`
    steps. A spike adds its impulse to a trace, which decays with its tau, in steps. With no text
    at all, only the host changes the weights. docs/learning.md has the language.
    """

    dw: str | None = None
    _: KW_ONLY
    dt: str | None = None
    dd: str | None = None
    x1_impulse: float = 0.0
    x1_tau: float = 0.0
    x2_impulse: float = 0.0
    x2_tau: float = 0.0
    y1_impulse: float = 0.0
    y1_tau: float = 0.0
    y2_impulse: float = 0.0
    y2_tau: float = 0.0
    y3_impulse: float = 0.0
    y3_tau: float = 0.0
    t_epoch: int = 1
    rng_seed: int = 0

    def __post_init__(self) -> None:
        problems, read = Problems(GraphError), dict[str, float]()
        for name in (f"{trace}_{part}" for trace in TRACES for part in ("impulse", "tau")):
            with problems.at("the rule"):
                read[name] = one_number(getattr(self, name), name, 0, 1e9)
        with problems.at("the rule"):
            read["t_epoch"] = whole_number(self.t_epoch, "t_epoch", 1, LONGEST_EPOCH)
            read["rng_seed"] = whole_number(self.rng_seed or 0, "rng_seed", 0, 2**62)
        problems.raise_any()
        for name, value in read.items():
            object.__setattr__(self, name, value)
        if len(periodic := {d for d in self.dependencies if d.startswith("u")}) > 1:
            raise GraphError(f"the rule has {' and '.join(sorted(periodic))}; it can have only one")

    @cached_property
    def terms(self) -> dict[str, tuple[Term, ...]]:
        """By the letter of each variable that it changes, the terms as they were understood."""
        texts = {letter: getattr(self, f"d{letter}") for letter in VARIABLES}
        return {letter: _parse(f"d{letter}", x) for letter, x in texts.items() if x is not None}

    @cached_property
    def dependencies(self) -> frozenset[str]:
        """Those of all its terms."""
        return frozenset(term.dependency for own in self.terms.values() for term in own)

    @cached_property
    def factors(self) -> frozenset[Factor]:
        """Those of all its terms."""
        return frozenset(f for own in self.terms.values() for term in own for f in term.factors)

    @property
    def period(self) -> int:
        """Every so many epochs, its `u` terms act. 0 if it has none."""
        return next((2 ** int(d[1]) for d in self.dependencies if d.startswith("u")), 0)

    def impulse(self, trace: str) -> float:
        """What a spike adds to a trace."""
        return float(getattr(self, f"{trace}_impulse"))

    def tau(self, trace: str) -> float:
        """A trace's time constant, in steps."""
        return float(getattr(self, f"{trace}_tau"))


def _parse(name: str, text: object) -> tuple[Term, ...]:
    if not isinstance(text, str) or not 0 < len(text.strip()) <= _LONGEST_TEXT:
        raise GraphError(
            f"{name} must be text such as '2^-2*y0*x1', of 1 to {_LONGEST_TEXT:,} characters"
        )
    # Lava drops spaces first, and so reads "2 3" as 23.
    packed = re.sub(r"\s*([-+*^()])\s*", r"\1", text.strip())
    terms, rest = [], packed if packed[0] in "+-" else f"+{packed}"
    try:
        while rest:
            sign, pieces = rest[0], list[str]()
            while not pieces or rest.startswith("*"):
                if not (piece := _PIECE.match(rest, 1)) or not piece[0].isascii():
                    raise ValueError(f"{rest[:12]!r} cannot be read; {_hint(rest)}")
                pieces, rest = [*pieces, piece[0]], rest[piece.end() :]
            if rest[:1] not in ("", "+", "-"):
                raise ValueError(f"{(pieces[-1] + rest)[:12]!r} cannot be read; {_hint(rest)}")
            terms.append(_term(-1 if sign == "-" else 1, pieces))
    except ValueError as error:
        raise GraphError(f"{name} is {text!r}: {error}") from None
    return tuple(terms)


def _hint(rest: str) -> str:
    if rest.startswith("."):
        return "write a fraction with a power of two, as in 3*2^-2"
    return "put a negative number into brackets" if rest[1:2] == "-" else _GRAMMAR


def _number(text: str) -> tuple[int, int]:
    """Mantissa and exponent of "-3", "2^-4" or "3*2^-4"."""
    mantissa, _, exponent = text.partition("2^")
    if exponent and not mantissa.endswith("*"):
        mantissa += "1"
    return int(mantissa.rstrip("*")), int(exponent or 0)


def _term(mantissa: int, pieces: list[str]) -> Term:
    exponent, dependency, factors = 0, None, []
    for piece in pieces:
        if number := re.fullmatch(rf"({_NUMBER})|\(([+-]?{_NUMBER})\)", piece):
            times, power = _number(number[1] or number[2])
            mantissa, exponent = mantissa * times, exponent + power
        elif re.fullmatch(r"x0|y0|u\d", piece) and dependency is None:
            dependency = piece
        elif re.fullmatch(_NAME, piece):
            factors.append(Factor(piece))
        elif re.fullmatch(r"u\d", piece):
            raise ValueError(f"{piece} must come before any x0 or y0 of its term, and only once")
        else:
            sign, factor = _bracket(piece)
            mantissa, factors = mantissa * sign, [*factors, factor]
    text = "*".join(pieces)
    if dependency is None:
        raise ValueError(f"the term {text} needs x0, y0 or one of u0 to u9, to say when it acts")
    while abs(mantissa) > 7 and mantissa % 2 == 0 and exponent < HIGHEST_RULE_EXPONENT:
        mantissa, exponent = mantissa // 2, exponent + 1
    if not (-8 <= mantissa < 8 and LOWEST_RULE_EXPONENT <= exponent <= HIGHEST_RULE_EXPONENT):
        raise ValueError(
            f"the numbers in {text} come to {mantissa} × 2^{exponent}, but a term holds -8 to 7 "
            f"times 2^{LOWEST_RULE_EXPONENT} to 2^{HIGHEST_RULE_EXPONENT}"
        )
    if len(factors) > _MOST_FACTORS:
        raise ValueError(f"the term {text} has more than {_MOST_FACTORS} factors")
    return Term(mantissa, exponent, dependency, tuple(factors))


def _bracket(piece: str) -> tuple[int, Factor]:
    """The sign that the bracket gives its term, and its factor."""
    sign_only, inner = piece.startswith("sgn("), piece.partition("(")[2][:-1]
    found = next(filter(None, (form.fullmatch(inner) for form in _BRACKETS)), None)
    if found is None:
        misread = ", which Lava would refuse or misread" if inner or piece[0] == "u" else ""
        raise ValueError(f"it has {piece}{misread}; {_GRAMMAR}")
    name, sign = found["name"], -1 if found["sign"] == "-" else 1
    if found["offset"] is None and (sign < 0 or name in ("x0", "y0")):
        raise ValueError(f"Lava would misread {piece}; leave out the brackets")
    if sign_only and (sign < 0 or name not in VARIABLES):
        raise ValueError(f"it has {piece}, but sgn takes only w, t or d, plus a number")
    mantissa, exponent = _number(found["offset"] or "0")
    if exponent < 0 or abs(mantissa) << exponent > _LARGEST_OFFSET:
        raise ValueError(f"the number in {piece} must be whole, and at most {_LARGEST_OFFSET:,}")
    return sign, Factor(name, sign * (mantissa << exponent), sign_only)
