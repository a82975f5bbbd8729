"""A population's neurons in integers: the step, its registers, and the way back to user units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from neurocomp.base.arrays import Array, collapse, frozen
from neurocomp.base.errors import FitError
from neurocomp.ir.interpreter import evaluate
from neurocomp.ir.rule import TARGET_TRACES
from neurocomp.ir.step import Step

MAX_IN_ORDER = 2**14  # Neurons of a population that takes its input in order.
MOST_WITH_ALIASES = 31  # Spikes of a neuron in a step, those of its aliases included.
Noise: TypeAlias = Mapping[str, Sequence[Any]]  # A step's draws, as `noise_operands` gives them.


@dataclass(frozen=True, eq=False)
class View:
    """A variable as the user knows it: `state * unit + origin`, or the bare integer."""

    state: str
    unit: Array | None = None
    origin: Array = field(default_factory=lambda: np.zeros(1))

    def read(self, stored: Array, neurons: slice | Array = slice(None)) -> Array:
        if self.unit is None:
            return stored.astype(np.int64)
        unit, origin = (x if x.size == 1 else x[neurons] for x in (self.unit, self.origin))
        return np.asarray(stored * unit + origin)


@dataclass(frozen=True)
class Clears:
    """State returns to its initial value before some steps, on the schedule of Lava's LIFReset."""

    interval: int
    offset: int

    @property
    def first(self) -> int:
        return (self.offset - 1) % self.interval

    def due(self, step: Any) -> Any:
        return step % self.interval == self.first


@dataclass(frozen=True, eq=False)
class Neurons:
    """Registers and initial values hold one int32 for all neurons, or one for each.

    `profile`, `threshold` and `noise` name the registers that a core shares between neurons.
    `side_state` lives in a compartment of its own, which the neuron's spike reaches by a synapse.
    `needs` lists chip features; `spike_unit` is what a graded payload of 1 stands for. With no
    `compartments` they are no neurons, but lines that gather what reaches a core.

    `in_order` names a 16-bit state for each port. The port's synapses add to it one source after
    another, saturating each time, and the port holds the change. `aliases` names for each neuron
    another that sends its spikes too, or -1; see docs/chips.md.
    """

    step: Step
    registers: Mapping[str, Array]
    initial: Mapping[str, Array]
    views: Mapping[str, View]
    tables: Mapping[str, Array] = field(default_factory=dict)
    clears: Clears | None = None
    compartments: int = 1
    side_state: str | None = None
    profile: tuple[str, ...] = ()
    threshold: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    spike_unit: float = 1.0
    in_order: tuple[str, ...] = ()
    aliases: Array | None = None
    noise: tuple[str, ...] = ()

    @property
    def shared_registers(self) -> set[str]:
        """Those that a core holds, and not each neuron."""
        return {*self.profile, *self.threshold, *self.noise}

    @property
    def is_scaled(self) -> bool:
        """Whether these integers stand for real values, rather than being the user's own."""
        return not self.views or any(view.unit is not None for view in self.views.values())

    @property
    def third_factors(self) -> tuple[str, ...]:
        """The last ports, which the step leaves to the rules of the synapses into it."""
        return tuple(
            port for port in self.step.ports if port in TARGET_TRACES and port not in self._read
        )

    @property
    def _read(self) -> set[str]:
        return {self.step.ports[op.immediate] for op in self.step.ops if op.code == "port"}

    def with_third_factors(self, ports: Sequence[str]) -> Neurons:
        """The same neurons, with these as their only `third_factors`."""
        own = (port for port in self.step.ports if port not in self.third_factors)
        return replace(self, step=replace(self.step, ports=(*own, *ports)))

    def values(
        self, state: Sequence[Any], ports: Sequence[Any], noise: Mapping[str, Sequence[Any]] = {}
    ) -> list[Array]:
        """Every value of one step, from arrays in the step's order of states and ports."""
        registers = [self.registers[name] for name in self.step.registers]
        tables = [self.tables[name] for name in self.step.tables]
        operands = {"state": state, "port": ports, "register": registers, "lookup": tables}
        return evaluate(self.step.ops, {**operands, **noise})

    def is_valid(self, size: int) -> bool:
        integers = [*self.registers.values(), *self.initial.values()]
        reals = [view.origin for view in self.views.values()]
        reals += [view.unit for view in self.views.values() if view.unit is not None]
        return (
            set(self.registers) == set(self.step.registers) >= self.shared_registers
            and set(self.initial) == set(self.step.states) >= {v.state for v in self.views.values()}
            and set(self.tables) == set(self.step.tables)
            and all(array.shape in ((1,), (size,)) for array in integers + reals)
            and all(array.dtype == np.int32 for array in [*integers, *self.tables.values()])
            and all(array.dtype == np.float64 for array in reals)
            and all(table.ndim == 1 and table.size for table in self.tables.values())
            and (self.clears is None or 1 <= self.clears.interval < 2**31)
            and 0 <= self.compartments <= 64
            and self.side_state in (None, *self.step.states)
            and (not self.in_order or self._is_valid_in_order(size))
            and (self.aliases is None or self._has_valid_aliases(size))
        )

    def _is_valid_in_order(self, size: int) -> bool:
        named = len(self.in_order) == len(self.step.ports) and {*self.in_order} <= {*self.initial}
        return named and size <= MAX_IN_ORDER

    def _has_valid_aliases(self, size: int) -> bool:
        assert self.aliases is not None
        return bool(
            self.in_order
            and self.step.graded
            and "v" in self.initial
            and "threshold" in self.registers
            and self.aliases.shape == (size,)
            and self.aliases.dtype == np.int32
            and -1 <= self.aliases.min() <= self.aliases.max() < size
        )

    def taken(self, chosen: Array) -> Neurons:
        """These of the neurons, in this order, as a population of their own."""

        def take(values: Array) -> Array:
            return values if values.size == 1 else frozen(collapse(values[chosen]))

        views = {
            name: View(
                view.state, None if view.unit is None else take(view.unit), take(view.origin)
            )
            for name, view in self.views.items()
        }
        registers = {name: take(values) for name, values in self.registers.items()}
        initial = {name: take(values) for name, values in self.initial.items()}
        return replace(self, registers=registers, initial=initial, views=views)


def int32_registers(values: Mapping[str, Any]) -> dict[str, Array]:
    """Whole numbers as registers, refusing any that 32 bits cannot hold."""
    for name, value in values.items():
        if not np.max(np.abs(value)) < 2**31:
            raise FitError(f"{name} would be {np.max(np.abs(value)):.4g}, which exceeds 32 bits")
    return {name: frozen(collapse(value), np.int32) for name, value in values.items()}
