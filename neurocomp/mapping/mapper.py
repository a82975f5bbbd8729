"""Maps a circuit: finds a packing within the cores allowed, and places it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.chips import Chip
from neurocomp.ir.circuit import Circuit
from neurocomp.mapping import resources as r
from neurocomp.mapping.candidates import Candidate
from neurocomp.mapping.demand import Demand
from neurocomp.mapping.layout import Mapping
from neurocomp.mapping.packing import Packer, Packing
from neurocomp.mapping.placement import compact_sites, place
from neurocomp.mapping.search import Objective, Search
from neurocomp.mapping.traffic import Traffic
from neurocomp.mapping.visits import Storage


def _smallest(packer: Packer, objectives: Iterable[Objective], seed: int) -> Packing:
    """No search is sure to find the fewest cores, so this takes the best of several."""
    found, failures = list[Candidate](), list[FitError]()
    for objective in objectives:
        try:
            found.append(Search(packer, objective, math.inf, seed).best())
        except FitError as error:
            failures.append(error.with_traceback(None))
        if found and found[0].packing.n_cores == 1:
            break
    if not found:
        raise failures[0]
    return min(found, key=lambda own: (own.packing.n_cores, own.cost.energy_pj)).packing


def _packed(packer: Packer, objective: Objective, max_cores: float, seed: int) -> Packing:
    if objective == "in_order":
        return Search(packer, objective, max_cores, seed).best().packing
    searches: list[Objective] = ["cores", "energy", "in_order", objective]
    if objective != "cores":
        with suppress(FitError):
            packing = Search(packer, objective, max_cores, seed).best().packing
            if packing.n_cores <= max_cores:
                return packing
        if math.isinf(max_cores):  # That very search has just failed.
            searches = [other for other in searches if other != objective]
    return _smallest(packer, dict.fromkeys(searches), seed)


def map_circuit(
    circuit: Circuit, chip: Chip, rates: Array, objective: Objective, max_cores: float, seed: int
) -> Mapping:
    demand = Demand(circuit, chip, rates)
    if not circuit.on_chip:
        return Mapping(
            circuit, chip, np.full(len(rates), -1, np.int32), np.zeros((0, 3), np.int64), ()
        )
    packing = _packed(packer := Packer(demand), objective, max_cores, seed)
    if packing.n_cores > max_cores:
        fullest = (packing.usage / r.limits_of(chip.core))[:, : len(r.LIMITS)].argmax(axis=1)
        fewer = (
            'objective="cores"'
            if objective == "in_order"
            else "fewer neurons, synapses or weight bits"
        )
        raise FitError(
            f"the network needs {packing.n_cores:,} cores of {chip.name} in the best mapping "
            f"found, but only {max_cores:,.0f} are allowed; most run out of "
            f"{r.LIMITS[np.bincount(fullest).argmax()].replace('_', ' ')}. "
            f"Allow more, or use {fewer}"
        )
    traffic = Traffic.from_visits(packer.visits_of(packing), packing.core)
    if objective == "in_order":
        sites = compact_sites(packing.n_cores, chip.mesh)[: packing.n_cores]
    else:
        sites = place(traffic, rates, chip.mesh, 4.0 if objective == "latency" else 0.5, seed)
    mapping = Mapping(circuit, chip, packing.core, sites, demand.storage, packing.sharing)
    vars(mapping)["traffic"] = traffic  # Already worked out, and slow for a large network.
    return mapping


def on_given_cores(circuit: Circuit, chip: Chip, core: Array, rates: Array, seed: int) -> Mapping:
    """Only places the cores, which the target has filled."""
    storage: tuple[Storage, ...] = tuple("sparse" for _ in circuit.synaptic)
    traffic = Traffic.of(circuit, storage, core)
    sites = place(traffic, rates, chip.mesh, 0.5, seed)
    mapping = Mapping(circuit, chip, core, sites, storage)
    vars(mapping)["traffic"] = traffic
    return mapping
