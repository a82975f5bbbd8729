"""TrueNorth's configuration: as a graph, and as the files that RANC reads."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neurocomp.base.arrays import Array
from neurocomp.base.errors import FitError
from neurocomp.formats.chip_arrays import whole_array, within
from neurocomp.formats.node_link import plainest
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.targets.truenorth.neuron import AXON_TYPES, CHANCE_WEIGHTS, LARGEST_WEIGHT, SETTINGS

_LONGEST_DELAY = 15


def from_truenorth(cores: Mapping[str, ArrayLike]) -> Graph:
    """A network in TrueNorth's own integers. docs/chips.md lists the keys; others are passed over.

    The nodes "axons" (the input) and "neurons" each have the size (cores, neurons of a core).
    Between them, "crossbar" holds the axons on which a spike is due.
    """
    types = within(whole_array(cores, "axon_type", (None, None)), "axon_type", 0, AXON_TYPES - 1)
    count, side = shape = types.shape
    packed = within(
        whole_array(cores, "crossbar", (*shape, math.ceil(side / 8))), "crossbar", 0, 255
    )
    weight = whole_array(cores, "weight", (*shape, AXON_TYPES))
    within(weight, "weight", -LARGEST_WEIGHT, LARGEST_WEIGHT)
    by_chance = np.zeros(weight.shape, bool)
    if "stochastic_weight" in cores:
        given = whole_array(cores, "stochastic_weight", weight.shape)
        by_chance = within(given, "stochastic_weight", 0, 1) == 1
    home = within(whole_array(cores, "dest_core", shape), "dest_core", -1, count - 1).ravel()
    senders = np.flatnonzero(home >= 0)
    axon = within(whole_array(cores, "dest_axon", shape).ravel()[senders], "dest_axon", 0, side - 1)
    delay = within(whole_array(cores, "delay", shape).ravel()[senders], "delay", 1, _LONGEST_DELAY)
    core, row, column = np.nonzero(np.unpackbits(packed.astype(np.uint8), axis=-1, count=side))

    def matrix(values: Array, targets: Array, sources: Array) -> Any:
        return sparse.csr_array((values, (targets, sources)), (types.size, types.size))

    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
    own: dict[str, Any] = {"size": shape, "core": np.arange(count)[:, None]}
    settings = {key: whole_array(cores, key, shape) for key in (*SETTINGS, "tm")}
    if "stochastic_leak" in cores:
        settings["stochastic_leak"] = whole_array(cores, "stochastic_leak", shape)
    chances = {name: (weight * by_chance)[..., kind] for kind, name in enumerate(CHANCE_WEIGHTS)}
    chances = {name: values for name, values in chances.items() if values.any()}
    graph.add_node("axons", model="input", size=shape)
    graph.add_node("crossbar", model="truenorth_axon", axon_type=types, **own)
    graph.add_node("neurons", model="truenorth", output=True, **own, **settings, **chances)
    graph.add_edge("axons", "crossbar", weight=1, connect="one_to_one", delay=0)
    kinds, ends = types[core, row], (core * side + column, core * side + row)
    certain = matrix((weight * ~by_chance)[core, column, kinds], *ends)
    graph.add_edge("crossbar", "neurons", weight=certain, delay=0)
    for name, values in chances.items():
        counted = (kinds == CHANCE_WEIGHTS.index(name)) & (values[core, column] != 0)
        graph.add_edge("crossbar", "neurons", weight=matrix(1 * counted, *ends), delay=0, port=name)
    if senders.size:
        routes = home[senders] * side + axon, senders
        graph.add_edge(
            "neurons",
            "crossbar",
            weight=matrix(np.ones_like(delay), *routes),
            delay=matrix(delay, *routes),
        )
    to_network(graph)  # It names any value that is out of range.
    return plainest(graph)


def rancs_files(cores: Mapping[str, Any], sites: Array) -> tuple[dict[str, Any], dict[str, Any]]:
    """RANC's network and its configuration, from an export and the (x, y) of each core."""
    count, side = cores["axon_type"].shape
    if any(np.any(cores.get(key)) for key in ("tm", "stochastic_leak", "stochastic_weight")):
        raise FitError("RANC has no stochastic modes; use nc.export_truenorth for TrueNorth's own")
    # RANC knows no floor, but its reset below -beta comes to the same where both are 0.
    floored = (cores["kappa"] == 1) & ((cores["gamma"] != 0) | (cores["reset"] != cores["beta"]))
    if (
        floored | (cores["gamma"] == 2) | ((cores["leak_reversal"] == 1) & (cores["leak"] != 0))
    ).any():
        raise FitError(
            "RANC has no floor but at the reset value of a neuron that resets to it, no leak "
            "reversal and no neuron without a reset; use 'if' neurons without v_min, or "
            "nc.export_truenorth for TrueNorth's own parameters"
        )
    # RANC needs two cores each way, and a place for its bus.
    places, bus = sites.tolist(), [int(sites[:, 0].max()) + 1, 0]
    outputs = {(core, neuron): at for at, (core, neuron) in enumerate(cores["outputs"].tolist())}
    keys = (
        "leak",
        "gamma",
        "alpha",
        "beta",
        "reset",
        "v0",
        "dest_core",
        "dest_axon",
        "delay",
        "weight",
    )
    listed = {key: cores[key].tolist() for key in keys}

    def neuron(core: int, at: int) -> dict[str, Any]:
        p = {key: values[core][at] for key, values in listed.items()}
        inside = p["dest_core"] >= 0
        goal = places[p["dest_core"]] if inside else bus
        return {
            "weights": p["weight"],
            "leak": p["leak"],
            "reset_mode": p["gamma"],
            "positive_threshold": p["alpha"],
            "negative_threshold": -p["beta"],
            "reset_potential": p["reset"],
            "current_potential": p["v0"],
            "destination_core_offset": [
                end - start for start, end in zip(places[core], goal, strict=True)
            ],
            "destination_axon": p["dest_axon"] if inside else outputs.get((core, at), len(outputs)),
            "destination_tick": p["delay"] - 1 if inside else 0,
        }

    if any(listed["dest_core"][core][at] >= 0 for core, at in outputs):
        raise FitError("RANC reports only neurons without a target, but these outputs have one")
    packets: list[list[dict[str, Any]]] = [[] for _ in range(int(cores["ticks"]) + 1)]
    for tick, core, axon in cores["inputs"].tolist():
        packets[tick].append(
            {"destination_core": places[core], "destination_axon": axon, "destination_tick": 0}
        )
    crossbars = np.unpackbits(cores["crossbar"], axis=-1, count=side)
    network = {
        "packets": packets,
        "output_bus": {"coordinates": bus, "num_outputs": len(outputs) + 1},
        "cores": [
            {
                "coordinates": places[core],
                "axons": cores["axon_type"][core].tolist(),
                "connections": crossbars[core].T.tolist(),
                "neurons": [neuron(core, at) for at in range(side)],
            }
            for core in range(count)
        ],
    }
    quiet = ("neuron_block", "core_controller", "scheduler")
    return network, {
        "num_neurons": side,
        "num_axons": side,
        "num_cores_x": bus[0] + 1,
        "num_cores_y": max(int(sites[:, 1].max()) + 1, 2),
        "num_weights": AXON_TYPES,
        "max_tick_offset": _LONGEST_DELAY + 1,
        "neuron_reset_type": 0,
        **{f"{part}_trace_verbosity": 0 for part in quiet},
    }
