"""The network and the mesh, as the page draws and links them."""

from __future__ import annotations

from typing import Any

import numpy as np

from neurocomp.mapping.mesh import DIRECTIONS
from neurocomp.report.page.evidence import Evidence
from neurocomp.report.wiring import MOST_NODES, Wiring

_MOST_EDGES = 10_000
# What frees a core of each limit.
_RELIEF = {
    "compartments": "use fewer neurons, or models without adaptation or a second port",
    "delay_accumulators": "use shorter delays, or a larger dt",
    "input_axons": "use sparser or more local connections, as each source neuron takes one",
    "output_axons": "give neurons fewer targets, as each takes one for every core that it reaches",
    "synapse_memory_bits": "prune weights, shorten delays, or lower weight_bits",
    "total_memory_bits": "prune weights, lower weight_bits, or use a simpler neuron model",
    "neuron_profiles": "use fewer distinct time constants and refractory periods",
    "thresholds": "use fewer distinct thresholds",
    "synapse_formats": "give the incoming edges weights of a similar size",
}


def network_data(wiring: Wiring) -> dict[str, Any]:
    edges, notes = wiring.edges.most_common(_MOST_EDGES), []
    if not wiring.is_by_node:
        notes.append(f"Past {MOST_NODES:,} nodes, single neurons are drawn as their populations.")
    if len(wiring.edges) > len(edges):
        notes.append(f"Of {len(wiring.edges):,} connections, the {len(edges):,} largest are drawn.")
    return {
        "parts": [part._asdict() for part in wiring.parts],
        "places": wiring.places.round(3),
        "layered": wiring.layers is not None,
        "edges": [(*pair, synapses) for pair, synapses in edges],
        "note": " ".join(notes),
    }


def mesh_data(evidence: Evidence, wiring: Wiring) -> dict[str, Any] | None:
    """`held` lists (core, part, neurons), and `links` (x, y, dx, dy, messages in a step)."""
    program, mapping = evidence.program, evidence.program.mapping
    if not (mapping.target.knows_cores and mapping.n_cores):
        return None
    placed = mapping.core >= 0
    pairs = mapping.core[placed].astype(np.int64) * len(wiring.parts) + wiring.part_of[placed]
    pairs, neurons = np.unique(pairs, return_counts=True)
    loads = evidence.run.ledger.link_loads
    used = np.flatnonzero(loads)
    y, x = np.divmod(used // 4, mapping.routes.width)
    return {
        "sites": mapping.sites,
        "per_tile": program.chip.mesh.cores_per_tile,
        "held": np.column_stack([*np.divmod(pairs, len(wiring.parts)), neurons]),
        "links": np.column_stack([x, y, np.array(DIRECTIONS)[used % 4], loads[used].round(4)]),
        "limits": [
            {
                "name": name.replace("_", " "),
                "limit": limit,
                "used": use,
                "relief": _RELIEF.get(name),
            }
            for name, use in program.usage.items()
            if (limit := program.chip.limit(name))
        ],
        "busiest": evidence.cost.busiest_core,
    }
