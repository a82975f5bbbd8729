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
    "compartments": "Fewer neurons, or models without adaptation or a second port, take less.",
    "delay_accumulators": "Shorter delays, or a larger dt, take less.",
    "input_axons": "Each source neuron takes one, so sparser or more local connections take less.",
    "output_axons": "A neuron takes one for each core that it reaches; fewer targets take less.",
    "synapse_memory_bits": "Pruning, shorter delays or a smaller weight_bits take less.",
    "total_memory_bits": "Pruning, a smaller weight_bits or a simpler neuron model take less.",
    "neuron_profiles": "Fewer distinct time constants and refractory periods take less.",
    "thresholds": "Fewer distinct thresholds take less.",
    "synapse_formats": "Weights of similar size on all incoming edges take less.",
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
    program, ledger = evidence.program, evidence.run.ledger
    mapping = program.mapping
    if not (mapping.target.knows_cores and mapping.n_cores):
        return None
    placed = mapping.core >= 0
    pairs = mapping.core[placed].astype(np.int64) * len(wiring.parts) + wiring.part_of[placed]
    pairs, neurons = np.unique(pairs, return_counts=True)
    loads = mapping.routes.loads(ledger.loads.carried).round() / max(ledger.chip_steps.sum(), 1)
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
