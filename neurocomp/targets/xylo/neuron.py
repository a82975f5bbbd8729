"""Xylo's neuron, and the model that gives it in the chip's own integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from neurocomp.base.arrays import Array, frozen
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.model import IntegerDynamics, Parameters
from neurocomp.ir.neurons import MOST_WITH_ALIASES, Neurons, View, int32_registers
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.step import StepBuilder, Value
from neurocomp.targets.plain import PlainEncoding

BITS, HIGHEST = 16, 2**15 - 1
LONGEST_DASH, WIDEST_SHIFT = 15, 7
MOST_SPIKES, MOST_INPUT_SPIKES = MOST_WITH_ALIASES, 15
CURRENTS = {"input": "i", "second": "i2"}  # By port.


def xylo_neurons(
    dashes: Mapping[str, Array],
    threshold: Array | None,
    bias: Array,
    most_spikes: int,
    views: Mapping[str, View],
    **fields: Any,
) -> Neurons:
    """`dashes` holds the decay shift of `v` and of each current.

    A read-out has no `threshold`. On the chip it has the highest, and reaching that is an overflow.
    """
    b, updates = StepBuilder(32), {}

    def loss(name: str, x: Value) -> Value:
        """x >> dash, but at least 1 while x is above 0."""
        shifted = x.times(b.register(f"lose_{name}")) >> LONGEST_DASH
        return shifted + (x > 0).choose((shifted > 0).choose(0, 1), 0)

    change = -loss("v", b.state("v"))
    if not dashes["v"].all():
        change = change.wrap(BITS)
    for port, name in CURRENTS.items():
        if name in dashes:
            current = (b.state(name) + b.port(port)).clamp(BITS)
            updates[name] = (current - loss(name, current)).clamp(BITS)
            change += updates[name]
    change = (change.clamp(BITS) + b.register("bias")).clamp(BITS)
    v, spike = (b.state("v") + change).clamp(BITS), None
    registers = {f"lose_{name}": 1 << (LONGEST_DASH - dash) for name, dash in dashes.items()}
    if threshold is not None:
        registers |= {"threshold": threshold, "below": threshold - 1}
        spike, theta = v > b.register("below"), b.register("threshold")
        if most_spikes > 1:
            more = (v // theta - 1).at_least(0).at_most(most_spikes - 1)
            spike += (
                more if threshold.all() else theta.choose(more, spike.choose(most_spikes - 1, 0))
            )
        v = spike.choose(v - spike.times(theta), v).clamp(BITS)
    else:
        b.overflow_if(top := v >= HIGHEST)
        v = top.choose(0, v)
    step = b.finish({"v": v, **updates}, spike, graded=spike is not None and most_spikes > 1)
    return Neurons(
        step,
        int32_registers(registers | {"bias": bias}),
        int32_registers(dict.fromkeys(step.states, 0)),
        views,
        in_order=tuple(CURRENTS[port] for port in step.ports),
        **fields,
    )


def dash_of(neurons: Neurons, name: str) -> Array:
    """The decay shift of a state; 1 for a current that these neurons lack."""
    lose = neurons.registers.get(f"lose_{name}", np.array([1 << (LONGEST_DASH - 1)]))
    return np.asarray(LONGEST_DASH - np.log2(lose).astype(np.int64))


def _dash(default: int) -> Parameter:
    return Parameter(default, low=0, high=LONGEST_DASH, whole=True)


class XyloLif(IntegerDynamics):
    """A hidden neuron; with `readout`, an output neuron, which fires once a step at most."""

    name, chip = "xylo_lif", "xylo"
    encoding = PlainEncoding(-128, 127, WIDEST_SHIFT)
    ports = tuple(CURRENTS)
    parameters: ClassVar[Parameters] = {
        "threshold": Parameter(low=0, high=HIGHEST, whole=True),
        "bias": Parameter(0, low=-HIGHEST - 1, high=HIGHEST, whole=True),
        **{name: _dash(1) for name in ("dash_mem", "dash_syn", "dash_syn_2")},
        "alias": Parameter(-1, low=-1, whole=True),
        "currents": Option((1, 2)),
        "readout": Option((False, True)),
    }

    def __init__(self, given: Mapping[str, object], shape: tuple[int, ...], dt: float) -> None:
        self.size = int(np.prod(shape))
        super().__init__(given, shape, dt)

    @classmethod
    def ports_in_use(cls, given: Mapping[str, object]) -> tuple[str, ...]:
        return cls.ports if given.get("currents") == 2 else cls.ports[:1]

    def problems(self) -> Iterator[str]:
        if self.p.alias.max() >= self.size:
            yield f"alias is {self.p.alias.max()}, but the node has {self.size:,} neurons"
        if self.p.readout and (self.p.alias.max() >= 0 or self.p.currents == 2):
            yield "an output neuron has one current, and no alias"

    @property
    def graded(self) -> bool:
        return not self.p.readout

    def lower(self, arithmetic: Arithmetic) -> Neurons:
        p = self.p
        dashes = {"v": p.dash_mem, "i": p.dash_syn} | (
            {"i2": p.dash_syn_2} if p.currents == 2 else {}
        )
        aliases = frozen(np.resize(p.alias, self.size), np.int32) if p.alias.max() >= 0 else None
        views, most = {name: View(name) for name in dashes}, 1 if p.readout else MOST_SPIKES
        return xylo_neurons(dashes, p.threshold, p.bias, most, views, aliases=aliases)
