"""Each version of the `.ncp` manifest. A `Member` is the name of an array in the archive.

Released files are read for good: change this only with a new version and a migration.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from neurocomp.chips.schema import Chip, Feature, Table

Member: TypeAlias = str
Small: TypeAlias = Annotated[int, Field(ge=-(2**31), lt=2**31)]
VERSION = 2


class StoredStep(Table):
    states: tuple[str, ...]
    registers: tuple[str, ...]
    ports: tuple[str, ...]
    tables: tuple[str, ...]
    ops: tuple[tuple[str, tuple[int, ...], int], ...]
    updates: tuple[int, ...]
    spike: int | None
    graded: bool


class StoredNeurons(Table):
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


class StoredGroup(Table):
    name: str
    model: str
    size: Small
    role: Literal["neurons", "spikes", "current", "poisson"]
    neurons: StoredNeurons | None
    trains: tuple[Member, Member] | None
    peak: float
    lag: Small
    echo: tuple[Small, Small] | None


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


class StoredProjection(Table):
    """`values` is a dense matrix unless `layout` says otherwise."""

    name: str
    source: int
    target: int
    port: str
    values: Member
    layout: StoredSparse | StoredKernel | None
    delay: Small | Member
    format: tuple[Literal["excitatory", "inhibitory", "mixed"], int, int] | None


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
    chip: Chip
    dt: float
    populations: tuple[StoredGroup, ...]
    projections: tuple[StoredProjection, ...]
    nodes: tuple[tuple[Any, int, int, tuple[Small, ...]], ...]
    outputs: tuple[Any, ...]
    core: Member
    sites: Member
    storage: tuple[Literal["dense", "sparse", "kernel"], ...]
    sharing: tuple[int, ...]


class StoredProgramV1(_StoredCircuit):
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


class StoredProgram(_StoredCircuit):
    """Version 2."""

    findings: StoredFindings
    network: StoredNetwork | None


def current(manifest: Any, version: int) -> StoredProgram:
    """A manifest of any version, checked by that version's schema and brought up to date."""
    if version == 1:
        manifest = StoredProgramV1.model_validate(manifest).model_dump() | {"network": None}
        findings = manifest["findings"]
        findings |= dict.fromkeys(("weight_bits", "tolerance", "checked_on"))
        for facts in findings["populations"]:
            facts |= dict.fromkeys(("estimate", "measured", "chance")) | {"cause": "rounding"}
    return StoredProgram.model_validate(manifest)
