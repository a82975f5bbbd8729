"""A chip rounds each step's product of eligibility and reward down, so rewarded weights sink."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.ir.learner import REWARDED_STEPS
from neurocomp.mapping.layout import Mapping
from neurocomp.runtime.tally import Tally

NEGLIGIBLE_LEVELS = 1
CAUSE = (
    "the chip rounds down in each step that has a reward, so the weights sink; give the reward "
    "as fewer and larger pulses, with exactly 0 between them"
)


def loss_in_a_step(mapping: Mapping, number: int) -> float:
    """The weight levels that an edge loses to a reward: half of the product's lowest bit."""
    own = mapping.circuit.plastic[number].learning
    rewarded = own.unit and own.third_factors
    return 2.0 ** own.integer_rule.terms["w"][0].exponent / 2 if rewarded else 0


def most_levels_lost(mapping: Mapping, tally: Tally) -> Array:
    """By sample and plastic projection, if every reward met an eligibility."""
    losses = [loss_in_a_step(mapping, number) for number in range(tally.strain.shape[1])]
    return np.asarray(tally.strain[..., REWARDED_STEPS] * losses)
