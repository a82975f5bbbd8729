"""What a chip file may say. A limit that is left out does not bind; a cost is then unknown."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field

from neurocomp.base.limits import MAX_DELAY_STEPS, MAX_WEIGHT_BITS

DEFAULT_CHIP, DEFAULT_TARGET = "loihi1", "loihi"
Evidence: TypeAlias = Literal[
    "measured", "fitted", "derived", "pre-silicon", "vendor claim", "unverified", "assumed"
]
Feature: TypeAlias = Literal["subtractive_reset", "graded_spikes", "programmable_neurons"]
Count: TypeAlias = Annotated[int, Field(ge=1, lt=2**40, strict=True)]
Side: TypeAlias = Annotated[int, Field(ge=1, le=256, strict=True)]
Amount: TypeAlias = Annotated[float, Field(ge=0, le=1e9, strict=True)]

Below: TypeAlias = Annotated[float, Field(gt=0, le=1, strict=True)]
Above: TypeAlias = Annotated[float, Field(ge=1, le=1e9, strict=True)]
Figure: TypeAlias = Literal["energy_j", "latency_s", "system_j", "system_latency_s", "realtime_j"]
RANGED_FIGURES: tuple[Figure, ...] = get_args(Figure)
COST_TABLES = ("energy", "timing", "processor", "prices")


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Arithmetic(Table):
    """`checked_against` names the reference for bit-accuracy; empty means that there is none."""

    checked_against: str = ""
    features: tuple[Feature, ...] = ()
    accumulator_bits: Annotated[int, Field(ge=12, le=32)] = 32
    weight_bits: Annotated[int, Field(ge=2, le=MAX_WEIGHT_BITS)] = MAX_WEIGHT_BITS
    lowest_weight_exponent: Annotated[int, Field(ge=-31, le=0)] = 0
    highest_weight_exponent: Annotated[int, Field(ge=0, le=31)] = 0
    bounded_registers: bool = True
    refractory_steps: Count | None = None


class Core(Table):
    compartments: Count | None = None
    input_axons: Count | None = None
    output_axons: Count | None = None
    synapse_memory_bits: Count | None = None
    total_memory_bits: Count | None = None
    delay_accumulators: Count | None = None
    longest_delay_steps: Annotated[int, Field(ge=1, le=MAX_DELAY_STEPS)] = MAX_DELAY_STEPS
    neuron_profiles: Count | None = None
    thresholds: Count | None = None
    synapse_formats: Count | None = None
    noise_settings: Count | None = None
    learning_epochs: Count | None = None
    kernel_sharing: Literal["rows", "whole", "none"] = "whole"


class Learning(Table):
    """How rules compute; the defaults are Lava's. An update's price is that of plain STDP.

    A product of factors is cut to `product_bits`, of which a weight or tag takes `variable_bits`.
    With `own_draws` each trace and synapse rounds by a random number of its own. A source's axon
    takes `axon_slots` of a core's input axons if its synapses learn.
    """

    product_bits: Annotated[int, Field(ge=7, le=15)] = 11
    variable_bits: Annotated[int, Field(ge=8, le=9)] = 9
    own_draws: bool = False
    longest_epoch_steps: Count | None = None
    axon_slots: Side = 1
    update_pj: Amount | None = None
    update_ns: Amount | None = None

    @property
    def is_lavas(self) -> bool:
        return (self.product_bits, self.variable_bits, self.own_draws) == (11, 9, False)


class Mesh(Table):
    width_tiles: Side = 1
    height_tiles: Side = 1
    cores_per_tile: Side = 1

    @property
    def cores(self) -> int:
        return self.width_tiles * self.height_tiles * self.cores_per_tile


class Energy(Table):
    dense_synapse_pj: Amount
    sparse_synapse_pj: Amount
    kernel_synapse_pj: Amount
    idle_neuron_pj: Amount
    active_neuron_pj: Amount
    spike_pj: Amount
    message_pj: Amount
    east_west_hop_pj: Amount
    north_south_hop_pj: Amount
    static_per_core_mw: Amount


class Timing(Table):
    """`barrier_ns` holds (from this many tiles, time) pairs."""

    dense_synapse_ns: Amount = 0
    sparse_synapse_ns: Amount = 0
    kernel_synapse_ns: Amount = 0
    neuron_ns: Amount = 0
    spike_ns: Amount = 0
    send_ns: Amount = 0
    receive_ns: Amount = 0
    east_west_hop_ns: Amount = 0
    north_south_hop_ns: Amount = 0
    barrier_ns: tuple[tuple[Count, Amount], ...] = ()


class Processor(Table):
    """The embedded processor that feeds and reads the cores; `busy_mw` comes on top of `idle_mw`.

    `clear_ns` is for one compartment. With `whole_chip`, the cores not in use are charged to it.
    """

    idle_mw: Amount
    busy_mw: Amount
    input_spike_ns: Amount
    clear_ns: Amount
    whole_chip: bool = False


class Provenance(Table):
    source: str
    evidence: Evidence


class Chip(Table):
    """A chip's numbers. `target` names the family whose arithmetic it has.

    `energy` holds named sets of coefficients, of which the first prices a run. `limits` and
    `prices` hold those that only its target knows. `errors` has, for each figure that was checked
    on real chips, the lowest and highest factor from our estimate to the truth.
    """

    name: str
    target: str = DEFAULT_TARGET
    description: str = ""
    caveat: str = ""
    quoted_synapse_pj: Amount | None = None
    arithmetic: Arithmetic = Arithmetic()
    core: Core = Core()
    mesh: Mesh = Mesh()
    learning: Learning = Learning()
    energy: dict[str, Energy] = {}
    timing: Timing | None = None
    processor: Processor | None = None
    errors: dict[Figure, tuple[Below, Above]] = {}
    errors_from: str = ""
    limits: dict[str, Count] = {}
    prices: dict[str, Amount] = {}
    sources: dict[str, str] = {}
    provenance: dict[str, Provenance] = {}

    @property
    def has_energy(self) -> bool:
        """Whether a network's energy can be estimated."""
        return bool(self.energy or {"idle_uw", "idle_mw"} & self.prices.keys())

    def limit(self, name: str) -> int | None:
        """One of a core's limits, or of the target's own."""
        return self.limits.get(name, getattr(self.core, name, None))

    def evidence(self, prefix: str) -> tuple[str, ...]:
        """The kinds of evidence behind the numbers whose dotted keys start with `prefix`."""
        found = (note.evidence for key, note in self.provenance.items() if key.startswith(prefix))
        return tuple(dict.fromkeys(found)) or ("unstated",)
