"""What every model provides: parameters, float dynamics, and the way to integers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from neurocomp.base.arrays import Array
from neurocomp.base.errors import GraphError, NeurocompError
from neurocomp.chips.schema import Arithmetic
from neurocomp.ir.circuit import PoissonTrains
from neurocomp.ir.neurons import Clears, Neurons, Noise
from neurocomp.ir.nodes import Role
from neurocomp.ir.parameters import Option, Parameter
from neurocomp.ir.projection import WeightFormat

Parameters: TypeAlias = Mapping[str, Parameter | Option]
Limits: TypeAlias = tuple[int, int]
Variables: TypeAlias = dict[str, Any]

CLEAR_SCHEDULE: Parameters = {
    "reset_interval": Option(range(2**31)),
    "reset_offset": Option(range(2**31)),
}


class Model:
    """One population's model, with its checked parameters in `p`."""

    name: ClassVar[str]
    parameters: ClassVar[Parameters] = {}
    ports: ClassVar[tuple[str, ...]] = ()
    conducts: ClassVar[bool] = False  # Its weights are conductances, which have no sign.

    def __init__(self, given: Mapping[str, object], shape: tuple[int, ...], dt: float) -> None:
        self.dt = dt
        values: dict[str, Any] = {}
        found: list[str] = []
        for name, parameter in self.parameters.items():
            value = given.get(name, self.default(name, given))
            if name not in given and isinstance(parameter, Parameter) and isinstance(value, str):
                value = values.get(value, 0.0)
            try:
                if value is None:
                    raise GraphError(f"model {self.name!r} needs {name}")
                values[name] = parameter.read(name, value, shape)
            except NeurocompError as error:
                found += error.problems
        self.p = SimpleNamespace(**values)
        if found := found or list(self.problems()):
            raise GraphError(*found)

    @classmethod
    def default(cls, name: str, given: Mapping[str, object]) -> object:
        """The value of a parameter that was left out, which may depend on those `given`."""
        return cls.parameters[name].default

    @classmethod
    def ports_in_use(cls, given: Mapping[str, object]) -> tuple[str, ...]:
        """The ports that a node with these parameters listens to."""
        return cls.ports

    @classmethod
    def can_be_fused(cls, given: Mapping[str, object]) -> bool:
        """Whether a single neuron with these parameters can share a population with others."""
        return True

    def problems(self) -> Iterator[str]:
        """What is wrong with the parameters taken together."""
        yield from ()

    def too_fast(self, name: str) -> Iterator[str]:
        """The problem with a time constant that is below the step, but not 0."""
        tau = getattr(self.p, name)
        if (short := (tau > 0) & (tau < self.dt * (1 - 1e-6))).any():
            yield (
                f"{name} is {tau[short][0]:g} ms, below the step dt = {self.dt:g} ms; "
                "times are in ms, not seconds (or lower the graph's dt)"
            )

    @property
    def role(self) -> Role:
        """Whether the population is neurons on the chip, or a kind of input from the host."""
        return "neurons"

    @property
    def recordable(self) -> tuple[str, ...]:
        """The variables that a run can record. The first is the output."""
        return ("spikes",)

    @property
    def trains(self) -> PoissonTrains | None:
        """The random spike trains that the host draws for it, if any."""
        return None


class Dynamics(Model, ABC):
    """A model that lives on the chip. The first port is the default one."""

    ports: ClassVar[tuple[str, ...]] = ("input",)
    spike_unit: float = 1.0

    @property
    def graded(self) -> bool:
        """Whether its spikes carry a value."""
        return False

    @property
    def streams(self) -> int:
        """How many random numbers each neuron draws in a step."""
        return 0

    @property
    def spike_peak(self) -> int:
        """The largest spike to leave room for, in units of `spike_unit`."""
        return 1

    @cached_property
    def clears(self) -> Clears | None:
        """The schedule on which its state returns to the initial one, if any."""
        interval = getattr(self.p, "reset_interval", 0)
        return Clears(interval, self.p.reset_offset) if interval else None

    @abstractmethod
    def initial(self) -> Variables:
        """The reference's state before step 0."""

    @abstractmethod
    def advance(
        self, state: Variables, arriving: Variables, currents: Variables, noise: Noise
    ) -> tuple[Variables, Array | None]:
        """One step of the reference, from the weighted sums at each port: state and spikes."""


class RealDynamics(Dynamics):
    """A model in the user's units, for which the compiler finds the integers."""

    @property
    def time_constants(self) -> dict[str, Array]:
        """The time constants in ms, by name, which tell how long a run must be to show them."""
        return {name: value for name, value in vars(self.p).items() if name.startswith("tau")}


class Encoded(NamedTuple):
    """Whole weights as a chip keeps them. `loss` says what was dropped, if anything."""

    mantissas: Array
    format: WeightFormat
    loss: str | None


class Encoding(Protocol):
    """How edges into a model of whole numbers are read. `attributes` are theirs to set."""

    @property
    def attributes(self) -> tuple[str, ...]: ...

    @property
    def largest(self) -> int: ...

    def encode(self, weights: Array, given: Mapping[Any, Any]) -> Encoded:
        """The weights of an edge with these attributes, or a `GraphError`."""

    def encode_plastic(self, weights: Array, given: Mapping[Any, Any]) -> tuple[Encoded, Limits]:
        """The same for an edge that learns, with the limits of its weights."""

    def holds(self, stored: WeightFormat, weight: float) -> bool:
        """Whether this one weight would be kept as it is."""


class IntegerDynamics(Dynamics):
    """A model given in a chip's own integers. Its reference is its step, in NumPy."""

    encoding: ClassVar[Encoding]
    chip: ClassVar[str]  # One that runs it.

    def __init__(self, given: Mapping[str, object], shape: tuple[int, ...], dt: float) -> None:
        super().__init__(given, shape, dt)
        self._reference = self.lower(Arithmetic(bounded_registers=False))

    @abstractmethod
    def lower(self, arithmetic: Arithmetic) -> Neurons:
        """The integer neurons, or a `FitError` for values that the registers cannot hold."""

    @property
    def streams(self) -> int:
        return self._reference.step.streams

    @property
    def takes_sums(self) -> bool:
        """Whether a port's sum says all about its input, as the reference needs."""
        return not self._reference.in_order

    @property
    def recordable(self) -> tuple[str, ...]:
        spikes = () if self._reference.step.spike is None else ("spikes",)
        return (*spikes, *self._reference.views)

    def initial(self) -> Variables:
        return dict(self._reference.initial)

    def advance(
        self, state: Variables, arriving: Variables, currents: Variables, noise: Noise
    ) -> tuple[Variables, Array | None]:
        step = self._reference.step
        ports = [arriving.get(port, 0) + currents.get(port, 0) for port in step.ports]
        values = self._reference.values([state[name] for name in step.states], ports, noise)
        after = {name: values[at] for name, at in zip(step.states, step.updates, strict=True)}
        return after, None if step.spike is None else values[step.spike]
