"""Places cores on the mesh: fewest rate-weighted hops, then the least load on any one link."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.jit import helper, kernel, reordering_helper
from neurocomp.chips.schema import Mesh
from neurocomp.mapping.chance import random_below, random_state, tolerance
from neurocomp.mapping.mesh import Routes
from neurocomp.mapping.traffic import Traffic

_MOVES_PER_CORE = 3000
_USUAL_FLOWS = 24  # Of a core. One with more gets fewer moves, as all places are then alike.
# The flows looked at, in all. They follow the synapses, as the rest of compiling does.
_LEAST_EFFORT, _EFFORT_A_SYNAPSE, _MOST_EFFORT = 2e6, 4, 6e7
_ENOUGH_FLOWS = 2**18


class _Placed(NamedTuple):
    site_of: Array
    score: float
    busiest: float
    hops: float


def compact_sites(cores: int, mesh: Mesh) -> Array:
    """Sites on as few tiles and chips as hold the cores, in an order that keeps neighbours near.

    Every further tile lengthens the barrier, so placement only exchanges among these.
    """
    tiles, per_chip = math.ceil(cores / mesh.cores_per_tile), mesh.width_tiles * mesh.height_tiles
    chips = math.ceil(tiles / per_chip)
    if chips <= 1:
        height = min(
            mesh.height_tiles, max(math.isqrt(tiles), math.ceil(tiles / mesh.width_tiles), 1)
        )
        grid = _snake(tiles, height)
    else:
        corners = _snake(chips, math.isqrt(chips)) * (mesh.width_tiles, mesh.height_tiles)
        grid = (corners[:, None] + _snake(per_chip, mesh.height_tiles)).reshape(-1, 2)[:tiles]
    places = np.arange(tiles * mesh.cores_per_tile)
    return np.column_stack([grid[places // mesh.cores_per_tile], places % mesh.cores_per_tile])


def _snake(count: int, height: int) -> Array:
    x, y = np.divmod(np.arange(count), height)
    return np.column_stack([x, np.where(x % 2, height - 1 - y, y)])


def place(traffic: Traffic, rates: Array, mesh: Mesh, link_weight: float, seed: int) -> Array:
    """A site per core, for elements that fire at these rates."""
    cores, source, target = traffic.n_cores, traffic.source, traffic.target
    # Silence in the calibration is no reason to put partners far apart.
    rate, sites = (rates + 1e-3 * rates.mean()) @ traffic.messages, compact_sites(cores, mesh)
    between = (source >= 0) & (source != target) & (rate > 0)
    if cores <= mesh.cores_per_tile or not between.any():
        return sites[:cores]
    if np.count_nonzero(between) > _ENOUGH_FLOWS:  # A sample has the same sums, about.
        least = rate[between].sum() / _ENOUGH_FLOWS
        between &= rate > least * np.random.default_rng(seed).random(len(rate))
        rate = np.maximum(rate, least)
    flows = sparse.csr_array(
        (rate[between], (source[between], target[between])), (cores, cores)
    ).tocoo()
    ends = np.concatenate([flows.row, flows.col]).astype(np.min_scalar_type(len(sites)))
    by_core = np.argsort(ends, kind="stable")
    graph = (
        np.column_stack([flows.row, flows.col]).astype(np.int64),
        flows.data / flows.data.mean(),
        np.searchsorted(ends[by_core], np.arange(len(sites) + 1, dtype=np.int32)),
        by_core % flows.nnz,
        np.roll(ends, flows.nnz)[by_core].astype(np.int32),
        np.tile(flows.data / flows.data.mean(), 2)[by_core],
    )
    width, degree = sites[:, 0].max() + 1, 2 * flows.nnz / cores
    earned = _EFFORT_A_SYNAPSE * traffic.n_synapses * min(_USUAL_FLOWS / degree, 1)
    afforded = min(_LEAST_EFFORT + earned, _MOST_EFFORT)
    usual_moves = min(_MOVES_PER_CORE * cores * min(_USUAL_FLOWS, degree), afforded) / degree
    first_site = np.full((sites[:, 1].max() + 1, width), -1)
    first_site[sites[:, 1], sites[:, 0]] = np.arange(len(sites)) - sites[:, 2]

    def link_loads(site_of: Array) -> Array:
        return Routes(sites[site_of], flows.row, flows.col).loads(graph[1])

    def scored(site_of: Array) -> _Placed:
        loads = link_loads(site_of)
        score = loads.sum() + link_weight * loads.max() * math.sqrt(len(sites))
        return _Placed(site_of, float(score), float(loads.max()), loads.sum() / flows.nnz)

    def annealed(start: Array, heat: float, crowding: float, effort: float) -> Array:
        site_of, moves = start.copy(), int(effort * usual_moves)
        _anneal(
            *(
                *graph,
                sites[site_of, :2].astype(np.int32),
                sites.astype(np.int64),
                first_site,
                site_of,
                np.argsort(site_of),
                link_loads(site_of) if crowding else np.zeros(0),
            ),
            *(
                mesh.cores_per_tile,
                cores,
                moves,
                heat * degree,
                crowding,
                random_state(seed),
            ),
        )
        return site_of

    start = np.arange(len(sites))
    tried = [start, annealed(start, 0.03, 0.0, 0.5), annealed(start, 0.5, 0.0, 1.0)]
    best = min(map(scored, tried), key=attrgetter("score"))
    if best.busiest > 1e-9 and flows.nnz < 2**17:
        effort = 0.1 / max(best.hops, 1)  # Each of these moves walks along the routes.
        eased = annealed(best.site_of, 0.02, link_weight / best.busiest**3, effort)
        best = min(best, scored(eased), key=attrgetter("score"))
    return np.asarray(sites[best.site_of[:cores]])


@helper
def _reroute(a: Any, b: Any, rate: float, loads: Any, width: int, crowding: float) -> float:
    """Adds a flow's rate along its route; returns the change in cost."""
    x, y = a[0], a[1]
    change: float = rate * (abs(b[0] - x) + abs(b[1] - y))
    while x != b[0] or y != b[1]:
        direction = int(b[0] < x) if x != b[0] else 2 + (b[1] < y)
        link = (y * width + x) * 4 + direction
        change += crowding * ((loads[link] + rate) ** 4 - loads[link] ** 4)
        loads[link] += rate
        x, y = x + (direction == 0) - (direction == 1), y + (direction == 2) - (direction == 3)
    return change


