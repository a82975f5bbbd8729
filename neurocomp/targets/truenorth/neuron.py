"""TrueNorth's neuron, and the models that give a core in the chip's own integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import IntegerDynamics, Parameters
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.parameters import Parameter
from neurocomp.ir.step import StepBuilder, Value
from neurocomp.targets.plain import PlainEncoding

AXON_TYPES, LARGEST_WEIGHT, LARGEST_THRESHOLD, LARGEST_POTENTIAL = 4, 255, 2**18 - 1, 393_216
# The chip's parameters, and their values where none is given. Our register for `leak` is "bias".
SETTINGS = {
    "leak": 0,
    "leak_reversal": 0,
    "alpha": 1,
    "beta": 0,
    "gamma": 0,
    "kappa": 0,
    "reset": 0,
    "v0": 0,
}


def truenorth_neurons(
    given: Mapping[str, Any], views: Mapping[str, View], bottomless: bool = False
) -> Neurons:
    """`bottomless` neurons stand for ones with no floor, so that reaching it is an overflow.

    Anything in `given` besides the `SETTINGS` is kept as a register that the step leaves alone.
    """
    p = {name: np.atleast_1d(value) + 0 for name, value in {**SETTINGS, **given}.items()}
    p |= {"bias": p.pop("leak"), "below": p["alpha"] - 1}
    b = StepBuilder(32)
    r = {name: b.register(name) for name in p}

    def by_mode(*values: Value) -> Value:
        if len(modes := np.unique(p["gamma"])) == 1:
            return values[int(modes[0])]
        return r["gamma"].choose((r["gamma"] > 1).choose(values[2], values[1]), values[0])

    before = (b.state("v") + b.port("input")).wrap(31)
    v = before + r["bias"]
    if p["leak_reversal"].any():
        up, down = v.at_least(0), (before - r["bias"]).at_most(0)
        v = r["leak_reversal"].choose((before > 0).choose(up, before.choose(down, 0)), v)
    b.overflow_if(v.at_least(-v) > LARGEST_POTENTIAL)
    v = v.at_most(LARGEST_POTENTIAL).at_least(-LARGEST_POTENTIAL)
    fired, under = v > r["below"], -r["beta"] > v
    if bottomless:
        b.overflow_if(under)
    raised = r["kappa"].choose(-r["beta"], by_mode(-r["reset"], v + r["beta"], v))
    lowered = by_mode(r["reset"], v - r["alpha"], v.at_most(r["alpha"]))
    after = fired.choose(lowered, under.choose(raised, v)).clamp(20)
    step = b.finish({"v": after}, fired)
    return Neurons(step, int32_registers(p), int32_registers({"v": p["v0"]}), views)


def settings_of(neurons: Neurons) -> dict[str, Any]:
    return {name: neurons.registers["bias" if name == "leak" else name] for name in SETTINGS}


def _whole(default: int | None, low: int, high: int) -> Parameter:
    return Parameter(default, low=low, high=high, whole=True)


_CORE = _whole(0, 0, 2**24)


class TrueNorthNeuron(IntegerDynamics):
    name = chip = "truenorth"
    encoding = PlainEncoding(-LARGEST_WEIGHT, LARGEST_WEIGHT)
    parameters: ClassVar[Parameters] = {
        "core": _CORE,
        "leak": _whole(0, -LARGEST_WEIGHT, LARGEST_WEIGHT),
        "leak_reversal": _whole(0, 0, 1),
        "alpha": _whole(None, 0, LARGEST_THRESHOLD),
        "beta": _whole(0, 0, LARGEST_THRESHOLD),
        "gamma": _whole(0, 0, 2),
        "kappa": _whole(0, 0, 1),
        "reset": _whole(0, -LARGEST_THRESHOLD, LARGEST_THRESHOLD),
        "v0": _whole(0, -LARGEST_POTENTIAL, LARGEST_POTENTIAL),
    }

    def problems(self) -> Iterator[str]:
        size = np.abs(self.p.reset)
        if (odd := self.p.reset[(size & (size + 1)) != 0]).size:
            yield f"reset is {odd[0]}, but the chip holds only 0, ±1, ±3, ±7 and so on"

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        return truenorth_neurons(vars(self.p), {"v": View("v")})


class TrueNorthAxon(IntegerDynamics):
    """A row of a core's crossbar. Spikes that meet on it in one tick count once."""

    name, chip = "truenorth_axon", "truenorth"
    encoding = PlainEncoding(0, 1)
    parameters: ClassVar[Parameters] = {"core": _CORE, "axon_type": _whole(0, 0, AXON_TYPES - 1)}

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        b = StepBuilder(32)
        for name in self.parameters:
            b.register(name)
        due = b.port("input") > 0
        registers, initial = int32_registers(vars(self.p)), int32_registers({"due": 0})
        return Neurons(
            b.finish({"due": due}, due), registers, initial, {"due": View("due")}, compartments=0
        )
