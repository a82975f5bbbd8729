"""Quantities as people read them."""

from __future__ import annotations

import math

_PREFIXES = dict(zip(range(-8, 4), [*"yzafpnµm", "", *"kMG"], strict=True))


def si(value: float | None, unit: str) -> str:
    if value is None:
        return "unknown"
    rounded = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(abs(rounded)) / 3), -8), 3) if rounded else 0
    return f"{rounded / 1000.0**power:.3g} {_PREFIXES[power]}{unit}"


def si_of(figure: str, value: float | None) -> str:
    """In the unit that a name such as "energy_j" or "latency_s" ends in."""
    return si(value, "J" if figure.endswith("_j") else "s")


def times(factor: float) -> str:
    return f"{factor:,.0f}×" if factor >= 9.95 else f"{factor:.1f}×"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def run_size(samples: int, steps: int) -> str:
    return f"{counted(samples, 'sample')} × {counted(steps, 'step')}"
