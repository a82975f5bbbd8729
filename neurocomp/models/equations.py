"""Models written once, as real equations; their integer step and formats are derived."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.ir.model import RealDynamics, Variables
from neurocomp.models.fixed import Quantity


class State(NamedTuple):
    """A variable's initial value, and the magnitude that the chip must have room for."""

    initial: Array | float
    limit: Array | float


class Equations(RealDynamics):
    """The base for a neuron model of your own, written once as real equations.

    Subclasses give `name`, `parameters`, `state` and `update`; see docs/models.md.
    """

    currents_by_port: ClassVar[bool] = False  # They join a port's spikes, in place of `x.current`.

    @abstractmethod
    def state(self, p: SimpleNamespace) -> dict[str, State]:
        """The variables. Those whose names start with an underscore cannot be recorded."""

    @abstractmethod
    def update(
        self, s: SimpleNamespace, p: SimpleNamespace, x: SimpleNamespace, dt: float
    ) -> tuple[Variables, Quantity | None]:
        """The changed variables and the spike (None for a read-out), after `dt` ms.

        `x.<port>` is the weighted sum of arriving spikes, and `x.current` that of currents.
        """

    def input_limit(self, port: str) -> float:
        """The largest sum in one step that a port, or `"current"`, must have room for."""
        return max(float(np.max(variable.limit)) for variable in self.declared.values())

    def integer_problems(self) -> Iterator[str]:
        """What is right in float, but cannot be computed in integers."""
        yield from ()

    @property
    def substeps(self) -> int:
        """How many times `update` runs in one step."""
        return 1

    @cached_property
    def declared(self) -> dict[str, State]:
        """What `state` gives for this population's parameters."""
        return self.state(self.p)

    @cached_property
    def recordable(self) -> tuple[str, ...]:
        (state, spike), (again, _) = (self.advance(self.initial(), {}, {}) for _ in range(2))
        if not all(np.array_equal(state[name], again[name], equal_nan=True) for name in state):
            raise GraphError("update() draws random numbers; bring noise in from a poisson node")
        fires = spike is not None
        return ("spikes",) * fires + tuple(n for n in self.declared if not n.startswith("_"))

    def initial(self) -> Variables:
        return {
            name: np.atleast_1d(var.initial).astype(float) for name, var in self.declared.items()
        }

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables
    ) -> tuple[Variables, Array | None]:
        inputs = dict(arriving)
        for port, current in currents.items():
            port = port if self.currents_by_port else "current"
            inputs[port] = inputs.get(port, 0.0) + current
        return self.through_substeps(state, inputs, store=lambda name, value: value)

    def through_substeps(
        self, state: Variables, inputs: Variables, store: Callable[[str, Quantity], Quantity]
    ) -> tuple[Variables, Any]:
        """One whole step. `store` gives a changed variable as it will be held."""
        silence = dict.fromkeys((*self.ports, "current"), 0.0)
        spike: Any = None
        for _ in range(self.substeps):
            s, x = SimpleNamespace(**state), SimpleNamespace(**{**silence, **inputs})
            changed, fired = self.update(s, self.p, x, self.dt / self.substeps)
            if unknown := changed.keys() - state.keys():
                raise GraphError(f"update() sets {sorted(unknown)}, which state() does not list")
            state = {**state, **{name: store(name, value) for name, value in changed.items()}}
            spike = fired if spike is None else spike + fired if self.graded else spike | fired
            inputs = {"current": inputs.get("current", 0.0)}
        return state, spike
