"""What a core can run out of. Use and limits are vectors in this order."""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.chips.schema import Core

LIMITS = (
    "compartments",
    "delay_accumulators",
    "input_axons",
    "synapse_memory_bits",
    "total_memory_bits",
    "neuron_profiles",
    "thresholds",
    "synapse_formats",
    "noise_settings",
    "learning_epochs",
    "output_axons",
)
# The last two are the expected time in a step; capping them spreads a busy core's work.
(
    COMPARTMENTS,
    ACCUMULATORS,
    INPUT_AXONS,
    SYNAPSE_BITS,
    TOTAL_BITS,
    PROFILES,
    THRESHOLDS,
    FORMATS,
    NOISES,
    EPOCHS,
    OUTPUT_AXONS,
    NEURON_TIME,
    SYNAPSE_TIME,
) = range(len(LIMITS) + 2)
RESOURCES = SYNAPSE_TIME + 1
# Those of which fewer neurons take less, unlike the settings that they share.
DIVISIBLE = [COMPARTMENTS, ACCUMULATORS, INPUT_AXONS, SYNAPSE_BITS, TOTAL_BITS, OUTPUT_AXONS]


def limits_of(core: Core, time_cap: float = np.inf) -> Array:
    return np.array(
        [*(getattr(core, name) or np.inf for name in LIMITS), time_cap, time_cap], float
    )


def exceeded(use: Array, limits: Array) -> str:
    return " and ".join(
        f"{use[at]:,.0f} {name.replace('_', ' ')} (a core has {limits[at]:,.0f})"
        for at, name in enumerate(LIMITS)
        if use[at] > limits[at]
    )
