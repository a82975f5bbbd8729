"""Checks a mapping against its chip's limits by plain counting.

It shares no code with the mapper, on purpose: each is the other's test.
"""

from __future__ import annotations

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError, Problems, VerificationError
from neurocomp.ir.weights import Kernel
from neurocomp.mapping.census import Census
from neurocomp.mapping.layout import Mapping
from neurocomp.targets.target import OwnCores


def check_mapping(mapping: Mapping) -> dict[str, Array]:
    """Each core's use of each resource, by the name of its limit; raises if any is exceeded."""
    _check_structure(mapping)
    if isinstance(mapping.target, OwnCores):
        return _within_own_limits(mapping, mapping.target)
    _check_delays(mapping)
    use = Census(mapping).count()
    problems = Problems(VerificationError)
    for name, used in use.items():
        if (limit := getattr(mapping.chip.core, name)) and used.max(initial=0) > limit:
            problems.add(f"core {used.argmax()} uses {used.max():,} {name}; the limit is {limit:,}")
    problems.raise_any()
    return use


def _within_own_limits(mapping: Mapping, target: OwnCores) -> dict[str, Array]:
    """Such a chip has limits that no mapping can get round, so passing one is no slip of ours."""
    chip, problems = mapping.chip, Problems(FitError)
    use = target.census(mapping.circuit, mapping.core, chip)
    for name, used in use.items():
        if (limit := chip.limit(name)) and (most := used.max(initial=0)) > limit:
            problems.add(
                f"it needs {most:,} {name.replace('_', ' ')}, but {chip.name} has {limit:,}"
            )
    problems.raise_any()
    return use


def _check_structure(mapping: Mapping) -> None:
    circuit, sites, core = mapping.circuit, mapping.sites, mapping.core
    on_chip = np.repeat(
        [g.neurons is not None for g in circuit.populations], np.diff(circuit.starts)
    )
    if not (
        core.shape == on_chip.shape
        and core.dtype == np.int32
        and sites.ndim == 2
        and sites.shape[1] == 3
        and sites.dtype.kind == "i"
        and (core[~on_chip] == -1).all()
        and np.array_equal(np.unique(core[on_chip]), np.arange(len(sites)))
    ):
        raise VerificationError("each neuron needs a core, and each core a neuron")
    if len(sites) and not (
        len(np.unique(sites, axis=0)) == len(sites)
        and sites.min() >= 0
        and sites[:, 2].max() < mapping.chip.mesh.cores_per_tile
        and sites[:, :2].max() < 2**13
    ):
        raise VerificationError("each core needs a site of its own on the mesh")
    held = np.bincount(core[on_chip], minlength=len(sites))
    if not all(0 <= number < len(held) and held[number] == 1 for number in mapping.sharing):
        raise VerificationError("a core that shares axons must hold a single neuron")
    if len(mapping.storage) != len(circuit.synaptic):
        raise VerificationError("each projection needs a kind of storage")


def _check_delays(mapping: Mapping) -> None:
    circuit = mapping.circuit
    for projection, storage in zip(circuit.synaptic, mapping.storage, strict=True):
        travel = circuit.chip_delay(projection)
        if np.min(travel) < 1 or np.max(travel) > mapping.chip.core.longest_delay_steps:
            raise VerificationError(f"projection {projection.name} has a delay out of reach")
        if storage == "kernel" and not isinstance(projection.weights, Kernel):
            raise VerificationError(f"projection {projection.name} has no kernel to share")