@reordering_helper
def _more_hops(core: int, other: int, starts: Any, partners: Any, rates: Any, places: Any) -> float:
    """What it would add to move `core` to the place of `other`, and that one to its own."""
    x, y, new_x, new_y, change = (
        places[core, 0],
        places[core, 1],
        places[other, 0],
        places[other, 1],
        0.0,
    )
    for at in range(np.uint64(starts[core]), np.uint64(starts[core + 1])):
        partner = np.uint32(partners[at])
        own_x, own_y = places[partner, 0], places[partner, 1]
        further = abs(new_x - own_x) + abs(new_y - own_y) - abs(x - own_x) - abs(y - own_y)
        change += rates[at] * (further * (partner != other))
    return change


@kernel
def _anneal(
    ends: Array,
    rates: Array,
    starts: Array,
    flows_of: Array,
    partners: Array,
    partner_rates: Array,
    places: Array,
    sites: Array,
    first_site: Array,
    site_of: Array,
    core_at: Array,
    loads: Array,
    per_tile: int,
    cores: int,
    moves: int,
    heat: float,
    crowding: float,
    state: Array,
) -> None:
    """Exchanges a core with one beside itself or beside a partner. Spare sites hold idle cores."""
    height, width = first_site.shape
    for move in range(moves):
        a = near = random_below(state, cores)
        if starts[a + 1] > starts[a] and random_below(state, 2):
            near = partners[starts[a] + random_below(state, starts[a + 1] - starts[a])]
        x = sites[site_of[near], 0] + random_below(state, 3) - 1
        y = sites[site_of[near], 1] + random_below(state, 3) - 1
        if not (0 <= x < width and 0 <= y < height) or first_site[y, x] < 0:
            continue
        b = core_at[first_site[y, x] + random_below(state, per_tile)]
        allowed = heat * (1 - move / moves) ** 2 * tolerance(state)
        if not crowding:
            flows = starts, partners, partner_rates, places
            if _more_hops(a, b, *flows) + _more_hops(b, a, *flows) <= allowed:
                site_of[a], site_of[b] = site_of[b], site_of[a]
                core_at[site_of[a]], core_at[site_of[b]] = a, b
                for axis in range(2):
                    places[a, axis], places[b, axis] = places[b, axis], places[a, axis]
            continue
        for _ in range(2):  # The second time undoes the first.
            change = 0.0
            for sign in (-1.0, 1.0):
                for core in (a, b):
                    for flow in flows_of[starts[core] : starts[core + 1]]:
                        if core == a or (ends[flow, 0] != a and ends[flow, 1] != a):
                            here, there = (
                                sites[site_of[ends[flow, 0]]],
                                sites[site_of[ends[flow, 1]]],
                            )
                            change += _reroute(
                                here, there, sign * rates[flow], loads, width, crowding
                            )
                if sign < 0:
                    site_of[a], site_of[b] = site_of[b], site_of[a]
                    core_at[site_of[a]], core_at[site_of[b]] = a, b
            if change <= allowed or a == b:
                break
