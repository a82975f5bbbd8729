"""Which noise the host can change between steps, and to what."""

from __future__ import annotations

import math
from collections.abc import Hashable

from neurocomp.base.arrays import one_number
from neurocomp.base.errors import InputError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.interpreter import FULL_NOISE, MOST_NOISE


def noisy_populations(circuit: Circuit, name: Hashable) -> tuple[int, ...]:
    """That of the node, or with None all that have noise."""
    noisy = tuple(at for at, own in circuit.on_chip.items() if own.step.has_noise_level)
    if name is not None:
        node = circuit.nodes[name]
        noisy = tuple(at for at in noisy if at == node.population)
        if noisy and node.size < circuit.populations[node.population].size:
            raise InputError(
                f"node {name!r} shares its noise with the single neurons like it; scale that of all"
            )
    if not noisy:
        owner = "no node has" if name is None else f"node {name!r} has no"
        raise InputError(f"{owner} noise that can be scaled; give it noise= in the graph")
    return noisy


def noise_level(factor: float, chip: Chip) -> int:
    """What the operation of that name is to give."""
    factor = one_number(factor, "the noise's factor", 0, MOST_NOISE / FULL_NOISE)
    shifts_only = "programmable_neurons" not in chip.arithmetic.features
    if shifts_only and factor and math.frexp(factor)[0] != 0.5:
        raise InputError(
            f"{chip.name} scales noise by powers of two, not by {factor:g}; use "
            f"{2.0 ** round(math.log2(factor)):g} or 0, or compile for chip='loihi2'"
        )
    return round(factor * FULL_NOISE)
