"""Synapses that learn otherwise than Lava's LearningDense can. They run on the CPU only."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from arithmetic.learner import Learner
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.process.variable import Var
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

_FROM_TARGET = ("s_in_bap", "s_in_y1", "s_in_y2", "s_in_y3")


class Plastic(AbstractProcess):
    """It has the ports of LearningDense. Its `weights` are a list, by source and then by target."""

    def __init__(self, *, shape: tuple[int, int], initial: Any, **settings: Any) -> None:
        super().__init__(shape=shape, initial=initial, **settings)
        self.s_in, self.a_out = InPort(shape=shape[1:]), OutPort(shape=shape[:1])
        for name in _FROM_TARGET:
            setattr(self, name, InPort(shape=shape[:1]))
        self.weights = Var(shape=initial["weights"].shape, init=initial["weights"])


@implements(proc=Plastic, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class PlasticModel(PyLoihiProcessModel):
    s_in = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    a_out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)
    weights = LavaPyType(np.ndarray, np.int32)

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.learner = Learner(
            *(given[x] for x in ("rule", "sources", "targets", "shape", "initial"))
        )
        targets, sources = given["shape"]
        self.waiting = deque([np.zeros(sources, np.int32)] * given["wait"])
        self.sums = np.zeros(targets, np.int32)

    def run_spk(self) -> None:
        given = self.proc_params
        self.a_out.send(self.sums)
        self.waiting.append(np.array(self.s_in.recv()))
        sent, fired = self.waiting.popleft(), self.s_in_bap.recv()
        factors = {name: getattr(self, f"s_in_{name}").recv() for name in given["third_factors"]}
        if self.time_step > given["lag"]:
            total = self.learner.advance(sent, fired, factors)
            self.sums = np.floor(total * 2.0 ** given["exponent"]).astype(np.int64).astype(np.int32)
            self.weights[:] = self.learner.state["weights"]


for _name in _FROM_TARGET:
    setattr(PlasticModel, _name, LavaPyType(PyInPort.VEC_DENSE, np.int32))
