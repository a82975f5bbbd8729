"""Each version of the `.ncp` manifest. A `Member` is the name of an array in the archive.

Released files are read for good, so this imports none of the classes that they become. Change
it only with a new version and a migration.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Member: TypeAlias = str
Small: TypeAlias = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Feature: TypeAlias = Literal["subtractive_reset", "graded_spikes", "programmable_neurons"]
VERSION = 5


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StoredArithmetic(Table):
    checked_against: str
    features: tuple[Feature, ...]
    accumulator_bits: int
    weight_bits: int
    lowest_weight_exponent: int
    highest_weight_exponent: int
    bounded_registers: bool
    refractory_steps: int | None


class StoredCoreV1(Table):
    compartments: int | None
    input_axons: int | None
    output_axons: int | None
    synapse_memory_bits: int | None
    total_memory_bits: int | None
    delay_accumulators: int | None
    neuron_profiles: int | None
    thresholds: int | None
    synapse_formats: int | None
    longest_delay_steps: int
    kernel_sharing: str


class StoredMesh(Table):
    width_tiles: int
    height_tiles: int
    cores_per_tile: int


class StoredEnergy(Table):
    dense_synapse_pj: float
    sparse_synapse_pj: float
    kernel_synapse_pj: float
    idle_neuron_pj: float
    active_neuron_pj: float
    spike_pj: float
    message_pj: float
    east_west_hop_pj: float
    north_south_hop_pj: float
    static_per_core_mw: float


class StoredTiming(Table):
    dense_synapse_ns: float
    sparse_synapse_ns: float
    kernel_synapse_ns: float
    neuron_ns: float
    spike_ns: float
    send_ns: float
    receive_ns: float
    east_west_hop_ns: float
    north_south_hop_ns: float
    barrier_ns: tuple[tuple[int, float], ...]


class StoredProvenance(Table):
    source: str
    evidence: str


class StoredChipV1(Table):
    name: str
    description: str
    caveat: str
    quoted_synapse_pj: float | None
    arithmetic: StoredArithmetic
    core: StoredCoreV1
    mesh: StoredMesh
    energy: dict[str, StoredEnergy]
    timing: StoredTiming | None
    sources: dict[str, str]
    provenance: dict[str, StoredProvenance]


class StoredChipV2(StoredChipV1):
    target: str = "loihi"


class StoredProcessor(Table):
    idle_mw: float
    busy_mw: float
    input_spike_ns: float
    clear_ns: float
    whole_chip: bool


class StoredCore(StoredCoreV1):
    noise_settings: int | None = None
    learning_epochs: int | None = None


class StoredLearning(Table):
    product_bits: int = 11
    variable_bits: int = 9
    own_draws: bool = False
    longest_epoch_steps: int | None = None
    axon_slots: int = 1
    update_pj: float | None = None
    update_ns: float | None = None


class StoredChip(StoredChipV2):
    core: StoredCore
    learning: StoredLearning = Field(default_factory=StoredLearning)
    limits: dict[str, int] = {}
    prices: dict[str, float] = {}
    processor: StoredProcessor | None = None
    errors: dict[str, tuple[float, float]] = {}
    errors_from: str = ""


class StoredStep(Table):
    states: tuple[str, ...]
    registers: tuple[str, ...]
    ports: tuple[str, ...]
    tables: tuple[str, ...]
    ops: tuple[tuple[str, tuple[int, ...], int], ...]
    updates: tuple[int, ...]
    spike: int | None
    graded: bool


class StoredNeuronsV1(Table):
    step: StoredStep
    registers: dict[str, Member]
    initial: dict[str, Member]
    tables: dict[str, Member]
    views: dict[str, tuple[str, Member | None, Member]]
    clears: tuple[Small, Small] | None
    compartments: int
    side_state: str | None
    profile: tuple[str, ...]
    threshold: tuple[str, ...]
    needs: tuple[Feature, ...]
    spike_unit: float


class StoredNeurons(StoredNeuronsV1):
    in_order: tuple[str, ...] = ()
    aliases: Member | None = None
    noise: tuple[str, ...] = ()


class StoredGroupV1(Table):
    name: str
    model: str
    size: Small
    role: Literal["neurons", "spikes", "current", "poisson"]
    neurons: StoredNeuronsV1 | None
    trains: tuple[Member, Member] | None
    peak: float
    lag: Small
    echo: tuple[Small, Small] | None


class StoredGroup(StoredGroupV1):
    neurons: StoredNeurons | None
    cap: Small | None = None
    rate_starts: Member | None = None


class StoredSparse(Table):
    targets: Member
    starts: Member
    n_targets: Small


class StoredKernel(Table):
    source_shape: tuple[Small, Small, Small]
    target_shape: tuple[Small, Small, Small]
    stride: tuple[Small, Small]
    padding: tuple[Small, Small]
    dilation: tuple[Small, Small]
    groups: Small


class StoredProjectionV1(Table):
    """`values` is a dense matrix unless `layout` says otherwise."""

    name: str
    source: int
    target: int
    port: str
    values: Member
    layout: StoredSparse | StoredKernel | None
    delay: Small | Member
    format: tuple[Literal["excitatory", "inhibitory", "mixed"], int, int] | None


class StoredPlasticity(Table):
    """`settings` are the arguments of the rule. Its arithmetic is that of the program's chip."""

    kind: Literal["rule", "stdp"]
    settings: dict[str, str | int | float | tuple[int, int] | None]
    start: dict[str, Member]
    limits: tuple[float, float]
    third_factors: tuple[str, ...]
    graded: int
    unit: float | None


