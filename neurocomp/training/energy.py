"""Energy as something to differentiate, priced by the chip's coefficients and its mapping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from neurocomp.api.compiler import compile
from neurocomp.base.arrays import Array
from neurocomp.base.errors import InputError
from neurocomp.chips import Chip
from neurocomp.cost.pricing import PICO, event_pj, firing_pj
from neurocomp.frontend.graph import Graph
from neurocomp.training.surrogates import straight_through
from neurocomp.training.synapses import Synapses


@dataclass(frozen=True)
class Prices:
    """Joules for a spike of each neuron, its messages included, and for an event on each edge."""

    spike_j: Mapping[int, Array]
    event_j: Sequence[float]

    @classmethod
    def of(cls, graph: Graph, chip: Chip) -> Prices:
        if not chip.energy:
            raise InputError(
                f"{chip.name} has no price for each event, so its energy cannot be trained for"
            )
        program, energy = compile(graph, chip, tolerance=None), next(iter(chip.energy.values()))
        mapping, circuit = program.mapping, program.circuit
        assert program.origin is not None
        sending = firing_pj(mapping, energy) * PICO
        storage = {
            (p.source, p.target): kind
            for p, kind in zip(circuit.synaptic, mapping.storage, strict=True)
        }
        network = program.origin.network
        event_j = [
            (network.populations[p.source].role != "current")
            * event_pj(energy, storage.get((p.source, p.target), "dense"))
            * PICO
            for p in network.projections
        ]
        return cls({at: sending[circuit.span(at)] for at in circuit.on_chip}, event_j)

    def energy(
        self,
        counts: Mapping[int, Tensor],
        edges: Sequence[Synapses],
        integers: Mapping[int, Tensor],
    ) -> Tensor:
        """From each element's spikes in a sample.

        A synapse costs nothing only at zero, so its gradient is steepest on small weights.
        """
        terms = [
            counts[at] @ counts[at].new_tensor(joules)
            for at, joules in self.spike_j.items()
            if at in counts
        ]
        for at, (synapses, joules) in enumerate(zip(edges, self.event_j, strict=True)):
            size = synapses.weight.abs()
            knee = 2 * synapses.dead_zone or size.detach().mean() + 1e-30
            present = straight_through(size / (size + knee), (integers[at] != 0).to(size.dtype))
            terms += [
                joules * path.carry(counts[path.source]).sum() for path in synapses.paths(present)
            ]
        return torch.stack(terms).sum()
