"""What a family of chips must say about itself. docs/architecture.md has a small example."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError, VerificationError
from neurocomp.chips import Chip, load_chip
from neurocomp.ir.circuit import Circuit, Group
from neurocomp.ir.findings import WeightError
from neurocomp.ir.model import Model
from neurocomp.ir.network import Network, Population
from neurocomp.ir.neurons import Neurons
from neurocomp.ir.observed import Observed
from neurocomp.ir.projection import Projection, WeightFormat
from neurocomp.models.lif import Coefficients

# The means spent on one population beyond the cheapest, by names that only its target knows.
Effort: TypeAlias = Mapping[str, Any]


class RowFormat(NamedTuple):
    """How a core stores one source's synapses: in blocks, each with a header, in whole words.

    A block has 2 ** `block_shift` synapses, and a word 2 ** `word_shift` bits. A sparse row
    spends at least `least_index_bits` on each synapse's target.
    """

    block_shift: int = 0
    header_bits: int = 0
    word_shift: int = 0
    least_index_bits: int = 1


@dataclass(frozen=True)
class CoreLayout:
    """What things take of a core. The chip's file says how much of each it has.

    Each compartment has a power of two of delay slots, from `least_delay_slots`, and so holds
    delays of up to one less. An axon that serves a whole position of a convolution takes
    `slots_of_a_shared_axon` output axons. Dense or sparse storage is chosen for a core that holds
    `usual_neurons`.
    """

    rows: RowFormat = field(default_factory=RowFormat)
    state_bits: int = 32
    table_entry_bits: int = 32
    lone_synapse_bits: int = 32
    least_delay_slots: int = 2
    slots_of_a_shared_axon: int = 1
    usual_neurons: int = 256


@dataclass(frozen=True, eq=False)
class Request:
    """One population to lower. `edges` number the network's projections into it.

    `seen` is what calibration found, if there was any. `plan` is what the target's `plan` gave.
    """

    network: Network
    at: int
    edges: Sequence[int]
    chip: Chip
    weight_bits: int
    seen: Observed | None
    effort: Effort
    plan: Any = None

    @classmethod
    def of(cls, network: Network, at: int, chip: Chip, seen: Observed | None = None) -> Request:
        """With all of the chip's bits, and no effort."""
        edges = [edge for edge, own in enumerate(network.projections) if own.target == at]
        return cls(network, at, edges, chip, chip.arithmetic.weight_bits, seen, {})

    @property
    def population(self) -> Population:
        """The population itself."""
        return self.network.populations[self.at]


class Feed(NamedTuple):
    """An edge reaches `port` of the step with `gain`, and `later` steps after its own delay."""

    port: str
    gain: Array
    later: int = 0


class Grid(NamedTuple):
    """The weights of a format, in accumulator units: multiples of `step`, from `low` to `high`."""

    step: float
    low: float
    high: float


class Formulas(Protocol):
    """How a population's integers follow from its model, so that a difference can be traced."""

    def feeds(self, port: str, current: bool) -> list[Feed]:
        """Where spikes or currents into a port of the model go, and their drive per weight."""

    def realised(self) -> dict[str, Array]:
        """The times that the integers really have, in ms."""


@runtime_checkable
class Trainable(Formulas, Protocol):
    """Formulas without rounding, from which training takes the slopes of the integers."""

    def gains(self, p: Any, c: Coefficients, port: str, current: bool) -> list[Any]:
        """The gains of `feeds`, for the parameters `p`."""

    def quantities(self, p: Any, c: Coefficients) -> dict[str, Any]:
        """Each register and initial state, before it is multiplied by its factor and rounded."""


HELPER = -1


class Helper(NamedTuple):
    """A population that does a part of another's work, and the projections that leave it."""

    group: Group
    projections: Sequence[Projection]


@dataclass(frozen=True, eq=False)
class Lowered:
    """A population in integers. `edges` holds the projections that stand for each edge into it.

    The rest is optional. `estimate` is the relative error expected, and `cause` its largest part.
    `scale` is the accumulator units per unit of drive, and `factors` the integer that stands for 1
    in each register and state. `helper` holds neurons that it adds, which projections name by
    `HELPER`.
    """

    neurons: Neurons
    edges: Mapping[int, Sequence[Projection]]
    estimate: float | None = None
    cause: str = "its target rounds it, or leaves a part of the model out"
    weight_errors: Mapping[int, WeightError] = field(default_factory=dict)
    notes: Sequence[str] = ()
    formulas: Formulas | None = None
    scale: Array = field(default_factory=lambda: np.ones(1))
    factors: Mapping[str, Array] = field(default_factory=dict)
    helper: Helper | None = None


class Relay(NamedTuple):
    """Neurons that fire in exactly the steps in which a synapse of `weight` reaches them."""

    model: str
    neurons: Neurons
    weight: int
    format: WeightFormat


class Means(NamedTuple):
    """An effort that is worth trying once the error is above `share` of the tolerance."""

    share: float
    effort: Effort


