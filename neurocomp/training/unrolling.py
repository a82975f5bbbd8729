"""One batch on its way through a network, a window of steps at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from neurocomp.ir.network import Network
from neurocomp.runtime.host import Injector, Sources
from neurocomp.runtime.inputs import Batch
from neurocomp.training.neurons import TorchStep
from neurocomp.training.surrogates import straight_through
from neurocomp.training.synapses import Weighting


class Path(NamedTuple):
    """Synapses of one delay. `floored` holds the parts of an edge whose sums the chip floors."""

    source: int
    port: int
    delay: int
    weigh: Weighting
    floored: Sequence[Weighting]

    def carry(self, sent: Tensor) -> Tensor:
        total = self.weigh(sent)
        if not self.floored:
            return total
        return straight_through(
            total, torch.stack([part(sent.detach()).floor() for part in self.floored]).sum(0)
        )


class Layer(NamedTuple):
    """`to_voltage` is the unit and the origin of `v`.

    Where the chip adds its input to the states `in_order`, `sizes` has the weights' magnitudes.
    """

    step: TorchStep
    initial: Sequence[Tensor]
    paths: Sequence[Path]
    to_voltage: tuple[Tensor, Tensor]
    in_order: Sequence[str] = ()
    sizes: Sequence[Path] = ()


class Activity(NamedTuple):
    """By population, as (steps, samples, elements). Currents are among the `spikes`."""

    spikes: dict[int, Tensor]
    voltages: dict[int, Tensor]


@dataclass
class Unrolling:
    """`injector` gives the chip's currents; without one they stay real."""

    network: Network
    batch: Batch
    injector: Injector | None
    like: Tensor
    states: dict[int, Sequence[Tensor]] = field(default_factory=dict)
    past: dict[int, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        first, network = self.batch.first_sample, self.network
        self.sources = Sources(network, range(first, first + self.batch.samples), self.batch.seed)
        # Exact integration takes a part of a current one step later.
        self.memory = 1 + max((p.longest_delay for p in network.projections), default=0)
        graph: nx.DiGraph[int] = nx.DiGraph((p.source, p.target) for p in network.projections)
        graph.add_nodes_from(range(len(network.populations)))
        loops, order = nx.condensation(graph), network.update_order()
        self.loops = [
            sorted(loops.nodes[loop]["members"], key=order.index)
            for loop in nx.topological_sort(loops)
        ]

    def advance(self, layers: Mapping[int, Layer], steps: range, traced: Iterable[int]) -> Activity:
        """Gradients do not reach back into earlier windows."""
        hosts = self.sources.window(
            self.batch.window(self.network, steps.start, steps.stop), len(steps)
        )
        injected = self.injector.window(hosts) if self.injector else {}
        activity = Activity(
            {at: self._tensor(sent) for at, sent in hosts.items()}, dict.fromkeys(traced, self.like)
        )
        for members in self.loops:
            if members[0] in layers:
                sums = {
                    at: self._feed_forward(at, layers[at], members, activity, len(steps), injected)
                    for at in members
                }
                self._step_through({at: layers[at] for at in members}, sums, steps, activity)
        for at, spikes in activity.spikes.items():
            recent = torch.cat([self._past(at), spikes.detach()[-self.memory :]])
            self.past[at] = recent[-self.memory :]
        return activity

    def _tensor(self, window: np.ndarray) -> Tensor:
        return torch.tensor(window.swapaxes(0, 1), device=self.like.device).double()

    def _zeros(self, at: int, steps: int) -> Tensor:
        return self.like.new_zeros((steps, self.batch.samples, self.network.populations[at].size))

    def _past(self, at: int) -> Tensor:
        return self.past[at] if at in self.past else self._zeros(at, self.memory)

    def _feed_forward(
        self,
        at: int,
        layer: Layer,
        loop: Sequence[int],
        activity: Activity,
        steps: int,
        injected: Mapping[tuple[int, str], np.ndarray],
    ) -> list[Sequence[Tensor]]:
        """Each port's input from outside the loop, for all steps at once."""
        sums: dict[tuple[int, bool], Tensor] = defaultdict(lambda: self._zeros(at, steps))
        for path in layer.paths:
            if path.source not in loop:
                sent = activity.spikes[path.source]
                if path.delay:
                    sent = torch.cat([self._past(path.source)[-path.delay :], sent])[:steps]
                key = path.port, self.network.populations[path.source].role == "current"
                sums[key] = sums[key] + path.carry(sent)
        ports = []
        for port, name in enumerate(layer.step.step.ports):
            currents = sums[port, True]
            if (at, name) in injected:
                currents = straight_through(currents, self._tensor(injected[at, name]))
            ports.append((sums[port, False] + currents).unbind())
        return list(ports)

    def _step_through(
        self,
        layers: Mapping[int, Layer],
        sums: Mapping[int, Sequence[Sequence[Tensor]]],
        steps: range,
        activity: Activity,
    ) -> None:
        sent = {at: list(self._past(at).unbind()) for at in layers}
        voltages: dict[int, list[Tensor]] = defaultdict(list)
        currents: dict[int, list[Tensor]] = defaultdict(list)
        states = {at: self.states.get(at, layer.initial) for at, layer in layers.items()}
        for row, step in enumerate(steps):
            for at, layer in layers.items():
                ports = [port[row] for port in sums[at]]
                for path in layer.paths:
                    if path.source in layers:
                        ports[path.port] = ports[path.port] + path.carry(
                            sent[path.source][self.memory + row - path.delay]
                        )
                clears = getattr(self.network.populations[at].model, "clears", None)
                states[at], spikes = layer.step(
                    layer.initial if clears and clears.due(step) else states[at], ports
                )
                sent[at] += [] if spikes is None else [spikes]
                for name in layer.in_order:
                    currents[at].append(states[at][layer.step.step.states.index(name)].detach())
                if at in activity.voltages:
                    voltages[at].append(states[at][layer.step.step.states.index("v")])
        for at, layer in layers.items():
            self.states[at] = [state.detach() for state in states[at]]
            if layer.step.step.spike is not None:
                activity.spikes[at] = torch.stack(sent[at][self.memory :])
            if at in voltages:
                activity.voltages[at] = (
                    torch.stack(voltages[at]) * layer.to_voltage[0] + layer.to_voltage[1]
                )
        for at, held in currents.items():
            layers[at].step.left_range |= self._order_may_matter(layers[at], held, activity)

    @torch.no_grad()
    def _order_may_matter(self, layer: Layer, currents: list[Tensor], activity: Activity) -> bool:
        """Sums stand for a chip that saturates after each source only while it never would."""
        reach = torch.stack(currents).abs().amax(dim=0)
        for path in layer.sizes:
            sent = torch.cat([self._past(path.source), activity.spikes[path.source]])
            reach = reach + path.weigh(sent).amax(dim=0)
        return bool(reach.max() >= 2**15)
