"""The Processes that stock Lava lacks. They run on the CPU only."""

from __future__ import annotations

from typing import Any

import numpy as np
from arithmetic.interpreter import FULL_NOISE, evaluate, noise_key, noise_operands
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.process.variable import Var
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

PORTS = ["a_in", *(f"a_in{number}" for number in range(1, 16))]


class Derived(AbstractProcess):
    """Neurons that follow a model's integer step. They wait while `clock` is negative."""

    def __init__(self, *, step: Any, initial: Any, clock: int, **arrays: Any) -> None:
        super().__init__(step=step, initial=initial, **arrays)
        for name in PORTS:
            setattr(self, name, InPort(shape=initial.shape[1:]))
        self.s_out = OutPort(shape=initial.shape[1:])
        self.state = Var(shape=initial.shape, init=initial)
        self.clock = Var(shape=(1,), init=clock)


@implements(proc=Derived, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class DerivedModel(PyLoihiProcessModel):
    s_out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)
    state = LavaPyType(np.ndarray, np.int32)
    clock = LavaPyType(np.ndarray, np.int32)
    samples_begun = 0

    def run_spk(self) -> None:
        given, now = self.proc_params, int(self.clock[0])
        step, spikes = given["step"], np.zeros(self.s_out.shape, np.int32)
        ports = [getattr(self, name).recv() for name in PORTS[: step["ports"]]]
        if now == 0 or (step["clears"] and now % step["clears"][0] == step["clears"][1]):
            self.state[:] = given["initial"]
        if now >= 0:
            operands = {"register": given["registers"], "lookup": given["tables"]}
            if step["streams"]:
                operands |= self.noise(now)
            values = evaluate(step["ops"], {"state": self.state, "port": ports, **operands})
            for state, position in zip(self.state, step["updates"], strict=True):
                state[:] = values[position]
            if step["spike"] is not None:
                spikes[:] = values[step["spike"]]
            self.clock += 1
        self.send(spikes)

    def noise(self, now: int) -> Any:
        given = self.proc_params
        if now == 0:
            sample = given["first_sample"] + self.samples_begun
            self.key = noise_key(given["seed"], sample, given["population"])
            self.samples_begun += 1
        return noise_operands(self.key, now, given["neurons"], given["step"]["streams"], FULL_NOISE)

    def send(self, spikes: Any) -> None:
        self.s_out.send(spikes)


for _name in PORTS:
    setattr(DerivedModel, _name, LavaPyType(PyInPort.VEC_DENSE, np.int32))


class Scatter(AbstractProcess):
    """Puts a core's spikes in their places among a whole population's, in the same step."""

    def __init__(self, *, places: Any, size: int) -> None:
        super().__init__(places=places)
        self.s_in, self.s_out = InPort(shape=places.shape), OutPort(shape=(size,))


@implements(proc=Scatter, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class ScatterModel(PyLoihiProcessModel):
    s_in = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    s_out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        spikes = np.zeros(self.s_out.shape, np.int32)
        spikes[self.proc_params["places"]] = self.s_in.recv()
        self.s_out.send(spikes)