class Work(NamedTuple):
    """What a run takes of a chip that is priced as a whole: by kind, an amount for each element.

    The chip takes `busy_w` for the `seconds`, and the `joules` on top. `evidence` names the price
    behind each figure. `unlike_the_measured` says why the chip's measured errors do not apply.
    """

    seconds: Mapping[str, Array]
    joules: Mapping[str, Array]
    busy_w: float
    idle_w: float
    evidence: Mapping[str, str]
    unlike_the_measured: str = ""


@runtime_checkable
class OwnCores(Protocol):
    """A target whose cores are no memories of synapses, and which so fills them itself."""

    def arrange(self, circuit: Circuit, chip: Chip, max_cores: float) -> tuple[Circuit, Array]:
        """The circuit with all the neurons that the chip needs, and each element's core."""

    def census(self, circuit: Circuit, core: Array, chip: Chip) -> dict[str, Array]:
        """Each core's use of each limit, by code that `arrange` does not share.

        It raises `FitError` for whatever else the chip cannot hold.
        """


class Target(Protocol):
    """A family of chips with one arithmetic. A subclass needs only `name`, `lower` and `relay`.

    `stand_in` names the chip by whose costs one without any is mapped. Training keeps time
    constants within `slowest_decay_steps`, and leaves them alone if that is 0. A step's input is
    cut to `input_cap` spikes. Without `knows_cores`, no number of cores is reported.
    Unless it `learns`, it is never given an edge that does. A bias has `bias_bits`
    significant bits.
    """

    name: str
    layout: CoreLayout = CoreLayout()
    stand_in: str | None = None
    slowest_decay_steps: float = math.inf
    input_cap: int | None = None
    knows_cores: bool = True
    learns: bool = False
    bias_bits: int = 31
    one_bias_a_channel: bool = False
    outputs_apart: bool = False  # Single neurons that are outputs must not be fused with others.

    @abstractmethod
    def lower(self, request: Request) -> Lowered:
        """A population and its incoming edges in integers, or a `FitError` that says why not."""

    @abstractmethod
    def relay(self, chip: Chip, size: int) -> Relay:
        """The neurons that pass spikes on, where a delay or a fan-out is beyond a core's reach."""

    def verify(self, circuit: Circuit) -> None:
        """Raises `VerificationError` if a circuit holds what this family cannot encode.

        By default a weight is a plain integer of its format's bits and sign.
        """
        for projection in circuit.synaptic:
            stored, values = projection.format, projection.weights.values
            assert stored is not None
            most = 2**stored.bits - 1
            ranges = {
                "excitatory": (0, most),
                "inhibitory": (-most, 0),
                "mixed": (-most // 2, most // 2),
            }
            low, high = ranges[stored.sign_mode]
            if values.min(initial=0) < low or values.max(initial=0) > high:
                raise VerificationError(
                    f"edge {projection.name}: its weights reach from {values.min()} to "
                    f"{values.max()}, but {stored} holds {low} to {high}"
                )

    def weight_grid(self, stored: WeightFormat) -> Grid | None:
        """If each weight is rounded by itself. Training then need not lower for each batch."""
        return None

    def plan(self, network: Network, chip: Chip, seen: Sequence[Observed | None]) -> Any:
        """What must be settled for the whole network, before its populations are lowered."""
        return None

    def timed(self, circuit: Circuit, chip: Chip) -> Circuit:
        """For a target with `OwnCores`: the circuit with its lags, and the states they start in."""
        return circuit

    def native(self, network: Network, at: int, chip: Chip) -> dict[str, Any]:
        """The attributes that make a node the float neuron nearest to what the chip computes."""
        return {}

    def work(self, circuit: Circuit, chip: Chip, sent: Array, steps: int) -> Work | None:
        """For a chip that is priced as a whole, from each element's spikes in these steps."""
        return None

    def chip_problems(self, chip: Chip) -> Sequence[str]:
        """What a chip's file says that no chip of this family can be."""
        return ()

    def update_cost(self, neurons: Neurons) -> int:
        """What one step of a neuron costs, in the updates that the chip's file prices."""
        return neurons.compartments

    def describe(self, neurons: Neurons) -> dict[str, str]:
        """Further entries for a population's row of the summary."""
        return {"lava": "no"} if isinstance(self, OwnCores) else {}

    def means(self, chip: Chip) -> Sequence[Means]:
        """What to try, cheapest first, for populations that are too far from float."""
        return ()

    def trim(self, chip: Chip, factor: float) -> Effort | None:
        """The effort that scales a population's input, if that is to be the last resort."""
        return None

    def unlimited(self, chip: Chip) -> tuple[Chip, Effort]:
        """A chip and an effort that give each model's plainest step, for training in float."""
        return load_chip("lava"), {"made_up": False, "wide": False}


def another_family(model: Model) -> FitError:
    """The refusal of a model that is given in other integers than the target's."""
    use = f"; use chip={model.chip!r}" if hasattr(model, "chip") else ""
    return FitError(f"model {model.name!r} is in the integers of another family of chips{use}")
