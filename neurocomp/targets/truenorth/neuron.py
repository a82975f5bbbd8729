"""TrueNorth's neuron, and the models that give a core in the chip's own integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.interpreter import RANDOM_BITS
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
# Those of the stochastic modes, which are registers only where they are not 0. A spike into the
# port "s0", from an axon of type 0, adds the sign of the weight `s0` by chance; and so on.
CHANCE_WEIGHTS = tuple(f"s{kind}" for kind in range(AXON_TYPES))
STOCHASTIC = ("tm", "stochastic_leak", *CHANCE_WEIGHTS)


def truenorth_neurons(
    given: Mapping[str, Any], views: Mapping[str, View], bottomless: bool = False
) -> Neurons:
    """`bottomless` neurons stand for ones with no floor, so that reaching it is an overflow.

    Anything in `given` besides the `SETTINGS` is kept as a register that the step leaves alone.
    """
    p = {name: np.atleast_1d(value) + 0 for name, value in {**SETTINGS, **given}.items()}
    p |= {"bias": p.pop("leak"), "below": p["alpha"] - 1}
    p = {name: values for name, values in p.items() if name not in STOCHASTIC or values.any()}
    b = StepBuilder(32)
    r = {name: b.register(name) for name in p}

    def by_chance(trials: Value, weight: Value, stream: int) -> Value:
        """Each trial adds the weight's sign, if its size is at least a random byte."""
        hits = b.emit("binomial", trials, weight.at_least(-weight) + 1, immediate=stream)
        return hits.times(weight.at_least(-1).at_most(1))

    def by_mode(*values: Value) -> Value:
        if len(modes := np.unique(p["gamma"])) == 1:
            return values[int(modes[0])]
        return r["gamma"].choose((r["gamma"] > 1).choose(values[2], values[1]), values[0])

    before, leak = b.state("v") + b.port("input"), r["bias"]
    for stream, name in enumerate(CHANCE_WEIGHTS, 2):
        if name in r:
            before = before + by_chance(b.port(name), r[name], stream)
    if "stochastic_leak" in r:
        leak = r["stochastic_leak"].choose(by_chance(b.constant(1), leak, 1), leak)
    before = before.wrap(31)
    v = before + leak
    if p["leak_reversal"].any():
        up, down = v.at_least(0), (before - leak).at_most(0)
        v = r["leak_reversal"].choose((before > 0).choose(up, before.choose(down, 0)), v)
    b.overflow_if(v.at_least(-v) > LARGEST_POTENTIAL)
    v = v.at_most(LARGEST_POTENTIAL).at_least(-LARGEST_POTENTIAL)
    below, alpha, beta, cap = r["below"], r["alpha"], r["beta"], r["alpha"]
    if "tm" in r:
        p["spread"] = 1 << p["tm"]
        jitter = b.random(0).times(spread := b.register("spread"), RANDOM_BITS)
        below, alpha, cap = below + jitter, alpha + jitter, cap + spread - 1
        beta = r["kappa"].choose(beta, beta + jitter)
    fired, under = v > below, -beta > v
    if bottomless:
        b.overflow_if(under)
    raised = r["kappa"].choose(-r["beta"], by_mode(-r["reset"], v + beta, v))
    lowered = by_mode(r["reset"], v - alpha, v.at_most(cap))
    after = fired.choose(lowered, under.choose(raised, v)).clamp(20)
    step = b.finish({"v": after}, fired)
    return Neurons(step, int32_registers(p), int32_registers({"v": p["v0"]}), views)


def settings_of(neurons: Neurons) -> dict[str, Any]:
    own = {name: neurons.registers["bias" if name == "leak" else name] for name in SETTINGS}
    return own | {name: neurons.registers.get(name, 0) for name in STOCHASTIC}


def _whole(default: int | None, low: int, high: int) -> Parameter:
    return Parameter(default, low=low, high=high, whole=True)


_CORE = _whole(0, 0, 2**24)


class TrueNorthNeuron(IntegerDynamics):
    name = chip = "truenorth"
    ports = ("input", *CHANCE_WEIGHTS)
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
        "tm": _whole(0, 0, LARGEST_THRESHOLD.bit_length()),
        "stochastic_leak": _whole(0, 0, 1),
        **dict.fromkeys(CHANCE_WEIGHTS, _whole(0, -LARGEST_WEIGHT, LARGEST_WEIGHT)),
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
