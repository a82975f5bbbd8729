"""Akida as a `Target`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip, load_chip
from neurocomp.ir.circuit import Circuit
from neurocomp.ir.model import IntegerDynamics
from neurocomp.ir.weights import Kernel, Weights
from neurocomp.targets.akida import check
from neurocomp.targets.akida.layers import lower_layer
from neurocomp.targets.plain import key_problems
from neurocomp.targets.target import Lowered, Relay, Request, Target, Work, another_family

_PRICES = ("idle_mw", "operation_pj", "event_ns")
_FEW_OPERATIONS = 5e5  # Half of those in the smallest model that BrainChip measured.
_UNLIKE_THE_MEASURED = (
    "This network is far smaller than the measured ones, or mostly its first convolution, which is "
    "not counted. So its costs are unvalidated."
)


def operations(weights: Weights, events: float) -> float:
    """What these non-zero inputs cause in a layer, whatever its weights and however it is split."""
    if isinstance(weights, Kernel):
        filters, _, *window = weights.values.shape
        return float(events * filters * math.prod(window) / math.prod(weights.stride))
    return events * weights.shape[0]


class Akida(Target):
    """Not bit-accurate, as its rounding is not public; nor is how layers are spread over cores."""

    name = "akida"
    slowest_decay_steps = 0
    knows_cores = False
    one_bias_a_channel = True

    def lower(self, request: Request) -> Lowered:
        if isinstance(request.population.model, IntegerDynamics):
            raise another_family(request.population.model)
        return lower_layer(request)

    def relay(self, chip: Chip, size: int) -> Relay:
        raise FitError(f"{chip.name} has no delays")

    def verify(self, circuit: Circuit) -> None:
        """`census` holds the weights to their range."""

    def arrange(self, circuit: Circuit, chip: Chip, max_cores: float) -> tuple[Circuit, Array]:
        if math.isfinite(max_cores):
            raise FitError(
                f"it is not public how many cores of {chip.name} a layer takes; set no limit"
            )
        own = [0 if group.neurons else -1 for group in circuit.populations]
        return circuit, np.repeat(own, np.diff(circuit.starts)).astype(np.int32)

    def census(self, circuit: Circuit, core: Array, chip: Chip) -> dict[str, Array]:
        if not all("bias" in own.registers for own in circuit.on_chip.values() if own.compartments):
            raise FitError("it holds something other than Akida's layers")
        return check.census(circuit, int(core.max()) + 1, chip)

    def chip_problems(self, chip: Chip) -> Sequence[str]:
        return key_problems(chip, check.LIMITS, _PRICES)

    def work(self, circuit: Circuit, chip: Chip, sent: Array, steps: int) -> Work:
        """The input layer is in the measurements, but not in the counts that they are divided by.

        A wider layer gets more units, so time follows the non-zero inputs, not the operations.
        """
        (counted, taken), prices, uncounted = np.zeros((2, len(sent))), chip.prices, 0.0
        for edge, takes_pixels in check.layers_of(circuit):
            events = float(sent[circuit.span(edge.source)].sum())
            if takes_pixels:
                uncounted += operations(edge.weights, events)
                continue
            span, size = circuit.span(edge.target), edge.weights.shape[0]
            counted[span], taken[span] = operations(edge.weights, events) / size, events / size
        is_unlike = counted.sum() < max(_FEW_OPERATIONS * steps, uncounted)
        rests_on_brainchips_models = chip.errors == load_chip(self.name).errors
        idle_w = prices["idle_mw"] / 1000
        return Work(
            {"synapses": taken * prices["event_ns"] * 1e-9},
            {"synapses": counted * prices["operation_pj"] * 1e-12},
            idle_w,
            idle_w,
            {"synapses": "operation_pj", "static": "idle_mw", "latency": "event_ns"},
            _UNLIKE_THE_MEASURED if is_unlike and rests_on_brainchips_models else "",
        )
