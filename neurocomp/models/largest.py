"""Max pooling of real values: a unit that sends the largest of its ports' sums."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, ClassVar

from neurocomp.base.arrays import whole_number
from neurocomp.ir.model import Parameters, Variables
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.models.equations import Equations, State
from neurocomp.models.fixed import as_spike, maximum

PORTS = tuple(f"in{number}" for number in range(9))
_PAYLOAD_BITS = 16


class Largest(Equations):
    """It keeps nothing from step to step. It has as many ports as `candidates`.

    With `counts` it sends whole numbers, as neurons that fire several times a step do.
    """

    name = "max"
    ports = PORTS
    currents_by_port = True
    parameters: ClassVar[Parameters] = {
        "candidates": Option(range(2, len(PORTS) + 1)),
        "counts": Option((False, True)),
        "v_max": Parameter(30.0, positive=True),
        **{f"bias_{port}": Parameter(0.0) for port in PORTS},
    }

    def __init__(self, given: Mapping[str, Any], shape: tuple[int, ...], dt: float) -> None:
        super().__init__(given, shape, dt)
        finest = 2.0 ** min(math.frexp(self.p.v_max.max())[1] - _PAYLOAD_BITS, -1)
        self.spike_unit = 1.0 if self.p.counts else finest

    @classmethod
    def ports_in_use(cls, given: Mapping[str, object]) -> tuple[str, ...]:
        count = given.get("candidates", cls.default("candidates", given))
        return PORTS[: whole_number(count, "candidates", 2, len(PORTS))]

    @property
    def graded(self) -> bool:
        return True

    @property
    def spike_peak(self) -> int:
        return math.ceil(float(self.p.v_max.max()) / self.spike_unit)

    def state(self, p: Any) -> dict[str, State]:
        return {"v": State(0, p.v_max)}

    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        sums = (getattr(x, port) + getattr(p, f"bias_{port}") for port in PORTS[: p.candidates])
        v = reduce(maximum, sums)
        return {"v": v}, as_spike(v, self.spike_unit)