class StoredProjection(StoredProjectionV1):
    axon_type: Annotated[int, Field(ge=0, le=3)] = 0
    plasticity: StoredPlasticity | None = None


class StoredFactsV1(Table):
    name: str
    resolution: float | None
    realised: dict[str, tuple[float, float]]


class StoredWeightError(Table):
    edge: str
    synapses: int
    formats: str
    rms_error: float
    max_error: float
    zeroed: int


class StoredFindingsV1(Table):
    populations: tuple[StoredFactsV1, ...]
    weights: tuple[StoredWeightError, ...]
    notes: tuple[str, ...]
    calibrated: bool


class _StoredCircuit(Table):
    dt: float
    populations: tuple[StoredGroupV1, ...]
    projections: tuple[StoredProjectionV1, ...]
    nodes: tuple[tuple[Any, int, int, tuple[Small, ...]], ...]
    outputs: tuple[Any, ...]
    core: Member
    sites: Member
    storage: tuple[Literal["dense", "sparse", "kernel"], ...]
    sharing: tuple[int, ...]


class StoredProgramV1(_StoredCircuit):
    chip: StoredChipV1
    findings: StoredFindingsV1


class StoredFacts(StoredFactsV1):
    estimate: float | None
    cause: str
    measured: float | None
    chance: float | None


class StoredFindings(Table):
    populations: tuple[StoredFacts, ...]
    weights: tuple[StoredWeightError, ...]
    notes: tuple[str, ...]
    calibrated: bool
    weight_bits: Annotated[int, Field(ge=2, le=8)] | None
    tolerance: Annotated[float, Field(gt=0, le=1)] | None
    checked_on: tuple[int, int] | None


class StoredModel(Table):
    parameters: dict[str, Member]
    options: dict[str, bool | int | float | str | None]


class StoredNetwork(Table):
    """The float form. Its populations are the circuit's first ones."""

    models: tuple[StoredModel, ...]
    projections: tuple[StoredProjection, ...]
    trained_for: str | None = None
    folded_at: str | None = None


class StoredProgram(_StoredCircuit):
    """Version 5. Versions 2 to 4 are the same, without fields that have defaults."""

    populations: tuple[StoredGroup, ...]
    projections: tuple[StoredProjection, ...]
    chip: StoredChip
    findings: StoredFindings
    network: StoredNetwork | None
    answer_by: Literal["sum", "total", "max", "last"] = "sum"
    binary: bool = False
    plastic: tuple[tuple[Any, Any, Any, int], ...] = ()


def current(manifest: Any, version: int) -> StoredProgram:
    """A manifest of any version, checked by that version's schema and brought up to date."""
    if version == 1:
        manifest = StoredProgramV1.model_validate(manifest).model_dump() | {"network": None}
        findings = manifest["findings"]
        findings |= dict.fromkeys(("weight_bits", "tolerance", "checked_on"))
        for facts in findings["populations"]:
            facts |= dict.fromkeys(("estimate", "measured", "chance")) | {"cause": "rounding"}
    return StoredProgram.model_validate(manifest)
