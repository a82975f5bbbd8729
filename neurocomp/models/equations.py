"""Models written once, as real equations; their integer step and formats are derived."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError
from neurocomp.ir.model import RealDynamics, Variables
from neurocomp.ir.neurons import Noise
from neurocomp.ir.step import as_noise
from neurocomp.models.fixed import Quantity

_MOST_DRAWS = 256


def _as_it_is(name: str, value: Quantity) -> Quantity:
    return value


def _copies(variables: Variables) -> Variables:
    """As real numbers, which `update` may change in place."""
    return {name: value * 1.0 for name, value in variables.items()}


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
        Each call of `x.noise()` draws anew, uniformly, with a mean of 0 and a deviation of 1.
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
        (state, spike), (again, _) = (self._dry_run(lambda _: 0.0) for _ in range(2))
        if not all(np.array_equal(state[name], again[name], equal_nan=True) for name in state):
            raise GraphError(
                "update() gives two answers to one state; take random numbers from x.noise(), "
                "and keep all memory in state()"
            )
        fires = spike is not None
        return ("spikes",) * fires + tuple(n for n in self.declared if not n.startswith("_"))

    @cached_property
    def streams(self) -> int:
        drawn: list[int] = []

        def counted(stream: int) -> float:
            drawn.append(stream)
            return 0.0

        self._dry_run(counted)
        if len(drawn) > _MOST_DRAWS:
            raise GraphError(
                f"a step calls x.noise() {len(drawn)} times; the limit is {_MOST_DRAWS}"
            )
        return len(drawn)

    def _dry_run(self, draw: Callable[[int], Quantity]) -> tuple[Variables, Any]:
        return self.through_substeps(self.initial(), {}, _as_it_is, draw)

    def initial(self) -> Variables:
        return {
            name: np.atleast_1d(var.initial).astype(float) for name, var in self.declared.items()
        }

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables, noise: Noise
    ) -> tuple[Variables, Array | None]:
        inputs = dict(arriving)
        for port, current in currents.items():
            port = port if self.currents_by_port else "current"
            inputs[port] = inputs.get(port, 0.0) + current

        def draw(stream: int) -> Array:
            return as_noise(noise["random"][stream], noise["noise_level"][0])

        return self.through_substeps(state, inputs, _as_it_is, draw)

    def through_substeps(
        self,
        state: Variables,
        inputs: Variables,
        store: Callable[[str, Quantity], Quantity],
        draw: Callable[[int], Quantity],
    ) -> tuple[Variables, Any]:
        """One whole step. `store` gives a variable as it will be held, and `draw` a noise."""
        streams = count()
        silence: Variables = {"noise": lambda: draw(next(streams))}
        silence |= dict.fromkeys((*self.ports, "current"), 0.0)
        spike: Any = None
        for _ in range(self.substeps):
            s, x = SimpleNamespace(**_copies(state)), SimpleNamespace(**silence | _copies(inputs))
            returned = self.update(s, self.p, x, self.dt / self.substeps)
            if not (isinstance(returned, tuple | list) and len(returned) == 2):
                raise GraphError(
                    "update() must return the changed variables and the spike, or None for a "
                    "read-out, as in `return {'v': v}, v >= 1`"
                )
            changed, fired = returned
            if unknown := changed.keys() - state.keys():
                raise GraphError(f"update() sets {sorted(unknown)}, which state() does not list")
            state = {**state, **{name: store(name, value) for name, value in changed.items()}}
            if spike is not None:
                fired = 1.0 * spike + fired if self.graded else spike | fired
            spike = fired
            inputs = {"current": inputs.get("current", 0.0)}
        return state, spike
