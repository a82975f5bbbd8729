"""Xylo's configuration: as a graph, and as the arguments that Rockpool takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from neurocomp.base.arrays import Array, positive_number
from neurocomp.base.errors import GraphError
from neurocomp.formats.chip_arrays import whole_array, within
from neurocomp.frontend.graph import Graph, to_network
from neurocomp.targets.xylo.neuron import CURRENTS, WIDEST_SHIFT

_SHIFTS = ("weight_shift_in", "weight_shift_rec", "weight_shift_out")


def from_xylo(spec: Mapping[str, ArrayLike], step_ms: float = 1.0) -> Graph:
    """A network in Xylo's own integers, with the nodes "input", "hidden" and "output".

    docs/chips.md lists the keys of `spec`; others are passed over.
    """
    into = whole_array(spec, "weights_in", (None, None, None))
    inputs, size, currents = into.shape
    between = whole_array(spec, "weights_rec", (size, size, currents))
    out = whole_array(spec, "weights_out", (size, None))
    if currents not in (1, 2) or not (into.size and out.size):
        raise GraphError("it needs inputs, hidden neurons with 1 or 2 currents, and outputs")
    shifts = within(whole_array(spec, "weight_shift", (3,)), "weight_shift", 0, WIDEST_SHIFT)
    dashes = whole_array(spec, "dash_syn", (size, currents))
    hidden = {
        key: whole_array(spec, key, (size,)) for key in ("dash_mem", "threshold", "bias", "alias")
    }
    hidden |= dict(zip(("dash_syn", "dash_syn_2"), dashes.T, strict=False))
    keys = ("dash_syn", "dash_mem", "threshold", "bias")
    output = {key: whole_array(spec, f"{key}_out", out.shape[1:]) for key in keys}

    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph(dt=positive_number(step_ms, "step_ms"))
    graph.add_node("input", model="input", size=inputs)
    graph.add_node("hidden", model="xylo_lif", size=size, currents=currents, **hidden)
    graph.add_node(
        "output", model="xylo_lif", size=out.shape[1], readout=True, output=True, **output
    )
    for current, port in enumerate(list(CURRENTS)[:currents]):
        graph.add_edge(
            "input",
            "hidden",
            weight=into[..., current].T,
            port=port,
            weight_exp=int(shifts[0]),
            delay=0,
        )
        graph.add_edge(
            "hidden", "hidden", weight=between[..., current].T, port=port, weight_exp=int(shifts[1])
        )
    graph.add_edge("hidden", "output", weight=out.T, weight_exp=int(shifts[2]))
    to_network(graph)  # It names any value that is out of range.
    return graph


def rockpools_arguments(spec: Mapping[str, Array], reached: int, read: int) -> dict[str, Any]:
    """For `config_from_specification`, which takes only the hidden neurons that are wired."""
    same = ("weights_rec", "dash_mem", "dash_mem_out", "dash_syn_out", "threshold", "threshold_out")
    return {
        "weights_in": spec["weights_in"][:, :reached],
        "weights_out": spec["weights_out"][-read:],
        **{key: spec[key] for key in same},
        **dict(zip(("dash_syn", "dash_syn_2"), spec["dash_syn"].T, strict=False)),
        "bias_hidden": spec["bias"],
        "bias_out": spec["bias_out"],
        **dict(zip(_SHIFTS, spec["weight_shift"].tolist(), strict=True)),
        **(
            {"aliases": [[at] * (at >= 0) for at in spec["alias"].tolist()]}
            if np.max(spec["alias"]) >= 0
            else {}
        ),
    }
