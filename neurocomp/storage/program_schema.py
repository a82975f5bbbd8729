"""Version 1 of the `.ncp` manifest. A `Member` is the name of an array in the archive.

Released files are read for good: change this only with a new version and a migration.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from neurocomp.chips.schema import Chip, Feature, Table
from neurocomp.passes.findings import Findings

Member: TypeAlias = str
Small: TypeAlias = Annotated[int, Field(ge=-(2**31), lt=2**31)]
VERSION = 1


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


class StoredProgram(Table):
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
    findings: Findings
