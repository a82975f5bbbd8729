"""Models written once, as real equations; their integer step and formats are derived."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from neurocomp.arrays import Array, nearest
from neurocomp.chips.schema import Arithmetic
from neurocomp.errors import FitError, GraphError
from neurocomp.ir.neurons import Neurons, View, int32_registers
from neurocomp.ir.step import StepBuilder
from neurocomp.models.base import Extent, RealDynamics, Variables
from neurocomp.models.fixed import Fixed, Trace, fraction_bits

_STATE_BITS = 24
_SPARE_BITS = 7  # Those of a state's lowest bits that rounding on the way may spoil.


class State(NamedTuple):
    """A variable's initial value, and the magnitude that the chip must have room for."""

    initial: Any
    limit: Any


class Equations(RealDynamics):
    """Subclasses give `name`, `parameters`, `state` and `update`; see docs/models.md."""

    @abstractmethod
    def state(self, p: Any) -> dict[str, State]:
        """The variables. Those whose names start with an underscore cannot be recorded."""

    @abstractmethod
    def update(self, s: Any, p: Any, x: Any, dt: float) -> tuple[Variables, Any]:
        """The changed variables and the spike (None for a read-out), after `dt` ms.

        `x.<port>` is the weighted sum of arriving spikes, and `x.current` that of currents.
        """

    def input_limit(self, port: str) -> float:
        """The largest sum in one step that a port, or `"current"`, must have room for."""
        return max(float(np.max(variable.limit)) for variable in self._state.values())

    @property
    def substeps(self) -> int:
        return 1

    @cached_property
    def _state(self) -> dict[str, State]:
        return self.state(self.p)

    @cached_property
    def recordable(self) -> tuple[str, ...]:
        (state, spike), (again, _) = (self.advance(self.initial(), {}, {}) for _ in range(2))
        if not all(np.array_equal(state[name], again[name], equal_nan=True) for name in state):
            raise GraphError("update() draws random numbers; bring noise in from a poisson node")
        fires = spike is not None
        return ("spikes",) * fires + tuple(n for n in self._state if not n.startswith("_"))

    def initial(self) -> Variables:
        return {name: np.atleast_1d(var.initial).astype(float) for name, var in self._state.items()}

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables
    ) -> tuple[Variables, Any]:
        inputs = {**arriving, "current": sum(currents.values(), 0.0)}
        return self._substeps(state, inputs, store=lambda name, value: value)

    def _substeps(
        self, state: Variables, inputs: Variables, store: Callable[[str, Any], Any]
    ) -> tuple[Variables, Any]:
        silence = dict.fromkeys((*self.ports, "current"), 0.0)
        spike = None
        for _ in range(self.substeps):
            s, x = SimpleNamespace(**state), SimpleNamespace(**{**silence, **inputs})
            changed, fired = self.update(s, self.p, x, self.dt / self.substeps)
            if unknown := changed.keys() - state.keys():
                raise GraphError(f"update() sets {sorted(unknown)}, which state() does not list")
            state = {**state, **{name: store(name, value) for name, value in changed.items()}}
            spike = fired if spike is None else spike + fired if self.graded else spike | fired
            inputs = {"current": inputs.get("current", 0.0)}
        return state, spike

    def gain(self, port: str, current: bool) -> tuple[str, Array]:
        port = "current" if current else port
        return port, np.array([1 / self.input_limit(port)])

    def usual_current(self) -> Array:
        return np.ones(1)

    def scale_limits(self) -> tuple[float, Array]:
        return 2.0**12, np.array([2.0**28])

    def safe_scale(self, drive: Mapping[str, Extent], seen: Mapping[str, Extent] | None) -> Array:
        return self.scale_limits()[1]

    def lower(self, scale: Array, used: frozenset[str], arithmetic: Arithmetic) -> Neurons:
        builder = StepBuilder(arithmetic.accumulator_bits)
        trace = Trace(builder)
        fractions = {
            name: fraction_bits(float(np.max(np.maximum(limit, np.abs(start)))), _STATE_BITS - 1)
            for name, (start, limit) in self._state.items()
        }

        def held(name: str, value: Any) -> Fixed:
            reach = 2.0 ** (_STATE_BITS - 1 - fractions[name])
            return Fixed(trace, value, fractions[name], -reach, reach)

        def store(name: str, value: Any) -> Fixed:
            value = trace.lift(value)
            if value.blur > 2.0 ** (_SPARE_BITS - fractions[name]):
                raise FitError(
                    f"the terms of {name!r} can grow so large that 31 bits resolve it only to "
                    f"{value.blur:.2g}; narrow what they are given, as in "
                    "table(f, minimum(s.v, threshold))"
                )
            return held(name, value.at(fractions[name]).saturate(_STATE_BITS))

        builder.port(self.ports[0])
        inputs = {}
        bits = min(31 - fraction_bits(float(scale[0])), 32)
        for port in sorted(used):
            count = Fixed(trace, builder.port(port).saturate(bits), 0, *_signed_range(bits))
            inputs[port] = count * (self.input_limit(port) / scale)
        before = {name: held(name, builder.state(name)) for name in self._state}
        try:
            after, spike = self._substeps(before, inputs, store)
        except TypeError as error:
            raise FitError(
                f"update() does not run in integers ({error}); a function of a variable needs "
                "table(), where(), minimum() or maximum()"
            ) from error
        if spike is not None:
            spike = trace.lift(spike, 0).at(-round(np.log2(self.spike_unit)))
        step = builder.finish({name: x.value for name, x in after.items()}, spike, self.graded)
        return Neurons(
            step,
            int32_registers(trace.registers),
            int32_registers(
                {n: nearest(x * 2.0 ** fractions[n]) for n, x in self.initial().items()}
            ),
            views={
                name: View(name, np.array([2.0**-fraction]))
                for name, fraction in fractions.items()
                if name in self.recordable
            },
            tables={name: heights.astype(np.int32) for name, heights in trace.tables.items()},
            clears=self.clears,
            needs=("programmable_neurons",) + ("graded_spikes",) * self.graded,
            spike_unit=self.spike_unit,
        )


def _signed_range(bits: int) -> tuple[float, float]:
    return -(2.0 ** (bits - 1)), 2.0 ** (bits - 1)
